"""The source files of a page: highlighted, with time, stalls, findings and coverage by line."""

import linecache
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from mcore.findings import Finding, read_source
from mcore.runtime.coverage import Coverage
from mcore.timing.profile import Profile

_HIGHLIGHTED_LINES = 4000
"""Of all files together. Highlighting so many takes about half a second, so the rest stay plain."""
_LISTED_LINES = 15_000
_CONTEXT = 2


@dataclass
class Notes:
    """What is known of one line."""

    time_us: float = 0.0
    """On the critical path, with all that the line calls."""
    stall_us: float = 0.0
    """What the launches would save without the line's barrier, flag or wait."""
    severity: str = ""


@dataclass
class File:
    path: str
    number: int
    colours: bool
    notes: dict[int, Notes] = field(default_factory=lambda: defaultdict(Notes))
    listed: bool = False

    @cached_property
    def text(self) -> list[str]:
        lines = linecache.getlines(self.path) or read_source(self.path)
        return [line.rstrip("\r\n") for line in lines]

    @cached_property
    def lines(self) -> list[Markup]:
        if not self.colours:
            return [*map(escape, self.text)]
        lexer = get_lexer_by_name("python" if self.path.endswith(".py") else "cpp", stripnl=False)
        html = highlight("\n".join([*self.text, ""]), lexer, HtmlFormatter(nowrap=True))
        return [*map(Markup, html.split("\n")[: len(self.text)])]

    def around(self, line: int) -> Iterator[tuple[int, Markup]]:
        first = max(line - _CONTEXT, 1)
        return enumerate(self.lines[first - 1 : line + _CONTEXT], first)


class Sources:
    """Files get their numbers, and their share of the limits, in the order of first mention."""

    def __init__(self, coverage: Coverage | None) -> None:
        self.coverage = coverage or Coverage()
        self.time_us = 0.0
        self._files: dict[str, File] = {}
        self._lines = 0

    def __getitem__(self, path: str) -> File:
        if path not in self._files:
            file = self._files[path] = File(path, len(self._files), colours=False)
            file.listed = 0 < len(file.text) <= _LISTED_LINES - self._lines
            self._lines += len(file.text) * file.listed
            file.colours = file.listed and self._lines <= _HIGHLIGHTED_LINES
        return self._files[path]

    def anchor(self, path: str, line: int) -> str:
        """The id of a line in the listing, if it is there."""
        file = self[path]
        return f"L{file.number}-{line}" if file.listed and 0 < line <= len(file.text) else ""

    def listed(self) -> list[File]:
        for path, _ in sorted(self.coverage.lines):
            self[path]
        return [file for file in self._files.values() if file.listed]

    def reach(self, path: str, line: int) -> str:
        if (path, line) in self.coverage.reached:
            return "reached"
        return "missed" if (path, line) in self.coverage.lines else ""

    def add_finding(self, finding: Finding) -> None:
        for site in finding.sites:
            notes = self[site.file].notes[site.line]
            notes.severity = "error" if notes.severity == "error" else finding.severity

    def add_profile(self, profile: Profile, repeats: int) -> None:
        self.time_us += profile.time_us * repeats
        for site, time in profile.critical_path:
            for path, line in {frame[:2] for frame in site.stack if not frame.in_library}:
                self[path].notes[line].time_us += time * repeats
        for stall in profile.stalls:
            for path, line in {(site.file, site.line) for site in stall.sites}:
                notes = self[path].notes[line]
                notes.stall_us = max(notes.stall_us, (stall.saving_us or 0) * repeats)


def style() -> Markup:
    """Pygments' rules for the classes in `File.lines`."""
    rules = HtmlFormatter(style="friendly").get_token_style_defs("code")  # type: ignore[no-untyped-call]
    return Markup("\n".join(rule for rule in rules if not rule.startswith("code .err")))
