"""A replayed launch cannot be told from one that runs the kernel's code."""

import faulthandler
import os
import signal
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from itertools import chain

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from mcore.arch import Pipe
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, instruction, operation
from mcore.operands.fields import Operand
from mcore.operands.tensors import LocalTensor
from mcore.runtime.gm import arena
from mcore.runtime.replay import series
from mcore.runtime.workers import player
from tests.kit import findings, gm, kinds, ub

N = 256
ROUNDS = 4
"""Enough launches for the last to be a replay."""


@pytest.fixture(scope="module")
def devices():
    """For a chip: a device that replays, and one that does not."""
    made = {}
    with ExitStack() as stack:

        def pair(chip="Ascend910B1"):
            if chip not in made:
                made[chip] = [mcore.Device(chip, timeout=120, replay=on) for on in (True, False)]
                for device in made[chip]:
                    stack.callback(device.close)
            return made[chip]

        yield pair


@pytest.fixture
def device(devices):
    """Its cores are warm, but it has seen no launch."""
    device = devices()[0]
    device._replays = series.Replays(device.chip, device._pool)
    return device


def barrier():
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def draw(seed, size=2 * N, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(size).astype(dtype)


@asc.jit
def scale(x, y, factor=2.0, extra=None):
    tile, at = ub(x.dtype, N), asc.get_block_idx() * N
    assert at >= 0
    asc.data_copy(tile, gm(x)[at:], N)
    barrier()
    if extra:
        extra(tile, x)
    asc.muls(tile, tile, factor, N)
    barrier()
    asc.data_copy(gm(y)[at:], tile, N)


def warm_up(device, kernel=scale):
    for seed in range(ROUNDS):
        x, y = draw(seed), np.zeros(2 * N, np.float32)
        report = device.launch(kernel, 2, x, y)
        assert (y == 2 * x).all()
    assert report.replayed
    return report


def test_the_third_launch_is_the_first_replay(device, devices):
    for each, wanted in (device, [False, False, True, True]), (devices()[1], [False] * 4):
        reports = [each.launch(scale, 2, draw(0), draw(1)) for _ in wanted]
        assert [report.replayed for report in reports] == wanted


def test_arrays_may_lie_anywhere(device):
    kept = []
    for seed in range(8):
        kept += [x := device.array(draw(seed)), y := device.empty(2 * N, np.float32)]
        kept.append(device.empty(1000 * seed, np.uint8))
        report = device.launch(scale, 2, x, y)
        assert report.replayed == (seed >= 2)
        assert (y == 2 * x).all()
        assert [each.tolist() for each in report.stored("y")] == [[0], [8 * N]]
        assert report.writers("y", 4 * N)[0].core == 1


def test_a_replay_has_the_report_of_a_plain_launch():
    with mcore.Device(profile=True) as device:
        first = device.launch(scale, 2, draw(0), draw(1))
        last = warm_up(device)
    assert (last.work, last.pids, last.blocks) == (first.work, first.pids, first.blocks)
    assert str(last.profile) == str(first.profile)


def test_values_that_python_calls_equal_are_not(device):
    x, y = np.ones(2 * N, np.float32), np.ones(2 * N, np.float32)
    for factor in [0.0] * ROUNDS + [-0.0]:
        device.launch(scale, 2, x, y, factor)
    assert np.signbit(y).all()


def unwritten(device):
    return device.empty(2 * N, np.float32), draw(1)


def half_written(device):
    x, y = unwritten(device)
    x[:N] = 1
    return x, y


def overlapping(device):
    both = draw(0, 3 * N)
    return both[: 2 * N], both[N:]


def read_only(device):
    y = draw(1)
    y.flags.writeable = False
    return draw(0), y


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (lambda device: (draw(0, 2 * N - 8), draw(1)), "out-of-bounds"),
        (lambda device: (draw(0), draw(1, 2 * N - 8)), "out-of-bounds"),
        (overlapping, "core-race"),
        (unwritten, "uninitialised"),
        (half_written, "uninitialised"),
        (read_only, "parameter"),
    ],
)
def test_bad_arguments_after_a_replay_get_their_own_findings(device, devices, arguments, kind):
    warm_up(device)
    for seed in range(ROUNDS):
        assert not findings(device, scale, 2, device.array(draw(seed)), draw(1))
    wanted = findings(devices()[1], scale, 2, *arguments(device))
    assert kind in dict(kinds(wanted))
    for _ in range(ROUNDS):
        found = findings(device, scale, 2, *arguments(device))
        assert [(f.kind, f.message) for f in found] == [(f.kind, f.message) for f in wanted]


def test_one_array_for_both_arguments_has_its_own_tape(device):
    warm_up(device)
    x = draw(0)
    reports = [device.launch(scale, 2, x, x) for _ in range(ROUNDS)]
    assert [report.replayed for report in reports] == [False, False, True, True]
    assert (x == 16 * draw(0)).all()


def by_ub_scalar(tile, x):
    if tile.get_value(0) > 0:
        asc.muls(tile, tile, -1.0, N)


def by_gm_scalar(tile, x):
    if gm(x).get_value(0) > 0:
        asc.muls(tile, tile, -1.0, N)


def by_gm_scalar_after_a_watch(tile, x):
    for on in True, False:
        asc.check_local_memory_ia(asc.CheckLocalMemoryIAParam(0, 1000, 1001, is_enable=on))
    by_gm_scalar(tile, x)


def by_gm_scalar_under_a_watch(tile, x):
    asc.check_local_memory_ia(asc.CheckLocalMemoryIAParam(0, 1000, 1001, is_enable=True))
    by_gm_scalar(tile, x)


def by_table(tile, x):
    offsets, result = ub(asc.uint32, N, 4 * N), ub(asc.float32, N, 8 * N)
    asc.shift_right(offsets, tile.reinterpret_cast(asc.uint32), 31, N)
    asc.shift_left(offsets, offsets, 2, N)
    asc.gather(result, tile, offsets, 0, N)
    asc.adds(tile, result, 0.0, N)


@pytest.mark.parametrize(
    "extra",
    [by_ub_scalar, by_gm_scalar, by_gm_scalar_after_a_watch, by_gm_scalar_under_a_watch, by_table],
)
def test_a_kernel_that_follows_its_data_does_so_in_every_launch(device, devices, extra):
    for sign in [1] * ROUNDS + [-1] * ROUNDS + [1, -1]:
        x, ours, theirs = sign * np.abs(draw(0)), draw(1), draw(1)
        device.launch(scale, 2, x, ours, 2.0, extra)
        devices()[1].launch(scale, 2, x, theirs, 2.0, extra)
        assert ours.tobytes() == theirs.tobytes()


def prints(tile, x):
    print("here")


def asks_the_time(tile, x):
    time.time()


def asks_the_clock(tile, x):
    asc.get_system_cycle()


@instruction
def looks_at_ub(dst: LocalTensor) -> Planned:
    ub = running.core.buffers.reach("UB", 4)
    return lambda args: ub[0]


@instruction
def may_report(dst: LocalTensor) -> Planned:
    return Instruction(Pipe.V, [], [dst.region([8])], lambda values: running.core.actor)


def goes_round_the_tape(tile, x):
    looks_at_ub(tile)


def computes_with_its_core(tile, x):
    may_report(tile)


@pytest.mark.parametrize(
    "extra", [prints, asks_the_time, asks_the_clock, goes_round_the_tape, computes_with_its_core]
)
def test_what_a_tape_cannot_hold_is_never_replayed(device, extra, capsys):
    for seed in range(ROUNDS):
        x = draw(seed)
        assert not device.launch(scale, 2, x, x, 2.0, extra).replayed
        assert (x == 2 * draw(seed)).all()
    assert capsys.readouterr().out.count("here") == (2 * ROUNDS if extra is prints else 0)


def test_a_library_function_among_the_arguments_may_ask_the_world(device, tmp_path):
    @asc.jit
    def kernel(x, y, read):
        scale(x, y, float(read()))

    read, x, y = partial(np.loadtxt, str(tmp_path / "factor")), draw(0), draw(1)
    for factor in range(ROUNDS + 1):
        (tmp_path / "factor").write_text(str(factor))
        device.launch(kernel, 2, x, y, read)
        assert (y == factor * x).all()


def test_arithmetic_cannot_be_given_a_value_unseen(device):
    def plan(dst: LocalTensor, value: Operand) -> Planned:
        held = [0.0]
        work = Instruction(Pipe.V, [dst.region([N])], [], partial(np.copyto, src=held))
        return [lambda args: held.__setitem__(0, args[1]), work]

    fill = operation("fill_unseen", plan)

    def fills(tile, x):
        fill(tile, float(asc.get_block_idx()))

    for _ in range(ROUNDS):
        assert not device.launch(scale, 2, draw(0), y := draw(1), 2.0, fills).replayed
        assert y.tolist() == [0] * N + [2] * N


def test_a_recording_cannot_write_gm(device, monkeypatch):
    def quietly(gm, writable):
        faulthandler.disable()
        arena.protect(gm, writable)

    monkeypatch.setattr(player, "protect", quietly)

    def writes(tile, x):
        running.core.taped.gm[x.address + 4 * N] += 1

    x = device.array(np.zeros(2 * N, np.float32))
    for _ in range(ROUNDS):
        assert not device.launch(scale, 1, x, x, 2.0, writes).replayed
    assert x.view(np.uint8)[4 * N] == ROUNDS


def test_a_kernel_that_computes_with_an_address_follows_it(device):
    @asc.jit
    def where(y):
        asc.duplicate(ub(asc.int32), y.address % (1 << 31), 8)
        barrier()
        asc.data_copy(gm(y), ub(asc.int32), 8)

    a, b = (device.array(np.zeros(8, np.int32)) for _ in "ab")
    for y in [a] * ROUNDS + [b]:
        device.launch(where, 1, y)
    assert b[0] - a[0] == b.ctypes.data - a.ctypes.data


def test_a_changed_global_ends_the_replays(device):
    factors = [2.0]

    @asc.jit
    def kernel(x, y):
        scale(x, y, factors[0])

    warm_up(device, kernel)
    factors[0], x, y = 3.0, draw(0), draw(1)
    assert not device.launch(kernel, 2, x, y).replayed
    assert (y == 3 * x).all()


def test_a_warning_comes_from_every_launch():
    with mcore.Device(check="warn") as device:
        for _ in range(ROUNDS):
            with pytest.warns(mcore.KernelWarning):
                assert not device.launch(scale, 2, *overlapping(device)).replayed


def test_an_unchecked_block_never_sees_what_another_left_in_ub():
    @asc.jit
    def kernel(x, y):
        if asc.get_block_idx() % 2 == 0:
            asc.data_copy(ub(count=N), gm(x), N - 8)
        asc.data_copy(gm(y)[asc.get_block_idx() * N :], ub(count=N), N)

    with mcore.Device(check="off") as device:
        results = [np.zeros(2 * N, np.float32) for _ in range(ROUNDS)]
        assert [device.launch(kernel, 2, draw(0), y).replayed for y in results][-1]
    assert results[-1].tobytes() == results[0].tobytes()


def test_old_tapes_make_room(device, monkeypatch):
    monkeypatch.setattr(series, "MAX_BYTES", 100_000)
    for factor in range(8):
        reports = [device.launch(scale, 2, draw(0), draw(1), factor) for _ in range(8)]
        assert reports[-1].replayed
    x, y = draw(0), draw(1)
    assert not device.launch(scale, 2, x, y, 1).replayed
    assert device.launch(scale, 2, x, y, 7).replayed
    assert (y == 7 * x).all()


def test_a_replay_outlives_a_dead_worker(device):
    os.kill(pid := warm_up(device).pids[0], signal.SIGKILL)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    warm_up(device)


@asc.jit
def long_sum(x):
    tile = ub(asc.float32, 40_000)
    asc.data_copy(tile, gm(x), 40_000)
    barrier()
    for _ in range(500):
        asc.exp(tile, tile, 40_000)


@pytest.mark.parametrize("how", ["timeout", "interrupt"])
def test_a_replay_can_be_cut_short(device, how, monkeypatch):
    x = device.array(np.ones(40_000, np.float32))
    assert [device.launch(long_sum, 1, x).replayed for _ in range(ROUNDS)][-1]
    if how == "timeout":
        with pytest.raises(mcore.KernelError, match="timed out"):
            device.launch(long_sum, 1, x, timeout=1e-6)
    else:
        os.kill(pid := device.pids[0], signal.SIGSTOP)

        def press():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            os.kill(pid, signal.SIGCONT)

        threading.Timer(0.1, press).start()
        with pytest.raises(KeyboardInterrupt):
            device.launch(long_sum, 1, x)
    assert not device.pids
    assert not device.launch(long_sum, 1, x).replayed


# Random programs. A block has SLOTS tiles in UB, and for each turn as many of each of three arrays.

TILE, SLOTS = 128, 4
BINARY = "add", "sub", "mul", "div", "max", "min", "mul_add_dst", "fused_mul_add"
UNARY = "exp", "ln", "abs", "relu", "sqrt", "rsqrt", "reciprocal"
WITH_SCALAR = "adds", "muls", "maxs", "leaky_relu", "axpy"


@dataclass(frozen=True)
class Line:
    name: str
    tiles: tuple[int, int, int]
    array: int = 0
    halves: int = 2
    """How much of a tile it takes."""
    flag: bool = False


def perform(line, arrays, dtype, base):
    a, b, c = (ub(dtype, TILE, tile * TILE * dtype.size) for tile in line.tiles)
    name, count, lanes = line.name, line.halves * TILE // 2, 256 // dtype.size
    memory = gm(arrays[line.array])[base + line.tiles[1] * TILE :]
    blocks = count * dtype.size // 64
    gaps = asc.DataCopyParams(blocks, 1, *((1, 0) if line.flag else (0, 1)))
    if name == "load":
        asc.data_copy(a[TILE - count :] if line.flag else a, memory, count)
    elif name == "store":
        asc.data_copy(memory, a[TILE - count :] if line.flag else a, count)
    elif name == "load_apart":
        asc.data_copy(a, memory, gaps)
    elif name == "store_apart":
        asc.data_copy(memory, a, gaps)
    elif name == "load_padded":
        pad = asc.DataCopyPadExtParams(dtype, True, 0, 3, 1.5)
        asc.data_copy_pad(a, memory, asc.DataCopyExtParams(1, (count - 3) * dtype.size, 0, 0), pad)
    elif name == "accumulate":
        asc.set_atomic_add(dtype)
        asc.data_copy(memory, a, count)
        asc.set_atomic_none()
    elif name == "move" and line.tiles[0] != line.tiles[1]:
        asc.data_copy(a, b, count)
    elif name == "fill":
        asc.duplicate(a, float(line.array), count - line.flag)
    elif name == "masked":
        asc.add(a, b, c, [0x5555_00FF_5555, 0], 1, asc.BinaryRepeatParams())
    elif name == "sum" and line.tiles[0] != line.tiles[1]:
        asc.whole_reduce_sum(a, b, lanes - line.flag, 1, 1, 1, 8)
    elif name in BINARY:
        getattr(asc, name)(a, b, c, count - line.flag)
    elif name in UNARY:
        getattr(asc, name)(a, b, count - line.flag)
    elif name in WITH_SCALAR:
        getattr(asc, name)(a, b, 0.5 + line.array, count - line.flag)
    barrier()


@asc.jit
def interpret(x, y, z, program, turns, meet):
    """With `meet`, each block goes on to its neighbour's part of the arrays after a barrier."""
    me, blocks = int(asc.get_block_idx()), int(asc.get_block_num())
    asc.duplicate(ub(x.dtype, SLOTS * TILE), 1.0, SLOTS * TILE)
    barrier()
    for owner in [me, (me + 1) % blocks][: 1 + meet]:
        for turn in range(turns):
            for line in program:
                perform(line, (x, y, z), x.dtype, (owner * turns + turn) * SLOTS * TILE)
        if meet:
            asc.sync_all()


def lines(*names):
    slot = st.integers(0, SLOTS - 1)
    fields = st.tuples(slot, slot, slot), st.integers(0, 2), st.sampled_from([2, 2, 1])
    return st.builds(Line, st.sampled_from(names), *fields, st.sampled_from([False, False, True]))


COPIES = "load", "store", "load", "store", "load_apart", "store_apart", "load_padded", "accumulate"
WORK = lines(*BINARY, *UNARY, *WITH_SCALAR) | lines("move", "fill", "masked", "sum")
PIPELINES = WORK.map(
    lambda work: [
        Line("load", (work.tiles[1], 0, 0), 0),
        Line("load", (work.tiles[2], 0, 0), 1),
        work,
        Line("store", (work.tiles[0], 0, 0), 2),
    ]
)
"""The shape of program whose copies a tape leaves out, and whose turns it makes one."""
MIXTURES = st.lists(lines(*COPIES) | WORK, min_size=1, max_size=6)
PROGRAMS = st.lists(PIPELINES | MIXTURES, min_size=1, max_size=3).map(lambda p: tuple(chain(*p)))


def awkward(rng, size, dtype):
    """Numbers, with some zeros, infinities, subnormals and NaNs of both signs among them."""
    odd = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, np.finfo(dtype).smallest_subnormal]
    values = np.where(rng.random(size) < 0.2, rng.choice(odd, size), rng.standard_normal(size))
    return values.astype(dtype)


SWAP = (
    Line("load", (0, 0, 0), 0),
    Line("exp", (1, 0, 0)),
    Line("load", (2, 0, 0), 2),
    Line("store", (1, 0, 0), 2),
    Line("store", (2, 0, 0), 1),
)
"""It loads the bytes that a result is about to replace, so that store must not move up."""


@example(program=SWAP, dtype="f4", blocks=2, turns=2, meet=False, aliases=(0, 1, 2), in_gm=True)
@example(program=SWAP, dtype="f2", blocks=2, turns=1, meet=True, aliases=(0, 0, 1), in_gm=False)
@settings(max_examples=80, phases=[Phase.explicit, Phase.generate])
@given(
    program=PROGRAMS,
    dtype=st.sampled_from([np.float32, np.float16]),
    blocks=st.integers(1, 3),
    turns=st.integers(1, 4),
    meet=st.sampled_from([False, False, True]),
    aliases=st.sampled_from([(0, 1, 2), (0, 1, 2), (0, 0, 1), (0, 1, 0), (0, 0, 0)]),
    in_gm=st.booleans(),
)
def test_random_programs_give_the_same_bits(
    devices, program, dtype, blocks, turns, meet, aliases, in_gm
):
    rng, (device, plain) = np.random.default_rng(0), devices()
    device._replays.unpaid.clear()
    for _ in range(ROUNDS):
        data = [awkward(rng, blocks * turns * SLOTS * TILE, dtype) for _ in range(3)]
        results, reports = [], []
        for each in device, plain:
            arrays = list(map(each.array if in_gm else np.copy, data))
            arguments = *(arrays[n] for n in aliases), program, turns, meet
            reports.append(each.launch(interpret, blocks, *arguments))
            results.append(np.concatenate(arrays).view(np.uint8))
        np.testing.assert_array_equal(*results)
    assert [report.replayed for report in reports] == [True, False]


SHIPPED = "broadcast_to conv3d mamba2_chunk_state matmul softmax strided_slice transpose"


@pytest.mark.parametrize("name", SHIPPED.split())
@settings(max_examples=3, phases=[Phase.generate])
@given(data=st.data())
def test_shipped_operators_give_the_same_bits(devices, name, data):
    operator = import_module(f"kernels.{name}").OPERATOR
    case, (device, plain) = data.draw(operator.examples()), devices(operator.chips[0])
    device._replays.unpaid.clear()
    for seed in range(ROUNDS):
        values = case | operator.draw(case, seed) | {"cores": 1 + case["cores"] % 3}
        with device.recording() as reports:
            ours = operator.call(operator.run, values | {"device": device})
        if seed >= 2:
            theirs = operator.call(operator.run, values | {"device": plain})
            assert ours.tobytes() == theirs.tobytes()
    assert all(report.replayed for report in reports)
