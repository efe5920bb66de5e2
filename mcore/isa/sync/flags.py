"""Synchronisation among the pipes of one core."""

from mcore.arch import Pipe
from mcore.chip import EVENT_IDS
from mcore.core.core import running
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.operands.enums import PIPE_OF, PIPES_OF, HardEvent, MemDsbT, PipeID
from mcore.operands.fields import I32, Template, within
from mcore.trace import Kind, Step

__all__ = ["data_sync_barrier", "pipe_barrier", "set_flag", "wait_flag"]


def _flag(kind: Kind, event: HardEvent, event_id: int) -> Planned:
    source, target = PIPES_OF[event]
    return flag_between(kind, source, target, event_id)


def flag_between(kind: Kind, source: Pipe, target: Pipe, event_id: int) -> Planned:
    within("event_id", event_id, 0, EVENT_IDS - 1)
    if not {source, target} <= running.core.pipes:
        return None
    if source == target:
        return Step(Kind.BARRIER, source) if kind == Kind.SET else None
    return Step(kind, source, target=target, flag=event_id)


@instruction
def set_flag(event: Template[HardEvent], event_id: I32 = 0) -> Planned:
    """Set a flag once the event's first pipe has finished all its earlier work. Ids are 0 to 7."""
    return _flag(Kind.SET, event, event_id)


@instruction
def wait_flag(event: Template[HardEvent], event_id: I32 = 0) -> Planned:
    """Stall the event's second pipe until the flag is set, then clear it."""
    return _flag(Kind.WAIT, event, event_id)


def pipe_of(pipe: PipeID) -> Pipe:
    if pipe not in PIPE_OF:
        raise Fault("parameter", f"{pipe.name} is not a pipe that this instruction can use")
    return PIPE_OF[pipe]


@instruction
def pipe_barrier(pipe: Template[PipeID]) -> Planned:
    """Make a pipe's later instructions wait for its earlier ones; with PIPE_ALL, every pipe's."""
    if pipe == PipeID.PIPE_ALL:
        return Step(Kind.DRAIN)
    if pipe == PipeID.PIPE_S:
        raise Fault("parameter", "the scalar pipe is always in order, and takes no barrier")
    return Step(Kind.BARRIER, pipe_of(pipe)) if pipe_of(pipe) in running.core.pipes else None


@instruction
def data_sync_barrier(arg0: Template[MemDsbT]) -> Planned:
    """Hold back later instructions until earlier memory accesses have finished."""
    return Step(Kind.DRAIN)
