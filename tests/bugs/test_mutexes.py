"""Bugs with the 950's mutexes."""

import mcore.asc as asc
from mcore.asc import PipeID
from mcore.isa.sync.mutex import lock, unlock
from tests.bugs.catalogue import bug, floats
from tests.kit import gm, ub


@bug("pipe-race", floats(64, 64), chip="a5")
def test_two_pipes_lock_different_mutexes(x, y, fixed):
    tile = ub()
    lock(PipeID.PIPE_MTE2, 0)
    asc.data_copy(tile, gm(x), 64)  # !
    unlock(PipeID.PIPE_MTE2, 0)
    lock(PipeID.PIPE_MTE3, 0 if fixed else 1)
    asc.data_copy(gm(y), tile, 64)  # !
    unlock(PipeID.PIPE_MTE3, 0 if fixed else 1)


@bug("flag", floats(64), chip="a5")
def test_a_mutex_is_left_locked(x, fixed):
    lock(PipeID.PIPE_MTE2, 0)  # !
    asc.data_copy(ub(), gm(x), 64)
    if fixed:
        unlock(PipeID.PIPE_MTE2, 0)
