"""Memory that an operator leaves uninitialised, made the same on every run.

An allocator hands out what was freed last, and in a process that tests one case twice that is often
the right answer. A kernel that skips a store would then pass or fail by luck.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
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


def poison(array: Array, where: Array | bool = True) -> None:
    """Fill an array with NaN, or with an unlikely integer."""
    if array.itemsize in (1, 2, 4, 8) and not array.dtype.hasobject:
        element = bytes([_byte(array.dtype.kind in "biu")]) * array.itemsize
        bits = f"u{array.itemsize}"
        np.copyto(array.view(bits), np.frombuffer(element, bits)[0], where=where)


def is_poison(element: Array) -> bool:
    """Whether an element is as `poison` left it. An integer array may be viewed as floats later."""
    return set(element.tobytes()) in ({_INTEGER_BYTE}, {_byte(element.dtype.kind in "biu")})


def _byte(integral: bool) -> int:
    return _INTEGER_BYTE if integral else _NAN_BYTE


@contextmanager
def poisoned_allocations() -> Iterator[None]:
    """Inside the block, `empty` and its kin in numpy, torch and a device return poison."""
    global _open_blocks
    torch = sys.modules.get("torch")
    with _lock:
        if not _open_blocks:
            _patch_allocators()
        _open_blocks += 1
    try:
        with _poisoning_mode(torch) if torch else nullcontext():
            yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                _patches.close()


def _patch_allocators() -> None:
    for owner, name in (np, "empty"), (np, "empty_like"), (Device, "empty"):
        allocate = getattr(owner, name)
        _patches.callback(setattr, owner, name, allocate)
        setattr(owner, name, _poisoning(allocate))


@cache
def _poisoning(allocate: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(allocate)
    def allocate_poison(*args: Any, **kwargs: Any) -> Any:
        result = allocate(*args, **kwargs)
        # A core that is forked inside the block keeps this function.
        if isinstance(result, np.ndarray) and not running.active:
            poison(np.asarray(result))
        return result

    return allocate_poison


@cache
def _poisoning_mode(torch: Any) -> Any:
    """torch knows its functions by identity, in tables that last, so they must not be replaced."""
    allocators = {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty}

    class Poisoning(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            result = function(*args, **kwargs)
            if torch.compiler.is_compiling() or function not in allocators:
                return result
            if result.is_cpu and kwargs.get("out") is None and not running.active:
                with suppress(NotImplementedError):  # Sparse and batched tensors have no storage.
                    result.untyped_storage().fill_(_byte(not result.is_floating_point()))
            return result

        def __exit__(self, *error: object) -> None:
            """torch would leave the latest mode, which may be one that is meant to last."""
            later = list(iter(torch.overrides._pop_mode, self))
            for mode in reversed(later):
                torch.overrides._push_mode(mode)

    return Poisoning()
