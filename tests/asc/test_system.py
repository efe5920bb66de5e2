"""System variables, scalar helpers, allocators and the smaller libraries."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mcore
import mcore.asc as asc

P = asc.TPosition


def tensor(address):
    result = asc.GlobalTensor()
    result.set_global_buffer(address)
    return result


@given(st.integers(-(1 << 63), (1 << 63) - 1))
@example(0)
@example(-1)
@example(0x0F00000000000000)
def test_bit_counts_match_the_digits(value):
    digits = f"{value % (1 << 64):064b}"
    for bit in "01":
        assert asc.scalar_get_count_of_value(value, int(bit)) == digits.count(bit)
        assert asc.scalar_get_sff_value(value, int(bit)) == digits[::-1].find(bit)
    assert asc.scalar_count_leading_zero(value) == 64 - len(digits.lstrip("0"))
    rest = digits.lstrip(digits[0])
    assert asc.count_bits_cnt_same_as_sign_bit(value) == (63 - len(rest) if rest else -1)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("RINT", [2, -2, 4]), ("ROUND", [3, -3, 4]), ("FLOOR", [2, -3, 3]), ("CEIL", [3, -2, 4])],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # A core turns these off.
def test_scalar_cast_rounds_as_it_is_told(mode, expected):
    mode = asc.RoundMode[f"CAST_{mode}"]
    assert [asc.scalar_cast(x, asc.int32, mode) for x in (2.5, -2.5, 3.5)] == expected
    assert asc.scalar_cast(1e10, asc.int32, mode) == (1 << 31) - 1
    assert asc.scalar_cast(1 + 2**-20, asc.half, asc.RoundMode.CAST_ODD) == 1 + 2**-10


def registers(gm):
    line = asc.get_program_counter()
    assert asc.get_program_counter() == line + 1
    assert 0 < asc.get_system_cycle() <= asc.get_system_cycle()
    assert (asc.get_arch_version(), asc.get_data_block_size_in_bytes()) == (0x220, 32)
    asc.icache_preload(2)
    asc.data_cache_preload(tensor(gm), 0)
    assert asc.get_icache_preload_status() == 0
    asc.set_store_atomic_config(asc.AtomicDtype.ATOMIC_F16, asc.AtomicOp.ATOMIC_SUM)
    assert asc.get_store_atomic_config() == (2, 0)
    asc.set_atomic_add(asc.float32)
    asc.init_soc_state()  # Otherwise the kernel would end with a warning.
    asc.set_sys_workspace(gm + 1)
    asc.set_hccl_context(1, gm + 2)
    addresses = asc.get_sys_workspace(), asc.get_hccl_context(1), asc.get_user_workspace(gm)
    assert [each.address - gm.address for each in addresses] == [4, 8, 1 << 24]
    asc.set_aipp_functions(tensor(gm), asc.AippInputFormat.RGB888_U8, asc.AippParams(asc.int8))


def shapes(gm):
    local = asc.LocalTensor(asc.half, P.VECIN, 0, 96)
    local.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, (3, 32)), (3, 30)))
    info = local.get_shape_info()
    assert (info.shape(1), info.original_shape(1), asc.get_shape_size(info)) == (32, 30, 96)
    assert tensor(gm).get_shape_info().sizes == ()


def allocators(gm):
    ub, l0a = asc.LocalMemAllocator(), asc.LocalMemAllocator(asc.Hardware.L0A)
    tensors = ub.alloc(P.VECIN, asc.half, 48), ub.alloc(None, asc.int32, asc.ConstExpr(8))
    assert [(t.get_phy_addr(), t.get_size()) for t in tensors] == [(0, 48), (96, 8)]
    assert (ub.get_cur_addr(), l0a.alloc(None, asc.half, 256).get_position()) == (128, P.A2)

    pipe, first, second, inner = asc.TPipe(), asc.TBufPool(), asc.TBufPool(), asc.TBufPool()
    queue, buffer, given = asc.TQue(P.VECIN, 1), asc.TBuf(), asc.LocalTensor(asc.half)
    pipe.init_buffer(asc.TBuf(), 64)
    pipe.init_buf_pool(first, 1000)
    pipe.init_buf_pool(second, 512, first)
    first.init_buffer(queue, 2, 100)
    first.init_buf_pool(inner, 64)
    inner.init_buffer(buffer, 64)
    queue.alloc_tensor(tensor=given)
    queue.enque(given)
    queue.deque(tensor=given)
    assert (given.get_phy_addr(), buffer.get(asc.half).get_phy_addr()) == (64, 320)
    queue.free_tensor(given)
    first.reset()
    second.init_buffer(buffer, 32)
    assert buffer.get(asc.half).get_phy_addr() == 64 + pipe.get_base_addr(P.VECIN)
    stack = asc.pop_stack_buffer(asc.uint8)
    assert (stack.get_phy_addr(), stack.get_size()) == (1088, (192 << 10) - 1088 - 64)


def queues(gm):
    pipe, queue, buffer = asc.TPipe(), asc.TQueBind(P.VECIN, P.VECOUT, 1), asc.TBuf()
    pipe.destroy()
    pipe.init()
    pipe.init_buffer(queue, 1, 64)
    pipe.init_buffer(buffer, 128)

    def state():
        count, idle = queue.get_tensor_count_in_que(), queue.has_idle_buffer()
        return count, queue.has_tensor_in_que(), queue.vacant_in_que(), idle

    assert state() == (0, False, True, True)
    queue.enque(queue.alloc_tensor(asc.int_))
    assert state() == (1, True, False, False)
    queue.free_tensor(queue.deque(asc.int_))
    event = asc.HardEvent.MTE3_MTE2
    assert pipe.fetch_event_id(event) == 1  # The freed buffer holds id 0.
    queue.free_all_event()
    assert [pipe.alloc_event_id(event), pipe.alloc_event_id(event)] == [0, 1]
    pipe.release_event_id(0, event)
    assert pipe.fetch_event_id(event) == 0

    part = buffer.get_with_offset(8, 32, asc.float_)
    assert (part.get_phy_addr(), part.get_length()) == (96, 32)
    part.set_addr_with_offset(buffer.get(asc.half), 32)
    part.set_size(4)
    part.set_user_tag(7)
    assert (part.get_phy_addr(), part.get_length(), part.get_user_tag()) == (128, 16, 7)
    part.set_buffer_len(64)
    assert (part.get_size(), asc.get_sub_block_num()) == (16, 1)


def extremes(gm):
    local = asc.LocalTensor(asc.int32, P.VECIN, 0, 8)
    asc.duplicate(local, asc.get_block_idx() - 1, 8)
    asc.data_sync_barrier(asc.MemDsbT.ALL)
    for at, turn_on in (0, asc.set_atomic_max), (8, asc.set_atomic_min):
        turn_on(asc.float32)
        asc.set_atomic_type(asc.int32)
        asc.data_copy(tensor(gm + at), local, 8)
    asc.set_atomic_none()


def small_pool(gm):
    asc.TPipe().init_buf_pool(pool := asc.TBufPool(), 64)
    pool.init_buffer(asc.TQue(P.VECIN, 1), 2, 64)


def watched(gm, block, scalar=False):
    local = asc.LocalTensor(asc.int32, P.VECIN, 0, 64)
    watch = asc.CheckLocalMemoryIAParam(1, 2, 4, is_scalar_write=True, is_vector_write=True)
    watch.is_enable = True
    asc.check_local_memory_ia(watch)
    asc.data_copy(local[24], tensor(gm), 8)
    if scalar:
        local.set_value(8 * block, 0)
    else:
        asc.duplicate(local[8 * block], 0, 8)
    watch.is_enable = False
    asc.check_local_memory_ia(watch)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.duplicate(local, 0, 64)


def in_turn(gm):
    turns, own = tensor(gm + 32), asc.LocalTensor(asc.int32, P.VECIN, 0, 64)
    total = asc.LocalTensor(asc.int32, P.VECIN, 256, 8)
    asc.init_determine_compute_workspace(turns, own)
    for _ in range(2):
        asc.wait_pre_block(turns, own)
        asc.data_copy(total, tensor(gm), 8)
        total.set_value(0, total.get_value(0) * 10 + asc.get_block_idx() + 1)
        asc.data_copy(tensor(gm), total, 8)
        asc.notify_next_block(turns, own)


def listed(gm, over=0):
    tensors, desc = asc.ListTensorDesc(gm, 72, 2), asc.TensorDesc(asc.int32)
    tensors.get_desc(desc, 1)
    assert (tensors.get_size(), desc.get_dim(), desc.get_index(), desc.get_shape(1)) == (2, 2, 1, 4)
    local = asc.LocalTensor(asc.int32, P.VECIN, 0, 8)
    asc.data_copy(local, tensor(tensors.get_data_ptr(0, asc.int32)), 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(desc.get_data_obj()[over], local, desc.get_data_obj().get_size())


CASES = {
    "queues": queues,
    "extremes": extremes,
    **{
        f.__name__: f for f in (registers, shapes, allocators, small_pool, watched, in_turn, listed)
    },
    "full": lambda gm: asc.LocalMemAllocator().alloc(None, asc.float32, 1 << 16),
    "elsewhere": lambda gm: asc.LocalMemAllocator().alloc(P.A1, asc.float32, 8),
    "null": lambda gm: tensor(asc.get_sys_workspace()).set_value(0, 1),
    "cast": lambda gm: asc.scalar_cast(1.5, asc.half, asc.RoundMode.CAST_RINT),
    "image": lambda gm: asc.load_image_to_local(None, asc.LoadImageToLocalParams()),
}


@asc.jit
def kernel(gm, case: asc.ConstExpr[str], args: asc.ConstExpr = ()):
    CASES[case](gm, *args)


@pytest.mark.parametrize(
    ("case", "args"),
    [
        ("queues", ()),
        ("registers", ()),
        ("shapes", ()),
        ("allocators", ()),
        ("watched", (2,)),
        ("watched", (5, 1)),
    ],
)
def test_the_kernels_own_assertions_hold(a2, case, args):
    assert a2.launch(kernel, 1, np.zeros(8, np.int32), case, args).findings == []


@pytest.mark.parametrize(
    ("case", "args", "kind", "cause"),
    [
        ("small_pool", (), "capacity", "128 bytes of a TBufPool that has 64"),
        ("full", (), "capacity", "262144 bytes of UB"),
        ("elsewhere", (), "parameter", "A1 is not a position in UB"),
        ("null", (), "out-of-bounds", "set_sys_workspace"),
        ("cast", (), "parameter", "float16 by CAST_RINT"),
        ("image", (), "unsupported", "asc.load_image_to_local exists in pyasc"),
        ("watched", (4,), "out-of-bounds", "duplicate"),
        ("watched", (3, 1), "out-of-bounds", "set_value"),
    ],
)
def test_faults_are_named(a2, case, args, kind, cause):
    with pytest.raises(mcore.KernelError, match=cause) as caught:
        a2.launch(kernel, 1, np.zeros(8, np.int32), case, args)
    assert [finding.kind for finding in caught.value.findings] == [kind]


def test_atomic_stores_keep_the_largest_or_the_smallest(a2):
    gm = np.zeros((2, 8), np.int32)
    a2.launch(kernel, 4, gm, "extremes")
    assert (gm.T == [2, -1]).all()


def test_blocks_take_turns_in_order(a2):
    gm = np.zeros(64, np.int32)
    a2.launch(kernel, 4, gm, "in_turn")
    assert gm[0] == 12341234


def test_a_list_leads_to_its_tensors_and_bounds_them(a2):
    source, target = a2.array(np.arange(8, dtype=np.int32)), a2.array(np.zeros(8, np.int32))
    words = [56, 2, 1, 8, 2 + (1 << 32), 2, 4, source.ctypes.data, target.ctypes.data]
    a2.launch(kernel, 1, np.array(words, np.uint64), "listed")
    assert (target == source).all()
    with pytest.raises(mcore.KernelError, match=r"past the end of argument gm\[1\]"):
        a2.launch(kernel, 1, np.array(words, np.uint64), "listed", (1,))
    with pytest.warns(mcore.KernelWarning, match="core-race"):
        a2.launch(kernel, 2, np.array(words, np.uint64), "listed")
    with pytest.raises(mcore.KernelError, match="not in GM"):
        a2.launch(kernel, 1, np.array([*words[:-1], 8], np.uint64), "listed")


@asc.jit
def twin_stages():
    pipe, pools = asc.TPipe(), [asc.TBufPool(), asc.TBufPool()]
    stages = [(pool, asc.TQue(P.VECIN, 1)) for pool in pools]
    for pool, queue in stages:
        pipe.init_buf_pool(pool, 64, None if pool is pools[0] else pools[0])
        pool.init_buffer(queue, 1, 64)
    for pool, queue in stages:
        queue.free_tensor(queue.alloc_tensor(asc.half))
        pool.reset()


def test_pools_that_share_memory_keep_their_own_buffers(a2):
    assert a2.launch(twin_stages, 1).findings == []
