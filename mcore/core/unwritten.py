"""GM that nothing has written, as a core meets it.

Such GM holds `POISON_WORD`, so it is its own shadow: whoever stores to it, host or core, makes it
written with no bookkeeping. The host tells a launch where poison may be left, and only accesses
there are looked at.
"""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcore.check.origins import Load
from mcore.findings import Finding, Site
from mcore.region import Array, Region
from mcore.trace import Step

POISON_WORD = 0x7FF97FE5
"""What each aligned 4 bytes hold: NaN in the float types of 16 bits or more, and a huge integer."""
WORD = 4
CHUNK = 1 << 16
"""A workspace is poisoned in pieces of this many bytes, each when a core first touches it."""

_HELP = "GM is not cleared when it is allocated; write these bytes first, or leave them out"


class Unwritten(NamedTuple):
    """The bytes of one argument, from `lo` to `hi` in GM, outside which it has no poison."""

    name: str
    start: int
    lo: int
    hi: int
    chunks: tuple[int, int] | None = None
    """For a workspace, where its first chunk is, and a byte for each that is 1 once poisoned."""


class UnwrittenGm:
    """One core's watch on the arguments that may hold poison. Plans keep its two dicts."""

    def __init__(self, gm: Any, fabric: Any, check: bool) -> None:
        self._gm, self._fabric, self._check = gm, fabric, check
        self._words = np.frombuffer(gm, np.uint32, len(gm) // WORD)
        self._scratch = np.zeros(0, np.uint32)
        self.for_loads: dict[int, Unwritten] = {}
        """By their start: the arguments whose loads and atomics must call `touch`."""
        self.for_stores: dict[int, Unwritten] = {}

    def begin(self, ranges: Sequence[Unwritten]) -> None:
        self.for_loads.clear()
        self.for_stores.clear()
        for each in ranges:
            if other := self.for_loads.get(each.start):  # Two views of one array.
                each = each._replace(lo=min(each.lo, other.lo), hi=max(each.hi, other.hi))
            if each.chunks:
                self.for_stores[each.start] = each
            if each.chunks or self._check:
                self.for_loads[each.start] = each

    def touch(self, start: int, lo: int, hi: int) -> bool:
        """Get ready for an access to an argument. Returns whether to look for poison there."""
        watched = self.for_loads[start]
        if lo >= hi or hi <= watched.lo or lo >= watched.hi:
            return False
        if watched.chunks:
            origin, ready = watched.chunks
            first, last = ready + (lo - origin) // CHUNK, ready + (hi - 1 - origin) // CHUNK
            while (at := self._gm.find(b"\0", first, last + 1)) >= 0:
                with self._fabric.atomic_lock:
                    if not self._gm[at]:
                        begin = (origin + (at - ready) * CHUNK) // WORD
                        self._words[begin : begin + CHUNK // WORD] = POISON_WORD
                        self._gm[at] = 1
                first = at + 1
        return self._check

    def find(self, region: Region, address: int) -> Array | None:
        """A region's shadow, with a last axis for an element's bytes. None if all is written."""
        first, end = (address + region.lo) // WORD, -(-(address + region.hi) // WORD)
        if region.dense:
            width, at = end - first, np.s_[:1]
        else:
            starts, lengths = region.runs()
            width = min(int(lengths.max()) // WORD + 2, end - first)
            at = np.minimum((address + starts) // WORD, end - width) - first  # type: ignore[assignment]
        hits = _windows(self._words[first:end], width)[at] == POISON_WORD
        if not np.count_nonzero(hits):
            return None
        if region.dtype.itemsize == 1:
            # A stored byte equals the poison's once in 256, which must not make its word unwritten.
            for side in -1, 1:
                hits &= _windows(self._words[first + side : end + side], width)[at] == POISON_WORD
        if len(self._scratch) < end - first:
            # Only the words that the region reaches are set and read, so the rest costs nothing.
            pages = mmap.mmap(-1, 2 * WORD * (end - first), mmap.MAP_PRIVATE)
            self._scratch = np.frombuffer(pages, np.uint32)
        _windows(self._scratch[: end - first], width)[at] = hits * np.uint32(0x01010101)
        elements = np.zeros(region.shape, f"V{region.dtype.itemsize}")
        region.load(self._scratch.view(np.uint8), elements, address - first * WORD)
        shadow = elements[..., None].view(np.uint8)
        return shadow if shadow.any() else None

    def load(self, start: int, step: Step, address: int) -> Load:
        """The record of a load, or an atomic, in which `find` has found poison."""
        assert step.gm is not None
        first, last = address + step.gm.lo - start, address + step.gm.hi - 1 - start
        place = f"among bytes {first}..{last} of argument {self.for_loads[start].name}"
        return Load(step.site("atomic" if step.atomic else "load"), place)

    def element(self, start: int, step: Step, address: int) -> Finding | None:
        """Get ready for a scalar access, and give the finding if it reads poison."""
        assert step.gm is not None
        end = address + step.gm.hi
        if not self.touch(start, address, end) or (step.writes and not step.atomic):
            return None
        word = self._words.item
        if POISON_WORD not in (word(address // WORD), word((end - 1) // WORD)):
            return None
        if self.find(step.gm, address) is None:
            return None
        return finding(self.load(start, step, address))

    def start_of(self, address: int) -> int | None:
        """The start of a watched argument that may hold poison at this address."""
        return next((w.start for w in self.for_loads.values() if w.lo <= address < w.hi), None)


def finding(load: Load, use: Site | None = None, stored: bool = False) -> Finding:
    """For a load whose unwritten bytes get to `use`, or that is itself their use."""
    if load.site.action == "atomic":
        message = "an atomic combines its values with GM that was never written"
    elif use is None:
        message = "a scalar is read from GM that was never written"
    else:
        fate = "stored to GM" if stored else "read as a scalar"
        message = f"GM that was never written is loaded, and values that depend on it are {fate}"
    sites = (load.site,) if use is None else (load.site, use)
    return Finding("uninitialised", message, sites, load.place, _HELP)


def _windows(words: Array, width: int) -> Array:
    return np.ndarray((len(words) - width + 1, width), words.dtype, words, 0, (WORD, WORD))
