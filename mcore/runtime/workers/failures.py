"""Findings for launches that did not run to their end: what stopped them, and where."""

import traceback
from collections import defaultdict
from collections.abc import Sequence

from mcore.core.spins import OVERTAKEN_BY
from mcore.core.stack import is_library, kernel_stack
from mcore.findings import NOWHERE, Fault, Finding, Site, Stack, name_cores
from mcore.grid import CoreId, Grid
from mcore.runtime.system import limits
from mcore.runtime.workers.messages import Outcome


def whereabouts(
    grid: Grid, outcomes: Sequence[Outcome], workers: int
) -> tuple[tuple[Site, ...], str, tuple[CoreId, ...]]:
    """The sites at which cores were stopped, a line of text for each, and those cores."""
    places: dict[tuple[str, Stack], list[CoreId]] = defaultdict(list)
    unstarted = []
    for outcome in outcomes:
        if outcome.stopped and outcome.stopped[1] == NOWHERE:
            unstarted.append(grid.core(outcome.actor))
        elif outcome.stopped:
            places[outcome.stopped].append(grid.core(outcome.actor))
    lines = [f"{name_cores(cores)} {why} at {at[0]}" for (why, at), cores in places.items()]
    if unstarted:
        lines.append(f"{name_cores(unstarted)} had not started")
    if finished := [grid.core(outcome.actor) for outcome in outcomes if not outcome.stopped]:
        lines.append(f"{name_cores(finished)} had finished")
    silent = set(range(grid.actors)) - {outcome.actor for outcome in outcomes}
    if silent:
        state = "had not started" if grid.actors > workers else "did not answer"
        lines.append(f"{name_cores(map(grid.core, silent))} {state}")
    sites = tuple(Site(stack).on(cores[0]) for (_, stack), cores in places.items())
    return sites, "\n".join(lines), tuple(core for cores in places.values() for core in cores)


def deadlock(grid: Grid, outcomes: Sequence[Outcome], workers: int) -> Finding:
    """The finding for cores that wait for ever.

    The chip might run on if one of them has only a pipe stalled.
    """
    sites, detail, cores = whereabouts(grid, outcomes, workers)
    if OVERTAKEN_BY in detail:
        message = "cores wait for each other, unless later code overtakes a stalled pipe"
        fix = "check that every wait has its set; if so, set the flags that other cores need "
        fix += "before the code that is named"
        return Finding("unsupported", message, sites, detail, fix, cores=cores, fatal=True)
    fix = "every core must reach each sync_all equally often, and every wait needs its set"
    if grid.actors > workers:
        fix = (
            f"the chip runs {workers} blocks at a time, and the others start only when those end; "
            "launch no more than that if cores wait for each other"
        )
    message = "cores wait for something that no other core can still do"
    return Finding("deadlock", message, sites, detail, fix, cores=cores, fatal=True)


def cut_short(
    grid: Grid, outcomes: Sequence[Outcome], workers: int, why: str, fix: str = ""
) -> Finding:
    sites, detail, cores = whereabouts(grid, outcomes, workers)
    return Finding(
        "crash", f"the launch {why}", sites, detail, fix, cores=cores, fatal=True, cut_short=True
    )


def lost(core: CoreId, fate: str) -> Finding:
    # The out-of-memory killer sends SIGKILL.
    cause = limits.in_force("cgroup") if fate.endswith("SIGKILL") else ""
    return Finding("crash", f"the process of {core} {fate}{cause}", cores=(core,), fatal=True)


def stack_of(error: BaseException) -> Stack:
    return kernel_stack(reversed(list(traceback.walk_tb(error.__traceback__))))


def raised(error: BaseException, inherited: BaseException | None) -> Finding:
    """A finding with the exception's traceback, from the kernel's outermost frame inwards.

    `inherited` is what the host was handling when it forked, and is left out of the report.
    """
    if isinstance(error, Fault):
        return error.finding
    oldest = error
    while oldest.__context__ is not None and oldest.__context__ is not inherited:
        oldest = oldest.__context__
    oldest.__context__ = None
    entry = error.__traceback__
    while entry and entry.tb_next and is_library(entry.tb_frame):
        entry = entry.tb_next
    frames = [frame for frame, _ in traceback.walk_tb(entry)]
    # A call that the language refuses is the kernel's fault, so mcore's frames are left out.
    while isinstance(error, TypeError) and len(frames) > 1 and is_library(frames[-1]):
        frames.pop()
    text = "".join(traceback.format_exception(type(error), error, entry, limit=len(frames)))
    headline = f"{type(error).__name__}: {error}".partition("\n")[0].removesuffix(": ")
    headline += limits.in_force("-v", "-d") if isinstance(error, MemoryError) else ""
    return Finding("crash", f"the kernel raised {headline}", detail=text)
