"""Settings that a new thread inherits from its starter. Python keeps no record of who that is."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import wraps

Bequest = Callable[[], AbstractContextManager[object] | None]
"""Called in the thread that starts another. That one runs inside the result, if there is one."""

_bequests: list[Bequest] = []
_lock = threading.Lock()


def hand_down(bequest: Bequest) -> None:
    """Apply `bequest` to every thread that starts from now on."""
    with _lock:
        if not _bequests:
            threading.Thread.start = _inheriting(threading.Thread.start)  # type: ignore[method-assign, assignment]
        if bequest not in _bequests:
            _bequests.append(bequest)


def _inheriting(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    @wraps(start)
    def start_inside(thread: threading.Thread) -> None:
        if contexts := [context for bequest in _bequests if (context := bequest())]:
            run = thread.run

            def run_inside() -> None:
                vars(thread).pop("run", None)
                with ExitStack() as stack:
                    for context in contexts:
                        stack.enter_context(context)
                    run()

            thread.run = run_inside  # type: ignore[method-assign]
        start(thread)

    return start_inside
