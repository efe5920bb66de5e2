"""Fitting the model's few free figures, and testing it on families that a fit has not seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import mcore
from calibration.rows import Row
from mcore.arch import ARCHS
from mcore.region import Array

START = {
    "hbm_efficiency": (0.93, 1.02),
    "turnaround": (0.55, 0.55),
    "l2_bytes_per_cycle": (3000, 3000),
    "miss_ns": (300, 340),
    "vector_requests": (48, 64),
    "cube_requests": (70, 120),
    "turn_ns": (12, 1.5),
    "refetch": (1, 0.3),
    "l1_contention": (0.8, 0.8),
}
"""The free figures, with first values for the 910B and the 950. docs/timing.md derives them."""

_NUDGE = 0.1
_ROUNDS = 3
_NOISE = 0.04
"""Two published runs of one kernel differ by 1 to 7%. A larger error weighs less and less."""
_DOUBT = 0.25
"""How far a figure is expected to lie from its first value."""


class Fitter:
    """Gauss-Newton steps on logarithms, for the rows of one instruction set."""

    def __init__(self, runs: Sequence[tuple[Row, mcore.Profile]]) -> None:
        self._runs, chip = runs, runs[0][0].chip
        self._shipped = mcore.Timing.of(chip)
        self._start = np.array([each[ARCHS.index(chip.arch)] for each in START.values()])
        self._first = self.errors(np.zeros(len(START)))
        nudged = [self.errors(step) for step in _NUDGE * np.eye(len(START))]
        self._slopes = (np.array(nudged) - self._first).T / _NUDGE

    def figures(self, shift: Array) -> dict[str, float]:
        return {name: float(f"{v:.3g}") for name, v in zip(START, self._start * np.exp(shift))}

    def errors(self, shift: Array) -> Array:
        """The logarithm of estimate over measurement, for each row."""
        timing = replace(self._shipped, **self.figures(shift))  # type: ignore[arg-type]
        return np.log([r.estimate_us(p.under(timing)) / r.measured_us for r, p in self._runs])

    def fit(self, without: str = "") -> tuple[dict[str, float], Array]:
        """The figures that suit all families but one, and every row's error with them."""
        seen = np.array([row.family != without for row, _ in self._runs])
        shift, errors, slopes = np.zeros(len(START)), self._first, self._slopes
        for _ in range(_ROUNDS):
            weighted = slopes.T * seen / (_NOISE**2 + errors**2)
            curvature = weighted @ slopes + np.eye(len(START)) / _DOUBT**2
            shift = shift - np.linalg.solve(curvature, weighted @ errors + shift / _DOUBT**2)
            errors = self.errors(shift)
        return self.figures(shift), errors
