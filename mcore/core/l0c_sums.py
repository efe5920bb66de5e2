"""The sums in L0C that `mmad` may still add to.

BLAS cannot write fractals, and cutting a product into them takes a quarter as long as making it. So
a sum is kept as a plain matrix, and its bytes in L0C are out of date until `settle` writes them.
`issue` does that for every instruction on L0C but those that declare `opens_sum`. No result depends
on when it happens.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numkong
import numpy as np

from mcore.numerics.fractals import SIDE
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


class OpenSums(dict[object, Sum]):
    """The open sums of one core. No two of them overlap."""

    def settle(self, lo: int, hi: int) -> None:
        """Write to L0C, and close, every open sum that overlaps these bytes."""
        for key, each in list(self.items()):
            if each.region.lo < hi and lo < each.region.hi:
                each.c[...] = each.in_fractals
                del self[key]

    def multiplier(
        self, regions: Sequence[Region], product_of: Callable[..., Array], factors: int
    ) -> Callable[..., None]:
        """The `op` that opens a sum of A times B and any start value, or adds to an open one.

        `regions` are those of C, of the `factors` operands that `product_of` takes, and of the
        start value, which may be C again.
        """
        target, whole = regions[0], regions[0].dtype.kind == "i"
        add = numkong.add if whole else np.add  # numkong's integers saturate, as the cube's do.
        key, accumulates = (target.offset, target.shape, whole), regions[-1] is target

        def multiply(c: Array, *reads: Array) -> None:
            product = product_of(*reads[:factors])
            total = self.get(key) if accumulates else None
            if total is None:
                self.settle(target.lo, target.hi)
                total = self[key] = Sum(product.copy("K"), target, c)
                if len(reads) == factors:
                    return
                total.in_fractals[...] = reads[factors]
            add(total.matrix, product, out=total.matrix)

        return multiply
