"""Whether a warm worker still holds what a kernel would see if it were forked now.

A snapshot walks everything that a kernel's code can name, and remembers it by identity. Whatever
it cannot show to be unchanged counts as changed, which costs only a new fork.
"""

import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dis import get_instructions, opmap
from enum import Enum
from functools import partial
from importlib.util import resolve_name
from itertools import chain
from operator import attrgetter, is_
from pathlib import PurePath
from re import Pattern
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    UnionType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from mcore.numerics.formats import DataType

_LIMIT = 50_000
_MAX_STATE_BYTES = 1 << 20
_OBJECT = np.dtype(object)
_LIBRARIES = {"mcore", "numpy", "torch", "ml_dtypes", "numkong", "pytest", "_pytest"}
_LIBRARIES |= sys.stdlib_module_names
_CONSTANTS = (
    *(type(None), type(...), int, float, complex, str, bytes, range, slice, Enum, DataType),
    *(CodeType, GenericAlias, UnionType, PurePath, Pattern, np.generic, np.dtype, np.ufunc),
    *(GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType),
)
_REFLECTIVE = {"getattr", "globals", "vars", "eval", "exec", "__dict__"}
_BOOKKEEPING = {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "_abc_impl"}
_BOOKKEEPING |= {"__orig_bases__", "__parameters__", "__slotnames__"}
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_IMPORT, _LOAD = opmap["IMPORT_NAME"], opmap["LOAD_GLOBAL"]
_OTHER_GLOBAL_USES = {opmap[name] for name in ("LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL")}
_MISSING = object()
_DEFINITION = attrgetter("__code__", "__defaults__", "__kwdefaults__")


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _global_names(code: CodeType) -> Iterable[str]:
    """The names that `code` may look up as globals, leaving out those of attributes if it can."""
    operations = code.co_code[::2]
    if len(code.co_names) > 127 or not _OTHER_GLOBAL_USES.isdisjoint(operations):
        return code.co_names
    pairs = zip(operations, code.co_code[1::2])
    return [code.co_names[argument >> 1] for operation, argument in pairs if operation == _LOAD]


def _imports(code: CodeType, package: str | None) -> Iterator[str]:
    """The modules that `code` imports, and the packages at their top."""
    if _IMPORT not in code.co_code[::2]:
        return
    instructions = [each for each in get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for level, each in zip(instructions, instructions[2:]):
        if each.opcode == _IMPORT:
            with suppress(ImportError):
                name = resolve_name("." * level.argval + each.argval, package)
                yield from (name, name.partition(".")[0])


def _contents(cell: CellType) -> list[object]:
    with suppress(ValueError):
        return [cell.cell_contents]
    return []


def _items(mapping: Any) -> list[object]:
    return [*mapping, *mapping.values()]


def _members(cls: type) -> list[object]:
    return [value for name, value in vars(cls).items() if name not in _BOOKKEEPING]


class Snapshot:
    """All that `root` can reach. One that would exceed `most_bytes` gives up, and never holds."""

    def __init__(self, root: object, most_bytes: int | None = None) -> None:
        self.objects: dict[int, object] = {}
        """All that was reached, by id. The ids stay valid in a process forked afterwards."""
        self.functions: list[FunctionType] = []
        self.names: set[str] = set()
        """Every name that the reachable code mentions."""
        self._trusted, self._spare_bytes = True, most_bytes
        self._bindings: dict[tuple[int, str], tuple[dict[str, Any], str, object]] = {}
        self._definitions: list[object] = []
        self._empty: list[object] = []
        self._parts: list[tuple[Callable[[Any], list[object]], object, list[object]]] = []
        self._hidden: list[tuple[Any, bytes | None]] = []
        self._modules: list[ModuleType] = []
        self._pending = [root]
        while self._pending and len(self.objects) < _LIMIT:
            while self._pending and len(self.objects) < _LIMIT:
                self._visit(self._pending.pop())
            for module in self._modules:
                self._look_into(module)
        self._trusted &= not self._pending
        self._spaces, self._keys, self._values = (
            [binding[part] for binding in self._bindings.values()] for part in range(3)
        )
        self._missing = [_MISSING] * len(self._keys)

    def holds(self) -> bool:
        """Whether nothing has changed since the snapshot was taken.

        Every core asks this after every launch, so the commonest parts are compared in bulk.
        """
        now: Iterator[object] = map(dict.get, self._spaces, self._keys, self._missing)  # type: ignore[arg-type]
        if not (self._trusted and all(map(is_, now, self._values))):
            return False
        now = chain.from_iterable(map(_DEFINITION, self.functions))
        if any(self._empty) or not all(map(is_, now, self._definitions)):
            return False
        for read, owner, old in self._parts:
            new = read(owner)
            if len(new) != len(old) or not all(map(is_, new, old)):
                return False
        return all(_state(value) == old for value, old in self._hidden)

    def _visit(self, value: Any) -> None:
        if isinstance(value, _CONSTANTS) or id(value) in self.objects:
            return
        if self._spare_bytes is not None:
            self._spare_bytes -= sys.getsizeof(value)
            if self._spare_bytes < 0:
                self._trusted = False
                return
        self.objects[id(value)] = value
        kind = type(value)
        if kind is FunctionType:
            self._function(value)
        elif isinstance(value, ModuleType):
            self._modules.append(value)
        elif isinstance(value, type):
            if not _is_library(value.__module__):
                self._watch(_members, value)
                self._pending += value.__bases__
        elif hasattr(kind, "__depends_on__"):
            self._pending += value.__depends_on__()
        elif kind in (dict, list, set) and not value:
            self._empty.append(value)
        elif kind is CellType:
            self._watch(_contents, value)
        elif isinstance(value, np.ndarray | bytearray):
            self._remember(value)
        elif isinstance(value, MethodType | staticmethod | classmethod):
            self._pending += value.__func__, getattr(value, "__self__", None)
        elif isinstance(value, BuiltinFunctionType):
            if not isinstance(value.__self__, ModuleType):
                self._pending.append(value.__self__)
        elif isinstance(value, property):
            self._pending += value.fget, value.fset
        elif isinstance(value, partial):
            self._pending += value.func, value.args, value.keywords
        elif kind.__module__ == "functools" and hasattr(value, "cache_info"):
            self._pending.append(value.__wrapped__)
            self._trusted &= _is_library(value.__module__) or not value.cache_info().currsize
        elif (
            kind.__module__ not in ("typing", "_collections", "numpy")
            and kind.__name__ != "_tuplegetter"
        ):
            self._instance(value)

    def _function(self, function: FunctionType) -> None:
        if not _is_library(function.__globals__.get("__name__")):
            self.functions.append(function)
            codes = list(nested_code(function.__code__))
            names = {name for code in codes for name in code.co_names}
            self.names |= names
            if names & _REFLECTIVE:
                self.names.add("*")
            if names & {"globals", "eval", "exec"}:
                self._watch(_items, function.__globals__)
            self._bind(function.__globals__, {n for code in codes for n in _global_names(code)})
            for code in codes:
                for module in _imports(code, function.__globals__.get("__package__")):
                    self._import(module)
            self._definitions += _DEFINITION(function)
            self._pending += (
                *_DEFINITION(function),
                function.__dict__,
                *(function.__closure__ or ()),
            )
        elif hasattr(function, "__wrapped__") and not _is_library(function.__module__):
            self._pending.append(function.__wrapped__)
        elif function is os.getenv:
            self._pending.append(os.environ)

    def _import(self, module: str) -> None:
        if module in sys.modules:
            self._bind(sys.modules, [module])
        elif not _is_library(module):
            # The host may yet import it and change it, or come to find it somewhere else.
            self._bind(sys.modules, [module])
            self._bind(vars(sys), ["path"])

    def _instance(self, value: Any) -> None:
        kind = type(value)
        self._pending.append(kind)
        slots = [
            name
            for name, member in chain.from_iterable(vars(c).items() for c in kind.__mro__)
            if isinstance(member, MemberDescriptorType)
        ]
        if isinstance(value, dict | MappingProxyType):
            self._watch(_items, value)
        elif isinstance(value, list | set | deque):
            self._watch(list, value)
        elif isinstance(value, tuple | frozenset):
            self._pending += value
        elif _hides_state(kind, len(slots)):
            self._remember(value)
            slots = []
        if slots:
            self._watch(lambda owner: [getattr(owner, name, None) for name in slots], value)
        if hasattr(value, "__dict__"):
            self._watch(lambda owner: _items(vars(owner)), value)

    def _remember(self, value: Any) -> None:
        """Keep the pickle of a small object whose state is hidden in C, like an array's."""
        state = _state(value) if self._trusted else None
        self._trusted = state is not None
        self._hidden.append((value, state))

    def _look_into(self, module: ModuleType) -> None:
        space = vars(module)
        if _is_library(module.__name__):
            names: Iterable[str] = (self.names & space.keys()) - {"stdout", "stderr", "stdin"}
        elif "*" in self.names:
            names = [name for name in space if not name.startswith("__")]
        else:
            names = self.names
        self._bind(space, names)

    def _bind(self, space: dict[str, Any], names: Iterable[str]) -> None:
        """Remember what these names mean in a namespace, or that they are missing from it."""
        for name in names:
            if (id(space), name) not in self._bindings:
                value = space.get(name, _MISSING)
                self._bindings[id(space), name] = space, name, value
                self._pending.append(None if value is _MISSING else value)

    def _watch(self, read: Callable[[Any], list[object]], owner: object) -> None:
        """Visit the objects that `read(owner)` lists, and have `holds` compare that list."""
        parts = read(owner)
        self._parts.append((read, owner, parts))
        self._pending += parts


def _hides_state(kind: type, slots: int) -> bool:
    """Whether instances may hold more than their slots, a `__dict__` and weak references."""
    flags = (cls.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) for cls in kind.__mro__[:-1])
    largest = object.__basicsize__ + tuple.__itemsize__ * (slots + 2)
    return kind.__basicsize__ > largest or any(each != _HEAP_TYPE for each in flags)


def _state(value: Any) -> bytes | None:
    if getattr(value, "nbytes", 0) > _MAX_STATE_BYTES or getattr(value, "dtype", None) is _OBJECT:
        return None
    try:
        state = pickle.dumps(value)
    except Exception:
        return None
    return state if len(state) <= _MAX_STATE_BYTES else None
