import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from launcher.__main__ import main
from mcore.cpp import Program

HERE = Path(__file__).parent
PROGRAM = HERE / "program.asc"
SMALL = "-DMCORE_SMALL_GTEST"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    (folder / "step.h").write_text("constexpr int STEP = 21;")
    (folder / "save.cpp").write_text(
        'void Save(const int* v) { FILE* f = fopen("out.bin", "wb");'
        "fwrite(v, 4, 64, f); fclose(f); }"
    )
    return folder


@pytest.fixture
def run(folder, capfd):
    def run(*words):
        sources = [str(PROGRAM), str(folder / "save.cpp")]
        options = ["-I", str(folder), '-DGREETING="hi"', "--cwd", str(folder)]
        return main(["run", *sources, *options, *words]), *capfd.readouterr()

    return run


def test_a_program_runs_and_is_verified(run, folder):
    status, out, _ = run("--verify", "test -s out.bin && echo verified")
    assert (status, out) == (0, "starting <<<hi>>>(now)\nverified\n")
    assert (np.fromfile(folder / "out.bin", np.int32) == 42).all()


def test_json_is_alone_on_standard_output(run):
    status, out, err = run("--json", "--profile")
    result = json.loads(out)
    assert (status, result["ok"]) == (0, True)
    assert [(each["kernel"], each["cores"]) for each in result["launches"]] == [("advance", 2)] * 2
    assert result["profile"]
    assert "starting" in err


def marked(mark):
    lines = PROGRAM.read_text().splitlines()
    return f"program.asc:{next(n for n, s in enumerate(lines, 1) if s.endswith(f'// {mark}'))} "


@pytest.mark.parametrize(
    ("words", "messages"),
    [
        (["--verify", "exit 4"], ["the --verify command ended with status 4"]),
        (["--", "exit"], ["the program ended with status 3"]),
        (["overrun"], ["64 bytes past the end of argument values", marked("store")]),
        (["segfault"], ["segmentation fault", marked("segfault")]),
        (["copy"], ["a copy runs 36 bytes past the GM (allocated at", marked("copy")]),
        (["throw"], ["uncaught C++ exception", marked("throw")]),
        (["freed"], ["from is used after the program freed", marked("dangling"), marked("free")]),
        (["reset"], [f"GM that was freed at {marked('free').strip()}", marked("reset")]),
    ],
)
def test_failures_exit_with_1(run, words, messages):
    status, _, err = run(*words)
    assert status == 1
    assert all(message in err for message in messages), err


def test_memory_is_freed_only_by_its_own_allocator(run):
    status, _, err = run("wrong free")
    assert status == 0
    assert "warning[host-memory]" in err
    assert marked("not pinned") in err
    assert marked("not GM") in err


def test_a_crash_in_malloc_does_not_hang(folder):
    options = ["-I", folder, '-DGREETING="hi"', "--cwd", folder, "--", "heap"]
    command = [sys.executable, "-m", "launcher", "run", PROGRAM, folder / "save.cpp", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 1
    assert "error[crash]" in done.stderr


@pytest.mark.parametrize("option", ["--verfy", "-O2"])
def test_unknown_options_reach_the_program_only_after_two_dashes(run, option):
    status, out, err = run(option, "false")
    assert (status, out) == (2, "")
    assert f"no option {option}" in err
    assert run("--", option, "false")[0] == 0


def test_cores_stay_warm_unless_they_would_miss_a_change_on_the_host(a2):
    with a2.recording() as reports:
        assert Program(HERE / "launches.asc", device=a2).run() == 1 + 2 + 3 + 40
    pids = [report.pids[0] for report in reports]
    assert [pids.index(pid) for pid in pids] == [0, 0, 0, 3]


def test_each_run_starts_with_fresh_variables(a2, tmp_path):
    (tmp_path / "count.cpp").write_text("int runs; int main() { return ++runs; }")
    program = Program(tmp_path / "count.cpp", device=a2)
    assert [program.run() for _ in range(3)] == [1, 1, 1]


def test_a_compile_error_is_bad_input(capfd):
    assert main(["run", "--json", str(PROGRAM)]) == 2
    out, err = capfd.readouterr()
    assert "step.h: No such file" in err
    error = "the source is wrong: program.asc:6: step.h: No such file or directory"
    assert json.loads(out) == {"ok": False, "error": error}


@pytest.mark.parametrize("which", [SMALL, "-DWHICHEVER_IS_INSTALLED"])
def test_the_forms_of_googletest(capfd, which):
    assert main(["run", str(HERE / "forms_test.cpp"), which]) == 1
    out = capfd.readouterr().out
    assert re.findall("(?m)^ran (.*)", out) == ["first", "tear down", "1", "2", "7", "last"]
    verdicts = {
        name: verdict
        for verdict, name in re.findall(r"(OK|FAILED|SKIPPED) +\] (\w+[./][\w./]+)", out)
    }
    assert verdicts == {
        **dict.fromkeys(["Plain.Close", "More/Sizes.Launch/0"], "OK"),
        **dict.fromkeys(["Some/Sizes.Launch/0", "Some/Sizes.Launch/1"], "OK"),
        **dict.fromkeys(["Plain.Apart", "Broken.Body"], "FAILED"),
        "Plain.Skipped": "SKIPPED",
    }
    if Path("/usr/include/gtest/gtest.h").exists():
        assert ("[ RUN      ]" in out) == (which != SMALL)


def test_kernel_tests_run_without_a_main(tmp_path, capfd):
    assert main(["run", str(HERE / "add_test.cpp"), SMALL, "--cwd", str(tmp_path)]) == 1
    out = capfd.readouterr().out
    assert out.startswith("set up once\n[       OK ] AddTest.right\n")
    assert out.endswith("on purpose\n[  FAILED  ] AddTest.wrong\n")
