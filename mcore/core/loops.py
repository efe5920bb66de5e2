"""Whether a load of GM is part of a busy wait, as the kernel's source shows.

A wait that succeeds at once leaves the same trace as a load that lacks its barrier, so only the
source tells them apart. Blocks are found by indentation, which serves Python and C++ alike.
"""

import linecache
import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import takewhile

from mcore.findings import Frame, Stack

_LOOP = r"(?:\}\s*)?(while|do|for)\b"
_FUNCTION = r"def\b|.*\b__aicore__\b"
_ENDLESS_FOR = r"for\s*\([^;]*;[^;]*;\s*\)"
_STEP = r"(?:^|;)\s*(?:(?:\+\+|--)([\w.]+)|([\w.]+)\s*(?:\+\+|--|[-+]=|=\s*\2\s*[-+]))"
_EXIT = r"\b(break|return)\b"
_INVALIDATE = r"data_cache_clean_and_invalid|DataCacheCleanAndInvalid|dcci"
_COPY = r"\b(?:data_copy|data_copy_pad|DataCopy|DataCopyPad)\s*\("
_SCALAR_READ = r"get_value|GetValue"
_NEARBY = 20
_COMMENT = r"\s*(#|//).*"


class Waiting(IntEnum):
    NO = 0
    IF_FRESH = 1
    """It is in a loop that may wait, and polls whenever it does not come from the cache."""
    STALE = 2
    """It is the test of a loop that has no invalidate, and on the chip would never see a change."""
    YES = 3


def waiting(stack: Stack) -> Waiting:
    return max(map(_waiting, stack))


def copy_polls(frame: Frame) -> bool:
    """Whether a copy is the only one in a loop that counts nothing and tests what was copied."""
    lines, at = linecache.getlines(frame.file), frame.line - 1
    nearby = "".join(lines[max(at - _NEARBY, 0) : at + _NEARBY])
    if at >= len(lines) or not ("while" in nearby or ";;" in nearby):
        return False
    for start in _enclosing(lines, at):
        if re.match(_LOOP, _code(lines[start])):
            text = ";".join(map(_code, [lines[start], *_body(lines, start)]))
            endless = not text.startswith("for") or re.match(_ENDLESS_FOR, text)
            alone = len(re.findall(_COPY, text)) == 1 and not re.search(_STEP, text)
            return bool(endless and alone and re.search(_SCALAR_READ, text))
    return False


def _waiting(frame: Frame) -> Waiting:
    lines, at = linecache.getlines(frame.file), frame.line - 1
    if not 0 <= at < len(lines):
        return Waiting.IF_FRESH
    result = Waiting.NO
    for start in _enclosing(lines, at):
        if _may_wait(lines, start):
            body = "".join(map(_code, _body(lines, start)))
            is_test = start == at and re.search(r"\bwhile\b", lines[at])
            # Any call in the body may be the invalidate. A `do` loop's body lies above its test.
            calls = "(" in body or _code(lines[start]).startswith("}")
            if (is_test and calls) or re.search(_INVALIDATE, lines[start] + body):
                return Waiting.YES
            result = max(result, Waiting.STALE if is_test else Waiting.IF_FRESH)
    # The load that gives a loop's test its first value stands just before the loop.
    if name := re.search(r"(\w+)\s*=[^=]", lines[at]):
        for start in range(at + 1, min(at + 4, len(lines))):
            if re.match(rf"\s*while\b.*\b{name[1]}\b", lines[start]) and _may_wait(lines, start):
                body = "".join(_body(lines, start))
                if re.search(rf"\b{name[1]}\s*=[^=]", body):
                    return Waiting.YES
    return result


def _code(line: str) -> str:
    return re.sub(_COMMENT, "", line).strip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _enclosing(lines: list[str], at: int) -> Iterator[int]:
    """The line itself, and the first line of each block around it within its function."""
    depth = _indent(lines[at]) + 1
    for start in range(at, -1, -1):
        code = _code(lines[start])
        # These continue a header that begins further up at the same depth.
        if start < at and (not code or code[0] in "{)"):
            continue
        if _indent(lines[start]) < depth:
            yield start
            depth = _indent(lines[start])
            if not depth or re.match(_FUNCTION, code):
                return


def _body(lines: list[str], start: int) -> list[str]:
    depth = _indent(lines[start])
    rest = (lines[at] for at in range(start + 1, len(lines)) if _code(lines[at]))
    return list(takewhile(lambda line: _indent(line) > depth or line.lstrip()[0] in "{)", rest))


def _may_wait(lines: list[str], start: int) -> bool:
    """Whether a loop starts here that does more than count to a limit."""
    header = _code(lines[start])
    loop = re.match(_LOOP, header)
    if not loop:
        return False
    body = _body(lines, start)
    if any(re.search(_EXIT, _code(line)) for line in [header, *body]):
        return True
    if loop[1] == "for":
        return bool(re.match(_ENDLESS_FOR, header))
    if re.search(r"\band\b|&&", header):
        return True
    depth = min((_indent(line) for line in body if line.lstrip()[0] not in "{)"), default=0)
    always = ";".join(_code(line) for line in body if _indent(line) == depth)
    counters = {before or after for before, after in re.findall(_STEP, always)}
    counters -= set(re.findall(r"([\w.]+)\s*=\s*0\b", always))
    return counters.isdisjoint(re.findall(r"[\w.]+", header))
