"""Atomic mode, in which copies to GM combine with what is there."""

from enum import IntEnum

from mcore.core.core import Core, running
from mcore.findings import Fault
from mcore.isa.modes import must_undo
from mcore.numerics.formats import DataType, bfloat16, float16, float32, int8, int16, int32
from mcore.operands.fields import U16, Template
from mcore.operands.scalars import typed

__all__ = [
    "AtomicDtype",
    "AtomicOp",
    "disable_dma_atomic",
    "get_store_atomic_config",
    "set_atomic_add",
    "set_atomic_max",
    "set_atomic_min",
    "set_atomic_none",
    "set_atomic_type",
    "set_store_atomic_config",
]

_ATOMIC_TYPES = (int8, int16, int32, float16, bfloat16, float32)


def set_atomic_type(dtype: DataType) -> None:
    """Choose the type in which atomic stores combine."""
    if dtype not in _ATOMIC_TYPES:
        raise Fault("parameter", f"atomic stores take {_ATOMIC_TYPES}, not {dtype}")
    running.core.registers = running.core.registers.set(atomic_type=dtype)


def _turn_on(mode: str, dtype: DataType) -> Core:
    set_atomic_type(dtype)
    running.core.registers = running.core.registers.set(atomic=mode)
    return running.core


def set_atomic_add(dtype: DataType = float32) -> None:
    """Make every later copy to GM add to what is there, until `set_atomic_none`."""
    must_undo(_turn_on("add", dtype), "atomic", "atomic mode", "set_atomic_none")


def set_atomic_max(dtype: DataType = float32) -> None:
    """Make every later copy to GM keep the larger value, until `set_atomic_none`."""
    must_undo(_turn_on("max", dtype), "atomic", "atomic mode", "set_atomic_none")


def set_atomic_min(dtype: DataType = float32) -> None:
    """Make every later copy to GM keep the smaller value, until `set_atomic_none`."""
    must_undo(_turn_on("min", dtype), "atomic", "atomic mode", "set_atomic_none")


def set_atomic_none() -> None:
    """Make copies to GM overwrite again."""
    running.core.registers = running.core.registers.set(atomic=None)


disable_dma_atomic = set_atomic_none


class AtomicDtype(IntEnum):
    ATOMIC_NONE = 0
    ATOMIC_F32 = 1
    ATOMIC_F16 = 2
    ATOMIC_S16 = 3
    ATOMIC_S32 = 4
    ATOMIC_S8 = 5
    ATOMIC_BF16 = 6


class AtomicOp(IntEnum):
    ATOMIC_SUM = 0


def set_store_atomic_config(
    atomic_type: Template[AtomicDtype], atomic_op: Template[AtomicOp]
) -> None:
    """Set the register of the scalar unit's atomic store. Copies to GM do not read it."""
    config = int(AtomicDtype(atomic_type)), int(AtomicOp(atomic_op))
    running.core.registers = running.core.registers.set(store_atomic=config)


def get_store_atomic_config() -> tuple[U16, U16]:
    """The type and the operation that `set_store_atomic_config` gave."""
    atomic_type, atomic_op = running.core.registers.store_atomic
    return typed(atomic_type), typed(atomic_op)
