"""Making a tape: a core that runs a block without its arithmetic, and notes that down instead.

A tape is right for new data only if the block took nothing from data. The core holds it to that in
four ways, and each refuses what it does not know:

- Its `gm` and `buffers` cannot be used at all. Code that a tape accounts for uses `taped` instead.
- Each step that the block announces must be of a listed kind, and each piece of work on the tape.
- The arithmetic of each instruction must pass `purity.examine`, and nothing in it may change.
- Native code that goes round all this crashes, since GM is read-only and C++ has no view of UB.

A recording changes nothing in GM, so it can be given up at any point.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import blake2b
from types import FrameType
from typing import Any, NoReturn
from weakref import WeakSet

import numpy as np

from mcore.chip import PARTNER_BUFFERS, Chip
from mcore.core.core import Core, Fabric, Options
from mcore.core.instruction import Instruction, Issue
from mcore.core.issue import Plan
from mcore.core.memory import POISON, Argument, initial_byte
from mcore.core.spins import Spin
from mcore.core.tape import purity
from mcore.core.tape.entries import GROUP_BITS, MAX_STEERING_BYTES, Entry, Form, Group, Nature
from mcore.grid import Grid
from mcore.numerics.strided_copy import is_mover
from mcore.region import Array, Region
from mcore.trace import Kind, Step

_TAPED_KINDS = {Kind.WORK, Kind.SET, Kind.WAIT, Kind.BARRIER, Kind.DRAIN, Kind.FLUSH}
_TAPED_KINDS |= {Kind.CROSS_SET, Kind.CROSS_WAIT}
_KNOWN_FIELDS = {"pipe", "writes", "reads", "op", "flow", "cycles", "scalar", "clobbers"}
_KNOWN_FIELDS |= {"registers", "chained", "unit_flag", "opens_sum", "poisons", "steered"}
_KNOWN_FIELDS |= {"copies", "pointwise", "passes", "switches_mode"}
"""An instruction that sets any other field has a meaning that a tape would lose."""
_NEW_FIELDS = [name for name in Instruction._fields if name not in _KNOWN_FIELDS]


class Unrecordable(BaseException):
    """Unwinds a block that does something which a tape cannot repeat."""


class Recording:
    """What the blocks of one core, for one launch, add to."""

    def __init__(self, groups: Sequence[Group], signals: bool, most_steps: int) -> None:
        self.groups, self.signals, self.most_steps = groups, signals, most_steps
        self.refusal = ""
        """Why it has ended, in case the kernel catches `Unrecordable`."""
        self.blocks: list[list[Entry]] = []
        self.steering: set[int] = set()
        """The groups whose bytes the scalar unit has read."""
        self.steered_flows = False
        """Whether an instruction's undefined bytes would go where its data says."""
        self.forms: dict[object, Form] = {}
        self.digests: dict[Form, bytes] = {}
        """What each form does, in terms that last for as long as the process."""
        self._order = sorted(
            (g.start, number) for number, g in enumerate(groups) if g.end > g.start
        )

    def refuse(self, why: str) -> NoReturn:
        self.refusal = self.refusal or why
        raise Unrecordable(why)

    def group_of(self, lo: int, hi: int) -> int:
        if at := bisect_right(self._order, (lo, len(self.groups))):
            number = self._order[at - 1][1]
            if lo < hi <= self.groups[number].end:
                return number
        self.refuse("an access to GM outside the arguments")

    def place(self, lo: int, hi: int) -> int:
        number = self.group_of(lo, hi)
        return (number << GROUP_BITS) + lo - self.groups[number].origin

    def digest(self) -> bytes:
        digest = blake2b(digest_size=16)
        for block in self.blocks:
            digest.update(b"".join([self.digests[entry.form] for entry in block]))
            digest.update(array("q", [place for entry in block for place in entry.places]))
        return digest.digest()


def _forbidden(what: str) -> Any:
    return property(lambda core: core.end_recording(f"a look at {what}"), lambda core, value: None)


class RecordingCore(Core):
    """A core that records. It makes plans of its own, so it sees every view that they take."""

    gm, buffers = _forbidden("GM"), _forbidden("a buffer")
    recording: Recording

    def __init__(self, chip: Chip, kind: str, options: Options, gm: Any, fabric: Fabric) -> None:
        super().__init__(chip, kind, options, gm, _TapedFabric(self, fabric))
        self.taping = self._taping
        # An observer would keep C++ from folding its loads, and so change the trace.
        self._log_step = self._announce
        self._entries: list[Entry] = []
        self._work = 0
        """How many of the block's steps of work are on the tape."""
        self._variables: WeakSet[purity.Variables] = WeakSet()
        self.stale = False
        """Whether the arithmetic of some plan has changed, and so may have on earlier tapes."""

    def start(self, recording: Recording) -> None:
        self.recording = recording
        for each in self._variables:  # Playing a tape may have used them as scratch.
            each.remember()

    def begin(self, grid: Grid, actor: int, root: FrameType) -> None:
        super().begin(grid, actor, root)
        self._entries, self._work = [], 0

    def end(self) -> None:
        super().end()
        work = 0
        for step, count in Counter(self.steps).items():  # Those that C++ logged are not announced.
            work += count * (step.kind is Kind.WORK)
            if step.kind not in _TAPED_KINDS:
                self._require_load(step)
        if self.recording.refusal or self.findings or work != self._work:
            self.end_recording("a finding" if self.findings else "work that has no plan")
        self.recording.blocks.append([*self._resets(), *self._entries])

    def end_recording(self, why: str) -> NoReturn:
        self.recording.refuse(why)

    def consult(self, argument: Argument, steers: bool = True) -> None:
        self._consult(argument.start, argument.end, steers)

    def announcer(self, step: Step) -> Issue:
        def announce(args: Sequence[Any]) -> None:
            self.emit(step)
            self._work += step.kind is Kind.WORK

        return announce

    def preset(self, region: Region, values: Array) -> None:
        self._fill(region, values.copy())

    def add(self, key: object, make: Callable[[], Form], places: tuple[int, ...] = ()) -> None:
        """Tape a form that is no instruction. `key` says all that it does."""
        recording = self.recording
        if (form := recording.forms.get((self.kind, key))) is None:
            form = recording.forms[self.kind, key] = make()
            recording.digests[form] = repr(key).encode()
        self._entries.append(Entry(form, places))

    def _announce(self, step: Step) -> None:
        self.steps.append(step)
        if len(self.steps) > self.recording.most_steps:
            self.end_recording("more steps than the launch had")
        if step.kind not in _TAPED_KINDS:
            self._require_load(step)
            if step.gm and step.gm.size:
                self._consult(self.addresses[-1] + step.gm.lo, self.addresses[-1] + step.gm.hi)

    def _require_load(self, step: Step) -> None:
        if step.kind not in (Kind.CACHED, Kind.DIRECT) or step.writes or step.polls:
            self.end_recording(f"the scalar unit's {step.name}")

    def _consult(self, lo: int, hi: int, steers: bool = True) -> None:
        number = self.recording.group_of(lo, hi)
        start, end, written = self.recording.groups[number]
        if written or (steers and end - start > MAX_STEERING_BYTES):
            self.end_recording("a look at an argument that is large, or is written")
        if steers:
            self.recording.steering.add(number)

    def _fill(self, region: Region, values: Array) -> None:
        def make() -> Form:
            buffer = self.taped.buffers.reach(region.memory, region.hi)
            if region.strided:
                return Form(
                    Nature.FILL, partial(np.copyto, region.view(buffer), values), (region,), 1
                )
            everywhere = np.broadcast_to(values, region.shape)
            return Form(Nature.FILL, partial(region.store, buffer, everywhere), (region,), 1)

        self.add((region.memory, region.identity(), values.tobytes()), make)

    def _resets(self) -> list[Entry]:
        """What `begin` does to the bytes that this block uses."""
        ends: dict[str, int] = defaultdict(int)
        entries, self._entries = self._entries, []
        for form in dict.fromkeys(entry.form for entry in entries):
            for region in form.regions:
                ends[region.memory] = max(ends[region.memory], region.hi)
        ends.pop("GM", None)
        for memory, end in ends.items():
            byte = np.array(initial_byte(memory), np.uint8)
            self._fill(Region(memory, 0, [end], None, byte.dtype), byte)
        if "L0C" in ends:
            self.add("clear", lambda: Form(Nature.BOUND, self.l0c_sums.clear))
        resets, self._entries = self._entries, entries
        return resets

    def _taping(self, plan: Plan, issue: Issue) -> Issue:
        """`issue`, which computes nothing on this core, followed by its entries on the tape."""
        instruction, defaults = plan.instruction, Instruction._field_defaults
        if plan.faults or any(getattr(instruction, f) != defaults.get(f) for f in _NEW_FIELDS):
            self.end_recording(f"an unusual {plan.step.name}")
        if any(region.memory in PARTNER_BUFFERS for region in plan.regions):
            self.end_recording("a write to another core's buffer")
        try:
            examined = purity.examine(instruction.op, self.taped)
        except purity.Impure as error:
            self.end_recording(f"{plan.step.name}, whose arithmetic reaches {error}")
        in_gm = None if plan.gm is None else plan.regions[plan.gm]
        reads, digest = plan.regions[plan.outputs :], examined.digest + plan.step.tag
        settled = [] if instruction.opens_sum else [r for r in plan.regions if r.memory == "L0C"]
        if variables := examined.variables or None:
            self._variables.add(variables)

        def issue_taped(args: Sequence[Any]) -> None:
            recording = self.recording
            if variables is not None and variables.changed():
                self.stale = True
                self.end_recording(f"{plan.step.name}, whose arithmetic changes")
            if instruction.steered and self.options.check:
                recording.steered_flows = True
                if any(map(self.shadow.undefined, reads)):
                    self.end_recording(f"undefined bytes in {plan.step.name}")
            for region in settled:
                settle = partial(self.l0c_sums.settle, region.lo, region.hi)
                self.add(("settle", region.lo, region.hi), partial(Form, Nature.BOUND, settle))
            issue(args)
            operand = plan.cell[0].tobytes() if plan.cell else b""
            if (form := recording.forms.get((plan, operand))) is None:
                form = recording.forms[plan, operand] = _form(plan, examined.holds_views)
                recording.digests[form] = digest + operand
            if in_gm is None:
                self._entries.append(Entry(form))
            elif plan.clipped:
                self.end_recording("an access that runs off its argument")
            else:
                at = self.addresses[-1]
                self._entries.append(Entry(form, (recording.place(at + in_gm.lo, at + in_gm.hi),)))
            self._work += 1
            for region in plan.clobbers if instruction.poisons else ():
                self._fill(region, np.frombuffer(POISON * region.dtype.itemsize, region.dtype))

        return issue_taped


def _form(plan: Plan, holds_views: bool) -> Form:
    instruction, outputs, stack = plan.instruction, plan.outputs, plan.step.stack
    scalar = tuple(cell.copy() for cell in plan.cell)
    regions = tuple(r.moved(-r.lo, None) if r.memory == "GM" else r for r in plan.regions)
    if holds_views or not plan.in_place:
        lo = 0 if plan.gm is None else plan.regions[plan.gm].lo

        def execute(lowest: int = 0) -> None:
            plan.execute(plan.regions, lowest - lo, scalar)

        op: Callable[..., object] = execute
        if plan.in_place and plan.gm is None:
            buffers = plan.memories.buffers.bytes
            op = partial(instruction.op, *(r.view(buffers[r.memory]) for r in regions), *scalar)
        # An `op` that holds views may use its clobbers, or leave them as they are.
        kept = tuple(plan.clobbers) if holds_views else ()
        operands = *regions[:outputs], *kept, *regions[outputs:], *kept
        return Form(Nature.BOUND, op, operands, outputs + len(kept), stack=stack)
    nature = Nature.POINTWISE if instruction.pointwise is instruction.op else Nature.PURE
    if not all(region.strided and region.memory != "L0C" for region in regions):
        nature = Nature.PINNED
    elif is_mover(instruction.op) and len(regions) == 2 and not scalar:
        dst, src = regions
        nature = Nature.COPY if (dst.shape, dst.dtype) == (src.shape, src.dtype) else nature
    return Form(nature, instruction.op, regions, outputs, scalar, stack)


class _TapedFabric:
    """Tapes each signal, and also gives it: a cube core learns its Matmul's work from messages."""

    def __init__(self, core: RecordingCore, fabric: Fabric) -> None:
        self._core, self._fabric = core, fabric
        self.atomic_lock, self.patience = fabric.atomic_lock, 0
        self.threads_lock, self.inboxes = fabric.threads_lock, None

    def set_flag(self, actor: int, flag: int, mode: int) -> None:
        self._tape("set_flag", actor, flag, mode)
        self._fabric.set_flag(actor, flag, mode)

    def wait_flag(self, flag: int, rank: int = 0) -> bool:
        self._tape("wait_flag", flag)
        return self._fabric.wait_flag(flag, rank)

    def wait_any(self, flags: Sequence[int], rank: int) -> int | None:
        self._core.end_recording("a wait that is overtaken")

    def send(self, message: bytes) -> None:
        self._tape("send", b"")
        self._fabric.send(message)

    def receive(self, senders: Sequence[int]) -> tuple[int, bytes]:
        if not self._core.recording.signals:
            self._core.end_recording("a signal that the launch did not have")
        sender, message = self._fabric.receive(senders)
        self._tape("receive", (sender,))
        return sender, message

    def pause(self, spin: Spin) -> bool:
        self._core.end_recording("a poll")

    def _tape(self, method: str, *args: object) -> None:
        core, op = self._core, partial(getattr(self._fabric, method), *args)
        if not core.recording.signals:
            core.end_recording("a signal that the launch did not have")
        core.add((method, args), lambda: Form(Nature.SIGNAL, op, stack=core.stack()))
