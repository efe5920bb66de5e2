"""What a core announces as it runs: a trace of steps, read by the checker and the timing model.

A step describes an instruction or a synchronisation at one source site, without its GM address.
A loop therefore repeats a few steps, and cores that do alike on different data have equal traces.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import lru_cache
from hashlib import blake2b
from operator import attrgetter
from struct import Struct
from typing import Any, NamedTuple

from mcore.arch import Arch, Pipe
from mcore.chip import format_bytes
from mcore.findings import NOWHERE, Site, Stack
from mcore.region import Region, Scattered

FIRST_MUTEX = 10_000
"""Flags from this number on stand for mutexes. A set of one replaces the last, and may stay."""


class Kind(IntEnum):
    """What a step does, in terms of the fields of `Step`."""

    WORK = 0
    """An instruction on `pipe` that touches `reads` and `writes`."""
    SET = 1
    """`pipe` sets flag `flag` for `target`."""
    WAIT = 2
    """`target` waits for flag `flag` from `pipe`."""
    BARRIER = 3
    """Later instructions of `pipe` wait for its earlier ones."""
    DRAIN = 4
    """Every pipe waits for all earlier instructions."""
    CROSS_SET = 5
    """`pipe` sets cross-core flag `flag` in `mode`."""
    CROSS_WAIT = 6
    """`pipe` waits for cross-core flag `flag`."""
    SCALAR = 7
    """The scalar unit reads or writes one element of UB, at the trace's next offset."""
    CACHED = 8
    """The scalar unit reads or writes one element of GM through its cache."""
    DIRECT = 9
    """The scalar unit reads or writes one element of GM, bypassing its cache."""
    FLUSH = 10
    """The scalar cache writes back and drops one line, or with `entire` all of them."""


class Reservation(NamedTuple):
    """The buffers that one call gave to a queue, a `TBuf` or a pool."""

    holder: str
    """Such as "VECIN queue"."""
    memory: str
    start: int
    size: int
    """Of one buffer. They follow one another."""
    buffers: int
    stack: Stack
    number: int
    """How many holders got their memory from the same allocator before this one."""
    movable: bool
    """Whether later reservations would make way if the kernel asked for more here."""

    @property
    def end(self) -> int:
        return self.start + self.size * self.buffers

    def __str__(self) -> str:
        size = format_bytes(self.size)
        amount = f"{self.buffers} x {size}" if self.buffers > 1 else size
        return f"{self.holder}, {amount}"


@dataclass(slots=True, eq=False, repr=False, match_args=False)
class Step:
    """One entry of a trace. A step is never modified once `place` has given it a site."""

    kind: Kind
    pipe: Pipe = Pipe.S
    name: str = ""
    """The instruction's name in the kernel language."""
    reads: tuple[Region, ...] = ()
    writes: tuple[Region, ...] = ()
    target: Pipe = Pipe.S
    flag: int = 0
    mode: int = 0
    """The cross-core mode of a CROSS_SET, which says who sends and who receives the flag."""
    cycles: float = 0.0
    """Cycles for which the instruction occupies a compute pipe, start-up and conflicts aside."""
    atomic: str = ""
    """The operation and type, such as "add float32", if the GM write is a read-modify-write.

    A scalar atomic that changes nothing may be a load.
    """
    chained: bool = False
    """Whether the hardware orders the step after its pipe's earlier work on the same bytes."""
    copies: bool = False
    """Whether the step writes exactly the elements that it reads, in their order."""
    passes: int = 0
    """If the step is a whole routine, how many of its instructions each wait for the one before.

    Its regions are then all that those instructions touch together.
    """
    switches_mode: bool = False
    """Whether the call turns counter mode on and off again, as a count form does on the 910B."""
    unit_flag: int = 0
    """2 or 3 if the instruction waits for unit flags. A BARRIER with any value clears them all."""
    polls: bool = False
    """Whether the step is a library's wait for a word of GM. See `check/polling.py` for others."""
    entire: bool = False
    """Whether a FLUSH covers the whole scalar cache, or a WAIT is for all that it `guards`."""
    counted: bool = False
    """Whether the step is a GM barrier's store or poll. The k-th poll pairs with the k-th store."""
    bypass_l2: bool = False
    thread_role: int = 0
    """If the step is all that SIMT threads did at one site: bits of `check.thread_roles`."""
    folds: bytes = b""
    """If not empty, this SCALAR or CACHED step is *folded*: it stands for many steps with this
    tag, between which nothing synchronises. Its region is `Scattered`, and has all their bytes."""
    guards: Reservation | None = None
    """For the flag that hands a freed buffer back: the buffers of its queue."""
    gm: Region | None = None
    """The operand in GM. The trace's next address says where that is."""
    stack: Stack = NOWHERE
    tag: bytes = b""
    """A digest of the other fields, from which the digest of a trace is made."""

    def at(self, name: str, stack: Stack, **changes: Any) -> "Step":
        """A copy placed at a source site."""
        step = Step(*FIELDS(self))
        for field, value in changes.items():
            setattr(step, field, value)
        step.place(name, stack)
        return step

    def place(self, name: str, stack: Stack) -> None:
        """Give the step its site, and a tag that equal steps share in every process."""
        self.name, self.stack, self.gm = self.name or name, stack, None
        regions = self.reads + self.writes
        for region in regions:
            if region.memory == "GM":
                self.gm = region
        parts = [_heading(_PLAIN(self), len(self.reads)), _DOUBLE(self.cycles)]
        for region in regions:
            parts += region.layout(), f"{region.offset} {region.owner}\0".encode(errors="replace")
        self.tag = blake2b(b"".join(parts), digest_size=8).digest()

    def __reduce__(self) -> tuple[Any, ...]:
        return Step, FIELDS(self)

    def folded(self, region: Scattered) -> "Step":
        """The step that stands for this scalar access at all of the region's elements."""
        operand = {"writes" if self.writes else "reads": (region,)}
        return self.at(self.name, self.stack, folds=self.tag, **operand)

    @property
    def site_tag(self) -> bytes:
        """The tag, or for a folded step that of the steps that it stands for."""
        return self.folds or self.tag

    @property
    def accesses(self) -> int:
        """How many steps it stands for."""
        return (self.reads + self.writes)[0].size if self.folds else 1

    @property
    def stores(self) -> bool:
        """Whether the step writes GM."""
        return self.gm in self.writes

    @property
    def scalar_atomic(self) -> bool:
        """Whether the step is an atomic that returns the old value to the scalar unit."""
        return bool(self.atomic) and self.kind is Kind.DIRECT

    @property
    def exchanges(self) -> bool:
        """Whether the step is a scalar exchange or compare-and-swap."""
        return self.scalar_atomic and self.atomic.startswith("exchange")

    @property
    def may_poll(self) -> bool:
        """Whether the step loads GM to where the scalar unit can read it."""
        if self.gm is None or self.gm.lo == self.gm.hi or self.stores or self.thread_role:
            return False
        return self.pipe is Pipe.S or self.writes[0].memory == "UB"

    @property
    def informs(self) -> bool:
        """Whether the step brings data to the scalar unit, which may then branch on it."""
        if self.pipe is Pipe.S:
            return bool(self.atomic) or any(region.size for region in self.reads)
        return any(region.memory in _SCALAR_RESULTS for region in self.writes)

    def site(self, action: str = "") -> Site:
        pipe = self.target if self.kind == Kind.WAIT else self.pipe
        return Site(self.stack, pipe.name, action, self.name)

    def __repr__(self) -> str:
        return f"Step({self.kind.name}, {self.pipe.name}, {self.name} at {self.stack[0]})"


_SCALAR_RESULTS = "ACC_VAL", "RSVD_CNT", "VMS4_SR"
"""The registers that the scalar unit reads with no step of its own."""
_NOT_PLAIN = "reads", "writes", "gm", "cycles", "tag"
_PLAIN = attrgetter(*(field.name for field in fields(Step) if field.name not in _NOT_PLAIN))
FIELDS = attrgetter(*(field.name for field in fields(Step)))
"""A step's fields, as its constructor takes them."""
_DOUBLE = Struct("d").pack


@lru_cache(1024)
def _heading(*values: object) -> bytes:
    return blake2b(ascii(values).encode(), digest_size=16).digest()


class Rules(NamedTuple):
    """What orders a core's instructions besides the steps of its trace."""

    arch: Arch
    auto_sync: bool
    """The compiler orders V after V, and S against V, MTE2 and MTE3. Never true on a cube core."""
    in_order: bool
    """The compiler replaces the kernel's synchronisation by its own, which orders everything."""
    check: bool
    """Whether to search for hazards."""


class Trace(NamedTuple):
    """All that one actor did, except where in GM it did it."""

    rules: Rules
    steps: Sequence[Step]
    offsets: bytes
    """The UB address of each SCALAR step, as int64."""
    complete: bool
    """Whether the kernel ran to its end."""
    reservations: Sequence[Reservation] = ()
    """No check depends on them, so the digest leaves them out."""

    def digest(self) -> bytes:
        tags = b"".join(map(_TAG, self.steps))
        head = b"%d %d %d %d %d %d" % (*self.rules, self.complete, len(tags))
        return blake2b(head + tags + self.offsets, digest_size=16).digest()


_TAG = attrgetter("tag")
