"""Pools, allocators, and the bookkeeping of pipes and queues."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import findings, gm, kinds

P = asc.TPosition


def allocators():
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
    assert (stack.get_phy_addr(), stack.get_size()) == (1088, (192 << 10) - 1088 - 128)


def queues():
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


def twin_stages():
    """Pools that share memory keep their own buffers."""
    pipe, pools = asc.TPipe(), [asc.TBufPool(), asc.TBufPool()]
    stages = [(pool, asc.TQue(P.VECIN, 1)) for pool in pools]
    for pool, queue in stages:
        pipe.init_buf_pool(pool, 64, None if pool is pools[0] else pools[0])
        pool.init_buffer(queue, 1, 64)
    for pool, queue in stages:
        queue.free_tensor(queue.alloc_tensor(asc.half))
        pool.reset()


def stage_again():
    """A queue keeps its buffers when its pool is reset."""
    pipe, pool, queue = asc.TPipe(), asc.TBufPool(), asc.TQue(P.VECIN, 1)
    pipe.init_buffer(asc.TBuf(), 64)
    pipe.init_buf_pool(pool, 64)
    pool.init_buffer(queue, 1, 64)
    for _ in range(3):
        tile = queue.alloc_tensor(asc.half)
        assert tile.get_phy_addr() == 64
        queue.free_tensor(tile)
        pool.reset()


@pytest.mark.parametrize("body", [allocators, queues, twin_stages, stage_again])
def test_the_kernels_own_assertions_hold(a2, body):
    assert a2.launch(asc.jit(body), 1).findings == []


@asc.jit
def refilled(start: asc.ConstExpr[int], later: asc.ConstExpr[int]):
    pipe, pool, queue = asc.TPipe(), asc.TBufPool(), asc.TQue(P.VECIN, 1)
    if start:
        pipe.init_buffer(asc.TBuf(), start)
    pipe.init_buf_pool(pool, 64)
    for address in start, later, later:
        pool.init_buffer(queue, 1, 64)
        tile = queue.alloc_tensor(asc.half)
        assert tile.get_phy_addr() == address
        queue.free_tensor(tile)
        pool.reset()


def test_a_pool_that_was_reset_starts_at_byte_0_on_the_910b(a2, a5):
    assert findings(a2, refilled, 1, 0, 0) == []
    assert kinds(findings(a2, refilled, 1, 64, 0)) == [("parameter", "warning")]
    assert findings(a5, refilled, 1, 64, 64) == []


@asc.jit
def two_stages(x, resets_inner: asc.ConstExpr[bool]):
    pipe, outer, inner, other = asc.TPipe(), asc.TBufPool(), asc.TBufPool(), asc.TBufPool()
    pipe.init_buf_pool(outer, 32)
    pipe.init_buf_pool(other, 32, outer)
    outer.init_buf_pool(inner, 32)
    for pool in inner, other:
        pool.init_buffer(queue := asc.TQue(P.VECIN, 1), 1, 32)
        asc.data_copy(tile := queue.alloc_tensor(asc.float32), gm(x), 8)
        queue.enque(tile)
        asc.abs(queue.deque(asc.float32), tile, 8)
        queue.free_tensor(tile)
        (inner if resets_inner else outer).reset()


def test_a_reset_does_not_wait_for_an_inner_pool_on_the_910b(a2, a5):
    x = np.zeros(8, np.float32)
    assert findings(a2, two_stages, 1, x, True) == findings(a5, two_stages, 1, x, False) == []
    assert ("pipe-race", "error") in kinds(findings(a2, two_stages, 1, x, False))


def small_pool():
    asc.TPipe().init_buf_pool(pool := asc.TBufPool(), 64)
    pool.init_buffer(asc.TQue(P.VECIN, 1), 2, 64)


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        (small_pool, "capacity", "128 bytes of a TBufPool that has 64"),
        (
            lambda: asc.LocalMemAllocator().alloc(None, asc.float32, 1 << 16),
            "capacity",
            "262144 bytes of UB",
        ),
        (
            lambda: asc.LocalMemAllocator().alloc(P.A1, asc.float32, 8),
            "parameter",
            "A1 is not a position in UB",
        ),
    ],
)
def test_faults_are_named(a2, body, kind, cause):
    with pytest.raises(mcore.KernelError, match=cause) as caught:
        a2.launch(asc.jit(body), 1)
    assert [finding.kind for finding in caught.value.findings] == [kind]


@asc.jit(auto_sync=False)
def pipes_in_turn():
    for pipe in [asc.TPipe(), asc.TPipe(), asc.TPipe()]:
        pipe.init_buffer(queue := asc.TQue(P.VECIN, 1), 1, 32)
        asc.duplicate(tile := queue.alloc_tensor(asc.int32), 1, 8)
        queue.free_tensor(tile)
        pipe.destroy()


def test_pipes_that_are_made_together_are_used_in_turn(a2):
    assert a2.launch(pipes_in_turn, 1).findings == []
