"""The compiler's warnings: one of them stops a build, and the rest are never shown."""

import re

_HEADLINE = re.compile(r"(?m)^\S.*?: (?:(warning)|(?:fatal |internal compiler )?error): ")
_CONTEXT = re.compile(r"(?m)^(?:In file included from |\S.*: (?:In|At) )")
_DROPPED = re.compile(r": warning: (?=return-statement with a value, in function returning .void.)")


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
