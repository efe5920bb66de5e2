"""Routines that make a tensor: progressions, running sums, and constants in GM."""

from enum import IntEnum
from math import prod

import numpy as np

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.steps.forms import routine
from mcore.asc.adv.steps.operands import Temp, Tile, barrier, required
from mcore.asc.adv.steps.values import new, step
from mcore.asc.adv.tilers.elementwise import get_cum_sum_max_min_tmp_size
from mcore.asc.tpipe.allocators import pop_stack_buffer
from mcore.chip import BLOCK
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.dispatch.operation import Planned, instruction, operation
from mcore.findings import Fault
from mcore.grid import AIV
from mcore.isa.dma.data_copy_pad import DataCopyExtParams, data_copy_pad
from mcore.isa.library import handoff
from mcore.isa.sync.flags import pipe_barrier
from mcore.isa.vector.addressing import REPEAT, Walk, counted, lanes_in
from mcore.isa.vector.dtypes import FLOATS
from mcore.isa.vector.fills import duplicate
from mcore.isa.vector.progressions import progression
from mcore.numerics.formats import float32
from mcore.operands.enums import HardEvent, PipeID
from mcore.operands.fields import I32, U32, U64, Element, Operand, Record, Template, record
from mcore.operands.tensors import GlobalTensor, LocalTensor


@record
class CumSumInfo(Record):
    """Rows, and their length in elements, which is whole blocks."""

    outter: U32 = 0
    inner: U32 = 0


class CumSumAlgorithm(IntEnum):
    """The 910B always adds line by line."""

    CUMSUM_ALGORITHM_LINEBYLINE = 0
    CUMSUM_ALGORITHM_SKLANSKY = 1


@record
class CumSumConfig(Record):
    is_last_axis: bool = True
    is_reuse_source: bool = False
    output_last_row: bool = False
    algorithm: CumSumAlgorithm = CumSumAlgorithm.CUMSUM_ALGORITHM_LINEBYLINE


@instruction
def arange(dst: LocalTensor, first_value: Operand, diff_value: Element, count: I32) -> Planned:
    """`dst[i] = first_value + i * diff_value` on V. Past one block, the 910B fills the last."""
    per_block = BLOCK // dst.dtype.size
    if not running.core.arch.register_vectors and count > per_block:
        count += -count % per_block
    return progression("arange", counted(count, lanes_in(dst.dtype)), Walk(dst), diff_value)


arith_progression = operation("arith_progression", *arange.overloads)


@routine
def cum_sum(
    dst: Tile,
    last_row: Tile | None,
    src: Tile,
    shared_tmp_buffer: Temp,
    cum_sum_info: CumSumInfo,
    config: Template[CumSumConfig] = CumSumConfig(True, False, True),  # noqa: B008
) -> None:
    """Running sums along each row or down each column, added in order in float32, on V."""
    check_types(FLOATS, dst, src)
    dtype, shape, axis = src.dtype, (cum_sum_info.outter, cum_sum_info.inner), config.is_last_axis
    if not prod(shape) or shape[1] * dtype.size % BLOCK:
        raise Fault("parameter", f"the shape {shape} is not one or more rows of whole blocks")
    if config.algorithm and running.core.arch.register_vectors:
        raise Fault("unsupported", "the order of Sklansky's sums is not emulated")
    most, least = get_cum_sum_max_min_tmp_size(shape, dtype.size, axis, False)
    shared_tmp_buffer.use(min(most, least * shared_tmp_buffer.holds(least)))
    sums = step(
        lambda out, x: np.add.accumulate(x, int(axis), out=out),
        new(float32, *shape),
        [src.view(*shape).to(float32)],
        lambda out, x: np.logical_or.accumulate(x, int(axis), out=out),
        # Along rows, the routine transposes the tile before and after.
        rate=5 if axis else 1,
        passes=shape[axis],
    )
    dst.view(*shape)[...] = sums.to(dtype)
    if config.output_last_row:
        required(last_row, "last_row").view(shape[1])[...] = dst.view(*shape)[-1]
    barrier()


def _release_stores() -> Planned:
    return handoff("init_global_memory", HardEvent.V_MTE3)


_filled = operation("init_output", _release_stores)
_last_constant = BlockLocal[object](lambda: None)


def _store_constant(dst: GlobalTensor, size: int, value: Operand, chunk_bytes: int) -> None:
    buffer = pop_stack_buffer(dst.dtype)
    chunk = min(int(buffer.get_size()), chunk_bytes // dst.dtype.size)
    # The library fills its buffer while its last stores may still be reading it. Kernels clear
    # several outputs in a row like that, and it does no harm if no byte changes.
    constant = buffer.key.address, chunk, dst.dtype, repr(value)
    if _last_constant.get() != (constant, buffer.numpy()[:chunk].tobytes()):
        duplicate(buffer, value, chunk)
        _last_constant.set((constant, buffer.numpy()[:chunk].tobytes()))
    _filled()
    for start in range(0, size, chunk):
        nbytes = min(chunk, size - start) * dst.dtype.size
        data_copy_pad(dst[start:], buffer, DataCopyExtParams(1, nbytes))


def _fills(name: str) -> bool:
    """Whether this core does the filling. The library returns at once on a cube core."""
    core = running.core
    if core.kind != AIV and (core.options.cube_only or not core.options.mixed):
        core.report(
            "parameter",
            f"{name} leaves GM as it is, since only cube cores run this kernel",
            detail="the library fills GM from UB, and does nothing on a cube core",
            help="fill the array before the launch, or on the vector cores of a mixed kernel",
        )
    return core.kind == AIV


def init_output(gm_workspace_addr: GlobalTensor, size: U32, value: Operand = 0) -> None:  # type: ignore[assignment]
    """Fill `size` elements of GM on MTE3, from the part of UB that the `TPipe` has left.

    Nothing waits for the stores, so call it before `init_buffer` only with a barrier after it.
    """
    if _fills("init_output"):
        _store_constant(gm_workspace_addr, int(size), value, 255 * BLOCK)


def init_global_memory(gm_workspace_addr: GlobalTensor, size: U64, value: Operand) -> None:
    """`init_output` in larger pieces, followed by a barrier on MTE3."""
    if _fills("Fill, or init_global_memory,"):
        _store_constant(gm_workspace_addr, int(size), value, 255 * REPEAT)
        pipe_barrier(PipeID.PIPE_MTE3)


fill = init_global_memory
