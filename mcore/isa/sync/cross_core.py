"""Flags between cores, and the barrier that is made of them."""

from collections.abc import Callable
from operator import index as as_index
from sys import _getframe

from mcore.arch import Pipe
from mcore.core.backlog import Backlog, rank_of
from mcore.core.core import Core, running
from mcore.core.partners import take_in
from mcore.core.scalar_unit import accessor
from mcore.findings import Fault
from mcore.grid import AIC, AIV, PAIR_FLAGS, TO_CUBE, TO_VECTOR, USER_FLAGS
from mcore.isa.sync.flags import pipe_of
from mcore.isa.sync.through_gm import barrier_in_gm
from mcore.operands.enums import PipeID
from mcore.operands.fields import I32, U8, U16, Template, within
from mcore.operands.tensors import GlobalTensor, LocalTensor
from mcore.trace import Kind, Step

__all__ = ["cross_core_set_flag", "cross_core_wait_flag", "sync_all"]

_AICS, _TO_AIC, _TO_AIV, _AIVS = 11, 12, 13, 14
"""The flag ids that `sync_all` uses."""
_PAIR = 4


def _signals(core: Core, name: str, *steps: Step) -> Callable[[], None]:
    placed = [step.at(name, core.stack()) for step in steps]
    actions = [
        (step, step.kind == Kind.CROSS_SET, step.kind == Kind.CROSS_WAIT, rank_of(step.pipe))
        for step in placed
    ]
    fabric, shares = core.fabric, core.options.mixed and core.arch.shared_buffers
    posted = shares and fabric.inboxes and not core.options.rehearsal and fabric.inboxes.hi

    def run() -> None:
        for step, sets, waits, rank in actions:
            if core.backlog and (sets or waits) and core.backlog.signal(step):
                continue
            core.emit(step)
            if sets:
                fabric.set_flag(core.actor, step.flag, step.mode)
            elif waits:
                if core.before_wait:
                    core.before_wait(step)
                if not fabric.wait_flag(step.flag, rank):
                    core.end_recording("a wait that is overtaken")
                    core.backlog = Backlog(core, core.steps.pop())
                elif posted and posted[core.actor]:
                    take_in(core)

    return run


def _checked(flag: int, mode: int) -> int:
    core, bits = running.core, 4
    if mode == _PAIR and core.arch.pipe_waits:
        if not core.options.mixed:
            raise Fault("parameter", "mode 4 is for mixed kernels only")
        bits += core.kind == AIC
    else:
        within("mode_id", mode, 0, 2)
    if (kept := flag % (1 << bits)) != flag:
        message = f"flag_id is {flag}, which does not fit {bits} bits and becomes {kept}"
        core.report("parameter", message)
    return kept


def _left_out(core: Core, pipe: Pipe) -> bool:
    """The 950's library leaves out a call whose pipe this kind of core does not have."""
    return core.arch.pipe_waits and core.options.mixed and pipe not in core.pipes


def _set_pair(core: Core, flag: int, pipe_id: PipeID, sub: int) -> Callable[[], None]:
    """A cube core's ids from 16 on stand for its second vector core. `sub` is a vector core's."""
    if _left_out(core, pipe := pipe_of(pipe_id)):
        return lambda: None
    mode = TO_VECTOR + flag // USER_FLAGS if core.kind == AIC else TO_CUBE
    counter = PAIR_FLAGS + flag % USER_FLAGS + sub * USER_FLAGS
    return _signals(
        core, "cross_core_set_flag", Step(Kind.CROSS_SET, pipe, flag=counter, mode=mode)
    )


def _set(core: Core, flag: int, mode: int, pipe_id: PipeID) -> Callable[[], None]:
    if _left_out(core, pipe := pipe_of(pipe_id)):
        return lambda: None
    if pipe == Pipe.S:
        raise Fault("parameter", "a cross-core flag cannot be set from PIPE_S")
    if (mode == 1 and core.kind == AIC) or (mode == 2 and not core.options.mixed):
        raise Fault(
            "parameter",
            f"mode {mode} is for " + ("vector cores" if mode == 1 else "mixed kernels") + " only",
        )
    return _signals(core, "cross_core_set_flag", Step(Kind.CROSS_SET, pipe, flag=flag, mode=mode))


def _wait(core: Core, flag: int, pipe_id: PipeID) -> Callable[[], None]:
    pipe = pipe_of(pipe_id) if core.arch.pipe_waits else Pipe.S
    if _left_out(core, pipe):
        return lambda: None
    return _signals(core, "cross_core_wait_flag", Step(Kind.CROSS_WAIT, pipe, flag=flag))


def cross_core_set_flag(flag_id: U16, mode_id: Template[U8], pipe: Template[PipeID]) -> None:
    """Signal other cores once `pipe` has finished its earlier work. Other pipes are not covered.

    Mode 0 joins all cores of this kind, mode 1 the two vector cores of a block, and mode 2 a cube
    core with its vector cores. Each id has a counter that holds at most 15. The 950's mode 4 joins
    a cube core with one vector core, and has counters of its own. There the cube core adds 16 to
    the id for its second vector core.
    """
    flag = _checked(as_index(flag_id), mode := as_index(mode_id))
    core = running.core
    if mode == _PAIR:
        sub = core.index % core.grid.vectors_per_block if core.kind == AIV else 0
        accessor(core, _getframe(1), _set_pair, flag, pipe, sub)()
        return
    if mode == 1 and core.kind == AIV and not core.options.mixed:
        core.report(
            "parameter",
            "mode 1 joins the vector cores of a block, and this kernel's blocks have only one",
            help="use mode 0, or the kernel type MIX_AIC_1_2",
            severity="warning",
        )
    accessor(core, _getframe(1), _set, flag, mode, pipe)()


def cross_core_wait_flag(
    flag_id: U16, mode_id: Template[U8] = 0, pipe: Template[PipeID] = PipeID.PIPE_S
) -> None:
    """Wait until the flag's counter is above zero, then take one from it.

    The 910B holds back all later instructions, and the 950 only those of `pipe`.
    """
    flag = _checked(as_index(flag_id), mode := as_index(mode_id))
    accessor(running.core, _getframe(1), _wait, flag + PAIR_FLAGS * (mode == _PAIR), pipe)()


def _barrier(core: Core, is_aiv_only: bool) -> Callable[[], None]:
    pipe = Pipe.MTE3 if core.kind == AIV else Pipe.FIX

    def sets(flag: int, mode: int) -> Step:
        return Step(Kind.CROSS_SET, pipe, flag=flag, mode=mode)

    def waits(flag: int) -> Step:
        return Step(Kind.CROSS_WAIT, flag=flag)

    if is_aiv_only:
        if core.kind == AIC and core.arch.pipe_waits:
            return lambda: None
        steps = [sets(_AIVS, 0), waits(_AIVS)]
    elif core.kind == AIV:
        steps = [sets(_TO_AIC, 2), waits(_TO_AIV)]
    else:
        steps = [waits(_TO_AIC), sets(_AICS, 0), waits(_AICS), sets(_TO_AIV, 2)]
    return _signals(core, "sync_all", Step(Kind.DRAIN), *steps)


def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: I32 = 0,
    is_aiv_only: Template[bool] = True,
) -> None:
    """Finish all earlier work, and wait until every vector core has called this as often.

    With `is_aiv_only` false the cube cores of a mixed kernel take part too. Given zeroed workspaces
    of 32 bytes for each core, the first `used_cores` vector cores meet through GM instead.
    """
    core = running.core
    if not isinstance(gm_workspace, GlobalTensor):
        only_vectors = is_aiv_only if gm_workspace is None else gm_workspace
        accessor(core, _getframe(1), _barrier, bool(only_vectors))()
    elif core.kind == AIV:
        barrier_in_gm(gm_workspace, ub_workspace, used_cores, is_aiv_only)
