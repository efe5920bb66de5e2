"""The steps that wait behind a cross-core wait which stalls only one pipe, as the 950's do.

Instructions execute in program order, so a core normally stops at such a wait. Only if no core can
run is it let past. The wait and all that depends on it are then *held*, while the other pipes go
on. Held steps are announced and carried out once the flag has come. Each pipe keeps its order, and
each wait follows its set, so the checker and the timing model take the trace as any other.

Two things cannot be put in that order: native code, which has run when Python hears of it, and an
access by the scalar unit, which would then seem to precede the held work. They *spoil* the held
waits. The core still goes on, since a spoilt wait that never ends is a deadlock all the same. One
that does end is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from mcore.arch import Pipe
from mcore.check.pairing import Flag, flag_of
from mcore.core.instruction import Issue
from mcore.core.partners import take_in
from mcore.core.spins import OVERTAKEN_BY, Mark, Stuck
from mcore.grid import name_flag
from mcore.trace import Kind, Step

if TYPE_CHECKING:
    from mcore.core.core import Core
    from mcore.core.issue import Plan

_ORDERING = Kind.SET, Kind.WAIT, Kind.BARRIER
_MOST_HELD = 1 << 16
"""Beyond this many steps the scalar unit stalls too, as it does at a full queue."""


class Rank(IntEnum):
    """When no core can run, those of the lowest rank are let past their waits."""

    NEVER = 0
    HOLDING = 1
    VECTOR = 2
    """V is stalled, whose next step is often native code."""
    SPOILING = 3


def rank_of(pipe: Pipe) -> Rank:
    """That of a wait on the pipe."""
    return Rank.NEVER if pipe is Pipe.S else Rank.VECTOR if pipe is Pipe.V else Rank.HOLDING


class _Held(NamedTuple):
    step: Step
    run: Callable[[], object]


def _pipe_of(step: Step) -> Pipe:
    return step.target if step.kind is Kind.WAIT else step.pipe


def _overlap(first: Step, second: Step) -> bool:
    theirs = [region for region in second.reads + second.writes if region.memory == "L0C"]
    return any(
        a.overlap(b) for a in first.reads + first.writes if a.memory == "L0C" for b in theirs
    )


class Backlog:
    """`core.backlog`, for as long as it holds a step."""

    def __init__(self, core: Core, wait: Step) -> None:
        self._core, self._passing = core, False
        self._spoilt: dict[int, str] = {}
        """By flag, what has spoilt each wait."""
        self._before_spoilt: tuple[Mark, dict[object, list[Any]]] | None = None
        """The lengths of the core's logs, and its findings. What follows those is not sound."""
        self._clear()
        self._hold(self._entry(wait))
        core.observe(self._on_step)
        core.at_end.append(self._finish)

    def _clear(self) -> None:
        self._held: list[_Held] = []
        self._heads: list[Step] = []
        """The held cross-core waits that lack only their flags."""
        self._others: set[Step] = set()
        """The held steps that are no cross-core waits."""
        self._pipes: set[Pipe] = set()
        self._flags: set[Flag | int] = set()
        """Those of held sets between pipes, and of held cross-core waits."""

    def _behind(self, step: Step) -> bool:
        """Whether the chip starts `step` only after a held one."""
        if step.kind is Kind.DRAIN or _pipe_of(step) in self._pipes:
            return bool(self._held)
        if step.kind is Kind.WAIT:
            return flag_of(step) in self._flags
        if step.kind is Kind.CROSS_WAIT:
            return step.flag in self._flags
        if step.kind is Kind.SCALAR and self._core.rules.auto_sync:
            at, others = self._core.offsets[-1], self._others
            used = (r for s in others for r in s.writes + (s.reads if step.writes else ()))
            return any(r.memory == "UB" and r.lo <= at < r.hi for r in used)
        return bool(step.unit_flag) and any(s.unit_flag and _overlap(s, step) for s in self._others)

    def _hold(self, entry: _Held) -> None:
        step = entry.step
        if step.kind is not Kind.CROSS_WAIT:
            self._others.add(step)
        elif not self._behind(step):
            self._heads.append(step)
        if step.kind in (Kind.SET, Kind.CROSS_WAIT):
            self._flags.add(flag_of(step) if step.kind is Kind.SET else step.flag)
        self._pipes.add(_pipe_of(step))
        self._held.append(entry)

    def _pass(self, run: Callable[[], object]) -> None:
        """Carry out a step whose turn has come."""
        passing, self._passing = self._passing, True
        try:
            run()
        finally:
            self._passing = passing

    def _entry(self, signal: Step) -> _Held:
        core = self._core

        def run() -> None:
            core.emit(signal)
            if signal.kind is Kind.CROSS_SET:
                core.fabric.set_flag(core.actor, signal.flag, signal.mode)
            else:
                take_in(core)

        return _Held(signal, run)

    def signal(self, step: Step) -> bool:
        """Set a cross-core flag, or wait for one. False leaves that to the caller."""
        if step.pipe is Pipe.S:
            self._before_scalar(step)
        if not self._held:
            return False
        entry = self._entry(step)
        if self._behind(step):
            self._defer(entry)
            return True
        if step.kind is Kind.CROSS_SET:
            self._pass(entry.run)
        else:
            self._hold(entry)
            self._wait(Rank.NEVER, lambda: Pipe.S in self._pipes)
        # Other cores may now end the waits, and the less is held, the less can spoil them.
        self._wait(max((rank_of(head.pipe) for head in self._heads), default=Rank.NEVER))
        return True

    def issue(self, plan: Plan, issue: Issue, args: Sequence[Any]) -> None:
        """Issue an instruction, or keep it with all of the core's state that it will look at."""
        core = self._core
        if not self._behind(plan.step):
            if self._others and (core.rules.in_order or core.made_auto):
                self.catch_up("an instruction that the compiler orders")
            return issue(args)
        args, allocations = [*args], plan.allocations
        if plan.gm is not None:
            args[plan.gm_at] = copy(args[plan.gm_at])
        at_issue = core.registers, core.stack(), [each.free for each in allocations]

        def run() -> None:
            now = core.registers, core.foreign_stack, [each.free for each in allocations]
            restore(*at_issue)
            issue(args)
            restore(*now)

        def restore(registers: Any, stack: Any, free: list[bool]) -> None:
            core.registers, core.foreign_stack = registers, stack
            for allocation, was_free in zip(allocations, free):
                allocation.free = was_free

        core.registers = plan.instruction.registers or core.registers
        self._defer(_Held(plan.step, run))

    def _defer(self, entry: _Held) -> None:
        self._hold(entry)
        self._wait(Rank.NEVER, lambda: len(self._held) > _MOST_HELD)

    def _on_step(self, step: Step) -> None:
        """Takes each step that is announced without `signal` or `issue`."""
        if self._passing:
            return
        core, kind, pipe = self._core, step.kind, _pipe_of(step)
        if kind in _ORDERING and pipe is not Pipe.S and not step.unit_flag:
            if self._behind(step):
                core.steps.pop()
                self._defer(_Held(step, lambda: core.steps.append(step)))
            return
        if kind is Kind.WORK and pipe is not Pipe.S:
            if self._behind(step):
                self._spoil("a vector function")
                self._hold(_Held(step, lambda: None))
            return
        if step.stores and self._others:
            return self._spoil("a scalar store")
        # Held steps may be announced before this one.
        core.steps.pop()
        address = core.addresses.pop() if step.gm is not None else None
        if kind in (Kind.CROSS_SET, Kind.CROSS_WAIT) or step.unit_flag:
            self.catch_up(step.name)
        elif pipe is Pipe.S and kind is not Kind.SET:
            self._before_scalar(step)
        core.steps.append(step)
        if address is not None:
            core.addresses.append(address)

    def _before_scalar(self, step: Step) -> None:
        self._wait(Rank.NEVER, lambda: self._behind(step))
        if not self._before_spoilt:
            self._wait(Rank.SPOILING, lambda: bool(self._others))
        if self._others:
            self._spoil("the scalar unit")

    def _spoil(self, what: str) -> None:
        core = self._core
        if not self._before_spoilt:
            self._before_spoilt = core.mark(), dict(core.findings)
        for head in self._heads:
            self._spoilt.setdefault(head.flag, f"{what} at {core.stack()[0]}")

    def catch_up(self, what: str, memory: str = "") -> None:
        """Wait for all held steps, or for those on one memory, on behalf of `what`."""

        def pending() -> bool:
            regions = (region for step in self._others for region in step.reads + step.writes)
            return not memory or any(region.memory == memory for region in regions)

        if not self._passing:
            self._wait(Rank.NEVER, pending, f"{what} at {self._core.stack()[0]}")

    def _finish(self) -> None:
        self._wait(Rank.NEVER)

    def _wait(self, rank: Rank, needed: Callable[[], bool] = lambda: True, doubt: str = "") -> None:
        """Carry out held steps as their flags come, until not `needed`, or the core is let past."""
        core = self._core
        while self._held and needed():
            heads = self._heads
            if core.before_wait:
                core.before_wait(None)
            try:
                flag = core.fabric.wait_any([head.flag for head in heads], rank)
            except Stuck:
                # The scalar unit's own wait is what stops the core, if it has one.
                wait = heads[-1] if heads[-1].pipe is Pipe.S else heads[0]
                raise self._stuck(wait, doubt) from None
            if flag is None:
                return
            ended = next(head for head in heads if head.flag == flag)
            if flag in self._spoilt:
                raise self._stuck(ended, self._spoilt[flag])
            self._advance(ended)

    def _advance(self, ended: Step | None) -> None:
        """Carry out a wait whose flag has come, and each step that only it has held up."""
        core, held = self._core, self._held
        self._clear()
        for entry in held:
            step = entry.step
            if self._behind(step) or (step.kind is Kind.CROSS_WAIT and step is not ended):
                self._hold(entry)
                continue
            if step is ended:
                ended = None
            self._pass(entry.run)
        if not self._held:
            core.backlog = None
            core.unobserve(self._on_step)

    def _stuck(self, wait: Step, doubt: str) -> Stuck:
        core = self._core
        if self._before_spoilt:
            mark, core.findings = self._before_spoilt
            core.forget_since(mark)
        self._clear()
        core.backlog, core.foreign_stack = None, wait.stack
        core.unobserve(self._on_step)
        core.steps.append(wait)
        remark = doubt and f", {OVERTAKEN_BY} {doubt},"
        return Stuck(f"waiting for {name_flag(wait.flag)}{remark}")


def holdable(core: Core, plan: Plan, issue: Issue) -> Issue:
    """`issue`, for a core whose pipes can stall by themselves."""

    def issue_or_hold(args: Sequence[Any]) -> None:
        if core.backlog:
            core.backlog.issue(plan, issue, args)
        else:
            issue(args)

    return issue_or_hold
