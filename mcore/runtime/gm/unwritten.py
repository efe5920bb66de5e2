"""The host's side of unwritten GM: poisoning new arrays, and finding what is left of the poison."""

import weakref
from dataclasses import dataclass
from functools import cache

import numpy as np

from mcore.core.memory import Argument
from mcore.core.unwritten import CHUNK, POISON_WORD, WORD, Unwritten, poison_chunk
from mcore.region import Array
from mcore.runtime.gm.arena import Arena

_PIECE = 1 << 16
"""Words to compare at once, so that a search ends early and stays in the CPU's cache."""
_FEW_WORDS = 1 << 14
"""Random bits equal the poison in one word of 2**32. So among more words than this, one that is
the only poison, and lies at neither end, is taken for data."""


@dataclass
class _Allocation:
    """The bytes of an array that may still hold poison. Only `watch_again` adds to them."""

    lo: int
    hi: int
    ready: int | None = None
    """For a workspace, the address of `Unwritten.chunks`' bytes."""


class Poisoned:
    """The allocations in one arena that are not yet written all over."""

    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._words = np.frombuffer(arena.bytes, np.uint32, len(arena.bytes) // WORD)
        self._allocations: dict[int, _Allocation] = {}

    def fill(self, array: Array) -> None:
        """Poison a new array of the arena's, and the rest of its last word."""
        allocation = self.watch(array)
        self._words[allocation.lo // WORD : -(-allocation.hi // WORD)] = POISON_WORD

    def watch(self, array: Array) -> _Allocation:
        """Have launches look for poison in a new array of the arena's, for as long as it lives."""
        start = self._address(array)
        allocation = self._allocations[start] = _Allocation(start, start + array.nbytes)
        # Finalisers run newest first, so this one runs before the arena can give the bytes away.
        weakref.finalize(array, self._allocations.pop, start, None).atexit = False
        return allocation

    def watch_again(self, array: Array, offset: int, size: int) -> None:
        """A copy may have brought poison to these bytes of an array that `watch` was given."""
        start = self._address(array)
        lo, hi = start + offset, start + offset + size
        allocation = self._allocations.setdefault(start, _Allocation(lo, hi))
        allocation.lo, allocation.hi = min(allocation.lo, lo), max(allocation.hi, hi)

    def workspace(self, size: int) -> Array:
        """Bytes that cores poison as they first touch them. The array is read-only."""
        chunks = -(-size // CHUNK)
        whole = self._arena.array(chunks * CHUNK + chunks, touched=False)
        whole[chunks * CHUNK :] = 0
        allocation = self.watch(whole)
        allocation.hi, allocation.ready = allocation.lo + size, allocation.lo + chunks * CHUNK
        array = whole[:size]
        array.flags.writeable = False
        return array

    def touch(self, workspace: Unwritten, numbers: list[int]) -> None:
        """Poison these chunks, as cores do when they first touch them."""
        assert workspace.chunks
        for number in numbers:
            poison_chunk(self._arena.bytes, workspace.chunks, number)

    def all_poison(self, unwritten: Unwritten) -> bool:
        """Whether nothing at all has been written in the range."""
        _, _, _, lo, hi, chunks = unwritten
        if chunks:
            first, last = (chunks[1] + (at - chunks[0]) // CHUNK for at in (lo, hi - 1))
            return self._arena.bytes.find(b"\1", first, last + 1) < 0
        words = self._words[lo // WORD : -(-hi // WORD)]
        return bool(words.min() == words.max() == POISON_WORD)

    def is_workspace(self, address: int) -> bool:
        return self._workspace_at(address) is not None

    def contents(self, start: int, end: int) -> list[tuple[int, int]]:
        """The ranges to save, so that these bytes can be put back as they are now.

        Of a workspace that is only the chunks which cores have touched, and the list of those.
        """
        space = self._workspace_at(start)
        if space is None or space.ready is None:
            return [(start, end)]
        listed = space.ready + -(-(space.hi - space.lo) // CHUNK)
        touched = np.flatnonzero(np.frombuffer(self._arena.bytes[space.ready : listed], np.uint8))
        starts = (space.lo + touched * CHUNK).tolist()
        return [(space.ready, listed), *((at, at + CHUNK) for at in starts)]

    def _workspace_at(self, address: int) -> _Allocation | None:
        allocations = [*self._allocations.values()]
        return next((a for a in allocations if a.ready and a.lo <= address < a.hi), None)

    def in_place(self, arguments: list[Argument]) -> list[Unwritten]:
        """Where these arguments, which were in GM before the launch, may hold poison."""
        found = []
        for key, each in self._allocations.copy().items():
            inside = [a for a in arguments if a.start < each.hi and each.lo < a.end]
            if inside and not each.ready:
                each.lo, each.hi = self.bounds(each.lo, each.hi)
                if each.lo == each.hi:
                    self._allocations.pop(key, None)
            for argument in inside:
                lo, hi = max(each.lo, argument.start), min(each.hi, argument.end)
                chunks = (each.lo, each.ready) if each.ready else None
                if lo < hi:
                    found.append(
                        Unwritten(argument.name, argument.start, argument.end, lo, hi, chunks)
                    )
        return found

    def copied(self, arguments: list[Argument]) -> list[Unwritten]:
        """Where these arguments, which have just been copied into GM, hold poison."""
        found = [
            Unwritten(a.name, a.start, a.end, *self.bounds(a.start, a.end - a.end % WORD))
            for a in arguments
        ]
        return [each for each in found if each.lo < each.hi]

    def bounds(self, lo: int, hi: int) -> tuple[int, int]:
        """The shortest part of these bytes that has all their poison.

        The search goes inwards from both ends. So a fresh array costs two looks, and a written one
        a single pass.
        """
        first = lo // WORD
        words = self._words[first : -(-hi // WORD)]
        if not len(words) or (before := _before_poison(words)) == len(words):
            return lo, lo
        end = len(words) - _before_poison(words[::-1])
        if len(words) > _FEW_WORDS and 0 < before == end - 1 < len(words) - 1:
            return lo, lo
        return max(lo, (first + before) * WORD), min(hi, (first + end) * WORD)

    def _address(self, array: Array) -> int:
        return int(array.__array_interface__["data"][0]) - self._arena.origin


poisoned = cache(Poisoned)
"""The record of an arena."""


def _before_poison(words: Array) -> int:
    """How many words come before the first that is poison."""
    if words[0] == POISON_WORD:
        return 0
    for start in range(0, len(words), _PIECE):
        hits = words[start : start + _PIECE] == POISON_WORD
        if np.count_nonzero(hits):
            return start + int(hits.argmax())
    return len(words)


def poison(array: Array, where: Array | bool = True) -> None:
    """Fill an array's elements, wherever it lies and however it is strided."""
    if not array.dtype.hasobject and array.size:
        np.copyto(_bytes(array), _pattern(array), where=np.asarray(where)[..., None])


def is_poison(array: Array) -> Array:
    """Which elements are as `poison` would leave them."""
    return np.asarray((_bytes(array) == _pattern(array)).all(axis=-1))


def _bytes(array: Array) -> Array:
    return array[..., None].view(np.uint8)


def _pattern(array: Array) -> Array:
    """The bytes of poison at each element's address, broadcast where strides allow."""
    phases = np.arange(array.itemsize, dtype=np.uint8) + array.ctypes.data % WORD
    for axis, (count, stride) in enumerate(zip(array.shape, array.strides)):
        if stride % WORD:
            steps = (np.arange(count, dtype=np.uint32).astype(np.uint8)) * np.uint8(stride % WORD)
            phases = phases + steps.reshape(-1, *[1] * (array.ndim - axis))
    return np.array([POISON_WORD], "<u4").view(np.uint8)[phases % WORD]
