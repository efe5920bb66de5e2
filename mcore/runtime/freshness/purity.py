"""Whether a Python kernel does the same whenever it is given the same.

A snapshot shows that nothing which the kernel reaches has changed. That leaves the functions which
ask the world outside, such as `time.time` and `np.load`. As in `trusted`, the lists here say what
is safe, so a gap in them costs a replay and never gives an old result.
"""

from types import BuiltinFunctionType, FunctionType, ModuleType

import numpy as np

from mcore.runtime.freshness import trusted
from mcore.runtime.freshness.snapshot import Snapshot
from mcore.runtime.freshness.trusted import Origin

_OF_NUMPY = "arange array asarray broadcast_to clip concatenate cumprod cumsum dtype finfo full"
_OF_NUMPY += " iinfo max min ndindex ones prod ravel_multi_index sum unravel_index where zeros"
_PURE_IN_NUMPY = {id(getattr(np, name)) for name in _OF_NUMPY.split()}
_WRITE_FILES = "tofile", "dump", "ctypes"
"""Attributes of an array that lead outside."""


def is_pure(snapshot: Snapshot) -> bool:
    safe = snapshot.trusted and snapshot.names.isdisjoint(_WRITE_FILES)
    return safe and all(map(_stays_inside, snapshot.objects.values()))


def _stays_inside(value: object) -> bool:
    if isinstance(value, ModuleType):
        home = value.__name__
    elif isinstance(value, BuiltinFunctionType):
        home = value.__module__ or type(value.__self__).__module__
    elif isinstance(value, FunctionType):
        home = str(value.__globals__.get("__name__"))
    elif isinstance(value, type):
        home = value.__module__
    else:
        return True
    top = str(home).partition(".")[0].lstrip("_")
    if home.startswith("_pytest.assertion."):  # What pytest puts behind an `assert`.
        return True
    if top == "numpy":
        is_number = isinstance(value, type) and issubclass(value, np.number | np.bool_)
        return is_number or id(value) in _PURE_IN_NUMPY or value in _behind_dispatchers
    return value is not id and (
        top in trusted.PURE_LIBRARIES or trusted.origin_of_module(home) is Origin.USER
    )


_behind_dispatchers = {
    getattr(getattr(np, name), "__wrapped__", None) for name in _OF_NUMPY.split()
}
