"""Unit flags order M and FIX for each fractal of L0C, and hang when they do not add up."""

import pytest

import mcore.asc as asc
from tests.isa.cube.rig import At, finding, run

A, B = At("L0A", asc.half), At("L0B", asc.half)
CLEAR = "set_fix_pipe_config", At("L0C", asc.uint64), True
REFILL = "load_data", A, At("L1", asc.half), asc.LoadData2DParams()
FIX_TO_MTE1 = [(name, asc.HardEvent.FIX_MTE1, 0) for name in ("set_flag", "wait_flag")]


def mmad(flag, m=64, address=0):
    params = asc.MmadParams(m, 64, 16, unit_flag=flag)
    return "mmad", At("L0C", asc.float32, address), A, B, params


def fix(flag, n=64, m=64, address=0):
    params = asc.FixpipeParamsV220(n, m, -(-m // 16) * 16, 64, unit_flag=flag)
    return "fixpipe", At("GM", asc.float32), At("L0C", asc.float32, address), params


SOUND = {
    "a sum along k, twice": [mmad(2), mmad(2), mmad(3), fix(3)] * 2,
    "drained in halves": [mmad(3), fix(3, 32), fix(3, 32, address=8192)] * 2,
    "read twice": [mmad(3), fix(2), fix(3), mmad(3), fix(3)],
    "two buffers": [mmad(3), mmad(3, address=16384), fix(3), fix(3, address=16384)] * 2,
    "ragged rows": [mmad(3, 40), fix(3, 50, 40)] * 2,
    "the rest cleared": [mmad(3), fix(3, 32), CLEAR],
    "order passes on": [mmad(3), fix(3), *FIX_TO_MTE1, REFILL],
}
BROKEN = {
    "no flags": ("pipe-race", [mmad(0), fix(0)]),
    "a plain read of the other half": (
        "pipe-race",
        [mmad(3), fix(3, 32), fix(0, 32, address=8192), CLEAR],
    ),
    "a plain mmad after a flagged read": ("pipe-race", [mmad(3), fix(3), mmad(0)]),
    "never marked full": ("deadlock", [mmad(2), mmad(2), fix(3)]),
    "marked full at every step": ("deadlock", [mmad(3), mmad(3), mmad(3), fix(3)]),
    "never marked empty": ("deadlock", [mmad(3), fix(2)] * 2),
    "half drained, then reused": ("deadlock", [mmad(3), fix(3, 32)] * 2),
    "more drained than computed": ("deadlock", [mmad(3, 32), fix(3)]),
    "left set": ("flag", [mmad(3), fix(3, 32)]),
    "released by a later instruction": ("unsupported", [mmad(3), mmad(3), fix(3), fix(3)]),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound(a2, name):
    run(a2, *SOUND[name], fenced=False)


@pytest.mark.parametrize("name", BROKEN)
def test_broken(a2, name):
    kind, calls = BROKEN[name]
    assert finding(a2, *calls, fenced=False).kind == kind
