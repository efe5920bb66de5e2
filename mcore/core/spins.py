"""Noticing that a core goes round in a circle, so that it can sleep until GM changes.

Nothing is decided at a single access. Once in many loads, `SpinWatch` reads the tail of the core's
logs. A core *spins* if that tail repeats itself, brings data to the scalar unit, and loads bytes
that have not changed. A spin may still be a loop that ends by itself, so the fabric lets it go on
when no other core can.

Loads that C++ makes by itself reach the logs late, and many as one. So while a core may be
spinning, it is `looking`, and each of its loads from GM is announced as it happens.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from mcore.trace import Kind, Step

if TYPE_CHECKING:
    from mcore.core.core import Core

_FIRST_WINDOW, _AFTER_A_WAIT, _LAST_WINDOW = 64, 4, 2048
"""How many GM accesses lie between two checks. The number doubles until the core has waited."""
MAX_TURN = _LAST_WINDOW // 2
"""A loop with more GM accesses in a turn is never seen to be one."""
_MAX_WATCHED = 1 << 18
"""A loop that loads more bytes than this is taken to be working."""
_CACHED_PATIENCE = 10
"""A loop that never gets past the scalar cache is seldom a wait, and may run this much longer."""
_BACKOFF = 4
"""A loop that has slept in vain runs this many times as long before it sleeps again."""


class Spin(NamedTuple):
    """What a sleeping core tells the fabric."""

    lo: int
    hi: int
    """The bytes that it loads lie between these addresses."""
    changed: Callable[[], bool]
    """Whether the core has a reason to look again."""
    loop: int = 0
    """A number that cores in the same loop share."""
    spun: float = inf
    """Its accesses so far: infinite if it cannot stop by itself, and 0 if it is never hopeless."""


class Stuck(BaseException):
    """Unwinds a core whose wait can never end."""


OVERTAKEN_BY = "which mcore cannot leave open past"
"""Said of a wait that stalls one pipe, if the chip could go on further than a core here can."""
REGISTERING = "registering a Matmul"
"""Why a core stops, if a rehearsal has shown what it was to show."""


class Mark(NamedTuple):
    """The lengths of a core's logs at one moment."""

    steps: int = 0
    addresses: int = 0
    offsets: int = 0
    stamps: int = 0


class _Loop(NamedTuple):
    steps: frozenset[Step]
    addresses: frozenset[int]
    offsets: frozenset[int]


class SpinWatch:
    """Each load of GM that may be a poll calls `check` first, if `due` accesses have been made."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.reset()

    def reset(self) -> None:
        self.due: float = _FIRST_WINDOW
        self._window, self._checked = _FIRST_WINDOW, Mark()
        self.looking = False
        self._loop: _Loop | None = None
        self._began = Mark()
        """When the present loop was first seen, with the bytes as they are now."""
        self._loaded: dict[tuple[int, int], bytes] = {}
        """The bytes that the loop loads, as they were at an earlier check."""
        self._sleeps_after: dict[frozenset[Step], float] = {}
        """For the loops that have slept in vain: how many accesses they make before sleeping."""

    def check(self) -> None:
        since, self._checked = self._checked, self._core.mark()
        loop = self._loop_since(since)
        self._window = min(2 * self._window, _LAST_WINDOW)
        if loop != self._loop or self._changed():
            self._loop, self._began, self._loaded = loop, self._checked, {}
        if loop and self._spun >= self._sleeps_after.get(loop.steps, 0):
            # The core may not have seen what is there now, so it looks again before it sleeps.
            if self._loaded:
                self._sleep(loop)
            else:
                self._note_loads(loop, since)
        self.due = self._checked.addresses + self._window
        self.looking = bool(self._loop and self._sleeps_after.get(self._loop.steps, 0) < inf)

    def look(self) -> None:
        """Watch the next accesses one by one, at least until the next check."""
        self.looking, self._checked = True, self._core.mark()
        self.due = self._checked.addresses + self._window

    @property
    def _spun(self) -> int:
        return self._checked.addresses - self._began.addresses

    def _loop_since(self, mark: Mark) -> _Loop | None:
        core = self._core
        if not (addresses := _cycle(core.addresses[mark.addresses :])):
            return None
        offsets = _cycle(core.offsets[mark.offsets :])
        if not offsets and len(core.offsets) > mark.offsets:
            return None
        steps = frozenset(core.steps[mark.steps :])
        if any(step.kind in (Kind.CROSS_SET, Kind.CROSS_WAIT) or step.polls for step in steps):
            return None
        return _Loop(steps, addresses, offsets) if any(s.informs for s in steps) else None

    def _note_loads(self, loop: _Loop, mark: Mark) -> None:
        core = self._core
        in_gm = [step for step in core.steps[mark.steps :] if step.gm is not None]
        loads = set(zip(in_gm, core.addresses[mark.addresses :]))
        spans = {
            (at + s.gm.lo, at + s.gm.hi) for s, at in loads if s.gm and (s.may_poll or s.informs)
        }
        if sum(hi - lo for lo, hi in spans) > _MAX_WATCHED:
            self._sleeps_after[loop.steps] = inf
        else:
            self._loaded = {(lo, hi): core.gm[lo:hi] for lo, hi in spans}

    def _changed(self) -> bool:
        gm = self._core.taped.gm
        return any(gm[lo:hi] != data for (lo, hi), data in self._loaded.items())

    def _sleep(self, loop: _Loop) -> None:
        core, spun = self._core, self._spun
        starts, ends = zip(*self._loaded)
        number = int.from_bytes(min(step.tag for step in loop.steps), signed=True)
        stores = any(step.stores for step in loop.steps)
        cached = all(step.kind is Kind.CACHED for step in loop.steps if step.gm)
        slack = _CACHED_PATIENCE if cached else 1
        spin = Spin(min(starts), max(ends), self._changed, number, 0 if stores else spun / slack)
        try:
            changed = core.sleep(spin)
        except Stuck:
            core.forget_since(self._began)  # The checker learns nothing from more turns.
            raise
        if changed:
            self._loop, self._loaded, self._window = None, {}, _AFTER_A_WAIT
            self._sleeps_after.pop(loop.steps, None)
        else:
            most = max(slack * core.fabric.patience, 2 * spun * stores)
            self._sleeps_after[loop.steps] = min(_BACKOFF * spun, most)


def _cycle(log: array[int]) -> frozenset[int]:
    """The values of a log that goes through them at least twice in one order, or else none."""
    data, size = log.tobytes(), log.itemsize
    period = data.find(data[: len(log) // 2 * size], size)
    if period < 0 or period % size or data[period:] != data[:-period]:
        return frozenset()
    return frozenset(log[: period // size])
