"""The device that a launch uses if it names none."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from mcore.chip import Chip
from mcore.runtime import device_scopes
from mcore.runtime.device import Device


@dataclass
class Defaults:
    """How to make the default device, which launches use outside any `with` block."""

    chip: Chip
    make: Callable[[Chip], Device]


defaults = Defaults(Chip(), Device)


@cache
def _shared(make: Callable[[Chip], Device], chip: Chip, pid: int) -> Device:
    return make(chip)


def current_device(chip: str | Chip | None = None) -> Device:
    """The device of the innermost `with` block, or else a default one that the process shares.

    Given a chip, the result has that chip's instruction set. A thread is inside the blocks in which
    it was started.
    """
    wanted = None if chip is None else Chip.of(chip)

    def suitable(scopes: Sequence[device_scopes.Scope]) -> list[device_scopes.Scope]:
        return [s for s in scopes if wanted is None or s.device.chip.arch == wanted.arch]

    around = suitable(device_scopes.scopes())
    device: Device | None = next((s.device for s in reversed(around) if s.open), None)
    chosen = device.chip if device else wanted or defaults.chip
    if around and around[-1].device.chip != chosen:
        raise RuntimeError(
            f"this thread was started inside a block for {around[-1].device.chip.name}, which has "
            f"ended, and would now get {chosen.name}; enter `device.current()` in the thread"
        )
    if device:
        return device
    if (beside := suitable(device_scopes.in_main_thread)) and beside[-1].device.chip != chosen:
        warnings.warn(
            f"this thread gets the default {chosen.name}, since it was started outside the main "
            f"thread's block for {beside[-1].device.chip.name}; enter `device.current()` in it",
            RuntimeWarning,
            stacklevel=2,
        )
    return _shared(defaults.make, chosen, os.getpid())
