"""Decoding the messages of runtime.cpp into Python calls. See protocol/messages.py."""

import ctypes
import struct
import sys
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from itertools import islice
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from mcore.core.memory import Allocation, Argument
from mcore.cpp.protocol.messages import (
    NUMBER_FORMATS,
    DynamicWords,
    Result,
    Tag,
    TensorWords,
)
from mcore.findings import Fault
from mcore.numerics.formats import DataType, uint8
from mcore.operands.addresses import AddressedTensors, LocalPointer
from mcore.operands.enums import CacheMode, TPosition
from mcore.operands.shapes import ShapeInfo
from mcore.operands.spans import Span, placed, span
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor

_WORD = struct.Struct("q")
_TENSOR_WORDS = ctypes.sizeof(TensorWords) // _WORD.size
UNSET = Argument("a pointer that is unset, null or not in GM", 0, 0)


class DecodedMessage(NamedTuple):
    """The Python call that a message stands for, as does every later one with the same bytes."""

    function: Callable[..., Any]
    args: list[Any]
    dynamic: list[tuple[int, Any, Any]]
    """The dynamic arguments: before every call, `args[i] = table[j]` for each `(i, table, j)`."""
    pointers: list[tuple[GlobalTensor | GlobalAddress, int]]
    """Each `(pointer, i)` takes its address and argument from dynamic words `i` and `i + 1`."""
    encode: Callable[[Any], object] | None
    """Turns the result, or its `key` if it has one, into what C++ expects, unless a number."""


@cache
def _text(address: int) -> str:
    """A string literal, which stays put because libraries are never unloaded."""
    return ctypes.string_at(address).decode()


@cache
def _named(address: int) -> Any:
    return resolve_name(_text(address))


def _as_each_kind(words: Any) -> list[Any]:
    """A view of some words for each `NumberKind`."""
    view: Any = memoryview(words).cast("B")
    return [*map(view.cast, NUMBER_FORMATS.values()), np.frombuffer(view, np.complex64)]


def return_addresses(message: bytes) -> list[int]:
    words = memoryview(message).cast("q")
    return words[1 : 1 + words[0]].tolist()


class _TensorAnswers(dict[Span, bytes]):
    """The `TensorWords` of each local tensor, which refer to its allocation by number."""

    def __init__(self) -> None:
        self.allocations: list[Allocation] = []
        self._numbers: dict[Allocation, int] = {}

    def __missing__(self, where: Span) -> bytes:
        if where.allocation not in self._numbers:
            self._numbers[where.allocation] = len(self.allocations)
            self.allocations.append(where.allocation)
        number = self._numbers[where.allocation]
        words = TensorWords(
            owner=number, address=where.address, bytes=where.nbytes, position=where.position
        )
        self[where] = bytes(words)
        return self[where]


class Decoder:
    """Knows what the numbers in messages stand for."""

    def __init__(self, dynamic: DynamicWords, services: object) -> None:
        self.dynamic = _as_each_kind(dynamic)
        """The dynamic words, read as each `NumberKind`."""
        self.objects: list[Any] = []
        """The block's pipes, queues and allocators, by handle."""
        self.addressed = AddressedTensors()
        self._services, self._tensors = services, _TensorAnswers()
        self.allocations = self._tensors.allocations
        """The buffers of local tensors, by number."""
        self._encoders: dict[int, Callable[[Any], object] | None] = {
            Result.VALUE: None,
            Result.OBJECT: self._handle,
            Result.TENSOR: self._tensors.__getitem__,
            Result.ADDRESS: getattr(services, "address_of", None),
        }

    def decode(self, message: bytes) -> DecodedMessage:
        depth, *words, expected = memoryview(message).cast("q").tolist()
        reader = _Reader(words[depth + 1 :], self._tensors.allocations)
        args, keywords = list[Any](), list[str]()
        dynamic: list[tuple[int, Any, Any]] = []
        for tag in reader.words:
            if tag in _READERS:
                args.append(reader.value(tag))
            elif tag == Tag.KEYWORD:
                keywords.append(_text(reader.word()))
            elif tag == Tag.ADDRESS:
                local = LocalPointer(reader.element_type(), *islice(reader.words, 3))
                dynamic.append((len(args), self.addressed, local))
                args.append(None)
            else:  # Tag.DYNAMIC or Tag.HANDLE
                word = reader.word()
                table, at = (
                    (self.objects, word)
                    if tag == Tag.HANDLE
                    else (self.dynamic[word], reader.slots(1))
                )
                dynamic.append((len(args), table, at))
                args.append(table[at])
        function = self._function(words[depth], args)
        if keywords:
            function = _with_keywords(function, keywords)
        return DecodedMessage(function, args, dynamic, reader.pointers, self._encoders[expected])

    def _function(self, callee: int, args: list[Any]) -> Any:
        """A method of the first argument, a function by its path, or a service."""
        name = _text(callee)
        if name.startswith("."):
            return getattr(type(args[0]), name[1:])
        return _named(callee) if ":" in name else getattr(self._services, name)

    def _handle(self, value: object) -> int:
        self.objects.append(value)
        return len(self.objects) - 1


class _Reader:
    """Goes through the arguments of one message."""

    def __init__(self, words: list[int], allocations: list[Allocation]) -> None:
        self.words = iter(words)
        self.word = self.words.__next__
        self.pointers: list[tuple[GlobalTensor | GlobalAddress, int]] = []
        self._allocations, self._slots, self._dtype = allocations, 0, uint8

    def slots(self, count: int) -> int:
        """The first of the next `count` dynamic words."""
        self._slots += count
        return self._slots - count

    def value(self, tag: int, nested: bool = False) -> Any:
        return _READERS[tag](self, nested)

    def values(self) -> list[Any]:
        return [self.value(self.word(), nested=True) for _ in range(self.word())]

    def fields(self) -> int:
        """A call finds its plan sooner by one integer than by a tuple of them."""
        return int.from_bytes(b"".join(map(_WORD.pack, islice(self.words, self.word()))), "little")

    def number(self) -> Any:
        kind = self.word()
        return _as_each_kind(_WORD.pack(self.word()))[kind].tolist()[0]

    def element_type(self) -> DataType:
        return _data_type(self.word()) or self._dtype

    def local_tensor(self, may_be_unset: bool) -> LocalTensor | None:
        self._dtype = dtype = self.element_type()
        words = TensorWords(*islice(self.words, _TENSOR_WORDS))
        if words.owner < 0 < words.position:  # The kernel has filled in its `TBuffAddr`.
            position = TPosition(_member(TPosition, words.position))
            return LocalTensor.at(
                placed(dtype, position, words.address, words.bytes, sys._getframe())
            )
        if not 0 <= (owner := words.owner) < len(self._allocations):
            if owner < 0 and may_be_unset:
                return None
            raise Fault("queue", "a LocalTensor is used before it is given any memory")
        allocation, position = self._allocations[owner], TPosition(words.position)
        return LocalTensor.at(span(allocation, words.address, words.bytes, dtype, position))

    def pointer(self) -> GlobalAddress:
        self._dtype = self.element_type()
        pointer = GlobalAddress(UNSET, 0, self._dtype)
        self.pointers.append((pointer, self.slots(2)))
        return pointer

    def global_tensor(self) -> GlobalTensor:
        self._dtype, tensor = self.element_type(), GlobalTensor()
        tensor.set_global_buffer(GlobalAddress(UNSET, 0, self._dtype))
        tensor.set_l2_cache_hint(CacheMode(self.word()))
        self.pointers.append((tensor, self.slots(2)))
        return tensor


_READERS: dict[int, Callable[[_Reader, bool], Any]] = {
    Tag.NONE: lambda reader, _: None,
    Tag.BOOL: lambda reader, _: bool(reader.word()),
    Tag.NUMBER: lambda reader, _: reader.number(),
    Tag.NAME: lambda reader, _: _text(reader.word()),
    Tag.TYPE: lambda reader, _: reader.element_type(),
    Tag.MEMBER: lambda reader, _: _member(_named(reader.word()), reader.word()),
    Tag.RECORD: lambda reader, _: _named(reader.word())(*reader.values()),
    # A record with a tuple for a list can be hashed, and so finds its plan sooner.
    Tag.LIST: lambda reader, nested: tuple(reader.values()) if nested else reader.values(),
    Tag.FIELDS: lambda reader, _: reader.fields(),
    Tag.LOCAL: _Reader.local_tensor,
    Tag.POINTER: lambda reader, _: reader.pointer(),
    Tag.GLOBAL: lambda reader, _: reader.global_tensor(),
}
"""How to read the words after each tag, given whether they are inside a record or list."""


def _member(kind: type[IntEnum], value: int) -> IntEnum:
    try:
        return kind(value)
    except ValueError:
        raise Fault("parameter", f"{value} is not a {kind.__name__}") from None


@cache
def _data_type(address: int) -> DataType | None:
    """The element type of that name. An empty name gives None, for that of the tensor before."""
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
