"""Settings that a new thread inherits from its starter. Python keeps no record of who that is."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import wraps

Setting = Callable[[], AbstractContextManager[object] | None]
"""Called in the thread that starts another. That one runs inside the result, if there is one."""

_settings: list[Setting] = []
_lock = threading.Lock()


def inherit(setting: Setting) -> None:
    """Apply `setting` to every thread that starts from now on."""
    with _lock:
        if not _settings:
            threading.Thread.start = _inheriting(threading.Thread.start)  # type: ignore[method-assign, assignment]
        if setting not in _settings:
            _settings.append(setting)


def _inheriting(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    @wraps(start)
    def start_inside(thread: threading.Thread) -> None:
        if contexts := [context for setting in _settings if (context := setting())]:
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
