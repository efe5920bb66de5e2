"""Timelines in Chrome's trace format: a process for each core and a track for each of its pipes."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count, islice
from typing import Any, BinaryIO, Protocol

import numpy as np

from mcore.arch import Pipe
from mcore.grid import AIC, CoreId
from mcore.timing.estimate import Estimate
from mcore.timing.program import (
    CROSS_SET,
    CROSS_WAIT,
    FOLLOW,
    OPERATION,
    PIPE,
    ROLE,
    SOURCE,
    STREAM,
    WAIT,
)

MAX_NODES = 400_000
"""The most nodes that are drawn. They make about 100 MB of JSON."""

_BATCH = 10_000

Event = dict[str, Any]


class Profiled(Protocol):
    _estimate: Estimate


def write_trace(file: BinaryIO, profiles: Sequence[Profiled]) -> str:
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


@cache
def _track(core: CoreId, pipe: int) -> dict[str, int]:
    return {"pid": _pid(core), "tid": 10 * _pid(core) + pipe}


def _events(estimates: list[Estimate], every_core: bool, share: float) -> Iterator[Event]:
    tracks: set[tuple[CoreId, int]] = set()
    arrows, offset = count(1), 0
    for estimate in estimates:
        drawing = _Drawing(estimate, offset, every_core, share)
        for index, team in enumerate(estimate.teams):
            for core in drawing.shown(index):
                tracks.update((core, pipe) for pipe in np.unique(team.nodes[:, PIPE]).tolist())
                yield from drawing.events(index, core, arrows)
        offset += round(estimate.time)
    for core in sorted({core for core, _ in tracks}):
        yield {"ph": "M", "name": "process_name", "pid": _pid(core), "args": {"name": str(core)}}
    for core, pipe in sorted(tracks):
        track = _track(core, pipe)
        yield {"ph": "M", "name": "thread_name", **track, "args": {"name": Pipe(pipe).name}}


class _Drawing:
    """The slices of one launch. Each is a nanosecond short, or rounding could overlap two."""

    def __init__(self, estimate: Estimate, offset: int, every_core: bool, share: float) -> None:
        self._estimate, self._every_core = estimate, every_core
        self._nodes = [t.nodes[: round(len(t.nodes) * share)].tolist() for t in estimate.teams]
        self._spans = []
        for index in range(len(estimate.teams)):
            spans = np.rint(np.stack(estimate.slices(index), axis=1)).astype(np.int64)
            self._spans.append((spans + offset).tolist())

    def events(self, team: int, core: CoreId, arrows: Iterator[int]) -> Iterator[Event]:
        operations = self._estimate.teams[team].operations
        details = [
            {"line": str(each.stack[0]), "source": each.stack[0].source, "bytes": each.nbytes}
            if each.stack[0].line
            else {}
            for each in operations
        ]
        for index, (node, (start, end)) in enumerate(zip(self._nodes[team], self._spans[team])):
            role, operation = node[ROLE], operations[node[OPERATION]]
            if role in (WAIT, STREAM, CROSS_WAIT):
                name, category = "wait", "wait"
            elif role == CROSS_SET:
                name, category = "set", "wait"
            elif role != FOLLOW and (end > start or operation.memory):
                name, category = operation.name, "work"
            else:
                continue
            yield {
                "ph": "X",
                "name": name,
                "cat": category,
                **_track(core, node[PIPE]),
                "ts": start / 1000,
                "dur": max(end - start - 1, 0) / 1000,
                "args": details[node[OPERATION]],
            }
            if name == "wait":
                yield from self._arrow(team, core, index, arrows)

    def _arrow(self, team: int, core: CoreId, wait: int, arrows: Iterator[int]) -> Iterator[Event]:
        """An arrow to a wait from its source, unless that is not drawn or is on the same track."""
        node = self._nodes[team][wait]
        other, source, sender = team, node[SOURCE], core
        if node[ROLE] == CROSS_WAIT:
            other, source = self._estimate.timelines[team].signals[wait]
            sender = self._sender(other, core)
        if source >= len(self._nodes[other]):
            return
        origin, target = _track(sender, self._nodes[other][source][PIPE]), _track(core, node[PIPE])
        if origin != target:
            (lo, hi), (start, end) = self._spans[other][source], self._spans[team][wait]
            arrow = {"name": "flag", "cat": "flag", "id": next(arrows)}
            # An arrow's ends bind to the slices around them, so they lie just inside.
            at = min(max(hi - 2, lo), end)
            yield {"ph": "s", **arrow, **origin, "ts": at / 1000}
            yield {"ph": "f", "bp": "e", **arrow, **target, "ts": max(end - 2, start, at) / 1000}

    def shown(self, team: int) -> list[CoreId]:
        cores = self._estimate.teams[team].cores
        return cores if self._every_core else cores[:1]

    def _sender(self, team: int, receiver: CoreId) -> CoreId:
        """The core of a team that signals `receiver`: one of its own block, if there is one."""
        ratio = self._estimate.accesses.grid.vectors_per_block

        def block(core: CoreId) -> int:
            return core.number if core.kind == AIC else core.number // ratio

        cores = self.shown(team)
        return next((core for core in cores if block(core) == block(receiver)), cores[0])
