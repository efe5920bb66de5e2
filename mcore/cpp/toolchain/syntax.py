"""Literals and brackets in C++ text."""

import re
from collections.abc import Iterator

RAW_STRING = r'R"(?P<fence>[^\s()"]{0,16})\((?s:.*?)\)(?P=fence)"'
LITERAL = rf"""{RAW_STRING}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_CLOSERS = {"(": ")", "{": "}", "<": ">", "[": "]"}


def in_code(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """The matches that start outside literals. Only their own lines are searched for those."""
    raw, literal = [found.span() for found in re.finditer(RAW_STRING, text)], re.compile(LITERAL)
    for found in pattern.finditer(text):
        at = found.start()
        line = text.rfind("\n", 0, at + 1) + 1, text.find("\n", at) % (len(text) + 1)
        spans = raw + [each.span() for each in literal.finditer(text, *line)]
        if not any(start < at < end for start, end in spans):
            yield found


def macro_lines(preprocessed: str) -> Iterator[re.Match[str]]:
    """The #define and #undef lines, each with the line break before it. Group 1 is the name."""
    return in_code(re.compile(r"\n#(?:define|undef) (\w+).*"), preprocessed)


def enclosed(text: str, start: int) -> str:
    """What lies between the bracket at `start` and its partner."""
    opener, depth = text[start], 0
    for found in re.compile(rf"{LITERAL}|[{opener}{_CLOSERS[opener]}]").finditer(text, start):
        depth += (found[0] == opener) - (found[0] == _CLOSERS[opener])
        if not depth:
            return text[start + 1 : found.start()]
    return text[start + 1 :]


def collapsed(text: str, openers: str, into: str = "") -> str:
    """`text` with `into` in place of each pair of these brackets and all that it holds."""
    pairs = [(re.escape(opener), re.escape(_CLOSERS[opener])) for opener in openers]
    innermost, count = "|".join(f"{a}[^{a}{b}]*{b}" for a, b in pairs), 1
    while count:
        text, count = re.subn(innermost, into, text)
    return text
