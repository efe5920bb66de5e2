"""Poison in the arrays that numpy and torch leave uninitialised.

An allocator hands out what was freed last, and in a process that tests one case twice that is often
the right answer. A kernel that skips a store would then pass or fail by luck. The poison goes in
through numpy's memory handler and a mode of torch, so it does not matter how `empty` is spelled.
"""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from typing import Any

from mcore.core.unwritten import POISON_WORD, WORD
from mcore.runtime.system import threads
from mcore.runtime.system.torch_import import on_torch

_SET_HANDLER, _DEFAULT_HANDLER = 304, 306
"""The places of `PyDataMem_SetHandler` and `PyDataMem_DefaultHandler` in numpy's C API."""
_HANDLER = b"mem_handler"


class _Blocks(threading.local):
    """One thread's open blocks, which may nest and end in any order."""

    count = 0
    handler: object = None
    """numpy's memory handler from before the first block."""
    mode: Any = None
    error: BaseException | None = None
    """What interrupted the allocator, such as Ctrl-C. numpy could only be told that it failed."""


_blocks = _Blocks()


def active() -> bool:
    """Whether this thread's arrays may hold poison, so that launches must look for it."""
    return _blocks.count > 0


@contextmanager
def poisoned_allocations() -> Iterator[None]:
    """Inside the block, and in threads started there, new numpy and torch arrays hold poison."""
    threads.inherit(_for_new_thread)
    if not _blocks.count:
        _blocks.handler = _numpy().install(_numpy().poisoning)
    _blocks.count += 1
    try:
        on_torch(_enter_torch_mode)
        yield
    except MemoryError:
        if _blocks.error is None:
            raise
        error, _blocks.error = _blocks.error, None
        raise error from None
    finally:
        _blocks.count -= 1
        if not _blocks.count:
            _numpy().install(_blocks.handler)
            if mode := vars(_blocks).pop("mode", None):
                mode.__exit__(None, None, None)


def _for_new_thread() -> AbstractContextManager[None] | None:
    return poisoned_allocations() if _blocks.count else None


def plain_allocations() -> AbstractContextManager[None]:
    """Suspend the poisoning, for mcore's own work and for the cores that it forks meanwhile."""
    return _suspended() if _blocks.count else nullcontext()


@contextmanager
def _suspended() -> Iterator[None]:
    count, _blocks.count = _blocks.count, 0
    poisoning = _numpy().install(_blocks.handler)
    try:
        yield
    finally:
        _blocks.count = count
        _numpy().install(poisoning)


class _Handler(ctypes.Structure):
    """numpy's `PyDataMem_Handler`."""

    _fields_ = [
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        *((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free")),
    ]


class _Numpy:
    """numpy's default memory handler, with a `malloc` that also poisons."""

    def __init__(self) -> None:
        # A callback of ctypes that raises returns garbage, and one of cffi returns NULL. cffi's
        # backend reads these few types by itself, without the slow import of its C parser.
        from _cffi_backend import FFI

        def python_api(name: str, result: Any, *parameters: Any) -> Any:
            return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))

        pointer, text, anything = ctypes.c_void_p, ctypes.c_char_p, ctypes.py_object
        content = python_api("PyCapsule_GetPointer", pointer, anything, text)
        table = content(import_module("numpy._core._multiarray_umath")._ARRAY_API, None)
        api = ctypes.cast(table, ctypes.POINTER(pointer))
        self.install = ctypes.PYFUNCTYPE(anything, anything)(api[_SET_HANDLER])
        """Sets this thread's handler, and returns the one that it replaces."""
        default = anything.from_address(api[_DEFAULT_HANDLER]).value
        handler = _Handler.from_buffer_copy(_Handler.from_address(content(default, _HANDLER)))
        # Unlike CFUNCTYPE this keeps the GIL, which guards numpy's cache of small blocks.
        malloc = ctypes.PYFUNCTYPE(pointer, pointer, ctypes.c_size_t)(handler.malloc)
        ffi = FFI()

        def allocate(context: int, size: int) -> int:
            address: int | None = malloc(context, size)
            if address:
                fill(address, size)
            return address or 0

        def failed(kind: object, error: BaseException, traceback: object) -> None:
            _blocks.error = error

        callback = ffi.callback("uintptr_t(uintptr_t, size_t)", allocate, onerror=failed)
        handler.name, handler.malloc = b"mcore_poison", int(ffi.cast("uintptr_t", callback))
        self.poisoning = python_api("PyCapsule_New", anything, pointer, text, pointer)(
            ctypes.addressof(handler), _HANDLER, None
        )
        # Arrays use their handler until they are freed, which may be after this module is.
        python_api("Py_IncRef", None, anything)((handler, callback, _HANDLER))


_numpy = cache(_Numpy)
_WIDE_FILL = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_size_t)
_wmemset = _WIDE_FILL(("wmemset", ctypes.CDLL(None)))


def fill(address: int, size: int) -> None:
    """Poison host memory that starts on a word."""
    _wmemset(address, POISON_WORD, size // WORD)
    if rest := size % WORD:
        ctypes.memmove(address + size - rest, POISON_WORD.to_bytes(WORD, "little"), rest)


def _enter_torch_mode() -> None:
    if _blocks.count and _blocks.mode is None:
        _blocks.mode = _poisoning_mode(sys.modules["torch"]).__enter__()


@cache
def _poisoning_mode(torch: Any) -> Any:
    """A mode sees each call of torch's by the function's identity, whatever name it went by."""
    allocators = {torch.empty, torch.empty_like, torch.empty_strided, torch.empty_permuted}
    allocators |= {torch.Tensor.new_empty, torch.Tensor.new_empty_strided}

    class Poisoning(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            result = function(*args, **kwargs)
            if torch.compiler.is_compiling() or function not in allocators:
                return result
            if result.is_cpu and kwargs.get("out") is None:
                # Sparse, batched and fake tensors have no storage, or none with bytes.
                with suppress(NotImplementedError, RuntimeError):
                    storage = result.untyped_storage()
                    if address := storage.data_ptr():
                        fill(address, storage.nbytes())
            return result

        def __exit__(self, *error: object) -> None:
            """torch would leave the latest mode, which may be one that is meant to last."""
            later = list(iter(torch.overrides._pop_mode, self))
            for mode in reversed(later):
                torch.overrides._push_mode(mode)

    return Poisoning()
