"""Random programs of copies, vector work, flags and barriers: no false alarms and no misses."""

import random
from itertools import permutations
from unittest import mock

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.asc.runtime.config import KernelType
from tests.check.oracle import Op, races
from tests.kit import findings, gm

BLOCKS = {"GM": 48, "UB": 16, "L1": 16}
PIPES = {"UB": ("S", "V", "MTE2", "MTE3"), "L1": ("MTE2", "MTE3")}


class Writer:
    """Writes one core's source and its description for the oracle side by side."""

    def __init__(self, rng, local, scalars, lines):
        self.rng, self.local, self.scalars, self.lines = rng, local, scalars, lines
        self.ops, self.pending = [], []
        self.care = rng.choice([0.3, 0.6, 0.8])

    def emit(self, text, *ops):
        self.lines.append(f"        {text}")
        for op in ops:
            op.line = len(self.lines)
        self.ops += ops

    def bursts(self, memory, count, length):
        gap = self.rng.randrange(3)
        first = self.rng.randrange(BLOCKS[memory] - count * (length + gap) + 1)
        blocks = [first + i * (length + gap) + j for i in range(count) for j in range(length)]
        touched = frozenset(
            (memory, block * 32 + byte) for block in blocks for byte in range(0, 32, 4)
        )
        return f"{memory}[{first * 8}:]", gap, touched

    def copy(self):
        count, length = self.rng.randint(1, 3), self.rng.randint(1, 2)
        store = self.rng.random() < 0.5
        memories = ("GM", self.local) if store else (self.local, "GM")
        (dst, dst_gap, writes), (src, src_gap, reads) = (
            self.bursts(m, count, length) for m in memories
        )
        text = f"data_copy({dst}, {src}, DataCopyParams({count}, {length}, {src_gap}, {dst_gap}))"
        atomic = self.rng.choice(["add", "add", "max"]) * (store and self.rng.random() < 0.4)
        if atomic:
            text = f"set_atomic_{atomic}(float32); {text}; set_atomic_none()"
        self.emit(text, Op("work", "MTE3" if store else "MTE2", None, reads, writes, atomic))

    def vector(self):
        count, (a, b) = self.rng.randint(1, 32), (self.rng.randrange(4) * 32 for _ in "ab")
        reads, writes = (frozenset(("UB", (at + i) * 4) for i in range(count)) for at in (a, b))
        self.emit(f"muls(UB[{b}:], UB[{a}:], 2.0, {count})", Op("work", "V", None, reads, writes))

    def scalar(self):
        at = self.rng.randrange(128)
        touched = frozenset([("UB", at * 4)])
        if self.rng.random() < 0.5:
            self.emit(f"UB.get_value({at})", Op("work", "S", reads=touched))
        else:
            self.emit(f"UB.set_value({at}, 1.0)", Op("work", "S", writes=touched))

    def wait(self):
        flag = source, target, id = self.pending.pop(self.rng.randrange(len(self.pending)))
        self.emit(f"wait_flag(HardEvent.{source}_{target}, {id})", Op("wait", target, flag))

    def order(self):
        rng, choice = self.rng, self.rng.random()
        if choice < 0.1:
            self.emit("pipe_barrier(PipeID.PIPE_ALL)", Op("drain"))
        elif choice < 0.3:
            pipe = rng.choice([pipe for pipe in PIPES[self.local] if pipe != "S"])
            self.emit(f"pipe_barrier(PipeID.PIPE_{pipe})", Op("barrier", pipe))
        else:
            flag = (*rng.choice(list(permutations(PIPES[self.local], 2))), rng.randrange(2))
            if flag not in self.pending:
                self.pending.append(flag)
                self.emit("set_flag(HardEvent.{}_{}, {})".format(*flag), Op("set", flag[0], flag))
        while self.pending and rng.random() < 0.7:
            self.wait()

    def stretch(self):
        work = [self.copy] * 2
        if self.local == "UB":
            work += [self.vector] + [self.scalar] * self.scalars
        for _ in range(self.rng.randrange(8)):
            self.order() if self.rng.random() < self.care else self.rng.choice(work)()


def generate(rng, arch):
    """A kernel's source, launch options, blocks, and the programs of its cores."""
    mixed, auto_sync = arch == 2201 and rng.random() < 0.3, rng.random() < 0.4
    blocks = 1 if mixed else rng.randint(1, 3)
    locals_ = ["L1", "UB", "UB"] if mixed else ["UB"] * blocks
    vectors = tuple(core for core, local in enumerate(locals_) if local == "UB")
    meetings = [rng.choice(["all", 0, *[1, 2, 2] * mixed]) for _ in range(rng.randrange(4))]
    directions, repeats = [rng.random() < 0.5 for _ in meetings], rng.randint(1, 2)
    lines = [
        "def kernel(x):",
        "    GM, core = gm(x), get_block_idx() + (ascend_is_aiv() and get_task_ratio() == 2)",
        "    UB, L1 = (LocalTensor(float32, p, 0, 128) for p in (TPosition.VECIN, TPosition.A1))",
    ]
    programs = []
    for core, local in enumerate(locals_):
        lines.append(f"    for _ in range({repeats} * (core == {core})):")
        writer = Writer(rng, local, not auto_sync, lines)
        for id, (mode, to_cube) in enumerate(zip(meetings, directions)):
            writer.stretch()
            is_cube = local == "L1"
            if mode == "all" and not is_cube:
                wait = Op("cross_wait", "S", "all", senders=vectors)
                writer.emit("sync_all()", Op("drain"), Op("cross_set", "S", "all"), wait)
            elif mode == 2 or not is_cube:
                if mode != 2 or is_cube != to_cube:
                    pipe = rng.choice(["MTE2", "MTE3", "MTE3"])
                    text = f"cross_core_set_flag({id}, {mode}, PipeID.PIPE_{pipe})"
                    writer.emit(text, Op("cross_set", pipe, id))
                writer.stretch()
                if mode != 2 or is_cube == to_cube:
                    pipe = rng.choice(["S", "MTE2", "MTE3"])
                    senders = (0,) if mode == 2 and not is_cube else vectors
                    wait = Op("cross_wait", pipe if arch == 3510 else "S", id, senders=senders)
                    writer.emit(f"cross_core_wait_flag({id}, {mode}, PipeID.PIPE_{pipe})", wait)
        writer.stretch()
        while writer.pending:
            writer.wait()
        writer.emit("pass")
        programs.append(writer.ops * repeats)
    kernel_type = KernelType.MIX_AIC_1_2 if mixed else KernelType.AIV_ONLY
    return "\n".join(lines), {"kernel_type": kernel_type, "auto_sync": auto_sync}, blocks, programs


def compare(device, seed):
    """Returns whether the program has a race."""
    arch = device.chip.arch
    text, options, blocks, programs = generate(random.Random(seed), arch)
    space = {name: getattr(asc, name) for name in dir(asc) if name in text} | {"gm": gm}
    exec(text, space)
    x = np.zeros(BLOCKS["GM"] * 8, np.float32)
    kernel = asc.jit(space["kernel"])
    with mock.patch("mcore.runtime.reruns.inquiry.without_implied", list):
        found = findings(device, kernel, blocks, x, **options)
    if errors := [finding for finding in found if finding.severity == "error"]:
        assert not all(finding.implied for finding in errors), f"no cause, seed {seed}:\n{text}"
    assert {finding.kind for finding in found} <= {"pipe-race", "core-race", "uninitialised"}
    reported = {frozenset(s.line for s in f.sites) for f in found if f.kind.endswith("race")}

    true = races(programs, vector_in_order=arch == 3510, auto_sync=options["auto_sync"])
    pairs = [(frozenset((a.op.line, b.op.line)), shared) for a, b, shared in true]
    assert reported <= {lines for lines, _ in pairs}, f"false alarm, seed {seed}:\n{text}"
    # Within a core's buffers every pair is reported. In GM, some pair is, for every racy byte.
    covered = set().union(*(shared for lines, shared in pairs if lines in reported))
    for lines, shared in pairs:
        private = any(memory != "GM" for memory, _ in shared)
        assert lines in reported if private else shared <= covered, f"miss, seed {seed}:\n{text}"
    return bool(true)


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 3000), marks=pytest.mark.soak)]
)
@pytest.mark.parametrize("chip", ["a2", "a5"])
def test_the_checker_agrees_with_brute_force(request, chip, seeds):
    racy = [compare(request.getfixturevalue(chip), seed) for seed in seeds]
    assert 0.1 < np.mean(racy) < 0.9


@pytest.mark.parametrize("seeds", [range(60, 85), pytest.param(range(600), marks=pytest.mark.soak)])
@pytest.mark.parametrize(("listed", "compared"), [(0, 0), (2, 1)])
def test_it_agrees_too_by_the_methods_for_heavy_overlap(monkeypatch, seeds, listed, compared):
    monkeypatch.setattr("mcore.check.candidates._MAX_LISTED", listed)
    monkeypatch.setattr("mcore.check.candidates._MAX_COMPARED", compared)
    monkeypatch.setattr("mcore.check.intervals._PIECES_PER_INTERVAL", 0)
    monkeypatch.setattr("mcore.check.intervals._FIRST_GROUP", 3 + listed)
    monkeypatch.setattr("mcore.check.intervals._GROUP_GROWTH", 2)
    with mcore.Device() as device:
        assert sum(compare(device, seed) for seed in seeds) > 3
