"""The compiler's messages. One warning stops a build, and two kinds of error do not."""

import re

from mcore.cpp.toolchain.syntax import enclosed

_HEADLINE = re.compile(r"(?m)^\S.*?: (?:(warning)|(?:fatal |internal compiler )?error): ")
_CONTEXT = re.compile(r"(?m)^(?:In file included from |\S.*: (?:In|At) )")
_DROPPED = re.compile(r": warning: (?=return-statement with a value, in function returning .void.)")
_UNDECLARED = re.compile(r"error: .(\w+). (?:was not declared|does not name a type)")
_ASSERTION = re.compile(r"\{ enum \{ mcore_if_it_builds \};")
_LEAKED = {
    "TWO": 2, "THREE": 3, "FOUR": 4, "FIVE": 5, "SIX": 6, "SEVEN": 7, "EIGHT": 8, "NINE": 9,
    "TWELVE": 12, "SIXTEEN": 16, "THIRTY_TWO": 32, "FORTYEIGHT": 48,
}  # fmt: skip
"""The toolkit's headers define these outside any namespace, and some operators rely on them."""


def mended(unit: str, output: str) -> str:
    """A unit without those causes of the compiler's errors that the toolkit would not have."""
    missing = set(_UNDECLARED.findall(output))
    constants = [f"constexpr unsigned {k} = {n};" for k, n in _LEAKED.items() if k in missing]
    if wanted := [each for each in constants if each not in unit]:
        return unit.replace("\n", f"\n{' '.join(wanted)}\n", 1)
    if spare := [name for name in missing if f"using mcore_spare_{name} " in unit]:
        return re.sub(rf"mcore_spare_(?=(?:{'|'.join(spare)}) )", "", unit)
    return _without_stale_assertions(unit, missing)


def _without_stale_assertions(unit: str, missing: set[str]) -> str:
    """A unit less each `ASSERT` that uses a name which the compiler has not found."""
    for found in reversed(list(_ASSERTION.finditer(unit))):
        start, body = found.start() + 1, enclosed(unit, found.start())
        if not missing.isdisjoint(re.findall(r"\w+", body)):
            lines = "".join(re.findall(r"\n(?:#.*)?", body))
            unit = unit[:start] + lines + unit[start + len(body) :]
    return unit


def without_warnings(output: str) -> str:
    """What the compiler said, less each warning with its notes and what led up to it."""
    kept, at, context = "", 0, ""
    headlines = list(_HEADLINE.finditer(output))
    for found, limit in zip(headlines, [*(each.start() for each in headlines[1:]), len(output)]):
        following = _CONTEXT.search(output, found.end(), limit)
        # The compiler names a function once, before the first of its messages.
        context = output[at : found.start()] or context
        at = following.start() if following else limit
        if not found[1]:
            kept, context = kept + context + output[found.start() : at], ""
    return kept + output[at:] or output


def dropped_code(output: str) -> str:
    """Errors for the expressions that -fpermissive has left out of the program.

    Where a `void` function says `return f();` and `f` has a result, g++ never calls it.
    """
    promoted, count = _DROPPED.subn(": error: ", output)
    return without_warnings(promoted) if count else ""
