"""Printing from a kernel. Lines come out on the host, whole and labelled by core."""

import re
import sys
from typing import Any

from mcore.asc.overloads import plain

__all__ = ["printf"]

_C_ONLY = re.compile(r"%%|%([-+ #0-9.]*)(?:hh|ll|[hlzjt])?([a-zA-Z])")


def printf(desc: str, *params: Any) -> None:
    """Print with C's format directives."""
    pattern = _C_ONLY.sub(
        lambda m: m[0] if not m[2] else f"%{m[1]}{'#x' if m[2] == 'p' else m[2]}", desc
    )
    sys.stdout.write(pattern % tuple(map(plain, params)))
