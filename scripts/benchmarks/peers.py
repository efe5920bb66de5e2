"""The six workloads against numpy and Triton's interpreter, and what checks and profiles add."""

import os
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean

import numpy as np

import mcore
from benchmarks import on_mcore
from benchmarks.measure import Job, Row, best, ratio, unseen
from benchmarks.workloads import WORKLOADS

_TRITON_TARGETS = {"add_small_tiles": 75.0, "matmul_f16": 10.0}


def workloads(cores: int) -> Iterator[Row]:
    times = {}
    for name, w in WORKLOADS.items():
        inputs, chip = w.inputs(), on_mcore.chip_for(w)
        with (
            mcore.Device(chip) as on,
            mcore.Device(chip, check="off") as off,
            mcore.Device(chip, profile=True) as profiling,
        ):
            job, unchecked, profiled = (
                on_mcore.prepare(w, inputs, d, cores) for d in (on, off, profiling)
            )
            w.check(inputs, job())
            times[name], numpy = best(job, partial(w.reference, inputs), seconds=2)
            yield ratio(f"{name}: mcore / numpy", times[name], numpy, w.target)
            checked, plain, anew, timed = best(
                job, unchecked, unseen(on, job), unseen(profiling, profiled), seconds=2
            )
            yield ratio(f"{name}: checked / unchecked", checked, plain, 1.5)
            yield ratio(f"{name}: checked, traces not seen before / unchecked", anew, plain, 1.5)
            yield ratio(f"{name}: profiled / not, traces not seen before", timed, anew, 2)
    if not find_spec("triton"):
        print("  install torch and triton to compare with Triton's interpreter")
        return
    from benchmarks import on_triton

    speedups = []
    for name, w in WORKLOADS.items():
        inputs = w.inputs()
        job = on_triton.prepare(w, inputs)
        w.check(inputs, job())
        row = ratio(f"{name}: Triton / mcore", best(job)[0], times[name], _TRITON_TARGETS.get(name))
        speedups.append(row.ratio)
        yield row._replace(at_least=True)
    yield Row("geometric mean: Triton / mcore", geometric_mean(speedups), 50, True)


def host(cores: int) -> Iterator[Row]:
    """What the host adds to a large launch."""
    w = WORKLOADS["add_f32"]
    inputs = w.inputs()
    with mcore.Device() as device:
        in_gm, outside = (on_mcore.prepare(w, inputs, device, cores, p) for p in (None, np.copy))
        target = device.array(inputs[0])
        direct, copied, copy = best(in_gm, outside, lambda: np.copyto(target, inputs[0]))
        yield ratio(
            "ordinary arrays: extra time / 3 copies in and 1 out", copied - direct, 4 * copy, 1
        )

    cpus = sorted(os.sched_getaffinity(0))
    for name, w in WORKLOADS.items():
        times = []
        for count in (1, 2):
            with mcore.Device(on_mcore.chip_for(w)) as device:
                job = on_mcore.prepare(w, w.inputs(), device, cores)
                job()
                for pid in (0, *device.pids):
                    os.sched_setaffinity(pid, cpus[:count])
                times += best(job)
                os.sched_setaffinity(0, cpus)
                if count == 1:
                    share = _host_share(job)
        yield ratio(f"{name}: one CPU / two", times[0], times[1], 1.8, at_least=True)
        yield Row(f"{name}: the host's share of the work, in percent", 100 * share, 10)


def _host_share(job: Job) -> float:
    """With the cores on one CPU, wall time is all the work."""
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(10):
        job()
    return (time.process_time() - cpu) / (time.perf_counter() - wall)
