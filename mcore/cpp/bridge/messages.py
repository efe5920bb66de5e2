"""Decoding the messages of runtime.cpp into calls of Python functions."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from itertools import islice
from pkgutil import resolve_name
from typing import Any, NamedTuple

from mcore.core.memory import Allocation, Argument
from mcore.findings import Fault
from mcore.numerics.formats import DataType, uint8
from mcore.operands.enums import CacheMode, TPosition
from mcore.operands.shapes import ShapeInfo
from mcore.operands.spans import Span, span
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor

NONE, BOOL, NUMBER, LATE, NAME, TYPE, KEYWORD, HANDLE = range(8)
MEMBER, RECORD, LIST, LOCAL, GLOBAL, POINTER = range(8, 14)

_NUMBERS = [struct.Struct(code) for code in "qQd"]
_WORD, _TENSOR = struct.Struct("q"), struct.Struct("4q")
UNSET = Argument("(a pointer that is unset, null or not in GM)", 0, 0)


class Call(NamedTuple):
    """A decoded message, good for every later message with the same bytes."""

    function: Callable[..., Any]
    args: list[Any]
    late: list[tuple[int, Sequence[Any], int]]
    """`args[i] = table[j]` for each `(i, table, j)`, before every call."""
    pointers: list[tuple[GlobalTensor | GlobalAddress, int]]
    """Each of these takes its address and its argument's number from the late words at `i`."""
    encode: Callable[[Any], object] | None
    """Turns the result, or its `key` if it has one, into what C++ expects, unless a number."""


@cache
def _text(address: int) -> str:
    """A string literal, which stays put because libraries are never unloaded."""
    return ctypes.string_at(address).decode()


@cache
def _named(address: int) -> Any:
    return resolve_name(_text(address))


def return_addresses(message: bytes) -> list[int]:
    words = memoryview(message).cast("q")
    return words[1 : 1 + words[0]].tolist()


class _TensorForms(dict[Span, bytes]):
    """The first four words of each `mcore::Local`, which refer to its allocation by number."""

    def __init__(self) -> None:
        self.allocations: list[Allocation] = []
        self._numbers: dict[Allocation, int] = {}

    def __missing__(self, where: Span) -> bytes:
        if where.allocation not in self._numbers:
            self._numbers[where.allocation] = len(self.allocations)
            self.allocations.append(where.allocation)
        number = self._numbers[where.allocation]
        self[where] = _TENSOR.pack(number, where.address, where.nbytes, where.position)
        return self[where]


class Decoder:
    """Knows what the numbers in messages stand for."""

    def __init__(self, late: Any, services: object, gm_origin: int) -> None:
        view: Any = memoryview(late).cast("B")
        self.late: list[Sequence[Any]] = [view.cast(number.format) for number in _NUMBERS]
        """The late words, as each `Number::Kind`."""
        self.objects: list[Any] = []
        """The block's pipes, queues and allocators, by handle."""
        self._services, self._gm_origin, self._tensors = services, gm_origin, _TensorForms()
        self._encoders = None, self._handle, self._tensors.__getitem__, self._address
        """By `Result` of runtime.cpp."""

    def decode(self, message: bytes) -> Call:
        depth, *words, expected = memoryview(message).cast("q").tolist()
        reader = _Reader(words[depth + 1 :], self._tensors.allocations)
        args, late, keywords = list[Any](), list[tuple[int, Sequence[Any], int]](), list[str]()
        for tag in reader.words:
            if tag == KEYWORD:
                keywords.append(_text(reader.word()))
            elif tag in (LATE, HANDLE):
                word = reader.word()
                table, at = (
                    (self.objects, word) if tag == HANDLE else (self.late[word], reader.slots(1))
                )
                late.append((len(args), table, at))
                args.append(table[at])
            else:
                args.append(reader.value(tag))
        function = self._function(words[depth], args)
        if keywords:
            function = _with_keywords(function, keywords)
        return Call(function, args, late, reader.pointers, self._encoders[expected])

    def _function(self, callee: int, args: list[Any]) -> Any:
        """A method of the first argument, a function by its path, or a service."""
        name = _text(callee)
        if name.startswith("."):
            return getattr(type(args[0]), name[1:])
        return _named(callee) if ":" in name else getattr(self._services, name)

    def _handle(self, value: object) -> int:
        self.objects.append(value)
        return len(self.objects) - 1

    def _address(self, pointer: GlobalAddress) -> int:
        return pointer.address and self._gm_origin + pointer.address


class _Reader:
    """Goes through the arguments of one message."""

    def __init__(self, words: list[int], allocations: list[Allocation]) -> None:
        self.words = iter(words)
        self.word = self.words.__next__
        self.pointers: list[tuple[GlobalTensor | GlobalAddress, int]] = []
        self._allocations, self._slots, self._dtype = allocations, 0, uint8

    def slots(self, count: int) -> int:
        """The first of the next `count` late words."""
        self._slots += count
        return self._slots - count

    def value(self, tag: int, nested: bool = False) -> Any:
        word = self.word
        if tag == NONE:
            return None
        if tag == BOOL:
            return bool(word())
        if tag == NUMBER:
            return _NUMBERS[word()].unpack(_WORD.pack(word()))[0]
        if tag == NAME:
            return _text(word())
        if tag == MEMBER:
            return _member(_named(word()), word())
        if tag == RECORD:
            return _named(word())(*self._values())
        if tag == LIST:  # A record that can be hashed finds its plan sooner.
            return tuple(self._values()) if nested else self._values()
        dtype = _data_type(word()) or self._dtype
        if tag == TYPE:
            return dtype
        self._dtype = dtype
        return self._local(nested) if tag == LOCAL else self._in_gm(tag)

    def _values(self) -> list[Any]:
        return [self.value(self.word(), nested=True) for _ in range(self.word())]

    def _local(self, may_be_unset: bool) -> LocalTensor | None:
        owner, address, nbytes, position = islice(self.words, 4)
        if owner < 0 and may_be_unset:
            return None
        if not 0 <= owner < len(self._allocations):
            raise Fault("queue", "a LocalTensor is used before it is given any memory")
        allocation = self._allocations[owner]
        return LocalTensor.at(span(allocation, address, nbytes, self._dtype, TPosition(position)))

    def _in_gm(self, tag: int) -> GlobalTensor | GlobalAddress:
        pointer = GlobalAddress(UNSET, 0, self._dtype)
        result: GlobalTensor | GlobalAddress = pointer
        if tag == GLOBAL:
            result = GlobalTensor()
            result.set_global_buffer(pointer)
            result.set_l2_cache_hint(CacheMode(self.word()))
        self.pointers.append((result, self.slots(2)))
        return result


def _member(kind: type[IntEnum], value: int) -> IntEnum:
    try:
        return kind(value)
    except ValueError:
        raise Fault("parameter", f"{value} is not a {kind.__name__}") from None


@cache
def _data_type(address: int) -> DataType | None:
    """None stands for the type of the tensor before it."""
    try:
        return DataType(_text(address)) if _text(address) else None
    except TypeError:
        raise Fault("unsupported", f"the element type {_text(address)} is not emulated") from None


def filled(kind: str, *values: Any) -> Any:
    """A `Struct`, given its fields in order."""
    made = resolve_name(kind)
    return made(**dict(zip(made.struct_fields, values)))


def shaped(tensor: LocalTensor, shape: ShapeInfo) -> LocalTensor:
    tensor.set_shape_info(shape)
    return tensor


def _with_keywords(function: Callable[..., Any], keywords: list[str]) -> Callable[..., Any]:
    count = len(keywords)
    return lambda *args: function(*args[:-count], **dict(zip(keywords, args[-count:])))
