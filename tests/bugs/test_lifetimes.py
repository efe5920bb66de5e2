"""Flags, queues and modes used in the wrong state."""

import numpy as np

import mcore.asc as asc
from mcore.asc.runtime.config import KernelType
from tests.bugs.catalogue import bug, cube_tile, floats, queue
from tests.kit import gm, sync, ub

CUBE = {"kernel_type": KernelType.AIC_ONLY}


def load_l1(x):
    l1 = cube_tile("A1", asc.float16, 256)
    asc.data_copy(l1, gm(x), 256)
    sync("MTE2_MTE1")
    return l1


def multiply(l1):
    a, b = cube_tile("A2", asc.float16, 256), cube_tile("B2", asc.float16, 256)
    for operand in (a, b):
        asc.load_data(operand, l1, asc.LoadData2DParams(repeat_times=1))
    sync("MTE1_M")
    asc.mmad(cube_tile("CO1", asc.float32, 256), a, b, asc.MmadParams(16, 16, 16))


@bug("deadlock", floats(256, dtype=np.float16), **CUBE)
def test_a_loops_first_wait_has_no_set(x, fixed):
    """PTOAS #428"""
    l1 = load_l1(x)
    if fixed:
        asc.set_flag(asc.HardEvent.M_MTE1, 3)
    for _ in range(4):
        asc.wait_flag(asc.HardEvent.M_MTE1, 3)  # !
        multiply(l1)
        asc.set_flag(asc.HardEvent.M_MTE1, 3)
    asc.wait_flag(asc.HardEvent.M_MTE1, 3)


@bug("flag", floats(256, dtype=np.float16), **CUBE)
def test_a_loops_last_set_has_no_wait(x, fixed):
    """The other half of PTOAS #428"""
    l1 = load_l1(x)
    asc.set_flag(asc.HardEvent.M_MTE1, 3)
    for _ in range(4):
        asc.wait_flag(asc.HardEvent.M_MTE1, 3)
        multiply(l1)
        asc.set_flag(asc.HardEvent.M_MTE1, 3)  # !
    if fixed:
        asc.wait_flag(asc.HardEvent.M_MTE1, 3)


@bug("queue", floats(192))
def test_a_skipped_iteration_keeps_its_queue_buffer(out, fixed):
    """ops-nn d25bd9ac0"""
    outputs = queue(asc.TPipe(), "VECOUT", 1, 256)
    for i, count in enumerate([1, 0, 1]):
        tile = outputs.alloc_tensor(asc.float32)  # !
        asc.duplicate(tile, 1.0, 64)
        outputs.enque(tile)
        if not count and not fixed:
            continue
        tile = outputs.deque(asc.float32)
        if count:
            asc.data_copy(gm(out)[i * 64 :], tile, 64)
        else:
            sync("V_MTE3")
        outputs.free_tensor(tile)


@bug("flag", floats(9 * 64))
def test_too_many_live_buffers_at_one_position(x, fixed):
    """The Ascend C guide's FAQ"""
    pipe, (count, size) = asc.TPipe(), (3, 192) if fixed else (9, 64)
    queues = [queue(pipe, "VECIN", 1, size * 4) for _ in range(count)]
    for i, each in enumerate(queues):
        tile = each.alloc_tensor(asc.float32)
        asc.data_copy(tile, gm(x)[i * size :], size)
        each.enque(tile)  # !
    for each in queues:
        each.free_tensor(each.deque(asc.float32))


@bug("state", floats(64), severity="warning")
def test_atomic_add_never_turned_off(histogram, fixed):
    """ops-math 2cc30d578"""
    tile = ub()
    asc.duplicate(tile, 1.0, 64)
    sync("V_MTE3")
    asc.set_atomic_add(asc.float32)  # !
    asc.data_copy(gm(histogram), tile, 64)
    if fixed:
        asc.set_atomic_none()
