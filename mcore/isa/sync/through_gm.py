"""Synchronisation between vector cores that the library builds from words in GM."""

from collections.abc import Callable
from operator import index as as_index
from sys import _getframe

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import Core, running
from mcore.core.instruction import Instruction, Issue
from mcore.core.issue import plan
from mcore.core.scalar_unit import accessor, gm_element, spinner
from mcore.findings import Fault
from mcore.grid import AIC, AIV
from mcore.isa.library import destroying, no_data
from mcore.isa.rules import located
from mcore.isa.sync.flags import pipe_barrier
from mcore.numerics.formats import int32, uint8
from mcore.operands.enums import PipeID
from mcore.operands.fields import I32, Template
from mcore.operands.spans import Span
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor, as_element

__all__ = [
    "ib_set",
    "ib_wait",
    "init_determine_compute_workspace",
    "notify_next_block",
    "wait_pre_block",
]


def barrier_in_gm(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor | None, used_cores: int, is_aiv_only: bool
) -> None:
    """Each core counts its barriers in a slot of its own, and waits for the others."""
    core, cores = running.core, as_index(used_cores) or _cores(is_aiv_only)
    pipe_barrier(PipeID.PIPE_ALL)
    if ub_workspace is None or ub_workspace.key.nbytes < cores * BLOCK:
        core.report("out-of-bounds", f"ub_workspace needs {BLOCK} bytes for each of {cores} cores")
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
