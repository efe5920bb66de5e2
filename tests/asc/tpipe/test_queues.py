"""The forms of a queue whose flags differ from the usual ones."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import findings, gm, kinds

P = asc.TPosition


@asc.jit
def swap(x, y, wrong_order: asc.ConstExpr[bool]):
    pipe, queue = asc.TPipe(), asc.TQueBind(P.VECIN, P.VECOUT, 0)
    pipe.init_buffer(queue, 2, 32)
    for _ in range(3):
        first, second = queue.alloc_tensor(asc.int32), queue.alloc_tensor(asc.int32)
        for tensor, at in ((first, 0), (second, 8)):
            asc.data_copy(tensor, gm(x)[at:], 8)
            queue.enque(tensor)
        queue.deque(first if wrong_order else second)
        asc.data_copy(gm(y), second, 8)
        queue.deque(tensor=second if wrong_order else first)
        asc.data_copy(gm(y)[8:], first, 8)
        queue.free_tensor(first)
        queue.free_tensor(second)
        asc.pipe_barrier(asc.PipeID.PIPE_MTE3)


def test_a_queue_of_depth_0_waits_for_the_tensor_that_it_is_given(a2, a5):
    for device in (a2, a5):
        x, y = np.arange(16, dtype=np.int32), np.zeros(16, np.int32)
        assert findings(device, swap, 1, x, y, False) == []
        assert (y == np.roll(x, 8)).all()
        assert ("pipe-race", "error") in kinds(findings(device, swap, 1, x, y, True))


def test_a_queue_of_depth_0_keeps_an_id_of_both_events_for_each_buffer(a2):
    @asc.jit
    def kernel(ids, buffers: asc.ConstExpr[int]):
        pipe = asc.TPipe()
        pipe.init_buffer(asc.TQue(P.VECIN, 0), buffers, 32)
        if buffers < 8:
            gm(ids).set_value(0, pipe.fetch_event_id(asc.HardEvent.MTE2_V))
            gm(ids).set_value(1, pipe.fetch_event_id(asc.HardEvent.V_MTE2))

    ids = np.zeros(2, np.int32)
    assert findings(a2, kernel, 1, ids, 3) == [] and ids.tolist() == [3, 3]
    assert set(kinds(findings(a2, kernel, 1, ids, 9))) == {("flag", "error")}


def test_a_queue_of_depth_0_hangs_on_a_tensor_that_is_not_enqueued(a2):
    @asc.jit
    def kernel():
        queue = asc.TQue(P.VECIN, 0)
        asc.TPipe().init_buffer(queue, 2, 32)
        queue.enque(queue.alloc_tensor(asc.int32))
        queue.deque(queue.alloc_tensor(asc.int32))

    assert "not enqueued" in findings(a2, kernel, 1)[0].message


@pytest.mark.parametrize(
    ("enque", "deque", "hangs"),
    [
        ((P.GM, P.VECIN), (), True),
        ((), (P.GM, P.VECIN), True),
        ((P.GM, P.VECIN), (P.VECOUT, P.GM), True),
        ((P.GM, P.VECIN), (P.GM, P.VECIN), False),
        ((P.VECIN, P.VECOUT), (), False),
    ],
)
def test_enque_and_deque_must_mean_the_same_event(a2, enque, deque, hangs):
    @asc.jit
    def kernel():
        queue = asc.TQueBind(P.VECIN, P.VECOUT, 1)
        asc.TPipe().init_buffer(queue, 1, 32)
        queue.enque(queue.alloc_tensor(asc.int32), *enque)
        queue.free_tensor(queue.deque(asc.int32, *deque))

    assert kinds(findings(a2, kernel, 1)) == [("queue", "error")] * hangs


def test_a_buffer_of_no_bytes_warns(a2):
    @asc.jit
    def kernel():
        asc.TPipe().init_buffer(asc.TBuf(), 0)

    assert kinds(findings(a2, kernel, 1)) == [("parameter", "warning")]


def test_queues_and_pipes_print_their_buffers(a2, capsys):
    @asc.jit
    def kernel():
        pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 2)
        pipe.init_buffer(queue, 2, 1024)
        queue.enque(queue.alloc_tensor(asc.float32))
        print(queue, pipe, sep="\n")
        queue.free_tensor(queue.deque(asc.float32))

    a2.launch(kernel, 1)
    printed = capsys.readouterr().out
    assert "number 1 to be dequeued" in printed and "UB + 1024, 1.0 KiB: free" in printed
    assert "UB: 2.0 KiB of 192.0 KiB taken" in printed and "VECIN queue, 2 x 1.0 KiB" in printed


def test_a_capacity_finding_lists_the_buffers_largest_first(a2):
    @asc.jit
    def kernel():
        pipe = asc.TPipe()
        pipe.init_buffer(asc.TBuf(), 8 << 10)
        pipe.init_buffer(asc.TQue(asc.TPosition.VECIN, 2), 2, 90 << 10)
        pipe.init_buffer(asc.TBuf(), 16 << 10)

    (finding,) = findings(a2, kernel, 1)
    _, largest, other = finding.detail.splitlines()
    assert "2 x 90.0 KiB" in largest and largest.endswith("2, 90 << 10)") and "TBuf, 8.0" in other
