"""The accesses of one SIMT function in their order, for the trail of a wrong value.

mcore does not see a thread's arithmetic, so a store is linked to the loads that came before it.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import isfinite
from typing import NamedTuple

import numpy as np

from mcore.core.provenance import LEAST_FLOAT32, REGISTER, Link, Source, decoded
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

    def _of_sites(self, values: Sequence[object]) -> Array:
        """For each access, the value of its site."""
        return np.asarray(np.array(values)[self._accesses["site"]])

    @cached_property
    def _writes(self) -> Array:
        return self._of_sites([site.action != "read" for site in self._sites])

    def _stored(self, memory: str, address: int, before: int | None = None) -> int:
        """The place of a byte in the last store to it before an access, as an address, or 0."""
        within = address - self._accesses["offset"]
        sizes = self._of_sites([site.size * (site.memory == memory) for site in self._sites])
        found = np.flatnonzero((self._writes & (within >= 0) & (within < sizes))[:before])
        return int(_WIDEST * (found[-1] + 1) + within[found[-1]]) if len(found) else 0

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
        at = int(access["offset"]) + byte
        if site.action != "read":
            loads = self._copied(number) or self._loads_before(number)
            sources = [self._loaded(each, site.size, byte, dtype) for each in reversed(loads)]
            sources.sort(key=lambda each: isfinite(each.value))
            link.sources = sorted(sources[:_SHOWN_LOADS], key=lambda each: each.address)
            link.computes, link.opaque, link.remark = True, True, _GUESS
        elif stored := self._stored(site.memory, at, number):
            link.sources = [Source(value, dtype, REGISTER, stored)]
        else:
            link.sources = [Source(value, dtype, site.memory, at, self._stamp)]
        return link

    def _of_thread(self, number: int) -> Array:
        """The numbers of the accesses of the thread that made this one."""
        accesses, one = self._accesses, self._accesses[number]
        same = (accesses["thread"] == one["thread"]) & (accesses["block"] == one["block"])
        return np.flatnonzero(same)

    def _copied(self, store: int) -> list[int]:
        """The load of a struct's copy, which the compiler announces just after its store."""
        own, (site, _, _, offset, _) = self._of_thread(store), self._accesses[store].item()
        sites = self._accesses["site"][own]
        stores = own[sites == site]
        others = sites[(own > stores[0]) & (sites != site)]
        if not len(others):
            return []
        loads, written, read = own[sites == others[0]], self._sites[site], self._sites[others[0]]
        is_copy = read.action == "read" and (read.stack, read.size) == (written.stack, written.size)
        if not is_copy or len(loads) != len(stores) or loads[0] < stores[0]:
            return []
        load = int(loads[np.searchsorted(stores, store)])
        onto_itself = (read.memory, self._accesses[load]["offset"]) == (written.memory, offset)
        return [] if onto_itself else [load]

    def _loads_before(self, store: int) -> list[int]:
        """A thread's loads since its last turn at the same store."""
        own, sites = self._of_thread(store), self._accesses["site"]
        loads = own[(own < store) & ~self._writes[own]]
        turns = own[(sites[own] == sites[store]) & (own < loads.max(initial=0))]
        return [*map(int, loads[loads > turns.max(initial=-1)])]

    def _loaded(self, number: int, stored: int, byte: int, dtype: DataType) -> Source:
        """A load as wide as the store is taken to have the stored type, and any other as bits."""
        access = self._accesses[number]
        size, data = self._sites[access["site"]].size, access["bits"].tobytes()
        if size != stored or size < dtype.size:
            dtype, byte = DataType(f"uint{8 * size}"), 0
        elif 0 < abs(decoded(data, byte, dtype)) < LEAST_FLOAT32:  # It is a count or an index.
            dtype = DataType(f"uint{8 * dtype.size}")
        return Source(decoded(data, byte, dtype), dtype, REGISTER, _WIDEST * (number + 1) + byte)
