"""The steps that a SIMT function leaves on the vector pipe: its start, and one for each site."""

from typing import NamedTuple

from mcore.arch import Pipe
from mcore.check.thread_roles import ThreadRole
from mcore.findings import Finding, Site, Stack
from mcore.isa.simt.launch import WARP
from mcore.region import Region
from mcore.trace import Kind, Step

LINE_BYTES = 128
"""What the threads' cache of GM fetches at once."""

# These are fitted to the times that Huawei's SIMT examples give for the 950.
_START_CYCLES = 2
"""To start one warp."""
_ACCESS_CYCLES = {"GM": 6, "UB": 5}
"""For one warp's access, with the arithmetic that usually goes with it."""
_LINE_CYCLES = 3
"""For each line of GM that a warp's access touches, if that comes to more."""
_ATOMIC_CYCLES = 1
"""For each thread's atomic, since those of a warp take turns."""


def start(stack: Stack, threads: int, blocks: int) -> Step:
    cycles = -(-threads // WARP) * blocks * _START_CYCLES
    return Step(Kind.WORK, Pipe.V, cycles=cycles, passes=1).at("simt", stack)


def accesses(stack: Stack, region: Region, role: int, atomic: str, lines: int = 0) -> Step:
    """The step for all that the threads have done at one site.

    `atomic` is like "add int32", and `lines` is how many a warp touches with one access.
    """
    each = max(_ACCESS_CYCLES[region.memory], lines * _LINE_CYCLES * (region.memory == "GM"))
    cycles = -(-region.size // WARP) * each
    cycles += region.size * _ATOMIC_CYCLES * bool(atomic)
    step = Step(Kind.WORK, Pipe.V, cycles=cycles, passes=1, thread_role=role)
    if role & (ThreadRole.STORE | ThreadRole.ATOMIC):
        step.writes = (region,)
    else:
        step.reads = (region,)
    # A thread's atomics do not take the lock that those of a copy do, so the two must not overlap.
    step.atomic = f"{atomic} by a thread" if atomic and region.memory == "GM" else ""
    step.place("thread", stack)
    return step


class ThreadAccess(NamedTuple):
    """One thread's access in a finding."""

    site: Site
    thread: int
    block: int

    def __str__(self) -> str:
        return f"thread {self.thread} of block {self.block}"


def race(
    first: ThreadAccess, second: ThreadAccess, memory: str, place: str, equal: bool
) -> Finding:
    """`equal` says that the second stored what the bytes already held."""
    both_write = "read" not in (first.site.action, second.site.action)
    unit = "thread" if first.block == second.block else "block"
    message = (
        f"two {unit}s write the same bytes of {memory} in no fixed order"
        if both_write
        else f"one {unit} reads bytes of {memory} that another writes, in no fixed order"
    )
    detail = f"{place}; by {first} and {second}"
    if equal:
        detail += "; the write changes nothing, so the result is right with these inputs"
    fix = "put asc_syncthreads() between them, or give each thread its own bytes, or use an atomic"
    if unit == "block":
        fix = "give each block its own bytes, or use an atomic, or launch a second kernel"
    elif first.thread // WARP == second.thread // WARP:
        detail += "\nthey are in one warp, but only a barrier or a warp function orders its lanes"
    kind, severity = "thread-race" if unit == "thread" else "core-race", "warning" * equal
    return Finding(kind, message, (first.site, second.site), detail, fix, severity)


def missed_barrier(
    waiting: ThreadAccess, absent: int, count: int, elsewhere: Site | None
) -> Finding:
    """`count` threads, from `absent` on, have returned, or wait at the barrier `elsewhere`."""
    others = f" and {count - 1} more" * (count > 1)
    fate = "went to the other" if elsewhere else "returned without reaching it"
    return Finding(
        "deadlock",
        "the threads of a block wait at different barriers"
        if elsewhere
        else "some threads of a block never reach its barrier",
        (waiting.site, elsewhere) if elsewhere else (waiting.site,),
        f"{waiting} waits at {'the first' if elsewhere else 'it'}; thread {absent}{others} {fate}",
        "let every thread reach the same asc_syncthreads(), as often as the others; put the "
        "condition round the work, and not round the barrier",
        "warning" if elsewhere else "error",
    )
