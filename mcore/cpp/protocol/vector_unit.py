"""What Python shares with the library that runs vector functions."""

import ctypes
from enum import IntEnum
from typing import Annotated

from mcore.cpp.protocol.shared import Bool, Int, Unsigned, in_header


@in_header("vector_unit")
class VectorLimit(IntEnum):
    UB_BYTES = 256 << 10
    BUFFERS = 256


@in_header("vector_unit")
class ExposedBuffer(ctypes.Structure):
    """A buffer in UB into which the block has taken a pointer."""

    number: Int
    start: Int
    end: Int


@in_header("vector_unit")
class ExposedBuffers(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = ExposedBuffer, int(VectorLimit.BUFFERS)


@in_header("vector_unit")
class VectorUnit(ctypes.Structure):
    """What register-level code keeps from one function to the next. Each block starts afresh."""

    exposed_count: Int
    measured: Int
    """For how many of `exposed` Python has filled in the bounds."""
    ub_bytes: Int
    """0 until Python has set this and the next three."""
    control: Unsigned
    computes: Bool
    shadow: Annotated[int, "uint8_t*", ctypes.c_uint64]
    """That of UB, or null if nothing is checked."""
    origins: Annotated[int, "uint8_t*", ctypes.c_uint64]
    address_register: Int
    """AR, or -1 until it is cleared."""
    squeezed: Int
    """The bytes that a `Squeeze` has left for the next store, or -1."""
    root_frame: Annotated[int, "void*", ctypes.c_uint64]
    scalar_access: Annotated[
        int, "std::add_pointer_t<void(int64_t, size_t, bool)>", ctypes.c_uint64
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
    """What can be wrong in a vector function. bridge/vector_functions.py has the words for each."""

    BLANK = 0
    UNWRITTEN = 1
    LOAD_OUTSIDE = 2
    OUTSIDE_UB = 3
    MISALIGNED = 4
    LOAD_AFTER_STORE = 5
    STORE_AFTER_STORE = 6
    STORE_AFTER_LOAD = 7
    SCALAR_RACE = 8
    SCALAR_UNWRITTEN = 9
    UNDEFINED_INDEX = 10
    UNPRIMED = 11
    UNFLUSHED = 12
    UNCLEARED = 13
    UNSQUEEZED = 14
    STORE_OUTSIDE = 15
    OVERWRITTEN = 16
    LOAD_LONG_AFTER_STORE = 17
    UNDEFINED_COUNT = 18
    SCALAR_AFTER_LOAD = 19
