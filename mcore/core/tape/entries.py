"""What a tape is made of: a list of entries, each a form and its places in GM."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from mcore.findings import NOWHERE, Stack
from mcore.numerics.strided_copy import mover
from mcore.region import Array, Region

GROUP_BITS = 40
"""A *place* is an address in GM that does not depend on where the arguments lie.

Its bits from here up number a group of arguments that touch one another. The lower ones count
bytes from the group's start, rounded down to `GROUP_ALIGNMENT`.
"""
GROUP_ALIGNMENT = 512
"""A tape serves only groups whose starts lie alike within this many bytes."""
MAX_STEERING_BYTES = 1 << 14
"""The most that a group may hold if the scalar unit reads it, since each launch compares it."""


class Group(NamedTuple):
    """Arguments that touch one another in GM, and so move together."""

    start: int
    end: int
    written: bool = False
    """Whether any core of the launch stores to it."""

    @property
    def origin(self) -> int:
        """The address of its first place."""
        return self.start - self.start % GROUP_ALIGNMENT


class Nature(IntEnum):
    """How a form's `op` is called, and what may be changed about it. Later ones allow more."""

    SIGNAL = 0
    """`op()` signals to another core, or waits for one."""
    BOUND = 1
    """`op(*addresses)` reaches its operands by itself, given the lowest address of any in GM."""
    FILL = 2
    """Like `BOUND`, but `op` only writes constants, and may be left out if nothing reads them."""
    PINNED = 3
    """`op` gets views as an instruction's does, but they must be the ones that were recorded."""
    PURE = 4
    """`op` works on its views alone, so those may lie anywhere."""
    POINTWISE = 5
    """See `Instruction.pointwise`."""
    COPY = 6
    """`op` copies one region to another of the same shape and type."""


@dataclass(frozen=True, eq=False, slots=True)
class Form:
    """An instruction with its scalar operand. Each of its regions in GM has a `lo` of 0."""

    nature: Nature
    op: Callable[..., object]
    regions: tuple[Region, ...] = ()
    """The writes, and then the reads."""
    outputs: int = 0
    scalar: tuple[Array, ...] = ()
    stack: Stack = NOWHERE

    @property
    def stores(self) -> bool:
        """Whether it writes GM."""
        return any(region.memory == "GM" for region in self.regions[: self.outputs])

    @property
    def rearranges(self) -> bool:
        """For a copy: whether its two sides have different strides."""
        return self.regions[0].strides != self.regions[1].strides

    @property
    def identity(self) -> object:
        """A value that is equal for forms that do the same, wherever the kernel has them."""
        operands = tuple((region.memory, region.identity()) for region in self.regions)
        op = None if self.nature is Nature.COPY else self.op
        return (
            self.nature,
            op,
            operands,
            self.outputs,
            *((a.dtype, a.tobytes()) for a in self.scalar),
        )


class Entry(NamedTuple):
    form: Form
    places: tuple[int, ...] = ()
    """The place of the lowest byte of each region in GM."""


def copy_form(dst: Region, src: Region, stack: Stack) -> Form:
    return Form(Nature.COPY, mover(dst, src), (dst, src), 1, stack=stack)


def in_gm(region: Region) -> Region:
    """The same layout in GM, with its lowest byte at 0."""
    return Region("GM", region.offset - region.lo, region.shape, region.strides, region.dtype)
