"""What the calls between cores do to their own core."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import findings, gm, kinds, ub


def in_turn(slots, work):
    asc.init_determine_compute_workspace(slots, work)
    asc.duplicate(work, 77, 8)
    asc.wait_pre_block(slots, work)


CALLS = {
    "sync_all": asc.sync_all,
    "ib_set": lambda slots, work: asc.ib_set(slots, work, 0, 0),
    "wait_pre_block": in_turn,
}


@pytest.mark.parametrize("name", CALLS)
def test_the_workspace_in_ub_is_overwritten(a2, name):
    @asc.jit
    def kernel(slots, out):
        work = ub(asc.int32, 24)
        asc.duplicate(work, 77, 24)
        CALLS[name](gm(slots), work)
        asc.data_copy(gm(out), work, 24)

    out = np.zeros(24, np.int32)
    found = findings(a2, kernel, 1, np.zeros(8, np.int32), out)
    assert kinds(found) == [("uninitialised", "warning")]
    assert (out[:8] != 77).all() and (out[16:] == 77).all()


def test_mode_1_needs_two_vector_cores_in_a_block(a2):
    @asc.jit
    def kernel():
        if asc.ascend_is_aiv():
            asc.cross_core_set_flag(0, 1, asc.PipeID.PIPE_MTE3)
            asc.cross_core_wait_flag(0, 1)

    for _ in range(2):
        assert kinds(findings(a2, kernel, 2)) == [("parameter", "warning")]
    assert findings(a2, kernel, 2, kernel_type=asc.KernelType.MIX_AIC_1_2) == []
