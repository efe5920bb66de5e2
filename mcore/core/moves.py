"""The arithmetic of a copy, which is only a matter of speed."""

from collections.abc import Callable

from mcore.region import Array, Region


def assign(dst: Array, src: Array) -> None:
    dst[...] = src


def mover(dst: Region, src: Region) -> Callable[[Array, Array], None]:
    """The quickest equivalent of `assign` for views of these regions."""
    return assign
