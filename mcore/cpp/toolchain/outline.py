"""The brackets and scopes of preprocessed C++, and edits that keep every line where it was."""

import re
from bisect import bisect_left
from typing import NamedTuple

from mcore.cpp.toolchain.syntax import LITERAL, RAW_STRING

_MARKER = re.compile(r'(?m)^# \d+ "(.*)"(.*)')
_NOT_CODE = re.compile(rf"(?m)^#.*|\b\d\w*'[\w']*|{LITERAL}")
_BRACKET = re.compile(r"[(){};]")
_ANGLE = re.compile(r"->|<<|[<>]=|[<>(]")
_NAMESPACE = re.compile(r"\bnamespace\b|\bextern\s+0\s*$")
_ACCESS = re.compile(r"\s*(?:(?:public|private|protected)\s*:\s*)*")


class Span(NamedTuple):
    start: int
    end: int


class Outline:
    """Patterns are matched against `code`, and their positions hold for the text too."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.files, system = _files(text)
        """Each stretch of the text, with the name of the file that it comes from."""
        self.code = "".join(
            " " * (end - start) if file in system else _NOT_CODE.sub(_blank, text[start:end])
            for file, (start, end) in self.files
        )
        """The text without system headers and directives, and with a 0 for each literal."""
        self.partner: dict[int, int] = {}
        """The other end of each round or curly bracket."""
        self._edits: list[tuple[int, int, str]] = []
        self._stops, self._inside = [-1], [-1]
        opened = [-1]
        for found in _BRACKET.finditer(self.code):
            at = found.start()
            if found[0] in "({":
                opened.append(at)
            elif found[0] != ";" and len(opened) > 1:
                self.partner[at] = start = opened.pop()
                self.partner[start] = at
            self._stops.append(at)
            self._inside.append(opened[-1])
        self.partner |= dict.fromkeys(opened[1:], len(self.code) - 1)  # The compiler will object.

    def enclosing(self, at: int) -> int:
        """The innermost round or curly bracket that is open there, or -1."""
        return self._inside[bisect_left(self._stops, at) - 1]

    def statement(self, at: int) -> int:
        """Where the declaration or statement starts that has reached `at`."""
        index = bisect_left(self._stops, at) - 1
        while index and self.code[stop := self._stops[index]] in "()":
            index = bisect_left(self._stops, min(stop, self.partner.get(stop, stop))) - 1
        found = _ACCESS.match(self.code, self._stops[index] + 1)
        return found.end() if found else at

    def in_namespace(self, at: int) -> bool:
        """Whether it is outside all classes and functions."""
        brace = self.enclosing(at)
        return brace < 0 or bool(_NAMESPACE.search(self.code[self.statement(brace) : brace]))

    def angle_end(self, start: int) -> int:
        """The `>` of the template's `<` at `start`."""
        at, depth = start, 0
        while found := _ANGLE.search(self.code, at):
            depth += (found[0] == "<") - (found[0] == ">")
            if not depth:
                return found.start()
            at = self.partner.get(found.start(), found.end() - 1) + 1
        return len(self.code)

    def items(self, start: int, end: int) -> list[Span]:
        """The comma-separated items between the brackets at `start` and `end`."""
        cuts, at = [start], start + 1
        while found := re.compile(r"[,<({]").search(self.code, at, end):
            at = found.start()
            if found[0] == ",":
                cuts.append(at)
            at = (self.angle_end(at) if found[0] == "<" else self.partner.get(at, at)) + 1
        spans = [Span(a + 1, b) for a, b in zip(cuts, [*cuts[1:], end])]
        return [each for each in spans if self.words(*each)]

    def words(self, start: int, end: int) -> str:
        """That part of the text, on one line."""
        return " ".join(re.sub(r"(?m)^#.*", "", self.text[start:end]).split())

    def replace(self, start: int, end: int, text: str = "") -> None:
        """Line breaks and directives stay. An edit that starts inside an earlier one is dropped."""
        kept = re.findall(r"\n(?:#.*)?", self.text[start:end])
        self._edits.append((start, end, text + "".join(kept)))

    def insert(self, at: int, text: str) -> None:
        self.replace(at, at, text)

    def edited(self) -> str:
        at, pieces = 0, list[str]()
        # Of those that start together, insertions come first, and then the longest.
        ordered = sorted(self._edits, key=lambda edit: (edit[0], edit[0] < edit[1], -edit[1]))
        for start, end, text in ordered:
            if start >= at:
                pieces += self.text[at:start], text
                at = end
        return "".join([*pieces, self.text[at:]])


def _files(text: str) -> tuple[list[tuple[str, Span]], set[str]]:
    """The stretches between line markers, and the names of the system headers."""
    raw = [range(*found.span()) for found in re.finditer(RAW_STRING, text)]
    markers = [m for m in _MARKER.finditer(text) if not any(m.start() in each for each in raw)]
    system = {marker[1] for marker in markers if marker[2].startswith(" 1 3")}
    starts = [0, *(marker.start() for marker in markers)]
    files = ["", *(marker[1] for marker in markers)]
    return list(zip(files, map(Span, starts, [*starts[1:], len(text)]))), system


def _blank(found: re.Match[str]) -> str:
    return ("" if found[0][0] == "#" else "0").ljust(len(found[0]))
