"""From the logs of a launch to its schedule on the chip."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from mcore.arch import Pipe
from mcore.check.accesses import Accesses
from mcore.chip import Chip
from mcore.region import Array, Integers
from mcore.timing import costs, schedule, teams, traffic
from mcore.timing.parameters import Timing
from mcore.timing.program import (
    BEGIN,
    CROSS_WAIT,
    FOLLOW,
    ISSUED,
    MOVE,
    OPERATION,
    PIPE,
    ROLE,
    SOURCE,
    WAIT,
    Operation,
)

_TIE = 1e-6


class Estimate:
    """The results of each stage of the timing model, for one launch. Times are in nanoseconds."""

    def __init__(
        self,
        accesses: Accesses,
        address: Integers,
        workers: int,
        chip: Chip,
        timing: Timing,
        like: "Estimate | None" = None,
    ) -> None:
        """`like` is an estimate for the same transfers, whose traffic can be used again."""
        self.address = address
        self.accesses, self.workers, self.chip, self.timing = accesses, workers, chip, timing
        self.teams = teams.form(accesses, workers)
        rows = [team.rows.tobytes() for team in self.teams] if like else []
        if like and rows == [team.rows.tobytes() for team in like.teams]:
            self._schedule(like.traffic)
        else:
            measure = partial(traffic.measure, accesses, address, self.teams, chip, timing)
            self._schedule(measure())
            if len(self.teams) > 1 and any(each.signals for each in accesses.summaries.values()):
                # What one team hands to another is in L2 by then, which only a schedule can tell.
                pairs = zip(self.teams, self.timelines)
                starts = [at.start[team.nodes[:, ROLE] == MOVE] for team, at in pairs]
                self._schedule(measure(np.concatenate(starts)))
        self.finish = [float(timeline.end[-1]) for timeline in self.timelines]
        self.time = max(self.finish)
        self.slowest = self.finish.index(self.time)
        self.begin = float(self.timelines[0].end[0])

    def _schedule(self, measured: traffic.Traffic) -> None:
        accesses, chip, timing = self.accesses, self.chip, self.timing
        self.traffic = measured
        self.costs = costs.price(self.teams, self.traffic, chip, timing)
        self.timelines = schedule.simulate(self.teams, self.costs, accesses.grid, chip, timing)

    def total(self, per_core: Array) -> float:
        """The sum over all cores of a column that has an entry for each MOVE, as in `Traffic`."""
        cores = np.concatenate([np.full(t.rows.shape[1], len(t.cores)) for t in self.teams])
        # A dot product would wake BLAS's threads, which takes longer than all the rest.
        return float((per_core * cores).sum())

    def slices(self, team: int) -> tuple[Array, Array]:
        """When each node starts and ends, less the time in which it overlaps earlier ones."""
        start, end, _ = self.timelines[team]
        return np.maximum(start, end[self._previous[team]] * (self._previous[team] >= 0)), end

    @cached_property
    def busy(self) -> list[Array]:
        """For each team, how long each pipe has work under way."""
        busy = []
        for index, team in enumerate(self.teams):
            start, end = self.slices(index)
            working = (end - start) * (team.nodes[:, ROLE] <= MOVE)
            busy.append(np.bincount(team.nodes[:, PIPE], working, len(Pipe)))
            issue = self.timing.issue_cycles * 1000 / self.chip.clock_mhz
            busy[-1][Pipe.S] += team.nodes[-1, ISSUED] * issue
        return busy

    @cached_property
    def _previous(self) -> list[Array]:
        """For each team, each node's predecessor on its pipe, or -1."""
        tables = []
        for team in self.teams:
            pipes = team.nodes[:, PIPE]
            order = np.argsort(pipes, kind="stable")
            previous = np.full(len(order), -1)
            previous[order[1:]] = np.where(np.diff(pipes[order]), -1, order[:-1])
            tables.append(previous)
        return tables

    @property
    def critical_path(self) -> list[Array]:
        """For each team two rows: what each node adds to the path, and what its issue adds."""
        return self._path[0]

    @cached_property
    def path_stalls(self) -> list[tuple[Operation, Pipe, float]]:
        """The waits through which the critical path runs, and for how long each holds its pipe.

        No other wait is worth taking out, since the path would be as long without it.
        """
        stalls = []
        for team, (start, end, _), seen in zip(self.teams, self.timelines, self._path[1]):
            role, size = team.nodes[:, ROLE], len(team.operations) * len(Pipe)
            slots = team.nodes[:, OPERATION] * len(Pipe) + team.nodes[:, PIPE]
            held = (end - start) * (seen & ((role == WAIT) | (role == CROSS_WAIT)))
            times = np.bincount(slots, held, size)
            stalls += [
                (team.operations[slot // len(Pipe)], Pipe(slot % len(Pipe)), float(times[slot]))
                for slot in np.flatnonzero(times > _TIE).tolist()
            ]
        return stalls

    @cached_property
    def _path(self) -> tuple[list[Array], list[Array]]:
        """`critical_path`, and for each team whether the path runs through each node."""
        spent = [np.zeros((2, len(team.nodes))) for team in self.teams]
        seen = [np.zeros(len(team.nodes), bool) for team in self.teams]
        table = np.array(list(self._walk_back()))
        team, node, _, issuing = table.astype(np.int64).T
        for index in np.unique(team).tolist():
            own = team == index
            np.add.at(spent[index], (issuing[own], node[own]), table[own, 2])
            seen[index][node[own]] = True
        return spent, seen

    def _walk_back(self) -> Iterator[tuple[int, int, float, int]]:
        """Follow the critical path back from the launch's end.

        Yields a team, a node, the time spent there, and 1 if that time goes to issuing the node.
        """
        tables = {}
        team, node, now = self.slowest, len(self.teams[self.slowest].nodes) - 1, self.time
        while node >= 0:
            if team not in tables:
                tables[team] = self._lists(team)
            roles, sources, previous, anchors, starts, ends = tables[team]
            role, start, before, cause = roles[node], starts[node], previous[node], None
            if before >= 0 and ends[before] >= now - _TIE:
                if role == WAIT:
                    yield team, node, 0, 0
                node = before
                continue
            if role == CROSS_WAIT:
                cause = self.timelines[team].signals[node]
            elif MOVE < role < FOLLOW:
                cause = team, sources[node]
            if cause and now > start + _TIE:
                reached = min(float(self.timelines[cause[0]].end[cause[1]]), now)
                yield team, node, now - reached, 0
                (team, node), now = cause, reached
                continue
            if role == BEGIN and before < 0:
                start = 0.0
            yield team, node, max(now - start, 0), 0
            now = min(now, start)
            if before >= 0 and ends[before] >= now - _TIE:
                node = before
            elif (anchor := anchors[node]) >= 0:
                yield team, node, max(now - ends[anchor], 0), 1
                node, now = anchor, min(now, ends[anchor])
            else:
                break

    def _lists(self, team: int) -> list[list[Any]]:
        nodes, (start, end, _) = self.teams[team].nodes, self.timelines[team]
        on_scalar = np.where(nodes[:, PIPE] == Pipe.S, np.arange(len(nodes)), -1)
        anchors = np.concatenate([[-1], np.maximum.accumulate(on_scalar)[:-1]])
        columns = nodes[:, ROLE], nodes[:, SOURCE], self._previous[team], anchors, start, end
        return [column.tolist() for column in columns]
