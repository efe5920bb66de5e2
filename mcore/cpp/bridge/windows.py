"""The addresses at which C++ code sees GM.

C++ pointers carry no bounds, so each allocation lies in the middle of a wide *window* of addresses
with nothing else in it. A pointer that runs off its allocation stays in the window, and so still
says which allocation it came from.

Windows are made of *granules*, equal slices of a hole in the address space. The high bits of an
address index a table of `Granule`s. Nothing reserves the hole, so `ulimit -v` does not count it.
The host hands out the windows, so an address means the same there and on every core.
"""

import ctypes
import mmap
import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from mcore.chip import GIB, MIB
from mcore.core.memory import POISON, Argument
from mcore.cpp.protocol.jobs import Granule, Job
from mcore.findings import Stack

_GRANULES = 1 << 15
_MARGINS = (512, 16), (2048, 1), (_GRANULES, 0)
"""Up to how many windows get how many spare granules on either side. A granule is usually 1 GiB."""
_REMEMBERED = 256
_HUGE_PAGE = 2 * MIB
_MREMAP_TO_ADDRESS, _MAP_FIXED_NOREPLACE = 3, 0x100000

_LIBC = ctypes.CDLL(None, use_errno=True)
_LIBC.mmap.restype = _LIBC.mremap.restype = ctypes.c_ssize_t
_LIBC.mmap.argtypes = _LIBC.mremap.argtypes = _LIBC.munmap.argtypes = [ctypes.c_ssize_t] * 2


class Window(NamedTuple):
    """Where C++ code sees some bytes of GM."""

    granules: range
    """The first one's index is the window's number."""
    bias: int
    """What turns an offset in GM into an address."""
    name: str
    start: int
    end: int
    padding: int = 0
    """How many of the bytes the allocator added to those that were asked for."""
    freed_at: Stack | None = None

    @property
    def address(self) -> int:
        return self.start + self.bias

    @property
    def place(self) -> tuple[range, int, int, int]:
        return self.granules, self.bias, self.start, self.end

    def argument(self) -> Argument:
        argument = _Padded(self.name, self.start, self.end)
        argument.padding = self.padding
        return argument


class _Padded(Argument):
    padding = 0


class AddressSpace:
    """The hole: which windows are taken, and which of them this process has mapped."""

    def __init__(self) -> None:
        lines = Path("/proc/self/maps").read_bytes().splitlines()
        mapped = [[int(end, 16) for end in line.split()[0].split(b"-")] for line in lines]
        mapped = [[0, 0], *(each for each in mapped if each[0] < 1 << 48)]
        size, low = max((above[0] - below[1], below[1]) for below, above in pairwise(mapped))
        # The heap grows into a hole from below and other mappings from above, so take its middle.
        self.shift = min(size.bit_length() - 2, 45) - 15
        self.base = (low + (size - (_GRANULES << self.shift)) // 2) & -(4 * GIB)
        self._table = mmap.mmap(-1, _GRANULES * ctypes.sizeof(Granule), mmap.MAP_PRIVATE)
        self._table_address = ctypes.addressof(ctypes.c_char.from_buffer(self._table))
        self._taken = bytearray(_GRANULES)
        self._count, self._next = 0, 1
        self._recent: OrderedDict[tuple[int, int], Window] = OrderedDict()
        self._mapped: dict[int, Window] = {}
        self._only: Sequence[Window] | None = None
        """What `map_only` was last given. Only cores call it, and they map nothing else."""
        self._writable = True
        self._lock = threading.RLock()

    def __contains__(self, address: int) -> bool:
        return 0 <= self.granule(address) < _GRANULES

    def granule(self, address: int) -> int:
        return address - self.base >> self.shift

    def describe(self, job: Job) -> None:
        job.windows, job.granule_bits, job.granules = self.base, self.shift, self._table_address
        job.windows_bytes, job.ub = _GRANULES << self.shift, self.base - 4 * GIB

    def take(self, origin: int, argument: Argument) -> Window:
        """A new window for bytes of the GM at `origin`. Old addresses are reused last."""
        name, start, end = argument
        needed = (end - start + 4 * _HUGE_PAGE >> self.shift) + 1
        with self._lock:
            for count in (needed + 2 * margin for most, margin in _MARGINS if self._count < most):
                found = (self._taken.find(bytes(count), after) for after in (self._next, 1))
                if first := next((at for at in found if at > 0), 0):
                    break
            else:
                raise MemoryError(f"C++ code has no addresses for more than {self._count} arrays")
            self._taken[first : first + count] = b"\1" * count
            self._count, self._next = self._count + 1, first + count
        address = self.base + (((2 * first + count) << self.shift) - (end - start)) // 2
        # The address keeps its low bits, so that whole pages can be mapped there.
        address -= (address - origin - start) % _HUGE_PAGE
        return Window(range(first, first + count), address - start, name, start, end)

    def give_back(self, window: Window) -> None:
        with self._lock:
            self._taken[window.granules.start : window.granules.stop] = bytes(len(window.granules))
            self._count -= 1

    def borrow(self, origin: int, arguments: Sequence[Argument]) -> list[Window]:
        """Windows for one launch. The same bytes get the same window as in recent launches."""
        recent, windows = self._recent, []
        with self._lock:
            for argument in arguments:
                key = origin + argument.start, origin + argument.end
                recent[key] = recent.pop(key) if key in recent else self.take(origin, argument)
                windows.append(recent[key]._replace(name=argument.name))
            while len(recent) > _REMEMBERED + len(windows):
                self.give_back(recent.popitem(last=False)[1])
        return windows

    def map_only(self, origin: int, windows: Sequence[Window], writable: bool = True) -> None:
        """Let this process reach these windows and no others.

        `writable` says whether GM is so now. A window keeps the rights that GM had at its mapping.
        """
        if writable != self._writable:
            self.map_only(origin, (), self._writable)
            self._writable = writable
        if windows == self._only:
            return
        wanted = {window.granules.start: window for window in windows}
        for number, window in list(self._mapped.items()):
            if number not in wanted or wanted[number].place != window.place:
                self.unmap(window)
        for number in wanted.keys() - self._mapped.keys():
            self.map(origin, wanted[number])
        self._only = windows

    def map(self, origin: int, window: Window) -> None:
        first = window.start - window.start % mmap.PAGESIZE
        size, to = window.end - first or 1, ctypes.c_ssize_t(first + window.bias)
        # With an old size of 0, mremap gives a second view of shared pages.
        if _LIBC.mremap(origin + first, 0, ctypes.c_size_t(size), _MREMAP_TO_ADDRESS, to) < 0:
            cause = os.strerror(ctypes.get_errno())
            raise MemoryError(f"{window.name} cannot be mapped for C++ ({cause}); see ulimit -v")
        number, length = window.granules.start, window.end - window.start
        self._mapped[number] = window
        self._fill(window, Granule(number, window.bias, window.address, length))

    def unmap(self, window: Window) -> None:
        if self._mapped.pop(window.granules.start, None):
            self._fill(window, Granule())
            start, size = window.granules.start << self.shift, len(window.granules) << self.shift
            _LIBC.munmap(self.base + start, size)

    def _fill(self, window: Window, granule: Granule) -> None:
        rows = bytes(granule) * len(window.granules)
        at = window.granules.start * ctypes.sizeof(Granule)
        self._table[at : at + len(rows)] = rows

    def make_readable(self, address: int, size: int) -> None:
        """Put poison on the pages of a window that a load is about to reach beyond its bytes."""
        access = mmap.PROT_READ | mmap.PROT_WRITE
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED_NOREPLACE
        for page in range(address - address % mmap.PAGESIZE, address + size, mmap.PAGESIZE):
            if _LIBC.mmap(page, mmap.PAGESIZE, access, flags, -1, ctypes.c_ssize_t(0)) == page:
                ctypes.memset(page, POISON[0], mmap.PAGESIZE)


address_space = cache(AddressSpace)
