"""Skipping the repeats of a loop changes nothing, on random traces with nested loops."""

import random
from array import array

import numpy as np
import pytest

from mcore.arch import ARCHS, Pipe
from mcore.check import loop_skipping
from mcore.check.summary import Analysis
from mcore.findings import Frame
from mcore.region import Region
from mcore.timing.program import summarise_and_build
from mcore.trace import Kind, Rules, Step, Trace

BYTE = np.dtype("u1")
PIPES = [Pipe.S, Pipe.V, Pipe.MTE2, Pipe.MTE3]


class Writer:
    """Makes lists of steps, each with its address if it is a scalar access to UB."""

    def __init__(self, rng):
        self.rng = rng

    def step(self, kind, pipe=Pipe.S, offset=None, **fields):
        site = (Frame("kernel.py", self.rng.randrange(1, 30), "kernel"),)
        return [(Step(kind, pipe, **fields).at(kind.name, site), offset)]

    def region(self, memory="UB", unit=32):
        return (Region(memory, self.rng.randrange(8) * unit, [unit * 2], None, BYTE),)

    def work(self):
        rng = self.rng
        pipe, (reads, writes) = rng.choice(
            [(Pipe.V, ("UB", "UB")), (Pipe.MTE2, ("GM", "UB")), (Pipe.MTE3, ("UB", "GM"))]
        )
        return self.step(Kind.WORK, pipe, reads=self.region(reads), writes=self.region(writes))

    def scalar(self):
        kind = self.rng.choice([Kind.SCALAR, Kind.SCALAR, Kind.CACHED, Kind.DIRECT])
        element = Region("UB" if kind is Kind.SCALAR else "GM", 0, [1], None, BYTE)
        offset = self.rng.randrange(256) if kind is Kind.SCALAR else None
        return self.step(kind, offset=offset, **{self.rng.choice(["reads", "writes"]): (element,)})

    def product(self):
        tile = self.region("L0C", 1024)
        return [
            *self.step(Kind.WORK, Pipe.M, writes=tile, unit_flag=self.rng.choice([2, 3, 3, 3])),
            *self.step(Kind.WORK, Pipe.FIX, reads=tile, writes=self.region("GM"), unit_flag=3),
        ]

    def order(self):
        kind = self.rng.choice(
            [Kind.BARRIER, Kind.BARRIER, Kind.DRAIN, Kind.CROSS_SET, Kind.CROSS_WAIT]
        )
        return self.step(kind, self.rng.choice(PIPES))

    def block(self, depth):
        rng, steps = self.rng, []
        for _ in range(rng.randint(1, 4)):
            if depth and rng.random() < 0.4:
                steps += self.block(depth - 1) * rng.randint(2, 9)
            else:
                steps += rng.choice([self.work, self.work, self.scalar, self.product, self.order])()
        for _ in range(rng.randrange(3)):
            source, target = rng.sample(PIPES, 2)
            flag = {"target": target, "flag": rng.randrange(8)}
            pair = [self.step(kind, source, **flag) for kind in (Kind.SET, Kind.WAIT)]
            if rng.random() < 0.3:  # A flag that is carried round a loop.
                steps = pair[0] + (pair[1] + steps + pair[0]) * rng.randint(1, 6) + pair[1]
            else:
                at = rng.randrange(len(steps) + 1)
                steps[at:at] = pair[0] + pair[1] * (rng.random() < 0.97)
        return steps


def random_trace(seed):
    rng = random.Random(seed)
    writer = Writer(rng)
    pairs = (writer.block(1) + writer.block(2) * rng.randint(4, 12))[:1500] + writer.block(0)
    rules = Rules(rng.choice(ARCHS), rng.random() < 0.5, rng.random() < 0.1, True)
    offsets = array("q", [offset for _, offset in pairs if offset is not None])
    return Trace(rules, [step for step, _ in pairs], offsets.tobytes(), True)


def results(trace):
    summary = summarise_and_build(trace)
    return {
        "findings": summary.findings,
        "deferred_races": [(each.finding, each.cases.tolist()) for each in summary.deferred_races],
        "signals": summary.signals,
        "accesses": summary.accesses.tolist(),
        "clocks": summary.clocks.tolist(),
        "nodes": summary.program.nodes.tolist(),
    }


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 2000), marks=pytest.mark.soak)]
)
def test_skipping_repeats_gives_what_running_them_gives(monkeypatch, seeds):
    run, counts = Analysis.run, []

    def counting(analysis, start, stop):
        counts.append(stop - start)
        run(analysis, start, stop)

    monkeypatch.setattr(Analysis, "run", counting)
    monkeypatch.setattr(loop_skipping, "_SHORTEST_TURN", 1)
    steps = {}
    for seed in seeds:
        monkeypatch.setattr("mcore.check.candidates._MAX_LISTED", 64 if seed % 3 else 3)
        monkeypatch.setattr("mcore.check.candidates._MAX_COMPARED", 1)
        trace, found = random_trace(seed), []
        for least_gain in 10**9, 8:
            monkeypatch.setattr(loop_skipping, "_LEAST_GAIN", least_gain)
            counts.clear()
            found.append(results(trace))
            steps[least_gain] = steps.get(least_gain, 0) + sum(counts)
        assert found[0] == found[1], seed
    assert steps[8] < 0.8 * steps[10**9]
