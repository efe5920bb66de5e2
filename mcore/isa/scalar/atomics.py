"""The 950's scalar atomics, which change one element of GM and bypass the scalar cache."""

from collections.abc import Callable
from sys import _getframe
from time import monotonic_ns
from typing import Any

import numpy as np

from mcore.core import bounds
from mcore.core.atomics import COMBINE
from mcore.core.core import Core, running
from mcore.core.dry_run import refuse
from mcore.core.memory import Argument
from mcore.core.scalar_unit import accessor, gm_step, meet_unwritten
from mcore.core.undo import CHUNK
from mcore.findings import Fault
from mcore.numerics.formats import DataType, float32, int32, int64, uint32, uint64
from mcore.operands.scalars import typed
from mcore.operands.tensors import GlobalAddress, as_element


def atomic(operation: str, addr: GlobalAddress, value: Any) -> Any:
    """Combine an element with `value` by "add", "max" or "min", and return what it was."""
    dtype = addr.dtype
    update = accessor(running.core, _getframe(1), _updater, str(operation).lower(), dtype)
    return typed(update(addr.argument, addr.address, as_element(value, dtype)), dtype)


def _updater(core: Core, operation: str, dtype: DataType) -> Callable[[Argument, int, Any], Any]:
    name = f"atomic_{operation}"
    if dtype not in (int32, uint32, float32, int64, uint64):
        raise Fault("parameter", f"{name} takes float32 and 32- or 64-bit integers, not {dtype}")
    step = gm_step(core, name, dtype, True, False, atomic=f"{operation} {dtype}")
    (element,) = step.writes

    def update(argument: Argument, address: int, value: Any) -> Any:
        if not core.options.arithmetic:
            refuse()
        if not argument[1] <= address <= argument[2] - dtype.size:
            core.record(bounds.past_argument(argument, address, element, step))
            return 0
        if argument[1] in core.unwritten.for_loads or argument[1] in core.unwritten.for_stores:
            meet_unwritten(core, argument[1], step, address)
        row, operand = len(core.addresses), np.array([value], dtype.storage)
        if core.captured and row in core.captured:
            core.captured[row].store(element, address, operand)
        core.addresses.append(address)
        core.emit(step)
        if core.undo.room and address // CHUNK not in core.undo.chunks:
            core.undo.keep_scalar(row, core.gm, address)
        core.stamps.append(monotonic_ns())
        with core.fabric.atomic_lock:
            (old,) = dtype.codec.unpack_from(core.gm, address)
            new = COMBINE[operation](np.array([old], dtype.storage), operand)
            dtype.codec.pack_into(core.gm, address, new.item())
        return old

    return update
