"""How a vector function made its lanes. native/vector_unit/history.cpp is the other end."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from mcore.core.nan_trap import HELP
from mcore.core.provenance import REGISTER, Link, Source, decoded
from mcore.cpp.protocol.lane_history import LaneAction, LaneEvent, LaneValue, Maker, TracedOperation
from mcore.findings import Fault, Site, Stack
from mcore.isa.reg.lanes import ELEMENTS
from mcore.isa.vector.dtypes import named
from mcore.numerics.formats import DataType
from mcore.region import Array

_AS_BITS = "c32", "c64", "e2m1", "e1m2", "i4"
"""The elements that hold two numbers."""
_MIXED = "an element is made of bytes from several places, and only its first byte is followed"
_UNKNOWN = "a value here is from a mask, a count or padding, which mcore does not follow"
_TOO_MANY = "the vector function has too many operations to keep"


def _type_of(value: LaneValue) -> DataType:
    names = list(ELEMENTS)
    if value.element < len(names) and names[value.element] not in _AS_BITS:
        return named(names[value.element])
    return DataType(f"uint{8 * value.size}")


def _number(value: LaneValue, dtype: DataType | None = None) -> float:
    return decoded(value.bits.to_bytes(8, "little"), 0, dtype or _type_of(value))


def trapped(operation: int, event: int, store: Site, at: int) -> Fault:
    """The fault for a stored lane that became NaN or infinite in the event at that address."""
    name = TracedOperation.from_address(operation).name.decode()
    origin, result = (LaneEvent * 2).from_address(event)
    operands = ", ".join(f"{_number(each):g}" for each in origin.operands if each.size)
    if TracedOperation.from_address(operation).action == LaneAction.REDUCE:
        operands += " and others"
    scalars = [_number(v) for v in origin.operands if v.maker // Maker.BYTES == Maker.SCALAR]
    value = _number(result.operands[0])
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

    def _accesses(self, action: LaneAction) -> tuple[Array, Array]:
        """The numbers of the events of one kind, and the events."""
        events = np.frombuffer(memoryview(self._events), np.dtype(LaneEvent))
        wanted = np.array([each.action == action for each in self._operations])
        numbers = np.flatnonzero(wanted[events["operation"]])
        return numbers, events[numbers]

    @cached_property
    def _stores(self) -> tuple[Array, Array, Array]:
        numbers, events = self._accesses(LaneAction.STORE)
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
            for operand in (each for each in event.operands if each.size):
                self._add_operand(link, operand, number, action == LaneAction.REDUCE)
        elif action == LaneAction.STORE:
            run = event.operands[0]
            link.remark = _MIXED if byte + element.dtype.size > run.size else ""
            self._add_source(link, element.value, element.dtype, run.maker and run.maker + byte)
        elif (stored := self._stored(event.address + byte, number)) is not None:
            self._add_source(link, element.value, element.dtype, stored)
        else:
            link.sources.append(Source(element.value, element.dtype, "UB", event.address + byte))
        return link

    def _add_operand(self, link: Link, operand: LaneValue, before: int, many: bool) -> None:
        dtype, maker = _type_of(operand), operand.maker
        bitwise = link.site.instruction in ("And", "Or", "Xor", "Not")
        if bitwise and dtype.size == link.dtype.size:  # It may only be carrying a float's bits.
            dtype = link.dtype
        value = _number(operand, dtype)
        if maker // Maker.BYTES == Maker.SCALAR and value not in (0, 1):
            numbers, loaded = self._scalar_loads
            same = (loaded["bits"] == operand.bits) & (loaded["size"] == operand.size)
            if len(found := numbers[same & (numbers < before)]):
                maker = int(found[-1]) * Maker.BYTES
                link.remark = "the scalar is taken to come from the last load of the same value"
        link.remark = _MIXED if operand.mixed else link.remark
        self._add_source(link, value, dtype, maker).one_of_many = many

    def _add_source(self, link: Link, value: float, dtype: DataType, maker: int) -> Source:
        kind = maker // Maker.BYTES
        source = Source(value, dtype)
        if kind != Maker.SCALAR:
            source = Source(value, dtype, REGISTER, maker if kind >= Maker.FIRST_EVENT else 0)
            source.unwritten = kind == Maker.NOTHING
        if kind == Maker.UNKNOWN:
            link.remark = _UNKNOWN
        link.sources.append(source)
        return source
