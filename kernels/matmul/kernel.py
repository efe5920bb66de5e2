"""A matrix product on the basic cube instructions: GM to L1 to L0, `mmad`, and L0C to GM."""

from itertools import product

import mcore.asc as asc
from kernels import fractals
from kernels.fractals import steps
from kernels.matmul.tiling import BUFFERS, Tiling


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def matmul_kernel(
    a: asc.GlobalAddress, b: asc.GlobalAddress, c: asc.GlobalAddress, t: Tiling
) -> None:
    a_gm, b_gm, c_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    b_gm.set_global_buffer(b)
    c_gm.set_global_buffer(c)
    dtype = a.dtype

    # Each queue orders the pipe that fills its buffers against the pipe that reads them.
    pipe = asc.TPipe()
    a1, a2 = asc.TQue(asc.TPosition.A1, 1), asc.TQue(asc.TPosition.A2, 1)
    b1, b2 = asc.TQue(asc.TPosition.B1, 1), asc.TQue(asc.TPosition.B2, 1)
    results = asc.TQue(asc.TPosition.CO1, 1)
    for queue, elements in ((a1, t.tile_m), (a2, t.tile_m), (b1, t.tile_n), (b2, t.tile_n)):
        pipe.init_buffer(queue, BUFFERS, elements * t.tile_k * dtype.sizeof())
    pipe.init_buffer(results, t.result_buffers, t.tile_m * t.tile_n * 4)

    tiles = list(product(steps(t.m, t.tile_m), steps(t.n, t.tile_n)))
    for (row, m), (column, n) in tiles[asc.get_block_idx() :: t.cores]:
        total = results.alloc_tensor(asc.float32)
        for depth, k in steps(t.k, t.tile_k):
            a_l1, b_l1 = a1.alloc_tensor(dtype), b1.alloc_tensor(dtype)
            fractals.stage(a_l1, a_gm[row * t.k + depth], m, k, t.k)
            fractals.stage(b_l1, b_gm[depth * t.n + column], k, n, t.n)
            a1.enque(a_l1)
            b1.enque(b_l1)

            a_l1, b_l1 = a1.deque(dtype), b1.deque(dtype)
            a_l0, b_l0 = a2.alloc_tensor(dtype), b2.alloc_tensor(dtype)
            fractals.load_left(a_l0, a_l1, m, k, t.arch)
            fractals.load_transposed(b_l0, b_l1, k, n, t.arch)
            a2.enque(a_l0)
            b2.enque(b_l0)
            a1.free_tensor(a_l1)
            b1.free_tensor(b_l1)

            a_l0, b_l0 = a2.deque(dtype), b2.deque(dtype)
            fractals.multiply(total, a_l0, b_l0, m, n, k, first=depth == 0)
            a2.free_tensor(a_l0)
            b2.free_tensor(b_l0)
        results.enque(total)

        total = results.deque(asc.float32)
        fractals.store(c_gm[row * t.n + column], total, m, n, t.n)
        results.free_tensor(total)
