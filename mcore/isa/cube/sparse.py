"""4:2 sparsity on the 910B: a right operand that keeps two of every four elements along k."""

import numpy as np

from mcore.arch import Pipe
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.cube.load_2d import LoadData2DParams
from mcore.isa.cube.mmad import MmadParams, plan_product
from mcore.isa.rules import located, require
from mcore.numerics.formats import int8, uint8
from mcore.numerics.fractals import FRACTAL
from mcore.numerics.products import densified, densified_flow
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = ["load_data_with_sparse", "mmad_with_sparse"]

_PER_BYTE = 4
"""Indices in a byte. Those of a byte of L0B lie at a quarter of its address in their buffer."""


def _check(name: str, *tensors: LocalTensor) -> None:
    require(running.core.arch.sparse_cube, name)
    for tensor in tensors:
        if tensor.dtype is not int8:
            raise Fault("parameter", f"{name} takes int8 matrices, not {tensor.dtype}")


def _indices(weights: Region) -> Region:
    shape = *weights.shape[:-1], weights.shape[-1] // _PER_BYTE
    return Region("INDEX", weights.offset // _PER_BYTE, shape, None, np.dtype(np.uint8))


def _copy_both(weights: Array, indices: Array, src: Array, idx: Array) -> None:
    weights[...], indices[...] = src, idx


@instruction
def load_data_with_sparse(
    dst: LocalTensor, src: LocalTensor, idx: LocalTensor, load_data_params: LoadData2DParams
) -> Planned:
    """Copy consecutive fractals from L1 to L0B on MTE1, each with 128 bytes of 2-bit indices.

    Only `start_index` and `repeat_times` count.
    """
    _check("load_data_with_sparse", dst, src)
    located("dst", dst, "L0B")
    located("src", src, "L1")
    located("idx", idx, "L1")
    if idx.dtype is not uint8:
        raise Fault("parameter", f"idx is {idx.dtype}, and must be uint8")
    start, size = load_data_params.start_index * FRACTAL, load_data_params.repeat_times * FRACTAL
    if not size:
        return None
    weights = dst.region([size])
    reads = (
        src.region([size], None, start),
        idx.region([size // _PER_BYTE], None, start // _PER_BYTE),
    )
    return Instruction(Pipe.MTE1, [weights, _indices(weights)], reads, _copy_both, moved)


@instruction
def mmad_with_sparse(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, mmad_params: MmadParams
) -> Planned:
    """As `mmad` for int8, but `filter` holds k / 2 rows. There is no GEMV and no `is_bias`.

    Of each pair along k, the first meets element `index` of its four in `fm`, the second element
    `index + 1`.
    """
    _check("mmad_with_sparse", fm, filter)
    product = plan_product(dst, fm, filter, mmad_params, sparse=True)
    if product is None:
        return None
    a, b, *start = product.reads
    return product._replace(
        reads=[a, b, _indices(b), *start],
        op=densified(product.op),
        flow=densified_flow(product.flow),
    )
