"""The libraries and the kinds of object whose whole state a snapshot can see.

These lists say what is trusted, never what is not. A kernel that reaches anything else gets new
workers for every launch, so a gap here costs time and never gives an old value.
"""

import os
import sys
import time
import types
from collections import OrderedDict, defaultdict, deque, namedtuple
from enum import Enum, auto
from functools import cache, partial
from re import Pattern
from struct import Struct
from typing import Any, TypeVar

import numpy as np

from mcore.numerics.formats import DataType


class Origin(Enum):
    """Where a module, or a function or class of it, comes from."""

    STATELESS = auto()
    """A listed library. What its functions do depends on their arguments alone."""
    USER = auto()
    """Python code that a snapshot follows."""
    OPAQUE = auto()
    """A library that may keep state anywhere, such as `os`, `random` and `torch`."""


PURE_LIBRARIES = {"mcore", "ml_dtypes", "builtins", "typing", "types", "abc", "collections"}
PURE_LIBRARIES |= {"contextlib", "copy", "dataclasses", "enum", "reprlib", "functools"}
PURE_LIBRARIES |= {"itertools", "operator", "math", "cmath", "numbers", "fractions", "bisect"}
PURE_LIBRARIES |= {"heapq", "re", "string", "struct", "textwrap"}
"""These libraries keep no state, and ask nothing of the world outside either."""
_STATELESS = PURE_LIBRARIES | {"numpy", "pytest", "_pytest"}
_STATELESS |= {f"_{name}" for name in _STATELESS} & sys.stdlib_module_names
_STANDARD_FOLDER = os.path.dirname(os.__file__)

_OPAQUE_BUILTINS = {"globals", "eval", "exec", "__import__", "open", "input"}
_PLAIN_FUNCTIONS = {os.getpid, time.sleep, time.time, time.monotonic, time.perf_counter}
"""Functions of opaque libraries that only ask the operating system."""

BACK_DOORS = {"__globals__", "__builtins__", "__subclasses__", "f_globals", "f_builtins", "f_back"}
"""Attributes that lead from a trusted object to ones that a snapshot does not follow."""

CONSTANTS = {
    *(type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range),
    *(types.CodeType, types.GetSetDescriptorType, types.MemberDescriptorType),
    *(DataType, Pattern, Struct, TypeVar, type(namedtuple("Row", "field").field)),  # type: ignore[attr-defined]
    *(kind for kind in np.sctypeDict.values() if kind is not np.void),
}
"""The exact types of objects that never change, and hold nothing that does."""

FROZEN: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    types.MethodDescriptorType: ("__objclass__",),
    types.WrapperDescriptorType: ("__objclass__",),
    types.GenericAlias: ("__origin__", "__args__"),
    types.UnionType: ("__args__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
    slice: ("start", "stop", "step"),
}
"""The exact types of objects that never change, with the attributes for what they hold."""

_TRANSPARENT = {object, int, float, complex, str, bytes, tuple, frozenset, list, set, deque, dict}
_TRANSPARENT |= {OrderedDict, defaultdict, types.MappingProxyType, types.SimpleNamespace, partial}
"""C types that keep nothing but their items, their members and a `__dict__`."""
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def origin_of_module(name: object) -> Origin:
    name = str(name)
    top = name.partition(".")[0]
    if top == "torch" or name.startswith("numpy.random"):
        return Origin.OPAQUE
    if top in sys.stdlib_module_names and not _is_standard(sys.modules.get(top)):
        return Origin.USER
    if top in _STATELESS:
        return Origin.STATELESS
    return Origin.OPAQUE if top in sys.stdlib_module_names else Origin.USER


@cache
def _is_standard(module: types.ModuleType | None) -> bool:
    """Whether a module with a standard name is that module, and not a file of the user's."""
    file = getattr(module, "__file__", None)
    return file is None or (file.startswith(_STANDARD_FOLDER) and "-packages" not in file)


def origin_of_function(function: types.FunctionType) -> Origin:
    # Code that `exec` made may have any name in its globals.
    name = function.__globals__.get("__name__")
    if getattr(sys.modules.get(str(name)), "__dict__", None) is not function.__globals__:
        return Origin.USER
    return origin_of_module(name)


def origin_of_class(cls: type) -> Origin:
    origin = origin_of_module(cls.__module__)
    if not _is_python(cls):
        return Origin.OPAQUE if origin is Origin.USER else origin
    if origin is Origin.USER:
        return origin
    # A class that `make_dataclass` or the like made for the user bears that library's name.
    found: Any = sys.modules.get(cls.__module__)
    for name in cls.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return origin if found is cls else Origin.USER


def is_plain_function(function: Any) -> bool:
    """Whether a function that is written in C is trusted."""
    if isinstance(function, np.ufunc):
        # `frompyfunc` hides a Python function in a ufunc that takes only objects.
        return any("O" not in each for each in function.types)
    if function.__module__ == "builtins":
        return function.__name__ not in _OPAQUE_BUILTINS
    return function in _PLAIN_FUNCTIONS or origin_of_module(function.__module__) is Origin.STATELESS


def is_transparent(kind: type, members: int) -> bool:
    """Whether all that instances hold is their items, this many members and a `__dict__`."""
    bases = [cls for cls in kind.__mro__ if cls in _TRANSPARENT or not _is_python(cls)]
    # Some extension types pass for Python classes. They are larger than their slots account for.
    largest = bases[0].__basicsize__ + tuple.__itemsize__ * (members + 2)
    return _TRANSPARENT.issuperset(bases) and kind.__basicsize__ <= largest


def _is_python(cls: type) -> bool:
    return cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
