"""The bytes of UB that steps touch, as few regions."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcore.asc.adv.steps.storage import Extent, Home
from mcore.asc.adv.steps.values import Value
from mcore.region import Array, Region

_BYTE = np.dtype(np.uint8)


class Access(NamedTuple):
    """A placed value. Equal views are equal."""

    home: Home | None
    lo: int
    hi: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    dense: bool

    def view(self, buffer: Any, dtype: np.dtype[Any] | None = None, shift: int = 0) -> Array:
        """In a buffer with a byte for each address. A narrower type gives each element's start."""
        return np.ndarray(self.shape, dtype or self.dtype, buffer, self.lo + shift, self.strides)

    def meets(self, other: "Access | Extent") -> bool:
        return self.lo < other.hi and other.lo < self.hi


def access_of(value: Value) -> Access:
    layout, lo = value.layout, value.storage.address + value.offset
    shape, strides, dense = layout.shape, layout.strides, layout.flags.c_contiguous
    nbytes = layout.nbytes
    if not dense:
        nbytes = layout.itemsize + sum([(n - 1) * stride for n, stride in zip(shape, strides)])
    return Access(value.storage.home, lo, lo + nbytes, shape, strides, layout.dtype, dense)


def merged(spans: Iterable[Access | Extent]) -> list[tuple[int, int]]:
    """The separate intervals that these span together."""
    runs: list[tuple[int, int]] = []
    for lo, hi in sorted([(each.lo, each.hi) for each in spans]):
        if runs and lo <= runs[-1][1]:
            runs[-1] = runs[-1][0], max(hi, runs[-1][1])
        else:
            runs.append((lo, hi))
    return runs


def _region(home: Home, lo: int, shape: Sequence[int], strides: Any, dtype: Any) -> Region:
    # Only the tensor's own address must be aligned, wherever the region starts.
    align = 1 if (lo - home.address) % home.align else home.align
    return Region("UB", lo, shape, strides, dtype, align=align, owner=home.owner, mark=home.mark)


def regions(accesses: Iterable[Access]) -> list[Region]:
    """Regions for all that lie in UB. Neighbours of one tensor and type become one."""
    groups: dict[tuple[Home, np.dtype[Any]], list[Access]] = {}
    for access in dict.fromkeys(accesses):
        if access.home:
            groups.setdefault((access.home, access.dtype), []).append(access)
    found = []
    for (home, dtype), group in groups.items():
        runs = merged(each for each in group if each.dense)
        found += [_region(home, lo, [(hi - lo) // dtype.itemsize], None, dtype) for lo, hi in runs]
        for each in group:
            if not any(lo <= each.lo and each.hi <= hi for lo, hi in runs):
                shape = [n if stride else 1 for n, stride in zip(each.shape, each.strides)]
                found.append(_region(home, each.lo, shape, each.strides, dtype))
    return found


def without(extents: Sequence[Extent], kept: Sequence[Region]) -> list[Region]:
    """Regions for the bytes of `extents` that lie outside the bounds of `kept`."""
    found = []
    for home in dict.fromkeys(each.home for each in extents if each.home):
        runs = merged(each for each in extents if each.home is home)
        for hole in kept:
            cut = [((lo, min(hi, hole.lo)), (max(lo, hole.hi), hi)) for lo, hi in runs]
            runs = [(lo, hi) for halves in cut for lo, hi in halves if lo < hi]
        found += [_region(home, lo, [hi - lo], None, _BYTE) for lo, hi in runs]
    return found
