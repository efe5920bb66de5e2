"""Whether a warm worker still holds what a kernel would see if it were forked now.

A snapshot walks everything that a kernel's code can name, and remembers it by identity. It knows
only the kinds of object that `trusted` lists. One that meets any other never holds, which costs
only a new fork.
"""

import sys
from abc import ABCMeta, get_cache_token
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import chain
from operator import attrgetter, is_
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any, cast

import numpy as np

from mcore.runtime.freshness import trusted
from mcore.runtime.freshness.code_names import dotted_names, imports, nested_code
from mcore.runtime.freshness.trusted import Origin

_LIMIT = 50_000
_MAX_ARRAY_BYTES = 1 << 20
_BOOKKEEPING = {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "_abc_impl"}
_BOOKKEEPING |= {"__orig_bases__", "__parameters__", "__slotnames__"}
"""Members of a class that are not followed, so code that names one is not trusted."""
_PLUMBING = "__weakref__", "__vectorcalloffset__"
"""Members of an instance that are the interpreter's own."""
_STREAMS = "stdout", "stderr"
"""A worker has its own."""
_MISSING = object()
_DEFINITION = attrgetter("__code__", "__defaults__", "__kwdefaults__", "__dict__", "__name__")
_WRAPPERS = type(cache(len)), type(np.sum)
"""C objects that stand in front of a function: a cache of its results, and numpy's dispatcher."""


class Snapshot:
    """All that `root` can reach. One that would exceed `most_bytes` gives up, and never holds."""

    def __init__(self, root: object, most_bytes: int | None = None) -> None:
        self.objects: dict[int, object] = {id(root): root}
        """All that was reached, by id. The ids stay valid in a process forked afterwards."""
        self.functions: list[FunctionType] = []
        self.names: set[str] = set()
        """Every name that the reachable code mentions."""
        self.trusted = True
        """Whether all that was reached is of a listed kind."""
        self._spare_bytes = most_bytes
        self._bindings: dict[tuple[int, str], tuple[dict[str, Any], str, object]] = {}
        self._definitions: list[object] = []
        self._dicts: list[dict[Any, Any]] = []
        self._parts: list[tuple[Callable[[Any], Iterable[object]], object, list[object]]] = []
        self._states: list[tuple[Callable[[], object], object]] = []
        """Like `_parts`, for state that is compared by value."""
        self._bases: list[object] = []
        """What the arrays are views of. That matters only to code that names `base`."""
        self._pending: list[Any] = []
        self._follow(root)
        while self._pending and len(self.objects) < _LIMIT:
            self._visit(self._pending.pop())
            if not self._pending and "base" in self.names:
                self._pending, self._bases = self._bases, []
        self.trusted &= not self._pending and self.names.isdisjoint(trusted.BACK_DOORS)
        self.trusted &= self.names.isdisjoint(_BOOKKEEPING)
        self._spaces, self._keys, self._values = (
            [binding[part] for binding in self._bindings.values()] for part in range(3)
        )
        self._missing = [_MISSING] * len(self._keys)
        self._sizes, self._items = list(map(len, self._dicts)), list(self._present_items())

    def holds(self) -> bool:
        """Whether nothing has changed since the snapshot was taken.

        Every core asks this after every launch, so the commonest parts are compared in bulk.
        """
        now: Iterator[object] = map(dict.get, self._spaces, self._keys, self._missing)  # type: ignore[arg-type]
        if not (self.trusted and all(map(is_, now, self._values))):
            return False
        now = chain.from_iterable(map(_DEFINITION, self.functions))
        if not all(map(is_, now, self._definitions)) or list(map(len, self._dicts)) != self._sizes:
            return False
        if not all(map(is_, self._present_items(), self._items)):
            return False
        for read, owner, old in self._parts:
            new = [*read(owner)]
            if len(new) != len(old) or not all(map(is_, new, old)):
                return False
        return all(read() == old for read, old in self._states)

    def _present_items(self) -> Iterator[object]:
        return chain(*self._dicts, *map(dict.values, self._dicts))

    def _visit(self, value: Any) -> None:
        if type(value) in trusted.CONSTANTS or id(value) in self.objects:
            return
        if self._spare_bytes is not None:
            self._spare_bytes -= sys.getsizeof(value)
            if self._spare_bytes < 0:
                self.trusted = False
                return
        self.objects[id(value)] = value
        self._follow(value)

    def _follow(self, value: Any) -> None:
        """Remember the state of one object, and queue the objects that it holds."""
        kind = type(value)
        if kind is FunctionType:
            self._function(value)
        elif kind is ModuleType:
            self._module(value)
        elif issubclass(kind, type):
            self._class(value)
        elif hasattr(kind, "__depends_on__"):
            self._watch(kind.__depends_on__, value)
        elif value is sys.modules:
            self.trusted = False
        elif kind is dict:
            self._dicts.append(value)
            self._pending += _items(value)
        elif kind is tuple or kind is frozenset:
            self._pending += value
        elif kind is CellType:
            self._watch(_contents, value)
        elif kind in trusted.FROZEN:
            self._pending += [getattr(value, name) for name in trusted.FROZEN[kind]]
        elif kind in (np.ndarray, np.void, bytearray):
            self._array(value)
        elif kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None):
            self._pending.append(value.__self__)
        elif kind is BuiltinFunctionType or kind is np.ufunc:
            self.trusted &= trusted.is_plain_function(value)
        elif kind in _WRAPPERS:
            # What a cache of the user's holds cannot be seen.
            self.trusted &= trusted.origin_of_module(value.__module__) is Origin.STATELESS
            self._pending.append(value.__wrapped__)
        elif kind is cached_property:
            self._pending.append(value.func)
        elif not issubclass(kind, np.dtype):
            self._instance(value)

    def _function(self, function: FunctionType) -> None:
        origin, space = trusted.origin_of_function(function), function.__globals__
        if origin is Origin.OPAQUE:
            self.trusted = False
        elif origin is Origin.USER:
            self.functions.append(function)
            for code in nested_code(function.__code__):
                self.names.update(code.co_names)
                for name, *attributes in dotted_names(code):
                    if name not in space:
                        self._look_up(cast(Any, function).__builtins__, name, [])
                    self._look_up(space, name, attributes)
                for module in imports(code, space.get("__package__")):
                    self._import(module)
            self._definitions += _DEFINITION(function)
            self._pending += (*_DEFINITION(function), *(function.__closure__ or ()))
        elif not space["__name__"].startswith("mcore."):
            # A library's decorator keeps the user's function, and any state, in these two.
            self._pending += (function.__dict__, *(function.__closure__ or ()))
        elif hasattr(function, "__wrapped__"):
            self._pending.append(function.__wrapped__)

    def _look_up(self, space: dict[str, Any], name: str, attributes: list[str]) -> None:
        """Follow a dotted name through modules. Nothing else of those modules is remembered."""
        value = self._bind(space, name)
        for attribute in attributes:
            if type(value) is not ModuleType:
                break
            if value is sys and attribute in _STREAMS:
                return
            module, space = value, vars(value)
            if attribute not in space and _origin(module) is Origin.STATELESS:
                with suppress(Exception):  # A part that loads on first use is loaded once, here.
                    self._pending.append(getattr(module, attribute))
            value = self._bind(space, attribute)
            if value is _MISSING:  # Such as `__dict__`, or a name that `__getattr__` makes.
                value = module
                break
        if value is not _MISSING:
            self._pending.append(value)

    def _module(self, module: ModuleType) -> None:
        """A module that is passed around, so that any of its names may be used."""
        origin = _origin(module)
        if origin is Origin.USER:
            self._watch(_definitions, module)
        elif origin is Origin.OPAQUE:
            self.trusted = False
        else:
            for name, value in list(vars(module).items()):
                if not name.startswith("_") and type(value) is not ModuleType:
                    self._bind(vars(module), name)
                    home = getattr(value, "__module__", None)  # The user may have put it there.
                    if trusted.origin_of_module(home) is not Origin.STATELESS:
                        self._pending.append(value)

    def _import(self, module: str) -> None:
        if module in sys.modules:
            self._pending.append(self._bind(sys.modules, module))
        elif not module.startswith("mcore."):
            self.trusted = False

    def _class(self, cls: type) -> None:
        origin = trusted.origin_of_class(cls)
        if origin is Origin.USER:
            self._watch(_members, cls)
            if isinstance(cls, ABCMeta):  # The token changes when any class is registered.
                self._states.append((get_cache_token, get_cache_token()))
        self.trusted &= origin is not Origin.OPAQUE

    def _instance(self, value: Any) -> None:
        kind = type(value)
        members = [
            member
            for cls in kind.__mro__
            for name, member in vars(cls).items()
            if type(member) is MemberDescriptorType and name not in _PLUMBING
        ]
        opaque = trusted.origin_of_class(kind) is Origin.OPAQUE
        if opaque or not trusted.is_transparent(kind, len(members)):
            self.trusted = False
            return
        if issubclass(kind, dict | MappingProxyType):
            self._watch(_items, value)
        elif issubclass(kind, list | set | deque | tuple | frozenset):
            self._watch(iter, value)
        if kind not in (list, set):
            self._watch(partial(_attributes, members), value)

    def _array(self, value: Any) -> None:
        array = np.asarray(value)
        self._bases.append(getattr(value, "base", None))
        self.trusted &= array.nbytes <= _MAX_ARRAY_BYTES and not array.dtype.hasobject
        if self.trusted:
            self._states.append((partial(_array_state, value), _array_state(value)))

    def _bind(self, space: dict[str, Any], name: str) -> Any:
        """Remember what a name means in a namespace, or that it is missing from it."""
        value = space.get(name, _MISSING)
        self._bindings[id(space), name] = space, name, value
        return value

    def _watch(self, read: Callable[[Any], Iterable[object]], owner: object) -> None:
        """Visit the objects that `read(owner)` lists, and have `holds` compare that list."""
        parts = [*read(owner)]
        self._parts.append((read, owner, parts))
        self._pending += parts


def _origin(module: ModuleType) -> Origin:
    name = vars(module).get("__name__")
    return trusted.origin_of_module(name) if sys.modules.get(str(name)) is module else Origin.USER


def _contents(cell: CellType) -> list[object]:
    with suppress(ValueError):
        return [cell.cell_contents]
    return []


def _items(mapping: Any) -> list[object]:
    return [*mapping, *mapping.values()]


def _definitions(module: ModuleType) -> list[object]:
    """A module's names and values, without those that the import system gave it."""
    items = vars(module).items()
    return [x for item in items if item[0][:2] != "__" or item[0] == "__getattr__" for x in item]


def _members(cls: type) -> list[object]:
    members = [x for item in vars(cls).items() if item[0] not in _BOOKKEEPING for x in item]
    return [type(cls), *cls.__bases__, *members]


def _attributes(members: list[MemberDescriptorType], owner: object) -> list[object]:
    """An instance's class, slots and `__dict__`, read without running any code of that class."""
    found: list[object] = [type(owner)]
    for member in members:
        try:
            found.append(member.__get__(owner))
        except AttributeError:
            found.append(...)
    if type(owner).__dictoffset__:
        found.append(object.__getattribute__(owner, "__dict__"))
    return found


def _array_state(value: Any) -> object:
    array = np.asarray(value)
    return array.dtype, array.shape, array.tobytes()
