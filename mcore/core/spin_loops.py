"""Whether a load of GM is part of a busy wait, as the kernel's source shows.

A wait that succeeds at once leaves the same trace as a load that lacks its barrier, so only the
source tells them apart. Blocks are found by indentation, which serves Python and C++ alike.
"""

import linecache
import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice, takewhile

from mcore.core.spin_loops_bytecode import outline_of
from mcore.findings import Frame, Stack

_LOOP = r"(?:\}\s*)?(while|do|for)\b"
_FUNCTION = r"def\b|.*\b__aicore__\b"
_ENDLESS = r"(?:\}\s*)?(?:while|do)\b|for\s*\([^;]*;[^;]*;\s*\)"
_ONCE = r"while\s*\(\s*(?:0|false)\s*\)"
_STEP = r"(?:^|;)\s*(?:(?:\+\+|--)([\w.]+)|([\w.]+)\s*(?:\+\+|--|[-+]=|=\s*\2\s*[-+]))"
_ASSIGNMENT = r"(\w+)\s*:?=[^=]"
_CHANGE = r"\+\+|--|(?<![=!<>])=(?!=)|<<=|>>="
_CALL = r"\b(?!(?:while|if|elif|for|not|and|or|return|int|bool)\b)(\w+)\s*(?:<[^()]*>)?\s*\("
_EXIT = r"\b(break|return)\b"
_INVALIDATE = r"(?i)invalid|dcci|flush|refresh"
_COPY = r"\b(?:data_copy|data_copy_pad|DataCopy|DataCopyPad)\s*\("
_SCALAR_READ = r"get_value|GetValue"
_COMMENT = r"\s*(#|//).*"
_NEARBY = 20


class Waiting(IntEnum):
    NO = 0
    IF_FRESH = 1
    """It is in a loop that may wait, and polls whenever it does not come from the cache."""
    STALE_UNLESS_FRESH = 2
    """A loop does nothing but call it, so it must come with its own invalidate."""
    STALE = 3
    """A loop does nothing but repeat it, and on the chip would never see a change."""
    YES = 4


def waiting(stack: Stack) -> Waiting:
    return max(map(_waiting, stack))


def copy_polls(frame: Frame) -> bool:
    """Whether a copy is the only one in a loop that stays in place and tests what was copied."""
    lines, at = linecache.getlines(frame.file), frame.line - 1
    if not 0 <= at < len(lines):
        outline = outline_of(frame)
        return frame.line in outline.while_lines and "get_value" in outline.names
    nearby = "".join(lines[max(at - _NEARBY, 0) : at + _NEARBY])
    if not ("while" in nearby or ";;" in nearby):
        return False
    loop = next(_loops_around(lines, at), None)
    if not loop or not re.match(_ENDLESS, loop.header) or not loop.may_wait:
        return False
    subscripts = re.findall(r"\[.*?\]|\bSetGlobalBuffer.*|\bset_global_buffer.*", loop.text)
    moves = loop.counters & _words(" ".join([_code(lines[at]), *subscripts]))
    alone = len(re.findall(_COPY, loop.text)) == 1
    return bool(alone and not moves and re.search(_SCALAR_READ, loop.text))


def _waiting(frame: Frame) -> Waiting:
    lines, at = linecache.getlines(frame.file), frame.line - 1
    if not 0 <= at < len(lines):
        outline = outline_of(frame)
        if outline.while_lines and re.search(_INVALIDATE, " ".join(outline.names)):
            return Waiting.YES
        return Waiting.IF_FRESH if outline.loops else Waiting.NO
    if _primes_a_wait(lines, at):
        return Waiting.YES
    loops = [loop for loop in _loops_around(lines, at) if loop.may_wait]
    return max([loop.waiting(at) for loop in loops], default=Waiting.NO)


def _primes_a_wait(lines: list[str], at: int) -> bool:
    """Whether the line gives its first value to the test of a loop that closely follows."""
    name = re.search(_ASSIGNMENT, _code(lines[at]))
    if not name:
        return False
    following = (n for n in range(at + 1, min(at + _NEARBY, len(lines))) if _code(lines[n]))
    start = next((n for n in following if name[1] in _words(_code(lines[n]))), None)
    if start is None or not _code(lines[start]).startswith("while"):
        return False
    loop = _Loop(lines, start)
    assigned = name[1] in re.findall(_ASSIGNMENT, "\n".join(loop.body))
    return assigned and loop.may_wait and bool(re.search(_CALL, loop.text))


class _Loop:
    def __init__(self, lines: list[str], start: int) -> None:
        self._lines, self._start = lines, start
        self.header = _code(lines[start])
        block = _block(lines, start)
        if re.match(r"do\b", self.header):
            after = islice(_code_after(lines, start), len(block), len(block) + 2)
            tests = [line[line.index("while") :] for line in map(_code, after) if "while" in line]
            self.header = tests[0] if tests else self.header
        self.body = [_code(line) for line in block]
        self.text = "\n".join([self.header, *self.body])
        depth = min((_indent(line) for line in block if line.lstrip()[0] not in "{)"), default=0)
        always = ";".join(_code(line) for line in block if _indent(line) == depth)
        self.counters = {before or after for before, after in re.findall(_STEP, always)}
        """The variables that every turn steps, and none sets back to zero."""
        self.counters -= set(re.findall(r"([\w.]+)\s*=\s*0\b", always))

    @property
    def may_wait(self) -> bool:
        """Whether it does more than count to a limit."""
        if re.match(_ONCE, self.header):
            return False
        if re.search(_EXIT, self.text):
            return True
        if not re.match(_ENDLESS, self.header):
            return False
        several_tests = re.search(r"\band\b|&&", self.header)
        return bool(several_tests) or not self.counters & _words(self.header)

    def waiting(self, at: int) -> Waiting:
        """What it makes of a load on one of its lines."""
        own = _code(self._lines[at])
        calls = set(re.findall(_CALL, self.text))
        others = {name for name in calls if not re.fullmatch(_SCALAR_READ, name)}
        if any(self._invalidates(name) for name in others):
            return Waiting.YES
        is_test = at == self._start and "while" in _words(own)
        # Any call in the body may be the invalidate. A `do` loop's body lies above its test.
        if is_test and (own.startswith("}") or re.search(_CALL, "\n".join(self.body))):
            return Waiting.YES
        if not self._is_idle(own):
            return Waiting.IF_FRESH
        if not others:
            return Waiting.STALE
        return Waiting.STALE_UNLESS_FRESH if is_test else Waiting.IF_FRESH

    def _invalidates(self, function: str) -> bool:
        """Whether its name says so, or its definition in the same file does."""
        head = re.compile(rf"\s*(?:def\s+|.*\b(?:__aicore__|inline|void)\b.*\b){function}\s*\(")
        texts = [function]
        for start, line in enumerate(self._lines):
            if function in line and head.match(line):
                texts += re.findall(
                    _CALL, "\n".join(map(_code, [line, *_block(self._lines, start)]))
                )
        return bool(re.search(_INVALIDATE, " ".join(texts)))

    def _is_idle(self, own: str) -> bool:
        """Whether it changes nothing but what the line `own` loads, and unused counts."""
        if not re.match(_ENDLESS, self.header):
            return False
        for line in self.header, *self.body:
            changes = len(re.findall(_CHANGE, line))
            if step := re.fullmatch(rf"{_STEP}\s*\d*;?", line):
                name = re.escape(step[1] or step[2])
                changes = len(re.findall(rf"\b{name}\b", self.text.replace(line, "")))
            elif line == own and (name_of := re.search(_ASSIGNMENT, line)):
                changes -= len(re.findall(rf"\b{name_of[1]}\b", line)) == 1
            if changes:
                return False
        return True


def _loops_around(lines: list[str], at: int) -> Iterator[_Loop]:
    """The loops that start on the line or hold it, within its function, innermost first."""
    depth = _indent(lines[at]) + 1
    for start in range(at, -1, -1):
        code = _code(lines[start])
        # These continue a header that begins further up at the same depth.
        if start < at and (not code or code[0] in "{)"):
            continue
        if _indent(lines[start]) < depth:
            if re.match(_LOOP, code):
                yield _Loop(lines, start)
            depth = _indent(lines[start])
            if not depth or re.match(_FUNCTION, code):
                return


def _block(lines: list[str], start: int) -> list[str]:
    depth = _indent(lines[start])
    rest = _code_after(lines, start)
    return list(takewhile(lambda line: _indent(line) > depth or line.lstrip()[0] in "{)", rest))


def _code_after(lines: list[str], start: int) -> Iterator[str]:
    return (lines[at] for at in range(start + 1, len(lines)) if _code(lines[at]))


def _code(line: str) -> str:
    return re.sub(_COMMENT, "", line).strip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _words(code: str) -> set[str]:
    return set(re.findall(r"[\w.]+", code))
