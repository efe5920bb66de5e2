"""The built-in functions of the 910B's compiler, which C++ code calls below the basic API.

Each is a row of `table.FORMS`. It takes its fields apart and hands them to the planner that the
basic API uses too. C++ calls form 0 of `vadd` as the attribute `vadd_0` of this package.
"""

from collections.abc import Callable
from typing import Any

from mcore.isa.intrinsics import copies, cube, cube_950, moves, scalar, vector
from mcore.isa.intrinsics.table import FORMS

__all__ = ["FORMS", "copies", "cube", "cube_950", "moves", "scalar", "vector"]


def __getattr__(attribute: str) -> Callable[..., Any]:
    name, _, index = attribute.rpartition("_")
    if name not in FORMS:
        raise AttributeError(attribute)
    made: Callable[..., Any] = globals().setdefault(attribute, FORMS[name][int(index)].callable())
    return made
