"""The high-level library: routines, and Matmul. Each module loads when one of its names is used."""

from importlib import import_module as _import_module
from inspect import ismodule as _ismodule
from typing import Any as _Any

from mcore.asc.adv.names import HOMES as _HOMES


def _matmul_names() -> list[str]:
    space = vars(_import_module(f"{__name__}.matmul"))
    return [name for name, value in space.items() if name[0] != "_" and not _ismodule(value)]


def __getattr__(name: str) -> _Any:
    if name == "__all__":
        return __dir__()
    if name not in _HOMES and (name.startswith("_") or name not in _matmul_names()):
        return _import_module("mcore.asc.compat.pyasc_names").missing(__name__, name)
    return globals().setdefault(name, getattr(_import_module(_home(name)), name))


def _home(name: str) -> str:
    return _HOMES.get(name, f"{__name__}.matmul")


def __dir__() -> list[str]:
    return [*_HOMES, *_matmul_names()]
