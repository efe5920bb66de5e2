"""What a device keeps in order to profile its launches."""

from hashlib import blake2b

from mcore.check.accesses import Accesses
from mcore.chip import Chip
from mcore.timing.estimate import Estimate
from mcore.timing.parameters import Timing
from mcore.timing.profile import Profile
from mcore.timing.program import summarise_and_build

_KEPT = 4


class Profiler:
    """The estimate is a function of traces and addresses, so a repeated launch reuses it."""

    analyse = staticmethod(summarise_and_build)

    def __init__(self, chip: Chip, timing: Timing | bool) -> None:
        if not isinstance(timing, Timing | bool):
            raise TypeError(f"profile is True, False or an mcore.Timing, not {timing!r}")
        self.chip = chip
        self.timing = timing if isinstance(timing, Timing) else Timing.of(chip)
        self._recent: dict[object, Profile] = {}

    def profile(self, accesses: Accesses, workers: int) -> Profile:
        programs = b"".join([log.summary.program.key for log in accesses.logs])
        key = accesses.grid, blake2b(programs + accesses.address.tobytes()).digest()
        if key not in self._recent:
            if len(self._recent) == _KEPT:
                del self._recent[next(iter(self._recent))]
            self._recent[key] = Profile(Estimate(accesses, workers, self.chip, self.timing))
        return self._recent[key]
