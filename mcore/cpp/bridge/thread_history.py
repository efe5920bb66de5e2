"""The accesses of one SIMT function in their order, for the trail of a wrong value.

mcore does not see a thread's arithmetic, so a store is linked to the loads that came before it.
"""

import ctypes
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from math import isfinite
from typing import NamedTuple

import numpy as np

from mcore.core.provenance import REGISTER, Link, Source, decoded, plausible
from mcore.cpp.protocol.simt import TracedAccess
from mcore.findings import Site, Stack
from mcore.numerics.formats import DataType
from mcore.region import Array

_SHOWN_LOADS = 3
_WIDEST = 8
"""A `Source` in a register has the address `_WIDEST` * (the access's number + 1) + its byte."""
_GUESS = "mcore does not see a thread's arithmetic, so its loads and their types are a guess"


class TracedSite(NamedTuple):
    stack: Stack
    memory: str
    size: int
    action: str
    """ "read", "write" or "atomic"."""


class ThreadHistory:
    def __init__(
        self, sites: Sequence[TracedSite], accesses: "ctypes.Array[TracedAccess]", stamp: int
    ) -> None:
        """`stamp` is the host's clock before any of the function's stores was stamped."""
        self._sites, self._stamp = sites, stamp
        self._accesses = np.frombuffer(bytes(accesses), np.dtype(TracedAccess))
        self.size = self._accesses.nbytes
        # A trail may pass through every turn of a long loop, so no step searches all the accesses.
        self._of_thread, self._at_site = cache(self._find_thread), cache(self._find_site)
        self._copies = cache(self._find_copies)

    def _of_sites(self, values: Sequence[object]) -> Array:
        """For each access, the value of its site."""
        return np.asarray(np.array(values)[self._accesses["site"]])

    @cached_property
    def _writes(self) -> Array:
        return self._of_sites([site.action != "read" for site in self._sites])

    @cached_property
    def _stores(self) -> tuple[Array, Array]:
        """The words of the stores, in order, and their numbers. No access crosses a word."""
        numbers = np.flatnonzero(self._writes)
        in_gm = self._of_sites([site.memory == "GM" for site in self._sites])
        words = (self._accesses["offset"] // _WIDEST * 2 + in_gm)[numbers]
        order = np.argsort(words, kind="stable")
        return words[order], numbers[order]

    def _stored(self, memory: str, address: int, before: int | None = None) -> int:
        """The place of a byte in the last store to it before an access, as an address, or 0."""
        if not len(self._accesses):
            return 0
        (words, numbers), word = self._stores, address // _WIDEST * 2 + (memory == "GM")
        numbers = numbers[words.searchsorted(word) : words.searchsorted(word, "right")]
        if before is not None:
            numbers = numbers[: numbers.searchsorted(before)]
        for number in numbers[::-1]:
            site, _, block, offset, _ = self._accesses[number].item()
            # Each block of a direct launch has a fresh UB.
            if memory == "UB" and before is not None and block != self._accesses[before]["block"]:
                break
            if 0 <= address - offset < self._sites[site].size:
                return int(_WIDEST * (number + 1) + address - offset)
        return 0

    def link(self, element: Source, function: Site) -> Link:
        address, value, dtype = element.address, element.value, element.dtype
        if element.memory != REGISTER:
            address = self._stored(element.memory, address)
        if not address:
            remark = "the SIMT function has too many accesses to keep"
            return Link(function, value, dtype, True, remark=remark, opaque=True)
        number, byte = divmod(address - _WIDEST, _WIDEST)
        access = self._accesses[number]
        site = self._sites[access["site"]]
        name = f"{site.action} by thread {access['thread']} of block {access['block']}"
        link = Link(replace(function, stack=site.stack, instruction=name), value, dtype, False)
        if site.action == "read":
            link.sources = [self._found(number, byte, value, dtype)]
            return link
        if (copied := self._copied(number)) is not None:
            link.sources = [Source(value, dtype, REGISTER, _WIDEST * (copied + 1) + byte)]
        else:
            link.sources = self._guessed(number, link)
        if site.action == "atomic":
            old = decoded(access["bits"].tobytes(), byte, dtype)
            link.sources.insert(0, self._found(number, byte, old, dtype))
        link.computes, link.opaque, link.remark = True, True, _GUESS
        return link

    def _found(self, number: int, byte: int, value: float, dtype: DataType) -> Source:
        """The element that a load or an atomic found in memory."""
        access = self._accesses[number]
        memory, at = self._sites[access["site"]].memory, int(access["offset"]) + byte
        if stored := self._stored(memory, at, number):
            return Source(value, dtype, REGISTER, stored)
        return Source(value, dtype, memory, at, self._stamp)

    def _find_thread(self, thread: int, block: int) -> tuple[Array, Array]:
        """The numbers of a thread's accesses, and of its loads."""
        accesses = self._accesses
        own = np.flatnonzero((accesses["thread"] == thread) & (accesses["block"] == block))
        return own, own[~self._writes[own]]

    def _find_site(self, site: int, thread: int, block: int) -> Array:
        own, _ = self._of_thread(thread, block)
        return np.asarray(own[self._accesses["site"][own] == site])

    def _find_copies(self, site: int, thread: int, block: int) -> Array | None:
        """The loads of a struct's copies, which the compiler announces just after their stores."""
        (own, _), stores = self._of_thread(thread, block), self._at_site(site, thread, block)
        sites = self._accesses["site"][own]
        others = sites[(own > stores[0]) & (sites != site)]
        if not len(others):
            return None
        loads, written, read = own[sites == others[0]], self._sites[site], self._sites[others[0]]
        is_copy = read.action == "read" and (read.stack, read.size) == (written.stack, written.size)
        return loads if is_copy and len(loads) == len(stores) and loads[0] > stores[0] else None

    def _copied(self, store: int) -> int | None:
        site, thread, block, offset, _ = self._accesses[store].item()
        if (loads := self._copies(site, thread, block)) is None:
            return None
        load = int(loads[self._at_site(site, thread, block).searchsorted(store)])
        source = self._sites[self._accesses[load]["site"]].memory, self._accesses[load]["offset"]
        return None if source == (self._sites[site].memory, offset) else load

    def _guessed(self, store: int, link: Link) -> list[Source]:
        """The likeliest of a thread's loads since its last turn at the same store."""
        site, thread, block, _, _ = self._accesses[store].item()
        (_, loads), turns = self._of_thread(thread, block), self._at_site(site, thread, block)
        loads = loads[: loads.searchsorted(store)]
        if len(loads) and (turn := turns.searchsorted(loads[-1])):
            loads = loads[loads.searchsorted(turns[turn - 1]) :]
        stored = self._sites[site].size
        sources = [each for n in loads[::-1] for each in self._loaded(int(n), stored, link)]
        sources.sort(key=lambda each: (isfinite(each.value), each.value != link.value))
        return sorted(sources[:_SHOWN_LOADS], key=lambda each: each.address)

    def _loaded(self, number: int, stored: int, link: Link) -> Iterator[Source]:
        """A load is taken to have the stored type if that is plausible, and is otherwise bits."""
        access, size = self._accesses[number], link.dtype.size
        data = access["bits"].tobytes()[: self._sites[access["site"]].size]
        parts = {at: data[at : at + size] for at in range(0, len(data) - size + 1, size)}
        # A wider load is a short vector if the store is one too, or if it has the stored value.
        values = (str(decoded(each, 0, link.dtype)) for each in parts.values())
        if not (parts and (len(data) == stored or (link.value and str(link.value) in values))):
            parts = {0: data}
        for at, part in parts.items():
            dtype = plausible(part, link.dtype)
            yield Source(decoded(part, 0, dtype), dtype, REGISTER, _WIDEST * (number + 1) + at)
