"""What Python hands the runtime for one run of C++ code."""

import ctypes
from collections.abc import Generator
from typing import Annotated, Any

from mcore.cpp.protocol.shared import Bool, Int, Unsigned, in_header

Server = Generator[Any, bytes, None]
"""A generator that is sent each message of the C++ code, and yields the answer."""


@in_header("jobs")
class Granule(ctypes.Structure):
    """A row of the table that bridge/windows.py keeps. It is all zeros where nothing is mapped."""

    window: Int
    """The number of the window that the granule belongs to."""
    bias: Int
    """An address less its offset in GM."""
    start: Unsigned
    """The address of the allocation."""
    bytes: Unsigned


@in_header("jobs")
class Watched(ctypes.Structure):
    """Addresses of the host's memory that a copy on a stream may still be using."""

    start: Unsigned
    end: Unsigned
    written: Bool


@in_header("jobs")
class WatchedList(ctypes.Array):  # type: ignore[type-arg]
    """It ends at the first item that is all zeros."""

    _type_, _length_ = Watched, 64


@in_header("jobs")
class Job(ctypes.Structure):
    """What Python asks of one run of C++ code."""

    server: Annotated[Server, "void*", ctypes.py_object]
    rethrow: Annotated[int, "std::add_pointer_t<void()>", ctypes.c_uint64]
    """Set for a *resident* job, whose C++ code is called from Python at any time and in any thread.

    Its server is a plain function. If that raises, this throws the error as a C++ exception.
    """
    body: Annotated[int, "std::add_pointer_t<int(void*)>", ctypes.c_uint64]
    data: Annotated[bytes, "const char*", ctypes.c_char_p]
    """`body` is called with the address of a copy of these bytes."""
    data_bytes: Unsigned
    interrupt: Int
    """The signal by which the run is asked to stop."""
    on_core: Bool
    core_type: Int
    """`AscendC::AIC` or `AscendC::AIV`."""
    block: Int
    blocks: Int
    gm: Unsigned
    """The address of Python's own view of GM."""
    gm_bytes: Unsigned
    windows: Unsigned
    """The address of the first granule."""
    windows_bytes: Unsigned
    granule_bits: Unsigned
    granules: Annotated[int, "const Granule*", ctypes.c_uint64]
    ub: Unsigned
    """The address at which raw pointers see UB."""
    library: Unsigned
    """The address of the running code's library, with its constants and variables."""
    library_bytes: Unsigned
    tables: Unsigned
    """The address of the library's constant arrays."""
    tables_bytes: Unsigned
    tables_window: Unsigned
    """The address of their copy in GM."""
    host_stack: Unsigned
    """How far down the stack of a program's `main` reaches."""
    reads_host: Bool
    """Whether a kernel may read the host's memory, as in Huawei's CPU mode."""
    tiling_key: Unsigned
    grants: Bool
    """Whether to ask for grants."""
