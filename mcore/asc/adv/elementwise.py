"""What the element-wise routines share: cutting the work to fit the temporary buffer."""

from collections.abc import Callable
from typing import NamedTuple

from mcore.asc.adv.steps.forms import routine_of
from mcore.asc.adv.steps.operands import Temp, Tile, barrier, extent_of, work_in
from mcore.asc.adv.steps.values import Recording, Value
from mcore.core.core import running
from mcore.dispatch.operation import Operation
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.numerics.formats import float32
from mcore.numerics.rounding import RoundMode
from mcore.operands.fields import U32, Template

Formula = Callable[..., Value]


class Use(NamedTuple):
    """How the 910B's library goes about a formula, for one element type."""

    slots: int = 0
    """It cuts the whole temporary buffer into equal slots, and writes the start of so many."""
    widens: bool = False
    """Whether it computes in float32, which is then also the type of the slots."""
    in_dst: bool = False
    """Whether its first intermediate value goes to the destination."""
    spare: int = 0
    """Further slots, which it never writes."""
    granule: int = 32
    """A slot has a multiple of so many elements."""
    header: int = 0
    """Bytes before the first slot."""
    rounding: RoundMode = RoundMode.CAST_NONE
    """How a widened result returns to its type."""
    starts_with_barrier: bool = False
    ends_with_barrier: bool = True
    count_unit: int = 1
    """It rounds the count up to a multiple of this, and so writes past it."""


def widened(slots: int, rounding: RoundMode = RoundMode.CAST_NONE) -> Use:
    return Use(slots, widens=True, rounding=rounding)


def check_types(types: Types, dst: Tile, *sources: Tile) -> None:
    types.check(Recording.current.name, dst.dtype, *(each.dtype for each in sources))


def mapped(
    formula: Formula, use: Use, count: int | None, temp: Temp, dst: Tile, *sources: Tile
) -> None:
    """`dst = formula(*sources)`, for `count` elements or else all of the first source."""
    count = sources[0].size if count is None else count
    if not running.core.arch.register_vectors:
        count += -count % use.count_unit
    out, values = dst.view(count), [each.view(count) for each in sources]
    size = float32.size if use.widens else dst.dtype.size
    most = temp.holds((use.slots + use.spare) * size, use.granule, use.header)

    def area(piece: slice) -> None:
        nbytes = (piece.stop - piece.start) * size
        spans = [(use.header + slot * most * size, nbytes) for slot in range(use.slots)]
        slots = temp.extents(*spans, (0, use.header))
        if use.in_dst:
            work_in([extent_of(out[piece]), *slots])
        else:
            work_in(slots, None if use.widens else out[piece])

    if use.starts_with_barrier:
        barrier()
    for piece in temp.split(count, most, area):
        result = formula(*[x[piece].to(float32) if use.widens else x[piece] for x in values])
        out[piece] = result.to(dst.dtype, use.rounding)
    if use.ends_with_barrier:
        barrier()


def unary(
    name: str,
    formula: Formula,
    single: Use,
    half: Use | None = None,
    *,
    half_formula: Formula | None = None,
    reused: Use | None = None,
    types: Types = FLOATS,
) -> Operation:
    """A routine of one source, with its use of float32, of float16, and of a source to reuse."""

    def body(
        dst: Tile,
        src: Tile,
        temp_buffer: Temp,
        count: U32 | None = None,
        is_reuse_source: Template[bool] = False,
    ) -> None:
        check_types(types, dst, src)
        if src.dtype.size == 2:
            mapped(half_formula or formula, half or single, count, temp_buffer, dst, src)
        elif reused and is_reuse_source:
            mapped(formula, reused, count, temp_buffer, dst, src)
            src.destroy(src.size if count is None else count)
        else:
            mapped(formula, single, count, temp_buffer, dst, src)

    body.__doc__ = f"`dst = {name}(src)` on V, for `count` elements or the whole source."
    return routine_of(name, body)
