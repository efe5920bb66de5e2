"""Making one call of many: equal entries that step evenly through GM get one more axis."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from operator import sub

from mcore.core.instruction import Ufunc
from mcore.core.tape.entries import GROUP_BITS, Entry, Form, Nature, copy_form, in_gm
from mcore.numerics.strided_copy import assign
from mcore.region import Region

_WITH_TEMPORARIES, _WITHOUT = 1 << 17, 1 << 23
"""The most bytes of an operand in a batch. Temporary arrays should stay in the CPU's cache, and
no call should hold up Ctrl-C."""
_WHOLE_VECTORS = 256
"""numpy has other code for the end of a loop, which may take the other of two NaNs. Rows that are
a multiple of this many bytes never get there."""


class Batches:
    def __init__(self) -> None:
        self._done: list[Entry] = []
        self._first: Entry | None = None
        self._last: tuple[int, ...] = ()
        self._steps: tuple[int, ...] = ()
        self._count = 0
        self._most, self._batched = lru_cache(None)(_most), lru_cache(None)(_batched)

    def __len__(self) -> int:
        return len(self._done) + bool(self._first)

    def extend(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            first, (form, places) = self._first, entry
            if first and form is first.form and len(places) == len(form.regions) > 0:
                steps = tuple(map(sub, places, self._last))
                even = self._count == 1 or steps == self._steps
                if even and self._count < self._most(form, steps) and _apart(first):
                    self._last, self._steps, self._count = places, steps, self._count + 1
                    continue
            self._close()
            self._first, self._last, self._count = entry, places, 1

    def entries(self) -> list[Entry]:
        self._close()
        return self._done

    def _close(self) -> None:
        if (entry := self._first) and self._count > 1:
            form = self._batched(entry.form, self._steps, self._count)
            entry = Entry(form, tuple(map(min, entry.places, self._last)))
        self._done += [entry] if entry else []
        self._first = None


def _apart(entry: Entry) -> bool:
    """Whether an entry's result is in another group than its sources."""
    result, *sources = (place >> GROUP_BITS for place in entry.places)
    return result not in sources


def _most(form: Form, steps: tuple[int, ...]) -> int:
    """How many entries a batch may have."""
    if form.nature < Nature.POINTWISE or form.outputs != 1:
        return 1
    result = form.regions[0]
    if max(map(abs, steps)) >> GROUP_BITS - 1 or any(r.shape != result.shape for r in form.regions):
        return 1
    if form.nature is Nature.POINTWISE:
        rows = (r.shape[-1] * r.dtype.itemsize for r in form.regions)
        adjacent = all(r.strides[-1] == r.dtype.itemsize for r in form.regions)
        if not adjacent or any(row % _WHOLE_VECTORS for row in rows):
            return 1
    plain = form.op is assign or type(form.op) is Ufunc
    most = (_WITHOUT if plain else _WITH_TEMPORARIES) // max(r.nbytes for r in form.regions)
    return min(most, _room(result, abs(steps[0])))


def _room(region: Region, step: int) -> int:
    """How many copies of a region, each `step` bytes on, surely share no byte."""
    reach, room = region.dtype.itemsize, 0
    axes = sorted((abs(stride), n) for n, stride in zip(region.shape, region.strides) if n > 1)
    for stride, n in [*axes, (1 << GROUP_BITS, 1)]:
        if not room and step < stride:
            if step < reach:
                return 1
            room = (stride - reach) // step + 1
            reach += (room - 1) * step
        if stride < reach:
            return 1
        reach += (n - 1) * stride
    return room


def _batched(form: Form, steps: tuple[int, ...], count: int) -> Form:
    regions = [
        Region("GM", 0, (count, *r.shape), (step, *r.strides), r.dtype)
        for r, step in zip(form.regions, steps)
    ]
    if all(r.strides == Region("GM", 0, r.shape, None, r.dtype).strides for r in regions):
        regions = [Region("GM", 0, [r.size], None, r.dtype) for r in regions]
    regions = list(map(in_gm, regions))
    if form.nature is Nature.COPY:
        return copy_form(regions[0], regions[1], form.stack)
    return replace(form, regions=tuple(regions))
