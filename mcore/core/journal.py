"""A core's journal: its latest instructions, each with the values that it read.

Only a rerun that explains a wrong result keeps one. See `provenance.py` for its use.
"""

from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic_ns
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from mcore.core.core import Core
from mcore.core.instruction import Instruction, Issue, moved
from mcore.findings import Site
from mcore.numerics.formats import DataType
from mcore.region import Region
from mcore.trace import Kind, Step

if TYPE_CHECKING:
    from mcore.core.provenance import Link, Source

_BUDGET = 1 << 28
"""The bytes that a journal holds, beyond which it forgets its oldest entries."""
_ENTRY_BYTES = 400


class Details(NamedTuple):
    """What a step does not say of its instruction."""

    instruction: Instruction
    scalar: float | None
    types: dict[np.dtype[Any], DataType]
    """The types of the call's tensors, by their storage. A region has only the latter."""


class History(Protocol):
    """What happened inside a vector function or a SIMT function, which ran natively."""

    size: int
    """The bytes that it takes."""

    def link(self, element: "Source", function: Site) -> "Link": ...


class Entry(NamedTuple):
    step: Step
    call: Details | None
    time: int
    """How many steps the core had taken with it."""
    stamp: int
    """The host's clock, to compare with the stamps of stores."""
    base: int
    """The GM address of the step, or the UB address of a scalar access."""
    before: list[bytes]
    """The bytes that each read spans, and then an atomic store. Empty where they are only moved."""
    history: History | None

    def offset(self, region: Region) -> int:
        """What to add to the addresses of one of the step's regions."""
        return self.base if region.memory == "GM" or self.step.kind is Kind.SCALAR else 0

    def writing(self, memory: str, address: int) -> int | None:
        """The index of the write that holds a byte."""
        for index, region in enumerate(self.step.writes):
            if region.memory == memory and _holds(region, address - self.offset(region)):
                return index
        return None


def _holds(region: Region, address: int) -> bool:
    if not region.lo <= address < region.hi:
        return False
    starts, lengths = region.runs()
    return bool(((starts <= address) & (address < starts + lengths)).any())


class Journal:
    """Observes a core for one block, and calls `on_store` after noting each store to GM."""

    def __init__(self, core: Core, on_store: Callable[[Entry], None]) -> None:
        self.entries: deque[Entry] = deque()
        self.complete = True
        """Whether the journal still has the block's first step."""
        self.call: Details | None = None
        """The details of the instruction that is being issued."""
        self.history: History | None = None
        """That of the function whose step comes next."""
        self._core, self._on_store, self._size = core, on_store, 0
        core.block_locals[Journal] = self
        core.observe(self.note)

    def note(self, step: Step) -> None:
        history, self.history = self.history, None
        if not (step.reads or step.writes):
            return
        core, call, self.call = self._core, self.call, None
        base = (
            core.addresses[-1] if step.gm else core.offsets[-1] if step.kind is Kind.SCALAR else 0
        )
        entry = Entry(step, call, len(core.steps), monotonic_ns(), base, [], history)
        for region in step.reads:
            if call:
                keeps = step.atomic or not (call.instruction.flow is moved or region.memory == "GM")
            else:  # No flow leads through a step of native code, so only single elements matter.
                keeps = step.kind is not Kind.WORK and not step.folds
            entry.before.append(self._bytes(region, entry.offset(region)) if keeps else b"")
        if step.atomic:
            entry.before.append(self._bytes(step.writes[0], base))
        self._size += _size(entry, self.entries[-1] if self.entries else None)
        self.entries.append(entry)
        while self._size > _BUDGET and len(self.entries) > 1:
            oldest = self.entries.popleft()
            self._size, self.complete = self._size - _size(oldest, self.entries[0]), False
        if step.stores:
            self._on_store(entry)

    def _bytes(self, region: Region, offset: int) -> bytes:
        core = self._core
        if region.memory == "L0C":
            core.l0c_sums.settle(region.lo, region.hi)
        memory = core.gm if region.memory == "GM" else core.buffers.bytes[region.memory]
        return bytes(memory[region.lo + offset : region.hi + offset])


def _size(entry: Entry, neighbour: Entry | None) -> int:
    """A history that neighbours share counts once."""
    history = None if neighbour and neighbour.history is entry.history else entry.history
    return _ENTRY_BYTES + sum(map(len, entry.before)) + (history.size if history else 0)


def journalled(core: Core, instruction: Instruction, scalar_at: int, issue: Issue) -> Issue:
    """`issue`, after telling the block's journal, if it has one, what the step stands for."""

    def issue_journalled(args: Sequence[Any]) -> None:
        if journal := core.block_locals.get(Journal):
            kind, scalar = instruction.scalar, None
            if kind:
                scalar = kind.decode(kind.encode(getattr(args[scalar_at], "key", args[scalar_at])))
            dtypes = [getattr(arg, "dtype", None) for arg in args]
            types = {each.storage: each for each in dtypes if isinstance(each, DataType)}
            journal.call = Details(instruction, scalar, types)
        issue(args)

    return issue_journalled


def note_arrival(core: Core, region: Region) -> None:
    """Tell the block's journal that a partner has written these bytes. A trail ends there."""
    if journal := core.block_locals.get(Journal):
        journal.note(Step(Kind.WORK, writes=(region,)).at("another core's write", core.stack()))
