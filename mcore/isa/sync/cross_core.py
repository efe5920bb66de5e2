"""Synchronisation between cores."""

from collections.abc import Callable
from operator import index as as_index
from sys import _getframe

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.backlog import Backlog, rank_of
from mcore.core.core import Core, running
from mcore.core.instruction import Instruction, Issue
from mcore.core.issue import plan
from mcore.core.partners import take_in
from mcore.core.scalar_unit import accessor, gm_element, spinner
from mcore.findings import Fault
from mcore.grid import AIC, AIV, PAIR_FLAGS, TO_CUBE, TO_VECTOR, USER_FLAGS
from mcore.isa.library import destroying, no_data
from mcore.isa.rules import located
from mcore.isa.sync.flags import pipe_barrier, pipe_of
from mcore.numerics.formats import int32, uint8
from mcore.operands.enums import PipeID
from mcore.operands.fields import I32, U8, U16, Template, within
from mcore.operands.spans import Span
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor, as_element
from mcore.trace import Kind, Step

__all__ = [
    "cross_core_set_flag",
    "cross_core_wait_flag",
    "ib_set",
    "ib_wait",
    "init_determine_compute_workspace",
    "notify_next_block",
    "sync_all",
    "wait_pre_block",
]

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
        cores = as_index(used_cores) or _cores(is_aiv_only)
        pipe_barrier(PipeID.PIPE_ALL)
        if ub_workspace is None or ub_workspace.key.nbytes < cores * BLOCK:
            core.report(
                "out-of-bounds", f"ub_workspace needs {BLOCK} bytes for each of {cores} cores"
            )
        else:
            _overwrite("sync_all", ub_workspace, cores)
        if core.index >= cores:
            return
        own = _slot(gm_workspace, core.index)
        count = _await("sync_all", own, lambda value: True) + 1
        _store("sync_all", own, count, counted=True)
        for other in range(cores):
            if other != core.index:
                slot = _slot(gm_workspace, other)
                _await("sync_all", slot, lambda value: value >= count, counted=True)


def _await(
    name: str, slot: GlobalAddress, accept: Callable[[int], bool], counted: bool = False
) -> int:
    value: int = accessor(running.core, _getframe(1), spinner, name, counted)(slot.address, accept)
    return value


def _store(name: str, slot: GlobalAddress, value: int, counted: bool = False) -> None:
    """The library waits for its own stores, so the kernel may copy to the workspace after them."""
    put = accessor(running.core, _getframe(1), gm_element, name, int32, True, False, counted)
    put(slot.argument, slot.address, as_element(value, int32))
    pipe_barrier(PipeID.PIPE_ALL)


def _overwrite(name: str, ub_workspace: LocalTensor, slots: int) -> None:
    """The library reads the slots of GM into the workspace in UB, and waits for them."""
    accessor(running.core, _getframe(1), _slots_in_ub, name, ub_workspace.key, slots)(())
    pipe_barrier(PipeID.PIPE_ALL)


def _slots_in_ub(core: Core, name: str, where: Span, slots: int) -> Issue:
    workspace = LocalTensor.at(where).reinterpret_cast(uint8)
    located("ub_workspace", workspace, "UB")
    load = destroying(Instruction(Pipe.MTE2, [], [], no_data), workspace.region([slots * BLOCK]))
    return plan(core, load, name, core.stack(), -1, -1)


def _cores(is_aiv_only: bool) -> int:
    grid = running.core.grid
    return grid.blocks * (1 if is_aiv_only else grid.vectors_per_block)


def _slot(workspace: GlobalTensor, index: int) -> GlobalAddress:
    slot = GlobalAddress(workspace.argument, workspace.address + index * BLOCK, int32)
    name, start, end = slot.argument
    if not start <= slot.address <= end - BLOCK:
        raise Fault("out-of-bounds", f"slot {index} of the workspace lies outside argument {name}")
    return slot


def _mailbox(
    workspace: GlobalTensor, copy: LocalTensor, block: int, event: int, is_aiv_only: bool, old: int
) -> None:
    if running.core.kind == AIC:
        return
    slot = _slot(workspace, _cores(is_aiv_only) * as_index(event) + as_index(block))
    pipe_barrier(PipeID.PIPE_ALL)
    name = "ib_wait" if old else "ib_set"
    _overwrite(name, copy, 1)
    _await(name, slot, old.__eq__)
    _store(name, slot, 1 - old)


def ib_set(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: I32,
    event_id: I32,
    is_aiv_only: Template[bool] = True,
) -> None:
    """Finish all earlier work, wait until the mailbox in the zeroed workspace is empty, fill it."""
    _mailbox(gm_workspace, ub_workspace, block_idx, event_id, is_aiv_only, old=0)


def ib_wait(
    gm_workspace: GlobalTensor,
    ub_workspace: LocalTensor,
    block_idx: I32,
    event_id: I32,
    is_aiv_only: Template[bool] = True,
) -> None:
    """Finish all earlier work, wait until `ib_set` has filled the mailbox, and empty it."""
    _mailbox(gm_workspace, ub_workspace, block_idx, event_id, is_aiv_only, old=1)


def _turns(workspace: GlobalTensor) -> tuple[list[GlobalAddress], int]:
    """Each block's slot in GM, and the element of the UB workspace that counts the rounds."""
    pipe_barrier(PipeID.PIPE_ALL)
    blocks = running.core.grid.blocks
    return [_slot(workspace, block) for block in range(blocks)], blocks * BLOCK // int32.size


def _fill(name: str, ub_workspace: LocalTensor, slots: int) -> None:
    """The library makes the slots with a `duplicate` by count, which resets the 910B's mask."""
    core = running.core
    _overwrite(name, ub_workspace, slots)
    if not core.arch.register_vectors:
        core.registers = core.registers.unmasked()


def init_determine_compute_workspace(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Prepare for `wait_pre_block`. GM needs 32 bytes for each block, and UB 32 more."""
    if running.core.kind == AIV:
        slots, counter = _turns(gm_workspace)
        for slot in slots if running.core.index == 0 else ():
            _store("init_determine_compute_workspace", slot, 0)
        if running.core.index == 0:
            _fill("init_determine_compute_workspace", ub_workspace, len(slots))
        ub_workspace.set_value(counter, 1)
        pipe_barrier(PipeID.PIPE_ALL)


def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Finish all earlier work, and wait until each lower block has called `notify_next_block`."""
    if running.core.kind == AIV:
        slots, counter = _turns(gm_workspace)
        turn, own = int(ub_workspace.get_value(counter)), running.core.index
        _overwrite("wait_pre_block", ub_workspace, len(slots))
        for block, slot in enumerate(slots):
            _await("wait_pre_block", slot, (turn if block < own else 0).__eq__)


def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Finish all earlier work, and let the next block go on; after the last, block 0 again."""
    if running.core.kind == AIV:
        slots, counter = _turns(gm_workspace)
        turn, own = ub_workspace.get_value(counter), running.core.index
        if own + 1 < len(slots):
            _store("notify_next_block", slots[own], turn)
        else:
            for slot in slots:
                _store("notify_next_block", slot, 0)
        _fill("notify_next_block", ub_workspace, len(slots))
        ub_workspace.set_value(counter, turn + 1)
        pipe_barrier(PipeID.PIPE_ALL)
