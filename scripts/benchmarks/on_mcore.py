"""The workloads as ordinary mcore kernels."""

from collections.abc import Callable

import mcore
import mcore.asc as asc
from benchmarks.measure import Job
from benchmarks.workloads import MATMUL_TILE_K, Array, Workload
from kernels.matmul import matmul
from kernels.softmax import softmax


def tensor(address: asc.GlobalAddress) -> asc.GlobalTensor:
    result = asc.GlobalTensor()
    result.set_global_buffer(address)
    return result


@asc.jit
def add(
    x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress, size: int, n: int
) -> None:
    x_gm, y_gm, z_gm, dtype = tensor(x), tensor(y), tensor(z), x.dtype
    pipe = asc.TPipe()
    xs, ys = asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECIN, 2)
    sums = asc.TQue(asc.TPosition.VECOUT, 2)
    for queue in xs, ys, sums:
        pipe.init_buffer(queue, 2, n * dtype.sizeof())
    share = asc.ceildiv(size // n, asc.get_block_num()) * n
    first = asc.get_block_idx() * share
    for at in range(first, min(first + share, size), n):
        a, b = xs.alloc_tensor(dtype), ys.alloc_tensor(dtype)
        asc.data_copy(a, x_gm[at:], n)
        asc.data_copy(b, y_gm[at:], n)
        xs.enque(a)
        ys.enque(b)

        a, b, c = xs.deque(dtype), ys.deque(dtype), sums.alloc_tensor(dtype)
        asc.add(c, a, b, n)
        sums.enque(c)
        xs.free_tensor(a)
        ys.free_tensor(b)

        c = sums.deque(dtype)
        asc.data_copy(z_gm[at:], c, n)
        sums.free_tensor(c)


@asc.jit
def transpose(
    x: asc.GlobalAddress, y: asc.GlobalAddress, rows: int, cols: int, m: int, n: int
) -> None:
    """`y` has `rows` by `cols` elements, in tiles of `m` by `n`."""
    x_gm, y_gm, dtype = tensor(x), tensor(y), x.dtype
    size, across = dtype.sizeof(), cols // n
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, 1)
    asc.TPipe().init_buffer(queue, 2, m * n * size)
    load = asc.MultiCopyParams(dtype, asc.MultiCopyLoopInfo([1, rows], [n, 1], [m, n]))
    store = asc.DataCopyExtParams(m, n * size, 0, (cols - n) * size)
    for index in range(asc.get_block_idx(), rows // m * across, asc.get_block_num()):
        row, col = index // across * m, index % across * n
        tile = queue.alloc_tensor(dtype)
        asc.data_copy(tile, x_gm[col * rows + row :], load)
        queue.enque(tile)
        tile = queue.deque(dtype)
        asc.data_copy_pad(y_gm[row * cols + col :], tile, store)
        queue.free_tensor(tile)


@asc.jit
def scale(x: asc.GlobalAddress, factor: float) -> None:
    """Each block multiplies 256 elements in place."""
    part = tensor(x)[asc.get_block_idx() * 256 :]
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, 256)
    asc.data_copy(tile, part, 256)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.muls(tile, tile, factor, 256)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(part, tile, 256)


def chip_for(w: Workload) -> str:
    return "Ascend950PR_9599" if w.op == "transpose" else "Ascend910B1"


def prepare(
    w: Workload,
    inputs: list[Array],
    device: mcore.Device,
    cores: int,
    place: Callable[[Array], Array] | None = None,
) -> Job:
    """`place` says where the arrays live; by default in GM."""
    arrays = list(map(place or device.array, inputs))
    if w.op == "softmax":
        return lambda: softmax(arrays[0], cores=cores, device=device, tile_rows=w.tile_rows)
    if w.op == "matmul":
        tile = {"tile_m": w.tile_rows, "tile_n": w.tile_cols, "tile_k": MATMUL_TILE_K}
        return lambda: matmul(arrays[0], arrays[1], cores=cores, device=device, **tile)
    out = (place or device.array)(inputs[0] * 0)

    def launch() -> Array:
        if w.op == "add":
            device.launch(add, cores, *arrays, out, out.size, w.tile_cols)
        else:
            device.launch(transpose, cores, *arrays, out, w.rows, w.cols, w.tile_rows, w.tile_cols)
        return out

    return launch
