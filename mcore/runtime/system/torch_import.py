"""Acting on torch once a program has imported it, without importing it ourselves."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_actions: list[Callable[[], None]] = []


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "torch" else None
        if spec is None:
            return None
        loader: Any = spec.loader
        load = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            load(module)
            for action in _actions:
                action()

        loader.exec_module = exec_module
        return spec


def on_torch(action: Callable[[], None]) -> None:
    """Call `action` now if torch is imported, and otherwise in the thread that imports it."""
    if "torch" in sys.modules:
        action()
    elif action not in _actions:
        if not _actions:
            sys.meta_path.insert(0, _Finder())
        _actions.append(action)
