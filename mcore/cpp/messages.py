"""Decoding the messages of runtime.cpp into calls of Python functions."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

from mcore.asc.enums import CacheMode, TPosition
from mcore.asc.shapes import ShapeInfo
from mcore.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor, Span, span
from mcore.core.formats import DataType, uint8
from mcore.core.memory import Allocation, Argument
from mcore.findings import Fault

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
    """Turns the result into what C++ expects, unless that is the number itself."""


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


class Decoder(dict[Span, bytes]):
    """Knows what the numbers in messages stand for. As a dict, it has the C++ form of a tensor."""

    def __init__(self, late: Any, services: object, gm_origin: int) -> None:
        view = memoryview(late).cast("B")
        self.late: list[Any] = [view.cast(number.format) for number in _NUMBERS]  # type: ignore[call-overload]
        self.objects: list[Any] = []
        """The block's pipes, queues and allocators, by handle."""
        self._allocations: list[Allocation] = []
        self._numbers: dict[Allocation, int] = {}
        self._services, self._gm_origin = services, gm_origin
        self._encoders = None, self._handle, self._tensor, self._address

    def decode(self, message: bytes) -> Call:
        words = memoryview(message).cast("q").tolist()
        callee, expected = words[1 + words[0]], words[-1]
        self._words, self._slot, self._dtype = words[-2 : 1 + words[0] : -1], 0, uint8
        self._pointers: list[tuple[GlobalTensor | GlobalAddress, int]] = []
        args, late, keywords = list[Any](), list[tuple[int, Sequence[Any], int]](), list[str]()
        while self._words:
            tag = self._words.pop()
            if tag == KEYWORD:
                keywords.append(_text(self._words.pop()))
                continue
            if tag == LATE:
                late.append((len(args), self.late[self._words.pop()], self._take_slots(1)))
            elif tag == HANDLE:
                late.append((len(args), self.objects, self._words.pop()))
            dynamic = tag in (LATE, HANDLE)
            args.append(late[-1][1][late[-1][2]] if dynamic else self._value(tag))
        name = _text(callee)
        if name.startswith("."):
            function = getattr(type(args[0]), name[1:])
        else:
            function = _named(callee) if ":" in name else getattr(self._services, name)
        if keywords:
            function = _with_keywords(function, keywords)
        return Call(function, args, late, self._pointers, self._encoders[expected])

    def _value(self, tag: int, nested: bool = False) -> Any:
        pop = self._words.pop
        if tag == NONE:
            return None
        if tag == BOOL:
            return bool(pop())
        if tag == NUMBER:
            return _NUMBERS[pop()].unpack(_WORD.pack(pop()))[0]
        if tag == NAME:
            return _text(pop())
        if tag == MEMBER:
            kind, value = _named(pop()), pop()
            if value not in kind._value2member_map_:
                raise Fault("parameter", f"{value} is not a {kind.__name__}")
            return kind(value)
        if tag == RECORD:
            return _named(pop())(*self._values(pop()))
        if tag == LIST:
            return self._values(pop())
        dtype = _data_type(pop()) or self._dtype
        if tag == TYPE:
            return dtype
        self._dtype = dtype
        if tag == LOCAL:
            owner, address, nbytes, position = pop(), pop(), pop(), pop()
            if owner < 0 and nested:
                return None
            if not 0 <= owner < len(self._allocations):
                raise Fault("queue", "a LocalTensor is used before it is given any memory")
            where = span(self._allocations[owner], address, nbytes, dtype, TPosition(position))
            return LocalTensor.at(where)
        in_gm: Any = GlobalAddress(UNSET, 0, dtype)
        if tag == GLOBAL:
            pointer, in_gm = in_gm, GlobalTensor()
            in_gm.set_global_buffer(pointer)
            in_gm.set_l2_cache_hint(CacheMode(pop()))
        self._pointers.append((in_gm, self._take_slots(2)))
        return in_gm

    def _values(self, count: int) -> list[Any]:
        return [self._value(self._words.pop(), nested=True) for _ in range(count)]

    def _take_slots(self, count: int) -> int:
        self._slot += count
        return self._slot - count

    def _handle(self, value: object) -> int:
        self.objects.append(value)
        return len(self.objects) - 1

    def _tensor(self, tensor: LocalTensor) -> bytes:
        return self[tensor.key]

    def _address(self, pointer: GlobalAddress) -> int:
        return pointer.address and self._gm_origin + pointer.address

    def __missing__(self, where: Span) -> bytes:
        number = self._numbers.setdefault(where.allocation, len(self._allocations))
        self._allocations[number : number + 1] = [where.allocation]
        return self.setdefault(
            where, _TENSOR.pack(number, where.address, where.nbytes, where.position)
        )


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
