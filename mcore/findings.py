"""What gets reported: findings, their source sites, and how they print."""

import linecache
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from operator import eq
from typing import Any, NamedTuple

from mcore.grid import AIV, CoreId, Grid

SEVERITY = {
    "crash": "error",
    "unsupported": "error",
    "tiling": "error",
    "capacity": "error",
    "queue": "error",
    "deadlock": "error",
    "parameter": "error",
    "misaligned": "error",
    "out-of-bounds": "error",
    "host-memory": "error",
    "flag": "error",
    "pipe-race": "error",
    "thread-race": "error",
    "core-race": "error",
    "stream-race": "error",
    "cache-line": "error",
    "nondeterministic": "error",
    "uninitialised": "warning",
    "state": "warning",
    "scalar": "warning",
    "portability": "warning",
}
"""Each kind of finding and its usual severity. Findings are listed in this order, causes first."""

CHECK_MODES = ("error", "warn", "off")
"""What a device may do about findings."""

_INTERNAL = "implied", "cut_short"
_ACCEPT = re.compile(r"(?:#|//|/\*)\s*mcore:\s*ignore\[([^\]]*)\]")
_NUMBERS = re.compile(r"\b\d+\b")


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    in_library: bool = False
    """Whether the line is in a C++ library that the author includes."""

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()


def read_source(path: str) -> list[str]:
    """A file's lines, or none if it is gone. Unlike `linecache`, it takes comments in GBK."""

    def decoded(line: bytes) -> str:
        try:
            return line.decode("utf-8-sig")
        except UnicodeDecodeError:
            return line.decode("gb18030", errors="replace")

    try:
        with open(path, "rb") as file:
            return [decoded(line) + "\n" for line in file.read().splitlines()]
    except OSError:
        return []


Stack = tuple[Frame, ...]
"""A kernel's calls, innermost first, without mcore's own frames."""

NOWHERE: Stack = (Frame("<unknown>", 0, ""),)


def own_frame(stack: Stack) -> Frame:
    """The innermost line that is the author's, or the innermost of all if none is."""
    return next((frame for frame in stack if not frame.in_library), stack[0])


def place(stack: Stack) -> tuple[object, ...]:
    """Equal for the stacks that count as one line: the author's, and the one that it leads to."""
    return *own_frame(stack)[:2], *stack[0][:2]


def ignored(stack: Stack) -> frozenset[str]:
    """The kinds that comments on these lines accept."""
    lists = [found[1] for frame in stack if (found := _ACCEPT.search(frame.source))]
    return frozenset([kind.strip() for kinds in lists for kind in kinds.split(",")])


@dataclass(frozen=True)
class Site:
    """One place in a kernel's source, as one pipe of one core reached it."""

    stack: Stack
    pipe: str = "S"
    action: str = ""
    instruction: str = ""
    core: int = 0
    core_kind: str = ""
    """ "AIC" or "AIV"; empty until the site is known to belong to a core."""
    time: int = field(default=0, compare=False)
    """For an access to GM, how many steps the core had taken with it."""

    @property
    def frame(self) -> Frame:
        return own_frame(self.stack)

    @property
    def file(self) -> str:
        return self.frame.file

    @property
    def line(self) -> int:
        return self.frame.line

    def actor(self, grid: Grid) -> int:
        return self.core + (grid.cubes if self.core_kind == AIV else 0)

    def on(self, core: CoreId) -> "Site":
        return self if self.core_kind else replace(self, core=core.number, core_kind=core.kind)


@dataclass(frozen=True)
class Finding:
    """One fault, however many cores and iterations repeat it."""

    kind: str
    message: str
    sites: tuple[Site, ...] = ()
    detail: str = ""
    help: str = ""
    severity: str = ""
    cores: tuple[CoreId, ...] = ()
    count: int = 1
    fatal: bool = False
    """Whether the kernel could not run to its end, which raises in every check mode."""
    implied: bool = field(default=False, repr=False)
    """Whether the cure for another finding cures this one too. See `check/causes.py`."""
    cut_short: bool = field(default=False, repr=False)
    """Whether the launch was stopped at a limit of time, steps or memory."""

    def __post_init__(self) -> None:
        if not self.severity:
            object.__setattr__(self, "severity", SEVERITY[self.kind])

    def identity(self) -> tuple[object, ...]:
        """Equal for findings that repeat one another."""
        lines = tuple(sorted(place(site.stack) for site in self.sites))
        what = "" if self.kind.endswith("race") else _NUMBERS.sub("", self.message)
        return self.severity, list(SEVERITY).index(self.kind), lines, what, self.accepted

    def on(self, *cores: CoreId) -> "Finding":
        """The finding as each of `cores` made it."""
        sites = tuple(site.on(cores[0]) for site in self.sites)
        return replace(self, sites=sites, cores=cores, count=self.count * len(cores))

    @property
    def accepted(self) -> bool:
        """Whether one of its lines carries the comment `mcore: ignore[kind]`."""
        return not self.fatal and any(self.kind in ignored(site.stack) for site in self.sites)

    def as_json(self) -> dict[str, Any]:
        sites = [
            vars(site)
            | {"file": site.file, "line": site.line, "stack": [f._asdict() for f in site.stack]}
            for site in self.sites
        ]
        shown = {name: value for name, value in vars(self).items() if name not in _INTERNAL}
        return shown | {"sites": sites, "cores": [str(core) for core in self.cores]}

    def __str__(self) -> str:
        lines = _site_lines(self.sites)
        lines += self.detail.splitlines()
        if self.cores:
            times = f", {self.count} times" if self.count > 1 else ""
            lines.append(f"on {name_cores(self.cores)}{times}")
        if self.help:
            lines.append(f"help: {self.help}")
        return "\n  ".join([f"{self.severity}[{self.kind}]: {self.message}", *lines])


def _site_lines(sites: tuple[Site, ...]) -> list[str]:
    cores = [str(CoreId(site.core_kind or AIV, site.core)) for site in sites]
    rows = [
        (core if len(set(cores)) > 1 else "", s.action, s.pipe, s.instruction, str(s.frame))
        for core, s in zip(cores, sites)
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = []
    for site, row in zip(sites, rows):
        cells = [cell.ljust(width) for cell, width in zip(row, widths) if width]
        lines.append(f"{'  '.join(cells)}   {site.frame.source}".rstrip())
        others = [other.stack for other in sites if other is not site]
        lines += [f"    {line}" for line in _stack_lines(site.stack, others)]
    return lines


def _stack_lines(stack: Stack, others: list[Stack]) -> list[str]:
    """What the author's line leads to, and its callers.

    Of a library's frames, only the innermost is shown, and the one where `others` branch off:
    a missing flag belongs in that function.
    """
    lead = stack.index(own_frame(stack))
    folds = not stack[lead].in_library
    shared = (sum(takewhile(bool, map(eq, stack[::-1], other[::-1]))) for other in others)
    kept = {0, *(len(stack) - 1 - count for count in shared)}
    lines = []
    for at in sorted((at for at in kept if 0 <= at < lead), reverse=True):
        between = min(each for each in {*kept, lead} if each > at) - at - 1
        through = f", through {_frames(between)}," if between else ""
        lines.append(f"leads{through} to {stack[at]}   {stack[at].source}".rstrip())
    callers = range(lead + 1, len(stack))
    for hidden, run in groupby(
        callers, lambda at: folds and stack[at].in_library and at not in kept
    ):
        named = [f"{stack[at]} in {stack[at].function}" for at in run]
        lines += [f"called from {each}" for each in ([_frames(len(named))] if hidden else named)]
    return lines


def _frames(count: int) -> str:
    return f"{count} library frame{'s' * (count > 1)}"


def name_cores(cores: Iterable[CoreId]) -> str:
    """Such as "AIC 0 and AIV 0-3, 7"."""
    kinds = []
    for kind, group in groupby(sorted(set(cores)), lambda core: core.kind):
        spans = []
        for _, run in groupby(enumerate(c.number for c in group), lambda at: at[1] - at[0]):
            first, *rest = (number for _, number in run)
            spans.append(f"{first}-{rest[-1]}" if rest else str(first))
        kinds.append(f"{kind} {', '.join(spans if len(spans) <= 12 else [*spans[:12], '...'])}")
    return " and ".join(kinds)


def merge(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each fault, in an order that does not depend on the schedule."""
    groups: dict[Any, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(finding.identity(), []).append(finding)
    return [
        replace(
            same[0],
            cores=tuple(sorted({core for finding in same for core in finding.cores})),
            count=sum(finding.count for finding in same),
            implied=all(finding.implied for finding in same),
        )
        for _, same in sorted(groups.items(), key=lambda item: item[0])
    ]


class Fault(Exception):
    """Raised inside a kernel by an instruction that cannot be carried out.

    From an instruction's planner it becomes a finding and the instruction is skipped. From
    anywhere else it also ends that core's run.
    """

    def __init__(self, kind: str, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.finding = Finding(kind, message, **fields)


class KernelError(Exception):
    """A launch had findings of severity "error". `findings` lists them, warnings included."""

    def __init__(self, findings: list[Finding]) -> None:
        super().__init__(findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.findings))


class KernelWarning(UserWarning):
    """One finding that did not stop a launch: a warning, or under check="warn" also an error."""

    @property
    def finding(self) -> Finding:
        finding: Finding = self.args[0]
        return finding
