"""The data of the timeline that `templates/timeline.js` draws: a row for each pipe of each team."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from mcore.arch import Pipe
from mcore.findings import NOWHERE, name_cores
from mcore.region import Array
from mcore.report.sources import Sources
from mcore.timing.estimate import Estimate
from mcore.timing.profile import Profile
from mcore.timing.program import CROSS_WAIT, MOVE, OPERATION, PIPE, ROLE, SOURCE, STREAM, WAIT

MAX_SLICES = 200_000
"""Of all launches together. They make 4.3 MB, and BokehJS 1.4 MB."""
_CALLERS = 4
_BOKEH_SCRIPTS = "bokeh.min.js", "bokeh-api.min.js"


def bokeh_scripts() -> list[Markup]:
    """BokehJS, read from the installed package, whose Python side is not needed."""
    folder = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))
    return [Markup((folder / name).read_text("utf-8")) for name in _BOKEH_SCRIPTS]


def of_launches(profiles: Sequence[Profile], sources: Sources) -> list[dict[str, Any]]:
    return [_Timeline(p._estimate, MAX_SLICES // len(profiles), sources).data for p in profiles]


class _Timeline:
    """Slices are numbered row by row. Each has a start, an end, a label and the slice it awaits.

    Times are in microseconds.
    """

    def __init__(self, estimate: Estimate, limit: int, sources: Sources) -> None:
        self._estimate, self._sources = estimate, sources
        self._labels: dict[tuple[Any, ...], int] = {}
        drawn, omitted = self._chosen(limit)
        numbers = {team: np.full(len(estimate.teams[team].nodes), -1) for team in drawn}
        rows, count = [], 0
        for team, nodes in drawn.items():
            pipes = estimate.teams[team].nodes[nodes, PIPE]
            numbers[team][nodes] = count + np.arange(len(nodes))
            for pipe, size in zip(*np.unique(pipes, return_counts=True)):
                cores = name_cores(estimate.teams[team].cores)
                rows.append(
                    {"cores": cores, "pipe": Pipe(pipe).name, "first": count, "size": int(size)}
                )
                count += int(size)
        columns = zip(*(self._columns(team, nodes, numbers) for team, nodes in drawn.items()))
        packed = [b64encode(np.concatenate(each).tobytes()).decode() for each in columns]
        self.data = dict(zip(("start", "end", "label", "awaited"), packed or [""] * 4)) | {
            "time": estimate.time / 1000,
            "rows": rows,
            "labels": [self._label(*key) for key in self._labels],
            "omitted": omitted,
        }

    def _chosen(self, limit: int) -> tuple[dict[int, Array], str]:
        """By team, the nodes to draw, pipe by pipe. The critical path's teams have first claim."""
        estimate, chosen, omitted = self._estimate, dict[int, Array](), ""
        on_path = [spent.sum() for spent in estimate.critical_path]
        for team in sorted(range(len(on_path)), key=lambda t: (-on_path[t], -estimate.finish[t])):
            role, (start, end) = estimate.teams[team].nodes[:, ROLE], estimate.slices(team)
            nodes = np.flatnonzero((end > start) & ((role <= STREAM) | (role == CROSS_WAIT)))
            if len(nodes) > limit and chosen:
                omitted = (
                    omitted or "For size, cores that are off the critical path may be left out."
                )
                continue
            if len(nodes) > limit:
                omitted = f"For size, only the first {limit / len(nodes):.0%} of one core is drawn."
            nodes, limit = nodes[:limit], max(limit - len(nodes), 0)
            chosen[team] = nodes[np.argsort(estimate.teams[team].nodes[nodes, PIPE], kind="stable")]
        return dict(sorted(chosen.items())), omitted

    def _columns(self, team: int, nodes: Array, numbers: dict[int, Array]) -> list[Array]:
        estimate = self._estimate
        table, operations = estimate.teams[team].nodes, estimate.teams[team].operations
        waits = table[nodes, ROLE] > MOVE
        used, which = np.unique(table[nodes, OPERATION] * 2 + waits, return_inverse=True)
        keys = [(*operations[n // 2][:2], bool(n % 2)) for n in used.tolist()]
        labels = np.array([self._labels.setdefault(key, len(self._labels)) for key in keys], int)
        is_local = np.isin(table[nodes, ROLE], (WAIT, STREAM))
        awaited = np.where(is_local, self._drawn_before(team, numbers)[table[nodes, SOURCE]], -1)
        senders: dict[int, Array] = {}
        for at in np.flatnonzero(table[nodes, ROLE] == CROSS_WAIT).tolist():
            other, node = estimate.timelines[team].signals[int(nodes[at])]
            if other in numbers:
                if other not in senders:
                    senders[other] = self._drawn_before(other, numbers)
                awaited[at] = senders[other][node]
        start, end = ((each[nodes] / 1000).astype("<f4") for each in estimate.slices(team))
        return [start, end, labels[which].astype("<i4"), awaited.astype("<i4")]

    def _drawn_before(self, team: int, numbers: dict[int, Array]) -> Array:
        """For each node, the latest slice of its pipe up to it. A set of a flag has none itself."""
        pipes, latest = self._estimate.teams[team].nodes[:, PIPE], numbers[team].copy()
        for pipe in np.unique(pipes):
            latest[pipes == pipe] = np.maximum.accumulate(latest[pipes == pipe])
        return latest

    def _label(self, name: str, stack: Any, waits: bool) -> dict[str, Any]:
        frames = [] if stack == NOWHERE else [f for f in stack if not f.in_library][:_CALLERS]
        lines = [[str(f), f.source, self._sources.anchor(f.file, f.line)] for f in frames]
        return {"name": name, "waits": waits, "lines": lines}
