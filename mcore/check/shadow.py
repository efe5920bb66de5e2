"""Uninitialised data: a shadow byte for each private byte, 1 until it is given a defined value."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcore.check.origins import Load, Origins
from mcore.region import Array, Region

_WORD_SIZES = 1, 2, 4, 8

Flow = Callable[..., object]
"""How undefined values pass through an instruction.

It is called like the instruction's `op`, writes first, but on one bool for each element: it sets
the elements of the writes, all False at first, that depend on True elements of the reads.
"""


def elementwise(dst: Array, *sources: Array) -> None:
    """The flow of an element-wise instruction."""
    for source in sources:
        dst |= source


def moved(*operands: Array) -> None:
    """Marks an instruction that only moves bytes. Its own `op` is run on the shadow bytes."""


class Shadow:
    """The shadows of one core's buffers.

    Two counters let a repeated instruction skip its work here. `epoch` goes up whenever a byte
    becomes undefined, so an instruction that found all its sources defined need not look again in
    the same epoch. `changes` goes up with any change, and serves the other instructions.
    """

    def __init__(self) -> None:
        self.bytes: dict[str, bytearray] = {}
        self.arrays: dict[str, Array] = {}
        self.epoch = 0
        self.changes = 0
        self.origins: Origins | None = None

    def add(self, memory: str, size: int) -> None:
        self.bytes[memory] = bytearray(size)
        self.arrays[memory] = np.frombuffer(self.bytes[memory], np.uint8)

    def forget(self, memory: str, lo: int, hi: int) -> None:
        """Make these bytes undefined."""
        self.arrays[memory][lo:hi].fill(1)
        if self.origins:
            self.origins.of(memory)[lo:hi].fill(0)
        self.epoch += 1
        self.changes += 1

    def overwrite(self, memory: str, run: slice, undefined: Array, where: Array) -> None:
        """Give some bytes of a run the shadow that another core has for them."""
        np.copyto(self.arrays[memory][run], undefined, where=where)
        if self.origins:
            self.origins.of(memory)[run][where] = 0
        self.epoch += bool(undefined.any())
        self.changes += 1

    def undefined(self, region: Region) -> bool:
        """Whether any byte of the region is undefined."""
        if region.memory == "GM" or self.bytes[region.memory].find(1, region.lo, region.hi) < 0:
            return False
        if region.dense:
            return True
        return bool(np.count_nonzero(self._view(region) if region.strided else self._read(region)))

    def first_undefined(self, region: Region) -> int:
        """The lowest address of an undefined element."""
        return int(region.addresses()[self._read(region).any(axis=-1)].min())

    def define(self, region: Region) -> None:
        if region.memory == "GM" or self.bytes[region.memory].find(1, region.lo, region.hi) < 0:
            return
        if region.dense:
            self.arrays[region.memory][region.lo : region.hi].fill(0)
            self.changes += 1
        elif not region.strided:
            self._write(region, np.zeros((), np.uint8))
        elif np.count_nonzero(view := self._view(region)):
            view.fill(0)
            self.changes += 1

    def undefine(self, region: Region) -> None:
        if self.origins:
            _set_numbers(self.origins, region, np.zeros((), np.uint8))
        if self.bytes[region.memory].find(0, region.lo, region.hi) < 0:
            return
        if region.dense:
            self.forget(region.memory, region.lo, region.hi)
        else:
            self._write(region, np.ones((), np.uint8))

    def load_behind(self, region: Region) -> Load | None:
        """A load of unwritten GM from which undefined bytes of the region come, if there is one."""
        if not self.origins:
            return None
        numbers = _gathered(self.origins.of(region.memory), region) * self._read(region)
        return self.origins.load(int(numbers.max(initial=0)))

    def propagate(
        self,
        reads: Sequence[Region],
        writes: Sequence[Region],
        flow: Flow,
        op: Flow,
        loaded: tuple[Array, Load] | None = None,
    ) -> bool:
        """Pass undefined bytes from `reads` to `writes`. Returns whether any reaches GM.

        `loaded` is the shadow of the read in GM, if that has unwritten bytes, and their load.
        """

        def results_of(sources: Sequence[Array]) -> list[Array]:
            if flow is moved:
                results = [np.zeros(region.shape, region.dtype) for region in writes]
                op(*results, *(s.view(r.dtype)[..., 0] for s, r in zip(sources, reads)))
            else:
                results = [np.zeros(region.shape, bool) for region in writes]
                flow(*results, *map(_any_byte, sources))
            return [elements[..., None].view(np.uint8) for elements in results]

        sources = [loaded[0] if loaded and r.memory == "GM" else self._read(r) for r in reads]
        if loaded and not self.origins:
            self.origins = Origins(self.arrays)
        if origins := self.origins:
            in_gm = np.array(origins.number(loaded[1]) if loaded else 0, np.uint8)
            numbers = [
                in_gm if region.memory == "GM" else _gathered(origins.of(region.memory), region)
                for region in reads
            ]
            for region, each in zip(writes, origins.spread(sources, numbers, writes, results_of)):
                _set_numbers(origins, region, each)
        escapes = False
        for region, result in zip(writes, results_of(sources)):
            if region.memory != "GM":
                self._write(region, result)
            else:
                escapes |= bool((result if region.mask is None else result[region.mask]).any())
        return escapes

    def repeater(self, region: Region, load: Load) -> Callable[[], None]:
        """A function that makes a region's shadow what it is now, after `load` has filled it."""
        origins, memory, lo, hi = self.origins, region.memory, region.lo, region.hi
        assert origins is not None
        number, numbers = np.array(origins.number(load), np.uint8), origins.of(memory)
        if not region.dense:
            values = self._read(region)

            def repeat_strided() -> None:
                _set_numbers(origins, region, number)
                self._write(region, values)

            return repeat_strided
        shadow, image = self.bytes[memory], self.bytes[memory][lo:hi]
        marks, marked = numbers[lo:hi].data, numbers[lo:hi].tobytes()

        def repeat() -> None:
            marks[:] = marked
            if not shadow.startswith(image, lo):
                shadow[lo:hi] = image
                self.epoch += 1
                self.changes += 1

        return repeat

    def _view(self, region: Region) -> Array:
        """The shadow of a strided region, with a last axis for each run of bytes."""
        length, loops = region.loops()
        shape, strides = zip(*loops, (length, 1))
        return np.ndarray(shape, np.uint8, self.bytes[region.memory], region.lo, strides)

    def _read(self, region: Region) -> Array:
        """A copy of the shadow in the region's shape, with a last axis for an element's bytes."""
        return _gathered(None if region.memory == "GM" else self.bytes[region.memory], region)

    def _write(self, region: Region, values: Array) -> None:
        old = self._read(region)
        new = np.empty_like(old)
        if values.ndim and values.shape[-1] == old.shape[-1]:
            new[...] = values
        else:
            flags = values[..., 0] if values.ndim else values
            new.view(_raw(region))[..., 0] = _spread(flags, old.shape[-1])
        if region.mask is not None:
            new[~region.mask] = 0
        if new.tobytes() != old.tobytes():
            self.changes += 1
            self.epoch += bool((new > old).any())
            region.store(self.bytes[region.memory], new.view(_raw(region))[..., 0])


def _gathered(buffer: Any, region: Region) -> Array:
    """A region of a buffer that has a byte for each private byte, or zeros if there is none."""
    result = np.zeros(region.shape, _raw(region))
    if buffer is not None:
        region.load(buffer, result)
    return result[..., None].view(np.uint8)


def _set_numbers(origins: Origins, region: Region, numbers: Array) -> None:
    if region.memory == "GM":
        return
    if region.dense and not numbers.ndim:
        origins.of(region.memory)[region.lo : region.hi] = numbers
    else:
        elements = np.empty((*region.shape, region.dtype.itemsize), np.uint8)
        elements[...] = numbers
        region.store(origins.of(region.memory), elements.view(_raw(region))[..., 0])


def _raw(region: Region) -> np.dtype[np.generic]:
    size = region.dtype.itemsize
    return np.dtype(f"u{size}" if size in _WORD_SIZES else f"V{size}")


def _any_byte(shadow: Array) -> Array:
    size = shadow.shape[-1]
    return np.asarray(
        shadow.view(f"u{size}")[..., 0] != 0 if size in _WORD_SIZES else shadow.any(-1)
    )


def _spread(flags: Array, size: int) -> Array:
    """Elements of `size` bytes, each byte equal to the element's flag."""
    if size in _WORD_SIZES:
        return np.asarray(flags * np.frombuffer(b"\1" * size, f"u{size}")[0])
    return np.repeat(flags[..., None], size, -1).view(f"V{size}")[..., 0]
