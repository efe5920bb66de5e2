"""The measured kernels that move tiles through queues. Only their timing matters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import mcore.asc as asc
from calibration.vector_kernels import in_gm, share
from mcore.asc import DataType, GlobalAddress, LocalTensor, RoundMode, TPosition, float16, float32

TILE = 8192
_ARRAY_BYTES = 1 << 28
"""The inputs and the output lie this far apart in one array."""
MEMORY = ((5 * _ARRAY_BYTES,), "uint8")


class Job(NamedTuple):
    """The work on one *unit*, a tile or a row."""

    inputs: Sequence[tuple[DataType, int]]
    """The type of each, and its elements in a unit."""
    output: tuple[DataType, int]
    compute: Callable[..., None]
    """Takes scratch space as float16, the output and the inputs."""
    buffers: int = 2
    in_rows: int = 1
    """How many copies move each operand."""
    queues_output: bool = True
    """Otherwise the output is stored with no `enque` or `deque`, and auto-sync orders that."""
    weights: int = 0
    """How many of the inputs, from the first, are the same bytes for every unit."""


@asc.jit
def through_queues(memory: GlobalAddress, job: asc.ConstExpr[Job], units: int) -> None:
    """Each core takes a run of the units, and loads, computes and stores one after another."""
    inputs, output, compute, buffers, rows, queues_output, weights = asc.ConstExpr.unwrap(job)
    pipe, scratch, ports = asc.TPipe(), asc.TBuf(), [*inputs, output]
    queues = [asc.TQue(TPosition.VECIN, 1) for _ in inputs] + [asc.TQue(TPosition.VECOUT, 1)]
    for queue, (dtype, count) in zip(queues, ports):
        pipe.init_buffer(queue, buffers, count * dtype.size)
    pipe.init_buffer(scratch, (2 if len(inputs) > 3 else 12 // buffers) * TILE)
    work, result = scratch.get(float16), queues[-1]
    arrays = [
        in_gm((memory + i * _ARRAY_BYTES).reinterpret_cast(dtype))
        for i, (dtype, _) in enumerate(ports)
    ]
    for unit in share(int(units), int(asc.get_block_num()), int(asc.get_block_idx())):
        for number, (queue, array, (dtype, count)) in enumerate(zip(queues, arrays, inputs)):
            tile, length = queue.alloc_tensor(dtype), count // rows
            burst = asc.DataCopyExtParams(1, length * dtype.size)
            for at in asc.static_range(0, count, length):
                source = array[at if number < weights else unit * count + at]
                asc.data_copy_pad(tile[at], source, burst, asc.DataCopyPadExtParams(dtype))
            queue.enque(tile)
        tiles = [queue.deque(dtype) for queue, (dtype, _) in zip(queues, inputs)]
        dtype, count = output
        compute(work, tile := result.alloc_tensor(dtype), *tiles)
        if queues_output:
            result.enque(tile)
        for queue, each in zip(queues, tiles):
            queue.free_tensor(each)
        tile, length = result.deque(dtype) if queues_output else tile, count // rows
        for at in asc.static_range(0, count, length):
            burst = asc.DataCopyExtParams(1, length * dtype.size)
            asc.data_copy_pad(arrays[-1][unit * count + at], tile[at], burst)
        result.free_tensor(tile)


def _sum_of_four(work: LocalTensor, y: LocalTensor, *x: LocalTensor) -> None:
    asc.add(work, x[0], x[1], TILE)
    asc.add(work, work, x[2], TILE)
    asc.add(y, work, x[3], TILE)


def _not(work: LocalTensor, y: LocalTensor, x: LocalTensor) -> None:
    asc.cast(work, x, RoundMode.CAST_NONE, TILE)
    asc.duplicate(work[TILE], 1.0, TILE)
    asc.sub(work[2 * TILE], work[TILE], work, TILE)
    asc.cast(y, work[2 * TILE], RoundMode.CAST_NONE, TILE)


def _or(work: LocalTensor, y: LocalTensor, a: LocalTensor, b: LocalTensor) -> None:
    asc.cast(work, a, RoundMode.CAST_NONE, TILE)
    asc.cast(work[TILE], b, RoundMode.CAST_NONE, TILE)
    asc.max(work[2 * TILE], work, work[TILE], TILE)
    asc.cast(y, work[2 * TILE], RoundMode.CAST_NONE, TILE)


def _equal(work: LocalTensor, y: LocalTensor, a: LocalTensor, b: LocalTensor) -> None:
    """The scalar unit spreads each repeat's bits over bytes."""
    for at in range(0, TILE, 128):
        asc.compare(y[at], a[at], b[at], asc.CMPMODE.EQ, 128)
        for byte in range(16):
            bits = y.get_value(at + byte)
            for bit in range(8):
                y.set_value(at + 8 * byte + bit, bits)


def _where(work: LocalTensor, y: LocalTensor, flags: LocalTensor, *x: LocalTensor) -> None:
    """Three scalar loads and a store for each element."""
    asc.cast(y, flags, RoundMode.CAST_NONE, TILE)
    for at in range(TILE):
        flag = y.get_value(at)
        first = x[0].get_value(at)
        second = x[1].get_value(at)
        y.set_value(at, flag + first + second)


def _divide_rows(work: LocalTensor, y: LocalTensor, x: LocalTensor, by: LocalTensor) -> None:
    for row in range(TILE // 256):
        asc.duplicate(y[256 * row], by.get_value(row), 256)
        asc.div(y[256 * row], x[256 * row], y[256 * row], 256)


def _transpose(work: LocalTensor, y: LocalTensor, x: LocalTensor) -> None:
    for at in range(256):
        y.set_value(at % 16 * 16 + at // 16, x.get_value(at))


def _softmax(work: LocalTensor, y: LocalTensor, x: LocalTensor) -> None:
    wide, powers, total, spare = (work.reinterpret_cast(float32)[32 * i] for i in range(4))
    asc.cast(wide, x, RoundMode.CAST_NONE, 32)
    asc.reduce_max(total, wide, spare, 32)
    asc.adds(powers, wide, total.get_value(0), 32)
    asc.exp(powers, powers, 32)
    asc.reduce_sum(total, powers, spare, 32)
    asc.muls(powers, powers, total.get_value(0), 32)
    asc.cast(y, powers, RoundMode.CAST_RINT, 32)


def _rms_norm(work: LocalTensor, y: LocalTensor, gamma: LocalTensor, x: LocalTensor) -> None:
    scale, wide, norm = (work.reinterpret_cast(float32)[TILE * i] for i in range(3))
    asc.cast(scale, gamma, RoundMode.CAST_NONE, TILE)
    asc.cast(wide, x, RoundMode.CAST_NONE, TILE)
    asc.mul(norm, wide, wide, TILE)
    asc.reduce_sum(norm, norm, x.reinterpret_cast(float32), TILE)
    asc.duplicate(norm, 1.0, TILE)
    asc.muls(norm, norm, 1 / TILE, TILE)
    asc.adds(norm, norm, 1e-6, TILE)
    asc.sqrt(norm, norm, TILE)
    asc.div(wide, wide, norm, TILE)
    asc.mul(norm, wide, scale, TILE)
    asc.muls(norm, norm, 2.0, TILE)
    asc.adds(norm, norm, 1.0, TILE)
    asc.cast(work, norm, RoundMode.CAST_NONE, TILE)
    asc.cast(y, work, RoundMode.CAST_RINT, TILE)


def _top_k(work: LocalTensor, y: LocalTensor, x: LocalTensor) -> None:
    """Two rows of 1,024 are sorted in full, and the first 1,000 split into values and indices."""
    runs, merged, order = (work.reinterpret_cast(float32)[2048 * i] for i in range(3))
    for row in 0, 1024:
        asc.sort32(runs, x[row], order.reinterpret_cast(asc.uint32), 32)
        for length, ways in (32, 4), (128, 4), (512, 2):
            lists = asc.MrgSortSrcList(float32, *(runs[2 * length * i] for i in range(ways)))
            info = asc.MrgSort4Info([length] * 4, False, (1 << ways) - 1, 1024 // (ways * length))
            asc.mrg_sort(merged, lists, info)
            asc.data_copy(runs, merged, 2048)
        asc.data_copy(merged, runs, 2000)
        for pattern in 1, 2:
            params = asc.GatherMaskParams(1, 32, 8, 0)
            asc.gather_mask(y[2 * row + 1024 * (pattern - 1)], merged, pattern, False, 0, params)


_HALVES, _BYTES = (float16, TILE), (asc.uint8, TILE)
JOBS = {
    "add4": Job([_HALVES] * 4, _HALVES, _sum_of_four),
    "mul": Job([_HALVES] * 2, _HALVES, lambda _, y, a, b: asc.mul(y, a, b, TILE)),
    "relu": Job([_HALVES], _HALVES, lambda _, y, x: asc.relu(y, x, TILE)),
    "not": Job([_BYTES], _BYTES, _not),
    "or": Job([_BYTES] * 2, _BYTES, _or),
    "equal": Job([_HALVES] * 2, _BYTES, _equal),
    "where": Job([_BYTES, _HALVES, _HALVES], _HALVES, _where),
    "div": Job([_HALVES, (float16, TILE // 256)], _HALVES, _divide_rows),
    "transpose": Job([(float16, 256)], (float16, 256), _transpose, in_rows=16),
    "expand": Job(
        [(float16, 1)], (float16, 384), lambda _, y, x: asc.duplicate(y, x.get_value(0), 384)
    ),
    "row-sum": Job([(float16, 384)], (float16, 1), lambda t, y, x: asc.reduce_sum(y, x, t, 384)),
    "softmax": Job([(float16, 32)], (float16, 32), _softmax, queues_output=False),
    "rmsnorm": Job([_HALVES] * 2, (asc.int8, TILE), _rms_norm, buffers=1, weights=1),
    "topk": Job([(float32, 2048)], (float32, 4096), _top_k),
}
