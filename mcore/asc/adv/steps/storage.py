"""Where the values of a routine lie."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from mcore.chip import BLOCK
from mcore.core.memory import Allocation
from mcore.findings import Fault
from mcore.operands.spans import Span
from mcore.region import Array

SPILL_START = 1 << 20
"""Routines see one range of addresses: UB from 0, and from here the spill space.

That stands for the registers, in which the 950 keeps intermediate values and both chips keep
predicates. It also takes a value for which the library's part of the buffer has no room.
"""
SPACE_BYTES = 16 << 20

spill = mmap.mmap(-1, SPACE_BYTES, mmap.MAP_PRIVATE)
_ORIGIN = np.frombuffer(spill, np.uint8).ctypes.data


class Home:
    """A tensor that a routine is given, under the name of its parameter."""

    def __init__(self, name: str, address: int, owner: Allocation, mark: int = 0) -> None:
        self.name, self.address, self.owner, self.mark = name, address, owner, mark
        self.align = BLOCK
        self.is_temp = False
        self.at_risk = False
        """Whether overwriting it early changes the result only for some data."""


def sizes_of(span: Span) -> tuple[int, int]:
    """The bytes that a tensor says it has, and those that it can use if it does not say."""
    return span.nbytes, span.nbytes or max(span.allocation.end - span.address, 0)


class Extent(NamedTuple):
    """Bytes of UB."""

    home: Home | None
    lo: int
    hi: int


class Area:
    """The bytes in which the library keeps intermediate values, in the order of their use."""

    def __init__(self, extents: list[Extent], last_resort: Extent | None = None) -> None:
        self.extents = extents
        self.last_resort = last_resort
        """A destination, which takes values too once no step has to read an operand any more."""


class Storage:
    """The bytes of an operand, or of an intermediate value, which has no address until placed."""

    __slots__ = ("address", "area", "home", "intermediate", "nbytes")

    def __init__(self, home: Home | None, nbytes: int = 0, area: Area | None = None) -> None:
        self.home, self.nbytes, self.area = home, nbytes, area
        self.intermediate = home is None
        self.address = home.address if home else -1


def layout_of(
    shape: tuple[int, ...], dtype: np.dtype[Any], strides: Any = None, at: int = 0
) -> Array:
    """An array that only serves to work out the offsets and strides of views, as numpy does."""
    try:
        return np.ndarray(shape, dtype, spill, at, strides)
    except (TypeError, ValueError):
        message = f"an operand of shape {shape} is negative, or far more than UB holds"
        raise Fault("out-of-bounds", message) from None


def offset_of(layout: Array) -> int:
    offset: int = layout.__array_interface__["data"][0] - _ORIGIN
    assert 0 <= offset <= SPACE_BYTES, "numpy made a copy of what has to be a view"
    return offset
