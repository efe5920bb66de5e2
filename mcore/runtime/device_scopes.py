"""The `with Device(...)` blocks that the running code is inside, in whichever thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any
from weakref import WeakKeyDictionary


@dataclass(eq=False)
class Scope:
    """One block. A thread that was started inside it may outlive it."""

    device: Any
    open: bool = True


_entered: ContextVar[tuple[Scope, ...]] = ContextVar("mcore.devices", default=())
_inherited: WeakKeyDictionary[threading.Thread, tuple[Scope, ...]] = WeakKeyDictionary()
"""The blocks inside which each thread was started."""
in_main_thread: list[Scope] = []
"""The blocks that the main thread has open, for other threads to see."""


def scopes() -> tuple[Scope, ...]:
    """The blocks around the caller, outermost first."""
    return *_inherited.get(threading.current_thread(), ()), *_entered.get()


def enter(device: Any) -> None:
    _follow_threads()
    scope = Scope(device)
    _entered.set((*_entered.get(), scope))
    if threading.current_thread() is threading.main_thread():
        in_main_thread.append(scope)


def leave(device: Any) -> None:
    entered = _entered.get()
    scope = next((each for each in reversed(entered) if each.device is device), None)
    if scope:
        scope.open = False
        _entered.set(tuple(each for each in entered if each is not scope))
        if scope in in_main_thread:
            in_main_thread.remove(scope)


@contextmanager
def inside(device: Any) -> Iterator[None]:
    enter(device)
    try:
        yield
    finally:
        leave(device)


@cache
def _follow_threads() -> None:
    """Have new threads inherit their starter's blocks. Python keeps no record of who that is."""
    start = threading.Thread.start

    @wraps(start)
    def start_inside(thread: threading.Thread) -> None:
        if around := scopes():
            _inherited[thread] = around
        start(thread)

    threading.Thread.start = start_inside  # type: ignore[method-assign, assignment]
