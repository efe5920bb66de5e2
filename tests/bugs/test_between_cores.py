"""Bugs that need more than one core."""

import numpy as np

import mcore.asc as asc
from mcore.asc.runtime.config import KernelType
from tests.bugs.catalogue import bug, cube_tile, floats
from tests.kit import gm, sync, ub


@bug("cache-line", floats(256, dtype=np.int32), blocks=16)
def test_scalar_stores_from_several_cores_share_a_cache_line(out, fixed):
    """PTOAS #915"""
    mine = gm(out)[asc.get_block_idx() * (16 if fixed else 1) :]
    mine.set_value(0, 7)  # !
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, mine)


@bug("core-race", floats(16), blocks=2, harmless=["core-race"])
def test_no_barrier_between_clearing_and_accumulating(out, fixed):
    """ops-nn 850838e1c"""
    mine, tile = gm(out)[3 * asc.get_block_idx() :], ub(count=8)
    asc.duplicate(tile, 0.0, 8)
    sync("V_MTE3")
    asc.data_copy(mine, tile, 8)  # !
    sync("MTE3_V")
    if fixed:
        asc.sync_all()
    asc.duplicate(tile, 1.0, 3)
    sync("V_MTE3")
    asc.set_atomic_add(asc.float32)
    asc.data_copy(mine, tile, 8)  # !
    asc.set_atomic_none()


@bug("deadlock", floats(3 * 64), blocks=4)
def test_idle_cores_return_before_sync_all(out, fixed):
    """ops-nn 8636fb4dd"""
    me, tile = asc.get_block_idx(), ub()
    if me < 3:
        asc.duplicate(tile, 1.0, 64)
        sync("V_MTE3")
        asc.data_copy(gm(out)[me * 64 :], tile, 64)
    elif not fixed:
        return
    asc.sync_all()  # !


@bug("flag", floats(32 * 128), kernel_type=KernelType.MIX_AIC_1_2)
def test_a_cross_core_flag_gets_more_than_15_sets_ahead(slots, fixed):
    """vllm-ascend #6416"""
    if asc.ascend_is_aiv():
        asc.duplicate(ub(), 1.0, 64)
        sync("V_MTE3")
    for i in range(32):
        flag = i // 15 if fixed else 0
        if asc.ascend_is_aiv():
            asc.data_copy(gm(slots)[i * 128 + asc.get_sub_block_idx() * 64 :], ub(), 64)
            asc.cross_core_set_flag(flag, 2, asc.PipeID.PIPE_MTE3)  # !
        else:
            asc.cross_core_wait_flag(flag, 2, asc.PipeID.PIPE_S)
            l1 = cube_tile("A1", asc.float32, 32 * 128)
            asc.data_copy(l1[i * 128 :], gm(slots)[i * 128 :], 128)
