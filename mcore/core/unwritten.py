"""GM that nothing has written, as a core meets it.

Such GM holds `POISON_WORD`, so it is its own shadow: whoever stores to it, host or core, makes it
written with no bookkeeping. The host tells a launch where poison may be left, and only accesses
there are looked at.
"""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mcore.check.origins import Load
from mcore.core.memory import Argument
from mcore.findings import Finding, Site
from mcore.region import Array, Region
from mcore.trace import Step

POISON_WORD = 0x7FF97FE5
"""What each aligned 4 bytes hold: NaN in the float types of 16 bits or more, and a huge integer."""
WORD = 4
CHUNK = 1 << 16
"""A workspace is poisoned in pieces of this many bytes, each when a core first touches it."""

_POISON = np.array(POISON_WORD, np.uint32)
_KEPT_SEARCHES = 256
_HELP = "GM is not cleared when it is allocated; write these bytes first, or leave them out"


class Unwritten(NamedTuple):
    """The bytes of one argument, from `lo` to `hi` in GM, outside which it has no poison."""

    name: str
    start: int
    end: int
    lo: int
    hi: int
    chunks: tuple[int, int] | None = None
    """For a workspace, where its first chunk is, and a byte for each that is 1 once poisoned."""


def poison_chunk(gm: Any, chunks: tuple[int, int], number: int) -> None:
    """Poison one chunk of a workspace, unless that has been done. See `Unwritten.chunks`."""
    origin, ready = chunks
    if not gm[ready + number]:
        np.frombuffer(gm, np.uint32, CHUNK // WORD, origin + number * CHUNK).fill(POISON_WORD)
        gm[ready + number] = 1


class _Search:
    """The words that a region touches, in windows of one width, and what was last found there."""

    def __init__(self, region: Region, phase: int) -> None:
        """`phase` is where in its word the region's first byte lies."""
        self.span = self.width = -(-(phase + region.hi - region.lo) // WORD)
        self.at: Any = 0
        if not region.dense:
            starts, lengths = region.runs()
            starts = starts - region.lo + phase
            self.width = -(-int((starts % WORD + lengths).max()) // WORD)
            self.at = np.minimum(starts // WORD, self.span - self.width)
        self.hits = b""
        self.shadow: Array | None = None

    def windows(self, words: Array, first: int) -> Array:
        shape = self.span - self.width + 1, self.width
        return np.ndarray(shape, words.dtype, words, first * WORD, (WORD, WORD))

    def numbers(self, first: int) -> Array:
        """The number of each word that `pick` gives."""
        numbers: Array = np.add.outer(first + self.at, np.arange(self.width))
        return numbers

    def pick(self, words: Array, first: int) -> Array:
        if type(self.at) is int:
            return words[first : first + self.span]
        picked: Array = self.windows(words, first)[self.at]
        return picked


class UnwrittenGm:
    """One core's watch on the arguments that may hold poison. Plans keep its two dicts."""

    def __init__(self, gm: Any, fabric: Any, check: bool) -> None:
        self._gm, self._fabric, self._check = gm, fabric, check
        self._words = np.frombuffer(gm, np.uint32, len(gm) // WORD)
        self._scratch = np.zeros(0, np.uint32)
        self._searches: dict[tuple[Region, int], _Search] = {}
        self.for_loads: dict[int, Unwritten] = {}
        """By their start: the arguments whose loads and atomics must call `touch`."""
        self.for_stores: dict[int, Unwritten] = {}

    def begin(self, ranges: Sequence[Unwritten]) -> None:
        if len(self._searches) > _KEPT_SEARCHES:
            self._searches.clear()
        self.for_loads.clear()
        self.for_stores.clear()
        for each in ranges:
            self._watch(each)

    def _watch(self, new: Unwritten) -> None:
        if other := self.for_loads.get(new.start):  # Two views of one array.
            lo, hi = min(new.lo, other.lo), max(new.hi, other.hi)
            new = new._replace(end=max(new.end, other.end), lo=lo, hi=hi)
        if new.chunks:
            self.for_stores[new.start] = new
        if new.chunks or self._check:
            self.for_loads[new.start] = new

    def touch(self, start: int, lo: int, hi: int) -> bool:
        """Get ready for an access to an argument. Returns whether to look for poison there."""
        watched = self.for_loads.get(start)
        if watched is None or lo >= hi or hi <= watched.lo or lo >= watched.hi:
            return False
        if watched.chunks:
            origin, ready = watched.chunks
            first, last = ready + (lo - origin) // CHUNK, ready + (hi - 1 - origin) // CHUNK
            while (at := self._gm.find(b"\0", first, last + 1)) >= 0:
                with self._fabric.atomic_lock:
                    poison_chunk(self._gm, watched.chunks, at - ready)
                first = at + 1
        return self._check

    def find(self, start: int, region: Region, address: int) -> Array | None:
        """A region's shadow, with a last axis for an element's bytes. None if all is written.

        While a region keeps meeting poison in the same places, the result is the same object.
        """
        key = region, (address + region.lo) % WORD
        search = self._searches.get(key) or self._searches.setdefault(key, _Search(*key))
        first = (address + region.lo) // WORD
        hits = search.pick(self._words, first) == _POISON
        if not np.count_nonzero(hits):
            return None
        if region.dtype.itemsize == 1:
            # A stored byte equals the poison's once in 256, which must not make its word unwritten.
            # So the words on both sides must agree, of which an argument's ends have only one.
            end = self.for_loads[start].end
            for side, edge in (-1, start // WORD), (1, (end - 1) // WORD):
                agrees = search.pick(self._words, first + side) == _POISON
                if end - start >= 2 * WORD and first <= edge < first + search.span:
                    agrees |= search.numbers(first) == edge
                hits &= agrees
        if (seen := hits.tobytes()) != search.hits:
            if len(self._scratch) < search.span:
                # Only the words that the region reaches are set and read. The rest costs nothing.
                pages = mmap.mmap(-1, 2 * WORD * search.span, mmap.MAP_PRIVATE)
                self._scratch = np.frombuffer(pages, np.uint32)
            search.windows(self._scratch, 0)[search.at] = hits * np.uint32(0x01010101)
            elements = np.zeros(region.shape, f"V{region.dtype.itemsize}")
            region.load(self._scratch.view(np.uint8), elements, address - first * WORD)
            shadow = elements[..., None].view(np.uint8)
            search.hits, search.shadow = seen, shadow if shadow.any() else None
        return search.shadow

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
        if self.find(start, step.gm, address) is None:
            return None
        return finding(self.load(start, step, address))

    def adopt(self, argument: Argument) -> None:
        """Watch a tensor that the kernel has found through a list, and the host does not know."""
        name, start, end = argument
        if start in self.for_loads or start == end:
            return
        around = next((w for w in self.for_loads.values() if w.lo < end and start < w.hi), None)
        ends = self._words.item(start // WORD), self._words.item((end - 1) // WORD)
        if around or POISON_WORD in ends:
            self._watch(Unwritten(name, start, end, start, end, around.chunks if around else None))

    def all_poison(self, lo: int, hi: int) -> bool:
        words = self._words[lo // WORD : hi // WORD]
        return len(words) > 0 and bool((words == _POISON).all())

    def start_of(self, address: int) -> int | None:
        """The start of a watched argument that may hold poison at this address."""
        return next((w.start for w in self.for_loads.values() if w.lo <= address < w.hi), None)


def finding(load: Load, use: Site | None = None, stored: bool = False) -> Finding:
    """The finding for a load whose unwritten bytes reach `use`, or that uses them itself."""
    if load.finding and use:
        return replace(load.finding, sites=(load.site, use))
    if load.site.action == "atomic":
        message = "an atomic combines its values with GM that was never written"
    elif use is None:
        message = "a scalar is read from GM that was never written"
    else:
        fate = "stored to GM" if stored else "read as a scalar"
        message = f"GM that was never written is loaded, and values that depend on it are {fate}"
    sites = (load.site,) if use is None else (load.site, use)
    return Finding("uninitialised", message, sites, load.place, _HELP)
