"""`bilinear_interpolation`: weighted sums of gathered blocks."""

import numpy as np

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.library import VECTOR_BARRIER, pass_footprint
from mcore.isa.vector.addressing import (
    REPEAT,
    Lanes,
    Mask,
    Walk,
    all_lanes,
    collect,
    in_ub,
    indices,
    lanes_in,
    mask_bits,
    masked,
)
from mcore.isa.vector.dtypes import Types
from mcore.isa.vector.gathers import GATHERB_CYCLES, WHOLE_BLOCK, reached_by
from mcore.isa.vector.lanewise import Work, lanewise
from mcore.numerics.formats import float16, narrow, to_half, widen
from mcore.operands.fields import U8, U16, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array

__all__ = ["bilinear_interpolation"]

_LANES = lanes_in(float16)


def _weighted_sums(
    lanes: Lanes,
    target: Walk,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    shape: tuple[int, int, int],
) -> Instruction:
    """`shape` is that of the weights: results, terms of each, and 8 or 1 for a repeat."""
    pieces, (results, terms, _) = lanes.pieces([target]), shape
    table = indices(src0_offset).region([results, terms, 8])
    source, choice = reached_by(src0, 0, table, WHOLE_BLOCK)
    n, per_block = len(pieces), BLOCK // float16.size

    def interpolate(*views: Array) -> None:
        values = widen(views[-1][choice.places].view(np.float16), float16)
        products = to_half(values.reshape(*table.shape, per_block) * widen(views[-2], float16))
        total = products[:, 0]
        for term in range(1, terms):
            total = to_half(total + products[:, term])
        collect(pieces, views[:n], narrow(total, float16))

    def flow(*flags: Array) -> None:
        undefined = (flags[-1][choice.places][..., None] | flags[-2]).any(axis=1)
        collect(pieces, flags[:n], np.repeat(undefined, per_block))

    return Instruction(
        Pipe.V,
        [target.region(piece, lanes.width) for piece in pieces],
        [table, in_ub(src1).region([*shape, 1]), source],
        interpolate,
        flow,
        (GATHERB_CYCLES + 2) * results * terms,
    )


def _add_zero(out: Array, sums: Array) -> None:
    np.add(sums, np.float16(0), out=out)


@instruction
def bilinear_interpolation(
    dst: LocalTensor,
    src0: LocalTensor,
    src0_offset: LocalTensor,
    src1: LocalTensor,
    mask: Mask,
    h_repeat: U8,
    repeat_mode: bool,
    dst_blk_stride: U16,
    v_r_offset: U16,
    v_repeat: U8,
    shared_tmp_buffer: LocalTensor,
) -> Planned:
    """Each of `v_repeat` results sums `h_repeat` gathered repeats, weighted by `src1`, on V.

    There is a weight for each repeat, or with `repeat_mode` for each block. Results are
    `v_r_offset` elements apart. Every product and sum is rounded to float16.
    """
    Types("f16").check("bilinear_interpolation", dst.dtype, src0.dtype, src1.dtype)
    within("h_repeat", h_repeat, 1, 255)
    within("v_repeat", v_repeat, 1, 255)
    within("v_r_offset", v_r_offset, 128, 65535)
    if v_r_offset * 2 % BLOCK:
        raise Fault("misaligned", f"v_r_offset is {v_r_offset}, which is not whole blocks")
    target = Walk(dst, dst_blk_stride * BLOCK, v_r_offset * 2)
    sources = src0, src0_offset, src1, (v_repeat, h_repeat, 8 if repeat_mode else 1)
    if running.core.arch.register_vectors:
        lanes = masked(mask, v_repeat, _LANES)
        return _weighted_sums(lanes, target, *sources)._replace(registers=lanes.registers)

    # The 910B's library keeps its repeats, and the pitch of its sums, in 8 bits.
    within("h_repeat * v_repeat", h_repeat * v_repeat, 1, 255)
    within("h_repeat", h_repeat, 1, 31 if v_repeat > 1 else 255)
    bits = mask_bits(mask, False)  # It turns counter mode off before it uses the mask.
    lanes = Lanes(_LANES, v_repeat, bits, registers=all_lanes().with_mask(bits))
    sums = Walk(shared_tmp_buffer.reinterpret_cast(float16), BLOCK, h_repeat * REPEAT)
    summing = _weighted_sums(lanes, sums, *sources)
    # It gathers into the work buffer, and broadcasts all of `src1` there, in at most 255 repeats.
    table, weights, _ = summing.reads
    broadcast = max(weights.size, src1.key.nbytes // (8 * float16.size) % 256 * 8)
    work = in_ub(shared_tmp_buffer).region([(table.size + broadcast) * BLOCK], dtype=np.dtype("u1"))
    storing = lanewise(Work(_add_zero), lanes, target, sums)
    return [
        pass_footprint(summing.reads, [work]),
        VECTOR_BARRIER,
        summing,
        VECTOR_BARRIER,
        *storing,
    ]
