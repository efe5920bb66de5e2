"""The rules by which the checker and the timing model pair waits with sets."""

import numpy as np

from mcore.arch import A2, Pipe
from mcore.check.pairing import CrossCoreFlags, PipeFlags
from mcore.grid import Grid
from mcore.region import Region
from mcore.timing.program import ROLE, SOURCE, STREAM, summarise_and_build
from mcore.trace import Kind, Rules, Step, Trace


def test_each_wait_gets_the_oldest_set_of_its_own_flag():
    set_0, set_1, wait_0, wait_1 = steps = [
        Step(kind, Pipe.MTE2, target=Pipe.V, flag=flag)
        for kind in (Kind.SET, Kind.WAIT)
        for flag in (0, 1)
    ]
    flags = PipeFlags(steps)
    assert [flags.set(*each) for each in zip((set_0, set_1, set_0), "abc")] == [None, None, set_0]
    assert list(map(flags.wait, (wait_1, wait_0, wait_0, wait_0))) == ["b", "a", "c", None]


def test_a_cross_core_wait_gets_the_kth_set_of_every_sender():
    flags, cube = CrossCoreFlags(Grid(1, 1, 2).route, "".join), 0
    assert not flags.set(1, 5, 2, "a") and not flags.set(1, 5, 2, "b")
    assert flags.wait(cube, 5) is None
    assert list(flags.set(2, 5, 2, "x")) == list(flags.set(2, 5, 2, "y")) == [cube]
    assert [flags.wait(cube, 5) for _ in range(3)] == ["ax", "by", None]


def test_the_timing_model_pairs_unit_flags_by_fractal():
    def fractals(first):
        return (Region("L0C", first * 1024, (2, 1024), (2048, 1), np.dtype("u1")),)

    # The even and the odd fractals share none, although their bounds overlap.
    mmads = [Step(Kind.WORK, Pipe.M, writes=fractals(first), unit_flag=3) for first in (0, 1)]
    fixpipes = [Step(Kind.WORK, Pipe.FIX, reads=fractals(first), unit_flag=3) for first in (1, 0)]
    summary = summarise_and_build(Trace(Rules(A2, False, False, True), mmads + fixpipes, b"", True))
    nodes = summary.program.nodes
    second, first = nodes[nodes[:, ROLE] == STREAM, SOURCE]
    assert not summary.findings and second == first + 1
