"""What the tilers take and give."""

from collections.abc import Sequence
from typing import NamedTuple

Shape = Sequence[int]


class MaxMin(NamedTuple):
    """Bytes of buffer: past `most` a routine is no quicker, and below `least` it may fail."""

    most: int
    least: int


class Factor(NamedTuple):
    """A routine is quickest with so many copies of its source, and `extra` bytes."""

    copies: int
    extra: int


def down(count: int, multiple: int) -> int:
    return count - count % multiple


def exactly(nbytes: int) -> MaxMin:
    return MaxMin(nbytes, nbytes)
