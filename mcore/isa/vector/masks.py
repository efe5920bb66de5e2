"""The mask registers, which choose the lanes of calls that pass `is_set_mask=False`."""

from enum import IntEnum

from mcore.core.core import running
from mcore.core.registers import ALL_LANES
from mcore.dispatch.operation import Planned, instruction
from mcore.grid import AIV
from mcore.isa.modes import must_undo, must_undo_at
from mcore.isa.vector.addressing import mask_bits
from mcore.numerics.formats import DataType
from mcore.operands.fields import I32, U64, Template

__all__ = [
    "MASK_PLACEHOLDER",
    "MaskMode",
    "reset_mask",
    "set_mask_count",
    "set_mask_norm",
    "set_vector_mask",
]

MASK_PLACEHOLDER = 0
"""What to pass as a mask that `is_set_mask=False` leaves unused."""


class MaskMode(IntEnum):
    NORMAL = 0
    COUNTER = 1


def _set_mask(bits: int) -> Planned:
    core, stack = running.core, running.core.stack()
    if core.kind != AIV:
        return None
    return [
        core.registers.with_mask(bits, "set_vector_mask"),
        lambda args: must_undo_at(core, stack, "kernel_mask", "this mask", "reset_mask"),
    ]


@instruction
def set_vector_mask(
    length: I32, dtype: Template[DataType], mode: Template[MaskMode] = MaskMode.NORMAL
) -> Planned:
    """Enable the first `length` lanes; with COUNTER, set the element count. The mode stays."""
    return _set_mask(mask_bits(length, mode == MaskMode.COUNTER))


@set_vector_mask.overload
def set_mask_words(
    mask_high: U64,
    mask_low: U64,
    dtype: Template[DataType],
    mode: Template[MaskMode] = MaskMode.NORMAL,
) -> Planned:
    """Set a bit for each lane, the high word first. In counter mode the low word is the count."""
    return _set_mask(mask_high << 64 | mask_low)


def reset_mask() -> None:
    """Enable every lane."""
    running.core.registers = running.core.registers.with_mask(ALL_LANES)


def set_mask_count() -> None:
    """Make the mask a total number of elements, from which the repeats follow."""
    core = running.core
    if core.kind == AIV:
        core.registers = core.registers.set(counter_mode=True)
        must_undo(core, "counter_mode", "the mask's counter mode", "set_mask_norm")


def set_mask_norm() -> None:
    """Make the mask choose the lanes of each repeat again."""
    running.core.registers = running.core.registers.set(counter_mode=False)
