"""GM: one sparse shared mapping, made before any worker is forked.

The mapping has no name, so it cannot outlive its processes and does not use /dev/shm.
"""

import ctypes
import mmap
import os
import threading
import weakref
from bisect import insort
from contextlib import suppress
from functools import cache

import numpy as np

from mcore.chip import GIB, MIB
from mcore.region import Array
from mcore.runtime.system import limits

ALIGNMENT = 512
_KEEP = 1 * GIB
"""Freed pages below this address stay in memory, since fresh ones cost ten times a copy."""
_SURELY_AVAILABLE = 64 * MIB
_HUGE_PAGE = 2 * MIB
_MADV_COLLAPSE = 25
_MFD_CLOEXEC = 1
_MAP_NORESERVE = 0x4000
_SHARE_OF_ADDRESSES = 3
"""Under `ulimit -v`, GM gets one part in this many. Host arrays and C++ need the others."""


def _memory_file() -> int:
    """An unnamed file in memory. Some builds of Python, such as conda's, lack `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"mcore-gm", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), f"cannot make GM: {os.strerror(ctypes.get_errno())}")
    return descriptor


def _address(mapping: mmap.mmap) -> int:
    return np.frombuffer(mapping, np.uint8).ctypes.data


def protect(gm: mmap.mmap, writable: bool) -> None:
    """Set this process's rights to GM."""
    rights = mmap.PROT_READ | mmap.PROT_WRITE * writable
    start, size = ctypes.c_void_p(_address(gm)), ctypes.c_size_t(len(gm))
    if ctypes.CDLL(None, use_errno=True).mprotect(start, size, rights):
        raise OSError(ctypes.get_errno(), f"cannot protect GM: {os.strerror(ctypes.get_errno())}")


class Arena:
    """The mapping that holds GM, and a first-fit allocator of its bytes."""

    def __init__(self) -> None:
        size = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
        if (addresses := limits.free_addresses()) is not None:
            size = min(size, max(addresses // _SHARE_OF_ADDRESSES & -_HUGE_PAGE, _HUGE_PAGE))
        self._file = None
        if limits.ulimit("-f") is None:
            self._file = _memory_file()
            os.ftruncate(self._file, size + _HUGE_PAGE)
            # Huge pages need the address and the file offset to be aligned alike. A trial mapping
            # shows which address the real one will get.
            with mmap.mmap(self._file, size) as trial:
                offset = _address(trial) % _HUGE_PAGE
            self.bytes = mmap.mmap(self._file, size, offset=offset)
        else:
            # That limit binds a file in memory too. It does not bind this, which is second best
            # only because a kernel that never overcommits charges for all of it at once.
            self.bytes, offset = mmap.mmap(-1, size, mmap.MAP_SHARED | _MAP_NORESERVE), 0
        self.origin = _address(self.bytes)
        """The address of GM's first byte, which is the same in every core."""
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._free = [(ALIGNMENT, size)]
        self._returned: list[tuple[int, int]] = []
        self._used = self._approved = 0
        """Bytes in the allocations that need memory, and the most that is known to be there."""
        self._untouched: set[int] = set()
        """The starts of the other allocations."""
        self._huge_until = -offset % _HUGE_PAGE

    def allocate(self, size: int, touched: bool = True) -> tuple[int, int]:
        """The start and end of a free range of at least `size` bytes. Its data is arbitrary.

        A range that will not be `touched` needs no memory behind it.
        """
        if os.getpid() != self._pid:  # Its copy of the free list would hand out the owner's bytes.
            raise RuntimeError("a device makes arrays only in the process that made it")
        needed = size + -size % ALIGNMENT + ALIGNMENT
        with self._lock:
            while self._returned:
                self._merge(*self._returned.pop())
            if touched and self._used + needed > self._approved:
                self._approve(needed)
            for index, (start, end) in enumerate(self._free):
                if end - start >= needed:
                    self._free[index] = start + needed, end
                    if touched:
                        self._used += needed
                    else:
                        self._untouched.add(start)
                    if touched and needed > _HUGE_PAGE // 2:
                        self._use_huge_pages(start, min(start + needed, _KEEP))
                    return start, start + needed
        raise MemoryError(f"GM has no free range of {size / MIB:,.0f} MiB{limits.in_force('-v')}")

    def release(self, start: int, end: int) -> None:
        """Free a range. This takes no lock, as the garbage collector may call it at any moment."""
        first, last = max(start + -start % mmap.PAGESIZE, _KEEP), end - end % mmap.PAGESIZE
        if first < last and os.getpid() == self._pid:
            self.bytes.madvise(mmap.MADV_REMOVE, first, last - first)
        self._returned.append((start, end))

    def array(self, size: int, touched: bool = True) -> Array:
        """Bytes of GM that stay allocated for as long as the array or any view of it lives."""
        start, end = self.allocate(size, touched)
        array: Array = np.ndarray((size,), np.uint8, self.bytes, start)
        weakref.finalize(array, self.release, start, end).atexit = False
        return array

    def _approve(self, needed: int) -> None:
        """Refuse an allocation that would otherwise end in the out-of-memory killer."""
        if self._used + needed <= _SURELY_AVAILABLE:
            return
        resident = self._used if self._file is None else os.fstat(self._file).st_blocks * 512
        available = limits.available_memory() + resident - self._used
        if needed > available:
            raise MemoryError(
                f"{needed / MIB:,.0f} MiB of GM are needed, but this machine has only "
                f"{max(available, 0) / MIB:,.0f} MiB available{limits.in_force('cgroup')}"
            )
        self._approved = min(self._used + needed, _KEEP)

    def _use_huge_pages(self, start: int, end: int) -> None:
        """Back a range with huge pages, since every core faults in each page that it touches."""
        first = max(self._huge_until, start - (start - self._huge_until) % _HUGE_PAGE)
        if first < end:
            self._huge_until = end + (first - end) % _HUGE_PAGE
            with suppress(OSError):  # Only Linux 6.1 and later can, and only with memory to spare.
                # Reading a byte of each huge page gives it one small page to grow from.
                self.bytes[first : self._huge_until : _HUGE_PAGE]
                self.bytes.madvise(_MADV_COLLAPSE, first, self._huge_until - first)

    def _merge(self, start: int, end: int) -> None:
        if start in self._untouched:
            self._untouched.remove(start)
        else:
            self._used -= end - start
        insort(self._free, (start, end))
        merged = self._free[:1]
        for lo, hi in self._free[1:]:
            if merged[-1][1] == lo:
                merged[-1] = merged[-1][0], hi
            else:
                merged.append((lo, hi))
        self._free = merged


_arena_of = cache(lambda pid: Arena())
_first_use = threading.Lock()


def arena() -> Arena:
    """This process's GM. A forked copy of the host gets its own."""
    with _first_use:
        return _arena_of(os.getpid())
