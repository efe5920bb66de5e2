"""Missing or wrong flags and barriers inside one core."""

import numpy as np

import mcore.asc as asc
from mcore.asc.runtime.config import KernelType
from tests.bugs.catalogue import bug, cube_tile, floats, queue
from tests.kit import gm, sync, ub


@bug("pipe-race", floats(256, 256))
def test_result_stored_straight_from_an_input_queue(x, y, fixed):
    """ops-nn 260136131"""
    pipe = asc.TPipe()
    inputs, outputs = queue(pipe, "VECIN", 1, 1024), queue(pipe, "VECOUT", 1, 1024)
    tile = inputs.alloc_tensor(asc.float32)
    asc.data_copy(tile, gm(x), 256)
    inputs.enque(tile)
    tile = inputs.deque(asc.float32)
    result = outputs.alloc_tensor(asc.float32) if fixed else tile
    asc.muls(result, tile, 2.0, 256)  # !
    if fixed:
        outputs.enque(result)
        result = outputs.deque(asc.float32)
    asc.data_copy(gm(y), result, 256)  # !
    inputs.free_tensor(tile)
    if fixed:
        outputs.free_tensor(result)


@bug("pipe-race", floats(4096, 4096))
def test_copy_through_loop_refills_its_buffer_too_soon(x, y, fixed):
    """ops-math 6d86f3857"""
    inputs = queue(asc.TPipe(), "VECIN", 1, 4096)
    for i in range(4):
        tile = inputs.alloc_tensor(asc.float32)
        asc.data_copy(tile, gm(x)[i * 1024 :], 1024)  # !
        inputs.enque(tile)
        tile = inputs.deque(asc.float32)
        sync("MTE2_MTE3")
        asc.data_copy(gm(y)[i * 1024 :], tile, 1024)  # !
        if fixed:
            sync("MTE3_MTE2")
        inputs.free_tensor(tile)


@bug("pipe-race", floats(64, 64))
def test_flag_on_the_wrong_pipe_pair(x, y, fixed):
    """ops-math 4a100e92c"""
    tile = ub()
    asc.data_copy(tile, gm(x), 64)
    sync("MTE2_V")
    asc.muls(tile, tile, 2.0, 64)  # !
    sync("V_MTE3" if fixed else "S_MTE3")
    asc.data_copy(gm(y), tile, 64)  # !


@bug("pipe-race", [*floats(64, 64, 64), 0])
def test_the_only_wait_is_in_a_loop_that_runs_zero_times(x, y, out, trips, fixed):
    """PTOAS #533"""
    a, b = ub(), ub(at=256)
    asc.data_copy(a, gm(x), 64)
    asc.data_copy(b, gm(y), 64)  # !
    if fixed:
        sync("MTE2_V")
    for _ in range(gm(trips).get_value(0)):
        sync("MTE2_V")
        asc.adds(a, a, 1.0, 64)
    asc.div(a, a, b, 64)  # !
    sync("V_MTE3")
    asc.data_copy(gm(out), a, 64)


@bug("pipe-race", floats(4 * 2048, dtype=np.float16), kernel_type=KernelType.AIC_ONLY)
def test_l1_refilled_while_it_is_being_moved_to_l0(x, fixed):
    """PTOAS #564"""
    l1, a, b = (cube_tile(position, asc.float16, 2048) for position in ("A1", "A2", "B2"))
    c = cube_tile("CO1", asc.float32, 256)
    fractals = asc.LoadData2DParams(repeat_times=8, src_stride=1)
    for step in range(4):
        asc.data_copy(l1, gm(x)[step * 2048 :], 2048)  # !
        sync("MTE2_MTE1")
        asc.load_data(a, l1, fractals)
        asc.load_data(b, l1, fractals)  # !
        if fixed:
            sync("MTE1_MTE2")
        sync("MTE1_M")
        asc.mmad(c, a, b, asc.MmadParams(16, 16, 128, cmatrix_init_val=step == 0))
        sync("M_MTE1")


@bug("pipe-race", [np.arange(16, dtype=np.int32), *floats(16 * 32)], auto_sync=False)
def test_scalar_reads_an_index_that_is_still_arriving(indices, table, fixed):
    """PTOAS #861"""
    rows, gathered = ub(asc.int32, 16), ub(count=512, at=64)
    asc.data_copy(rows, gm(indices), 16)  # !
    sync("MTE2_S" if fixed else "MTE2_V")
    for i in range(16):
        row = rows.get_value(i)  # !
        asc.data_copy(gathered[i * 32 :], gm(table)[row * 32 :], 32)


@bug("pipe-race", floats(8), kernel_type=KernelType.AIC_ONLY)
def test_clear_and_load_overlap_on_mte2(bias, fixed):
    """ops-nn ebf9f9fbf"""
    l1 = cube_tile("A1", asc.float32, 16)
    asc.init_const_value(l1, asc.InitConstValueParams(1, 2, 0, 0.0))  # !
    if fixed:
        asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
    asc.data_copy(l1, gm(bias), 8)  # !


@bug("pipe-race", floats(192), auto_sync=False)
def test_dependent_vector_instructions(values, fixed):
    """asc-devkit d2f29e8cb"""
    tiles = ub(count=192)
    asc.data_copy(tiles, gm(values), 192)
    sync("MTE2_V")
    d, t, x = tiles, tiles[64:], tiles[128:]
    asc.min(d, d, t, 64)  # !
    if fixed:
        asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.adds(t, x, 1.0, 64)  # !
