"""Cores that run equal programs form a team, and are scheduled as one."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from mcore.check.accesses import Accesses
from mcore.grid import AIC, CoreId
from mcore.region import Integers
from mcore.timing.program import ISSUED, OPERATION, SOURCE, Operation, Program


class Team(NamedTuple):
    cores: list[CoreId]
    actors: list[int]
    """The first actor of each core."""
    operations: list[Operation]
    nodes: Integers
    """The programs of the blocks that one core runs, end to end."""
    rows: Integers
    """For each core and each MOVE, the row of the launch's GM accesses."""
    footprints: list[dict[str, int]]

    @property
    def kind(self) -> str:
        return self.cores[0].kind


def form(accesses: Accesses, workers: int) -> list[Team]:
    """The teams of a launch. Core `i` of `workers` runs actors `i`, `i + workers` and so on."""
    grid = accesses.grid
    programs: list[Program] = [log.summary.program for log in accesses.logs]
    alike = defaultdict(list)
    for actor in range(workers):
        own = [program.digest for program in programs[actor::workers]]
        # The cores of a mixed block signal each other, so their partners must be alike too.
        partners = sorted(a for each in grid.route(actor, 2) for a in each) if grid.mixed else ()
        key = grid.core(actor).kind == AIC, *own, *[programs[a].digest for a in partners]
        alike[key].append(actor)
    first_row = accesses.first_row.tolist()

    def rows(actor: int) -> list[Integers]:
        return [programs[a].rows + first_row[a] for a in range(actor, grid.actors, workers)]

    return [
        Team(
            [grid.core(actor) for actor in actors],
            actors,
            *_chain(programs[actors[0] :: workers]),
            np.concatenate([r for actor in actors for r in rows(actor)]).reshape(len(actors), -1),
            [program.footprint for program in programs[actors[0] :: workers]],
        )
        for actors in alike.values()
    ]


def _chain(programs: list[Program]) -> tuple[list[Operation], Integers]:
    if len(programs) == 1:
        return programs[0].operations, programs[0].nodes
    operations: list[Operation] = []
    starts: dict[bytes, int] = {}
    parts, count, issued = [], 0, 0
    for program in programs:
        if program.digest not in starts:
            starts[program.digest] = len(operations)
            operations += program.operations
        nodes = program.nodes.copy()
        nodes[:, [OPERATION, SOURCE, ISSUED]] += starts[program.digest], count, issued
        parts.append(nodes)
        count, issued = count + len(nodes), nodes[-1, ISSUED]
    return operations, np.concatenate(parts)
