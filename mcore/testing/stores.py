"""Which elements of an operator's output its launches stored, and from which line."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from mcore.findings import Site
from mcore.region import Array, Integers
from mcore.runtime.gm.unwritten import poison
from mcore.runtime.report import Report


class Place(NamedTuple):
    """An element as a launch's stores left it, in terms that hold when the operator runs again."""

    launch: int
    argument: str
    byte: int
    site: Site
    """The last store."""
    stores: int
    """How often that store's core has stored there."""
    content: bytes
    dtype: str


def last_stored(element: Array, reports: Sequence[Report]) -> Place | None:
    """Where these launches last stored the start of an array on the host."""
    for launch, report in reversed([*enumerate(reports)]):
        for name, array in report.arrays.items():
            byte = element.ctypes.data - array.ctypes.data
            if 0 <= byte < array.nbytes and (sites := report.writers(name, byte)):
                last = sites[-1]
                own = sum((s.core, s.core_kind) == (last.core, last.core_kind) for s in sites)
                return Place(launch, name, byte, last, own, element.tobytes(), element.dtype.name)
    return None


class _Use(NamedTuple):
    """An array as the argument of one launch."""

    report: Report
    name: str

    @property
    def array(self) -> Array:
        return self.report.arrays[self.name]

    def stored_runs(self) -> tuple[Integers, Integers]:
        """The starts and ends of the stores, as addresses on the host."""
        starts, ends = self.report.stored(self.name)
        return starts + self.array.ctypes.data, ends + self.array.ctypes.data


class Stores:
    """The stores behind an output that is a view of kernels' arguments, or a plain copy of one.

    Nothing is known of an output that the host has put together in any other way.
    """

    def __init__(self, output: Array, reports: Sequence[Report]) -> None:
        uses = [_Use(report, name) for report in reports for name in report.arrays]
        self._reports, self.array = reports, output
        """The output, or the argument that it is a copy of."""
        if not any(np.may_share_memory(use.array, output) for use in uses):
            original = next((use.array for use in uses if _is_copy(output, use)), None)
            if original is not None:
                self.array = original.reshape(-1).view(output.dtype).reshape(output.shape)
        self._uses = [use for use in uses if np.may_share_memory(use.array, self.array)]

    def poison(self) -> None:
        """Poison what was stored, and only that: the host may keep the rest for its next run."""
        if self._uses and self.array.flags.writeable:
            poison(self.array, True if self.unwritten is None else ~self.unwritten)

    @cached_property
    def unwritten(self) -> Array | None:
        """A bool for each element: whether no core stored all of it. None if all were stored."""
        if not self._uses:
            return None
        array, (lo, hi) = self.array, byte_bounds(self.array)
        runs = zip(*(use.stored_runs() for use in self._uses))
        starts, ends = (np.sort(np.concatenate(edges).clip(lo, hi)) - lo for edges in runs)
        # With starts and ends sorted apart, a gap lies between the k-th end and the next start.
        gap_starts, gap_ends = np.append(0, ends), np.append(starts, hi - lo)
        gaps = gap_starts < gap_ends
        if not gaps.any():
            return None
        edges = np.column_stack([gap_starts[gaps], gap_ends[gaps]]).ravel()
        lengths = np.diff(edges, prepend=0, append=hi - lo)
        in_gap = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
        shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
        by_byte: Array = np.ndarray(shape, bool, in_gap, array.ctypes.data - lo, strides)
        unwritten = np.asarray(by_byte.any(axis=-1))
        return unwritten if unwritten.any() else None

    def same_elements(self, source: Array) -> Iterator[Array]:
        """What the output would hold if it, or an array that it is a view of, were `source`."""
        array, (lo, hi) = self.array, byte_bounds(self.array)
        if source.size == array.size:
            yield source.reshape(array.shape)
        for whole in (array.base, *(use.array for use in self._uses)):
            if isinstance(whole, np.ndarray) and whole.nbytes == source.nbytes:
                start, end = byte_bounds(whole)
                if start <= lo and hi <= end <= start + source.nbytes:
                    offset = array.ctypes.data - start
                    yield np.ndarray(
                        array.shape, array.dtype, source.tobytes(), offset, array.strides
                    )

    def place(self, index: Sequence[int]) -> Place | None:
        element = self.array[tuple(slice(at, at + 1) for at in index)] if index else self.array
        return last_stored(element, self._reports)

    def last(self, index: Sequence[int]) -> Site | None:
        """The last store to one element."""
        place = self.place(index)
        return place.site if place else None


def _is_copy(output: Array, use: _Use) -> bool:
    return (
        use.array.nbytes == output.nbytes
        and len(use.stored_runs()[0]) > 0
        and use.array.tobytes() == output.tobytes()
    )


def first_marked(marked: Array) -> tuple[int, ...]:
    """The index of the first true element."""
    return tuple(map(int, np.unravel_index(marked.argmax(), marked.shape)))


def never_written(name: str, unwritten: Array) -> str:
    count = f"{np.count_nonzero(unwritten):,} of {unwritten.size:,} elements"
    return f"{count} of {name} were never written, from {list(first_marked(unwritten))}"
