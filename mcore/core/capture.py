"""Comparing the data of two stores that race, without keeping either.

Each side makes a digest of what it writes to the bytes that the two share, and the host compares
the digests.
"""

from hashlib import sha1
from typing import Any

import numpy as np

from mcore.check.intervals import clip, spread
from mcore.region import Array, Integers, Region

Placed = tuple[Region, int]
"""A store's region and its address."""


class Comparison:
    """One store, and the `others` with which it races."""

    def __init__(self, others: list[Placed]) -> None:
        self._others = others
        self.digests: list[bytes] = []
        """One for each of the others, once the store is made."""

    def store(self, region: Region, address: int, values: Array) -> None:
        """Make the digests of a store that is about to write `values`."""
        known: dict[object, bytes] = {}
        for other, at in self._others:
            if (key := (other.identity(), at)) not in known:
                shared = _shared((region, address), values, (other, at))
                known[key] = sha1(shared, usedforsecurity=False).digest()
            self.digests.append(known[key])

    def stored(self, region: Region, address: int, gm: Any) -> None:
        """`store`, for the stores of SIMT threads, whose values are in GM by now."""
        starts, lengths = region.runs()
        own = starts + address, starts + address + lengths
        for other, at in self._others:
            starts, lengths = other.runs()
            _, start, end = clip(starts + at, starts + at + lengths, own)
            shared = np.frombuffer(gm, np.uint8)[spread(start, end - start)]
            self.digests.append(sha1(b"threads" + shared.tobytes(), usedforsecurity=False).digest())


def _shared(ours: Placed, values: Array, theirs: Placed) -> bytes | memoryview:
    """Our values for the bytes that both write, in an order on which both sides agree."""
    (region, address), (other, at) = ours, theirs
    if region.dense and other.dense:
        image = bytearray(region.hi - region.lo)
        region.store(image, values, -region.lo)
        shift = at - address - region.lo
        return memoryview(image)[max(other.lo + shift, 0) : other.hi + shift]
    if region.strided and region.identity() == other.identity() and address == at:
        return values.tobytes()
    _, common, _ = np.intersect1d(_bytes(*ours), _bytes(*theirs), return_indices=True)
    chosen = values if region.mask is None else values[region.mask]
    return np.frombuffer(chosen.tobytes(), np.uint8)[common].tobytes()


def _bytes(region: Region, address: int) -> Integers:
    """The address of each byte of each element."""
    elements = region.addresses() if region.mask is None else region.addresses()[region.mask]
    return (elements.reshape(-1, 1) + np.arange(region.dtype.itemsize)).ravel() + address
