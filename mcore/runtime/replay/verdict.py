"""What the host keeps of a launch that had no finding, for the launches that repeat it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mcore.check.accesses import Accesses
from mcore.check.intervals import Intervals
from mcore.core.tape.entries import Group
from mcore.core.unwritten import CHUNK, Unwritten
from mcore.region import Array
from mcore.runtime.launch import Launch
from mcore.runtime.replay.placement import Placement
from mcore.runtime.workers import messages

if TYPE_CHECKING:
    from mcore.timing.profile import Profile


@dataclass
class Verdict:
    """Equal traces at equal places have equal findings, so none of the analysis is repeated."""

    request: messages.Request
    placement: Placement
    digests: list[bytes]
    """The digest of each actor's trace."""
    accesses: Accesses
    stored: dict[int, Intervals]
    """See `Arguments.stored`."""
    profile: Profile | None
    written: set[int]
    """The groups that are stored to."""
    loads_unwritten: set[int]
    """The positions in `request.unwritten` of the ranges that some load reaches."""
    chunks: dict[int, list[int]]
    """By the same positions: the chunks of each workspace that the launch touches."""

    @classmethod
    def of(
        cls,
        launch: Launch,
        placement: Placement,
        accesses: Accesses,
        stored: dict[int, Intervals],
        profile: Profile | None,
    ) -> Verdict:
        request, real = launch.request, accesses.lo < accesses.hi
        loads = ~accesses.writes | accesses.each(lambda step: bool(step.atomic))
        loaded, chunks = set(), {}
        for position, watched in enumerate(request.unwritten):
            rows = real & (accesses.lo < watched.hi) & (watched.lo < accesses.hi)
            if request.options.check and (rows & loads).any():
                loaded.add(position)
            if watched.chunks and rows.any():
                chunks[position] = _chunks(watched, accesses.lo[rows], accesses.hi[rows])
        return cls(
            request,
            placement,
            [outcome.digest.removesuffix(messages.IN_ORDER) for outcome in launch.outcomes],
            Accesses(accesses.grid, accesses.logs),
            stored,
            profile,
            set(placement.group_of(accesses.lo[accesses.writes & real]).tolist()),
            loaded,
            chunks,
        )

    @property
    def signals(self) -> bool:
        return any(summary.signals for summary in self.accesses.summaries.values())

    @property
    def instructions(self) -> list[int]:
        """How many instructions each actor issued."""
        return [log.summary.instructions for log in self.accesses.logs]

    def groups(self, placement: Placement) -> list[Group]:
        return [Group(*span, n in self.written) for n, span in enumerate(placement.groups)]


def _chunks(watched: Unwritten, starts: Array, ends: Array) -> list[int]:
    assert watched.chunks
    origin = watched.chunks[0]
    spans = np.unique(np.stack([starts - origin, ends - 1 - origin], 1) // CHUNK, axis=0)
    return sorted({chunk for first, last in spans.tolist() for chunk in range(first, last + 1)})
