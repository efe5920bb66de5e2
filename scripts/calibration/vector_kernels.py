"""The measured kernels of the vector cores, and the copy tests. Only their timing matters."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import mcore.asc as asc
from mcore.asc import ConstExpr, GlobalAddress, GlobalTensor, HardEvent, LocalTensor

SIDE = 8192
"""Of the square arrays that the streaming kernels work through."""


def in_gm(address: GlobalAddress, cached: bool = True) -> GlobalTensor:
    tensor = GlobalTensor()
    tensor.set_global_buffer(address)
    if not cached:
        tensor.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    return tensor


def in_ub(dtype: asc.DataType, addresses: Iterable[int]) -> list[LocalTensor]:
    return [LocalTensor(dtype, asc.TPosition.VECCALC, address) for address in addresses]


def order(event: HardEvent, id: int = 0) -> None:
    asc.set_flag(event, id)
    asc.wait_flag(event, id)


def share(total: int, parts: int, index: int) -> range:
    """One of `parts` consecutive ranges, with what is left over going to the first ones."""
    each, spare = divmod(total, parts)
    start = index * each + min(index, spare)
    return range(start, start + each + (index < spare))


def _stream(tiles: Iterable[Any], sets: int, *stages: Callable[[Any, int], None]) -> None:
    """Load, compute and store each tile, using `sets` sets of buffers in turn."""
    load, compute, store = stages
    for id in range(sets):
        asc.set_flag(HardEvent.V_MTE2, id)
        asc.set_flag(HardEvent.MTE3_V, id)
    for count, tile in enumerate(tiles):
        id = count % sets
        asc.wait_flag(HardEvent.V_MTE2, id)
        load(tile, id)
        order(HardEvent.MTE2_V, id)
        asc.wait_flag(HardEvent.MTE3_V, id)
        compute(tile, id)
        asc.set_flag(HardEvent.V_MTE2, id)
        order(HardEvent.V_MTE3, id)
        store(tile, id)
        asc.set_flag(HardEvent.MTE3_V, id)
    for id in range(sets):
        asc.wait_flag(HardEvent.V_MTE2, id)
        asc.wait_flag(HardEvent.MTE3_V, id)


@asc.jit
def add(
    x: GlobalAddress,
    y: GlobalAddress,
    z: GlobalAddress,
    rows: ConstExpr[int],
    tile: ConstExpr[int],
    addresses: ConstExpr[Sequence[int]],
    cached: ConstExpr[bool],
    on_scalar: ConstExpr[bool],
) -> None:
    """`addresses` are those of x, y and z in UB, for each set of buffers."""
    length, places = ConstExpr.unwrap(tile), ConstExpr.unwrap(addresses)
    xs, ys, zs = (in_ub(asc.float16, places[start::3]) for start in (0, 1, 2))
    x_gm, y_gm, z_gm = in_gm(x, bool(cached)), in_gm(y, bool(cached)), in_gm(z)
    band = share(ConstExpr.unwrap(rows), int(asc.get_block_num()), int(asc.get_block_idx()))
    end = band.stop * SIDE
    tiles = [(at, min(length, end - at)) for at in asc.static_range(band.start * SIDE, end, length)]

    def load(tile: tuple[int, int], id: int) -> None:
        asc.data_copy(xs[id], x_gm[tile[0]], tile[1])
        asc.data_copy(ys[id], y_gm[tile[0]], tile[1])

    def compute(tile: tuple[int, int], id: int) -> None:
        if not on_scalar:
            return asc.add(zs[id], xs[id], ys[id], tile[1])
        for i in range(tile[1]):
            first = xs[id].get_value(i)  # One line would make the two loads one site.
            zs[id].set_value(i, first + ys[id].get_value(i))

    _stream(tiles, len(xs), load, compute, lambda t, id: asc.data_copy(z_gm[t[0]], zs[id], t[1]))


def gelu(y: LocalTensor, x: LocalTensor, count: int) -> None:
    """x / (1 + exp(-1.5958 (x + 0.044715 x^3))), with a barrier after each step but the last."""
    steps: list[tuple[Any, ...]] = [
        (asc.mul, x, x),
        (asc.mul, y, x),
        (asc.muls, y, 0.044715),
        (asc.add, x, y),
        (asc.muls, y, -1.5958),
        (asc.exp, y),
        (asc.adds, y, 1.0),
    ]
    for instruction, *operands in steps:
        instruction(y, *operands, count)
        asc.pipe_barrier(asc.PipeID.PIPE_V)
    asc.div(y, x, y, count)


@asc.jit
def gelu_blocks(x: GlobalAddress, y: GlobalAddress) -> None:
    """Each of 64 cores takes a block of 256 by 4096, two rows at a time."""
    x_gm, y_gm, core = in_gm(x), in_gm(y), int(asc.get_block_idx())
    xs, ys = in_ub(asc.float32, (0, 32768)), in_ub(asc.float32, (65536, 98304))
    first = core % 32 * 256 * SIDE + core // 32 * 4096
    _stream(
        asc.static_range(first, first + 256 * SIDE, 2 * SIDE),
        2,
        lambda at, id: asc.data_copy(xs[id], x_gm[at], asc.DataCopyParams(2, 512, 512, 0)),
        lambda at, id: gelu(ys[id], xs[id], 2 * 4096),
        lambda at, id: asc.data_copy(y_gm[at], ys[id], asc.DataCopyParams(2, 512, 0, 512)),
    )


@asc.jit
def nd_to_nz(x: GlobalAddress, z: GlobalAddress, pitch: int) -> None:
    """Tiles of 144 by 128, whose columns of blocks lie `pitch` blocks apart in UB."""
    x_gm, z_gm, core, pitch = in_gm(x), in_gm(z), int(asc.get_block_idx()), int(pitch)
    ins, outs = in_ub(asc.float16, (0, 36864)), in_ub(asc.float16, (73728, 73728 + 256 * pitch))
    tiles = [
        (144 * row, 128 * column, min(144, SIDE - 144 * row))
        for row in share(57, 6, core // 8)
        for column in share(64, 8, core % 8)
    ]

    def load(tile: tuple[int, int, int], id: int) -> None:
        row, column, height = tile
        bursts = asc.DataCopyParams(height, 8, (SIDE - 128) // 16, 0)
        asc.data_copy(ins[id], x_gm[row * SIDE + column], bursts)

    def scatter(tile: tuple[int, int, int], id: int) -> None:
        asc.copy(outs[id], ins[id], 128, tile[2], asc.CopyRepeatParams(pitch, 1, 1, 8))

    def store(tile: tuple[int, int, int], id: int) -> None:
        row, column, height = tile
        bursts = asc.DataCopyParams(8, height, pitch - height, SIDE - height)
        asc.data_copy(z_gm[row * 16 + column * SIDE], outs[id], bursts)

    _stream(tiles, 2, load, scatter, store)


@asc.jit
def banks(addresses: ConstExpr[Sequence[int]], block_stride: int, repeat_stride: int) -> None:
    """A thousand additions. The strides are those of the first source."""
    x, y, z = in_ub(asc.float32, ConstExpr.unwrap(addresses))
    strides = asc.BinaryRepeatParams(1, block_stride, 1, 8, repeat_stride, 8)
    for _ in range(1000):
        asc.add(z, x, y, 64, 64, strides)


@asc.jit
def loads(
    x: GlobalAddress,
    columns: int,
    band: int,
    height: int,
    width: int,
    passes: ConstExpr[Callable[[int, int], Iterable[tuple[int, int, int]]]],
    cached: int,
) -> None:
    """Loads into one buffer. `passes(core, cores)` gives each band, and the columns to read."""
    columns, band, height, width = map(int, (columns, band, height, width))
    x_gm, to_l1 = in_gm(x, bool(cached)), asc.ascend_is_aic()
    local = LocalTensor(asc.float16, asc.TPosition.A1 if to_l1 else asc.TPosition.VECIN)
    padding = asc.DataCopyPadExtParams(asc.float16)
    each = ConstExpr.unwrap(passes)(int(asc.get_block_idx()), int(asc.get_block_num()))
    for index, left, right in each:
        for row in asc.static_range(index * band, (index + 1) * band, height):
            for column in asc.static_range(left, right, width):
                source, size = x_gm[row * columns + column], min(width, right - column)
                if to_l1:
                    layout = asc.Nd2NzParams(1, height, size, 0, columns, height, 1, 0)
                    asc.data_copy(local, source, layout)
                else:
                    bursts = asc.DataCopyExtParams(height, 2 * size, 2 * (columns - size))
                    asc.data_copy_pad(local, source, bursts, padding)
