"""Which arguments of a launch without arithmetic still hold their true values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from mcore.core.known import Input
from mcore.region import Array
from mcore.runtime.arguments import SMALL_BYTES, Arguments


class KnownInputs:
    """A device's record of the arrays whose values its launches may have left uncomputed."""

    def __init__(self) -> None:
        self._stale: WeakValueDictionary[int, Any] = WeakValueDictionary()

    @contextmanager
    def of(self, arguments: Arguments) -> Iterator[tuple[Input, ...]]:
        """The known inputs of a launch. Those that it stores to are stale from then on."""
        arrays, chosen = arguments.arrays, []
        for name, start, end in arguments.ranges:
            owner, size = _owner(arrays[name])
            if size > SMALL_BYTES or not arguments.values[name].dtype.is_int():
                self._stale[id(owner)] = owner
            elif id(owner) not in self._stale:
                chosen.append((owner, start, end))
        stored = arguments.arena.array(len(chosen))
        stored[:] = 0
        first = stored.ctypes.data - arguments.arena.origin
        try:
            yield tuple(Input(start, end, first + i) for i, (_, start, end) in enumerate(chosen))
        finally:
            self._stale.update({id(each[0]): each[0] for each, flag in zip(chosen, stored) if flag})


def _owner(array: Array) -> tuple[Any, int]:
    """The array or torch storage of which `array` is a view, and its size in bytes."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    base: Any = array.base
    if hasattr(base, "untyped_storage"):
        return base.untyped_storage(), base.untyped_storage().nbytes()
    return array, array.nbytes
