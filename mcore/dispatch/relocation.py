"""Reusing a plan at other addresses, as a loop over the rows of a tile needs on every pass.

Moving a plan's regions is several times as quick as running its planner. The two agree if the
planner used addresses only to ask how its operands overlap. One that reads a tensor's address or
size is noticed, and its plan stays where it is. So a planner that needs an address for anything
else takes it from the tensor, and not from a region.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import combinations, count
from typing import Any, NamedTuple

from mcore.chip import SPECIAL_REGISTERS
from mcore.core.core import Guard
from mcore.core.instruction import Instruction
from mcore.operands.fields import T
from mcore.operands.spans import Span
from mcore.operands.tensors import LocalTensor
from mcore.region import Region

PINNED = -1
"""The mark of a region that a library keeps at one address, whatever the call's arguments."""

_marks = count(1)
_UNPLACED = "GM", *SPECIAL_REGISTERS
"""Memories whose regions do not depend on a local tensor's address."""
_FIXED = "L0C"
"""The memory whose plans never move, because its open sums are kept by address."""


def pattern(keys: Sequence[Any]) -> tuple[Any, ...]:
    """A call's keys, without the addresses of its local tensors."""
    return tuple([key.kind if type(key) is Span else key for key in keys])


class _Probe:
    """Stands in for a tensor's span while a planner runs, and marks the regions made from it.

    A planner that reads any attribute which the probe lacks, such as the address, pins its plan.
    """

    def __init__(self, span: Span, argument: int) -> None:
        self.span, self.arguments, self.pinned = span, [argument], span.memory == _FIXED
        self.dtype, self.memory, self.position = span.dtype, span.memory, span.position
        self.origin, self.mark = span.origin, next(_marks)

    def __getattr__(self, name: str) -> Any:
        self.pinned = True
        return getattr(self.span, name)


class _Extent(NamedTuple):
    """The bytes that the regions of one argument span."""

    mark: int
    memory: str
    lo: int
    hi: int

    def meets(self, other: _Extent, shift: int) -> bool:
        return self.lo + shift < other.hi and other.lo < self.hi + shift


class SelfMoving(list[Any]):
    """A plan that can tell for itself where it holds. Its guards must not depend on addresses."""

    def moved(self, spans: Mapping[int, Span]) -> list[Any] | None:
        """The plan for other tensors, which are given by the marks of the first ones."""
        raise NotImplementedError


class PlanTemplate:
    """The plan for one call, to be moved to others of the same `pattern`."""

    def __init__(self, keys: Sequence[Any], args: Sequence[Any]) -> None:
        self._keys, self._args = keys, args
        self._probes: list[_Probe] = []
        self.items: list[Any] = []
        self.guards: list[Guard] = []

    def observe(self, planner: Callable[[], T]) -> T:
        """Run the planner, with a probe in place of each local tensor's span."""
        for argument, tensor in enumerate(self._args):
            if not isinstance(tensor, LocalTensor):
                continue
            key: Any = tensor.key
            if type(key) is _Probe:
                key.arguments.append(argument)
            else:
                tensor.key = key = _Probe(key, argument)  # type: ignore[assignment]
                self._probes.append(key)
        try:
            return planner()
        finally:
            for probe in self._probes:
                self._args[probe.arguments[0]].key = probe.span

    def moved(self, args: Sequence[Any]) -> list[Any] | None:
        """The plan for `args`, or None if only the planner can tell."""
        pairs = [] if isinstance(self.items, SelfMoving) else self._pairs
        if pairs is None or (self.guards and any(read() != was for read, was in self.guards)):
            return None
        shifts, spans = {}, {}
        for probe in self._probes:
            first, *others = probe.arguments
            span = args[first].key
            if others and any(args[other].key is not span for other in others):
                return None
            shifts[probe.mark], spans[probe.mark] = span.address - probe.span.address, span
        if isinstance(self.items, SelfMoving):
            return self.items.moved(spans)
        for a, b in pairs:
            shift = shifts[a.mark] - shifts[b.mark]
            if shift and (a.meets(b, 0) or a.meets(b, shift)):
                return None

        def move(region: Region) -> Region:
            if region.mark == PINNED or region.memory in SPECIAL_REGISTERS:
                return region
            if region.mark:
                return region.moved(shifts[region.mark], spans[region.mark].allocation)
            return region.moved(0, next(n for n, o in zip(args, self._args) if o is region.owner))

        return [item.map(move) if type(item) is Instruction else item for item in self.items]

    def source(self, region: Region) -> tuple[list[int], int] | None:
        """The arguments that a region was made from and its distance from them, if it may move."""
        if self._pairs is None:
            return None
        if region.memory == "GM":
            return [i for i, arg in enumerate(self._args) if arg is region.owner], region.offset
        probe = next((each for each in self._probes if each.mark == region.mark), None)
        return (probe.arguments, region.offset - probe.span.address) if probe else None

    @cached_property
    def _pairs(self) -> list[tuple[_Extent, _Extent]] | None:
        """The arguments that share a memory, in pairs. None if the plan cannot be moved at all."""
        work = [item for item in self.items if type(item) is Instruction]
        regions = [r for each in work for r in (*each.writes, *each.reads, *each.clobbers)]
        extents, marks = [], {PINNED, *(probe.mark for probe in self._probes)}
        if any(probe.pinned for probe in self._probes) or any(map(_hides_span, self._keys)):
            return None
        if any(region.mark not in marks and region.memory not in _UNPLACED for region in regions):
            return None
        for probe in self._probes:
            ends = [e for r in regions if r.mark == probe.mark for e in (r.lo, r.hi, *r.extent())]
            start = probe.span.address
            extents.append(
                _Extent(probe.mark, probe.memory, min([start, *ends]), max([start + 1, *ends]))
            )
        return [(a, b) for a, b in combinations(extents, 2) if a.memory == b.memory]


def _hides_span(key: Any) -> bool:
    """Whether an argument, such as a list, has tensors inside it."""
    return type(key) is tuple and any(type(each) is Span or _hides_span(each) for each in key)
