"""The intrinsics of the vector unit that only move elements: fills, gathers, transposes, sorts."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.block_local import BlockLocal
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned
from mcore.dispatch.plan_cache import guarded, peek
from mcore.findings import Fault
from mcore.isa.intrinsics.table import (
    Blocks,
    Held,
    Ub,
    UbAddress,
    any_count,
    intrinsic,
    row,
    unpacked,
)
from mcore.isa.library import no_data
from mcore.isa.vector.addressing import ones, walk
from mcore.isa.vector.fills import (
    BrcbRepeatParams,
    CopyRepeatParams,
    copy_lanes,
    duplicate_lanes,
    fill_blocks,
)
from mcore.isa.vector.gather_mask import GatherMaskParams, pack_lanes
from mcore.isa.vector.gathers import GatherRepeatParams, gather_lanes, gatherb
from mcore.isa.vector.sorting import MrgSort4Info, MrgSortSrcList, merge_lists, sort32
from mcore.isa.vector.transposes import TransDataTo5HDParams, trans_data_to_5hd, transpose
from mcore.numerics.formats import DataType, uint8, uint16, uint32
from mcore.operands.addresses import pointed_to
from mcore.operands.enums import TPosition
from mcore.operands.fields import U8, U16, U64, Operand

AddressRegister = IntEnum("AddressRegister", [f"VA{number}" for number in range(8)], start=0)  # type: ignore[misc]
Half = IntEnum("Half", ["L128", "H128"], start=0)

_UB = TPosition.VECCALC


def _without_masks(planned: Planned) -> Planned:
    """The plan of a basic call, without what its library writes to the mask registers."""
    return planned._replace(registers=None) if isinstance(planned, Instruction) else None


@intrinsic
@any_count
def vector_dup(
    mask: Held,
    dst: Ub,
    value: Operand,
    repeats: U8,
    block_stride: U16,
    unused_block_stride: U16,
    repeat_stride: U16,
    unused_repeat_stride: U16,
) -> Planned:
    return duplicate_lanes(mask.lanes(repeats, dst), walk(dst, block_stride, repeat_stride))


@intrinsic
def vcopy(mask: Held, dst: Ub, src: Ub, repeats: U8, strides: CopyRepeatParams) -> Planned:
    return copy_lanes(dst, src, mask.lanes(repeats, dst), strides, repeats if mask.counts else None)


@intrinsic
def vbrcb(dst: Ub, src: Ub, strides: BrcbRepeatParams, repeats: U8) -> Planned:
    return fill_blocks(dst, src, repeats, strides, may_overlap=repeats == 1)


@intrinsic
def vreducev2(
    mask: Held,
    dst: Ub,
    src: Ub,
    bits: Ub,
    repeats: U16,
    block_stride: U8,
    pattern: int,
    repeat_stride: U16,
    bits_repeat_stride: U8,
) -> Planned:
    params = GatherMaskParams(block_stride, repeats, repeat_stride, bits_repeat_stride)
    count = mask.bits & ones(32)
    return _without_masks(pack_lanes(dst, src, pattern or bits, mask.counts, count, params))


@intrinsic
def vgather(
    mask: Held, dst: Ub, offsets: Ub, base: UbAddress, repeat_stride: U16, repeats: U8
) -> Planned:
    return gather_lanes(mask.lanes(repeats, dst), walk(dst, 1, repeat_stride), base, offsets, 0)


@intrinsic
def vgatherb(
    dst: Ub, offsets: Ub, base: UbAddress, repeat_stride: U16, block_stride: U8, repeats: U8
) -> Planned:
    blocks = (each.reinterpret_cast(uint32) for each in (dst, base))
    strides = GatherRepeatParams(block_stride, repeat_stride)
    return _without_masks(gatherb.overloads[0](*blocks, offsets, repeats, strides))


@intrinsic
def vtranspose(dst: Ub, src: Ub) -> Planned:
    return transpose.overloads[0](dst, src)


_loaded_addresses = BlockLocal(dict[int, tuple[int, ...]])
"""What `vld_va_reg` has put in each address register. C++ keeps what `set_va_reg_sb` has."""
_LOADED = ones(32)
"""What C++ sends for the addresses of a register that it does not keep."""


def _load_addresses(register: AddressRegister, src: Ub, half: Half) -> Planned:
    table = src.region([8], None, 16 * half, align=16)
    addresses = tuple([BLOCK * block for block in peek(table).tolist()])

    def keep(args: Sequence[Any]) -> None:
        _loaded_addresses.get()[register] = addresses

    return [Instruction(Pipe.V, [], [table], no_data, no_data, 1), keep]


row("vld_va_reg", _load_addresses, [uint16])


def _listed(blocks: Blocks, dtype: DataType) -> list[Any]:
    def addresses(register: int, sent: Sequence[int]) -> Sequence[int]:
        kept = guarded(lambda: _loaded_addresses.get().get(register)) if _LOADED in sent else sent
        if kept is None:
            raise Fault("parameter", f"the address register VA{register} has not been set")
        return kept

    both = *addresses(blocks[0], blocks[1:9]), *addresses(blocks[0] + 1, blocks[9:])
    return [pointed_to(dtype, _UB, address) for address in both]


def _transpose_blocks(
    dst: Blocks,
    src: Blocks,
    repeats: U8,
    dst_stride: U16,
    src_stride: U16,
    dst_high_half: bool = False,
    src_high_half: bool = False,
    *,
    dtype: DataType,
) -> Planned:
    params = TransDataTo5HDParams(dst_high_half, src_high_half, repeats, dst_stride, src_stride)
    return trans_data_to_5hd.overloads[0](_listed(dst, dtype), _listed(src, dtype), params)


for _dtype in uint8, uint16, uint32:
    row(f"scatter_vnchwconv_b{_dtype.bitwidth}", _transpose_blocks, dtype=_dtype)


@intrinsic
def vbitsort(dst: Ub, scores: Ub, indices: Ub, repeats: U8) -> Planned:
    return sort32.overloads[0](dst, scores, indices, repeats)


@intrinsic
def vmrgsort4(dst: Ub, a: Ub, b: Ub, c: Ub, d: Ub, lengths: U64, config: U64) -> Planned:
    """Callers pass the four lists as an array, which a second declaration takes apart."""
    repeats, valid, suspends = unpacked(config, 8, 4, 1)
    params = MrgSort4Info(unpacked(lengths, 16, 16, 16, 16), bool(suspends), valid, repeats)
    return merge_lists(dst, MrgSortSrcList(dst.dtype, a, b, c, d), params)
