"""SIMT functions, whose threads C++ runs by itself. cpp/native/simt is the other end.

C++ asks here when a site first reaches memory, and when it has seen something wrong. When the
function ends, each site's accesses become one step on the vector pipe.
"""

import ctypes
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import monotonic_ns
from typing import NamedTuple

import numpy as np

from mcore.asc.tpipe.arrays import place_array
from mcore.check.intervals import union
from mcore.check.origins import Load
from mcore.check.race_reports import where
from mcore.check.thread_roles import ThreadRole, excused
from mcore.core import bounds
from mcore.core.arrays import declared_arrays
from mcore.core.core import Core
from mcore.core.dry_run import refuse
from mcore.core.journal import History, Journal
from mcore.core.memory import Allocation, Argument
from mcore.core.spins import Spin, Stuck
from mcore.cpp.bridge.access_log import SavedRecord
from mcore.cpp.bridge.library import running_thread, vector_unit
from mcore.cpp.bridge.messages import UNSET
from mcore.cpp.bridge.raw_accesses import start_of
from mcore.cpp.bridge.vector_functions import VectorFunctions
from mcore.cpp.bridge.windows import address_space
from mcore.cpp.protocol.simt import ThreadGrant, ThreadLimit, ThreadRules, TracedAccess, WatchedLoad
from mcore.findings import NOWHERE, Fault, Finding, Site, Stack
from mcore.grid import AIV
from mcore.isa.simt import launch, steps, ub
from mcore.operands.addresses import handed_out
from mcore.operands.tensors import GlobalAddress
from mcore.region import Array, Region, Scattered
from mcore.trace import Step

_KEPT_STEPS, _KEPT_BYTES = 1024, 4096
"""How many steps are kept for calls that repeat them, and how large their tables may be."""
_IDLE_SLEEPS = 4
"""Threads that have slept so often, with no other core left to wake them, are deadlocked."""


class _Site(NamedTuple):
    stack: Stack
    role: int
    size: int
    atomic: str
    argument: Argument | None
    """None in UB."""
    buffer: Allocation | None
    """The buffer in UB that its pointers come from, if they say so."""
    grant: ThreadGrant


class _Call(NamedTuple):
    stack: Stack
    threads: int


class Threads(VectorFunctions):
    """Each public method answers the messages of its name."""

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._call: _Call | None = None
        self._sites: list[_Site] = []
        self._steps: dict[object, Step] = {}
        self._thread, self._rules = running_thread(), ThreadRules()
        self._holds_lock = False
        self._history: History | None = None
        self._overreads: dict[int, Finding] = {}
        """By a site's number, the finding for its loads outside their buffer."""
        self._tainted: list[tuple[Load, Array]] = []
        """The offsets in UB that will depend on such a load when the running function ends."""

    @contextmanager
    def _running_threads(self) -> Iterator[None]:
        """Around a core's block. A fault that ends it in a SIMT function says in which thread."""
        self._sites.clear()
        self._overreads.clear()
        try:
            yield
        except Fault as fault:
            if self._call:
                fault.finding = self._by_thread(fault.finding)
            raise
        finally:
            if self._call:
                self._log.waiting[0] = 0
            self._call, self._log.saved = None, None
            self._lock_stores(False)

    def dynamic_ub(self, size: int) -> int:
        """The address that all `extern __ubuf__` arrays share."""
        vector_unit().has_bare_pointers = True
        if placed := ub.dynamic_array():
            return placed.start
        if (size := max(size, ub.dynamic_bytes.get())) < 0:
            message = "an extern __ubuf__ array needs a size from <<<>>> or a tiling, on the 950"
            raise Fault("unsupported", message)
        return place_array("UB", size, ub.DYNAMIC)

    def runtime_ub_bytes(self, size: int) -> int:
        if size >= 0:
            ub.dynamic_bytes.set(size)
        return max(ub.declared_bytes(), self._core.chip.ub_bytes - ub.MOST_CACHE)

    def begin_threads(self, threads: int, dynamic_bytes: int) -> int:
        """The address of `ThreadRules`, or 0 on a cube core, whose code leaves the call out."""
        core = self._core
        if core.kind != AIV:
            return 0
        if not core.options.arithmetic:
            refuse()
        launch.check_threads(threads)
        if dynamic_bytes >= 0:
            ub.dynamic_bytes.set(dynamic_bytes)
        ub.declared_bytes()
        if not self._rules.excused:
            self._rules = ThreadRules(check=core.options.check, excused=excused().tobytes())
        self._rules.traces = Journal in core.block_locals
        self._call, self._log.saved = _Call(core.stack(), threads), []
        self._tainted.clear()
        for site in self._sites:
            if not site.argument and not site.buffer:
                site.grant.start = site.grant.end = 0
        self._lock_stores(core.options.capture)
        return ctypes.addressof(self._rules)

    def thread_history(self, accesses: int, count: int) -> None:
        """Just before `end_threads`, in a block that keeps a journal."""
        from mcore.cpp.bridge.thread_history import ThreadHistory, TracedSite

        sites = [
            TracedSite(site.stack, "GM" if site.argument else "UB", site.size, _action(site))
            for site in self._sites
        ]
        traced = (TracedAccess * count).from_address(accesses)
        self._history = ThreadHistory(sites, traced, monotonic_ns())

    def end_threads(self, blocks: int, bound: int) -> None:
        core, call, records = self._core, self._call, self._log.saved
        assert call and records is not None
        self._call = self._log.saved = None
        if call.threads > bound:
            core.record(launch.past_bounds(call.threads, bound))
        by_site, lines_and_role = defaultdict[int, list[SavedRecord]](list), {}
        for record in records:
            above, number = divmod(record.site, 1 << ThreadLimit.ROLE_SHIFT)
            by_site[number].append(record)
            lines_and_role[number] = divmod(above, ThreadLimit.ROLES)
        made = [self._step(self._sites[n], *lines_and_role[n], each) for n, each in by_site.items()]
        in_gm = [(step.gm, address) for step, address in made if step.gm]
        for position, (region, address) in enumerate(in_gm, len(core.addresses)):
            if position in core.captured:
                core.captured[position].stored(region, address, core.gm)
        self._lock_stores(False)
        if (key := (call, blocks)) not in self._steps:
            self._steps[key] = steps.start(call.stack, call.threads, blocks)
        history, self._history = self._history, None
        # Other cores may run while the steps are emitted, but a trail needs the stores' order.
        ended = monotonic_ns()
        core.emit(self._steps[key])
        for step, address in made:
            if history:
                core.block_locals[Journal].history = history
            if step.gm:
                core.addresses.append(address)
            core.emit(step)
            if step.stores:
                core.stamps.append(ended if history else monotonic_ns())
        for load, offsets in self._tainted:
            origins = self._origins()
            origins.of("UB")[offsets] = origins.number(load)
            core.shadow.arrays["UB"][offsets] = 1
            core.shadow.changes += 1
            core.shadow.epoch += 1

    def _lock_stores(self, wanted: bool) -> None:
        """A rerun reads what the threads stored from GM, so other cores' threads must wait."""
        if wanted != self._holds_lock:
            lock, self._holds_lock = self._core.fabric.threads_lock, wanted
            lock.acquire() if wanted else lock.release()

    def _step(
        self, site: _Site, lines: int, role: int, records: list[SavedRecord]
    ) -> tuple[Step, int]:
        """The step for a site's accesses, and their lowest address."""
        record, lowest = records[0], min(record.offset for record in records)
        start = None if site.argument else lowest
        key = site.stack, lines, role, site.size, site.atomic, start, record.accesses, record.table
        if len(records) == 1 and key in self._steps:
            return self._steps[key], lowest
        element, table = self._element(site), record.columns(site.size)
        if len(records) > 1:
            runs = [Scattered(element, 1, r.offset, r.columns(site.size)).runs() for r in records]
            starts, lengths = map(np.concatenate, zip(*runs))
            starts, ends = union(starts, starts + lengths)
            table = [ends - starts, np.append(starts[1:], ends[-1]) - starts, np.ones_like(starts)]
        count = sum(record.accesses for record in records)
        region = Scattered(element, count, start or 0, table)
        step = steps.accesses(site.stack, region, role, site.atomic, lines)
        if len(records) == 1 and len(record.table) <= _KEPT_BYTES:
            if len(self._steps) >= _KEPT_STEPS:
                self._steps.clear()
            self._steps[key] = step
        return step, lowest

    def _element(self, site: _Site) -> Region:
        memory, owner = ("GM", None) if site.argument else ("UB", self._ub)
        return Region(memory, 0, (1,), None, np.dtype(f"u{site.size}"), owner=owner)

    def _single(self, site: _Site) -> Step:
        """The step of one access, for its findings."""
        return steps.accesses(site.stack, self._element(site), site.role, site.atomic)

    def thread_site(
        self, role: int, size: int, operation: str, dtype: str, target: GlobalAddress | int
    ) -> int:
        """The address of a `ThreadGrant` for the next site, in GM or in that window of UB."""
        core, argument, buffer = self._core, None, None
        if isinstance(target, GlobalAddress):
            argument = target.argument
        else:
            buffer = handed_out.get().in_window(target, "UB")
        atomic = f"{operation} {dtype}".strip()
        grant = ThreadGrant()
        self._sites.append(_Site(core.stack(), role, size, atomic, argument, buffer, grant))
        if argument is None:
            if atomic and size == 8:
                core.report("parameter", "atomics of 64 bits work only on GM")
            grant.shadow = start_of(core.shadow.bytes["UB"]) if core.options.check else 0
        else:
            grant.start, grant.end = argument.start, argument.end
            if unwritten := core.unwritten.for_loads.get(argument.start):
                if unwritten.chunks or not role & ThreadRole.STORE:
                    grant.unwritten_start, grant.unwritten_end = unwritten.lo, unwritten.hi
                if unwritten.chunks:
                    grant.workspace, ready = unwritten.chunks
                    grant.ready = start_of(core.gm) + ready
        return ctypes.addressof(grant)

    def _access(self, stack: Stack, action: str) -> steps.ThreadAccess:
        site = Site(stack, "V", action, "thread")
        return steps.ThreadAccess(site, self._thread.thread, self._thread.block)

    def _by_thread(self, finding: Finding) -> Finding:
        return replace(finding, detail=f"{finding.detail}\nin {self._access(NOWHERE, '')}".lstrip())

    def _located(self, finding: Finding, site: _Site) -> Finding:
        sites = finding.sites or (self._access(site.stack, _action(site)).site,)
        return self._by_thread(replace(finding, sites=sites))

    def _record(self, finding: Finding, site: _Site) -> None:
        self._core.record(self._located(finding, site))

    def _stack_at(self, address: int, depth: int) -> Stack:
        """The stack of a thread that waits, from the return addresses that C++ has kept."""
        assert self._call
        own = self._library.stack((ctypes.c_uint64 * depth).from_address(address)[:])
        return tuple(frame for frame in own + self._call.stack if frame not in NOWHERE) or NOWHERE

    # What C++ has seen wrong

    def thread_outside_gm(self, number: int, offset: int) -> int:
        """A load may go ahead. A store cannot be dropped, so the kernel must not go on to it."""
        site = self._sites[number]
        assert site.argument
        step = self._single(site)
        finding = bounds.past_argument(site.argument, offset, self._element(site), step)
        if site.argument is not UNSET:
            finding = replace(finding, help="compare the thread's index with the size first")
        if step.stores or site.argument is UNSET:
            raise Fault(finding.kind, finding.message, detail=finding.detail, help=finding.help)
        self._overread(number, finding, range(site.argument.end, offset + site.size))
        address_space().make_readable(self._windows[site.argument].bias + offset, site.size)
        return ctypes.addressof(site.grant)

    def thread_outside_ub(self, number: int, offset: int, stride: int) -> int:
        """The address of the site's grant, which now takes in the buffer that it has come to."""
        site, grant = self._sites[number], self._sites[number].grant
        access = ub.Access(offset, site.size, _action(site) != "read", stride)
        if site.buffer:
            allowed, finding, overread = ub.reach_from(site.buffer, access)
        else:
            reached = range(grant.start, grant.end)
            allowed, finding, overread = ub.reach(access, reached, self._exposed_buffers())
        if finding:
            self._overread(number, finding, overread)
        grant.start, grant.end = allowed.start, allowed.stop
        return ctypes.addressof(grant)

    def _overread(self, number: int, finding: Finding, offsets: range) -> None:
        """Record a finding. At a site's first load of `offsets`, C++ first sees if that matters."""
        site = self._sites[number]
        if not offsets or not self._core.options.check:
            self._record(finding, site)
        elif number in self._overreads:
            self._core.record(self._overreads[number])
        else:
            self._overreads[number] = self._located(finding, site)
            site.grant.overread_start, site.grant.overread_end = offsets.start, offsets.stop

    def overread_judged(self, number: int, changes_gm: bool, changes_ub: int) -> None:
        """`changes_ub` points to a flag for each byte of UB: whether the load changes it."""
        grant, finding = self._sites[number].grant, self._overreads[number]
        grant.overread_start = grant.overread_end = 0
        fate = "GM" if changes_gm else "GM or the scalar unit"
        message = f"{finding.message}, and its value reaches {fate}"
        error = replace(finding, message=message, severity="error")
        offsets = np.flatnonzero(np.frombuffer(ctypes.string_at(changes_ub, self._ub.end), bool))
        if changes_gm:
            self._overreads[number] = error
        elif len(offsets):
            self._tainted.append((Load(error.sites[0], error.detail, error), offsets))
        self._core.record(self._overreads[number])

    def _exposed_buffers(self) -> list[Allocation]:
        """Those into which the block has taken a pointer, or none if there are too many to list."""
        unit = vector_unit()
        listed = (
            unit.exposed[: unit.exposed_count] if unit.exposed_count < len(unit.exposed) else []
        )
        return [*self._tensors(listed).values()]

    def thread_misaligned(self, number: int, offset: int, size: int) -> None:
        finding = Finding(
            "misaligned",
            f"a thread's access of {size} bytes starts at an address that is no multiple of that",
            detail=self._bytes_at(self._sites[number], offset, size),
            help="round byte offsets up to the element's size",
        )
        self._record(finding, self._sites[number])

    def thread_meets_unwritten(self, number: int, offset: int) -> bool:
        site = self._sites[number]
        assert site.argument
        if finding := self._core.unwritten.element(site.argument.start, self._single(site), offset):
            message = finding.message.replace("a scalar is read from", "a thread reads")
            self._record(replace(finding, message=message), site)
        return bool(finding)

    def thread_reads_undefined(self, number: int, offset: int) -> None:
        site = self._sites[number]
        source = self._element(site).moved(offset, self._array_at(offset))
        self._record(bounds.undefined_data(self._core, source, self._single(site)), site)

    def thread_writes_local(self) -> None:
        raise Fault(
            "parameter",
            "a thread writes a local variable of the kernel that started it",
            help="threads reach only GM and UB; pass the variable by value, or keep it in UB",
        )

    def threads_race(
        self, earlier: int, thread: int, block: int, later: int, offset: int, equal: bool
    ) -> None:
        first, second = (
            self._access(site.stack, _action(site))
            for site in (self._sites[earlier], self._sites[later])
        )
        site, first = self._sites[later], first._replace(thread=thread, block=block)
        memory, place = "GM" if site.argument else "UB", self._bytes_at(site, offset, site.size)
        self._core.record(steps.race(first, second, memory, place, equal))

    def barrier_missed(
        self, calls: int, depth: int, absent: int, count: int, other_calls: int, other_depth: int
    ) -> None:
        waiting = self._access(self._stack_at(calls, depth), "wait")
        other = self._access(self._stack_at(other_calls, other_depth), "wait").site
        self._core.record(
            steps.missed_barrier(waiting, absent, count, other if other_depth else None)
        )

    def threads_wait(self, calls: int, depth: int, loads: int, count: int, idle: int) -> bool:
        """Sleep, since every thread that can run spins. Returns whether what they load changed."""
        core, watched = self._core, (WatchedLoad * count).from_address(loads) if count else ()
        seen = {(each.address, each.value.to_bytes(8, "little")[: each.bytes]) for each in watched}

        def changed() -> bool:
            return any(ctypes.string_at(address, len(value)) != value for address, value in seen)

        spun = core.fabric.patience * idle / _IDLE_SLEEPS
        self._lock_stores(False)
        try:
            woken = changed() or core.sleep(Spin(0, len(core.gm), changed, spun=spun))
        except Stuck:
            core.foreign_stack = self._stack_at(calls, depth)
            waiting = self._access(NOWHERE, "")
            raise Stuck(f"in {waiting}, polling for a value that nobody can still write") from None
        self._lock_stores(core.options.capture)
        return woken

    def _array_at(self, offset: int) -> Allocation | None:
        arrays = declared_arrays.get()["UB"]
        return next((each for each in arrays if each.start <= offset < each.end), None)

    def _bytes_at(self, site: _Site, offset: int, size: int) -> str:
        if site.argument:
            return where(offset, offset + size - 1, [site.argument[:3]])
        array = self._array_at(offset)
        offset -= array.start if array else 0
        return f"bytes {offset}..{offset + size - 1} of {array or 'UB'}"


def _action(site: _Site) -> str:
    return "atomic" if site.atomic else "write" if site.role & ThreadRole.STORE else "read"
