"""The 950's products with scales (MX), and the loads that bring the scales to the cube.

An operand's scales are no argument of the product. They lie in a buffer of their own, at one
sixteenth of its address, in fractals of 16 rows by 2 that follow one another along k.
"""

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Item, Planned, instruction
from mcore.findings import Fault
from mcore.isa.cube.load_2d import LoadData2DParamsV2, load_2d_v2
from mcore.isa.cube.mmad import MX_TYPES, MmadParams, check_bias, plan_scaled, scales_of
from mcore.isa.dma.data_copy import move
from mcore.isa.rules import located, require
from mcore.numerics.formats import float8_e8m0fnu
from mcore.operands.fields import U8, U16, Record, record
from mcore.operands.tensors import LocalTensor
from mcore.region import Region

__all__ = ["LoadData2DMxParams", "mmad_mx"]


@record
class LoadData2DMxParams(Record):
    """`x_step` by `y_step` fractals of scales, 32 bytes each. x runs along the rows, y along k.

    The strides count the fractals from one x to the next.
    """

    x_start_position: U16 = 0
    y_start_position: U16 = 0
    x_step: U8 = 0
    y_step: U8 = 0
    src_stride: U16 = 0
    dst_stride: U16 = 0


def load_scales(
    memory: str, address: int, src: LocalTensor, params: LoadData2DMxParams
) -> Instruction | None:
    """From L1 to an address in the scales' buffer of L0A or L0B."""
    located("the source of scales", src, "L1")
    shape = params.x_step, params.y_step * BLOCK
    start = (params.x_start_position * params.src_stride + params.y_start_position) * BLOCK
    source = src.region(shape, [params.src_stride * BLOCK, 1], start, dtype=float8_e8m0fnu.storage)
    strides = params.dst_stride * BLOCK, 1
    return move(Pipe.MTE1, Region(memory, address, shape, strides, source.dtype), source)


def load_with_scales(
    dst: LocalTensor,
    src: LocalTensor,
    src_mx: LocalTensor,
    params: LoadData2DParamsV2,
    mx_params: LoadData2DMxParams,
) -> Planned:
    """Load an operand of `mmad_mx` from L1, and its scales from `src_mx`, on MTE1. 950 only."""
    require(running.core.arch.small_float_cube, "load of scales")
    located("dst", dst, "L0A", "L0B")
    if not any(src.dtype in family for family in MX_TYPES) or src_mx.dtype is not float8_e8m0fnu:
        message = f"a load with scales takes fp8 or fp4 and {float8_e8m0fnu}"
        raise Fault("parameter", f"{message}, not {src.dtype} and {src_mx.dtype}")
    loads = load_2d_v2(dst, src, params), load_scales(*scales_of(dst), src_mx, mx_params)
    items: list[Item] = [each for each in loads if isinstance(each, Instruction)]
    return items


@instruction
def mmad_mx(dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, params: MmadParams) -> Planned:
    """As `mmad` on fp8 or fp4, with each 32 elements along k times their scale. 950 only.

    k is a multiple of 64. An operand of fp8 starts at a multiple of 1024 bytes.
    """
    return plan_scaled(dst, fm, filter, params)


@mmad_mx.overload
def mmad_mx_biased(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, bias: LocalTensor, params: MmadParams
) -> Planned:
    """Start each row from `bias` in BT, provided that `cmatrix_init_val` is False."""
    check_bias(dst, bias)
    return plan_scaled(dst, fm, filter, params, bias)
