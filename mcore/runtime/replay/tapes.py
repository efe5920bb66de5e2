"""The host's handle on the tapes of one launch: having workers record them, and play them."""

import os
import pickle
from bisect import bisect_left
from itertools import accumulate, count, pairwise

from mcore.runtime.fabric.endless import Watchdog
from mcore.runtime.gm.arguments import Arguments
from mcore.runtime.launch import error_of
from mcore.runtime.replay.placement import Placement, Relocations
from mcore.runtime.replay.verdict import Verdict
from mcore.runtime.workers import messages
from mcore.runtime.workers.exchange import TICK, Cut
from mcore.runtime.workers.messages import Outcome, Recorded
from mcore.runtime.workers.pool import Pool

_SECONDS_PER_INSTRUCTION, _SECONDS_PER_BYTE = 1e-6, 2e-11
_SHARE_SECONDS = 1e-4
"""A worker is woken for no less work than this."""
_STEPS_PER_INSTRUCTION, _SPARE_STEPS = 64, 10_000
_numbers = count()


class Refused(Exception):
    """A launch cannot be replayed, for the reason given."""


class Tapes:
    def __init__(self, pool: Pool, verdict: Verdict, relocations: Relocations) -> None:
        self._pool, self._verdict, self.relocations = pool, verdict, relocations
        self.recorded = Recorded()
        """The first recording, which all later ones must equal."""
        self.recordings = self.replays = 0
        self._actors, self._signals = _shares(verdict), verdict.signals
        self.number = next(_numbers)

    def record(self, arguments: Arguments, placement: Placement, timeout: float | None) -> Recorded:
        """All workers' answers as one. It has no digest unless the traces are the verdict's."""
        pool, verdict = self._pool, self._verdict
        launch = verdict.request._replace(arguments=messages.pack_arguments(arguments.values)[0])
        most_steps = _STEPS_PER_INSTRUCTION * max(verdict.instructions) + _SPARE_STEPS
        request = messages.RecordTape(
            self.number, launch, self._actors, verdict.groups(placement), self._signals, most_steps
        )
        self.recordings += 1
        pool.fabric.reset(len(self._actors))
        watchdog = Watchdog(pool.fabric, pool.pids, launch.max_steps, 0, bool(timeout))
        requests = dict.fromkeys(range(len(self._actors)), pickle.dumps(request))
        try:
            answers = pool.exchange(requests, timeout, lambda: watchdog.check(TICK))
        except Cut as cut:
            if cut.cause == "interrupt":
                raise KeyboardInterrupt from None
            raise Refused(f"the recording was cut short: {cut.cause}") from None
        if not all(fresh for _, fresh in answers.values()):
            pool.close()
            raise Refused("the kernel changes what it reaches")
        parts: list[Recorded] = [answers[worker][0] for worker in sorted(answers)]
        if refusals := [part.refusal for part in parts if part.refusal]:
            raise Refused(min(refusals, key=lambda each: each.startswith("Stuck")))
        traces = {actor: each for part in parts for actor, each in part.traces.items()}
        logs = verdict.placement.moved(verdict.accesses, placement).logs
        matches = traces == dict(enumerate(zip(verdict.digests, (log.addresses for log in logs))))
        steered_flows = any(part.steered_flows for part in parts)
        if steered_flows and verdict.loads_unwritten:
            raise Refused("data steers what may be unwritten")
        recorded = Recorded(
            digest=b"".join(part.digest for part in parts) if matches else b"",
            steering=frozenset().union(*(part.steering for part in parts)),
            size=sum(part.size for part in parts),
        )
        if self.recordings == 1:
            self.recorded = recorded
        return recorded

    def play(self, placement: Placement, timeout: float | None) -> None:
        """The first call makes the tapes of the latest recording."""
        pool, workers = self._pool, len(self._actors)
        if self._signals:
            pool.fabric.reset(workers)
        request = messages.play(self.number, [start for start, _ in placement.groups])
        try:
            pool.exchange(dict.fromkeys(range(workers), request), timeout, None)
        except Cut as cut:
            outcomes = [
                outcome
                for worker, stopped in cut.answers.items()
                for outcome in stopped
                or (Outcome(a, b"", b"", b"", []) for a in self._actors[worker])
            ]
            launch = self._verdict.request
            raise error_of(cut, launch.grid, sorted(outcomes), launch.workers, timeout) from None


def _shares(verdict: Verdict) -> list[range]:
    """Each worker's actors.

    Cores that signal to one another need a process each. Other blocks go to as few as can keep the
    CPUs busy, since waking a process takes longer than many a block's arithmetic.
    """
    actors, workers = verdict.request.grid.actors, verdict.request.workers
    if verdict.signals or verdict.request.grid.mixed:
        return [range(worker, actors, workers) for worker in range(workers)]
    done = list(accumulate(verdict.instructions))
    accesses = verdict.accesses
    moved = int(accesses.each(lambda step: step.gm.nbytes if step.gm else 0).sum())
    seconds = done[-1] * _SECONDS_PER_INSTRUCTION + moved * _SECONDS_PER_BYTE
    shares = min(workers, len(os.sched_getaffinity(0)), 1 + int(seconds / _SHARE_SECONDS))
    cuts = {bisect_left(done, done[-1] * share / shares) + 1 for share in range(1, shares)}
    return [range(*pair) for pair in pairwise(sorted({0, *cuts, actors}))]
