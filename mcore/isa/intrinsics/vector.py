"""The intrinsics of the vector unit. Their lanes always come from the mask registers."""

from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np

from mcore.arch import A2
from mcore.chip import BLOCK
from mcore.core.special_registers import ACC_VAL, CMPMASK
from mcore.dispatch.operation import Planned
from mcore.dispatch.plan_cache import guarded
from mcore.findings import Fault
from mcore.isa.intrinsics.table import (
    Held,
    Ub,
    any_count,
    intrinsic,
    refuse,
    row,
)
from mcore.isa.vector.addressing import first, lanes_in, walk
from mcore.isa.vector.arithmetic import ROWS, Row, by_lanes
from mcore.isa.vector.casts import cast_lanes, cast_modes
from mcore.isa.vector.comparisons import CMPMODE, compare_lanes, get_cmp_mask, load_cmp_mask
from mcore.isa.vector.dequant import dequantise_lanes
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.isa.vector.elementwise import ROUNDED_SHIFT
from mcore.isa.vector.reductions import (
    MAX,
    MIN,
    SUM,
    TREE_CYCLES,
    ReduceOrder,
    per_group,
    per_repeat,
    reduction,
)
from mcore.isa.vector.repeat_params import BinaryRepeatParams, UnaryRepeatParams, walks
from mcore.isa.vector.selection import SelMode, select_lanes
from mcore.numerics.formats import DataType, float16, int4, int32, uint8
from mcore.numerics.reduction_trees import ReduceType, reduce_groups
from mcore.numerics.rounding import RoundMode
from mcore.operands.addresses import pointed_to
from mcore.operands.enums import TPosition
from mcore.operands.fields import U8, U16, Operand, record
from mcore.region import Array

Order = IntEnum("Order", ["VALUE_INDEX", "INDEX_VALUE", "ONLY_VALUE", "ONLY_INDEX"], start=0)

_UB = TPosition.VECCALC
ROUNDINGS = {
    "NONE": "",
    "RINT": "r",
    "FLOOR": "f",
    "CEIL": "c",
    "ROUND": "a",
    "TRUNC": "z",
    "ODD": "o",
}


@record
class _Strides(UnaryRepeatParams):
    """An intrinsic with one source has more bits for its repeat strides than the basic API."""

    dst_rep_stride: U16 = 8
    src_rep_stride: U16 = 8


def _plain(*modes: bool) -> None:
    if any(modes):
        raise refuse("a vector intrinsic with a stride mode or an upper half")


@any_count
def _unary(mask: Held, dst: Ub, src: Ub, repeats: U8, strides: _Strides, *, of: Row) -> Planned:
    return by_lanes(of, False, mask.lanes(repeats, dst, src), walks(strides, dst, src))


@any_count
def _binary(
    mask: Held,
    dst: Ub,
    src0: Ub,
    src1: Ub,
    repeats: U8,
    strides: BinaryRepeatParams,
    repeat_mode: bool = False,
    size_mode: bool = False,
    *,
    of: Row,
) -> Planned:
    _plain(repeat_mode, size_mode)
    return by_lanes(of, False, mask.lanes(repeats, dst, src0), walks(strides, dst, src0, src1))


@any_count
def _with_scalar(
    mask: Held,
    dst: Ub,
    src: Ub,
    scalar: Operand,
    repeats: U8,
    strides: _Strides,
    repeat_mode: bool = False,
    size_mode: bool = False,
    *,
    of: Row,
) -> Planned:
    _plain(repeat_mode, size_mode)
    return by_lanes(of, True, mask.lanes(repeats, dst, src), walks(strides, dst, src))


_ELEMENTWISE: dict[Callable[..., Planned], str] = {
    _unary: "vabs=abs vexp=exp vln=ln vnot=bitwise_not vrec=reciprocal vrelu=relu vrsqrt=rsqrt "
    "vsqrt=sqrt",
    _binary: "vadd=add vsub=sub vmul=mul vdiv=div vmax=max vmin=min vand=bitwise_and "
    "vor=bitwise_or vaddrelu=add_relu vsubrelu=sub_relu vmla=mul_add_dst vmadd=fused_mul_add "
    "vmaddrelu=fused_mul_add_relu",
    _with_scalar: "vadds=adds vmuls=muls vmaxs=maxs vmins=mins vaxpy=axpy vlrelu=leaky_relu "
    "vshl=shift_left",
}
for _form, _listed in _ELEMENTWISE.items():
    for _name, _basic in (each.split("=") for each in _listed.split()):
        row(_name, _form, of=ROWS[_basic])


def _short(dtype: DataType) -> str:
    """A type as the names of intrinsics spell it."""
    kind = dtype.name.rstrip("0123456789")
    return {"float": "f", "bfloat": "bf", "int": "s", "uint": "u"}[kind] + str(dtype.bitwidth)


for _name in "addrelu", "subrelu", "mul":
    _fused = ROWS[_name.replace("relu", "_relu") + "_cast"]
    for _src, _dst in _fused.types.on(A2):
        _only = _fused._replace(types=Types(f"{_short(_src)}>{_short(_dst)}".replace("s", "i")))
        row(f"v{_name}conv_{_short(_src)}2{_short(_dst)}", _binary, of=_only)


@intrinsic
def vshr(
    mask: Held,
    dst: Ub,
    src: Ub,
    distance: Operand,
    repeats: U8,
    strides: _Strides,
    rounds: bool = False,
) -> Planned:
    shift = ROUNDED_SHIFT if rounds and src.dtype.storage.kind == "i" else ROWS["shift_right"]
    return _with_scalar(mask, dst, src, distance, repeats, strides, of=shift)


@any_count
def _convert(
    mask: Held,
    dst: Ub,
    src: Ub,
    repeats: U8,
    strides: _Strides,
    *,
    pair: tuple[DataType, DataType],
    mode: RoundMode,
) -> Planned:
    if (src.dtype, dst.dtype) != pair:
        raise Fault(
            "parameter", f"it turns {pair[0]} into {pair[1]}, not {src.dtype} into {dst.dtype}"
        )
    return cast_lanes(mode, mask.lanes(repeats, dst, src), *walks(strides, dst, src))


def _dequantise(
    mask: Held, dst: Ub, src: Ub, repeats: U8, strides: _Strides, *, by_table: bool, upper: bool
) -> Planned:
    target, source = walks(strides, dst, src)
    return dequantise_lanes(mask.lanes(repeats, src), target, source, by_table, upper)


row("vconv_deq", _convert, pair=(int32, float16), mode=RoundMode.CAST_NONE)
for (_src, _dst), _modes in cast_modes(A2).items():
    for _mode in _modes if (_src, _dst) != (int32, float16) else ():
        _name = f"vconv_{_short(_src)}2{_short(_dst)}{ROUNDINGS[_mode.name[5:]]}"
        _fixed = [each if each is int4 else None for each in (_dst, _src)]
        row(_name, _convert, _fixed, pair=(_src, _dst), mode=_mode)
for _name in "deqs162b8l", "deqs162b8h", "vdeqs162b8l", "vdeqs162b8h":
    row(f"vconv_{_name}", _dequantise, by_table=_name[0] == "v", upper=_name[-1] == "h")


def _reduce_groups(
    mask: Held,
    dst: Ub,
    src: Ub,
    repeats: U8,
    dst_repeat_stride: U16,
    block_stride: U16,
    repeat_stride: U16,
    *,
    kind: ReduceType,
    group: int = 0,
) -> Planned:
    lanes, source = mask.lanes(repeats, src), walk(src, block_stride, repeat_stride)
    return per_group(kind, group or BLOCK // src.dtype.size, dst, dst_repeat_stride, lanes, source)


def _find_extremes(
    mask: Held,
    dst: Ub,
    src: Ub,
    repeats: U8,
    dst_repeat_stride: U16,
    block_stride: U16,
    repeat_stride: U16,
    order: Order,
    *,
    kind: ReduceType,
) -> Planned:
    lanes, source = mask.lanes(repeats, src), walk(src, block_stride, repeat_stride)
    return per_repeat(kind, ReduceOrder(order), dst, dst_repeat_stride, lanes, source)


row("vcpadd", _reduce_groups, kind=SUM, group=2)
row("vcgadd", _reduce_groups, kind=SUM)
for _kind in MAX, MIN:
    row(f"vcg{_kind.name.lower()}", _reduce_groups, kind=_kind)
    row(f"vc{_kind.name.lower()}", _find_extremes, kind=_kind)


@intrinsic
def vcadd(
    mask: Held,
    dst: Ub,
    src: Ub,
    repeats: U8,
    dst_repeat_stride: U16,
    block_stride: U16,
    repeat_stride: U16,
    accumulates: bool,
) -> Planned:
    """With `accumulates`, the sums of the repeats are added up in turn, for `get_acc_val`."""
    lanes, source = mask.lanes(repeats, src), walk(src, block_stride, repeat_stride)
    if not (accumulates and lanes.size):
        return per_repeat(SUM, ReduceOrder.ORDER_ONLY_VALUE, dst, dst_repeat_stride, lanes, source)
    FLOATS.check("vcadd", dst.dtype, src.dtype)
    width = lanes.width

    def store(outs: Sequence[Array], values: Array) -> None:
        outs[0][0] = np.add.accumulate(reduce_groups(SUM, values, width))[-1]

    def taint(outs: Sequence[Array], undefined: Array) -> None:
        outs[0].fill(undefined.any())

    total = ACC_VAL.region(src.dtype.storage, 1)
    return reduction(SUM, lanes, source, [total], store, taint, TREE_CYCLES)


def _compare_to_register(
    mask: Held, src0: Ub, src1: Ub, repeats: U8, strides: BinaryRepeatParams, *, mode: CMPMODE
) -> Planned:
    if (lanes := mask.lanes(repeats, src0)).repeats > 1:
        raise Fault("parameter", "the compare register holds only one repeat")
    return compare_lanes(None, mode, lanes, walks(strides, src0, src0, src1)[1:])


def _compare(
    dst: Ub, src0: Ub, src1: Ub, repeats: U8, strides: BinaryRepeatParams, *, mode: CMPMODE
) -> Planned:
    lanes = first(repeats * lanes_in(src0.dtype), lanes_in(src0.dtype))
    return compare_lanes(dst, mode, lanes, walks(strides, dst, src0, src1)[1:])


def _compare_with_scalar(
    dst: Ub, src: Ub, scalar: Operand, repeats: U8, strides: _Strides, *, mode: CMPMODE
) -> Planned:
    lanes = first(repeats * lanes_in(src.dtype), lanes_in(src.dtype))
    return compare_lanes(dst, mode, lanes, walks(strides, dst, src)[1:])


for _relation in CMPMODE:
    row(f"vcmp_{_relation.name.lower()}", _compare_to_register, mode=_relation)
    row(f"vcmpv_{_relation.name.lower()}", _compare, [uint8], mode=_relation)
    row(f"vcmpvs_{_relation.name.lower()}", _compare_with_scalar, [uint8], mode=_relation)


def _set_compare_register(src: Ub) -> Planned:
    return load_cmp_mask(src)


def _get_compare_register(dst: Ub) -> Planned:
    return get_cmp_mask.overloads[0](dst)


row("set_cmpmask", _set_compare_register, [uint8])
row("get_cmpmask", _get_compare_register, [uint8])


@intrinsic
def vsel(
    mask: Held,
    dst: Ub,
    src0: Ub,
    src1: Ub,
    repeats: U8,
    strides: BinaryRepeatParams,
    mode: SelMode = SelMode.VSEL_CMPMASK_SPR,
) -> Planned:
    """The compare register holds the bits; or the scalar, and `src1` the bits; or their address."""
    lanes, operands = mask.lanes(repeats, dst), walks(strides, dst, src0, src1)
    if mode == SelMode.VSEL_TENSOR_SCALAR_MODE:
        return select_lanes(mode, src1, lanes, operands[:2], register_scalar=True)
    if mode == SelMode.VSEL_CMPMASK_SPR:
        return select_lanes(mode, None, lanes, operands)
    bits = pointed_to(uint8, _UB, guarded(lambda: int(CMPMASK.read(np.uint32)[0])))
    return select_lanes(mode, bits, lanes, operands)
