"""The bytes that the cores of a block have written to one another's buffers, on their way there."""

import mmap
from typing import Any

import numpy as np

from mcore.region import Array, Region


class Inboxes:
    """For each core, an image of its shared buffer, and a mark for each byte that has been sent.

    A later write simply replaces an earlier one, as in the buffer itself, so no sender ever waits.
    Only the marks between a core's `lo` and `hi` mean anything. `hi` is 0 if there are none.
    """

    def __init__(self, size: int, lo: memoryview, hi: memoryview, lock: Any) -> None:
        self._size, self._lo, self.hi, self._lock = size, lo, hi, lock
        self._memory = mmap.mmap(-1, 2 * size * len(lo) or 1)

    def _of(self, actor: int) -> Array:
        return np.ndarray((2, self._size), np.uint8, self._memory, 2 * self._size * actor)

    def post(self, actor: int, region: Region, values: Array, marks: Array) -> None:
        """`marks` has the shape and the element size of `values`, and no byte of it is 0."""
        image, marked = self._of(actor)
        with self._lock:
            lo, hi = (self._lo[actor], self.hi[actor]) if self.hi[actor] else (region.lo,) * 2
            marked[region.lo : lo] = marked[hi : region.hi] = 0
            self._lo[actor], self.hi[actor] = min(lo, region.lo), max(hi, region.hi)
            region.store(image, values)
            region.store(marked, marks)

    def take(self, actor: int) -> tuple[int, Array, Array] | None:
        """Empty an inbox. Returns an address, the bytes from there on, and their marks."""
        if not self.hi[actor]:
            return None
        with self._lock:
            lo, hi, self.hi[actor] = self._lo[actor], self.hi[actor], 0
            image, marks = self._of(actor)[:, lo:hi].copy()
        return lo, image, marks
