"""The grants under which C++ makes scalar accesses by itself, and its log of them."""

import ctypes
from enum import IntEnum
from typing import Annotated

from mcore.chip import CACHE_LINE
from mcore.core import undo, unwritten
from mcore.cpp.protocol.shared import Bool, Int, in_header


@in_header("grants")
class Limit(IntEnum):
    """Figures that both sides of a `Grant` and of the `AccessLog` go by."""

    SITES = 4096
    """The most sites that have grants at once."""
    LINE = CACHE_LINE
    POISON_WORD = unwritten.POISON_WORD
    WORKSPACE_CHUNK = unwritten.CHUNK
    UNDO_CHUNK = undo.CHUNK


@in_header("grants")
class Addressing(IntEnum):
    """How a site reaches its elements."""

    LOCAL_TENSOR = 0
    GLOBAL_TENSOR = 1
    UB_POINTER = 2
    GM_POINTER = 3


@in_header("grants")
class Grant(ctypes.Structure):
    """Which accesses a site may make by itself until the block ends. See bridge/grants.py.

    Elements are given by their offset in GM or UB. Each table is indexed as if it began at offset
    0, and is null if it is not needed.
    """

    site: Int
    """The number under which the accesses are logged."""
    start: Int
    end: Int
    memory: Annotated[int, "char*", ctypes.c_int64]
    """The address of offset 0."""
    in_gm: Bool
    vetoes: Annotated[tuple[object, ...], "void*", ctypes.py_object]
    """Objects, each followed by the name of an attribute. Nothing is granted while one is true."""
    shadow: Annotated[int, "uint8_t*", ctypes.c_int64]
    """UB's shadow bytes. A load of an undefined byte is refused, and a store defines its bytes."""
    poison: Bool
    """Whether to refuse a load from a word that holds the poison of unwritten GM."""
    ready: Annotated[int, "const uint8_t*", ctypes.c_int64]
    """For each chunk of a workspace from `workspace` on, whether it has been given its poison."""
    workspace: Int
    contested: Annotated[int, "const uint8_t*", ctypes.c_int64]
    """For each cache line, whether it is refused."""
    kept: Annotated[int, "uint8_t*", ctypes.c_int64]
    """For each chunk of the undo log, whether its old bytes have been logged."""


@in_header("grants")
class LogRecord(ctypes.Structure):
    """One access, or all that one site has made since Python last had control."""

    site: Int
    offset: Int
    """The offset of its lowest byte."""
    stamp: Int
    """For stores to GM, the host's clock just before the first. Otherwise 0."""
    accesses: Int
    rows: Int
    """How many of the log's next `Progression`s hold its bytes. One access has none."""


@in_header("grants")
class Progression(ctypes.Structure):
    """A row of the table of a `Scattered` region."""

    length: Int
    stride: Int
    count: Int


@in_header("grants")
class LogRecords(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = LogRecord, Limit.SITES


@in_header("grants")
class AccessLog(ctypes.Structure):
    """What C++ has accessed by itself. Python takes it in before it looks at the next message."""

    count: Int
    """How many `LogRecords` are waiting, in the order of their first accesses."""
    progressions: Annotated[int, "Progression*", ctypes.c_int64]
    defined: Bool
    """Whether a store has changed the shadow."""
    folded: Int
    """How many accesses of the block have been folded."""
    stall_after: Int
    """After this many accesses in a row to no new element, C++ says that it has `stalled`."""
    old_chunks: Annotated[int, "char*", ctypes.c_int64]
    """What the block's stores have overwritten, as rows of `undo.STAMPED`."""
    old_bytes: Int
