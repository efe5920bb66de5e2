"""How kernels declare their types, and how host code launches them and copies their data."""

import ctypes
from enum import IntEnum
from typing import Annotated, NamedTuple

from mcore.cpp.protocol.shared import Bool, Int, Unsigned, in_header


@in_header("marks")
class TypeName(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = ctypes.c_char, 96


@in_header("marks")
class Declaration(ctypes.Structure):
    """What a kernel says of its type, as it lies in the compiled library."""

    key: Unsigned
    """The tiling key that it is for, or `ANY_KEY`."""
    name: Annotated[bytes, "TypeName", TypeName]
    """Such as KERNEL_TYPE_AIV_ONLY. Empty for a qualifier, which gives the next two instead."""
    cubes: Int
    vectors: Int


ANY_KEY = (1 << 64) - 1


@in_header("cpu_debug")
class KernelMode(IntEnum):
    """The kernel types of Huawei's CPU mode."""

    MIX_MODE = 0
    AIC_MODE = 1
    AIV_MODE = 2
    MIX_AIC_1_1 = 3


@in_header("acl")
class Copy(NamedTuple):
    """Rows of bytes that a program's host code copies or fills."""

    to: Unsigned
    to_pitch: Unsigned
    source: Unsigned
    """An address, or the byte to fill with."""
    source_pitch: Unsigned
    bytes: Unsigned
    rows: Unsigned
    fills: Bool
    on_stream: Bool
    stream: Unsigned


@in_header("entry")
class Launch(NamedTuple):
    """A kernel launch by a program's host code."""

    callee: Annotated[str, "Name"]
    kernel: Unsigned
    """The address of the function that is launched, or 0 if only `body` leads to it."""
    blocks: Int
    stream: Unsigned
    stack: Unsigned
    """An address below all that `main` has on its stack."""
    mode: Int
    """A `KernelMode`, or -1 if the program has set none."""
    cpu_debug: Bool
    tiling_key: Unsigned
    body: Unsigned
    """The address of a function that takes the closure, which holds the kernel's arguments."""
    closure: Unsigned
    closure_bytes: Unsigned
    addresses: Unsigned
    """The address of a word for each argument: its value if it is a pointer, and otherwise 0."""
    arguments: Unsigned
