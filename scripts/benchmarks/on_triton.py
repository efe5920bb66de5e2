"""The workloads as Triton kernels, run by Triton's interpreter."""

import os
from typing import Any

from benchmarks.measure import Job
from benchmarks.workloads import MATMUL_K, MATMUL_TILE_K, Array, Workload

# Triton reads this while it is being imported.
os.environ["TRITON_INTERPRET"] = "1"

import torch
import triton
import triton.language as tl


def add(x: Any, y: Any, out: Any, tile: tl.constexpr) -> None:
    at = tl.program_id(0) * tile + tl.arange(0, tile)
    tl.store(out + at, tl.load(x + at) + tl.load(y + at))


def softmax(x: Any, out: Any, tm: tl.constexpr, cols: tl.constexpr) -> None:
    i = tl.program_id(0) * tm + tl.arange(0, tm)
    at = i[:, None] * cols + tl.arange(0, cols)[None, :]
    tile = tl.load(x + at)
    e = tl.exp(tile - tl.max(tile, axis=1, keep_dims=True))
    tl.store(out + at, e / tl.sum(e, axis=1, keep_dims=True))


def transpose(x: Any, out: Any, rows: int, cols: int, tm: tl.constexpr, tn: tl.constexpr) -> None:
    i = tl.program_id(0) * tm + tl.arange(0, tm)
    j = tl.program_id(1) * tn + tl.arange(0, tn)
    tile = tl.load(x + j[:, None] * rows + i[None, :])
    tl.store(out + i[:, None] * cols + j[None, :], tl.trans(tile))


def matmul(
    a: Any,
    b: Any,
    out: Any,
    cols: tl.constexpr,
    depth: tl.constexpr,
    tm: tl.constexpr,
    tn: tl.constexpr,
    tk: tl.constexpr,
) -> None:
    i = tl.program_id(0) * tm + tl.arange(0, tm)
    j = tl.program_id(1) * tn + tl.arange(0, tn)
    k = tl.arange(0, tk)
    a_tile = a + i[:, None] * depth + k[None, :]
    b_tile = b + k[:, None] * cols + j[None, :]
    acc = tl.zeros((tm, tn), dtype=tl.float32)
    for _ in range(depth // tk):
        acc = tl.dot(tl.load(a_tile), tl.load(b_tile), acc)
        a_tile += tk
        b_tile += tk * cols
    tl.store(out + i[:, None] * cols + j[None, :], acc)


def prepare(w: Workload, inputs: list[Array]) -> Job:
    tensors = [torch.from_numpy(x) for x in inputs]
    tile = (w.tile_rows, w.tile_cols)
    function, sizes = {
        "add": (add, (w.tile_cols,)),
        "softmax": (softmax, tile),
        "transpose": (transpose, (w.rows, w.cols, *tile)),
        "matmul": (matmul, (w.cols, MATMUL_K, *tile, MATMUL_TILE_K)),
    }[w.op]
    kernel = triton.jit(function)
    out = torch.empty((w.rows, w.cols), dtype=getattr(torch, w.out_dtype))

    def launch() -> object:
        kernel[w.grid](*tensors, out, *sizes)
        return out.numpy()

    return launch
