"""Where a launch's buffers lie in each private memory."""

import pickle
from collections import defaultdict
from typing import NamedTuple

from mcore.findings import Frame, own_frame
from mcore.grid import CoreId
from mcore.timing.profile import Profile

_MEMORIES = "UB", "L1", "L0A", "L0B", "L0C"
_MAX_PIECES = 64


class Piece(NamedTuple):
    label: str
    start: int
    size: int
    """Of one buffer."""
    buffers: int
    frame: Frame | None
    lane: int = 0
    """Pieces that overlap, as those of two stages do, are drawn one below the other."""

    @property
    def end(self) -> int:
        return self.start + self.size * self.buffers


class Map(NamedTuple):
    memory: str
    core: CoreId
    capacity: int
    pieces: list[Piece]


def of(profile: Profile) -> list[Map]:
    """The memories of the busiest core of each kind."""
    estimate = profile._estimate
    by_load = sorted(zip(estimate.teams, estimate.busy), key=lambda pair: pair[1].sum())
    maps = []
    for team in {team.kind: team for team, _ in by_load}.values():
        program = estimate.accesses.logs[team.actors[0]].summary.program
        pieces: dict[str, list[Piece]] = defaultdict(list)
        for holder, memory, start, size, buffers, stack, *_ in program.reservations:
            pieces[memory].append(Piece(holder, start, size, buffers, own_frame(stack)))
        # A tensor that the kernel placed by itself is known only from the operands in it.
        spans: dict[tuple[str, str], tuple[int, int]] = {}
        for step in pickle.loads(program.pickled_listing).steps:
            for region in step.reads + step.writes:
                memory, lo, hi = region.memory, region.lo, region.hi
                if lo < hi and not any(p.start <= lo < p.end for p in pieces[memory]):
                    key = memory, str(region.owner or "the library's scratch space")
                    first, last = spans.get(key, (lo, hi))
                    spans[key] = min(first, lo), max(last, hi)
        for (memory, label), (lo, hi) in spans.items():
            pieces[memory].append(Piece(label, lo, hi - lo, 1, None))
        maps += [
            Map(memory, team.cores[0], estimate.chip.capacity(memory), _in_lanes(pieces[memory]))
            for memory in _MEMORIES
            if pieces[memory]
        ]
    return sorted(maps, key=lambda each: _MEMORIES.index(each.memory))


def _in_lanes(pieces: list[Piece]) -> list[Piece]:
    ends, placed = list[int](), []
    largest = sorted(pieces, key=lambda piece: piece.start - piece.end)[:_MAX_PIECES]
    for piece in sorted(largest, key=lambda piece: piece.start):
        lane = next((lane for lane, end in enumerate(ends) if end <= piece.start), len(ends))
        ends[lane : lane + 1] = [piece.end]
        placed.append(piece._replace(lane=lane))
    return placed
