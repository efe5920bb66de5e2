"""Replay of C++ kernels, programs and operator projects. tests/runtime has the rules it shares."""

from pathlib import Path

import numpy as np
import pytest

import mcore
from mcore import cpp

SOURCE = Path(__file__).with_name("repeats.cpp")
PROJECT = Path(__file__).parents[2] / "scripts/benchmarks/add_custom"
PLAIN, BY_TILING, BY_TENSOR, BY_POINTER, BY_UB_POINTER, STORES, PRINTS, BY_ORDER = range(8)
N = 256


@pytest.fixture(scope="module")
def device():
    with mcore.Device(timeout=120) as device:
        yield device


@pytest.fixture(scope="module")
def scale():
    return cpp.load(SOURCE, "scale")


def draw(seed, shape=N):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_a_kernel_replays_on_new_arrays(device, scale):
    kept = []
    for seed in range(6):
        kept += [x := device.array(draw(seed, 2 * N)), y := device.empty(2 * N, np.float32)]
        assert device.launch(scale, 2, x, y, None, PLAIN).replayed == (seed >= 2)
        assert (y == 2 * x).all()
    with pytest.warns(mcore.KernelWarning, match="never written"):
        device.launch(scale, 2, device.empty(2 * N, np.float32), y, None, PLAIN)
    with pytest.raises(mcore.KernelError, match="past the end of argument y"):
        device.launch(scale, 2, x, device.empty(2 * N - 8, np.float32), None, PLAIN)


def test_each_tiling_has_its_own_tape(device, scale):
    replayed = []
    for seed, term in enumerate([1, 2] * 6 + [3]):
        x, y, tiling = draw(seed), draw(0), np.full(32, term, np.float32)
        replayed.append(device.launch(scale, 1, x, y, tiling, BY_TILING).replayed)
        assert (y == 32 * term * x).all()
    assert replayed[-3:] == [True, True, False]


@pytest.mark.parametrize("how", [BY_TENSOR, BY_POINTER, BY_UB_POINTER, STORES, PRINTS])
def test_scalar_accesses_and_output_happen_in_every_launch(device, scale, how, capsys):
    for seed in range(5):
        x, y = draw(seed), draw(9)
        assert not device.launch(scale, 1, x, y, None, how).replayed
        assert (y[2:] == {STORES: 3, PRINTS: 2}.get(how, x[0]) * x[2:]).all()
    assert capsys.readouterr().out.count("here") == 5 * (how == PRINTS)


def test_a_kernel_may_compare_its_pointers(device, scale):
    a, b = device.array(draw(0)), device.array(draw(1))
    device._replays.unpaid.clear()
    ratios = []
    for x, y in [(a, b)] * 4 + [(b, a)]:
        device.launch(scale, 1, x, y, None, BY_ORDER)
        ratios.append(round(float(y[0] / x[0])))
    assert ratios in ([2, 2, 2, 2, 3], [3, 3, 3, 3, 2])


def test_a_kernel_that_calls_a_library_with_state_is_never_replayed(device):
    kernel = cpp.load(SOURCE, "by_chance")
    assert not any(device.launch(kernel, 1, draw(0), draw(1)).replayed for _ in range(4))


def test_a_program_replays(device):
    with device.recording() as reports:
        assert cpp.Program(SOURCE, device=device).run() == 0
    assert [report.replayed for report in reports[-3:]] == [True, True, False]


def test_an_operator_project_replays_for_each_shape(device):
    add = cpp.load_operator(PROJECT)
    with device.current(), device.recording() as reports:
        for seed, shape in enumerate([(3, 64), (2, 96)] * 6):
            x, y = draw(seed, shape), draw(seed + 1, shape)
            assert (add(x, y) == x + y).all()
    assert [report.replayed for report in reports[-2:]] == [True, True]
