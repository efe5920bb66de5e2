"""A wait that resets its flag, which puts a second store on the bytes that it polls."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import findings, kinds


@asc.jit
def take_flag(flag, sender: int, waits: bool):
    if asc.get_block_idx() == sender:
        asc.write_gm_bypass_dcache(flag, 1)
    else:
        while asc.read_gm_bypass_dcache(flag) != 1 and waits:
            pass
        asc.write_gm_bypass_dcache(flag, 0)


@pytest.mark.parametrize("sender", [0, 1])
def test_the_reset_follows_the_store_that_was_awaited(a2, sender):
    assert not findings(a2, take_flag, 2, np.zeros(16, np.int32), sender, True)
    found = findings(a2, take_flag, 2, np.zeros(16, np.int32), sender, False)
    assert set(kinds(found)) == {("core-race", "error")}
