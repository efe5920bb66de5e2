"""The 950's scalar atomics, which change one element of GM and bypass the scalar cache."""

from collections.abc import Callable
from sys import _getframe
from typing import Any

import numpy as np

from mcore.core.atomics import COMBINE
from mcore.core.core import running
from mcore.core.scalar_atomics import updater
from mcore.core.scalar_unit import accessor
from mcore.findings import Fault
from mcore.numerics.formats import float32, int32, int64, uint32, uint64
from mcore.operands.scalars import typed
from mcore.operands.tensors import GlobalAddress, as_element


def atomic(operation: str, addr: GlobalAddress, value: Any) -> Any:
    """Combine an element with `value` by "add", "max" or "min", and return what it was."""
    operation, dtype = str(operation).lower(), addr.dtype
    name = f"atomic_{operation}"
    if dtype not in (int32, uint32, float32, int64, uint64):
        raise Fault("parameter", f"{name} takes float32 and 32- or 64-bit integers, not {dtype}")
    operand = np.array([as_element(value, dtype)], dtype.storage)

    def combined(old: Any) -> Any:
        return COMBINE[operation](np.array([old], dtype.storage), operand).item()

    return _update(name, operation, addr, combined)


def atomic_exch(addr: GlobalAddress, value: Any) -> Any:
    """Replace an element, and return what it was."""
    _check_unsigned("atomic_exch", addr)
    new = as_element(value, addr.dtype)
    return _update("atomic_exch", "exchange", addr, lambda old: new, reads=False)


def atomic_cas(addr: GlobalAddress, expected: Any, value: Any) -> Any:
    """Replace an element if it equals `expected`, and return what it was."""
    _check_unsigned("atomic_cas", addr)
    wanted, new = as_element(expected, addr.dtype), as_element(value, addr.dtype)
    return _update("atomic_cas", "exchange", addr, lambda old: new if old == wanted else old)


def _check_unsigned(name: str, addr: GlobalAddress) -> None:
    if addr.dtype not in (uint32, uint64):
        raise Fault("parameter", f"{name} takes uint32 and uint64, not {addr.dtype}")


def _update(
    name: str, operation: str, addr: GlobalAddress, change: Callable[[Any], Any], reads: bool = True
) -> Any:
    update = accessor(running.core, _getframe(2), updater, name, operation, addr.dtype, reads)
    return typed(update(addr.argument, addr.address, change), addr.dtype)
