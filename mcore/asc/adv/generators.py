"""Routines that make a tensor: progressions, broadcasts, running sums, and constants in GM."""

from math import prod

import numpy as np

from mcore.arch import Pipe
from mcore.asc.adv.routine import pass_cycles, routine
from mcore.asc.tpipe.allocators import pop_stack_buffer
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction, operation
from mcore.findings import Fault
from mcore.grid import AIV
from mcore.isa.dma.data_copy_pad import DataCopyExtParams, data_copy_pad
from mcore.isa.library import handoff
from mcore.isa.sync.flags import pipe_barrier
from mcore.isa.vector.addressing import REPEAT, Walk, counted, in_ub, lanes_in
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.isa.vector.fills import duplicate, progression
from mcore.numerics.formats import narrow, widen
from mcore.numerics.strided_copy import assign
from mcore.operands.enums import HardEvent, PipeID
from mcore.operands.fields import I32, U32, U64, Element, Operand, Record, Template, record, within
from mcore.operands.tensors import GlobalTensor, LocalTensor
from mcore.region import Array

__all__ = [
    "CumSumConfig",
    "CumSumInfo",
    "arange",
    "arith_progression",
    "broad_cast",
    "broadcast",
    "cum_sum",
    "fill",
    "init_global_memory",
    "init_output",
]


@record
class CumSumInfo(Record):
    """Rows, and their length in elements, which is whole blocks."""

    outter: U32 = 0
    inner: U32 = 0


@record
class CumSumConfig(Record):
    is_last_axis: bool = True
    is_reuse_source: bool = False
    output_last_row: bool = False


@instruction
def arange(dst: LocalTensor, first_value: Operand, diff_value: Element, count: I32) -> Planned:
    """`dst[i] = first_value + i * diff_value` on V. Past one block, the 910B fills the last."""
    per_block = BLOCK // dst.dtype.size
    if not running.core.arch.register_vectors and count > per_block:
        count += -count % per_block
    return progression("arange", counted(count, lanes_in(dst.dtype)), Walk(dst), diff_value)


arith_progression = operation("arith_progression", *arange.overloads)


@instruction
def broadcast(
    dst: LocalTensor,
    src: LocalTensor,
    dst_shape: list[U32],
    src_shape: list[U32],
    shared_tmp_buffer: LocalTensor | None = None,
    dim: Template[I32] = 0,
    axis: Template[I32] = 0,
    is_reuse_source: Template[bool] = False,
) -> Planned:
    """Repeat `src` along its axes of length 1, on V. The 910B takes one or two axes."""
    Types("f16 f32 i8 u8 i16 u16 i32 u32", "bf16 i64 u64").check("broadcast", dst.dtype, src.dtype)
    to, shape = (each[: dim or None] for each in (dst_shape, src_shape))
    within("the number of axes", len(to), 1, 9 if running.core.arch.register_vectors else 2)
    if len(to) != len(shape) or any(n not in (1, wanted) for n, wanted in zip(shape, to)):
        raise Fault("parameter", f"the shape {shape} does not broadcast to {to}")
    if dim == len(to) == 2 and shape[1 - axis % 2] != to[1 - axis % 2]:
        raise Fault("parameter", f"axis is {axis}, but {shape} and {to} differ in the other")
    out, values = in_ub(dst).region(to), in_ub(src).region(shape)
    # Repeating a row in place writes that row back unchanged, so the library does it rightly.
    in_place = out.lo == values.lo and prod(shape[:-1]) == 1 and shape[-1] == to[-1]
    if out.overlap(values) and not in_place:
        raise Fault("parameter", "the source and destination of broadcast overlap")
    work = Instruction(Pipe.V, [out], [values], assign, moved, 2 * -(-out.nbytes // REPEAT))
    return routine([work] if prod(to) else [], shared_tmp_buffer, values.size * BLOCK)


broad_cast = operation("broad_cast", *broadcast.overloads)


def _cum_sum(
    dst: LocalTensor,
    last_row: LocalTensor,
    src: LocalTensor,
    cum_sum_info: CumSumInfo,
    shared_tmp_buffer: LocalTensor | None = None,
    config: Template[CumSumConfig] = CumSumConfig(),  # noqa: B008
) -> Planned:
    """Running sums along each row or down each column, added in order in float32, on V."""
    dtype, shape, axis = src.dtype, (cum_sum_info.outter, cum_sum_info.inner), config.is_last_axis
    FLOATS.check("cum_sum", dst.dtype, dtype)
    if not prod(shape) or shape[1] * dtype.size % BLOCK:
        raise Fault("parameter", f"the shape {shape} is not one or more rows of whole blocks")
    writes = [in_ub(dst).region(shape)]
    if config.output_last_row:
        writes.append(in_ub(last_row).region(shape[1:]))

    def store(outs: tuple[Array, ...], results: Array) -> None:
        for out, values in zip(outs, (results, results[-1])):
            out[...] = values

    work = Instruction(
        Pipe.V,
        writes,
        [in_ub(src).region(shape)],
        lambda *views: store(views[:-1], narrow(widen(views[-1], dtype).cumsum(int(axis)), dtype)),
        lambda *flags: store(flags[:-1], np.logical_or.accumulate(flags[-1], int(axis))),
        # Along rows, the routine transposes the tile before and after.
        (5 if axis else 1) * pass_cycles(shape[axis], shape[not axis]),
    )
    return routine([work], shared_tmp_buffer, 4 * prod(shape))


cum_sum = operation("cum_sum", _cum_sum)


@cum_sum.overload
def cum_sum_with_buffer(
    dst: LocalTensor,
    last_row: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    cum_sum_info: CumSumInfo,
    config: Template[CumSumConfig] = CumSumConfig(),  # noqa: B008
) -> Planned:
    return _cum_sum(dst, last_row, src, cum_sum_info, shared_tmp_buffer, config)


def _release_stores() -> Planned:
    return handoff("init_global_memory", HardEvent.V_MTE3)


_filled = operation("init_output", _release_stores)


def _store_constant(dst: GlobalTensor, size: int, value: Operand, chunk_bytes: int) -> None:
    buffer = pop_stack_buffer(dst.dtype)
    chunk = min(int(buffer.get_size()), chunk_bytes // dst.dtype.size)
    duplicate(buffer, value, chunk)
    _filled()
    for start in range(0, size, chunk):
        nbytes = min(chunk, size - start) * dst.dtype.size
        data_copy_pad(dst[start:], buffer, DataCopyExtParams(1, nbytes))


def init_output(gm_workspace_addr: GlobalTensor, size: U32, value: Operand = 0) -> None:  # type: ignore[assignment]
    """Fill `size` elements of GM on MTE3, from the part of UB that the `TPipe` has left.

    Nothing waits for the stores, so call it before `init_buffer` only with a barrier after it.
    """
    if running.core.kind == AIV:
        _store_constant(gm_workspace_addr, int(size), value, 255 * BLOCK)


def init_global_memory(gm_workspace_addr: GlobalTensor, size: U64, value: Operand) -> None:
    """`init_output` in larger pieces, followed by a barrier on MTE3."""
    if running.core.kind == AIV:
        _store_constant(gm_workspace_addr, int(size), value, 255 * REPEAT)
        pipe_barrier(PipeID.PIPE_MTE3)


fill = init_global_memory
