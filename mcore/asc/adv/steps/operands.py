"""What the body of a routine is given for its tensors and its temporary buffer."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import pairwise
from typing import Any

from mcore.asc.adv.steps.storage import Area, Extent, Home, Storage, layout_of, sizes_of
from mcore.asc.adv.steps.values import Recording, Value, new
from mcore.asc.tpipe.allocators import stack_bounds
from mcore.asc.tpipe.pipe import current_pipe
from mcore.core.core import running
from mcore.core.memory import Allocation
from mcore.dispatch.plan_cache import guarded
from mcore.findings import Fault
from mcore.isa.library import VECTOR_BARRIER, handoff
from mcore.isa.vector.addressing import in_ub
from mcore.numerics.formats import DataType
from mcore.operands.enums import HardEvent
from mcore.operands.tensors import LocalTensor

_FEW_PIECES = 3


def _sizes(tensor: LocalTensor) -> tuple[int, int]:
    return Recording.current.sizes.setdefault(tensor.key.mark, sizes_of(tensor.key))


def _bytes_of(tensor: LocalTensor) -> int:
    return _sizes(tensor)[1]


class Tile:
    """A tensor argument."""

    def __init__(self, name: str, tensor: LocalTensor) -> None:
        span = in_ub(tensor).key
        self.tensor, self.dtype = tensor, span.dtype
        self.home = Home(name, span.address, span.allocation, span.mark)
        self._storage, self._start = Storage(self.home), 0

    @property
    def size(self) -> int:
        """Its number of elements, which many routines take for their count."""
        return _sizes(self.tensor)[0] * 8 // self.dtype.stored_bits

    def view(self, *shape: int, pitch: int = 0, dtype: DataType | None = None) -> Value:
        """Its first elements, dense unless rows are `pitch` elements apart."""
        dtype = dtype or self.dtype
        rows = layout_of((*shape[:-1], pitch), dtype.storage).strides if pitch else None
        layout = layout_of(shape, dtype.storage, rows, self._start)
        return Value(self._storage, dtype, layout, self._start)

    def after(self, count: int) -> "Tile":
        """The same tensor without its first `count` elements."""
        rest = copy(self)
        rest._start += count * self.dtype.size
        return rest

    def destroy(self, count: int) -> None:
        """The library works in the first `count` elements, as `is_reuse_source` lets it."""
        if count and not running.core.arch.register_vectors:
            start = self.home.address
            Recording.current.destroyed.append(
                Extent(self.home, start, start + count * self.dtype.size)
            )


class Shaped(Tile):
    """A tensor argument whose `ShapeInfo` the routine may ask for."""

    arguments: Sequence[Any] = ()
    """Those of the latest call of such a routine. A shape is no part of a plan's key."""

    def shapes(self) -> tuple[Sequence[int], Sequence[int]]:
        """Its sizes as stored, and before padding."""
        at = next(at for at, each in enumerate(Shaped.arguments) if each is self.tensor)

        def read() -> tuple[Sequence[int], Sequence[int]]:
            info = Shaped.arguments[at].shape_info
            return tuple(map(int, info.sizes)), tuple(map(int, info.original_sizes))

        return guarded(read)


def required(tile: Tile | None, name: str) -> Tile:
    """A tensor that only some calls use, and that this one does."""
    if tile is None:
        raise Fault("parameter", f"this call of {Recording.current.name} needs {name}")
    return tile


def _stack() -> tuple[int, int] | None:
    pipe = current_pipe.get()
    return None if pipe is None else stack_bounds(pipe)


class Temp:
    """The temporary buffer, or if none is given the stack buffer. The 950 seldom uses either."""

    def __init__(self, tensor: LocalTensor | None = None) -> None:
        self._tensor = tensor
        self._found: tuple[Home, int] | None = None

    def _find(self) -> tuple[Home, int]:
        """The buffer and its bytes. A routine that needs none never asks."""
        if self._found is None:
            if self._tensor is None:
                self._found = self._pop_stack()
            else:
                home = Tile("the temporary buffer", self._tensor).home
                self._found = home, _bytes_of(self._tensor)
            self._found[0].is_temp = True
        return self._found

    def _pop_stack(self) -> tuple[Home, int]:
        if (bounds := guarded(_stack)) is None:
            raise Fault(
                "parameter",
                f"{Recording.current.name} has no temporary buffer, and no TPipe to take a stack "
                "buffer from",
                help="pass a temporary buffer",
            )
        label = "the stack buffer, which is the UB that the TPipe has left"
        owner = running.core.interned.setdefault((Temp, bounds), Allocation("UB", *bounds, label))
        return Home("the stack buffer", bounds[0], owner), max(bounds[1] - bounds[0], 0)

    def need(self, nbytes: int) -> None:
        """Refuse a buffer with fewer bytes."""
        if nbytes and not running.core.arch.register_vectors:
            self._refuse_below(nbytes)

    def occupy(self, nbytes: int) -> None:
        """Overwrite the first `nbytes`, also on the 950."""
        self._refuse_below(nbytes)
        home = self._find()[0]
        Recording.current.destroyed.append(Extent(home, home.address, home.address + nbytes))

    def _refuse_below(self, nbytes: int) -> None:
        if nbytes <= self._find()[1]:
            return
        name, has = Recording.current.name, self._find()[1]
        if self._tensor is not None:
            raise Fault(
                "parameter",
                f"{name} needs a temporary buffer of at least {nbytes} bytes, and has {has}",
                help="ask the routine's tiler for the least size",
            )
        raise Fault(
            "capacity",
            f"{name} needs a stack buffer of at least {nbytes} bytes, and {has} of UB are left",
            detail="a routine that is given no temporary buffer takes what the TPipe has left",
            help="use smaller tiles, or pass a temporary buffer",
        )

    def or_stack(self, nbytes: int) -> "Temp":
        """The stack buffer instead, if this one has fewer bytes."""
        return Temp() if self._tensor and _bytes_of(self._tensor) < nbytes else self

    def holds(self, nbytes: int, granule: int = 1, fixed: int = 0) -> int:
        """How many units of `nbytes` fit after `fixed` bytes, rounded down to whole granules."""
        if not nbytes or running.core.arch.register_vectors:
            return 1 << 30
        self.need(fixed + granule * nbytes)
        return (self._find()[1] - fixed) // nbytes // granule * granule

    def extents(self, *spans: tuple[int, int]) -> list[Extent]:
        """Parts of the buffer, by their offset and length in bytes."""
        spans = tuple([span for span in spans if span[1] > 0])
        if not spans or running.core.arch.register_vectors:
            return []
        self.need(max(map(sum, spans)))
        home = self._find()[0]
        return [Extent(home, home.address + at, home.address + at + size) for at, size in spans]

    def view(self, offset: int, dtype: DataType, *shape: int) -> Value:
        """A value that the library keeps at a fixed place, across all its passes."""
        value = new(dtype, *shape)
        value.storage.area = None
        for extent in self.extents((offset, value.layout.nbytes)):
            value.storage.home, value.storage.address = extent.home, extent.lo
            Recording.current.destroyed.append(extent)
        return value

    def use(self, nbytes: int) -> None:
        """Keep the values that follow in the first `nbytes`."""
        work_in(self.extents((0, nbytes)))

    def split(self, total: int, most: int, area: Callable[[slice], None]) -> Iterator[slice]:
        """Cut `total` units into pieces of at most `most`. `area` sets up the area of a piece.

        The pieces between the first and the last touch the same bytes of the buffer as the first.
        Where there are many, they are one piece whose values are spilled, which is far quicker.
        """
        recording, edges = Recording.current, [*range(0, total, most), total]
        if merged := recording.merges and len(edges) > _FEW_PIECES + 1:
            recording.merged, rounds = True, len(edges) - 3
            del edges[2:-2]
        for index, (start, end) in enumerate(pairwise(edges)):
            if merged and index == 1:
                recording.area, recording.rounds = None, rounds
            else:
                area(slice(start, end))
            yield slice(start, end)
            recording.area, recording.rounds = None, 1

    def rows(self, total: int, most: int, row_bytes: int, fixed: int = 0) -> Iterator[slice]:
        """`split`, where a piece takes `fixed` bytes and then `row_bytes` for each of its rows."""
        return self.split(total, most, lambda s: self.use(fixed + row_bytes * (s.stop - s.start)))


STACK = Temp()
"""Stands for the buffer of a routine that needs none, or as the default of a parameter."""


def extent_of(value: Value) -> Extent:
    """The bytes of a dense view of an operand."""
    start = value.storage.address + value.offset
    return Extent(value.storage.home, start, start + value.layout.nbytes)


def work_in(extents: list[Extent], last_resort: Value | None = None) -> None:
    """Keep the values that follow in these bytes. Those of the temporary buffer lose their data."""
    recording = Recording.current
    if not running.core.arch.register_vectors:
        recording.area = Area(extents, None if last_resort is None else extent_of(last_resort))
        recording.destroyed += [each for each in extents if each.home and each.home.is_temp]


def barrier() -> None:
    """A barrier on V, before the first step or after the last."""
    recording = Recording.current
    (recording.after if recording.parts else recording.before).append(VECTOR_BARRIER)


def flags(*events: HardEvent) -> None:
    """Flags that the library sets and waits for, before the first step or after the last."""
    recording = Recording.current
    (recording.after if recording.parts else recording.before).append(
        handoff(recording.name, *events)
    )
