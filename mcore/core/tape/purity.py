"""Whether an instruction's arithmetic may be run from a tape.

A replay calls an `op` with no kernel around it, no shadow bytes and no checker. That is right only
if the `op` is a function of its operands. So all that it can reach is walked: its closure, and the
globals that its code names. Only the kinds of object that are listed here pass. An `op` that can
reach its core, as one must to report a finding, does not; nor does one that calls native code.
"""

import dis
import mmap
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cache, partial
from hashlib import blake2b
from itertools import chain
from operator import attrgetter, is_
from struct import Struct
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MethodDescriptorType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from mcore.arch import Arch
from mcore.chip import Chip
from mcore.core.instruction import Ufunc
from mcore.core.l0c_sums import OpenSums
from mcore.core.memory import Memories
from mcore.core.registers import Registers
from mcore.numerics.formats import DataType
from mcore.region import Array, Region

_LIBRARIES = {"builtins", "functools", "itertools", "math", "ml_dtypes", "numkong", "numpy"}
_LIBRARIES |= {"operator", "_functools", "_operator", "NumKong"}
_OWN_NUMERICS = "mcore.numerics."
"""The numerics know no core, so what is defined there needs no walk."""
_VALUES = (type(None), type(...), bool, int, float, str, bytes, slice, range)
_VALUES_OF_LIBRARIES = np.generic, np.dtype, np.ufunc, np.iinfo, MethodDescriptorType
_OWN_VALUES = Enum, DataType, Arch, Chip, Registers
_CONTENTS = attrgetter("cell_contents")
_CACHED = type(cache(len))


class Variables:
    """What an `op` holds that other code could set, as a way to pass it a value unseen."""

    def __init__(self) -> None:
        self.cells: list[CellType] = []
        self.containers: list[Iterable[object]] = []
        self.arrays: list[Array] = []
        self._objects: list[object] = []
        self._data: list[bytes] = []

    def __bool__(self) -> bool:
        return bool(self.cells or self.containers or self.arrays)

    def remember(self) -> None:
        self._objects, self._data = self._now()

    def changed(self) -> bool:
        objects, data = self._now()
        alike = len(objects) == len(self._objects) and all(map(is_, objects, self._objects))
        return not alike or data != self._data

    def _now(self) -> tuple[list[object], list[bytes]]:
        objects = [*map(_CONTENTS, self.cells), *chain.from_iterable(self.containers)]
        return objects, [*map(np.ndarray.tobytes, self.arrays)]


class Purity(NamedTuple):
    digest: bytes
    """Equal for two `op`s of one process that have the same code and constants."""
    holds_views: bool
    """Whether the `op` keeps views of the core's buffers, besides those that it is given."""
    variables: Variables


class Impure(Exception):
    """An `op` reaches something that is not listed."""


def examine(op: object, memories: Memories) -> Purity:
    """Raises `Impure` unless `op` may be replayed."""
    walk = _Walk(memories)
    walk.visit(op)
    walk.variables.remember()
    return Purity(walk.digest.digest(), walk.holds_views, walk.variables)


class _Walk:
    def __init__(self, memories: Memories | None) -> None:
        self._memories = memories
        self._seen: dict[int, object] = {}
        self.digest = blake2b(digest_size=16)
        self.holds_views, self.variables = False, Variables()

    def visit(self, value: Any) -> None:
        kind = type(value)
        if kind in _VALUES or isinstance(value, (_VALUES_OF_LIBRARIES, _OWN_VALUES)):
            self.digest.update(f"{value!r}\0".encode(errors="replace"))
        elif kind is Region:
            self.digest.update(b"%d %b" % value.identity())
        elif kind is np.ndarray:
            self._array(value)
        elif isinstance(value, tuple):
            for each in value:
                self.visit(each)
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            for each in self._parts(value):
                self.visit(each)

    def _parts(self, value: Any) -> Iterator[object]:
        kind = type(value)
        if kind is FunctionType and value.__module__.startswith("mcore."):
            yield id(value.__code__)
            self.variables.cells += value.__closure__ or ()
            yield from map(_CONTENTS, value.__closure__ or ())
            yield from (value.__defaults__, value.__kwdefaults__)
            if value.__code__ not in _examined:
                self._globals(value)
        elif kind is _CACHED:
            yield value.__wrapped__
        elif kind is partial:
            yield from (value.func, value.args, *value.keywords.items())
        elif kind is Ufunc:
            yield value.function
        elif kind is list:
            self.variables.containers.append(value)
            yield from value
        elif kind is dict:
            self.variables.containers.append(value.values())
            yield from value.items()
        elif kind is Struct:
            yield value.format
        elif kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None):
            yield from (value.__name__, value.__self__)
        elif hasattr(value, "__func__"):
            yield from (value.__func__, value.__self__)
        elif kind is mmap.mmap:
            self._mapping(value)
        elif kind is not OpenSums:
            yield _plain_name(value)

    def _globals(self, function: FunctionType) -> None:
        """Walk them once for each piece of code. They hold tables and scratch, but no operand."""
        _examined.add(function.__code__)
        if function.__module__.startswith(_OWN_NUMERICS):
            return
        named, walk = [*_names(function.__code__)], _Walk(None)
        try:
            if any(how == "IMPORT_NAME" for how, _ in named):
                raise Impure("an import")
            pending = [function.__globals__]
            for space in pending:
                outermost = space is function.__globals__
                names = {name for how, name in named if (how == "LOAD_GLOBAL") == outermost}
                for value in map(space.get, names):
                    if type(value) is not ModuleType or not value.__name__.startswith("mcore."):
                        walk.visit(value)
                    elif all(vars(value) is not each for each in pending):
                        pending.append(vars(value))
        except BaseException:
            _examined.clear()  # Code that passed meanwhile may lead back to this.
            raise

    def _array(self, array: Any) -> None:
        base = array
        while isinstance(base, np.ndarray | memoryview):
            base = base.base if isinstance(base, np.ndarray) else base.obj
        self.digest.update(f"{array.shape}{array.dtype}".encode())
        if type(base) is mmap.mmap:
            self._mapping(base)
        elif array.dtype.hasobject or not (base is None or type(base) is bytes):
            raise Impure(f"an array on a {type(base).__name__}")
        else:
            self.digest.update(array.tobytes())
            self.variables.arrays += [array] * array.flags.writeable

    def _mapping(self, mapping: mmap.mmap) -> None:
        """Refuse GM, and note a view of a buffer. Any other mapping is scratch space."""
        if self._memories and mapping is self._memories.gm:
            raise Impure("GM")
        buffers = self._memories.buffers.bytes.values() if self._memories else ()
        self.holds_views |= any(mapping is each for each in buffers)


_examined: set[CodeType] = set()


def _names(code: CodeType) -> Iterator[tuple[str, str]]:
    """Each global, attribute and module that the code names, as the opcode and the name."""
    yield from ((i.opname, i.argval) for i in dis.get_instructions(code) if i.opcode in dis.hasname)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _plain_name(value: Any) -> str:
    """The name of a listed library, or of a function or class that holds no state."""
    if type(value) is ModuleType:
        home = name = value.__name__
    else:
        home, name = str(getattr(value, "__module__", None)), getattr(value, "__name__", "")
    is_record = isinstance(value, type) and issubclass(value, Enum | tuple | Region)
    if name and (home.partition(".")[0] in _LIBRARIES or home.startswith(_OWN_NUMERICS)):
        return f"{home}.{name}"
    if is_record:
        return name
    raise Impure(name or type(value).__name__)
