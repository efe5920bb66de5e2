"""Host code that would fail beside a chip, each time with a look-alike that would not."""

import json
import warnings
from pathlib import Path

import pytest

import mcore
from launcher.__main__ import main
from mcore.cpp import Program
from tests.kit import source

FILE = Path(__file__).with_name("host_calls.asc")
RACE, HOST, BOUNDS = "error[stream-race]: ", "error[host-memory]: ", "warning[out-of-bounds]: "
FAULTS = {
    "back": RACE + "a copy reads GM that a launch of put may still be writing",
    "other stream": RACE + "a fill writes GM that a launch of put may",
    "default stream": RACE + "a launch of get reads GM that a launch of put on another stream",
    "free": RACE + "the host frees GM that a launch of put may",
    "streams": RACE + "a launch of get reads GM that a launch of put on another stream",
    "early event": RACE + "a fill writes GM",
    "pinned result": RACE + "the host reads host memory that a copy may still be writing",
    "pinned source": RACE + "the host writes host memory that a copy may still be reading",
    "graph": RACE + "a launch of get reads GM that a launch of put on another stream",
    **dict.fromkeys(["heap", "stack", "variable", "struct", "global"], HOST + "a kernel reads"),
    "load": HOST + "the host reads GM (allocated at host_calls.asc:",
    "memset": HOST + "the host writes GM",
    "libc": HOST + "the host touches GM",
    "padding": BOUNDS + "a write runs 12 bytes past the end of argument y",
    "copy to padding": BOUNDS + "a copy runs 32 bytes past the GM",
    "unwritten": "warning[uninitialised]: an atomic combines its values with GM that was never",
    "never stored": "warning[uninitialised]: a copy to the host reads GM that was never written",
    "query": RACE + "a copy reads GM that a launch of put may",
    "event query": RACE + "a fill writes GM that a launch of put may",
    "file": RACE + "the host writes host memory that a copy may still be reading",
    "unset pinned": "warning[uninitialised]: an atomic combines its values with GM that was never",
    "past pinned": "error[out-of-bounds]: a copy runs 4 bytes past the 128 that aclrtMallocHost",
    "many": "error[out-of-bounds]: a write runs 132 bytes past the end of argument y",
}


@pytest.fixture(scope="module")
def program():
    with mcore.Device() as device:
        yield Program(FILE, device=device)


def findings(program, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            assert program.run(arguments) == 0
        except mcore.KernelError as error:
            return error.findings
    return [each.message.finding for each in caught]


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_reported_at_its_lines(program, name):
    assert findings(program, name, "right") == []
    (finding,) = findings(program, name)
    assert str(finding).startswith(FAULTS[name])
    assert len(finding.sites) == (2 if finding.kind == "stream-race" else 1)
    assert all(name in source(site).partition("// ")[2].split(", ") for site in finding.sites)


@pytest.mark.parametrize("name", ["neighbours", "pageable", "results"])
def test_sound_host_code_is_clean(program, name):
    assert findings(program, name) == []


def test_a_race_follows_the_check_mode(capfd):
    for mode, status, count in ("error", 1, 1), ("warn", 0, 1), ("off", 0, 0):
        assert main(["run", "--json", "--check", mode, str(FILE), "back"]) == status
        assert len(json.loads(capfd.readouterr().out)["findings"]) == count


CPU_MODE = """
    #include "tikicpulib.h"
    __global__ void copy(int* y, const int* x) { *y = *x; }
    int main(int, char** argv) {
        int *shared = (int*)AscendC::GmAlloc(8), own = 5, *to = *argv[1] == 's' ? &own : shared;
        system("false");
        ICPU_RUN_KF(copy, 1, to, &own);
        if (*argv[1] == 'c') system("false");
        if (*argv[1] == 'o') shared[2] = 0;
        if (*argv[1] == 'f') AscendC::GmFree(shared);
        return *shared != 5;
    }
"""


def test_in_cpu_mode_both_sides_share_memory_and_a_failed_comparison_counts(a2, tmp_path):
    (tmp_path / "test.cpp").write_text(CPU_MODE)
    program = Program(tmp_path / "test.cpp", device=a2)
    assert [program.run([mode]) for mode in ("right", "compare")] == [0, 1]
    for mode, start in [
        ("store", HOST + "a kernel writes host memory"),
        ("overrun", BOUNDS + "the host writes past the end"),
        ("freed", "error[out-of-bounds]: the host reads GM that was freed at test.cpp:10"),
    ]:
        (finding,) = findings(program, mode)
        assert str(finding).startswith(start)
