"""Memory that an operator leaves uninitialised, made the same on every run.

An allocator hands out what was freed last, and in a process that tests one case twice that is often
the right answer. A kernel that skips a store would then pass or fail by luck.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, wraps
from typing import Any

import numpy as np

from mcore.core.core import running
from mcore.region import Array
from mcore.runtime.device import Device

_NAN_BYTE = 0xFF
_INTEGER_BYTE = 0xA5
"""0xFF would make -1, with which operators fill their outputs on purpose."""

_lock, _patches = threading.Lock(), ExitStack()
_open_blocks = 0
"""Blocks may nest, and overlap in threads. The patches last from the first to the last."""


def poison(array: Array) -> None:
    """Fill an array with NaN, or with an unlikely integer."""
    if array.itemsize in (1, 2, 4, 8) and not array.dtype.hasobject:
        element = bytes([_byte(array.dtype.kind in "biu")]) * array.itemsize
        array.view(f"u{array.itemsize}").fill(int.from_bytes(element))


def is_poison(element: Array) -> bool:
    """Whether an element is as `poison` left it. An integer array may be viewed as floats later."""
    return set(element.tobytes()) in ({_INTEGER_BYTE}, {_byte(element.dtype.kind in "biu")})


def _byte(integral: bool) -> int:
    return _INTEGER_BYTE if integral else _NAN_BYTE


@contextmanager
def poisoned_allocations() -> Iterator[None]:
    """Inside the block, `empty` and `empty_like` of numpy, torch and a device return poison."""
    global _open_blocks
    with _lock:
        if not _open_blocks:
            _patch_allocators()
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                _patches.close()


def _patch_allocators() -> None:
    allocators: list[tuple[object, str]] = [(np, "empty"), (np, "empty_like"), (Device, "empty")]
    if torch := sys.modules.get("torch"):
        allocators += (torch, "empty"), (torch, "empty_like")
    for owner, name in allocators:
        allocate = getattr(owner, name)
        _patches.callback(setattr, owner, name, allocate)
        setattr(owner, name, _poisoning(allocate))


@cache
def _poisoning(allocate: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(allocate)
    def allocate_poison(*args: Any, **kwargs: Any) -> Any:
        result = allocate(*args, **kwargs)
        if running.active:  # A core that is forked inside the block keeps this function.
            return result
        if isinstance(result, np.ndarray):
            poison(np.asarray(result))
        elif result.is_cpu and not result.is_sparse:
            result.untyped_storage().fill_(_byte(not result.is_floating_point()))
        return result

    return allocate_poison
