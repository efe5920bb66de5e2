"""The record of how a vector function made its lanes. See native/vector_unit/history.cpp."""

import ctypes
from enum import IntEnum
from typing import Annotated

from mcore.cpp.protocol.shared import Bool, Int, Unsigned, in_header
from mcore.cpp.protocol.vector_unit import CallSite

_Byte = Annotated[int, "uint8_t", ctypes.c_uint8]
_Word = Annotated[int, "uint32_t", ctypes.c_uint32]


@in_header("vector_unit")
class Tracing(IntEnum):
    OFF = 0
    NON_FINITE = 1
    """Only the lanes in which a NaN or an infinity arises are recorded, for `trap_nan`."""
    ALL = 2


@in_header("vector_unit")
class Maker(IntEnum):
    """A byte's *maker* is the number of a `LaneEvent` times `BYTES`, plus its place in that event.

    The numbers below `FIRST_EVENT` stand for no event.
    """

    UNKNOWN = 0
    SCALAR = 1
    NOTHING = 2
    """For a register that was never written."""
    FIRST_EVENT = 3
    BYTES = 256


@in_header("vector_unit")
class LaneAction(IntEnum):
    COMPUTE = 0
    REDUCE = 1
    """Each operand stands for several lanes."""
    DISABLE = 2
    """A mask has made lanes zero."""
    LOAD = 3
    SCALAR_LOAD = 4
    STORE = 5
    SCALAR_STORE = 6


@in_header("vector_unit")
class TracedOperation(ctypes.Structure):
    """An operation in the kernel's code, under its callers."""

    where: Annotated[CallSite, "CallSite", CallSite]
    name: Annotated[bytes, "const char*", ctypes.c_char_p]
    action: Int


@in_header("vector_unit")
class LaneValue(ctypes.Structure):
    bits: Unsigned
    maker: _Word
    """That of its first byte."""
    size: Annotated[int, "uint16_t", ctypes.c_uint16]
    """In bytes. 0 if there is no such operand."""
    element: _Byte
    mixed: Bool
    """Whether its other bytes come from elsewhere."""


@in_header("vector_unit")
class LaneOperands(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = LaneValue, 3


@in_header("vector_unit")
class LaneEvent(ctypes.Structure):
    """One lane's arithmetic, or an access to a run of bytes, whose one operand has their count."""

    operation: _Word
    address: Annotated[int, "int32_t", ctypes.c_int32]
    """Of an access, in UB."""
    operands: Annotated[LaneOperands, "LaneOperands", LaneOperands]
    result: Annotated[LaneValue, "LaneValue", LaneValue]
    """Of arithmetic."""
