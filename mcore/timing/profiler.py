"""What a device keeps in order to profile its launches."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from mcore.check.accesses import Accesses
from mcore.chip import Chip
from mcore.region import Integers
from mcore.timing.estimate import Estimate
from mcore.timing.parameters import Timing
from mcore.timing.profile import Profile
from mcore.timing.program import summarise_and_build

_KEPT = 4
_ROOM = 1 << 38
_ALIGNMENT = 512


class Profiler:
    """Makes profiles, and keeps the last few: equal traces and addresses give an equal one."""

    analyse = staticmethod(summarise_and_build)

    def __init__(self, chip: Chip, timing: Timing | bool) -> None:
        if not isinstance(timing, Timing | bool):
            raise TypeError(f"profile is True, False or an mcore.Timing, not {timing!r}")
        self.chip = chip
        self.timing = timing if isinstance(timing, Timing) else Timing.of(chip)
        self._recent: dict[object, Profile] = {}

    def profile(
        self,
        accesses: Accesses,
        arguments: Sequence[tuple[str, int, int]],
        workers: int,
        checked: bool,
    ) -> Profile:
        address = _relocated(accesses, arguments)
        programs = b"".join([log.summary.program.digest for log in accesses.logs])
        digest = blake2b(programs + address.tobytes())
        if accesses.any_folded:
            digest.update(b"".join([step.tag for step in accesses.steps]) + accesses.step.tobytes())
        key = accesses.grid, digest.digest(), checked
        if key not in self._recent:
            if len(self._recent) == _KEPT:
                del self._recent[next(iter(self._recent))]
            estimate = Estimate(accesses, address, workers, self.chip, self.timing)
            self._recent[key] = Profile(estimate, arguments, checked)
        return self._recent[key]


def _relocated(accesses: Accesses, arguments: Sequence[tuple[str, int, int]]) -> Integers:
    """The accesses' addresses, with each array argument moved to a fixed place.

    The estimate then does not depend on where the arrays were allocated. Arrays that overlap move
    together, and each keeps its alignment.
    """
    starts, shifts, reached = [0], [0], 0
    for place, (_, start, end) in sorted(enumerate(arguments, 1), key=lambda each: each[1][1:]):
        if reached <= start < end:
            starts.append(start)
            shifts.append(place * _ROOM - start + start % _ALIGNMENT)
        reached = max(reached, end)
    shift: Integers = np.array(shifts)[np.searchsorted(starts, accesses.lo, "right") - 1]
    return accesses.address + shift
