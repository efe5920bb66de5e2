"""The `with Device(...)` blocks that the running code is inside, in whichever thread."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from mcore.runtime.system import threads


@dataclass(eq=False)
class Scope:
    """One block. A thread that was started inside it may outlive it."""

    device: Any
    open: bool = True


_entered: ContextVar[tuple[Scope, ...]] = ContextVar("mcore.devices", default=())
in_main_thread: list[Scope] = []
"""The blocks that the main thread has open, for other threads to see."""


def scopes() -> tuple[Scope, ...]:
    """The blocks around the caller, and those in which its thread was started, outermost first."""
    return _entered.get()


def enter(device: Any) -> None:
    threads.inherit(_for_new_thread)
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


def _for_new_thread() -> AbstractContextManager[None] | None:
    return _within(around) if (around := scopes()) else None


@contextmanager
def _within(around: tuple[Scope, ...]) -> Iterator[None]:
    _entered.set(around)
    yield
