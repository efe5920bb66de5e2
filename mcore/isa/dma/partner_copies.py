"""The 950's copies between the L1 of a cube core and the UB of its vector cores."""

from mcore.arch import Pipe
from mcore.chip import BLOCK, VECTOR_UBS
from mcore.core.core import running
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.dma.data_copy import DataCopyParams, bursts, in_whole_blocks, move
from mcore.isa.rules import located, require, same_width
from mcore.operands.fields import U8, U32, Template, within
from mcore.operands.tensors import LocalTensor

__all__ = ["data_copy_l1_to_ub"]


def copy_to_ub(dst: LocalTensor, src: LocalTensor, params: DataCopyParams, sub: int) -> Planned:
    require(running.core.arch.shared_buffers, "copy from L1 to UB")
    located("dst", dst, "UB")
    located("src", src, "L1")
    same_width(dst, src, (4, 8, 16, 32, 64))
    within("sub_block_id", sub, 0, 1)
    if not running.core.options.mixed:
        fix = "use the kernel type MIX_AIC_1_2"
        raise Fault("parameter", "a copy from L1 to UB needs both kinds of core", help=fix)
    target, source = bursts(dst, src, params)
    return move(Pipe.MTE1, target.replace(memory=VECTOR_UBS[sub]), source)


@instruction
def data_copy_l1_to_ub(
    dst: LocalTensor, src: LocalTensor, count: U32, sub_block_id: Template[U8] = 0
) -> Planned:
    """On a cube core, copy whole blocks to the UB of one of its vector cores, on MTE1. 950 only."""
    blocks = in_whole_blocks(count, BLOCK * 8 // src.dtype.stored_bits)
    return copy_to_ub(dst, src, DataCopyParams(1, blocks), sub_block_id)


@data_copy_l1_to_ub.overload
def copy_bursts_to_ub(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_params: DataCopyParams,
    sub_block_id: Template[U8] = 0,
) -> Planned:
    """The same in bursts."""
    return copy_to_ub(dst, src, repeat_params, sub_block_id)
