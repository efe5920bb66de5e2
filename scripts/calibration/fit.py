"""Fitting the model's few free figures, and testing it on kernels that a fit has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

import mcore
from calibration.rows import Row
from mcore.arch import ARCHS
from mcore.region import Array

START: dict[str, tuple[float, float | None]] = {
    "hbm_efficiency": (0.93, 1.02),
    "page_cost": (50, 14),
    "turnaround": (0.55, 0.55),
    "l2_bytes_per_cycle": (3000, 3000),
    "miss_ns": (300, 340),
    "vector_requests": (48, 64),
    "cube_requests": (70, 120),
    "turn_ns": (12, 1.5),
    "refetch": (1, 0.3),
    "l1_contention": (0.8, 0.8),
    "ub_load_bytes_per_cycle": (108, 98),
    "scalar_latency_cycles": (16, 12),
    "launch_ns": (1100, None),
    "cold_start_ns": (200, None),
    "issue_cycles": (2, None),
    "scalar_cycles": (6, None),
    "scalar_store_cycles": (6, None),
    "counter_mode_cycles": (16, None),
    "store_bytes_per_cycle": (63, None),
    "ub_hit_ns": (130, None),
    "narrow_turn_ns": (50, None),
}
"""The free figures, with first values for the 910B and the 950. docs/timing.md derives them.

The 950 has no rows from which the others could be told.
"""

_NUDGE = 0.1
_ROUNDS = 40
_NOISE = 0.04
"""Two published runs of one kernel differ by 1 to 7%. A larger error weighs less and less."""
_PRIOR_WIDTH = 0.25
"""How far a figure is expected to lie from its first value."""
_GUESSED = "scalar_cycles", "scalar_store_cycles", "scalar_latency_cycles"
"""Their first values split one measurement by guess, so they may lie twice as far."""


class Fitter:
    """Gauss-Newton steps on logarithms, for the rows of one instruction set.

    A *shift* holds the logarithm of each figure over its first value. The slopes are taken once,
    at the shipped figures, but each fit starts from the first values and is drawn only to them.
    """

    def __init__(self, runs: Sequence[tuple[Row, mcore.Profile]]) -> None:
        self._runs, chip = runs, runs[0][0].chip
        self._shipped, column = mcore.Timing.of(chip), ARCHS.index(chip.arch)
        self._first = {name: each[column] or 0 for name, each in START.items() if each[column]}
        shipped = [getattr(self._shipped, name) / first for name, first in self._first.items()]
        self._shift, self._exact = np.log(shipped), np.array([row.exact for row, _ in runs])
        self._errors = self.errors(self._shift, self._exact)
        steps = self._shift + _NUDGE * np.eye(len(shipped))
        nudged = [self.errors(step, self._exact) for step in steps]
        self._slopes = (np.array(nudged) - self._errors).T / _NUDGE

    def figures(self, shift: Array) -> dict[str, float]:
        factors = zip(self._first.items(), np.exp(shift))
        return {name: float(f"{first * factor:.3g}") for (name, first), factor in factors}

    def errors(self, shift: Array, chosen: Array) -> Array:
        """The logarithm of estimate over measurement, for the chosen rows."""
        figures: dict[str, Any] = self.figures(shift)
        under = cache(lambda profile: profile.under(replace(profile.timing, **figures)))
        runs = compress(self._runs, chosen)
        return np.log([row.estimate_us(under(profile)) / row.measured_us for row, profile in runs])

    def _solve(self, chosen: Array) -> Array:
        """The shift that suits the chosen rows, as far as they are exact."""
        shift, seen = np.zeros(len(self._first)), chosen[self._exact]
        pull = np.array([_PRIOR_WIDTH * (1 + (name in _GUESSED)) for name in self._first]) ** -2
        for _ in range(_ROUNDS):
            errors = self._errors + self._slopes @ (shift - self._shift)
            weighted = self._slopes.T * seen / (_NOISE**2 + errors**2)
            curvature = weighted @ self._slopes + np.diag(pull)
            shift = shift - np.linalg.solve(curvature, weighted @ errors + shift * pull)
        return shift

    def fit(self) -> dict[str, float]:
        """The figures that suit all the exact rows."""
        return self.figures(self._solve(self._exact))

    def left_out(self, family: str) -> Array:
        """The relative errors of one kernel's rows, with figures fitted to the other kernels."""
        own = np.array([row.family == family for row, _ in self._runs])
        return np.expm1(self.errors(self._solve(~own), own))
