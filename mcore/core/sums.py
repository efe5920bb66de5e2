"""The sums in L0C that `mmad` may still add to.

BLAS cannot write fractals, and cutting a product into them takes a quarter as long as making it. So
a sum is kept as a plain matrix, and its bytes in L0C are out of date until `settle` writes them.
Whatever else reads or writes L0C must call that first. No result depends on when it is called.
"""

from typing import NamedTuple

from mcore.core.core import running
from mcore.core.fractals import SIDE
from mcore.region import Array, Region


class Sum(NamedTuple):
    matrix: Array
    region: Region
    c: Array
    """The region's view, with the axes (group of columns, row, column)."""

    @property
    def in_fractals(self) -> Array:
        """A view of the matrix with the axes of `c`."""
        return self.matrix.reshape(len(self.matrix), -1, SIDE).swapaxes(0, 1)


def open_sums() -> dict[object, Sum]:
    """Those of the running block. No two of them overlap."""
    sums: dict[object, Sum] = running.core.state.setdefault(Sum, {})
    return sums


def settle(lo: int, hi: int) -> None:
    """Bring those bytes of L0C up to date."""
    sums = open_sums()
    for key, each in list(sums.items()):
        if each.region.lo < hi and lo < each.region.hi:
            each.c[...] = each.in_fractals
            del sums[key]
