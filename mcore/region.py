"""A region: the set of bytes that one operand of one instruction touches."""

from collections.abc import Sequence
from copy import copy
from hashlib import blake2b
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Integers = NDArray[np.int64]

_ARGUMENTS: tuple[str, ...] = "memory", "offset", "shape", "strides", "dtype"
_ARGUMENTS += "mask", "index", "align", "owner", "mark"
_arguments = attrgetter(*_ARGUMENTS)


class Region:
    """Elements of `dtype` at `offset + sum(i * stride)` in `memory`, all in bytes.

    Where strides are not enough, `index` gives each element's distance from `offset` instead, and
    `mask` (broadcast to `shape`) says which elements take part. In GM, `offset` counts from the
    operand's address, so that one region serves every tile. A region is never modified.
    """

    __slots__ = (
        "_dense",
        "_layout",
        "_runs",
        "align",
        "dtype",
        "hi",
        "index",
        "lo",
        "mark",
        "mask",
        "memory",
        "offset",
        "owner",
        "shape",
        "size",
        "strides",
    )

    def __init__(
        self,
        memory: str,
        offset: int,
        shape: Sequence[int],
        strides: Sequence[int] | None,
        dtype: np.dtype[Any],
        *,
        mask: Array | None = None,
        index: Array | None = None,
        align: int = 1,
        owner: Any = None,
        mark: int = 0,
    ) -> None:
        self.memory = memory
        self.offset = offset
        self.shape = shape = tuple(shape)
        self.size = size = prod(shape)
        # The stride of an axis with one element means nothing, and may be any junk.
        if len(shape) == 1:
            step = dtype.itemsize if strides is None else strides[0]
            self.strides: tuple[int, ...] = (step if size > 1 else 0,)
        else:
            if strides is None:
                strides = [dtype.itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape))]
            self.strides = tuple([stride if n > 1 else 0 for n, stride in zip(shape, strides)])
        self.dtype = dtype
        self.mask = None if mask is None else np.broadcast_to(mask, shape)
        self.index = None if index is None else np.broadcast_to(index, shape).astype(np.int64)
        self.align = align
        self.owner = owner
        self.mark = mark
        """Which argument it was made from, for moving its plan to another address."""
        self._layout: bytes | None = None
        self._runs: tuple[Integers, Integers] | None = None
        self._dense: bool | None = None
        self.lo, self.hi = self.extent()
        if mask is not None or index is not None:
            starts, lengths = self.runs()
            self.lo, self.hi = offset, offset
            if len(starts):
                self.lo, self.hi = int(starts[0]), int(starts[-1] + lengths[-1])

    @property
    def strided(self) -> bool:
        """Whether shape and strides alone describe the bytes."""
        return self.mask is None and self.index is None

    @property
    def dense(self) -> bool:
        """Whether every byte from `lo` up to `hi` is touched."""
        if self._dense is None:
            self._dense = not self.loops()[1] if self.strided else len(self.runs()[0]) <= 1
        return self._dense

    @property
    def nbytes(self) -> int:
        """Bytes transferred, counting a repeated element each time."""
        count = self.size if self.mask is None else int(np.count_nonzero(self.mask))
        return count * self.dtype.itemsize

    def extent(self) -> tuple[int, int]:
        """The byte interval that a strided view spans, masked-off elements included."""
        lo = hi = self.offset
        if not self.size:
            return lo, hi
        for n, stride in zip(self.shape, self.strides):
            if stride < 0:
                lo += (n - 1) * stride
            else:
                hi += (n - 1) * stride
        return lo, hi + self.dtype.itemsize

    def layout(self) -> bytes:
        """Stands for all that addresses it except `offset`, and is equal in every process."""
        if self._layout is None:
            layout = _strided_layout(self.memory, self.shape, self.strides, self.dtype)
            if not self.strided:
                digest = blake2b(layout, digest_size=16)
                for extra in self.mask, self.index:
                    digest.update(b"-" if extra is None else b"+" + extra.tobytes())
                layout = digest.digest()
            self._layout = layout
        return self._layout

    def identity(self) -> tuple[int, bytes]:
        """A value that is equal for regions that address alike."""
        return self.offset, self.layout()

    def replace(self, **changes: Any) -> "Region":
        return Region(**dict(zip(_ARGUMENTS, _arguments(self)), **changes))

    def moved(self, shift: int, owner: Any) -> "Region":
        """What `replace` makes of a new offset and owner, without working anything out again."""
        new = object.__new__(Region)
        new.offset, new.lo, new.hi = self.offset + shift, self.lo + shift, self.hi + shift
        new.memory, new.shape, new.strides = self.memory, self.shape, self.strides
        new.dtype, new.mask, new.index = self.dtype, self.mask, self.index
        new.align, new.size, new.mark = self.align, self.size, self.mark
        new.owner, new._dense, new._layout = owner, self._dense, self.layout()
        new._runs = self._runs and (self._runs[0] + shift, self._runs[1])
        return new

    def resized(self, length: int, offset: int, owner: Any) -> "Region":
        """This region, which must be one run along its last axis, with `length` > 0 elements."""
        new, size = object.__new__(Region), self.dtype.itemsize
        new.offset = new.lo = offset
        new.hi, new.size, new.owner = offset + length * size, length, owner
        new.shape = (*self.shape[:-1], length)
        new.strides = (*self.strides[:-1], size if length > 1 else 0)
        new.memory, new.dtype, new.align, new.mark = self.memory, self.dtype, self.align, self.mark
        new.mask = new.index = new._layout = new._runs = None
        new._dense = True
        return new

    def view(self, buffer: Any, base: int = 0) -> Array:
        """A strided view of `buffer`, ignoring `mask` and `index`."""
        return np.ndarray(self.shape, self.dtype, buffer, base + self.offset, self.strides)

    def fits(self, buffer: Any, base: int = 0) -> bool:
        """Whether `view` can describe the region in `buffer`."""
        lo, hi = self.extent()
        return self.index is None and base + lo >= 0 and base + hi <= len(buffer)

    def load(self, buffer: Any, out: Array, base: int = 0) -> None:
        """Copy the region's elements to `out`, which has its shape and element size."""
        if self.fits(buffer, base):
            view = self.view(buffer, base).view(out.dtype)
            np.copyto(out, view, where=True if self.mask is None else self.mask)
        else:
            chosen = ... if self.mask is None else self.mask
            out[chosen] = at_every_byte(buffer, out.dtype)[base + self.addresses()[chosen]]

    def store(self, buffer: Any, values: Array, base: int = 0) -> None:
        """Copy `values`, which has the region's shape and element size, to its elements."""
        if self.fits(buffer, base):
            view = self.view(buffer, base).view(values.dtype)
            np.copyto(view, values, where=True if self.mask is None else self.mask)
        else:
            chosen = ... if self.mask is None else self.mask
            at_every_byte(buffer, values.dtype)[base + self.addresses()[chosen]] = values[chosen]

    def addresses(self) -> Integers:
        """Each element's byte address, in the region's shape."""
        if self.index is not None:
            return self.index + self.offset
        return _lattice(self.offset, list(zip(self.shape, self.strides))).reshape(self.shape)

    def clipped(self, lo: int, hi: int) -> "Region":
        """The same region with the elements outside the byte interval masked off."""
        at = self.addresses()
        inside = (at >= lo) & (at + self.dtype.itemsize <= hi)
        return self.replace(mask=inside if self.mask is None else inside & self.mask)

    def loops(self) -> tuple[int, list[tuple[int, int]]]:
        """A strided region as a run length and the (count, stride) loops that repeat the run."""
        length = self.dtype.itemsize
        loops: list[tuple[int, int]] = []
        for stride, n in sorted(zip(map(abs, self.strides), self.shape)):
            if not loops and stride <= length:
                length += (n - 1) * stride
            elif loops and stride == loops[0][0] * loops[0][1]:
                loops[0] = (loops[0][0] * n, loops[0][1])
            else:
                loops.insert(0, (n, stride))
        return length, loops

    def runs(self) -> tuple[Integers, Integers]:
        """The starts and lengths of the sorted, separate byte runs that make up the region."""
        if self._runs is None:
            if self.strided and self.size:
                length, loops = self.loops()
                starts = _lattice(self.lo, loops)
            else:
                length, at = self.dtype.itemsize, self.addresses()
                starts = at.ravel() if self.mask is None else at[self.mask]
            starts = np.sort(starts, kind="stable")
            first, last = np.ones((2, len(starts)), bool)
            first[1:] = last[:-1] = starts[1:] > starts[:-1] + length
            self._runs = starts[first], starts[last] + length - starts[first]
        return self._runs

    def overlap(self, other: "Region") -> tuple[int, int] | None:
        """The first and last byte that both regions touch, if there is one."""
        lo, hi = max(self.lo, other.lo), min(self.hi, other.hi)
        if lo >= hi or self.memory != other.memory:
            return None
        if self.dense and other.dense:
            return lo, hi - 1
        starts, lengths = self.runs()
        theirs, their_lengths = other.runs()
        ends, their_ends = starts + lengths, theirs + their_lengths
        first = np.searchsorted(their_ends, starts, side="right")
        last = np.searchsorted(theirs, ends, side="left") - 1
        hits = np.flatnonzero(first <= last)
        if not len(hits):
            return None
        a, b = hits[0], hits[-1]
        return int(max(starts[a], theirs[first[a]])), int(min(ends[b], their_ends[last[b]])) - 1

    def __repr__(self) -> str:
        return f"Region({self.memory}+{self.offset}, {self.shape}, {self.strides}, {self.dtype})"


class Scattered(Region):
    """The bytes that `size` accesses to single elements touch between them, in no order.

    They are kept as a table of *progressions*: so many runs of one length, each followed by the
    next run at one stride. A loop with a regular pattern needs a few rows, however long it is.
    """

    __slots__ = ("_table",)
    _CACHED_RUNS = 1 << 12

    def __init__(self, element: Region, size: int, offset: int, table: Sequence[Array]) -> None:
        """`table` has three columns: the length, the stride and the count, of runs in bytes."""
        super().__init__(element.memory, offset, (0,), None, element.dtype, owner=element.owner)
        lengths, strides, counts = table
        self.shape, self.size, self._runs = (size,), size, None
        self.hi = offset + int((strides * counts).sum() - strides[-1] + lengths[-1])
        self._dense = len(counts) == 1 == counts[0]
        self._table = [column.astype(np.min_scalar_type(column.max())) for column in table]

    @property
    def strided(self) -> bool:
        return not self.size  # Only while it is being made.

    @property
    def run_count(self) -> int:
        return int(self._table[2].sum())

    @property
    def elements(self) -> int:
        """How many different ones are touched."""
        return int(self._table[0].astype(np.int64) @ self._table[2]) // self.dtype.itemsize

    @property
    def table_bytes(self) -> int:
        return sum(column.nbytes for column in self._table)

    def layout(self) -> bytes:
        if self._layout is None:
            digest = blake2b(f"{self.memory}{self.size}{self.dtype.str}".encode())
            for column in self._table:
                digest.update(column.dtype.char.encode() + column.tobytes())
            self._layout = digest.digest()[:16]
        return self._layout

    def moved(self, shift: int, owner: Any) -> "Scattered":
        new = copy(self)
        new.offset, new.lo, new.hi = self.offset + shift, self.lo + shift, self.hi + shift
        new.owner, new._runs = owner, None
        return new

    def runs(self) -> tuple[Integers, Integers]:
        runs = self._runs or self.bridged(0)
        if len(runs[0]) <= self._CACHED_RUNS:
            self._runs = runs
        return runs

    def bridged(self, gap: int) -> tuple[Integers, Integers]:
        """Like `runs`, but a progression whose gaps are all shorter than `gap` is one run."""
        lengths, strides, counts = (column.astype(np.int64) for column in self._table)
        if gap:
            joined = np.where(strides - lengths < gap, counts, 1)
            lengths += (joined - 1) * strides
            strides, counts = strides * joined, counts // joined
        strides = np.repeat(strides, counts)
        return strides.cumsum() - strides + self.offset, np.repeat(lengths, counts)


def _strided_layout(
    memory: str, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any]
) -> bytes:
    numbers = b" %d" * (2 * len(shape) + 1) % (dtype.itemsize, *shape, *strides)
    return f"{memory} {dtype.kind}".encode() + numbers + b";"


def _lattice(origin: int, loops: list[tuple[int, int]]) -> Integers:
    points = np.array([origin], np.int64)
    for n, stride in loops:
        points = (points[:, None] + np.arange(n) * stride).ravel()
    return points


def at_every_byte(buffer: Any, dtype: np.dtype[Any]) -> Array:
    """A view of `buffer` with an element that starts at each of its bytes."""
    return np.ndarray((len(buffer) - dtype.itemsize + 1,), dtype, buffer, 0, (1,))
