"""Deciding which launches repeat an earlier one, and replaying those.

Launches with one key make a *series*. The first is only counted. The second runs as usual, and if
it has no finding its verdict is kept. Before the third, workers record the kernel twice. If both
recordings are equal, and have the verdict's traces, that launch and all later ones are replayed.
"""

import pickle
from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mcore.chip import MIB, Chip
from mcore.core.tape.entries import MAX_STEERING_BYTES
from mcore.core.unwritten import Unwritten
from mcore.runtime.freshness.purity import is_pure
from mcore.runtime.freshness.snapshot import Snapshot
from mcore.runtime.gm.arguments import Arguments
from mcore.runtime.gm.unwritten import poisoned
from mcore.runtime.kernel import BoundKernel
from mcore.runtime.launch import Launch
from mcore.runtime.replay.placement import Relocations, placement
from mcore.runtime.replay.tapes import Refused, Tapes
from mcore.runtime.replay.verdict import Verdict
from mcore.runtime.report import Report
from mcore.runtime.workers import messages
from mcore.runtime.workers.exchange import Cut
from mcore.runtime.workers.pool import Pool

MAX_BYTES = 256 * MIB
"""Roughly the most that a device's tapes and verdicts take, in all its processes together."""
_MAX_SERIES = 1024
_BYTES_PER_INSTRUCTION = 300
_MAX_RECORDINGS = 32
"""The most recordings of a series. After that, arrays that lie in a new way are not replayed."""
_PAID_OFF, _CREDIT = 4, 8
"""A tape has saved its cost after this many replays. A kernel may have this many that have not,
and beyond that its launches must repeat more and more often to be recorded."""
_PLAIN_VALUES = {int, bool, str, bytes, type(None)}


@dataclass
class _Series:
    launches: int = 0
    steering: tuple[int, ...] = ()
    """If the kernel reads these groups as scalars, each of their contents has its own series."""
    refusal: str = ""
    verdict: Verdict | None = None
    small_groups: dict[int, bytes] = field(default_factory=dict)
    """What each small group held in the verdict's launch. It is kept until there is a tape."""
    tapes: Tapes | None = None
    size: int = 0


class Replays:
    """A device's series. They last as long as its workers, which hold the tapes."""

    def __init__(self, chip: Chip, pool: Pool) -> None:
        self.chip, self.pool = chip, pool
        self.series: OrderedDict[object, _Series] = OrderedDict()
        self.unpaid = Counter[int]()
        """By kernel, the recordings that have not paid off."""
        self._generation = pool.generation
        self._size = 0

    def renew(self) -> bool:
        """Forget all if the workers are new ones. Returns whether they are."""
        if self._generation == self.pool.generation:
            return False
        self._generation, self._size = self.pool.generation, 0
        self.series.clear()
        self.unpaid.clear()
        return True

    def keep(self, key: object, series: _Series, size: int = 0) -> None:
        """Note a series with its present size, and forget the oldest if there is too much."""
        if (replaced := self.series.pop(key, None)) is not None:
            self._size -= replaced.size
        self.series[key], series.size = series, size
        self._size += size
        numbers = []
        while len(self.series) > 1 and (self._size > MAX_BYTES or len(self.series) > _MAX_SERIES):
            _, old = self.series.popitem(last=False)
            self._size -= old.size
            numbers += [old.tapes.number] if old.tapes else []
        if numbers:
            self.forget(numbers)

    def forget(self, numbers: list[int]) -> None:
        """Free these tapes, and any recording that has not become one."""
        request = pickle.dumps(messages.Forget(tuple(numbers)))
        try:
            self.pool.exchange(dict.fromkeys(range(len(self.pool.pids)), request), None, None)
        except Cut as cut:  # The workers have ended, and their tapes with them.
            if cut.cause == "interrupt":
                raise KeyboardInterrupt from None


class Attempt:
    """One launch that may repeat another."""

    def __init__(
        self,
        replays: Replays,
        call: BoundKernel,
        arguments: Arguments,
        settings: object,
        unwritten: tuple[Unwritten, ...],
    ) -> None:
        assert call.signature is not None
        self._replays, self._arguments, self._unwritten = replays, arguments, unwritten
        self._code: list[object] = [call.kernel]
        constants, self._addresses, self._order = call.signature(arguments)
        self._values = constants if type(constants) is dict else {}
        """The arguments that are Python objects. `_code` leaves out the libraries' functions."""
        if constants is self._values:
            constants = self._by_value(self._values)
        self._placement = placement(tuple(arguments.ranges))
        poison = [
            (w.name, w.lo - w.start, w.hi - w.start, w.chunks and w.chunks[0] - w.start)
            for w in unwritten
        ]
        arrays = self._placement.shape, *arguments.kinds, *poison
        self._family: object = id(call.kernel), constants, settings, call.with_matmul, arrays
        self._key: object = self._family
        series = replays.series.get(self._key)
        self._steering: tuple[int, ...] = ()
        if series and series.steering:
            replays.series.move_to_end(self._key)
            self._steer(series.steering)
            series = replays.series.get(self._key)
        self._series = series or _Series()
        self._all_poison: set[int] | None = None
        """If this launch's verdict is wanted: which ranges of `unwritten` held only poison."""

    def replay(self, timeout: float | None) -> Report | None:
        """The report, or None if the launch must run as usual, and then be passed to `ran`."""
        replays, series = self._replays, self._series
        if series.refusal or not series.launches:
            return None
        if series.verdict:
            replays.pool.prepare(self._code, series.verdict.request.workers)
            if replays.renew():
                self._start_again()
                return None
            try:
                if tapes := self._tapes(series.verdict, timeout):
                    return self._play(series.verdict, tapes, timeout)
            except Refused as refusal:
                self._refuse(str(refusal))
        elif series.launches > max(replays.unpaid[id(self._code[0])] - _CREDIT, 0):
            record, groups = poisoned(self._arguments.arena), self._placement.groups
            ranges = enumerate(self._unwritten)
            self._all_poison = {at for at, each in ranges if record.all_poison(each)}
            small = (
                n for n, (start, end) in enumerate(groups) if end - start <= MAX_STEERING_BYTES
            )
            series.small_groups = {number: self._contents(number) for number in small}
        return None

    def ran(self, launch: Launch, report: Report, clean: bool) -> None:
        """After an ordinary launch that has succeeded. It is `clean` with no finding or rerun."""
        replays = self._replays
        if not launch.fresh:
            return
        if replays.renew():
            self._start_again()
        series = self._series
        series.launches += 1
        if self._all_poison is None:
            return replays.keep(self._key, series, series.size)
        size = _BYTES_PER_INSTRUCTION * sum(
            log.summary.instructions for log in report.accesses.logs
        )
        if not clean:
            series.refusal = "a finding, or a race that only its data could clear"
        elif size > MAX_BYTES // 2:
            series.refusal = "more instructions than a tape may hold"
        else:
            stored = self._arguments.stored(report.accesses)
            verdict = Verdict.of(launch, self._placement, report.accesses, stored, report.estimate)
            # Less poison than there was can bring no new finding, and more there cannot be.
            if verdict.loads_unwritten <= self._all_poison:
                series.verdict = verdict
            else:
                series.refusal = "a load from GM that is partly written"
        if series.refusal:
            series.small_groups, size = {}, 0
        replays.keep(self._key, series, size + sum(map(len, series.small_groups.values())))

    def _start_again(self) -> None:
        self._key, self._series, self._steering = self._family, _Series(), ()
        self._all_poison = None

    def _by_value(self, values: dict[str, object]) -> object:
        """Python's equality would take 1 for True, and 0.0 for -0.0."""
        kinds = tuple(map(type, values.values()))
        if _PLAIN_VALUES.issuperset(kinds):
            return tuple(values.items()), kinds
        packed, code = messages.pack_arguments(values)
        self._code += code
        return packed

    def _contents(self, group: int) -> bytes:
        start, end = self._placement.groups[group]
        return self._arguments.arena.bytes[start:end]

    def _tapes(self, verdict: Verdict, timeout: float | None) -> Tapes | None:
        """Tapes that serve this launch, once the workers have recorded what that takes."""
        tapes = self._series.tapes
        if tapes is None:
            return self._record(verdict, timeout)
        if tapes.relocations.covers(self._addresses, self._order):
            return tapes
        if tapes.recordings >= _MAX_RECORDINGS:
            return None
        if tapes.record(self._arguments, self._placement, timeout).digest != tapes.recorded.digest:
            raise Refused("the kernel depends on where its arrays lie")
        tapes.relocations.add(self._addresses, self._order)
        return tapes

    def _record(self, verdict: Verdict, timeout: float | None) -> Tapes | None:
        values = [each for each in self._values.values() if not isinstance(each, np.generic)]
        if not all(is_pure(Snapshot(each)) for each in (*self._code, values)):
            raise Refused("the kernel reaches a function that asks the world outside")
        self._replays.unpaid[id(self._code[0])] += 1
        tapes = Tapes(self._replays.pool, verdict, Relocations(self._addresses, self._order))
        record = partial(tapes.record, self._arguments, self._placement, timeout)
        first = record()
        if not first.steering.issubset(self._steering) and not self._split(first.steering):
            return None
        if first.size > MAX_BYTES // 2:
            raise Refused("more instructions than a tape may hold")
        if not first.digest or record().digest != first.digest:
            raise Refused("the kernel does not do the same each time")
        return tapes

    def _split(self, steering: frozenset[int]) -> bool:
        """Put more groups in the key. Returns whether the verdict is for their present contents."""
        replays, series = self._replays, self._series
        replays.keep(self._key, _Series())
        self._steer(tuple(sorted(steering.union(self._steering))))
        replays.keep(self._family, _Series(steering=self._steering))
        same = all(series.small_groups[n] == self._contents(n) for n in self._steering)
        if not same:
            self._series = _Series()
        return same

    def _steer(self, steering: tuple[int, ...]) -> None:
        self._steering = steering
        self._key = self._family, steering, *map(self._contents, steering)

    def _refuse(self, why: str) -> None:
        replays, tapes = self._replays, self._series.tapes
        replays.forget([tapes.number] if tapes else [])
        self._series = _Series(refusal=why)
        # A refusal that has cost the workers their lives must not be forgotten with them.
        replays.renew()
        if self._family not in replays.series:
            self._key = self._family
        replays.keep(self._key, self._series)

    def _play(self, verdict: Verdict, tapes: Tapes, timeout: float | None) -> Report:
        replays, series, arguments = self._replays, self._series, self._arguments
        for position, numbers in verdict.chunks.items():
            poisoned(arguments.arena).touch(self._unwritten[position], numbers)
        tapes.play(self._placement, timeout)
        arguments.copy_out(verdict.stored)
        pids, tapes.replays = replays.pool.pids, tapes.replays + 1
        if tapes.replays == _PAID_OFF:
            replays.unpaid[id(self._code[0])] -= 1
        if series.tapes:
            replays.series.move_to_end(self._key)
        else:  # Only now do the workers have them.
            series.tapes, series.small_groups = tapes, {}
            replays.keep(self._key, series, series.size + tapes.recorded.size)
        request = verdict.request
        return Report(
            replays.chip,
            request.grid.blocks,
            pids[: request.workers],
            [],
            0.0,
            partial(verdict.placement.moved, verdict.accesses, self._placement),
            arguments.ranges,
            verdict.profile,
            replayed=True,
        )
