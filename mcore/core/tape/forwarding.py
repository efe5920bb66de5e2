"""Leaving out the copies between GM and the core's buffers.

An instruction whose source was only loaded reads it in GM instead, and one whose result is only
stored writes it there. The buffers then no longer hold what the kernel's would, but no later entry
can tell. An `op` always gets views of the shapes and strides that it was planned for. Only a copy
may get others, since its `op` is made anew.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from mcore.core.tape.dataflow import Use, covers, uses_of
from mcore.core.tape.entries import GROUP_BITS, Entry, Form, Nature, copy_form, in_gm
from mcore.region import Integers, Region

_Rewrite = tuple[Form, int]
"""A form with one more region in GM, and that region's distance from the copy's place."""


class Forwarding:
    """Rewrites the blocks of one launch, which stores only to the `written` groups."""

    def __init__(self, written: Container[int]) -> None:
        self._written = written
        self._forms: dict[object, Form] = {}
        self._reading, self._writing = lru_cache(None)(self._read), lru_cache(None)(self._write)
        self._sources = lru_cache(4)(_sources)

    def __call__(self, block: Sequence[Entry]) -> list[Entry]:
        if (uses := uses_of(block)) is None:
            return list(block)
        entries: list[Entry | None] = list(block)
        self._forward_loads(entries, uses)
        self._forward_stores(entries, uses)
        return [
            entry
            for entry, readers in zip(entries, uses)
            if entry and (readers or entry.form.nature is not Nature.FILL)
        ]

    def _forward_loads(self, entries: list[Entry | None], uses: list[list[Use]]) -> None:
        """A load's source stays as it is up to the next signal, or store to its group."""
        next_signal, next_store = len(entries), defaultdict[int, int](lambda: len(entries))
        for position in reversed(range(len(entries))):
            entry = entries[position]
            assert entry is not None
            form, places = entry
            if form.nature is Nature.SIGNAL:
                next_signal = position
            elif places and form.stores:
                next_store[places[0] >> GROUP_BITS] = position
            elif places and form.nature is Nature.COPY and (readers := uses[position]):
                group = places[0] >> GROUP_BITS
                if group not in self._written or readers[-1].reader < min(
                    next_signal, next_store[group]
                ):
                    self._forward_load(entries, position, entry, readers)

    def _forward_load(
        self, entries: list[Entry | None], position: int, load: Entry, readers: list[Use]
    ) -> None:
        """Drop a load, if every reader of its bytes can take them from GM instead."""
        changed: dict[int, Entry] = {}
        # Gathering the same bytes again and again would cost more than the load.
        (place,), spare = load.places, load.form.regions[1].nbytes
        for reader, slot, sole in readers:
            entry = changed.get(reader) or entries[reader]
            if not (sole and entry and (new := self._reading(load.form, entry.form, slot))):
                return
            if not _is_aligned(new, slot, place):
                return
            if entry.form.nature is Nature.COPY and load.form.rearranges:
                spare -= entry.form.regions[slot].nbytes
            changed[reader] = _with_place(entry, slot, new[0], place + new[1])
        if spare >= 0:
            entries[position] = None
            for reader, entry in changed.items():
                entries[reader] = entry

    def _forward_stores(self, entries: list[Entry | None], uses: list[list[Use]]) -> None:
        """A store may move up as far as the last signal, or access to its group."""
        makers = {
            each[0].reader: at for at, each in enumerate(uses) if len(each) == 1 and each[0].sole
        }
        last_signal, last_access = -1, defaultdict[int, int](lambda: -1)
        for position, entry in enumerate(entries):
            if entry is None:
                continue
            form, places = entry
            if form.nature is Nature.SIGNAL:
                last_signal = position
            elif form.nature is Nature.COPY and form.stores and len(places) == 1:
                at, group = makers.get(position, -1), places[0] >> GROUP_BITS
                maker = entries[at] if at > max(last_signal, last_access[group]) else None
                new = maker and self._writing(form, maker.form)
                if maker and new and _is_aligned(new, 0, places[0]):
                    entries[at] = _with_place(maker, 0, new[0], places[0] + new[1])
                    entries[position], last_access[group] = None, at
                    continue
            for place in places:
                last_access[place >> GROUP_BITS] = position

    def _read(self, load: Form, reader: Form, slot: int) -> _Rewrite | None:
        """`reader`, with the operand at `slot` taken from where `load` takes it."""
        (tile, source), wanted = load.regions, reader.regions[slot]
        if not _is_movable(reader, slot):
            return None
        if not load.rearranges and tile.dense:
            return self._moved(reader, slot, wanted.lo - tile.lo)
        if (found := _look_up(self._sources(tile, source), tile, wanted)) is None:
            return None
        if reader.nature is Nature.COPY:
            dst = reader.regions[0]
            if (lattice := _lattice(dst.addresses().ravel(), found)) is None:
                return None
            shape, dst_strides, strides = lattice
            src = Region("GM", int(found[0]), shape, strides, wanted.dtype)
            dst = Region(dst.memory, dst.offset, shape, dst_strides, dst.dtype)
            return self._known(copy_form(dst, in_gm(src), reader.stack)), src.lo
        shifts = found - wanted.addresses().ravel()
        same = (shifts == shifts[0]).all()
        return self._moved(reader, slot, wanted.lo + int(shifts[0])) if same else None

    def _write(self, store: Form, maker: Form) -> _Rewrite | None:
        """`maker`, with its result put where `store` puts it."""
        (target, tile), made = store.regions, maker.regions[0]
        if maker.outputs != 1 or store.rearranges or not _is_movable(maker, 0):
            return None
        if not (covers(tile, made) and target.nbytes == _distinct_bytes(target)):
            return None
        return self._moved(maker, 0, made.lo - tile.lo)

    def _moved(self, form: Form, slot: int, distance: int) -> _Rewrite:
        regions = list(form.regions)
        regions[slot] = in_gm(regions[slot])
        return self._known(replace(form, regions=tuple(regions))), distance

    def _known(self, form: Form) -> Form:
        """The two halves of a double buffer become one form, whose entries can then be batched."""
        return self._forms.setdefault(form.identity, form)


def _with_place(entry: Entry, slot: int, form: Form, place: int) -> Entry:
    before = sum(region.memory == "GM" for region in entry.form.regions[:slot])
    return Entry(form, (*entry.places[:before], place, *entry.places[before:]))


def _is_aligned(new: _Rewrite, slot: int, place: int) -> bool:
    form, distance = new
    return not (place + distance) % form.regions[slot].dtype.itemsize


def _is_movable(form: Form, slot: int) -> bool:
    """Only a pointwise `op` is known not to mind whether its result overlaps a source."""
    region = form.regions[slot]
    if form.nature < Nature.PURE or not region.size:
        return False
    others = form.regions[form.outputs :] if slot < form.outputs else form.regions[: form.outputs]
    met = [each for each in others if each.overlap(region)]
    coincide = all(each.identity() == region.identity() for each in met)
    return not met or (form.nature is Nature.POINTWISE and coincide)


def _distinct_bytes(region: Region) -> int:
    return region.hi - region.lo if region.dense else int(region.runs()[1].sum())


def _sources(tile: Region, source: Region) -> Integers | None:
    """For each element from the tile's `lo` to its `hi`: where a load takes it from, or -1."""
    size = tile.dtype.itemsize
    if any(stride % size for stride in tile.strides) or tile.nbytes != _distinct_bytes(tile):
        return None
    sources = np.full((tile.hi - tile.lo) // size, -1, np.int64)
    _view(sources, tile, tile)[...] = source.addresses()
    return sources


def _look_up(sources: Integers | None, tile: Region, wanted: Region) -> Integers | None:
    size = tile.dtype.itemsize
    steps = wanted.offset - tile.lo, *wanted.strides
    if sources is None or wanted.dtype.itemsize != size or any(step % size for step in steps):
        return None
    return _view(sources, tile, wanted).ravel()


def _view(table: Integers, tile: Region, part: Region) -> Integers:
    """A part of a table that has a word for each element of the tile."""
    size = tile.dtype.itemsize
    offset, *strides = (step // size * 8 for step in (part.offset - tile.lo, *part.strides))
    return np.ndarray(part.shape, np.int64, table, offset, strides)


def _lattice(ours: Integers, theirs: Integers) -> tuple[list[int], list[int], list[int]] | None:
    """A shape, and strides for each side, that go through these addresses in their order."""
    axes: list[tuple[int, int, int]] = []
    while len(ours) > 1:
        steps = np.diff(ours), np.diff(theirs)
        odd = (steps[0] != steps[0][0]) | (steps[1] != steps[1][0])
        count = int(odd.argmax()) + 1 if odd.any() else len(ours)
        odd[count - 1 :: count] = False
        if len(ours) % count or odd.any():
            return None
        axes.insert(0, (count, int(steps[0][0]), int(steps[1][0])))
        ours, theirs = ours[::count], theirs[::count]
    shape, our_strides, their_strides = map(list, zip(*axes or [(1, 0, 0)]))
    return shape, our_strides, their_strides
