"""Where a value in GM came from: a walk back through a core's journal, as far as its loads.

No instruction is known here. An instruction's flow says which results depend on marked sources, so
marking half of the sources at a time finds the ones behind a given result.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import isfinite, isnan
from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.core.core import Core
from mcore.core.instruction import elementwise, moved
from mcore.core.journal import Entry, Journal
from mcore.findings import Site, Stack
from mcore.numerics.formats import DataType, bfloat16, uint8, widen
from mcore.region import Array, Region
from mcore.trace import Kind

REGISTER = "a register"
"""The memory of a value inside a vector or SIMT function. Address 0 leads nowhere."""

_MAX_LINKS = 60
_LEAST_FLOAT32 = 2.0**-126
_RECENT_READS = 16
"""How many of the scalar unit's last reads may have supplied a scalar operand."""


class Query(NamedTuple):
    """A request to explain an element of GM, as one of a core's stores left it."""

    address: int
    dtype: DataType
    value: float
    store: int
    """Which of the core's stores to that address, from 1."""
    or_later: bool = False
    """Whether a later store, if there is one, takes its place."""


@dataclass(eq=False)
class Source:
    """An element that an instruction read, or its scalar operand."""

    value: float
    dtype: DataType
    memory: str = ""
    """Empty for a scalar."""
    address: int = 0
    stamp: int = 0
    """The host's clock when it was read."""
    one_of_many: bool = False
    """Whether the result also depends on other elements of the operand."""
    link: "Link | None" = None
    """What made it, if that is known."""
    skipped: int = 0
    """How many instructions, at lines that the trail has already, came between the link and it."""
    name: str = ""
    """The element of an argument that it is."""
    unwritten: bool = False


@dataclass(eq=False)
class Link:
    """An instruction, the value that it gave to one element, and what it made that of."""

    site: Site
    value: float
    dtype: DataType
    computes: bool
    """False for a copy."""
    sources: list[Source] = field(default_factory=list)
    remark: str = ""
    launch: int = 0
    opaque: bool = False
    """Whether the value may have other sources than those that are listed."""

    @property
    def suspect(self) -> Source | None:
        """The source that passed on a NaN or an infinity, if the value is one."""
        wrong = [each for each in self.sources if not isfinite(each.value)]
        wrong.sort(
            key=lambda each: (isnan(each.value) != isnan(self.value), each.value != self.value)
        )
        return wrong[0] if wrong and not isfinite(self.value) else None

    @property
    def by_weight(self) -> list[Source]:
        """The suspect, a source that equals the value, the largest elements, and the scalar."""
        first = self.suspect
        return sorted(
            self.sources,
            key=lambda s: (s is not first, s.value != self.value, not s.memory, -abs(s.value)),
        )


class Provenance:
    """Answers queries while a core runs a block."""

    def __init__(self, core: Core, queries: Sequence[Query]) -> None:
        self._core, self._queries = core.grid.core(core.actor), queries
        self._journal = Journal(core, self._on_store)
        self._stores = [0] * len(queries)
        self.links: list[Link | None] = [None] * len(queries)

    def _on_store(self, entry: Entry) -> None:
        for index, (address, dtype, value, store, or_later) in enumerate(self._queries):
            if entry.writing("GM", address) is not None:
                self._stores[index] += 1
                if self._stores[index] == store or (or_later and self._stores[index] > store):
                    self._entries = list(self._journal.entries)
                    self._shown: set[tuple[Stack, str]] = set()
                    self._made: dict[tuple[int, str, int], Link] = {}
                    source = Source(value, dtype, "GM", address)
                    self.links[index] = self._follow(source, len(self._entries) - 1)

    def _writer(self, source: Source, before: int) -> int | None:
        """The position of the last entry that wrote an element of a private memory."""
        entries, memory, address = self._entries, source.memory, source.address
        if memory == REGISTER:
            return before if address else None
        # A SIMT function has several entries, and its history has dealt with its own stores.
        own = entries[before].history
        earlier = (
            at for at in range(before - 1, -1, -1) if not own or entries[at].history is not own
        )
        return next(
            (at for at in earlier if entries[at].writing(memory, address) is not None), None
        )

    def _follow(self, element: Source, at: int, user: Stack = ()) -> Link:
        """The link for what an entry wrote. Further turns of a loop are passed over."""
        wanted, skipped = element, 0
        while True:
            if (key := (at, element.memory, element.address)) in self._made:
                wanted.skipped = skipped
                return self._made[key]
            link = self._link(element, self._entries[at])
            # One line of a vector function may be several operations, as `ExpSub` is.
            name = link.site.instruction.split()[0] if self._entries[at].history else ""
            line = link.site.stack, name
            lead = next((each for each in link.by_weight if each.memory), None)
            is_origin = not isfinite(link.value) and (
                not link.suspect or isnan(link.value) != isnan(link.suspect.value)
            )
            if link.suspect not in (None, lead):
                break
            if line not in self._shown or is_origin or not lead:
                break
            if lead.memory == "GM" or (earlier := self._writer(lead, at)) is None:
                break
            # The passes of one reduction count as one instruction.
            if link.site.stack == user and not skipped and (lead.one_of_many or wanted.one_of_many):
                wanted.value, wanted.dtype, wanted.one_of_many = lead.value, lead.dtype, True
            else:
                skipped += 1
            element, at = lead, earlier
        wanted.skipped, self._made[key] = skipped, link
        self._shown.add(line)
        for source in [link.suspect] if link.suspect and not is_origin else link.by_weight:
            if source.memory != "GM" and len(self._made) < _MAX_LINKS:
                self._explain(source, at, link)
        return link

    def _explain(self, source: Source, at: int, user: Link) -> None:
        if not source.memory:
            self._explain_scalar(source, at, user)
        elif (earlier := self._writer(source, at)) is not None:
            source.link = self._follow(source, earlier, user.site.stack)
        elif source.memory == REGISTER:
            return
        elif self._journal.complete:
            source.unwritten = True
        else:
            user.remark = "earlier steps were too many to keep"

    def _explain_scalar(self, scalar: Source, at: int, user: Link) -> None:
        """Link a scalar to the read that had its value, or else to the likeliest one."""
        stored, reads = not user.computes, self._recent_reads(at, scalar.dtype)
        if scalar.value in (0, 1) and not stored:
            return
        found, remark = [read for read in reads if str(read[1].value) == str(scalar.value)], ""
        if not found and (stored or not isfinite(scalar.value)):
            if not isfinite(scalar.value):
                found = [read for read in reads if not isfinite(read[1].value)]
            found += reads
            remark = "the kernel's own code computed the scalar, maybe from other reads"
        elif not found:
            found = self._unused(reads, at)
            remark = "the scalar may come from that read, from others, or from none"
        if not found:
            return
        earlier, source = found[0]
        if (key := (earlier, "", 0)) not in self._made:
            site = self._site(self._entries[earlier])
            self._made[key] = link = Link(site, source.value, source.dtype, False, [source])
            if source.memory != "GM":
                self._explain(source, earlier, link)
        scalar.link, user.remark = self._made[key], remark or user.remark

    def _unused(self, reads: list[tuple[int, Source]], at: int) -> list[tuple[int, Source]]:
        """The floats that were read from UB since the last scalar operand, and never became one.

        The kernel's own code has made something of each, such as a mean of a sum.
        """
        entries = enumerate(self._entries)
        operands = {n: e.call.scalar for n, e in entries if e.call and e.call.scalar is not None}
        since = max((n for n in operands if n < at), default=-1)
        later = {value for n, value in operands.items() if n > at}
        return [
            (n, read)
            for n, read in reads
            if n > since
            and read.memory == "UB"
            and read.dtype.storage.kind == "f"
            and read.value not in later
        ]

    def _recent_reads(self, at: int, likely: DataType) -> list[tuple[int, Source]]:
        """The scalar unit's last reads before an entry, with their positions, the latest first."""
        reads: list[tuple[int, Source]] = []
        for earlier in range(at - 1, -1, -1):
            entry = self._entries[earlier]
            if entry.step.kind is not Kind.WORK and entry.step.reads and entry.before[0]:
                reads.append((earlier, self._loaded_scalar(earlier, likely)))
            if len(reads) == _RECENT_READS:
                break
        return reads

    def _loaded_scalar(self, at: int, likely: DataType) -> Source:
        """What the scalar unit read. `likely` is the type of the scalar that it may have become."""
        entry = self._entries[at]
        region, data = entry.step.reads[0], entry.before[0]
        dtype = likely if likely.storage == region.dtype else _plain_type(region.dtype)
        source = Source(0, dtype, region.memory, entry.base, entry.stamp)
        if region.dtype.kind == "u":  # C++ loads an element of any type as an unsigned word.
            writer = None if region.memory == "GM" else self._writer(source, at)
            call = None if writer is None else self._entries[writer].call
            types = [*call.types.values()] if call else []
            types += [] if _is_subnormal(data, likely) else [likely]
            source.dtype = next((each for each in types if each.size == dtype.size), dtype)
        source.value = decoded(data, 0, source.dtype)
        return source

    def _site(self, entry: Entry) -> Site:
        step = entry.step
        name = f"{step.name} with atomic {step.atomic.split()[0]}" if step.atomic else step.name
        return replace(step.site(), instruction=name, time=entry.time).on(self._core)

    def _link(self, element: Source, entry: Entry) -> Link:
        if entry.history:
            return entry.history.link(element, self._site(entry))
        step, call = entry.step, entry.call
        link = Link(self._site(entry), element.value, element.dtype, computes=True)
        written = entry.writing(element.memory, element.address) or 0
        if step.atomic:
            start = entry.base + step.writes[0].lo
            old = decoded(entry.before[-1], element.address - start, element.dtype)
            link.sources.append(Source(old, element.dtype, "GM", element.address, entry.stamp))
        if step.kind is not Kind.WORK and not step.atomic:
            link.sources, link.computes = [Source(element.value, element.dtype)], False
        elif not call:
            link.remark, link.opaque = "mcore does not follow values through this call", True
        elif written >= len(call.instruction.writes):
            link.remark, link.opaque = "the call uses these bytes as scratch space", True
        else:
            flow = _Flow(entry, written, element)
            found = [each for each in map(flow.source, range(len(step.reads))) if each]
            link.sources += found
            link.computes = bool(step.atomic) or not (found and flow.copies)
            if call.scalar is not None and call.instruction.scalar:
                link.sources.append(Source(call.scalar, call.instruction.scalar))
        return link


class _Flow:
    """Which elements of an entry's reads reach one element that it wrote."""

    def __init__(self, entry: Entry, written: int, element: Source) -> None:
        assert entry.call
        self._entry, self._element, self._written = entry, element, written
        self._instruction, self._types = entry.call.instruction, entry.call.types
        self._reads, self._writes = entry.step.reads, entry.step.writes[: len(entry.call[0].writes)]
        region = self._writes[written]
        within = element.address - entry.offset(region) - region.addresses().ravel()
        hits = (within >= 0) & (within < region.dtype.itemsize) & _active(region)
        self._index = int(np.flatnonzero(hits)[-1])
        self._byte = int(within[self._index])
        self._by_bytes = self._instruction.flow is moved
        self.copies = self._by_bytes or (entry.step.gm is not None and entry.step.pipe != Pipe.FIX)

    def source(self, number: int) -> Source | None:
        """The element of a read that matters most: a NaN, the result's equal, or the largest."""
        region, element, entry = self._reads[number], self._element, self._entry
        size, written = region.dtype.itemsize, self._writes[self._written].dtype
        # Whole numbers of the result's own width may only be carrying the bits of a float.
        carries = written == region.dtype != element.dtype.storage and written.kind != "f"
        keeps = self.copies or carries
        dtype = element.dtype if keeps else self._type(region)
        candidates = np.flatnonzero(np.repeat(_active(region), size if self._by_bytes else 1))
        if not keeps:
            values = self._numbers(number)
            rank = np.where(np.isnan(values), np.inf, np.abs(values))[candidates]
            rank[values[candidates] == element.value] = np.inf
            if isnan(element.value):
                rank[np.isinf(values[candidates])] = np.finfo(rank.dtype).max
            candidates = candidates[np.argsort(-rank, kind="stable")]
        reaches = partial(self._reaches, number)
        if not len(candidates) or not reaches(candidates) or reaches(candidates[:0]):
            return None
        if self._instruction.flow is elementwise and region.shape == self._writes[0].shape:
            found, many = self._index, False
        else:
            count = bisect_left(range(len(candidates)), True, key=lambda n: reaches(candidates[:n]))
            found, many = int(candidates[count - 1]), reaches(candidates[count:])
        index, byte = divmod(found, size) if self._by_bytes else (found, self._byte * keeps)
        address = int(region.addresses().ravel()[index]) + byte
        value = element.value
        if entry.before[number]:
            value = decoded(entry.before[number], address - region.lo, dtype)
        return Source(
            value, dtype, region.memory, address + entry.offset(region), entry.stamp, many
        )

    def _type(self, region: Region) -> DataType:
        return self._types.get(region.dtype) or _plain_type(region.dtype)

    def _loaded(self, number: int) -> Array:
        region = self._reads[number]
        values = np.zeros(region.shape, region.dtype)
        region.load(self._entry.before[number], values, -region.lo)
        return values

    def _numbers(self, number: int) -> Array:
        values = self._loaded(number).ravel()
        if values.dtype.kind == "V":
            return np.zeros(len(values))
        is_bfloat16 = self._type(self._reads[number]) is bfloat16
        return (widen(values, bfloat16) if is_bfloat16 else values).astype(np.float64)

    def _reaches(self, number: int, marked: Array) -> bool:
        """Whether the element depends on any of these elements, or bytes, of one read."""
        instruction, by_bytes = self._instruction, self._by_bytes
        results, sources = (
            [np.zeros(region.shape, region.dtype if by_bytes else bool) for region in regions]
            for regions in (self._writes, self._reads)
        )
        sources[number].reshape(-1).view(np.uint8)[marked] = 1
        if by_bytes:
            instruction.op(*results, *sources)
        elif instruction.steered:
            steering = range(len(sources))[-instruction.steered :]
            instruction.flow(*results, *sources, data=[*map(self._loaded, steering)])
        else:
            instruction.flow(*results, *sources)
        result = results[self._written].reshape(-1)
        return bool(result.view(np.uint8)[self._index * result.itemsize + self._byte * by_bytes])


def _active(region: Region) -> Array:
    return np.ones(region.size, bool) if region.mask is None else region.mask.ravel()


def _plain_type(storage: np.dtype[np.generic]) -> DataType:
    return DataType(storage.name) if storage.kind in "fiu" else uint8


def _is_subnormal(data: bytes, dtype: DataType) -> bool:
    """A small count or index would pass for a subnormal float."""
    return 0 < abs(decoded(data, 0, dtype)) < _LEAST_FLOAT32


def plausible(data: bytes, likely: DataType) -> DataType:
    """The type to show a load in, which native code knows only as these bytes."""
    if len(data) == likely.size and not _is_subnormal(data, likely):
        return likely
    return DataType(f"uint{8 * len(data)}") if len(data) in (2, 4, 8) else uint8


def decoded(data: bytes, offset: int, dtype: DataType) -> float:
    value: float = dtype.decode(dtype.codec.unpack_from(data + bytes(dtype.size), offset)[0])
    return value
