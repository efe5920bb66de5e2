"""Plans whose operands follow data in UB, such as the offsets of a gather."""

from collections.abc import Callable
from typing import Generic, TypeVar

from mcore.core.core import running
from mcore.dispatch.plan_cache import guarded, live_bytes, live_view
from mcore.region import Array, Region

F = TypeVar("F")


class Choice(Generic[F]):
    """The elements that a table in UB chooses, kept up to date from call to call.

    `decode(table)` gives their *footprint*, which is all that the planner may use, and their
    `places`, for the arithmetic. New data needs a new plan only if it has another footprint: a
    permutation does not, nor does a look-up that reaches every entry of a small table.
    """

    footprint: F
    places: Array

    def __init__(self, table: Region, decode: Callable[[Array], tuple[F, Array]]) -> None:
        self._table, self._decode = live_view(table), decode
        self._seen: bytes | None = None
        guarded(self._refresh)

    def _refresh(self) -> F:
        data = live_bytes(self._table)
        if data != self._seen:
            self._seen = data
            self.footprint, self.places = self._decode(self._table)
            # Undefined elements may now move to other places.
            running.core.shadow.changes += 1
        return self.footprint
