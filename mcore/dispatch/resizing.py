"""Reusing a plan for another count, as a ragged or causal loop needs on every pass.

This serves a plan of one instruction whose operands are each one run of elements. The form says,
through `resizable`, how their lengths follow its count. The runs may also move, if each write still
lies apart from every read or exactly on it. For anything else the planner runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mcore.arch import Arch
from mcore.core.instruction import Instruction
from mcore.dispatch import overloads
from mcore.dispatch.relocation import PlanTemplate
from mcore.region import Region

Form = TypeVar("Form", bound=Callable[..., Any])

Lengths = Callable[[int], tuple[Sequence[int], float] | None]
"""For a count: the elements of each write and then each read, and the cycles.

None means that more than this would change.
"""
Rule = Callable[[Instruction, dict[str, Any]], Lengths | None]
"""Given what a form planned for its arguments, how that follows the count, if it does."""

_MOST = 1 << 17
"""Counts stay below the limits that planners enforce, and those reach beyond any buffer."""
_COUNTS = int, np.integer
_WORD = (1 << 64) - 1


class _Count(NamedTuple):
    parameter: str
    field: str
    rule: Rule
    shift: int


_RESIZABLE: dict[Callable[..., Any], _Count] = {}


def resizable(count: str, rule: Rule, shift: int = 0) -> Callable[[Form], Form]:
    """Mark a form whose `count`, a parameter or "record.field", changes its plan only by `rule`.

    With a `shift`, the parameter packs many words, and the count is the one from that bit on.
    """

    def mark(form: Form) -> Form:
        _RESIZABLE[form] = _Count(*count.partition(".")[::2], rule, shift)
        return form

    return mark


class Resizers:
    """The plans of one call site that can take other counts."""

    def __init__(self) -> None:
        self._at = self._field_at = 0
        """Where the count is among a call's keys, and within its record's key if it has one."""
        self._shift = 0
        self._known: dict[object, list[_Resizer]] = {}

    def add(
        self,
        form: Callable[..., Any],
        arguments: dict[str, Any],
        template: PlanTemplate,
        like: tuple[Any, ...],
        arch: Arch,
    ) -> None:
        """Keep what `form` has just planned, if it is of use. `like` is the call's `pattern`."""
        count = _RESIZABLE.get(form)
        if not count or [*map(type, template.items)] != [Instruction]:
            return
        annotation, field_at = form.__annotations__[count.parameter], 0
        if count.field:
            fields = arguments[count.parameter].__dataclass_fields__
            annotation, field_at = fields[count.field].type, 1 + [*fields].index(count.field)
        place = 1 + [*arguments].index(count.parameter), field_at
        if place != (self._at, self._field_at):
            (self._at, self._field_at), self._known = place, {}
        self._shift = count.shift
        most = _MOST if count.shift else min(overloads.sure_to_fit(annotation, arch).stop, _MOST)
        kept = self._known.setdefault(self._split(like)[1], [])
        # A second one serves the counts that the first refuses, such as those that need padding.
        kept[:] = _Resizer(template, arguments, count.rule, most), *kept[:1]

    def resized(self, like: tuple[Any, ...], args: Sequence[Any]) -> Instruction | None:
        """The plan for `args`, or None if only the planner can tell."""
        if not self._known:
            return None
        count, others = self._split(like)
        if isinstance(count, _COUNTS):
            for resizer in self._known.get(others, ()):
                if instruction := resizer.resized(int(count), args):
                    return instruction
        return None

    def _split(self, like: tuple[Any, ...]) -> tuple[object, object]:
        """A pattern's count, and all the rest of it."""
        at, field_at = self._at, self._field_at
        count = like[at]
        if shift := self._shift:
            word = count >> shift & _WORD
            return word, (like[1:at], like[at + 1 :], count ^ word << shift)
        if not field_at or type(count) is not tuple or len(count) <= field_at:
            return count, (like[1:at], like[at + 1 :])
        rest = count[:field_at], count[field_at + 1 :]
        return count[field_at], (like[1:at], like[at + 1 :], rest)


class _Resizer:
    """One plan. Most are never resized, so it is only examined on its first use."""

    def __init__(
        self, template: PlanTemplate, arguments: dict[str, Any], rule: Rule, most: int
    ) -> None:
        self._template, self._most = template, most
        self._unexamined: tuple[Rule, dict[str, Any]] | None = rule, arguments
        self._lengths: Lengths | None = None
        self._operands: list[tuple[Region, int, int]] = []
        """Each region, the argument that it was made from, and its distance from that."""
        self._twins: list[tuple[int, int]] = []
        """Arguments that were one tensor, so that their regions cannot be told apart."""

    def _examine(self, rule: Rule, arguments: dict[str, Any]) -> None:
        self._unexamined, template = None, self._template
        (instruction,) = template.items
        regions = *instruction.writes, *instruction.reads
        plain = all(r.strided and r.size == r.shape[-1] and r.dense for r in regions)
        if not plain or instruction.clobbers or not _harmless(regions, len(instruction.writes)):
            return
        for region in regions:
            if not (source := template.source(region)):
                return
            (first, *others), distance = source
            self._operands.append((region, first, distance))
            self._twins += [(first, other) for other in others]
        self._lengths = rule(instruction, arguments)

    def resized(self, count: int, args: Sequence[Any]) -> Instruction | None:
        if self._unexamined:
            self._examine(*self._unexamined)
        if not (self._lengths and 0 < count < self._most and (found := self._lengths(count))):
            return None
        for first, other in self._twins:
            if args[first].key is not args[other].key:
                return None
        regions = []
        for (region, at, distance), length in zip(self._operands, found[0]):
            address, owner = (0, args[at]) if region.memory == "GM" else args[at].key.origin
            regions.append(region.resized(length, address + distance, owner))
        pipe, writes, _, op, flow, _, *rest = self._template.items[0]
        outputs = len(writes)
        if not _harmless(regions, outputs):
            return None
        fields = pipe, regions[:outputs], regions[outputs:], op, flow, found[1], *rest
        return tuple.__new__(Instruction, fields)


def _harmless(regions: Sequence[Region], outputs: int) -> bool:
    """Whether each write lies apart from every read, or exactly on it."""
    for write in regions[:outputs]:
        lo, hi = write.lo, write.hi
        for read in regions[outputs:]:
            meets = read.lo < hi and lo < read.hi and read.memory == write.memory
            if meets and (read.lo != lo or read.hi != hi):
                return False
    return True
