"""Literals and brackets in C++ text."""

import re

RAW_STRING = r'R"(?P<fence>[^\s()"]{0,16})\((?s:.*?)\)(?P=fence)"'
LITERAL = rf"""{RAW_STRING}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_CLOSERS = {"(": ")", "{": "}", "<": ">", "[": "]"}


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
