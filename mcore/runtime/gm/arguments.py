"""Array arguments: into GM before a launch, and back out after one that succeeded."""

import sys
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.footprint import footprint, within
from mcore.check.intervals import Intervals, overlapping_groups
from mcore.core.memory import Argument, Pointer
from mcore.core.unwritten import Unwritten
from mcore.numerics.formats import DataType, bfloat16, int8
from mcore.numerics.small_floats import SMALL_FLOATS
from mcore.region import Array, Integers, at_every_byte
from mcore.runtime.gm.arena import Arena
from mcore.runtime.gm.unwritten import poisoned
from mcore.runtime.system.interrupts import uninterrupted

SMALL_BYTES = 1 << 20
"""An array up to this size may hold lengths or tiling data, and reaches GM in every run."""

_FEW_RUNS, _LONG_RUN = 16, 2048
_POSITION = attrgetter("position")
_TYPES: dict[Any, DataType] = {np.dtype(bool): int8}


def as_numpy(value: Any) -> tuple[Array, DataType] | None:
    """A view of a numpy array or torch tensor and its element type, or None for other values."""
    if not isinstance(value, np.ndarray):
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(value, torch.Tensor):
            return None
        if value.device.type != "cpu":
            raise TypeError(f"a tensor on {value.device} cannot reach GM; move it to the CPU")
        if value.dtype == torch.bfloat16:
            return value.detach().view(torch.int16).numpy(), bfloat16
        if (name := str(value.dtype).removeprefix("torch.")) in SMALL_FLOATS:
            return value.detach().view(torch.uint8).numpy(), DataType(name)
        value = value.detach().numpy()
    if value.dtype not in _TYPES:
        if not value.dtype.isnative:
            raise TypeError(f"{value.dtype} is not in the chip's byte order")
        if value.dtype.name.startswith("float4"):
            raise TypeError(f"{value.dtype} has a byte for each element; pack two in a uint8")
        _TYPES[value.dtype] = DataType(value.dtype.name)
    return value, _TYPES[value.dtype]


class _Placed(NamedTuple):
    host: Array
    pointer: Pointer
    copied: bool


class _Given(NamedTuple):
    """An array argument, and where the host has it, counted from the start of GM."""

    name: str
    start: int
    end: int
    position: int
    array: Array
    dtype: DataType


class Arguments:
    """The arguments of one launch. Arrays that overlap on the host overlap in GM too."""

    def __init__(self, arena: Arena, arguments: dict[str, Any], copying: bool = True) -> None:
        self._arena, self._copying = arena, copying
        self._blocks: list[tuple[int, int]] = []
        self._placed: list[_Placed] = []
        self._copied_from_gm: list[Argument] = []
        self.values = dict(arguments)
        """The arguments with a `Pointer` for each array."""
        self.ranges: list[Argument] = []

    @property
    def arrays(self) -> dict[str, Array]:
        return {placed.pointer.argument.name: placed.host for placed in self._placed}

    @property
    def kinds(self) -> list[object]:
        """For each of `ranges`, all that a launch depends on but its place and its bytes."""
        return [(p.pointer.dtype, p.copied, p.host.flags.writeable) for p in self._placed]

    @property
    def arena(self) -> Arena:
        return self._arena

    @property
    def in_place(self) -> list[tuple[int, int]]:
        """The ranges that hold the arrays which were in GM already."""
        spans = [placed.pointer.argument[1:] for placed in self._placed if not placed.copied]
        return [part for span in spans for part in poisoned(self._arena).contents(*span)]

    def place(self) -> None:
        """Give every array an address in GM, and copy in those that are not there already.

        A read-only array is copied even from GM, so that a kernel cannot change it, unless it
        overlaps a writable one.
        """
        arena, in_place, copies = self._arena, list[_Given](), list[list[_Given]]()
        for group in overlapping_groups(self._given()):
            in_gm = 0 <= group[0].start < len(arena.bytes)
            if in_gm and any(each.array.flags.writeable for each in group):
                in_place += group
            else:
                copies.append(group)
        # The order is that of the arguments, and does not depend on the host's allocator.
        for name, at, _, _, array, dtype in sorted(in_place, key=_POSITION):
            self._add(name, array, dtype, at, copied=False)
        for group in sorted(copies, key=lambda group: group[0].position):
            first, last = group[0].start, group[0].end
            if len(group) > 1:
                first -= first % max(each.array.itemsize for each in group)
                last = max(each.end for each in group)
            self._blocks.append(arena.allocate(last - first, self._copying))
            for name, at, _, _, array, dtype in group:
                self._add(name, array, dtype, self._blocks[-1][0] + at - first, copied=True)
                if 0 <= at < len(arena.bytes):
                    self._copied_from_gm.append(self.ranges[-1])
        self.copy_in()

    def _given(self) -> list[_Given]:
        arena, given = self._arena, list[_Given]()
        for name, value in self.values.items():
            try:
                found = as_numpy(value)
            except TypeError as error:
                raise TypeError(f"argument {name}: {error}") from None
            if found is None:
                continue
            array, dtype = found
            if not array.flags.c_contiguous:
                raise ValueError(
                    f"argument {name} is not contiguous, and a kernel sees only its address; "
                    "pass np.ascontiguousarray(...) or .contiguous()"
                )
            at = array.__array_interface__["data"][0] - arena.origin
            if not array.flags.writeable and poisoned(arena).is_workspace(at):
                array = np.ndarray(array.shape, array.dtype, arena.bytes, at)
            given.append(_Given(name, at, at + array.nbytes, len(given), array, dtype))
        return given

    def _add(self, name: str, array: Array, dtype: DataType, at: int, copied: bool) -> None:
        pointer = self.values[name] = Pointer(Argument(name, at, at + array.nbytes), dtype)
        self._placed.append(_Placed(array, pointer, copied))
        self.ranges.append(pointer.argument)

    def _in_gm(self, placed: _Placed) -> Array:
        host = placed.host
        return np.ndarray(host.shape, host.dtype, self._arena.bytes, placed.pointer.argument.start)

    def copy_in(self) -> None:
        for placed in self._placed:
            if placed.copied and (self._copying or placed.host.nbytes <= SMALL_BYTES):
                self._in_gm(placed)[...] = placed.host

    def unwritten(self, search_copies: bool) -> tuple[Unwritten, ...]:
        """For each argument that may hold poison, the shortest range of it with all that poison.

        The ranges are tight as of now. An argument that has none is written all over, so what a
        kernel loads from it can give no finding. Copies of the host's own arrays are searched only
        with `search_copies`.
        """
        if not self._copying:
            return ()
        record = poisoned(self._arena)
        found = record.in_place([p.pointer.argument for p in self._placed if not p.copied])
        copies = self._copied_from_gm
        if search_copies:
            copies = [p.pointer.argument for p in self._placed if p.copied]
        return (*found, *record.copied(copies)) if copies else tuple(found)

    def read_only_writes(self, accesses: Accesses) -> list[tuple[str, int]]:
        """The name of each read-only argument that was written, and a row that wrote it."""
        frozen = [p for p in self._placed if not p.host.flags.writeable]
        writable = [p for p in self._placed if p.host.flags.writeable] if frozen else []
        found = []
        for placed in frozen:
            rows = _touching(accesses, placed) & accesses.writes
            for alias in writable:
                rows &= ~_touching(accesses, alias)
            if rows.any():
                found.append((placed.pointer.argument.name, int(rows.argmax())))
        return found

    def lost_reads(self, accesses: Accesses, undone: Array) -> Array:
        """Which rows read what neither `copy_in` nor undoing the `undone` stores brings back."""
        reads = ~accesses.writes | accesses.each(lambda step: bool(step.atomic))
        restored = np.zeros(len(reads), bool)
        for placed in self._placed:
            if placed.copied:
                restored |= _touching(accesses, placed)
        # The rest is in `Device.array`s, which a kernel may also reach through a list of pointers.
        kept = ~restored & (accesses.lo < accesses.hi)
        read, written = kept & reads, kept & accesses.writes & ~undone
        starts, ends = np.sort(accesses.lo[written]), np.sort(accesses.hi[written])
        begun = starts.searchsorted(accesses.hi)
        lost: Array = read & (begun > ends.searchsorted(accesses.lo, "right"))
        return lost

    def stored(self, accesses: Accesses) -> dict[int, Intervals]:
        """By position in `ranges`: the bytes that were stored to each array that was copied in."""
        copied = [i for i, p in enumerate(self._placed) if p.copied and p.host.flags.writeable]
        if not (copied and self._copying):
            return {}
        stored = footprint(accesses, np.flatnonzero(accesses.writes))
        parts = {i: within(stored, self.ranges[i].start, self.ranges[i].end) for i in copied}
        return {i: part for i, part in parts.items() if len(part[0])}

    def copy_out(self, stored: dict[int, Intervals]) -> None:
        """Copy back the bytes that were stored. Another thread may be filling the others."""

        def copy() -> None:
            for index, (starts, ends) in stored.items():
                placed = self._placed[index]
                _copy(_bytes(placed.host), _bytes(self._in_gm(placed)), starts, ends)

        try:
            copy()
        except KeyboardInterrupt:  # No array is left with a part of the results.
            with uninterrupted():
                copy()
            raise

    def release(self) -> None:
        while self._blocks:
            self._arena.release(*self._blocks.pop())


def _touching(accesses: Accesses, placed: _Placed) -> Array:
    _, start, end = placed.pointer.argument
    return np.maximum(accesses.lo, start) < np.minimum(accesses.hi, end)


def _bytes(array: Array) -> Array:
    return np.asarray(array).reshape(-1).view(np.uint8)


def _copy(target: Array, source: Array, starts: Integers, ends: Integers) -> None:
    """Copy intervals of bytes: long ones one by one, and short ones together, by length."""
    if len(starts) == 1:
        target[starts[0] : ends[0]] = source[starts[0] : ends[0]]
        return
    lengths = ends - starts
    alone = lengths >= (_LONG_RUN if len(starts) > _FEW_RUNS else 0)
    for start, end in zip(starts[alone].tolist(), ends[alone].tolist()):
        target[start:end] = source[start:end]
    if alone.all():
        return
    order = np.flatnonzero(~alone)[np.argsort(lengths[~alone], kind="stable")]
    for group in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        run, at = np.dtype((np.void, int(lengths[group[0]]))), starts[group]
        at_every_byte(target, run)[at] = at_every_byte(source, run)[at]
