"""The words of a race report: what may go wrong, and the synchronisation that prevents it."""

from mcore.arch import Pipe
from mcore.trace import Step

_AGENT = {
    Pipe.S: "the scalar unit",
    Pipe.V: "a vector instruction",
    Pipe.M: "a matrix multiply",
    Pipe.MTE1: "a move to L0",
    Pipe.MTE2: "a load",
    Pipe.MTE3: "a store",
    Pipe.FIX: "a fixpipe",
}

_QUEUE = {
    (Pipe.MTE2, Pipe.V): "enque and deque on a VECIN queue",
    (Pipe.V, Pipe.MTE2): "free_tensor and alloc_tensor on a VECIN queue",
    (Pipe.V, Pipe.MTE3): "enque and deque on a VECOUT queue",
    (Pipe.MTE3, Pipe.V): "free_tensor and alloc_tensor on a VECOUT queue",
    (Pipe.MTE2, Pipe.MTE3): "a TQueBind from VECIN to VECOUT",
    (Pipe.MTE2, Pipe.MTE1): "enque and deque on an A1 or B1 queue",
    (Pipe.MTE1, Pipe.M): "enque and deque on an A2 or B2 queue",
    (Pipe.M, Pipe.FIX): "enque and deque on a CO1 queue",
}


def describe_race(
    first: Step, first_writes: bool, second: Step, second_writes: bool, memory: str
) -> str:
    early, late = _AGENT[first.pipe], _AGENT[second.pipe]
    if first.pipe == second.pipe:
        early = "an earlier one"
    if not second_writes:
        return f"{late} may read {memory} before {early} has written it"
    if not first_writes:
        return f"{late} may overwrite {memory} before {early} has read it"
    return f"{late} may write {memory} before {early} does, and be overwritten"


def order_pipes(first: Pipe, second: Pipe) -> str:
    if first == second:
        return f"put pipe_barrier(PipeID.PIPE_{first.name}) between them"
    queue = f"{_QUEUE[first, second]}, or " if (first, second) in _QUEUE else ""
    return (
        f"order {first.name} before {second.name}, with {queue}set_flag and wait_flag on "
        f"HardEvent.{first.name}_{second.name}"
    )


def order_cores(writer: Pipe) -> str:
    if writer == Pipe.S:
        return "give each core its own bytes, or flush the store and order the cores with sync_all"
    return (
        "give each core its own bytes, or order the cores with sync_all, or with "
        f"cross_core_set_flag on PIPE_{writer.name} and cross_core_wait_flag"
    )
