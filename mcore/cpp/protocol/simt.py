"""What C++ and Python share of SIMT threads."""

import ctypes
from enum import IntEnum
from typing import Annotated

from mcore.check.thread_roles import ThreadRole
from mcore.cpp.protocol.shared import Bool, Int, in_header
from mcore.isa.simt import launch, steps

in_header("simt_runtime")(ThreadRole)


@in_header("simt_runtime")
class ThreadLimit(IntEnum):
    THREADS = launch.MAX_THREADS
    DEFAULT_BOUND = launch.DEFAULT_BOUND
    WARP = launch.WARP
    ROLES = 2 * max(ThreadRole)
    """A combination of roles is less than this."""
    ROLE_SHIFT = 16
    """A site is logged under its number. Above that are its role and its count of lines."""
    LINE_BYTES = steps.LINE_BYTES
    TRACED_ACCESSES = 1 << 21


@in_header("simt_runtime")
class ThreadRules(ctypes.Structure):
    """What Python asks of one call of a SIMT function."""

    check: Bool
    traces: Bool
    """Whether each access is kept as a `TracedAccess`."""
    excused: Annotated[bytes, "const char*", ctypes.c_char_p]
    """A square table: whether accesses with these two combinations of roles may be unordered."""


@in_header("simt_runtime")
class ThreadGrant(ctypes.Structure):
    """Where a site's threads may go without asking. One in UB lasts for one call."""

    start: Int
    end: Int
    shadow: Annotated[int, "uint8_t*", ctypes.c_int64]
    """UB's shadow bytes, if it is checked."""
    unwritten_start: Int
    unwritten_end: Int
    """The offsets between which GM may hold poison."""
    ready: Annotated[int, "const uint8_t*", ctypes.c_int64]
    """For each chunk of a workspace from `workspace` on, whether it has been given its poison."""
    workspace: Int
    overread_start: Int
    overread_end: Int
    """Offsets outside the site's buffer, if Python asks whether its loads there do any harm."""


@in_header("simt_runtime")
class ThreadId(ctypes.Structure):
    """A thread's number in its block, and the block's in the grid."""

    thread: Int
    block: Int


@in_header("simt_runtime")
class TracedAccess(ctypes.Structure):
    """One access, for the trail of a wrong value."""

    site: Int
    thread: Int
    block: Int
    offset: Int
    bits: Annotated[int, "uint64_t", ctypes.c_uint64]
    """What a load or an atomic finds."""


@in_header("simt_runtime")
class WatchedLoad(ctypes.Structure):
    """What a thread that spins has seen."""

    address: Int
    bytes: Int
    value: Annotated[int, "uint64_t", ctypes.c_uint64]
