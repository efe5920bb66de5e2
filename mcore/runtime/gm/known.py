"""Which arguments of a launch without arithmetic still hold their true values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from mcore.core.known import Input
from mcore.region import Array
from mcore.runtime.gm.arguments import SMALL_BYTES, Arguments


class _Key(NamedTuple):
    """An owner of memory, and where the host has its bytes."""

    id: int
    start: int
    end: int


class KnownInputs:
    """A device's record of the arrays whose values its launches may have left uncomputed."""

    def __init__(self) -> None:
        self._stale: WeakValueDictionary[_Key, Any] = WeakValueDictionary()
        """The owners of those arrays. Another may share the bytes, as after `torch.from_numpy`."""

    @contextmanager
    def of(self, arguments: Arguments) -> Iterator[tuple[Input, ...]]:
        """The known inputs of a launch. Those that it stores to are stale from then on."""
        arrays, chosen = arguments.arrays, []
        for name, start, end in arguments.ranges:
            key, owner = _owner(arrays[name])
            if key.end - key.start > SMALL_BYTES or not arguments.values[name].dtype.is_int():
                self._stale[key] = owner
            elif not any(each.start < key.end and key.start < each.end for each in self._stale):
                chosen.append(((key, owner), start, end))
        stored = arguments.arena.array(len(chosen))
        stored[:] = 0
        first = stored.ctypes.data - arguments.arena.origin
        try:
            yield tuple(Input(start, end, first + i) for i, (_, start, end) in enumerate(chosen))
        finally:
            self._stale.update(each[0] for each, flag in zip(chosen, stored) if flag)


def _owner(array: Array) -> tuple[_Key, Any]:
    """The array or torch storage of which `array` is a view."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    base: Any = array.base
    if hasattr(base, "untyped_storage"):
        owner = base.untyped_storage()
        return _Key(id(owner), owner.data_ptr(), owner.data_ptr() + owner.nbytes()), owner
    return _Key(id(array), array.ctypes.data, array.ctypes.data + array.nbytes), array
