"""Timing, and the table of results."""

import time
from collections.abc import Callable
from typing import NamedTuple

import mcore

Job = Callable[[], object]


class Row(NamedTuple):
    """A ratio and its target, which is a floor if `at_least` and else a ceiling."""

    name: str
    ratio: float
    target: float | None = None
    at_least: bool = False
    detail: str = ""

    def __str__(self) -> str:
        goal = ""
        if self.target is not None:
            met = self.ratio >= self.target if self.at_least else self.ratio <= self.target
            goal = (
                f"{'>=' if self.at_least else '<='} {self.target:<5g}{'met' if met else 'MISSED'}"
            )
        return f"  {self.name:<62}{self.ratio:8.2f}  {goal:<16}{self.detail}"


def ratio(
    name: str, top: float, bottom: float, target: float | None = None, at_least: bool = False
) -> Row:
    """The ratio of two times in seconds."""
    return Row(name, top / bottom, target, at_least, f"{top * 1e3:.3f} / {bottom * 1e3:.3f} ms")


def best(*jobs: Job, seconds: float = 1.0, rounds: int = 3, in_a_row: int = 1) -> list[float]:
    """The best warm time of each job. They take turns, so that a noisy spell hits all alike.

    A job that runs twice `in_a_row` finds its own data in the CPU's caches, and not another's.
    """
    for job in jobs:
        job()
    times, end = [float("inf")] * len(jobs), time.perf_counter() + seconds
    while rounds > 0 or time.perf_counter() < end:
        rounds -= 1
        for index, job in enumerate(jobs):
            for _ in range(in_a_row):
                start = time.perf_counter()
                job()
                times[index] = min(times[index], time.perf_counter() - start)
    return times


def unseen(device: mcore.Device, job: Job) -> Job:
    """`job` on warm workers, with its traces analysed and timed anew, as for a new shape."""

    def run() -> None:
        device._summaries.clear()
        if device._profiler:
            device._profiler._recent.clear()
        job()

    return run
