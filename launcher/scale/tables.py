"""The points of a scaling study as a table, for a terminal or as CSV."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from launcher import values
from launcher.scale.study import Point
from mcore.chip import format_bytes

_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rank": ("rank", str),
    "cores": ("cores", str),
    "chip_us": ("chip us", "{:,.2f}".format),
    "speedup": ("speed-up", "{:.2f}".format),
    "efficiency": ("efficiency", "{:.0%}".format),
    "limit": ("limit", str),
    "host_seconds": ("host wall s", "{:.3f}".format),
    "host_cpu_seconds": ("host CPU s", "{:.2f}".format),
    "host_bytes": ("host memory", format_bytes),
    "status": ("result", str),
}


def as_rows(points: Sequence[Point]) -> list[tuple[str, ...]]:
    """The headings, and then each point's cells."""
    tunables = list(points[0].tunables)
    hidden = set() if tunables else {"rank"}
    if len({point.cores for point in points}) == 1:
        hidden |= {"speedup", "efficiency"}
    columns = [
        [label, *("" if (value := vars(point)[key]) is None else show(value) for point in points)]
        for key, (label, show) in _COLUMNS.items()
        if key not in hidden
    ]
    columns[1:1] = [[name, *(values.spell(p.tunables[name]) for p in points)] for name in tunables]
    return [*zip(*columns)]


def caption(warm_l2: bool) -> str:
    start = "warm" if warm_l2 else "empty"
    return f"the chip's time is estimated, with L2 {start}; the host's is measured"


def troubles(points: Sequence[Point]) -> list[str]:
    """Each reason for which some point has no time."""
    first = {point.detail: point for point in reversed(points) if not point.chip_us}
    return [f"{p.status}, {p.label}: {p.detail}" for p in reversed(first.values())]


def as_text(title: str, points: Sequence[Point], warm_l2: bool) -> str:
    rows = as_rows(points)
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = [f"{title}: {caption(warm_l2)}", ""]
    lines += ["  ".join(map(str.rjust, row, widths)) for row in rows]
    best = [point for point in points if point.rank == 1]
    remarks = [f"fastest, {point.label}: {point.detail}" for point in best]
    return "\n".join([*lines, "", *remarks, *troubles(points), ""])


def as_csv(points: Sequence[Point]) -> str:
    names = [each.name for each in fields(Point) if each.name != "tunables"]
    rows = [[*points[0].tunables, *names]]
    rows += [[*p.tunables.values(), *(vars(p)[name] for name in names)] for p in points]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(_cell, row) for row in rows])
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, tuple | bool):
        value = values.spell(value)
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[-+=@]", value) else value
