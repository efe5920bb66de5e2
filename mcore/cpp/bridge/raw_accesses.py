"""Loads and stores that a kernel makes through pointers. accesses.cpp is the other end."""

import ctypes
import operator
import sys
from collections.abc import Callable

from mcore.check.origins import Load
from mcore.core import bounds, scalar_unit, unwritten
from mcore.core.core import Core
from mcore.core.dry_run import UNKNOWN, refuse
from mcore.core.memory import WHOLE_BUFFER, Allocation, Argument
from mcore.core.scalar_atomics import updater
from mcore.cpp.bridge.library import Library, Services
from mcore.cpp.bridge.messages import UNSET
from mcore.cpp.bridge.windows import Window, address_space
from mcore.cpp.protocol.messages import AtomicOperation
from mcore.findings import Fault, Site, Stack
from mcore.numerics.formats import DataType, uint8
from mcore.operands.addresses import handed_out
from mcore.operands.tensors import GlobalAddress, LocalTensor
from mcore.region import Region
from mcore.trace import Kind, Step

_UPDATES: dict[int, Callable[[int, int], int]] = {
    AtomicOperation.EXCHANGE: lambda old, value: value,
    AtomicOperation.COMPARE_EXCHANGE: lambda old, value: value,
    AtomicOperation.ADD: operator.add,
    AtomicOperation.SUB: operator.sub,
    AtomicOperation.AND: operator.and_,
    AtomicOperation.OR: operator.or_,
    AtomicOperation.XOR: operator.xor,
    AtomicOperation.NAND: lambda old, value: ~(old & value),
}
_CHECKED_AS: dict[int, str] = {
    AtomicOperation.SUB: "add",
    AtomicOperation.COMPARE_EXCHANGE: "exchange",
}
"""The operations that the checker takes for another, with which they do not race."""


def start_of(buffer: object) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))  # type: ignore[arg-type]


class RawAccesses(Services):
    """Each public method answers the messages of its name."""

    _library: Library

    def __init__(self, core: Core) -> None:
        self._core = core
        self._ub = Allocation("UB", 0, core.chip.ub_bytes, WHOLE_BUFFER)
        self._allocations: list[Allocation] = []
        """The buffers of local tensors, by number."""
        self._divisions: dict[int, Stack] = {}
        """By the address of a variable, where it was last set by a division by zero."""
        self._windows: dict[Argument, Window] = {}
        self._live = {-1: UNSET}
        """The argument in each window that is not freed, by the window's number."""

    def address_of(self, pointer: GlobalAddress) -> int:
        """Where C++ sees it."""
        window = self._windows.get(pointer.argument)
        return pointer.address + (window.bias if window else 0)

    def windowed(self, offset: int) -> int:
        """An offset in GM as an address in the window of the argument that it is in, or nearest.

        Only the address of a `Device.array`, which the host has stored in GM, comes this way.
        """

        def distance(window: Window) -> int:
            return 16 * (window.start - offset) if offset < window.start else offset - window.end

        nearest = min(self._windows.values(), key=distance, default=None)
        return offset + nearest.bias if nearest else address_space().base

    def ub_start(self) -> int:
        """0 on a core that records. C++ may then compute with addresses in UB, but not use one."""
        return 0 if self._core.taping else start_of(self._core.buffers.reach("UB", self._ub.end))

    def ub_bytes(self) -> int:
        return self._ub.end

    def ub_window(self, owner: int) -> int:
        return handed_out.get().window_of(self._allocations[owner])

    def _bounds_in_ub(self, window: int) -> Allocation:
        return handed_out.get().in_window(window, "UB") or self._ub

    def confine(self, tensor: LocalTensor, index: int) -> None:
        """Check an element that lies outside its tensor against the tensor's buffer."""
        size = tensor.dtype.size
        self._hold(tensor.key.allocation, tensor.key.address + index * size, size)

    def _hold(self, owner: Allocation, at: int, size: int) -> None:
        if not owner.start <= at <= owner.end - size:
            self._core.report(
                "out-of-bounds",
                f"an element lies outside its buffer in {owner.memory}",
                detail=f"it is at byte {at}; {owner} holds bytes {owner.start}..{owner.end - 1}",
                help="make the buffer larger, or the index smaller",
            )

    def past_array(self, index: int, array: str, file: str, line: int, column: int) -> None:
        """A load only warns, since operators copy whole arrays of which they use a part."""
        subscripts, place = self._library.subscripts, f"{file}:{line}:{column}"
        if index > 0 and subscripts.is_open_ended(place, array):
            return
        stores = subscripts.is_store(place, array)
        self._core.report(
            "out-of-bounds",
            f"{'a store' if stores else 'an index'} lies outside its C++ array",
            detail=f"the index is {index}, and the array is {array}",
            help="make the array larger, or the index smaller",
            severity="error" if stores else "warning",
        )

    def has_no_quotient(self, variable: int) -> None:
        self._divisions[variable] = self._core.stack()
        self._core.report(
            "uninitialised",
            "a variable is set by an integer division by zero",
            detail="that does no harm on the chip, as long as the variable is not used",
            help="divide only where the divisor is known not to be 0",
        )

    def uses_no_quotient(self, variable: int) -> None:
        sites = (Site(self._divisions[variable], action="divide"),)
        raise Fault("crash", "the result of an integer division by zero is used", sites=sites)

    # C++ makes a raw access itself, after one of the next two has checked and announced it.

    def touch_ub(self, address: int, dtype: DataType, writes: bool, window: int) -> None:
        core, ub = self._core, self._ub
        if not 0 <= address <= ub.end - dtype.size:
            raise Fault(
                "out-of-bounds", f"a pointer reaches byte {address} of UB, which has {ub.end}"
            )
        self._hold(self._bounds_in_ub(window), address, dtype.size)
        frame, element = sys._getframe(1), scalar_unit.local_element
        access = scalar_unit.accessor(core, frame, element, ub, dtype, writes)
        if writes:  # The bytes stay as they are, since a copy may still have to read them.
            access(address, dtype.codec.unpack_from(core.buffers.bytes["UB"], address)[0])
        elif access(address) is UNKNOWN:
            refuse()

    def touch_gm(self, pointer: GlobalAddress, writes: bool, copied: bool) -> None:
        core, dtype, argument, at = self._core, pointer.dtype, pointer.argument, pointer.address
        frame, element = sys._getframe(1), scalar_unit.gm_element
        access = scalar_unit.accessor(
            core, frame, element, "pointer", dtype, writes, True, False, copied
        )
        if not writes:
            if access(argument, at) is UNKNOWN:
                refuse()
        else:
            access(argument, at, dtype.codec.unpack_from(core.gm, at)[0])
            core.captured.pop(len(core.addresses) - 1, None)  # That was not the value stored.

    def touch_host(self, writes: bool) -> None:
        raise Fault(
            "host-memory",
            f"a kernel {'writes' if writes else 'reads'} host memory, which no core can reach",
            help="allocate it with aclrtMalloc and copy to it, or pass the array as an argument",
        )

    def overrun(self, pointer: GlobalAddress, size: int, writes: bool) -> None:
        """A load may go ahead. A store cannot be dropped, so the kernel must not go on to it."""
        region = Region("GM", 0, (min(size, 1 << 62),), None, uint8.storage)
        step = Step(Kind.CACHED, writes=(region,)) if writes else Step(Kind.CACHED, reads=(region,))
        step = step.at("pointer", self._core.stack())
        finding = bounds.past_argument(pointer.argument, pointer.address, region, step)
        if writes or pointer.argument is UNSET or size >> 24:
            raise Fault(finding.kind, finding.message, detail=finding.detail)
        self._core.record(finding)
        address_space().make_readable(self.address_of(pointer), size)

    def read_tiling(self, pointer: GlobalAddress, size: int) -> None:
        if not pointer.argument.start <= pointer.address <= pointer.argument.end - size:
            self.overrun(pointer, size, writes=False)
        else:
            self.copy_from_gm(pointer, size)

    def copy_from_gm(self, pointer: GlobalAddress, size: int) -> None:
        """Report a copy of nothing but poison. A struct may have fields that nobody sets."""
        core, (name, start, _), at = self._core, pointer.argument, pointer.address
        core.consult(pointer.argument)
        if core.unwritten.touch(start, at, at + size) and core.unwritten.all_poison(at, at + size):
            place = f"bytes {at - start}..{at + size - 1 - start} of argument {name}"
            core.record(unwritten.finding(Load(Site(core.stack(), "S", "load", "pointer"), place)))

    def atomic(self, pointer: GlobalAddress, operation: int, value: int, expected: int) -> int:
        """Carry out one of the compiler's atomic operations, which go past the cache, on GM."""
        core, dtype, argument, at = self._core, pointer.dtype, pointer.argument, pointer.address
        frame = sys._getframe(1)
        if operation in _UPDATES:
            if not argument.start <= at <= argument.end - dtype.size:
                self.overrun(pointer, dtype.size, writes=True)
            combine, mask = _UPDATES[operation], (1 << 8 * dtype.size) - 1

            def change(old: int) -> int:
                fails = operation == AtomicOperation.COMPARE_EXCHANGE and old != expected
                return old if fails else combine(old, value) & mask

            name = _CHECKED_AS.get(operation) or AtomicOperation(operation).name.lower()
            reads = operation != AtomicOperation.EXCHANGE
            update = scalar_unit.accessor(core, frame, updater, "atomic", name, dtype, reads)
            return int(update(argument, at, change))
        writes, element = operation == AtomicOperation.STORE, scalar_unit.gm_element
        access = scalar_unit.accessor(core, frame, element, "atomic", dtype, writes, False)
        if (loaded := access(argument, at, value) if writes else access(argument, at)) is UNKNOWN:
            refuse()
        return int(loaded or 0)
