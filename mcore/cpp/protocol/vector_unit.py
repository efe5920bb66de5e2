"""What Python shares with the library that runs vector functions."""

import ctypes
from enum import IntEnum
from typing import Annotated

from mcore.check import origins
from mcore.cpp.protocol.shared import Bool, Int, Unsigned, in_header


@in_header("vector_unit")
class VectorLimit(IntEnum):
    UB_BYTES = 256 << 10
    BUFFERS = 256
    FIRST_ERROR = origins.FIRST_ERROR


@in_header("vector_unit")
class ExposedBuffer(ctypes.Structure):
    """A buffer in UB into which the block has taken a pointer."""

    number: Int
    start: Int
    end: Int
    window: Int
    """The window of its pointers, or 0 if it has none. See native/ub_windows.cpp."""


@in_header("vector_unit")
class ExposedBuffers(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = ExposedBuffer, int(VectorLimit.BUFFERS)


@in_header("vector_unit")
class VectorUnit(ctypes.Structure):
    """What register-level code keeps from one function to the next. Each block starts afresh."""

    exposed_count: Int
    measured: Int
    """For how many of `exposed` Python has filled in the bounds."""
    has_bare_pointers: Bool
    """Whether the block has a pointer into UB that comes from no buffer, as one from a number."""
    ub_bytes: Int
    """0 until Python has set this and the next four."""
    control: Unsigned
    computes: Bool
    tracing: Int
    """A `Tracing`."""
    shadow: Annotated[int, "uint8_t*", ctypes.c_uint64]
    """UB's shadow bytes, or null if nothing is checked."""
    origins: Annotated[int, "uint8_t*", ctypes.c_uint64]
    address_register: Int
    """AR, or -1 until it is cleared."""
    squeezed: Int
    """The bytes that a `Squeeze` has left for the next store, or -1."""
    root_frame: Annotated[int, "void*", ctypes.c_uint64]
    scalar_access: Annotated[
        int, "std::add_pointer_t<void(uint64_t, size_t, bool)>", ctypes.c_uint64
    ]
    """While a function runs: what takes the accesses of pointers to UB."""
    exposed: Annotated[ExposedBuffers, "ExposedBuffers", ExposedBuffers]


@in_header("vector_unit")
class ReturnAddresses(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = ctypes.c_int64, 48


@in_header("vector_unit")
class CallSite(ctypes.Structure):
    depth: Int
    calls: Annotated[ReturnAddresses, "ReturnAddresses", ReturnAddresses]


@in_header("vector_unit")
class Flaw(IntEnum):
    """What can be wrong in a vector function. bridge/vector_flaws.py has the words for each."""

    BLANK = 0
    LOAD_OUTSIDE = 1
    OUTSIDE_UB = 2
    MISALIGNED = 3
    LOAD_AFTER_STORE = 4
    STORE_AFTER_STORE = 5
    STORE_AFTER_LOAD = 6
    SCALAR_RACE = 7
    SCALAR_UNWRITTEN = 8
    UNDEFINED_INDEX = 9
    UNPRIMED = 10
    UNFLUSHED = 11
    UNCLEARED = 12
    UNSQUEEZED = 13
    LOAD_LONG_AFTER_STORE = 14
    UNDEFINED_COUNT = 15
    SCALAR_AFTER_LOAD = 16
    STORE_AFTER_SCALAR = 17
    SCALAR_OUTSIDE = 18
