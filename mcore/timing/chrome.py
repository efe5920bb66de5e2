"""Timelines in Chrome's trace format: a process for each core and a track for each of its pipes."""

import json
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any, BinaryIO

import numpy as np

from mcore.grid import AIC, CoreId
from mcore.timing.estimate import Estimate
from mcore.timing.profile import Profile
from mcore.timing.program import BEGIN, MOVE, OPERATION, PIPE, ROLE, SOURCE, STREAM, TAKE, WAIT
from mcore.trace import Kind, Pipe

MAX_NODES = 400_000
"""About 100 MB of JSON."""

_BATCH = 10_000

Event = dict[str, Any]


def write_trace(file: BinaryIO, profiles: Sequence[Profile]) -> str:
    """Write launches one after another. Returns what was left out for size, if anything was."""
    estimates = [profile._estimate for profile in profiles]
    teams = [team for estimate in estimates for team in estimate.teams]
    every_core = sum(len(team.nodes) * len(team.cores) for team in teams) <= MAX_NODES
    share = min(MAX_NODES / max(sum(len(team.nodes) for team in teams), 1), 1)
    omitted = "" if every_core else "of cores that run alike, only the first is shown"
    if share < 1:
        omitted += f", and only the first {share:.0%} of its instructions"
    events = _events(estimates, every_core, share)
    about = {"times": "estimates of the chip's, by mcore", "omitted": omitted}
    file.write(b'{"displayTimeUnit": "ns", "otherData": %b,\n' % json.dumps(about).encode())
    file.write(b'"traceEvents": [\n')
    separator = b""
    while batch := list(islice(events, _BATCH)):
        file.write(separator + json.dumps(batch, separators=(",", ":"))[1:-1].encode())
        separator = b",\n"
    file.write(b"\n]}\n")
    return omitted


def _pid(core: CoreId) -> int:
    return 1 + core.number + (0 if core.kind == AIC else 1000)


def _tid(core: CoreId, pipe: int) -> int:
    return 10 * _pid(core) + pipe


def _events(estimates: list[Estimate], every_core: bool, share: float) -> Iterator[Event]:
    tracks: set[tuple[CoreId, int]] = set()
    arrows, offset = count(1), 0
    for estimate in estimates:
        drawing = _Drawing(estimate, offset, share)
        for index, team in enumerate(estimate.teams):
            for core in team.cores if every_core else team.cores[:1]:
                tracks.update((core, pipe) for pipe in np.unique(team.nodes[:, PIPE]).tolist())
                yield from drawing.events(index, core, arrows, every_core)
        offset += round(estimate.time)
    for core in sorted({core for core, _ in tracks}):
        yield {"ph": "M", "name": "process_name", "pid": _pid(core), "args": {"name": str(core)}}
    for core, pipe in sorted(tracks):
        track = {"pid": _pid(core), "tid": _tid(core, pipe)}
        yield {"ph": "M", "name": "thread_name", **track, "args": {"name": Pipe(pipe).name}}


class _Drawing:
    """The slices of one launch. Each is a nanosecond short, or rounding could overlap two."""

    def __init__(self, estimate: Estimate, offset: int, share: float) -> None:
        self._estimate = estimate
        self._nodes = [t.nodes[: round(len(t.nodes) * share)].tolist() for t in estimate.teams]
        self._spans = []
        for index in range(len(estimate.teams)):
            spans = np.rint(np.stack(estimate.slices(index), axis=1)).astype(np.int64)
            self._spans.append((spans + offset).tolist())

    def events(self, team: int, core: CoreId, arrows: Iterator[int], all_: bool) -> Iterator[Event]:
        estimate, spans, pid = self._estimate, self._spans[team], _pid(core)
        operations = estimate.teams[team].operations
        details = [
            {"line": str(each.stack[0]), "source": each.stack[0].source, "bytes": each.nbytes}
            if each.stack[0].line
            else {}
            for each in operations
        ]
        for index, node in enumerate(self._nodes[team]):
            role, operation, (start, end) = node[ROLE], operations[node[OPERATION]], spans[index]
            track = {"pid": pid, "tid": _tid(core, node[PIPE])}
            if role <= MOVE or role == BEGIN:
                if end == start and not operation.memory:
                    continue
                name, category = operation.name, "work"
            elif role in (WAIT, STREAM, TAKE):
                name, category = "wait", "wait"
            elif operation.kind is Kind.POST:
                name, category = "set", "wait"
            else:
                continue
            yield {
                "ph": "X",
                "name": name,
                "cat": category,
                **track,
                "ts": start / 1000,
                "dur": max(end - start - 1, 0) / 1000,
                "args": details[node[OPERATION]],
            }
            if name != "wait":
                continue
            other, source, sender = team, node[SOURCE], core
            if role == TAKE:
                other, source = estimate.timelines[team].signals[index]
                sender = self._sender(other, core) if all_ else estimate.teams[other].cores[0]
            if source >= len(self._nodes[other]):
                continue
            tid, (lo, hi) = (
                _tid(sender, self._nodes[other][source][PIPE]),
                self._spans[other][source],
            )
            if tid != track["tid"]:
                arrow = {"name": "flag", "cat": "flag", "id": next(arrows)}
                # An arrow's ends bind to the slices around them, so they lie just inside.
                at = min(max(hi - 2, lo), end)
                yield {"ph": "s", **arrow, "pid": _pid(sender), "tid": tid, "ts": at / 1000}
                yield {"ph": "f", "bp": "e", **arrow, **track, "ts": max(end - 2, start, at) / 1000}

    def _sender(self, team: int, receiver: CoreId) -> CoreId:
        """The core of a team that signals `receiver`: one of its own block, if there is one."""
        ratio = self._estimate.accesses.grid.vectors_per_block

        def block(core: CoreId) -> int:
            return core.number if core.kind == AIC else core.number // ratio

        cores = self._estimate.teams[team].cores
        return next((core for core in cores if block(core) == block(receiver)), cores[0])
