"""Prices, in nanoseconds: what each node takes of its pipe, and each transfer of L2 and HBM."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.chip import Chip
from mcore.grid import AIC
from mcore.region import Array
from mcore.timing.parameters import Timing
from mcore.timing.program import (
    COUNT,
    MOVE,
    OPERATION,
    PIPE,
    ROLE,
    SOURCE,
    STREAM,
    WAIT,
    Operation,
)
from mcore.timing.teams import Team
from mcore.timing.traffic import SECTOR, Traffic
from mcore.trace import Kind


class Costs(NamedTuple):
    """One team's prices. `busy` and `latency` have an entry for each node, the rest each MOVE."""

    busy: Array
    """For how long the node occupies its pipe, if nothing holds it up. For a wait, how long after
    its source it ends."""
    latency: Array
    """From the end of `busy` until the result is there. The pipe is free in that time."""
    window: Array
    """For how long the transfer would fill its pipe's allowance of requests in flight."""
    l2: Array
    """For how long the transfers of all the team's cores together occupy L2."""
    hbm: Array
    """The same for HBM."""
    eviction: Array
    """The further time of HBM for the lines that they evict. The transfer does not wait for it."""


def price(teams: list[Team], traffic: Traffic, chip: Chip, timing: Timing) -> list[Costs]:
    cycle = 1000 / chip.clock_mhz
    widths = [team.rows.shape[1] for team in teams]
    cores = np.repeat([len(team.cores) for team in teams], widths)
    allowed = [timing.cube_requests if t.kind == AIC else timing.vector_requests for t in teams]

    # Only the first of the cores that want a line misses, but they all wait for it.
    waits = np.minimum(traffic.misses * (1 + traffic.sharers), 1)
    hit = np.repeat([timing.hit_ns if t.kind == AIC else timing.ub_hit_ns for t in teams], widths)
    trip = hit + (timing.miss_ns - hit) * waits
    trip = np.where(traffic.stores, timing.store_ns, trip) * np.minimum(traffic.requests, 1)
    window = traffic.requests * trip / np.repeat(allowed, widths)
    queueing, blocking = traffic.sharers * timing.turn_ns, traffic.colliding * timing.turn_ns
    narrow = ((traffic.nbytes < SECTOR) & (traffic.sharers > 0)) * (1 + traffic.stores) / 2
    split = traffic.straddles + traffic.fragments
    l2 = np.maximum(traffic.nbytes, traffic.requests * SECTOR) * cores
    l2 *= cycle / timing.l2_bytes_per_cycle

    read, written = traffic.hbm_read * cores, traffic.hbm_written * cores
    written *= 1 + timing.turnaround * min(read.sum() / max(written.sum(), 1), 1)
    read += traffic.hbm_pages * cores * timing.page_cost
    rate = chip.hbm_gb_per_s * timing.hbm_efficiency
    own = written * traffic.bypasses
    columns = (
        (trip + queueing - blocking) * traffic.trips,
        blocking * traffic.trips,
        narrow * (traffic.sharers + 1) * timing.narrow_turn_ns,
        split * timing.line_bytes * timing.refetch / np.maximum(traffic.nbytes, 1),
        (window + blocking) * traffic.trips,
        l2 * traffic.trips,
        (read + own) / rate,
        (written - own) / rate,
    )

    edges = np.cumsum([0, *widths]).tolist()
    return [
        _price_nodes(team, chip, timing, *[column[start:stop] for column in columns])
        for team, (start, stop) in zip(teams, pairwise(edges))
    ]


def _price_nodes(
    team: Team,
    chip: Chip,
    timing: Timing,
    latency: Array,
    blocked: Array,
    line_time: Array,
    waste: Array,
    *demands: Array,
) -> Costs:
    """One team's costs. The arrays have an entry for each MOVE.

    `line_time` is for how long the cores' narrow transfers occupy one line between them. `waste`
    is the share that misaligned bursts add to the bytes. `demands` are the last fields of `Costs`.
    """
    cycle = 1000 / chip.clock_mhz
    pipe, role, source = team.nodes[:, PIPE], team.nodes[:, ROLE], team.nodes[:, SOURCE]
    table = np.array([_cycles(each, chip, timing) for each in team.operations]) * cycle
    busy, tail = (table[team.nodes[:, OPERATION]] * (role <= MOVE)[:, None]).T
    busy *= np.maximum(team.nodes[:, COUNT], 1)
    busy += _load_waits(team) * (timing.scalar_latency_cycles * cycle)
    moves = np.flatnonzero(role == MOVE)
    busy[moves] *= 1 + waste * (pipe[moves] == Pipe.MTE2) * (team.kind == AIC)
    # Loads into L1 slow down in proportion to the time for which MTE1 reads it.
    if reading := busy[pipe == Pipe.MTE1].sum():
        fills = moves[pipe[moves] == Pipe.MTE2]
        busy[fills] *= 1 + timing.l1_contention * min(reading / max(busy[fills].sum(), 1), 1)
    # The scalar unit does nothing else until its access is over.
    stalls = pipe[moves] == Pipe.S
    busy[moves] += blocked + latency * stalls
    queued = np.maximum(line_time - busy[moves], 0) * ~stalls
    busy[moves] += queued
    tail[moves] = np.maximum(latency - queued, 0) * ~stalls
    busy[(role == WAIT) & (pipe[source] != pipe)] = timing.flag_cycles * cycle
    # M and FIX share a tile of L0C for as long as one multiplication takes.
    streams = np.flatnonzero(role == STREAM)
    busy[streams] = -busy[np.where(pipe[streams] == Pipe.M, streams + 1, source[streams])]
    # SIMT threads are so many that their requests in flight are no limit.
    window, *others = demands
    return Costs(busy, tail, window * (pipe[moves] != Pipe.V), *others)


def _load_waits(team: Team) -> Array:
    """For each node, how often it waits for a scalar load.

    Neighbouring shares come from one loop. It waits once for each load of its busiest site.
    """
    kinds = [(o.kind in (Kind.SCALAR, Kind.CACHED), not o.writes) for o in team.operations]
    shares, loads = np.array(kinds)[team.nodes[:, OPERATION]].T & (team.nodes[:, ROLE] <= MOVE)
    at, waits = np.flatnonzero(shares & loads), np.zeros(len(shares))
    if len(at):
        firsts = np.flatnonzero(np.diff(np.cumsum(~shares)[at], prepend=-1))
        waits[at[firsts]] = np.maximum.reduceat(team.nodes[at, COUNT], firsts)
    return waits


def _cycles(operation: Operation, chip: Chip, timing: Timing) -> tuple[float, float]:
    """For how long an operation occupies its pipe, and its latency if it stays inside the core."""
    pipe, cycles = operation.pipe, operation.cycles + operation.conflict_cycles
    if operation.kind is not Kind.WORK:
        access = timing.scalar_store_cycles if operation.writes else timing.scalar_cycles
        return access * bool(operation.memory), 0
    if pipe is Pipe.V:
        latency = timing.vector_latency_cycles
        # The 950 orders vector calls itself: one can start once the last has its first results.
        if chip.arch.register_vectors:
            return max(cycles, latency), latency
        cycles += timing.counter_mode_cycles * operation.switches_mode
        return cycles + latency * max(operation.passes - 1, 0), latency
    if pipe is Pipe.M:
        return cycles + timing.cube_issue_cycles, timing.cube_latency_cycles
    if not operation.in_gm:
        rate = {
            "L0A": timing.l0a_bytes_per_cycle,
            "L0B": timing.l0b_bytes_per_cycle,
            "BT": timing.table_bytes_per_cycle,
            "FB": timing.table_bytes_per_cycle,
        }.get(operation.memory, timing.local_bytes_per_cycle)
        return max(cycles, operation.nbytes / rate), timing.copy_latency_cycles
    if operation.memory == "GM":
        rate = timing.fixpipe_bytes_per_cycle if pipe is Pipe.FIX else timing.store_bytes_per_cycle
    else:
        in_ub = operation.memory == "UB"
        rate = timing.ub_load_bytes_per_cycle if in_ub else timing.l1_load_bytes_per_cycle
    return max(cycles, operation.nbytes / rate, timing.transfer_cycles), 0
