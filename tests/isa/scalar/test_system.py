"""System registers, modes and watchpoints."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import gm

P = asc.TPosition


@asc.jit
def kernel(x, body):
    body(x)


def registers(x):
    line = asc.get_program_counter()
    assert asc.get_program_counter() == line + 1
    assert 0 < asc.get_system_cycle() <= asc.get_system_cycle()
    assert (asc.get_arch_version(), asc.get_data_block_size_in_bytes()) == (0x220, 32)
    asc.icache_preload(2)
    asc.data_cache_preload(gm(x), 0)
    assert asc.get_icache_preload_status() == 0
    asc.set_store_atomic_config(asc.AtomicDtype.ATOMIC_F16, asc.AtomicOp.ATOMIC_SUM)
    assert asc.get_store_atomic_config() == (2, 0)
    asc.set_atomic_add(asc.float32)
    asc.init_soc_state()  # Otherwise the kernel would end with a warning.
    asc.set_sys_workspace(x + 1)
    asc.set_hccl_context(1, x + 2)
    addresses = asc.get_sys_workspace(), asc.get_hccl_context(1), asc.get_user_workspace(x)
    assert [each.address - x.address for each in addresses] == [4, 8, 1 << 24]
    asc.set_aipp_functions(gm(x), asc.AippInputFormat.RGB888_U8, asc.AippParams(asc.int8))


def shapes(x):
    local = asc.LocalTensor(asc.half, P.VECIN, 0, 96)
    local.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (3, 32)), (3, 30)))
    info = local.get_shape_info()
    assert (info.shape(1), info.original_shape(1), asc.get_shape_size(info)) == (32, 30, 96)
    assert gm(x).get_shape_info().sizes == ()


def guarded(x, block, scalar=False):
    local = asc.LocalTensor(asc.int32, P.VECIN, 0, 64)
    watch = asc.CheckLocalMemoryIAParam(1, 2, 4, is_scalar_write=True, is_vector_write=True)
    watch.is_enable = True
    asc.check_local_memory_ia(watch)
    asc.data_copy(local[24], gm(x), 8)
    if scalar:
        local.set_value(8 * block, 0)
    else:
        asc.duplicate(local[8 * block], 0, 8)
    watch.is_enable = False
    asc.check_local_memory_ia(watch)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.duplicate(local, 0, 64)


@pytest.mark.parametrize(
    "body", [registers, shapes, lambda x: guarded(x, 2), lambda x: guarded(x, 5, True)]
)
def test_the_kernels_own_assertions_hold(a2, body):
    assert a2.launch(kernel, 1, np.zeros(8, np.int32), body).findings == []


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        (
            lambda x: gm(asc.get_sys_workspace()).set_value(0, 1),
            "out-of-bounds",
            "set_sys_workspace",
        ),
        (
            lambda x: asc.load_image_to_local(None, asc.LoadImageToLocalParams()),
            "unsupported",
            "asc.load_image_to_local exists in pyasc",
        ),
        (lambda x: guarded(x, 4), "out-of-bounds", "duplicate"),
        (lambda x: guarded(x, 3, True), "out-of-bounds", "set_value"),
    ],
)
def test_faults_are_named(a2, body, kind, cause):
    with pytest.raises(mcore.KernelError, match=cause) as caught:
        a2.launch(kernel, 1, np.zeros(8, np.int32), body)
    assert [finding.kind for finding in caught.value.findings] == [kind]


def extremes(x):
    local = asc.LocalTensor(asc.int32, P.VECIN, 0, 8)
    asc.duplicate(local, asc.get_block_idx() - 1, 8)
    asc.data_sync_barrier(asc.MemDsbT.ALL)
    for at, turn_on in (0, asc.set_atomic_max), (8, asc.set_atomic_min):
        turn_on(asc.float32)
        asc.set_atomic_type(asc.int32)
        asc.data_copy(gm(x + at), local, 8)
    asc.set_atomic_none()


def test_atomic_stores_keep_the_largest_or_the_smallest(a2):
    x = np.zeros((2, 8), np.int32)
    a2.launch(kernel, 4, x, extremes)
    assert (x.T == [2, -1]).all()


def in_turn(x):
    turns, own = gm(x + 32), asc.LocalTensor(asc.int32, P.VECIN, 0, 64)
    total = asc.LocalTensor(asc.int32, P.VECIN, 256, 8)
    asc.init_determine_compute_workspace(turns, own)
    for _ in range(2):
        asc.wait_pre_block(turns, own)
        asc.data_copy(total, gm(x), 8)
        total.set_value(0, total.get_value(0) * 10 + asc.get_block_idx() + 1)
        asc.data_copy(gm(x), total, 8)
        asc.notify_next_block(turns, own)


def test_blocks_take_turns_in_order(a2):
    x = np.zeros(64, np.int32)
    a2.launch(kernel, 4, x, in_turn)
    assert x[0] == 12341234
