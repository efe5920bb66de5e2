"""How a vector function made its lanes. native/vector_unit/history.cpp is the other end."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from math import isfinite

import numpy as np

from mcore.core.nan_trap import HELP
from mcore.core.provenance import REGISTER, Link, Source, decoded, plausible
from mcore.cpp.protocol.lane_history import LaneAction, LaneEvent, LaneValue, Maker, TracedOperation
from mcore.findings import Fault, Site, Stack
from mcore.isa.reg.lanes import ELEMENTS
from mcore.isa.vector.dtypes import named
from mcore.numerics.formats import DataType, bfloat16, float32
from mcore.region import Array

_AS_BITS = "c32", "c64", "e2m1", "e1m2", "i4"
"""The elements that hold two numbers."""
_MIXED = "an element is made of bytes from several places, and only its first byte is followed"
_UNKNOWN = "a value here is from a mask, a count or padding, which mcore does not follow"
_SAME = "the scalar is taken to come from the last load of the same value"
_GUESS = "mcore does not see a function's scalar arithmetic, so this load is a guess"
_BITWISE = "And", "Or", "Xor", "Not"
_TOO_MANY = "the vector function has too many operations to keep"


def _type_of(value: LaneValue) -> DataType:
    names = list(ELEMENTS)
    if value.element < len(names) and names[value.element] not in _AS_BITS:
        return named(names[value.element])
    return DataType(f"uint{8 * value.size}")


def _number(value: LaneValue, dtype: DataType | None = None, byte: int = 0) -> float:
    return decoded(value.bits.to_bytes(8, "little"), byte, dtype or _type_of(value))


def _carried_type(operand: LaneValue, result: Link) -> DataType:
    """An integer is shown as a float if it carries the bits of its result's NaN or infinity."""
    dtype = _type_of(operand)
    if not dtype.is_float() and not isfinite(result.value) and result.site.instruction != "Cast":
        halves = [float32, bfloat16] if result.dtype in (float32, bfloat16) else []
        for each in [result.dtype, *halves]:
            if each.size == operand.size and not isfinite(_number(operand, each)):
                return dtype if operand.maker // Maker.BYTES == Maker.SCALAR else each
    return dtype


def trapped(operation: int, event: int, store: Site, at: int) -> Fault:
    """The fault for a stored lane that became NaN or infinite in the event at that address."""
    name = TracedOperation.from_address(operation).name.decode()
    origin = LaneEvent.from_address(event)
    operands = ", ".join(f"{_number(each):g}" for each in origin.operands if each.size)
    if TracedOperation.from_address(operation).action == LaneAction.REDUCE:
        operands += " and others"
    scalars = [_number(v) for v in origin.operands if v.maker // Maker.BYTES == Maker.SCALAR]
    value = _number(origin.result)
    return Fault(
        "crash",
        f"{name} turns finite values into {value}"
        + "".join(f", since its scalar operand is {each}" for each in scalars if np.isinf(each)),
        sites=(store,),
        detail=f"{value} = {name}({operands}); it reaches byte {at} of UB",
        help=HELP,
    )


class LaneHistory:
    """A copy of one function's events. A `Source` in a register has its maker as its address."""

    def __init__(
        self,
        operations: "ctypes.Array[TracedOperation]",
        events: "ctypes.Array[LaneEvent]",
        complete: bool,
        stack_of: Callable[[int], Stack],
    ) -> None:
        self._operations = type(operations).from_buffer_copy(operations)
        self._events = type(events).from_buffer_copy(events)
        self._complete, self._stack_of = complete, stack_of
        self.size = ctypes.sizeof(operations) + ctypes.sizeof(events)

    def _accesses(self, *actions: LaneAction) -> tuple[Array, Array]:
        """The numbers of the events of these kinds, and the events."""
        events = np.frombuffer(memoryview(self._events), np.dtype(LaneEvent))
        wanted = np.array([each.action in actions for each in self._operations])
        numbers = np.flatnonzero(wanted[events["operation"]])
        return numbers, events[numbers]

    @cached_property
    def _stores(self) -> tuple[Array, Array, Array]:
        numbers, events = self._accesses(LaneAction.STORE, LaneAction.SCALAR_STORE)
        starts = events["address"].copy()
        return numbers, starts, starts + events["operands"]["size"][:, 0]

    @cached_property
    def _scalar_loads(self) -> tuple[Array, Array]:
        numbers, events = self._accesses(LaneAction.SCALAR_LOAD)
        return numbers, events["operands"][:, 0]

    def _stored(self, address: int, before: int) -> int | None:
        """The maker of a byte of UB, if the function stored it before an event."""
        numbers, starts, ends = self._stores
        found = np.flatnonzero((starts <= address) & (address < ends) & (numbers < before))
        if not len(found):
            return None
        return int(numbers[found[-1]]) * Maker.BYTES + address - int(starts[found[-1]])

    def link(self, element: Source, function: Site) -> Link:
        """What made an element of a register, or one that the function left in UB."""
        maker: int | None = element.address
        if element.memory != REGISTER:
            maker = self._stored(element.address, len(self._events)) if self._complete else None
        if maker is None:
            remark = _UNKNOWN if self._complete else _TOO_MANY
            return Link(function, element.value, element.dtype, True, remark=remark, opaque=True)
        number, byte = divmod(maker, Maker.BYTES)
        event = self._events[number]
        operation = self._operations[event.operation]
        action, stack = operation.action, self._stack_of(ctypes.addressof(operation))
        site = replace(function, stack=stack, instruction=operation.name.decode())
        link = Link(site, element.value, element.dtype, computes=action < LaneAction.LOAD)
        if action == LaneAction.DISABLE:
            link.remark = "the operation's mask disables this lane, which makes it zero"
        elif link.computes:
            self._add_operands(link, number, byte)
        elif action == LaneAction.STORE:
            self._add_stored(link, number, byte)
        elif action == LaneAction.SCALAR_STORE:
            self._add_scalar(link, number, byte)
        elif (stored := self._stored(event.address + byte, number)) is not None:
            self._add_source(link, element.value, element.dtype, stored)
        else:
            link.sources.append(Source(element.value, element.dtype, "UB", event.address + byte))
        return link

    def _add_operands(self, link: Link, number: int, byte: int) -> None:
        """The link has the type in which its value was used, which may be a reinterpretation."""
        event = self._events[number]
        own, used = _type_of(event.result), link.dtype
        byte %= own.size
        bitwise = link.site.instruction in _BITWISE and byte + used.size <= own.size
        # Arithmetic on integers may be making the bits of a float.
        keeps = not own.is_float() and (own.size == used.size or used.is_float())
        if not (bitwise or keeps):
            link.value, link.dtype = _number(event.result), own
        many = self._operations[event.operation].action == LaneAction.REDUCE
        for operand in (each for each in event.operands if each.size):
            dtype, skipped = _carried_type(operand, link), 0
            if bitwise and (byte or used.size <= operand.size):
                dtype, skipped = used, byte
            value, maker = _number(operand, dtype, skipped), operand.maker
            is_scalar = maker // Maker.BYTES == Maker.SCALAR and value not in (0, 1)
            if is_scalar and (loads := self._loads_of(operand.bits, operand.size, number)):
                maker, link.remark = loads[-1] * Maker.BYTES, _SAME
            link.remark = _MIXED if operand.mixed else link.remark
            maker = maker + skipped if maker and skipped < operand.size else 0
            # Casts and moves pad their lanes with zeros, which need no remark.
            self._add_source(link, value, dtype, maker, quiet=not value).one_of_many = many

    def _loads_of(self, bits: int, size: int, before: int) -> list[int]:
        """The scalar loads before an event that found these bits."""
        numbers, loaded = self._scalar_loads
        same = (loaded["bits"] == bits) & (loaded["size"] == size)
        return [*map(int, numbers[same & (numbers < before)])]

    def _add_stored(self, link: Link, number: int, byte: int) -> None:
        """A store has an event for each run of bytes that were made together."""
        event, dtype = self._events[number], link.dtype
        run = event.operands[0]
        if (
            dtype is float32
            and run.size - byte == 2
            and dtype.codec.pack(link.value)[:2] == bytes(2)
        ):
            upper = self._stored(event.address + run.size, number + 2)
            if upper == (number + 1) * Maker.BYTES:  # A move has widened a bfloat16.
                run, byte, dtype = self._events[number + 1].operands[0], 0, bfloat16
        link.remark = _MIXED if byte + dtype.size > run.size else ""
        self._add_source(link, link.value, dtype, run.maker and run.maker + byte)

    def _add_scalar(self, link: Link, store: int, byte: int) -> None:
        """A scalar store leads to a load of its value, or else to the last load before it."""
        dtype, size = link.dtype, self._events[store].operands[0].size
        numbers, loaded = self._scalar_loads
        # The compiler announces the load of a struct's copy just after its store.
        if size > dtype.size and size in loaded["size"][numbers == store + 1]:
            self._add_source(link, link.value, dtype, (store + 1) * Maker.BYTES + byte)
            return
        earlier = numbers[(numbers < store) & (loaded["size"] <= 8)]
        link.computes = True
        if not len(earlier):
            link.sources.append(Source(link.value, dtype))
            return
        bits = int.from_bytes(dtype.codec.pack(dtype.encode(link.value)), "little")
        same = self._loads_of(bits, dtype.size, store)
        number = same[-1] if same else int(earlier[-1])
        load = self._events[number].operands[0]
        dtype = plausible(load.bits.to_bytes(8, "little")[: load.size], dtype)
        self._add_source(link, _number(load, dtype), dtype, number * Maker.BYTES)
        link.remark, link.computes, link.opaque = _SAME if same else _GUESS, not same, not same

    def _add_source(
        self, link: Link, value: float, dtype: DataType, maker: int, quiet: bool = False
    ) -> Source:
        kind = maker // Maker.BYTES
        source = Source(value, dtype)
        if kind != Maker.SCALAR:
            source = Source(value, dtype, REGISTER, maker if kind >= Maker.FIRST_EVENT else 0)
            source.unwritten = kind == Maker.NOTHING
        if kind == Maker.UNKNOWN and not quiet:
            link.remark = _UNKNOWN
        link.sources.append(source)
        return source
