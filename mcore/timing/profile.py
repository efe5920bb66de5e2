"""The estimate for one launch, as the kernel's author reads it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.check.race_reports import NamedBytes
from mcore.chip import format_bytes
from mcore.findings import NOWHERE, Site, Stack
from mcore.grid import CoreId
from mcore.timing import limits
from mcore.timing.advice import WORTHWHILE, Advice, Search, Stall
from mcore.timing.estimate import Estimate
from mcore.timing.parameters import Timing
from mcore.timing.program import OPERATION, PIPE
from mcore.trace import Kind

_SHOWN_LINES = 6
_SHOWN_STALLS = 4
_SHOWN_ADVICE = 3


class Bytes(NamedTuple):
    """What the cores read from and wrote to GM, and what of that HBM had to move."""

    read: int
    written: int
    hbm_read: int
    hbm_written: int


class Line(NamedTuple):
    """A source line's part in the critical path, as one chain of callers reaches it."""

    site: Site
    time_us: float


class Profile:
    """An estimate of how the chip would run a launch. It says nothing of the host's time."""

    def __init__(
        self, estimate: Estimate, arguments: Sequence[NamedBytes], checked: bool = True
    ) -> None:
        self._estimate, self._arguments, self._checked = estimate, arguments, checked
        self.chip, self.timing = estimate.chip, estimate.timing
        self.time_us = estimate.time / 1000
        """From the start of the task to its end, like the Task Duration of Huawei's profiler."""
        self.launch_us = estimate.begin / 1000
        """The part of `time_us` before the first instruction."""

    def under(self, timing: Timing) -> "Profile":
        """The same launch with other figures for the chip."""
        old = self._estimate
        estimate = Estimate(old.accesses, old.address, old.workers, old.chip, timing)
        return Profile(estimate, self._arguments, self._checked)

    @cached_property
    def core_us(self) -> dict[CoreId, float]:
        """For how long each core runs."""
        estimate = self._estimate
        times = zip(estimate.teams, estimate.finish)
        return dict(sorted((c, (end - estimate.begin) / 1000) for t, end in times for c in t.cores))

    @cached_property
    def imbalance(self) -> float:
        """The longest core's time over the mean of its kind, less one."""
        last = self._estimate.teams[self._estimate.slowest].kind
        times = [time for core, time in self.core_us.items() if core.kind == last]
        return max(max(times) * len(times) / sum(times) - 1, 0) if any(times) else 0.0

    @cached_property
    def busy_us(self) -> dict[str, dict[str, float]]:
        """For "AIC" and "AIV", how long each pipe has work under way, as a mean over the cores."""
        estimate, kinds = self._estimate, [core.kind for core in self.core_us]
        total: dict[str, Any] = defaultdict(float)
        for team, busy in zip(estimate.teams, estimate.busy):
            total[team.kind] += busy * len(team.cores) / kinds.count(team.kind) / 1000
        return {
            kind: {pipe.name: float(busy[pipe]) for pipe in Pipe if busy[pipe]}
            for kind, busy in total.items()
        }

    @cached_property
    def bytes(self) -> Bytes:
        accesses, traffic = self._estimate.accesses, self._estimate.traffic
        size = accesses.each(lambda step: step.gm.nbytes if step.gm else 0) * ~accesses.polls
        hbm = map(self._estimate.total, (traffic.hbm_read, traffic.hbm_written))
        return Bytes(*map(int, (size @ ~accesses.writes, size @ accesses.writes, *hbm)))

    @cached_property
    def l2_hit_rate(self) -> float:
        """The share of the bytes read that L2 held."""
        traffic, total = self._estimate.traffic, self._estimate.total
        read = traffic.nbytes * traffic.trips * (1 - traffic.stores)
        return total(read * (1 - traffic.misses)) / max(total(read), 1)

    @cached_property
    def peak_bytes(self) -> dict[str, int]:
        """The most of each private buffer that one block's operands span."""
        peaks: dict[str, int] = {}
        for footprint in (each for team in self._estimate.teams for each in team.footprints):
            peaks |= {memory: max(size, peaks.get(memory, 0)) for memory, size in footprint.items()}
        return peaks

    @cached_property
    def critical_path(self) -> list[Line]:
        """The lines whose time adds up to `time_us` less the launch, the longest first."""
        lines: dict[tuple[Any, ...], Line] = {}
        for team, (inside, issuing) in zip(self._estimate.teams, self._estimate.critical_path):
            # The first node is the launch.
            slots, size = team.nodes[1:, OPERATION] * len(Pipe), len(team.operations) * len(Pipe)
            spent = np.bincount(slots + team.nodes[1:, PIPE], inside[1:], size)
            spent += np.bincount(slots + Pipe.S, issuing[1:], size)
            for slot in np.flatnonzero(spent).tolist():
                each, pipe = team.operations[slot // len(Pipe)], Pipe(slot % len(Pipe))
                site = Site(each.stack, pipe.name, instruction=each.name).on(team.cores[0])
                key = each.stack, pipe, each.name, team.kind
                site, before = lines.get(key, (site, 0))
                lines[key] = Line(site, before + float(spent[slot]) / 1000)
        return sorted(lines.values(), key=lambda line: -line.time_us)

    @cached_property
    def _search(self) -> Search:
        return Search(self._estimate, self._arguments, self._checked)

    @property
    def stalls(self) -> list[Stall]:
        """Each barrier, flag and queue with one buffer, and each costly wait of the scalar unit."""
        return self._search.stalls

    @property
    def advice(self) -> list[Advice]:
        """The changes that the checker allows and that save at least 1%, the best first."""
        return self._search.advice

    @cached_property
    def _limit(self) -> limits.Limit:
        return limits.limit(self._estimate)

    @property
    def limit(self) -> str:
        """What limits the launch, in a word, such as "HBM", "vector" or "overlap"."""
        return self._limit.name

    @property
    def verdict(self) -> str:
        """What limits the launch, in a sentence."""
        return self._limit.sentence

    @cached_property
    def notes(self) -> list[str]:
        """What the kernel does that the model, or the advice, only roughly follows."""
        estimate, notes = self._estimate, []
        kinds = {operation.kind for team in estimate.teams for operation in team.operations}
        if Kind.DIRECT in kinds or estimate.accesses.polls.any():
            notes.append("a wait by polling GM counts as a few loads, and holds no core back")
        if Kind.CROSS_WAIT in kinds:
            notes.append("the delay of a cross-core flag is a guess; no measurement is published")
        if estimate.accesses.logs[0].summary.rules.in_order:
            notes.append("with insert_sync, no two instructions are taken to overlap")
        if not self._checked and self._search.is_blind:
            notes.append("cores poll or race, so stalls can be judged only with the checks on")
        return notes

    def write_trace(self, path: str | PathLike[str]) -> None:
        """Save the timeline as a Chrome trace, which https://ui.perfetto.dev opens."""
        from mcore.timing.chrome import write_trace

        with open(path, "wb") as file:
            write_trace(file, [self])

    def as_json(self) -> dict[str, Any]:
        return {
            "time_us": self.time_us,
            "launch_us": self.launch_us,
            "limit": self.limit,
            "verdict": self.verdict,
            "warm_l2": self.timing.warm_l2,
            "busy_us": self.busy_us,
            "bytes": self.bytes._asdict(),
            "l2_hit_rate": self.l2_hit_rate,
            "peak_bytes": self.peak_bytes,
            "core_us": {str(core): time for core, time in self.core_us.items()},
            "imbalance": self.imbalance,
            "critical_path": [
                _site_as_json(site) | {"time_us": time} for site, time in self.critical_path
            ],
            "stalls": [
                s._asdict() | {"sites": [*map(_site_as_json, s.sites)]} for s in self.stalls
            ],
            "advice": [
                {
                    "edits": [{"action": a, "sites": [*map(_site_as_json, s)]} for a, s in edits],
                    "saving_us": saving,
                }
                for edits, saving in self.advice
            ],
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        return f"<Profile: an estimated {self.time_us:,.2f} us on {self.chip.name}>"

    def __str__(self) -> str:
        time, moved, cores = self.time_us, self.bytes, self.core_us.values()
        running = max(*cores, 1e-3)
        rows = [
            (f"{kind} pipes", ", ".join(f"{pipe} {us / running:.0%}" for pipe, us in busy.items()))
            for kind, busy in self.busy_us.items()
        ]
        peaks = [
            f"{memory} {format_bytes(size)} ({size / self.chip.capacity(memory):.0%})"
            for memory, size in self.peak_bytes.items()
        ]
        read, written, hbm_read, hbm_written = map(format_bytes, moved)
        rate = (moved.read + moved.written) / time / 1000
        rows += [
            ("GM", f"{read} read, {written} written, {rate:,.0f} GB/s"),
            (
                "HBM",
                f"{hbm_read} read, {hbm_written} written; {self.l2_hit_rate:.0%} of reads hit L2",
            ),
            ("buffers", ", ".join(peaks)),
            ("cores", f"{min(cores):,.2f} to {max(cores):,.2f} us, imbalance {self.imbalance:.0%}"),
            ("critical", f"{self.launch_us / time:4.0%}  launch"),
        ]
        path = [line for line in self.critical_path[:_SHOWN_LINES] if line.time_us >= time / 100]
        cells = [
            (s.pipe, s.instruction, "" if s.stack is NOWHERE else str(s.stack[0])) for s, _ in path
        ]
        widths = [max(map(len, column)) for column in zip(*cells)]
        for (site, us), row in zip(path, cells):
            text = "  ".join(map(str.ljust, row, widths))
            rows.append(("", f"{us / time:4.0%}  {text}   {site.stack[0].source}".rstrip()))
            rows += [("", f"      {line}") for line in _callers(site.stack)]
        for label, lines in ("stalls", self._stall_lines()), ("advice", self._advice_lines()):
            rows += [("" if number else label, line) for number, line in enumerate(lines)]
        rows += [("note", note) for note in self.notes]
        start = "warm" if self.timing.warm_l2 else "empty"
        head = f"estimated chip time {time:,.2f} us on {self.chip.name}, with L2 {start} at first"
        return "\n  ".join([head, self.verdict, *(f"{k:10} {v}" for k, v in rows if v)])

    def _stall_lines(self) -> Iterator[str]:
        shown = [s for s in self.stalls if (s.saving_us or 0) >= WORTHWHILE * self.time_us]
        for subject, sites, saving, needed, reason in shown[:_SHOWN_STALLS]:
            verdict = {True: f"needed: {reason}", False: "not needed", None: "not checked"}[needed]
            yield f"{(saving or 0) / self.time_us:4.0%}  {subject}, {verdict}"
            yield from _site_lines(sites[:1] if needed else sites)
        if untried := sum(stall.saving_us is None for stall in self.stalls):
            yield f"{untried} shorter stalls were not tried, since the launch is large"

    def _advice_lines(self) -> Iterator[str]:
        for edits, saving in self.advice[:_SHOWN_ADVICE]:
            for number, (action, sites) in enumerate(edits):
                share = " and" if number else f"{saving / self.time_us:4.0%}"
                yield f"{share}  {action if number else f'to save {saving:,.2f} us, {action}'}"
                yield from _site_lines(sites)
        if not self.advice:
            yield f"none: no change that was tried is safe and saves {WORTHWHILE:.0%}"


def _callers(stack: Stack) -> list[str]:
    own = [str(frame) for frame in stack[1:] if not frame.in_library]
    return [f"called from {', '.join(own)}"] if own else []


def _site_lines(sites: Sequence[Site]) -> Iterator[str]:
    for stack in dict.fromkeys(site.stack for site in sites):
        yield f"      {stack[0]}   {stack[0].source}"
        yield from (f"        {line}" for line in _callers(stack))


def _site_as_json(site: Site) -> dict[str, Any]:
    place = {"file": site.file, "line": site.line, "stack": [f._asdict() for f in site.stack]}
    return place | {"pipe": site.pipe, "instruction": site.instruction}
