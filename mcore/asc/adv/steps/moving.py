"""A routine's plan at other addresses, as a loop over the rows of a tile needs on every pass."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from mcore.asc.adv.steps.storage import Home, sizes_of
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Item
from mcore.dispatch.relocation import SelfMoving
from mcore.operands.spans import Span
from mcore.region import Region
from mcore.trace import Step

Shifts = Mapping[int, int]
"""How far each tensor has moved, by its mark. The stack buffer has the mark 0, and stays."""


class RoutinePlan(SelfMoving):
    """It holds wherever the tensors overlap as before, and have the sizes that the body read."""

    def __init__(
        self,
        items: Sequence[Item],
        hulls: Mapping[Home, tuple[int, int]],
        sizes: Mapping[int, tuple[int, int]],
        arithmetic: Callable[[Shifts], Callable[..., None]],
    ) -> None:
        super().__init__(items)
        self._hulls, self._sizes, self._arithmetic = hulls, sizes, arithmetic

    def moved(self, spans: Mapping[int, Span]) -> list[Item] | None:
        shifts = {0: 0} | {h.mark: spans[h.mark].address - h.address for h in self._hulls if h.mark}
        resized = any(sizes_of(spans[mark]) != sizes for mark, sizes in self._sizes.items())
        if resized or not self._holds(shifts):
            return None

        def move(region: Region) -> Region:
            mark = region.mark
            return region.moved(shifts[mark], spans[mark].allocation) if mark else region

        def moved_item(item: Item) -> Item:
            if isinstance(item, Instruction):
                return item.map(move)._replace(op=self._arithmetic(shifts))
            if isinstance(item, Step) and item.writes:
                return replace(
                    item, reads=(*map(move, item.reads),), writes=(*map(move, item.writes),)
                )
            return item

        return [*map(moved_item, self)]

    def _holds(self, shifts: Shifts) -> bool:
        hulls = [(shifts[home.mark], lo, hi) for home, (lo, hi) in self._hulls.items()]
        if any(lo + by < 0 or hi + by > running.core.chip.ub_bytes for by, lo, hi in hulls):
            return False
        return not any(
            (lo < end and start < hi) or (lo + by < end + other and start + other < hi + by)
            for (by, lo, hi), (other, start, end) in combinations(hulls, 2)
            if by != other
        )
