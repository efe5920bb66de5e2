"""A warm worker never runs stale code or data."""

import gc
import os
import random
import subprocess
import sys
import textwrap
import types
import weakref
from importlib import import_module

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import gm

SCALE = 1
TABLE = [1, {"deep": [2]}]
WEIGHTS = np.ones(3)
settings = types.ModuleType("settings")
settings.value = 1


class Config:
    value = 1

    def __init__(self):
        self.extra = 0

    def total(self):
        return self.value + self.extra


CONFIG = Config()


def helper(extra=0):
    return 1 + extra


@asc.jit
def total(out):
    parts = SCALE, sum(TABLE[1]["deep"]), settings.value, CONFIG.total(), helper(), WEIGHTS.sum()
    gm(out).set_value(0, sum(parts))


def run(device, kernel):
    out = np.zeros(1, np.int32)
    report = device.launch(kernel, 1, out)
    return int(out[0]), report.pids


def test_an_unchanged_kernel_keeps_its_process(a2):
    assert run(a2, total) == run(a2, total)


HERE = sys.modules[__name__]
CHANGES = {
    "global": lambda patch: patch.setattr(HERE, "SCALE", 11),
    "list": lambda patch: TABLE[1]["deep"].append(10),
    "array": lambda patch: np.add.at(WEIGHTS, 1, 10),
    "module attribute": lambda patch: patch.setattr(settings, "value", 11),
    "class attribute": lambda patch: patch.setattr(Config, "value", 11),
    "instance attribute": lambda patch: patch.setattr(CONFIG, "extra", 10),
    "method": lambda patch: patch.setattr(Config, "total", lambda self: 11),
    "helper": lambda patch: patch.setattr(HERE, "helper", lambda: 11),
    "helper's default": lambda patch: patch.setattr(helper, "__defaults__", (10,)),
    "shadowed built-in": lambda patch: patch.setattr(
        HERE, "sum", lambda values: np.sum(values) + 5, raising=False
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(a2, monkeypatch, change):
    before, _ = run(a2, total)
    CHANGES[change](monkeypatch)
    assert run(a2, total)[0] == before + 10


def test_a_closure_is_seen(a2):
    value = 1

    @asc.jit
    def kernel(out):
        gm(out).set_value(0, value)

    assert run(a2, kernel)[0] == 1
    value = 2
    assert run(a2, kernel)[0] == 2


def test_a_kernel_does_not_see_what_its_last_launch_changed(a2):
    calls = []

    @asc.jit
    def kernel(out):
        calls.append(None)
        gm(out).set_value(0, len(calls))

    assert [run(a2, kernel)[0] for _ in range(3)] == [1, 1, 1]


def test_state_hidden_in_c_is_seen(a2):
    generator = random.Random(0)

    @asc.jit
    def kernel(out):
        gm(out).set_value(0, generator.randrange(1 << 30))

    for _ in range(3):
        assert run(a2, kernel)[0] == run(a2, kernel)[0] == generator.randrange(1 << 30)


def test_workers_forked_at_different_times_agree(a2):
    state = [1]

    @asc.jit
    def report(out):
        gm(out).set_value(asc.get_block_idx() * 16, state[0])

    @asc.jit
    def other():
        pass

    out = np.zeros((3, 16), np.int32)
    a2.launch(other, 1)
    a2.launch(report, 1, out)
    state[0] = 2
    a2.launch(other, 3)
    state[0] = 1
    a2.launch(report, 3, out)
    assert out[:, 0].tolist() == [1, 1, 1]


def snapshot_ahead(device):
    """Launch two kernels, so that the device gets ready for all the others."""
    run(device, total)
    device._pool._fork_seconds = 10  # So that the outcome does not depend on the clock.
    return run(device, asc.jit(lambda out: None))[1]


def test_kernels_not_yet_launched_find_warm_workers_unless_they_changed():
    values = [[1], [2]]

    def storing(value):
        return asc.jit(lambda out: gm(out).set_value(0, value[0]))

    first, second = map(storing, values)
    with mcore.Device() as device:
        pids = snapshot_ahead(device)
        assert run(device, first) == (1, pids)
        values[1][0] = 5
        assert run(device, second)[0] == 5


@pytest.mark.parametrize(
    ("statement", "value"),
    [
        ("import late.values", "late.values.N"),
        ("from late import values", "values.N"),
        ("from .values import N", "N"),
    ],
)
def test_a_module_that_the_host_imports_later_is_seen(tmp_path, monkeypatch, statement, value):
    (tmp_path / "late").mkdir()
    (tmp_path / "late/values.py").write_text("N = 1")
    monkeypatch.syspath_prepend(tmp_path)
    space = {"gm": gm, "__package__": "late"}
    exec(f"def kernel(out): {statement}; gm(out).set_value(0, {value})", space)
    kernel = asc.jit(space["kernel"])
    with mcore.Device() as device:
        snapshot_ahead(device)
        import_module("late.values").N = 5
        result = run(device, kernel)[0]
    del sys.modules["late"], sys.modules["late.values"]
    assert result == 5


def test_the_environment_and_the_working_directory_are_seen(a2, tmp_path, monkeypatch):
    @asc.jit
    def kernel(out):
        gm(out).set_value(0, int(os.getenv("MARK", "1")) + 10 * os.path.exists("mark"))

    assert run(a2, kernel)[0] == 1
    monkeypatch.setenv("MARK", "2")
    assert run(a2, kernel)[0] == 2
    (tmp_path / "mark").touch()
    monkeypatch.chdir(tmp_path)
    assert run(a2, kernel)[0] == 12


@pytest.mark.parametrize("make", [np.ones, lambda size: set(range(size))], ids=["array", "set"])
def test_a_kernel_that_is_never_launched_does_not_keep_large_data_alive(make):
    data = make(1 << 18)
    kernel, reference = asc.jit(lambda out: len(data)), weakref.ref(data)
    with mcore.Device() as device:
        snapshot_ahead(device)
        data = []
        gc.collect()
        assert reference() is None
        run(device, kernel)


def test_ctrl_c_while_getting_ready_leaves_no_worker_unaware_of_a_kernel():
    def interrupt():
        raise KeyboardInterrupt

    interrupted = asc.jit(lambda out: None)
    kernel = asc.jit(lambda out: gm(out).set_value(0, 7))
    interrupted.prepare = interrupt
    with mcore.Device() as device:
        with pytest.raises(KeyboardInterrupt):
            snapshot_ahead(device)
        del interrupted.prepare
        assert run(device, kernel)[0] == 7


CELLS = [
    "import numpy as np, mcore.asc as asc; out = np.zeros(1, 'i4')",
    "def helper(): return 1",
    """
    @asc.jit
    def kernel(out):
        tensor = asc.GlobalTensor(); tensor.set_global_buffer(out); tensor.set_value(0, helper())
    """,
    "kernel[1](out); print(out[0])",
    "def helper(): return 2",
    "kernel[1](out); print(out[0])",
]


@pytest.mark.parametrize("shell", ["python", "ipython"])
def test_kernels_typed_into_a_shell(shell, tmp_path):
    cells = [textwrap.dedent(cell) for cell in CELLS]
    program = "\n".join(cells)
    if shell == "ipython":
        pytest.importorskip("IPython")
        program = (
            "from IPython import InteractiveShell\n"
            f"shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})\n"
            f"for cell in {cells!r}: shell.run_cell(cell).raise_error()"
        )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.split() == ["1", "2"], result.stderr


def test_a_view_leads_to_the_rest_of_its_array(a2):
    whole = np.ones(64, np.int32)
    head = whole[:4]
    kernel = asc.jit(lambda out: gm(out).set_value(0, head.base[40]))
    assert run(a2, kernel) == run(a2, kernel)
    whole[40] = 2
    assert run(a2, kernel)[0] == 2
