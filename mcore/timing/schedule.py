"""When everything happens: a discrete-event simulation with a coroutine for each team's pipe.

A pipe runs ahead until it needs a result that is not known yet, or reaches a GM transfer.
Transfers are then granted in order of time, because all the cores share L2 and HBM.
"""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush, heappushpop
from typing import Any, NamedTuple

import numpy as np

from mcore.arch import Pipe
from mcore.check.pairing import CrossCoreFlags
from mcore.chip import Chip
from mcore.grid import Grid
from mcore.region import Array
from mcore.timing.costs import Costs
from mcore.timing.parameters import Timing
from mcore.timing.program import (
    CROSS_SET,
    CROSS_WAIT,
    FOLLOW,
    ISSUED,
    MOVE,
    OPERATION,
    PIPE,
    ROLE,
    RUN,
    SOURCE,
)
from mcore.timing.teams import Team

Place = tuple[int, int]
"""A node: its team's index and its own."""

_Set = tuple[float, Place, float]
"""A cross-core set: its time, its node, and how long it takes to reach its receivers."""

_UNKNOWN = -1.0


class Timeline(NamedTuple):
    """When each node of one team starts and ends, in nanoseconds."""

    start: Array
    end: Array
    """When the node and all earlier work of its pipe are over."""
    signals: dict[int, Place]
    """For each CROSS_WAIT node, the latest of the CROSS_SET nodes that it waited for."""


def simulate(
    teams: list[Team], costs: list[Costs], grid: Grid, chip: Chip, timing: Timing
) -> list[Timeline]:
    return _Simulation(teams, costs, grid, chip, timing).run()


def _rows(columns: Sequence[Array], chosen: Array) -> Iterator[Any]:
    at = np.flatnonzero(chosen)
    return zip(*[column[at].tolist() for column in columns])


class _Memory:
    """L2 or HBM: one queue for all the cores."""

    busy_until = 0.0

    def serve(self, time: float, before: float, work: float, after: float, crowd: float) -> float:
        """When `work` is done, for a pipe whose earlier work was done at `before`.

        `after` is more work that the pipe causes but does not wait for. However long the queue,
        arbitration gives the pipe one part in `crowd` of the bandwidth.
        """
        in_turn = (self.busy_until if self.busy_until > time else time) + work
        self.busy_until = in_turn + after
        by_share = (before if before > time else time) + (work + after) * crowd
        return in_turn if in_turn < by_share else by_share


class _Simulation:
    def __init__(
        self, teams: list[Team], costs: list[Costs], grid: Grid, chip: Chip, timing: Timing
    ) -> None:
        self._teams, self._costs, self._grid, self._timing = teams, costs, grid, timing
        self._cycle = 1000 / chip.clock_mhz
        self._team_of = {actor: index for index, team in enumerate(teams) for actor in team.actors}
        self._start = [[0.0] * len(team.nodes) for team in teams]
        self._end = [[_UNKNOWN] * len(team.nodes) for team in teams]
        self._pipes: list[Iterator[float | None]] = []
        self._ready: list[int] = []
        self._waiting: list[dict[int, list[int]]] = [{} for _ in teams]
        """For each team, the pipes that wait: under a node's number, or under `~flag`."""
        self._l2, self._hbm = _Memory(), _Memory()
        self._streams = 0
        """How many pipes, over all cores, use GM."""
        self._flags: CrossCoreFlags[_Set, _Set] = CrossCoreFlags(self._route, max)
        """Teams are its senders and receivers. A wait needs only the latest set of a round."""
        self._flights: dict[tuple[int, int], float] = {}
        """By team and mode: how long a cross-core flag takes to reach its receivers."""
        self._signals: list[dict[int, Place]] = [{} for _ in teams]

    def run(self) -> list[Timeline]:
        pipes, ready = self._pipes, self._ready
        for index in range(len(self._teams)):
            self._enlist(index)
        ready += range(len(pipes))
        transfers: list[tuple[float, int]] = []
        while ready or transfers:
            pipe = ready.pop() if ready else heappop(transfers)[1]
            while (time := next(pipes[pipe], None)) is not None:
                if ready:
                    heappush(transfers, (time, pipe))
                    break
                pipe = heappushpop(transfers, (time, pipe))[1]
        assert all(end[-1] >= 0 for end in self._end), "a launch that ended has a schedule"
        timelines = zip(self._start, self._end, self._signals)
        return [Timeline(np.array(start), np.array(end), sets) for start, end, sets in timelines]

    def _enlist(self, index: int) -> None:
        """Make a coroutine for each pipe of a team."""
        team, costs = self._teams[index], self._costs[index]
        nodes = team.nodes
        issue = nodes[:, ISSUED] * (self._timing.issue_cycles * self._cycle)
        columns = np.arange(len(nodes)), nodes[:, ROLE], nodes[:, SOURCE], issue, *costs[:2]
        pipe_of_move = nodes[nodes[:, ROLE] == MOVE, PIPE]
        self._streams += len(np.unique(pipe_of_move)) * len(team.cores)
        pipes, firsts = np.unique(nodes[:, PIPE], return_index=True)
        for pipe in pipes[np.argsort(firsts)].tolist():
            queue = _rows(columns, nodes[:, PIPE] == pipe)
            demands = _rows(costs[2:], pipe_of_move == pipe)
            self._pipes.append(self._pipe(len(self._pipes), index, pipe, queue, demands, issue))

    def _pipe(
        self,
        me: int,
        team: int,
        pipe: int,
        queue: Iterator[tuple[int, int, int, float, float, float]],
        demands: Iterator[tuple[float, float, float, float]],
        issues: Array,
    ) -> Iterator[float | None]:
        """Run one pipe's nodes. Yields the time at which it wants GM, or None while it waits.

        This loop is most of the cost of an estimate, so it does without calls of `max`.
        """
        starts, ends, waiting = self._start[team], self._end[team], self._waiting[team]
        ready, is_scalar = self._ready, pipe == Pipe.S
        serve_l2, serve_hbm = self._l2.serve, self._hbm.serve
        crowd = self._streams / len(self._teams[team].cores)
        free = finished = delay = window = from_l2 = from_hbm = 0.0
        rounds = 0
        for node, role, source, issue, busy, latency in queue:
            time = delay + issue
            if time < free:
                time = free
            starts[node] = free = time
            if role == RUN:
                free += busy
            elif role == MOVE:
                yield time
                requests, l2, hbm, eviction = next(demands)
                window = (window if window > time else time) + requests
                free = time + busy if time + busy > window - latency else window - latency
                served = from_l2 = serve_l2(time, from_l2, l2, 0, crowd)
                if hbm or eviction:
                    from_hbm = serve_hbm(time, from_hbm, hbm, eviction, crowd)
                    served = served if served > from_hbm else from_hbm
                if served > free:
                    # The next transfer may start while the last requests of this one are queued.
                    finished = finished if finished > served + latency else served + latency
                    free = free if free > served - latency else served - latency
            elif role <= FOLLOW:
                if ends[source] < 0:
                    waiting.setdefault(source, []).append(me)
                    yield None
                if role == FOLLOW:
                    delay = ends[source] - float(issues[source])
                elif free < ends[source] + busy:
                    free = ends[source] + busy
            elif role == CROSS_SET:
                self._set_flag(team, node, max(time, finished))
            elif role == CROSS_WAIT:
                flag = self._operation(team, node)[0]
                while (last_set := self._flags.wait(team, flag)) is None:
                    waiting.setdefault(~flag, []).append(me)
                    yield None
                time, self._signals[team][node], flight = last_set
                free = max(free, time + flight)
            else:
                rounds += 1
                free = max(free, self._dispatched(rounds))
            if finished < free + latency:
                finished = free + latency
            ends[node] = finished
            if is_scalar:
                delay = free - issue
            if node in waiting:
                ready += waiting.pop(node)

    def _dispatched(self, rounds: int) -> float:
        """When the blocks of so many rounds have been started."""
        timing, cores = self._timing, len(self._team_of)
        blocks = min(rounds * cores, self._grid.actors)
        return timing.launch_ns + timing.cold_start(cores) + blocks * timing.dispatch_ns

    def _operation(self, team: int, node: int) -> tuple[int, int]:
        operation = self._teams[team].operations[self._teams[team].nodes[node, OPERATION]]
        return operation.flag, operation.mode

    def _route(self, team: int, mode: int) -> tuple[list[int], list[int]]:
        """`Grid.route` in terms of teams. A block of a later round counts as the sender's team."""
        senders, receivers = (
            sorted({self._team_of.get(actor, team) for actor in actors})
            for actors in self._grid.route(self._teams[team].actors[0], mode)
        )
        return senders, receivers

    def _set_flag(self, team: int, node: int, time: float) -> None:
        flag, mode = self._operation(team, node)
        if (team, mode) not in self._flights:
            senders, _ = self._grid.route(self._teams[team].actors[0], mode)
            self._flights[team, mode] = self._timing.signal_ns + len(senders) * self._timing.turn_ns
        payload = time, (team, node), self._flights[team, mode]
        for receiver in self._flags.set(team, flag, mode, payload):
            self._ready += self._waiting[receiver].pop(~flag, ())
