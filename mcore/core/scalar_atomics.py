"""The scalar unit's read-modify-write of one element of GM, which goes past the scalar cache."""

from collections.abc import Callable
from time import monotonic_ns
from typing import Any

import numpy as np

from mcore.core import bounds
from mcore.core.core import Core
from mcore.core.dry_run import refuse
from mcore.core.memory import Argument
from mcore.core.scalar_unit import gm_step, meet_unwritten
from mcore.core.undo import CHUNK
from mcore.numerics.formats import DataType

Update = Callable[[Argument, int, Callable[[Any], Any]], Any]
"""Given an address and a function from the old value to the new, it returns the old value."""


def updater(core: Core, name: str, operation: str, dtype: DataType, reads: bool = True) -> Update:
    """The function that announces and makes one site's atomics.

    Those with the same `operation` do not race. One that `reads` nothing may be meant as a plain
    store, so its element may be unwritten.

    An exchange or an addition that changes nothing is announced as a load. That is how a core waits
    for a lock, so it can then sleep, or be found to wait for ever.
    """
    load, store = (
        gm_step(core, name, dtype, writes, cached=False, atomic=f"{operation} {dtype}")
        for writes in (False, True)
    )
    (element,), codec, may_wait = store.writes, dtype.codec, operation in ("exchange", "add")

    def update(argument: Argument, address: int, change: Callable[[Any], Any]) -> Any:
        if not core.options.arithmetic:
            refuse()
        if not argument.start <= address <= argument.end - dtype.size:
            core.record(bounds.past_argument(argument, address, element, store))
            return 0
        if len(core.addresses) >= core.spins.due:
            core.spins.check()
        if not reads:
            core.unwritten.touch(argument.start, address, address + dtype.size)
        elif (
            argument.start in core.unwritten.for_loads
            or argument.start in core.unwritten.for_stores
        ):
            meet_unwritten(core, argument.start, store, address)
        (old,) = codec.unpack_from(core.gm, address)
        if may_wait and change(old) == old:
            core.addresses.append(address)
            core.emit(load)
            (old,) = codec.unpack_from(core.gm, address)  # The core may have slept.
            if change(old) == old:
                return old
        row = len(core.addresses)
        core.addresses.append(address)
        core.emit(store)
        if core.undo.room and address // CHUNK not in core.undo.chunks:
            core.undo.keep_scalar(row, core.gm, address)
        with core.fabric.atomic_lock:
            core.stamps.append(monotonic_ns())
            (old,) = codec.unpack_from(core.gm, address)
            codec.pack_into(core.gm, address, new := change(old))
        if core.captured and row in core.captured:
            core.captured[row].store(element, address, np.array([new], dtype.storage))
        return old

    return update
