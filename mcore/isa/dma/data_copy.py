"""`data_copy` in whole blocks, by count or with gaps."""

from collections.abc import Sequence
from typing import Any

from mcore.arch import Pipe
from mcore.chip import BLOCK, CUBE_L1, VECTOR_UBS
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned
from mcore.dispatch.resizing import Lengths, resizable
from mcore.findings import Fault
from mcore.isa.dma.bt_fb import TABLES, count_unit, table_copy
from mcore.isa.dma.served_copies import is_served, served_copy
from mcore.isa.rules import written_once
from mcore.numerics.strided_copy import mover
from mcore.operands.fields import U16, U32, Record, record, within
from mcore.operands.tensors import Tensor
from mcore.region import Region

__all__ = ["DataCopyParams"]

MAX_BURSTS = 4095

_PARTNERS = {("UB", "L1"): CUBE_L1, ("L1", "UB"): VECTOR_UBS[0]}
"""Where the copies go that leave their core."""


@record
class DataCopyParams(Record):
    """`block_count` bursts of `block_len` blocks. The strides are gaps, also in blocks."""

    block_count: U16 = 1
    block_len: U16 = 0
    src_stride: U16 = 0
    dst_stride: U16 = 0

    def idle_fields(self) -> tuple[str, ...]:
        return ("src_stride", "dst_stride") if self.block_count == 1 else ()


def copy_pipe(dst: Tensor, src: Tensor) -> Pipe:
    """The pipe that copies between two tensors, if the chip has that path."""
    path, chip = (src.memory, dst.memory), running.core.chip
    if path == ("L0C", "UB") or (path in _PARTNERS and not chip.arch.shared_buffers):
        raise Fault("unsupported", f"copies from {path[0]} to {path[1]} are not emulated")
    if path not in chip.arch.copy_pipes:
        raise Fault("parameter", f"{chip.name} has no such copy from {path[0]} to {path[1]}")
    if dst.dtype.size != src.dtype.size:
        raise Fault("parameter", f"a copy cannot turn {src.dtype} into {dst.dtype}")
    return chip.arch.copy_pipes[path]


def looped(dst: Region, src: Region) -> tuple[Region, Region]:
    """The operands of a copy, inside the two loops of `set_loop_mode_para` if it is on."""
    registers = running.core.registers
    paths = {("GM", "UB"): registers.load_loops, ("UB", "GM"): registers.store_loops}
    loops = paths.get((src.memory, dst.memory))
    if loops is None:
        return dst, src
    counts, dst_pitches, src_pitches = loops
    dst = dst.replace(shape=counts + dst.shape, strides=dst_pitches + dst.strides)
    written_once(dst)
    return dst, src.replace(shape=counts + src.shape, strides=src_pitches + src.strides)


def _cycles(pipe: Pipe, nbytes: int) -> int:
    return -(-nbytes // (8 * BLOCK)) if pipe == Pipe.V else 0


def move(pipe: Pipe, dst: Region, src: Region) -> Instruction | None:
    """A copy between two regions of one shape and type."""
    if not dst.size:
        return None
    if dst.memory == src.memory and dst.identity() != src.identity() and dst.overlap(src):
        running.core.report("parameter", "the source and destination of a copy partly overlap")
    cycles = _cycles(pipe, dst.nbytes)
    return Instruction(pipe, [dst], [src], mover(dst, src), moved, cycles, copies=True)


def _blocks(
    tensor: Tensor, src: Tensor, shape: Sequence[int], strides: Sequence[int] | None = None
) -> Region:
    """An operand of a copy from `src`. In GM it must start on a whole element."""
    align = src.dtype.size if tensor.memory == "GM" else None
    region = tensor.region(shape, strides, dtype=src.dtype.storage, align=align)
    partner = _PARTNERS.get((src.memory, tensor.memory))
    return region.replace(memory=partner) if partner else region


def bursts(dst: Tensor, src: Tensor, params: DataCopyParams) -> tuple[Region, Region]:
    """The target and the source of a copy in bursts."""
    within("block_count", params.block_count, 0, MAX_BURSTS)
    size = src.dtype.size
    shape = params.block_count, params.block_len * BLOCK // size
    target, source = (
        _blocks(tensor, src, shape, [(params.block_len + gap) * BLOCK, size])
        for tensor, gap in ((dst, params.dst_stride), (src, params.src_stride))
    )
    return target, source


def in_whole_blocks(count: int, unit: int) -> int:
    """How many blocks of `unit` elements a copy of `count` takes. It drops the rest."""
    if rest := count % unit:
        running.core.report(
            "parameter",
            f"count is {count}, not a whole number of blocks, so only {count - rest} elements are "
            "copied",
            help="use data_copy_pad to copy an exact number of bytes",
            severity="warning",
        )
    return count // unit


def in_proportion(planned: Instruction, first: int, unit: int) -> Lengths | None:
    """The lengths of a plain copy that was planned for the count `first`, a multiple of `unit`."""
    (dst,), (src,) = planned.writes, planned.reads
    if not planned.copies or {dst.memory, src.memory} - {"GM", "UB", "L1"}:
        return None

    def lengths(count: int) -> tuple[Sequence[int], float] | None:
        length = count * dst.size // first
        cycles = _cycles(planned.pipe, length * dst.dtype.itemsize)
        return None if count % unit else ((length, length), cycles)

    return lengths


def _count_of_unit(dst: Tensor, src: Tensor) -> int:
    """What a count must be to copy one block, or one unit of a table."""
    nbytes = count_unit(dst) if dst.memory in TABLES else BLOCK
    if src.dtype.is_float() and "GM" in (dst.memory, src.memory):
        return nbytes * 8 // src.dtype.stored_bits
    return nbytes // src.dtype.size


def _by_count(planned: Instruction, arguments: dict[str, Any]) -> Lengths | None:
    count, unit = arguments["count"], _count_of_unit(arguments["dst"], arguments["src"])
    return None if count % unit else in_proportion(planned, count, unit)


def _by_blocks(planned: Instruction, arguments: dict[str, Any]) -> Lengths | None:
    return in_proportion(planned, arguments["repeat_params"].block_len, 1)


@resizable("count", _by_count)
def copy_count(dst: Tensor, src: Tensor, count: U32) -> Planned:
    """Copy `count` elements, rounded down to whole 32-byte blocks.

    Loads run on MTE2, stores on MTE3, and copies within UB on V. A vector core can also copy to the
    L1 of its cube core. That needs a Matmul, except from UB on the 950.

    For a 4-bit type the library counts bytes, unless floats go to or from GM.
    """
    blocks = in_whole_blocks(count, _count_of_unit(dst, src))
    if dst.memory in TABLES:
        return table_copy(dst, src, 1, blocks)
    if is_served(dst, src):
        return served_copy(DataCopyParams(1, blocks))
    pipe, shape = copy_pipe(dst, src), [blocks * BLOCK // src.dtype.size]
    return move(pipe, *looped(_blocks(dst, src, shape), _blocks(src, src, shape)))


@resizable("repeat_params.block_len", _by_blocks)
def copy_bursts(dst: Tensor, src: Tensor, repeat_params: DataCopyParams) -> Planned:
    """Copy up to 4095 bursts of whole blocks."""
    params = repeat_params
    if dst.memory in TABLES:
        within("block_count", params.block_count, 0, MAX_BURSTS)
        gaps = params.src_stride, params.dst_stride
        return table_copy(dst, src, params.block_count, params.block_len, *gaps)
    if is_served(dst, src):
        return served_copy(params)
    return move(copy_pipe(dst, src), *looped(*bursts(dst, src, params)))
