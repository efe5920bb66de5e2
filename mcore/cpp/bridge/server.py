"""C++ code on a core: each of its calls lands in the function that a Python kernel would call."""

import ctypes
import sys
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from time import monotonic_ns
from types import FrameType
from typing import Any

from mcore.core import bounds, scalar_unit
from mcore.core.core import Core, running
from mcore.core.dry_run import UNKNOWN, refuse
from mcore.core.memory import Allocation, Argument
from mcore.cpp.bridge.library import Library, Services, dynamic_words, run
from mcore.cpp.bridge.messages import UNSET, Decoder, return_addresses
from mcore.cpp.protocol import Job, NumberKind, Range, Server
from mcore.findings import Fault, Finding, Site, Stack
from mcore.grid import AIV
from mcore.isa.sync.flags import set_flag, wait_flag
from mcore.numerics.formats import DataType, uint8
from mcore.operands.enums import HardEvent, PipeID
from mcore.operands.tensors import GlobalAddress
from mcore.region import Region
from mcore.runtime.process import INTERRUPT
from mcore.trace import Kind, Step

_MAX_DECODED = 50_000


def run_on_core(
    library: Library,
    body: int,
    data: bytes,
    tiling_key: int,
    arguments: Sequence[Argument],
    freed: Mapping[str, Stack],
) -> None:
    """Call the C++ function at `body` with a copy of `data`, as the running core's block.

    `freed` names the arguments that the program has freed, and says where.
    """
    core = running.core
    key = Bridge, library
    bridge = core.interned.get(key) or core.interned.setdefault(key, Bridge(core, library))
    bridge.bind(arguments, freed)
    copy = ctypes.create_string_buffer(data, len(data) + 1)
    bridge.run(body, ctypes.addressof(copy), tiling_key)


def start_of(buffer: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


class Bridge(Services):
    """Serves one library's messages on one core. It lasts as long as the core's plans."""

    def __init__(self, core: Core, library: Library) -> None:
        self._core, self._library = core, library
        self._job = Job(
            interrupt=INTERRUPT, on_core=True, gm=start_of(core.gm), gm_bytes=len(core.gm)
        )
        self._job.core_type = core.kind == AIV
        self._decoder = Decoder(dynamic_words(), self, self._job.gm)
        self._decoded: dict[bytes, tuple[Any, ...]] = {}
        self._ub = Allocation("UB", 0, core.chip.ub_bytes, "reached through a raw pointer")

    def bind(self, arguments: Sequence[Argument], freed: Mapping[str, Stack]) -> None:
        """Give C++ the arguments' ranges, so that it can say which one a pointer is in."""
        self._arguments, self._freed = arguments, freed
        self._job.argument_count = len(arguments)
        self._job.arguments = b"".join([Range(each.start, each.end) for each in arguments])

    def run(self, body: int, data: int, tiling_key: int) -> None:
        core, job = self._core, self._job
        self._decoder.objects.clear()
        self._polled = False
        job.server, job.body, job.data, job.tiling_key = self._serve(), body, data, tiling_key
        job.block = core.index // (core.grid.vectors_per_block if core.kind == AIV else 1)
        job.blocks = core.grid.blocks
        self._library.reset_variables()
        run(job)

    def _serve(self) -> Server:
        """One frame makes all the calls, so the core never has to work out who the caller is."""
        core, known, decoder, answer = self._core, self._decoded, self._decoder, None
        words, numbered = decoder.dynamic[NumberKind.SIGNED], enumerate(self._arguments)
        live = {-1: UNSET} | {n: each for n, each in numbered if each.name not in self._freed}
        while True:
            message = yield answer
            if self._polled:  # Only now has C++ made the load, and a poll is stamped after it.
                core.stamps[-1], self._polled = monotonic_ns(), False
            try:
                decoded = known[message]
            except KeyError:
                decoded = self._decode(message, sys._getframe())
            function, args, dynamic, pointers, encode, core.foreign_stack, core.plans = decoded
            if dynamic:
                for at, table, index in dynamic:
                    args[at] = table[index]
            if pointers:
                for pointer, index in pointers:
                    pointer.address = words[index]
                    try:
                        pointer.argument = live[words[index + 1]]
                    except KeyError:
                        pointer.argument = self._dangling(words[index + 1], words[index])
            answer = function(*args)
            if encode:
                answer = encode(getattr(answer, "key", answer))

    def _dangling(self, number: int, address: int) -> Argument:
        """Report a use after free. The heap holds freed memory back, so the call can go ahead."""
        argument = self._arguments[number]
        if argument.start <= address < argument.end:
            use, free = self._core.stack(), self._freed[argument.name]
            self._core.report(
                "out-of-bounds",
                f"the GM of argument {argument.name} is used after the program freed it",
                sites=(Site(use, action="use"), Site(free, action="free")),
                help="free it after the last launch that uses it",
            )
        return argument

    def _decode(self, message: bytes, frame: FrameType) -> tuple[Any, ...]:
        """The fields of a `DecodedMessage`, then its call stack and the plans made there."""
        core = self._core
        core.foreign_stack = stack = self._library.stack(return_addresses(message))
        core.enter(frame)
        if len(self._decoded) > _MAX_DECODED:
            self._decoded.clear()
        return self._decoded.setdefault(
            message, (*self._decoder.decode(message), stack, core.plans)
        )

    def print(self, text: int) -> None:
        sys.stdout.write(ctypes.string_at(text).decode(errors="replace"))

    def item(self, index: int, function: str, *args: Any) -> Any:
        return resolve_name(function)(*args)[index]

    def flag(self, sets: bool, source: PipeID, target: PipeID, id: int) -> None:
        name = f"{source.name}_{target.name}".replace("PIPE_", "")
        if name not in HardEvent.__members__:
            raise Fault("parameter", f"no flag leads from {source.name} to {target.name}")
        (set_flag if sets else wait_flag)(HardEvent[name], id)

    def ub_start(self) -> int:
        return start_of(self._core.buffers.reach("UB", self._ub.end))

    def ub_bytes(self) -> int:
        return self._ub.end

    # C++ makes a raw access itself, after one of the next two has checked and announced it.

    def touch_ub(self, address: int, dtype: DataType, writes: bool) -> None:
        core, ub = self._core, self._ub
        if not 0 <= address <= ub.end - dtype.size:
            raise Fault(
                "out-of-bounds", f"a pointer reaches byte {address} of UB, which has {ub.end}"
            )
        frame, element = sys._getframe(1), scalar_unit.local_element
        access = scalar_unit.accessor(core, frame, element, ub, dtype, writes)
        if writes:
            access(address, 0)
        elif access(address) is UNKNOWN:
            refuse()

    def touch_gm(self, pointer: GlobalAddress, writes: bool) -> None:
        core, dtype, argument, at = self._core, pointer.dtype, pointer.argument, pointer.address
        frame, element = sys._getframe(1), scalar_unit.gm_element
        access = scalar_unit.accessor(core, frame, element, "pointer", dtype, writes, True)
        if not writes:
            stamps = len(core.stamps)
            if access(argument, at) is UNKNOWN:
                refuse()
            self._polled = len(core.stamps) > stamps
        elif argument.start <= at <= argument.end - dtype.size:
            access(argument, at, dtype.codec.unpack_from(core.gm, at)[0])
            core.captured.pop(len(core.addresses) - 1, None)  # That was not the value stored.
        else:
            # The store cannot be dropped, so the kernel must not go on to it.
            finding = self._overrun(pointer, dtype.size, writes=True)
            raise Fault(finding.kind, finding.message, detail=finding.detail)

    def read_tiling(self, pointer: GlobalAddress, size: int) -> None:
        """The runtime copies tiling data before the kernel starts, so only its size matters."""
        if pointer.address + size > pointer.argument.end:
            self._core.record(self._overrun(pointer, size, writes=False))

    def _overrun(self, pointer: GlobalAddress, size: int, writes: bool) -> Finding:
        region = Region("GM", 0, (size,), None, uint8.storage)
        step = Step(Kind.CACHED, writes=(region,)) if writes else Step(Kind.CACHED, reads=(region,))
        step = step.at("pointer", self._core.stack())
        return bounds.past_argument(pointer.argument, pointer.address, region, step)
