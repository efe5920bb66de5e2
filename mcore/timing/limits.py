"""One sentence on what limits a launch. It states facts: `advice` finds what would help."""

from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.findings import name_cores
from mcore.grid import AIC
from mcore.timing.estimate import Estimate
from mcore.timing.program import CROSS_WAIT, MOVE, OPERATION, PIPE, ROLE, RUN
from mcore.timing.traffic import Traffic

_SATURATED = 0.8
_NOTABLE = 0.3
_WORK = {
    Pipe.S: ("scalar", "the scalar unit"),
    Pipe.V: ("vector", "the vector pipe"),
    Pipe.M: ("cube", "the cube"),
    Pipe.MTE1: ("MTE1", "the loads from L1 to L0"),
    Pipe.MTE2: ("MTE2", "the loads"),
    Pipe.MTE3: ("MTE3", "the stores"),
    Pipe.FIX: ("FIX", "the stores from L0C"),
}


class Limit(NamedTuple):
    name: str
    sentence: str


def limit(estimate: Estimate) -> Limit:
    """The first limit that applies, starting with those that no change of schedule relieves.

    The launch overhead is a share of the whole time. Every other share is of the time after it.
    """
    running = max(estimate.time - estimate.begin, 1)
    if found := _launch(estimate) or _shared_memory(estimate, running):
        return found
    # The team that holds the others up is not always the last to finish.
    on_path = np.array([spent.sum() for spent in estimate.critical_path])
    team = int(on_path.argmax())
    return (
        _flags(estimate, running)
        or _imbalance(estimate, team)
        or _pipes(estimate, running, team, alone=on_path[team] >= _SATURATED * estimate.time)
    )


def _launch(estimate: Estimate) -> Limit | None:
    share = estimate.begin / estimate.time if estimate.time else 0
    if share <= 0.5:
        return None
    cores, timing = estimate.workers, estimate.timing
    is_cold = timing.cold_start(cores) > estimate.begin / 2
    cause = f"; most of that is the cold start of {cores} cores" if is_cold else ""
    return Limit("launch", f"Limited by the launch, which takes {share:.0%} of the time{cause}.")


def _shared_memory(estimate: Estimate, running: float) -> Limit | None:
    shares = {
        "HBM": sum(float(c.hbm.sum() + c.eviction.sum()) for c in estimate.costs) / running,
        "L2": sum(float(c.l2.sum()) for c in estimate.costs) / running,
    }
    memory = max(shares, key=shares.__getitem__)
    if shares[memory] <= _SATURATED:
        return None
    return Limit(
        memory,
        f"Limited by {memory} bandwidth, which is in use {min(shares[memory], 1):.0%} "
        f"of the time{_straddling(estimate)}.",
    )


def _flags(estimate: Estimate, running: float) -> Limit | None:
    paths = zip(estimate.teams, estimate.critical_path)
    share = (
        sum(spent[:, team.nodes[:, ROLE] == CROSS_WAIT].sum() for team, spent in paths) / running
    )
    if share <= _NOTABLE:
        return None
    return Limit("sync", f"Limited by cross-core flags, whose delay takes {share:.0%} of the time.")


def _imbalance(estimate: Estimate, index: int) -> Limit | None:
    teams = estimate.teams
    peers = [i for i, each in enumerate(teams) if each.kind == teams[index].kind]
    loads = [float(estimate.busy[i].max()) for i in peers]
    mean = float(np.average(loads, weights=[len(teams[i].cores) for i in peers]))
    if mean >= (1 - _NOTABLE) * max(loads):
        return None
    heaviest = name_cores(teams[peers[loads.index(max(loads))]].cores)
    return Limit(
        "imbalance",
        f"Limited by uneven work: the load on {heaviest} is {max(loads) / mean:.1f} times "
        "the mean.",
    )


def _pipes(estimate: Estimate, running: float, team: int, alone: bool) -> Limit:
    """The limit among one team's pipes. `alone`: the team has most of the critical path."""
    busy, kind = estimate.busy[team], estimate.teams[team].kind
    pipe = Pipe(int(busy.argmax()))
    name, subject = _WORK[pipe]
    share = f"{pipe.name} is busy {busy[pipe] / running:.0%} of the time"
    if busy[pipe] > _SATURATED * running:
        why = _why(estimate, team, pipe)
        return Limit(name, f"Limited by {subject}: {share}{why and '; '}{why}.")
    if not alone and any(each.kind != kind for each in estimate.teams):
        partners = "vector" if kind == AIC else "cube"
        return Limit("hand-over", f"Limited by waits for the {partners} cores: at most, {share}.")
    return Limit("overlap", f"Limited by pipes that wait for each other: at most, {share}.")


def _straddling(estimate: Estimate) -> str:
    traffic = estimate.traffic
    if estimate.total(traffic.straddles) > _NOTABLE * estimate.total(traffic.requests):
        return f"; many bursts straddle two lines of {estimate.timing.line_bytes} bytes"
    return ""


def _why(estimate: Estimate, index: int, pipe: Pipe) -> str:
    """What wastes a good part of a pipe's time, if anything does."""
    team, costs, busy = estimate.teams[index], estimate.costs[index], estimate.busy[index][pipe]
    nodes = team.nodes
    conflicts = np.array([each.conflict_cycles for each in team.operations])
    runs = nodes[(nodes[:, PIPE] == pipe) & (nodes[:, ROLE] == RUN), OPERATION]
    lost = conflicts[runs].sum() * 1000 / estimate.chip.clock_mhz / busy
    if lost > _NOTABLE:
        return f"{lost:.0%} of that goes to UB bank conflicts"
    own = nodes[nodes[:, ROLE] == MOVE, PIPE] == pipe
    if pipe is Pipe.S or not own.any():
        return ""
    first = sum(each.rows.shape[1] for each in estimate.teams[:index])
    traffic = Traffic(*[column[first : first + len(own)][own] for column in estimate.traffic])
    if traffic.colliding.sum() * estimate.timing.turn_ns > _NOTABLE * busy:
        return "cores queue for the same addresses"
    if traffic.straddles.sum() > _NOTABLE * traffic.requests.sum():
        return f"many bursts straddle two lines of {estimate.timing.line_bytes} bytes"
    size = traffic.nbytes.sum() / max(traffic.requests.sum(), 1)
    if size < estimate.timing.request_bytes * 0.6:
        return (
            f"bursts average {size:.0f} bytes, of the {estimate.timing.request_bytes} in a request"
        )
    if costs.latency[nodes[:, PIPE] == pipe].sum() > (1 - _NOTABLE) * busy:
        return "most of that is latency"
    return ""
