"""The state of one core while it runs a block."""

import sys
from array import array
from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import CO_GENERATOR
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from mcore.arch import Pipe
from mcore.check.shadow import Shadow
from mcore.chip import Chip
from mcore.core.capture import Comparison
from mcore.core.dry_run import refuse
from mcore.core.known import KnownData
from mcore.core.l0c_sums import OpenSums
from mcore.core.memory import MEMORIES, PARTNERS, Argument, Buffers, Memories
from mcore.core.registers import RESET, forget_states
from mcore.core.spins import Mark, Spin, SpinWatch
from mcore.core.stack import WRAPPER_FILE, kernel_stack, outwards
from mcore.core.undo import UndoLog
from mcore.core.unwritten import UnwrittenGm
from mcore.findings import Finding, Site, Stack
from mcore.grid import AIV, Grid
from mcore.region import Array, Region
from mcore.trace import Reservation, Rules, Step, Trace

if TYPE_CHECKING:
    from mcore.core.backlog import Backlog
    from mcore.core.instruction import Issue
    from mcore.core.issue import Plan

_MAX_CALLERS = 64
_MANY_PLANS = 20_000
_SPARE_PLANS = 600
"""A core keeps this many plans, and four times what one launch has made. Past `_MANY_PLANS`, it
keeps twice that. Each takes about 3 KB, of which the launch's trace needs a third."""

Observer = Callable[[Step], None]
Guard = tuple[Callable[[], object], object]
"""A plan's guard: a function that reads some data, and the value for which the plan holds."""


class Options(NamedTuple):
    """The settings of a launch that change how a core runs."""

    check: bool = True
    auto_sync: bool = True
    in_order: bool | None = False
    """Whether the compiler orders everything in a core. If None, a `LocalTensorAuto` says so."""
    mixed: bool = False
    """Whether the launch has both cube and vector cores."""
    cube_only: bool = False
    """Whether cube cores run their own Matmul objects, rather than serve those of vector cores."""
    portable: bool = False
    """Whether to warn of code that pyasc would refuse or run differently."""
    capture: bool = False
    """Whether chosen GM writes make digests of their data."""
    scheduled: bool = False
    """Whether the cores run one at a time, under a seeded schedule."""
    probed: bool = False
    """Whether chosen stores are withheld, to tell polls from loads that race."""
    grants: bool = True
    """Whether C++ code may make scalar accesses by itself, and only log them."""
    rehearsal: str = ""
    """The kind of the core that runs alone, only to show whether the kernel registers a Matmul."""
    arithmetic: bool = True
    """Whether instructions compute and move data, besides being announced."""
    journal: bool = False
    """Whether chosen blocks keep a journal, to tell where a value came from."""
    trap_nan: bool = False
    """Whether an instruction that turns finite values into NaN or infinity is an error."""


class Fabric(Protocol):
    """What connects a core to the others."""

    atomic_lock: Any
    threads_lock: Any
    inboxes: Any
    patience: int
    """How many GM accesses a core may spin for, while no other can run, before a deadlock."""

    def set_flag(self, actor: int, flag: int, mode: int) -> None:
        """Set a cross-core flag."""

    def wait_flag(self, flag: int, rank: int = 0) -> bool:
        """Wait for a cross-core flag. If no core can run, those of the lowest `rank` above 0 give
        up, with False.
        """

    def wait_any(self, flags: Sequence[int], rank: int) -> int | None:
        """`wait_flag` for the first flag, or once no core can run, for any. Returns the flag."""

    def send(self, message: bytes) -> None:
        """From a vector core, leave a message for its cube core."""

    def receive(self, senders: Sequence[int]) -> tuple[int, bytes]:
        """Wait for the oldest message of any of these actors."""

    def pause(self, spin: Spin) -> bool:
        """Sleep until `spin.changed()`, or return False once no other core can bring that about."""


class Core:
    """A cube or vector core. It outlives launches, and so do the plans that it has made."""

    def __init__(self, chip: Chip, kind: str, options: Options, gm: Any, fabric: Fabric) -> None:
        self.chip = chip
        self.arch = chip.arch
        self.kind = kind
        self.options = options
        self.gm = gm
        self.fabric = fabric
        self.rules = Rules(
            chip.arch, options.auto_sync and kind == AIV, bool(options.in_order), options.check
        )
        self.memories = MEMORIES[kind] + (PARTNERS[kind] if options.mixed else ())
        self.pipes = {Pipe.S, Pipe.MTE2} | (
            {Pipe.V, Pipe.MTE3} if kind == AIV else {Pipe.MTE1, Pipe.M, Pipe.FIX}
        )
        if ("L1", "GM") in chip.arch.copy_pipes:
            self.pipes.add(Pipe.MTE3)
        self.shadow = Shadow()
        self.taped = Memories(gm, Buffers(chip, self.shadow if options.check else None))
        """`gm` and `buffers`, for code whose use of them a tape accounts for.

        Any other code uses those two, which ends a recording. See `tape/recording.py`.
        """
        self.buffers = self.taped.buffers
        self.taping: Callable[[Plan, Issue], Issue] | None = None
        """On a core that records, and so computes nothing: what each new plan is passed through."""
        self.unwritten = UnwrittenGm(gm, fabric, options.check)
        self.registers = RESET
        self.l0c_sums = OpenSums()
        self.spins = SpinWatch(self)
        self.undo = UndoLog()
        self.known = KnownData(self)

        # What the block has done so far. Plans hold on to these, so they are cleared in place.
        self.steps: list[Step] = []
        self._log_step: Callable[[Step], None] = self.steps.append
        self.emit = self._log_step
        """Announces a step, just before it is carried out. See `observe`."""
        self.observers: list[Observer] = []
        self.addresses = array("q")
        """The GM address of each step that has one, logged before the step is announced."""
        self.stamps = array("q")
        """The host's clock just before each GM write, and just after each library wait."""
        self.offsets = array("q")
        """The UB address of each SCALAR step, which is logged before the step is announced."""
        self.reservations: list[Reservation] = []
        self.posted = bytearray()
        """A digest of the data of each write to the cube core's L1, in case two of those race."""
        self.folded = 0
        """How many scalar accesses have been folded, and so have no step of their own."""

        self.interned: dict[Any, Any] = {}
        """Objects that plans refer to, such as allocations, by value."""
        self.new_sites: set[Stack] = set()
        """Where it has called instructions from, since the host last asked."""
        self.planned = 0
        """How many plans the core holds."""
        self._planned_before = self._most_planned = 0
        self.plans: dict[Any, Any] = {}
        """The plans of the function that is running, under its present callers."""
        self._contexts: dict[Any, Any] = {}
        """The root of the tree of all plans, which has a level for each call in a stack."""
        self._callers: dict[FrameType, dict[Any, Any]] = {}
        self.frame: FrameType | None = None
        self.root: FrameType | None = None
        """The worker's frame that called the kernel. Stacks end there."""
        self.foreign_stack: Stack | None = None
        """Where the kernel is, if it is not written in Python."""
        self.grid = Grid(1, 0, 1)
        self.actor = self.index = 0
        self.findings: dict[object, list[Any]] = {}
        """By `Finding.identity`: the first such finding, and its count."""
        self.block_locals: dict[object, Any] = {}
        """The value of each `BlockLocal` that this block has used."""
        self.made_auto = False
        """Whether this block has made a `LocalTensorAuto`."""
        self.at_end: list[Callable[[], None]] = []
        self.before_wait: Callable[[Step | None], None] | None = None
        """Called before the kernel waits for other cores, with the step if it waits for a flag."""
        self.backlog: Backlog | None = None
        """The steps behind a stalled pipe that the kernel has run past, if there are any."""
        self.on_finding: Callable[[], None] | None = None
        self.captured: dict[int, Comparison] = {}
        """With `Options.capture`: the chosen GM writes, by position in `addresses`."""
        self.contested: tuple[Sequence[int], Sequence[int]] = (), ()
        """The starts and ends of the cache lines of GM on which no access may be folded."""
        self.collected: list[Finding] | None = None
        """While a planner runs: its findings, which every issue of the plan records again."""
        self.guards: list[Guard] = []
        """While a planner runs: a guard for each piece of data that it has looked at."""

    def begin(self, grid: Grid, actor: int, root: FrameType) -> None:
        """Reset the core for a block whose kernel will be called from `root`."""
        if actor <= self.actor:  # The blocks of one launch come in order.
            self._trim_plans()
        self._callers.clear()
        self.grid, self.actor, self.root = grid, actor, root
        self.index = actor - grid.cubes if self.kind == AIV else actor
        self.frame = self.foreign_stack = self.collected = self.before_wait = None
        self.backlog, self.on_finding, self.made_auto, self.folded = None, None, False, 0
        self.registers = RESET
        self.findings, self.block_locals, self.at_end, self.reservations = {}, {}, [], []
        self.l0c_sums.clear()
        self.posted.clear()
        self.spins.reset()
        self.observers, self.emit = [], self._log_step
        self.forget_since(Mark())
        self.shadow.origins = None
        self.taped.buffers.reset()

    def _trim_plans(self) -> None:
        most = self._most_planned = max(self._most_planned, self.planned - self._planned_before)
        if self.planned > min(_SPARE_PLANS + 4 * most, max(_MANY_PLANS, 2 * most)):
            self.planned = self._most_planned = 0
            self._contexts.clear()
            self.interned.clear()
            forget_states()
        self._planned_before = self.planned

    def end(self) -> None:
        """Run what the chip's library runs after the kernel's last statement."""
        while self.at_end:
            self.at_end.pop()()

    def end_recording(self, why: str) -> None:
        """The block is about to do something that a tape could not repeat."""

    def consult(self, argument: Argument, steers: bool = True) -> None:
        """The block is about to read an argument with no step. If that `steers` it, it may branch
        on the bytes. Otherwise it only asks whether they change.
        """

    def catch_up(self, what: str, memory: str = "") -> None:
        """`what` has no step, and needs the held steps on a memory, or all, to be carried out."""
        if self.backlog:
            self.backlog.catch_up(what, memory)

    def announcer(self, step: Step) -> "Issue":
        """What issues a step that has no arithmetic."""
        return lambda args: self.emit(step)

    def preset(self, region: Region, values: Array) -> None:
        """Store constants in a private memory, with no step."""
        self.catch_up("a write to a register", region.memory)
        region.view(self.buffers.reach(region.memory, region.hi))[...] = values

    def observe(self, observer: Observer) -> None:
        """Call `observer` with each announced step, until `unobserve` or the block's end."""
        self.observers = [*self.observers, observer]
        self.emit = self._emit_observed

    def unobserve(self, observer: Observer) -> None:
        self.observers = [each for each in self.observers if each != observer]
        if not self.observers:
            self.emit = self._log_step

    def _emit_observed(self, step: Step) -> None:
        self._log_step(step)
        for observer in self.observers:
            observer(step)

    def mark(self) -> Mark:
        return Mark(len(self.steps), len(self.addresses), len(self.offsets), len(self.stamps))

    def forget_since(self, mark: Mark) -> None:
        del self.steps[mark.steps :], self.addresses[mark.addresses :]
        del self.offsets[mark.offsets :], self.stamps[mark.stamps :]

    def sleep(self, spin: Spin) -> bool:
        """Let other cores run. Returns whether one of them changed what this one loads."""
        if not self.options.arithmetic:
            refuse()
        self.catch_up("a loop that polls")
        if self.before_wait:
            self.before_wait(None)
        return self.fabric.pause(spin)

    def trace(self, complete: bool) -> Trace:
        steps, offsets = tuple(self.steps), self.offsets.tobytes()
        return Trace(self.rules, steps, offsets, complete, self.reservations)

    def enter(self, frame: FrameType) -> None:
        """Switch to the plans of `frame`.

        `self.frame` is an inline cache: a frame's callers cannot change while it runs, so the plans
        found here serve all its calls.
        """
        self.frame = frame
        plans = self._context(frame)
        self.plans = plans.setdefault(self.foreign_stack, {}) if self.foreign_stack else plans

    def _context(self, frame: FrameType) -> dict[Any, Any]:
        """The plans of `frame`. They nest in its caller's, so only new callers are looked at."""
        caller, code = frame.f_back, frame.f_code
        if caller is not None and caller.f_code.co_filename == WRAPPER_FILE:
            caller = caller.f_back
        outer: dict[Any, Any] | None
        if caller is self.root or caller is None:
            outer, site = self._contexts, (id(code), -1)
        else:
            site, outer = (id(code), caller.f_lasti), self._callers.get(caller)
            if outer is None:
                if len(self._callers) > _MAX_CALLERS:
                    self._callers.clear()
                outer = self._context(caller)
                # A generator may be resumed from somewhere else.
                if not caller.f_code.co_flags & CO_GENERATOR:
                    self._callers[caller] = outer
        # Keeping the code object keeps its id from being reused.
        plans: dict[Any, Any] = outer.get(site) or outer.setdefault(site, {"code": code})
        return plans

    def stack(self) -> Stack:
        """Where the kernel is now."""
        return self.foreign_stack or kernel_stack(outwards(sys._getframe(1), self.root))

    def stack_at(self, frame: FrameType) -> Stack:
        """The same as `stack`, quickly, given the frame that called into the language."""
        if frame is not self.frame:
            self.enter(frame)
        stack: Stack | None = self.plans.get(frame.f_lasti)
        if stack is None:
            stack = self.plans[frame.f_lasti] = self.stack()
        return stack

    def report(self, kind: str, message: str, **fields: Any) -> None:
        """Record a finding at the kernel's present line, unless `sites` says otherwise."""
        self.record(Finding(kind, message, **fields))

    def record(self, finding: Finding) -> None:
        if not (self.options.check or finding.fatal):
            return
        if self.collected is not None:
            self.collected.append(finding)
            return
        if not finding.sites:
            finding = replace(finding, sites=(Site(self.stack()),))
        self.findings.setdefault(finding.identity(), [finding, 0])[1] += 1
        if self.on_finding:
            self.on_finding()


class _NoCore:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise RuntimeError("this works only inside a kernel; launch one with kernel[blocks](...)")


class _Running:
    """The core that this process is emulating."""

    __slots__ = ("active", "core")

    def __init__(self) -> None:
        self.core: Core = _NoCore()  # type: ignore[assignment]
        self.active = False

    def __depends_on__(self) -> tuple[object, ...]:
        """A kernel that names this object does not make its worker stale."""
        return ()


running = _Running()
