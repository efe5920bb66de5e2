"""Rewriting `kernel<<<blocks, ...>>>(arguments)`, for which g++ has no syntax."""

import re

from mcore.cpp.toolchain.syntax import LITERAL, collapsed, enclosed, in_code

_LAUNCH = re.compile(r"<<<(?<!operator<<<)(?P<grid>[^;{}]*?)>>>(?=(?P<gap>\s*)\()")


def rewritten(text: str) -> str:
    """`text` with a call of `launcher` of mcore/entry.h for each launch, on the same lines."""
    for launch in reversed(list(in_code(_LAUNCH, text))):
        start = _callee_start(text, launch.start())
        callee, grid = text[start : launch.start()], launch["grid"]
        name = re.findall(r"\w+", callee.partition("<")[0])[-1]
        one_line = re.sub(r"\n(?:#.*)?", " ", callee)
        function = f"[=](::mcore::Launched, auto&&... mcore_args) {{ {callee}(mcore_args...); }}"
        found = f"mcore_find({one_line})"
        find = f"[&](auto mcore_find) -> decltype({found}) {{ return {found}; }}"
        call = f'::mcore::launcher("{name}", {function}, {find}, {grid})'
        if _has_bare_braces(enclosed(text, launch.end("gap"))):
            call = f"::mcore::typed_as({one_line}, {call})"
        text = text[:start] + call + text[launch.end() :]
    return text


def _callee_start(text: str, end: int) -> int:
    """Where the name and template arguments that end at `end` begin."""
    at, depth = end, 0
    while text[at - 1].isspace() or text[at - 1] == ">" or (depth and at > 1):
        at -= 1
        depth += (text[at] == ">") - (text[at] == "<")
    while text[at - 1].isalnum() or text[at - 1] == "_" or text[at - 2 : at] == "::":
        at -= 2 if text[at - 1] == ":" else 1
    return at


def _has_bare_braces(arguments: str) -> bool:
    """Whether an argument is like `{8, 2}`, which has no type until it meets its parameter."""
    plain = collapsed(re.sub(rf"(?m)^#.*|{LITERAL}", "", arguments), "(")
    return any(argument.strip() == "@" for argument in collapsed(plain, "{", "@").split(","))
