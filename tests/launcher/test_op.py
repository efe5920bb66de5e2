import json
import os
import pty
import resource
import shutil
import signal
import termios

import numpy as np
import psutil
import pytest

TRANSPOSE = "--op", "transpose", "--cores", "2"
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def refused(result, cause):
    assert result.status == 2 and result.out == ""
    assert result.err.count("\n") == 1 and cause in result.err, result.err


def test_the_bare_command_runs_a_process_for_each_core(start):
    process = start("--op", "transpose", "--cores", "24", "--json")
    out, err = process.communicate(timeout=60)
    facts = json.loads(out)
    assert (process.returncode, err) == (0, "")
    assert (facts["ok"], facts["cores"], facts["findings"]) == (True, 24, [])
    assert facts["case"] == "videomae_patchify" and len(set(facts["pids"])) == 24
    assert sum(work["bytes_written"] for work in facts["work"]) == 2 * 3 * 16 * 224 * 224 * 2
    assert not any(map(psutil.pid_exists, facts["pids"]))


def test_the_summary_of_a_users_operator(command, scale_op):
    status, out, _ = command("--op", scale_op, "--cores", 3, "--case", "Halves", "--chip", "910b3")
    assert status == 0 and "matches the reference, no findings" in out
    assert "x float16[2,64]; factor 0.5" in out and "AIV 2 idle" in out
    assert "Ascend910B3, 3 blocks in 3 processes" in out


def test_attributes_as_people_type_them(command):
    words = "--shape", 2, 3, 4, "--perm", "-1,0,1", "--dtype=FP16", "--set", "tile-bytes = 64"
    facts = json.loads(command("--op", "Transpose", "--cores", 2, *words, "--json").out)
    assert facts["ok"] and facts["outputs"] == {"y": "float16[4,2,3]"}
    assert facts["attributes"] == {"perm": [-1, 0, 1], "tile_bytes": 64}


def test_switches_and_tunables_left_to_the_operator(command):
    assert "bypass true" in command("--op", "conv3d", "--cores", 1, "--set", "bypass=yes").out
    assert command("--op", "matmul", "--shape", "4,4,4", "--set", "tile_m=none").status == 0


def test_a_shape_alone_gets_attributes_that_fit_it(command):
    assert "y float16[5,3]" in command(*TRANSPOSE, "--shape", "3x5").out


@pytest.mark.parametrize(
    ("bug", "expected"),
    [
        ("value", "the first was stored by AIV 1 at scale_op.py"),
        ("skip", "never written"),
        ("race", "error[pipe-race]"),
        ("barrier", "error[deadlock]"),
        ("spin", "error[crash]"),
    ],
)
def test_a_faulty_kernel_exits_with_1(command, scale_op, bug, expected):
    limit = 0.2 if bug == "spin" else 60
    status, out, _ = command(
        "--op", scale_op, "--cores", 3, "--set", f"bug={bug}", "--timeout", limit
    )
    assert status == 1 and expected in out and "FAIL" in out


def test_check_warn_shows_a_finding_once_and_passes(command, scale_op):
    status, out, err = command(
        "--op", scale_op, "--cores", 1, "--set", "bug=race", "--check", "warn"
    )
    assert (status, (out + err).count("error[pipe-race]")) == (0, 1)
    assert "1 error that --check warn lets pass" in out


def test_tolerances_can_be_loosened(command, scale_op):
    assert command("--op", scale_op, "--cores", 2, "--set", "bug=value", "--rtol", 0.6).status == 0


def test_json_keeps_a_kernels_prints_off_standard_output(command, scale_op):
    _, out, err = command("--op", scale_op, "--cores", 1, "--set", "bug=chatter", "--json")
    assert json.loads(out)["ok"] and "hello" in err


def test_json_for_a_finding_and_for_bad_usage(command, scale_op):
    facts = json.loads(command("--op", scale_op, "--cores", 2, "--set", "bug=race", "--json").out)
    assert (facts["ok"], facts["findings"][0]["kind"], len(facts["pids"])) == (
        False,
        "pipe-race",
        2,
    )
    status, out, _ = command("--op", "nothing", "--json")
    assert status == 2 and "unknown operator" in json.loads(out)["error"]


def test_list(command):
    assert "transpose" in json.loads(command("--list", "--json").out)["operators"]
    assert "yolov4" in command("--op", "transpose", "--list").out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "give --op"),
        ("--op tranpose", "choose from"),
        ("--op missing.py", "missing.py: No such file"),
        ("--op transpose --cores 0", "1 to 72"),
        ("--op transpose --cores 73", "1 to 72"),
        ("--op transpose --cores many", "not a whole number"),
        ("--op transpose --chip 910B1", "use Ascend950PR_9599"),
        ("--op transpose --chip 310", "unknown chip"),
        ("--op transpose --shape 2,3 --perm 0,0", "perm"),
        ("--op transpose --shape 2,-3", "--shape: -3 is negative"),
        ("--op transpose --shape 99999,99999,99999", "MiB available"),
        ("--op transpose --dtype complex64", "unknown dtype"),
        ("--op transpose --case nothing", "unknown case"),
        ("--op transpose --set tile=1", "unknown setting"),
        ("--op transpose --set tile_bytes", "NAME=VALUE"),
        ("--op transpose --stride 2", "transpose has --shape"),
        ("--op transpose --core 2", "did you mean --cores?"),
        ("--op transpose --tile-bytes 64", "did you mean --set tile_bytes=VALUE?"),
        ("--op transpose stress", "stress is a command, so it comes first"),
        ("stres --op all", "unknown command 'stres'"),
        ("run --chipp 910b3 x.py", "did you mean --chip?"),
        ("--op mamba2_chunk_state --L -1", "an input would have shape (1, 8, -1, 24)"),
        ("--op mamba2_chunk_state --L none --no-arithmetic", "shape (1, 8, None, 24)"),
        ("--op strided_slice --begin 1.5,0", "begin is a sequence of integers"),
        ("--op strided_slice --end none", "end is a sequence of integers"),
        ("--op transpose --cores 2 --debug-core 2", "not among the cores"),
        ("--op matmul --cores 2 --debug-core aic2", "AIC 2 is not among the cores"),
        ("--op transpose --debug-core first", "--debug-core: a core is named"),
        ("--op transpose --no-arithmetic --trap-nan", "takes no --trap-nan"),
        ("--op transpose --no-arithmetic --rtol 0", "takes no --rtol"),
        ("--op transpose --timeout 5y", "'5y' is not a time"),
        ("--op transpose --output y=", "name is empty"),
        ("stress --op transpose --set tile_bytes=1 -j 1", "tile_bytes is 1"),
        ("stress --op all --set tile_bytes=64", "one operator"),
        ("--op transpose --timeout 0", "more than zero"),
        ("--op transpose --rtol nan", "finite"),
        ("--op transpose --input missing.npy", "missing.npy: No such file"),
        ("--op transpose --input z=x.npy", "choose from x"),
        ("--op transpose --input x.pt", ".npy or raw .bin"),
        ("--op transpose --output nowhere/y.npy", "no directory"),
    ],
)
def test_bad_input_is_one_line_and_status_2(command, words, cause):
    refused(command(*words.split()), cause)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x = 1", "does not set OPERATOR"),
        ("\nx = y", "op.py:2: NameError"),
        ("(", "op.py:1: Syntax"),
    ],
)
def test_a_broken_operator_file_is_named(command, tmp_path, source, cause):
    (tmp_path / "my_op.py").write_text(source)
    refused(command("--op", tmp_path / "my_op.py"), cause)


def test_an_operator_in_a_package_may_import_its_neighbours(command, tmp_path, scale_op):
    package = tmp_path / "users_package"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "op.py").write_text("from .neighbour import OPERATOR as OTHER")
    shutil.copy(scale_op, package / "neighbour.py")
    assert command("--op", "users_package/op.py:OTHER", "--cores", 1).status == 0


def test_an_operator_that_launches_nothing_is_not_called_checked(command, tmp_path):
    source = "import mcore\nOPERATOR = mcore.Operator(*[lambda x: x] * 2, {'a': {'shape': (2,)}})"
    (tmp_path / "idle.py").write_text(source)
    out = command("--op", "idle.py").out
    assert out.startswith("UNCHECKED") and "launched nothing" in out
    out = command("stress", "--op", "idle.py", "--case", "a", "--cases", 2, "--jobs", 1).out
    assert out.startswith("UNCHECKED")


def test_a_shadowed_kernels_package_is_named(start, tmp_path):
    (tmp_path / "kernels.py").touch()
    _, err = start(*TRANSPOSE).communicate(timeout=60)
    assert f"another module named kernels, at {tmp_path}" in err


@pytest.mark.parametrize("saved", [X, np.asfortranarray(X), X.astype(">f4")], ids=["C", "F", "big"])
def test_a_npy_file_brings_its_shape_and_type(command, saved):
    np.save("x.npy", saved)
    assert (
        command(*TRANSPOSE, "--input", "x.npy", "--perm", "1,2,0", "--output", "y.npy").status == 0
    )
    np.testing.assert_array_equal(np.load("y.npy"), X.transpose(1, 2, 0), strict=True)


def test_raw_files_are_checked_for_size(command):
    X.tofile("x.bin")
    words = *TRANSPOSE, "--input", "x=x.bin", "--shape", "2,3,4", "--output", "y=y.bin"
    refused(command(*words), "x.bin has 96 bytes, but x is float16[2,3,4], which takes 48")
    assert command(*words, "--dtype", "float").status == 0
    assert np.fromfile("y.bin", np.float32).tolist() == X.T.ravel().tolist()


def test_bfloat16_goes_through_npy_files(command):
    command(*TRANSPOSE, "--shape", "3,5", "--dtype", "bf16", "--output", "y.npy")
    assert "y bfloat16[3,5]" in command(*TRANSPOSE, "--input", "y.npy").out


def test_golden_data_replaces_the_reference(command):
    np.save("x.npy", X)
    X.T.tofile("right.bin")
    np.save("wrong.npy", X.T + 1)
    words = *TRANSPOSE, "--input", "x.npy", "--golden"
    assert "matches the golden data" in command(*words, "right.bin").out
    assert command(*words, "wrong.npy").status == 1
    refused(command(*words, "x.npy"), "x.npy holds float32[2,3,4], but y is float32[4,3,2]")


def test_files_that_cannot_be_meant_are_refused(command, tmp_path):
    np.save("x.npy", X)
    np.save("text.npy", np.array(["a"]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    refused(command(*TRANSPOSE, "--input", "cut.npy"), "not a readable .npy")
    refused(command(*TRANSPOSE, "--input", "text.npy"), "not a type of the chip")
    refused(command(*TRANSPOSE, "--input", "x.npy", "--dtype", "int32"), "but the dtype is int32")
    refused(command(*TRANSPOSE, "--input", "x.npy", "--output", "./x.npy"), "would overwrite")


@pytest.mark.parametrize("words", [["--output"], ["--trace"], ["scale", "--csv"]])
def test_the_operators_source_is_never_overwritten(command, tmp_path, words):
    source = "from kernels.softmax import OPERATOR"
    (tmp_path / "mine.py").write_text(source)
    refused(command(*words, "mine.py", "--op", "mine.py", "--shape", "1,8"), "Python source")
    assert (tmp_path / "mine.py").read_text() == source


def test_a_trace_that_is_not_written_says_so(command):
    result = command("--op", "softmax", "--shape", "0,8", "--trace", "t.json")
    assert result.status == 0 and "t.json is not written" in result.err


def test_a_failed_write_leaves_the_old_file(command, tmp_path):
    (tmp_path / "y.bin").write_bytes(b"old")
    assert command(*TRANSPOSE, "--shape", "2").status == 0
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    try:
        result = command(*TRANSPOSE, "--output", "y.bin")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    refused(result, "y.bin: File too large")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("y.bin", b"old")]


def test_a_terminal_gets_a_bar_and_ctrl_c_says_where_the_cores_are(start, scale_op):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    process = start("--op", scale_op, "--cores", 2, "--set", "bug=spin", stderr=terminal)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        text = b""
        while b"0/2" not in text:
            text += shown.read(4096)
        process.send_signal(signal.SIGINT)
        while b"scale_op.py:" not in text.partition(b"interrupted")[2]:
            text += shown.read(4096)
        assert process.wait(60) == 130


def test_portable_reviews_an_operator_s_kernels(command):
    small = "--op", "transpose", "--shape", "4,4", "--cores", 1
    status, out, _ = command(*small, "--portable")
    assert status == 0 and "warning[portability]" in out
    assert "portability" not in command(*small).out
