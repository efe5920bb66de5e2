"""What a program's host code asks for: GM, copies, launches, streams and events."""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mcore.chip import BLOCK
from mcore.cpp.bindings.data_types import TYPES
from mcore.cpp.bridge.library import Library, Services, dynamic_words, watched_list
from mcore.cpp.bridge.messages import Decoder, return_addresses
from mcore.cpp.bridge.source_lines import SourceLines
from mcore.cpp.bridge.windows import address_space
from mcore.cpp.host.footprints import READ, WRITE, Footprint
from mcore.cpp.host.heap import Heap
from mcore.cpp.host.launches import Launcher
from mcore.cpp.host.streams import Clock, Conflict, Streams, Work
from mcore.cpp.protocol.jobs import Server, Watched
from mcore.cpp.protocol.launches import Copy, Launch
from mcore.findings import NOWHERE, Fault, Finding, Site, Stack
from mcore.runtime.device import Device
from mcore.runtime.gm import host_poison
from mcore.runtime.gm.arena import ALIGNMENT, arena
from mcore.runtime.report import Report

Task = Callable[[Hashable], None]
"""Carries out some work on the stream that it is given."""


@dataclass
class _Model:
    """A graph: the tasks that were captured from a stream, and from those that waited for it."""

    origin: int
    tasks: list[tuple[int, Task]] = field(default_factory=list)


class Host(Services):
    """Serves the messages of a program's `main`. Each public method answers those of its name."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._heap, self._streams = Heap(device, self._report), Streams()
        self._launchers: list[Launcher] = []
        self._used_unwritten = False
        """Whether a launch has been told of undefined values, which may have left poison in GM."""
        self._error: ctypes.Array[ctypes.c_char] | None = None
        """Why the last call that failed did so."""
        self._pinned: dict[int, int] = {}
        """The size of each block from `aclrtMallocHost`."""
        self._events: dict[int, tuple[Clock, int]] = {}
        """What each event last recorded, and when in nanoseconds."""
        self._queried: set[int] = set()
        """The streams and events that a query has found not ready."""
        self._capturing: dict[int, _Model] = {}
        """By the handle of each stream and event that takes part in a capture."""
        self._models: list[_Model] = []
        self._watched: set[tuple[int, int, bool]] = set()
        self._reported: set[object] = set()
        self._name = ctypes.create_string_buffer(device.chip.name.encode())
        self._in_cpu_mode = False
        """Whether a kernel has been launched in Huawei's CPU mode."""
        self.stack, self.failed = NOWHERE, False

    def zero_new_memory(self) -> None:
        self._heap.zeroes = True

    def add_code(self, code: dict[str, Library], lines: SourceLines) -> None:
        """Sources whose host code sends messages, as built for each kind of core."""
        self._launchers.append(Launcher(self._device, code, lines, self._heap))

    def _frames(self, message: bytes) -> Stack:
        """The lines of the user's C++ that sent a message."""
        addresses = return_addresses(message)
        stacks = (launcher.library.stack(addresses) for launcher in self._launchers)
        return tuple(frame for stack in stacks if stack != NOWHERE for frame in stack)

    def serve(self) -> Server:
        decoder, answer = Decoder(dynamic_words(), self), None
        while True:
            message = yield answer
            self.stack = self._frames(message) or NOWHERE
            decoded = decoder.decode(message)
            answer = decoded.function(*decoded.args)
            sys.stdout.flush()

    def close(self) -> None:
        self.synchronise_device()
        self._heap.close()

    def command_failed(self, command: int) -> None:
        """Many kernel tests start a script that compares their results, and ignore its status."""
        if self._in_cpu_mode:
            self.failed, text = True, os.fsdecode(ctypes.string_at(command))
            print(f"mcore: {self.stack[0]}: the test's command failed: {text}", file=sys.stderr)

    def chip_figure(self, name: str) -> int:
        return int(getattr(self._device.chip, name))

    def chip_name(self) -> int:
        return ctypes.addressof(self._name)

    def type_bytes(self, number: int) -> int:
        return TYPES[number].bits // 8 if 0 <= number < len(TYPES) else 0

    def recent_error(self) -> int:
        return ctypes.addressof(self._error) if self._error else 0

    def free_gm_bytes(self) -> int:
        used = sum(block.array.size for block in self._heap.blocks() if not block.window.freed_at)
        return self._device.chip.gm_bytes - used

    # Memory

    def allocate(self, size: int, padded: int) -> int:
        padding = -size % BLOCK + padded * self._device.chip.arch.malloc_padding_bytes
        return self._heap.allocate(size, padding, self.stack)

    def allocate_shared(self, size: int) -> int:
        return self._heap.allocate(size, 0, self.stack, shared=True)

    def free(self, address: int) -> None:
        if address in self._pinned:
            message, fix = "aclrtFree is given memory from aclrtMallocHost", "use aclrtFreeHost"
            return self._report(Finding("host-memory", message, help=fix, severity="warning"))
        array = self._heap.free(address, self.stack).array
        self._check_host_access("frees", array.ctypes.data, array.size)

    def divides_by_zero(self) -> None:
        detail = "an x86 host ends here, unless its compiler finds that the result is never used"
        message, fatal = "the host makes an integer division by zero", self._device.check == "off"
        self._report(Finding("crash", message, detail=detail, fatal=fatal))

    def pin(self, address: int, size: int) -> None:
        self._pinned[address] = size
        host_poison.fill(address, size)

    def unpin(self, address: int, trusted: bool) -> bool:
        """Whether the memory may be freed."""
        if not (trusted or address in self._pinned):
            message = "aclrtFreeHost is given memory that is not from aclrtMallocHost, or is freed"
            self._report(Finding("host-memory", message, severity="warning"))
            return False
        self._check_host_access("frees", address, self._pinned.pop(address, 0))
        return True

    def touch(self, address: int, size: int, writes: bool) -> None:
        """The host's own code is about to reach GM, or memory that a pending copy may be using."""
        verb = "writes" if writes else "reads"
        if address not in address_space():
            return self._check_host_access(verb, address, size)
        block = self._heap.block_at(address)
        if not block or not block.shared:
            raise Fault(
                "host-memory",
                f"the host {verb} GM{f' {block}' if block else ''}, which only cores can reach",
                help="copy it with aclrtMemcpy",
            )
        if freed_at := block.window.freed_at:
            raise Fault("out-of-bounds", f"the host {verb} GM that was freed at {freed_at[0]}")
        offset = address - block.window.address
        side = "before the start" if offset < 0 else "past the end"
        finding = Finding("out-of-bounds", f"the host {verb} {side} of the GM {block}")
        # The arena leaves a gap after every allocation, as Huawei's CPU mode does.
        if offset < 0 or offset + size > block.size + ALIGNMENT:
            raise Fault(finding.kind, finding.message)
        address_space().make_readable(address, size)
        self._report(replace(finding, severity="warning"))

    def signalled(self, number: int, address: int) -> None:
        """A library that has no hooks, such as the C library, may fault on a device pointer."""
        if address in address_space():
            raise Fault("host-memory", "the host touches GM, which only cores can reach")
        super().signalled(number, address)

    def copy(self, copy: Copy) -> bool:
        """False if the stream cannot make such a copy."""
        sides = [copy.to] if copy.fills else [copy.to, copy.source]
        on_host = [address for address in sides if address not in address_space()]
        if not copy.on_stream:
            self._copy(copy, self.stack, None)
            return True
        if len(on_host) == 2:
            return False
        started = self._submit(copy.stream, partial(self._copy, copy, self.stack))
        # The runtime waits for a copy unless the host's side of it is pinned.
        if started and not all(map(self._is_pinned, on_host)):
            self.synchronise_stream(copy.stream)
        return True

    def _is_pinned(self, address: int) -> bool:
        return any(0 <= address - start < size for start, size in self._pinned.items())

    def _check_pinned_bounds(self, address: int, extent: int) -> None:
        for start, size in self._pinned.items():
            if start <= address < start + size < address + extent:
                excess = address + extent - start - size
                message = f"a copy runs {excess} bytes past the {size} that aclrtMallocHost gave"
                raise Fault("out-of-bounds", message)

    def _copy(self, copy: Copy, stack: Stack, stream: Hashable | None) -> None:
        footprint, rows = Footprint(), np.arange(copy.rows)
        sides = [(WRITE, copy.to, copy.to_pitch), (READ, copy.source, copy.source_pitch)]
        for action, address, pitch in sides[: 1 if copy.fills else 2]:
            extent = (copy.rows - 1) * pitch + copy.bytes
            self._check_pinned_bounds(address, extent)
            start = self._heap.located(address, extent)
            footprint.add(action, start + rows * pitch, copy.bytes)
        self._order(Work("a fill" if copy.fills else "a copy", stack), footprint, stream)
        looking = copy.to not in address_space() and not self._used_unwritten
        for row in range(copy.rows):
            if copy.fills:
                self._heap.fill(copy.to, copy.source, copy.bytes)
            else:
                source = copy.source + row * copy.source_pitch
                self._heap.copy(copy.to + row * copy.to_pitch, source, copy.bytes)
                if looking and (place := self._heap.unwritten(source, copy.bytes)):
                    looking = False
                    self._report(copied_unwritten(place, stack))

    # Launches

    def launch(self, launch: Launch) -> bool:
        """True if a capture keeps the launch, and so its closure."""
        addresses = list((ctypes.c_uint64 * launch.arguments).from_address(launch.addresses))
        return not self._submit(launch.stream, partial(self._launch, launch, addresses, self.stack))

    def _launch(self, launch: Launch, addresses: list[int], stack: Stack, stream: Hashable) -> None:
        launcher = next(each for each in self._launchers if launch.body in each.library.extent)
        report, warnings = launcher.launch(launch, addresses)
        self._in_cpu_mode |= launch.cpu_debug
        self._launched(report, warnings)
        # A launch in Huawei's CPU mode has ended when it returns.
        work = Work(f"a launch of {launch.callee}", stack)
        self._order(
            work, Footprint.of_launch(report.accesses), None if launch.cpu_debug else stream
        )

    def _launched(self, report: Report, warnings: list[Finding]) -> None:
        self._used_unwritten |= any(each.kind == "uninitialised" for each in report.findings)
        for warning in warnings:
            self._report(warning)

    # Streams and events

    def synchronise_stream(self, stream: int) -> None:
        self._streams.synchronise(self._streams.record(stream))
        self._watch()

    def synchronise_event(self, event: int) -> None:
        self._streams.synchronise(self._events.get(event, ({}, 0))[0])
        self._watch()

    def stream_busy(self, stream: int) -> bool:
        return self._busy(stream, self._streams.record(stream))

    def event_busy(self, event: int) -> bool:
        return self._busy(event, self._events.get(event, ({}, 0))[0])

    def _busy(self, handle: int, clock: Clock) -> bool:
        """Pending work is busy at the first query and done at the next, so only a loop waits."""
        if handle not in self._queried and self._streams.is_pending(clock):
            self._queried.add(handle)
            return True
        self._queried.discard(handle)
        self._streams.synchronise(clock)
        self._watch()
        return False

    def synchronise_device(self) -> None:
        self._streams.synchronise_all()
        self._watch()

    def record_event(self, event: int, stream: int) -> None:
        def record(stream: Hashable) -> None:
            self._events[event] = self._streams.record(stream), time.monotonic_ns()

        self._capturing.pop(event, None)
        if not self._submit(stream, record):
            self._capturing[event] = self._capturing[stream]

    def wait_event(self, stream: int, event: int) -> None:
        if event in self._capturing:
            self._capturing[stream] = self._capturing[event]
        self._submit(stream, lambda on: self._streams.wait(on, self._events.get(event, ({}, 0))[0]))

    def event_time(self, event: int) -> int:
        """0 if it was never recorded."""
        return self._events.get(event, ({}, 0))[1]

    def begin_capture(self, stream: int) -> None:
        self._models.append(model := _Model(stream))
        self._capturing[stream] = model

    def capture_of(self, stream: int) -> int:
        """The handle of the model that the stream is being captured into, or 0."""
        model = self._capturing.get(stream)
        return next((number for number, each in enumerate(self._models, 1) if each is model), 0)

    def end_capture(self, stream: int) -> int:
        number, model = self.capture_of(stream), self._capturing.get(stream)
        self._capturing = {key: each for key, each in self._capturing.items() if each is not model}
        return number

    def execute(self, number: int, stream: int) -> None:
        if not 1 <= number <= len(self._models):
            raise Fault("parameter", "the model to execute was never captured")
        self._submit(stream, partial(self._execute, number))

    def _execute(self, number: int, stream: Hashable) -> None:
        """The model's other streams are its own, and it is over only when they are."""
        model, branches = self._models[number - 1], set()
        for captured, task in model.tasks:
            branches.add(branch := stream if captured == model.origin else (number, captured))
            task(branch)
        for branch in branches:
            self._streams.wait(stream, self._streams.record(branch))

    def _submit(self, stream: int, task: Task) -> bool:
        """Carry out the task and return True, unless the stream is being captured."""
        if model := self._capturing.get(stream):
            model.tasks.append((stream, task))
        else:
            task(stream)
        return not model

    # Findings

    def _check_host_access(self, verb: str, address: int, size: int) -> None:
        """Check what the host itself does against all that is pending."""
        if size and self._streams.busy:
            footprint = Footprint()
            footprint.add(READ if verb == "reads" else WRITE, np.array([address]), size)
            for conflict in self._streams.conflicts(footprint):
                self._race(Work("the host", self.stack), verb, conflict, on_stream=False)

    def _order(self, work: Work, footprint: Footprint, stream: Hashable | None) -> None:
        """Check work against all that is pending. With no stream, the host does it at once."""
        if self._device.check == "off":
            return
        if stream is None:
            conflicts = self._streams.conflicts(footprint)
        else:
            conflicts = self._streams.submit(stream, work, footprint)
            if footprint.on_host:
                self._watch(footprint)
        for conflict in conflicts:
            verb = "reads" if conflict.action == READ else "writes"
            self._race(work, verb, conflict, on_stream=stream is not None)

    def _race(self, work: Work, verb: str, conflict: Conflict, on_stream: bool) -> None:
        offset, other = conflict.address - arena().origin, conflict.pending
        blocks = (
            each for each in self._heap.blocks() if each.window.start <= offset < each.window.end
        )
        block = next(blocks, None)
        doing = "reading" if conflict.pending_action == READ else "writing"
        where = " on another stream" if on_stream else ""
        sites = (
            Site(work.stack, "", verb.removesuffix("s")),
            Site(other.stack, "", "read" if conflict.pending_action == READ else "write"),
        )
        self._report(
            Finding(
                "stream-race",
                f"{work.name} {verb} {'GM' if block else 'host memory'} that {other.name}{where} "
                f"may still be {doing}",
                sites,
                f"at byte {offset - block.window.start} of the GM {block}" if block else "",
                "order the two streams with aclrtRecordEvent and aclrtStreamWaitEvent"
                if on_stream
                else "wait for the stream first, with aclrtSynchronizeStream",
            )
        )

    def _report(self, finding: Finding) -> None:
        """Raise or warn as the device's check mode says, and only once for each fault."""
        finding = replace(finding, sites=finding.sites or (Site(self.stack, ""),))
        if finding.identity() not in self._reported:
            self._reported.add(finding.identity())
            self._device.judge([finding])

    def _watch(self, added: Footprint | None = None) -> None:
        """Tell the hooks on the host's loads and stores which memory pending copies use."""
        table, hulls = watched_list(), self._watched if added else set()
        for footprint in [added] if added else self._streams.footprints():
            hulls |= {(*hull, action != READ) for action, hull in footprint.on_host.items()}
        if len(hulls) >= len(table):  # Wider ranges only make `touch` look more often.
            groups = ([hull for hull in hulls if hull[2] == written] for written in (False, True))
            hulls = {(min(g)[0], max(end for _, end, _ in g), g[0][2]) for g in groups if g}
        self._watched = hulls
        table[: len(hulls) + 1] = [*(Watched(*hull) for hull in hulls), Watched()]


def copied_unwritten(place: str, stack: Stack) -> Finding:
    return Finding(
        "uninitialised",
        "a copy to the host reads GM that was never written",
        (Site(stack, ""),),
        f"among {place}, which hold poison here and anything on the chip",
        "store the whole output, clear it first with aclrtMemset, or copy only the stored part",
    )
