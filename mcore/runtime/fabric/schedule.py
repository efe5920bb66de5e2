"""A seeded schedule: one core runs at a time, and the seed alone decides which one is next."""

from random import Random

from mcore.runtime.fabric.shared import SharedFabric
from mcore.trace import Step

_SWITCH_CHANCES = (1.0, 0.3, 0.05, 0.0)
"""How often a core that could go on gives way. Each launch draws one, so that some seeds mix the
cores finely and others let one run far ahead."""
_LONGEST_TURN = 1000
"""Chances to give way that a core may pass up in a row, so that no busy wait holds the turn."""


class Turns(SharedFabric):
    """The fabric under a seeded schedule: only the core that holds the turn runs.

    A core may give way before each GM access and cross-core flag, and must when it waits or ends.
    """

    def __init__(self, fabric: SharedFabric) -> None:
        vars(self).update(vars(fabric))
        self._chance, self._streak, self._has_turn = 0.0, 0, False

    def seed(self, seed: int) -> None:
        """Begin a launch. Every worker draws the same first core."""
        common = Random(f"{seed}")
        self._chance, self._streak = common.choice(_SWITCH_CHANCES), 0
        self._has_turn = common.randrange(self._count) == self._me
        self._random = Random(f"{seed} {self._me}")

    def await_turn(self) -> None:
        if not self._has_turn:
            self._wake[self._me].acquire()
            self._has_turn = True

    def offer_turn(self) -> None:
        self._streak += 1
        if self._random.random() < self._chance or self._streak > _LONGEST_TURN:
            self._block()

    def on_step(self, step: Step) -> None:
        """Observes a core, which may give way before each access to GM."""
        if step.gm is not None:
            self.offer_turn()

    def set_flag(self, actor: int, flag: int, mode: int) -> None:
        self.offer_turn()
        super().set_flag(actor, flag, mode)

    def wait_flag(self, flag: int, rank: int = 0) -> bool:
        self.offer_turn()
        return super().wait_flag(flag, rank)

    def finish_block(self, last: bool) -> None:
        super().finish_block(last)
        if self._has_turn:
            self._pass_turn()

    def _pass_turn(self) -> None:
        self._has_turn, self._streak = False, 0
        if ready := self._ready():
            self._wake[self._random.choice(ready)].release()

    def _block(self) -> None:
        self._pass_turn()
        self.await_turn()

    def _nap(self, seconds: float) -> None:
        self._block()

    def _unblock(self, workers: list[int]) -> None:
        """Nothing to do: workers that are ready run when their turn comes."""
