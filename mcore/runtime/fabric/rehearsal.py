"""Finding out whether a Python kernel needs a cube core, by letting single cores try it.

A kernel without a `kernel_type` is mixed if it registers a Matmul. That it can name
`register_matmul` proves nothing, since the call may lie in a branch that is never taken. So a core
of each kind runs alone and muted, until it makes that call or ends. Its stores are then undone.
"""

from collections.abc import Sequence

import numpy as np

from mcore.core.core import Core
from mcore.core.spins import Spin, Stuck
from mcore.region import Array, Region
from mcore.runtime.fabric.shared import SharedFabric
from mcore.trace import Step

_PATIENCE = 1 << 14
"""After this many accesses, a spin is taken to wait for another core."""


class Alone(SharedFabric):
    """The fabric of a rehearsal: every flag is taken to be set already."""

    def __init__(self, fabric: SharedFabric) -> None:
        vars(self).update(vars(fabric))

    def set_flag(self, actor: int, flag: int, mode: int) -> None:
        pass

    def wait_flag(self, flag: int, rank: int = 0) -> bool:
        return True

    def receive(self, senders: Sequence[int]) -> tuple[int, bytes]:
        raise Stuck("alone")

    def pause(self, spin: Spin) -> bool:
        if spin.spun >= _PATIENCE:
            raise Stuck("alone")
        return False


class Stores:
    """Observes a core, and keeps what each of its stores overwrites."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._old: dict[tuple[Region, int], Array] = {}

    def on_step(self, step: Step) -> None:
        if step.gm and step.stores and step.gm.lo < step.gm.hi:
            region, address = key = step.gm, self._core.addresses[-1]
            if key not in self._old:
                self._old[key] = np.empty(region.shape, region.dtype)
                region.load(self._core.gm, self._old[key], address)

    def undo(self) -> None:
        for (region, address), old in reversed(self._old.items()):
            region.store(self._core.gm, old, address)
