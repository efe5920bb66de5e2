"""The 950's mutexes, which order the pipes of one core.

To the trace, an unlock sets a flag, for which the next lock on another pipe waits.
"""

from mcore.arch import Pipe
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.findings import Fault, Site, Stack
from mcore.isa.rules import require
from mcore.isa.sync.flags import pipe_of
from mcore.operands.enums import PipeID
from mcore.operands.fields import within
from mcore.trace import FIRST_MUTEX, Kind, Step

MUTEXES = 28
_RESERVED = 4
"""The ids after those that are handed out. The chip takes them too."""

_Holders = dict[int, tuple[Pipe, Stack]]


def _no_holders() -> _Holders:
    running.core.at_end.append(_report_held)
    return {}


_holders: BlockLocal[_Holders] = BlockLocal(_no_holders)
_released_by: BlockLocal[dict[int, Pipe]] = BlockLocal(dict)
_allocated: BlockLocal[set[int]] = BlockLocal(set)


def _announce(kind: Kind, name: str, source: Pipe, target: Pipe, id: int) -> None:
    core = running.core
    key = name, source, target, id, core.stack()
    if key not in core.interned:
        core.interned[key] = Step(kind, source, target=target, flag=FIRST_MUTEX + id).at(
            name, key[4]
        )
    core.emit(core.interned[key])


def _misused(message: str, *held: Stack) -> None:
    sites = *(Site(each, action="lock") for each in held), Site(running.core.stack())
    running.core.report("flag", message, sites=sites, help="lock and unlock in turn, on one pipe")


def _report_held() -> None:
    for id, (_, stack) in _holders.get().items():
        running.core.report(
            "flag",
            f"mutex {id} is still locked when the kernel ends",
            sites=(Site(stack, action="lock"),),
            help="unlock it on every path, since the next kernel on this core may lock it",
        )


def _takes_part(pipe: Pipe, id: int) -> bool:
    require(running.core.arch.queue_mutexes, "Mutex")
    within("id", id, 0, MUTEXES + _RESERVED - 1)
    return pipe in running.core.pipes


def lock(pipe: PipeID, id: int) -> None:
    """Stall the pipe until the mutex's last unlock. That does not order a pipe against itself."""
    if not _takes_part(ours := pipe_of(pipe), id):
        return
    holders = _holders.get()
    if id in holders:
        _misused(f"mutex {id} is locked again before it is unlocked", holders[id][1])
    holders[id] = ours, running.core.stack()
    if (last := _released_by.get().pop(id, ours)) != ours:
        _announce(Kind.WAIT, "lock", last, ours, id)


def unlock(pipe: PipeID, id: int) -> None:
    """Release the mutex once the pipe has finished all its earlier work."""
    if not _takes_part(ours := pipe_of(pipe), id):
        return
    holder = _holders.get().pop(id, None)
    if not holder or holder[0] != ours:
        _misused(f"{ours.name} unlocks mutex {id}, which it does not hold", *(holder or ())[1:])
    _released_by.get()[id] = ours
    _announce(Kind.SET, "unlock", ours, ours, id)


def allocate() -> int:
    free = set(range(MUTEXES)) - _allocated.get()
    if not free:
        raise Fault("flag", f"all {MUTEXES} mutexes are in use", help="release those that are done")
    _allocated.get().add(id := min(free))
    return id


def release(id: int) -> None:
    _allocated.get().discard(id)
