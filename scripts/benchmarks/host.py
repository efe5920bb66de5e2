"""What the host adds to a large launch, and what a second CPU gains."""

import os
import time
from collections.abc import Iterator

import numpy as np

import mcore
from benchmarks import on_mcore
from benchmarks.measure import Job, Row, best, ratio
from benchmarks.workloads import WORKLOADS


def costs(cores: int) -> Iterator[Row]:
    yield _ordinary_arrays(cores)
    cpus = sorted(os.sched_getaffinity(0))
    for name, w in WORKLOADS.items():
        inputs, chip = w.inputs(), on_mcore.chip_for(w)
        with mcore.Device(chip, replay=False) as first, mcore.Device(chip, replay=False) as second:
            on_one = _confined(on_mcore.prepare(w, inputs, first, cores), cpus[:1])
            on_two = _confined(on_mcore.prepare(w, inputs, second, cores), cpus[:2])
            one, two = best(on_one, on_two, seconds=3)
            share = _host_share(on_one)
        yield ratio(f"{name}: one CPU / two", one, two, 1.8, at_least=True)
        yield Row(f"{name}: the host's share of the work, in percent", 100 * share, 10)


def _ordinary_arrays(cores: int) -> Row:
    w = WORKLOADS["add_f32"]
    inputs = w.inputs()
    with mcore.Device(replay=False) as device:
        in_gm, outside = (on_mcore.prepare(w, inputs, device, cores, p) for p in (None, np.copy))
        target = device.array(inputs[0])
        direct, copied, copy = best(in_gm, outside, lambda: np.copyto(target, inputs[0]), seconds=3)
    return ratio(
        "ordinary arrays: extra time / 3 copies in and 1 out", copied - direct, 4 * copy, 1
    )


def _confined(job: Job, cpus: list[int]) -> Job:
    """`job` on these CPUs. The cores that its first run forks stay on them."""

    def run() -> None:
        before = os.sched_getaffinity(0)
        os.sched_setaffinity(0, cpus)
        job()
        os.sched_setaffinity(0, before)

    return run


def _host_share(job: Job) -> float:
    """With the host and the cores on one CPU, wall time is all the work."""
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(10):
        job()
    return (time.process_time() - cpu) / (time.perf_counter() - wall)
