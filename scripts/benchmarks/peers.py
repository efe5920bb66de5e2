"""The six workloads against numpy and Triton's interpreter, and what checks and profiles add."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean

import mcore
from benchmarks import on_mcore
from benchmarks.measure import Job, Row, best, ratio, unseen
from benchmarks.workloads import WORKLOADS, Array, Workload

_TRITON_TARGETS = {"add_small_tiles": 75.0, "matmul_f16": 10.0}


def workloads(cores: int) -> Iterator[Row]:
    with ExitStack() as devices:
        jobs = {}
        for name, w in WORKLOADS.items():
            inputs, device = (
                w.inputs(),
                devices.enter_context(mcore.Device(on_mcore.chip_for(w), replay=False)),
            )
            jobs[name] = job = on_mcore.prepare(w, inputs, device, cores)
            w.check(inputs, job())
            times = best(job, partial(w.reference, inputs), seconds=3)
            yield ratio(f"{name}: mcore / numpy", times[0], times[1], w.target)
            yield from _analyses(name, w, inputs, cores, job, unseen(device, job))
        if find_spec("triton"):
            yield from _against_triton(jobs)
        else:
            print("  install torch and triton to compare with Triton's interpreter")


def _analyses(
    name: str, w: Workload, inputs: list[Array], cores: int, seen: Job, new: Job
) -> Iterator[Row]:
    chip = on_mcore.chip_for(w)
    with (
        mcore.Device(chip, check="off", replay=False) as off,
        mcore.Device(chip, profile=True, replay=False) as profiling,
    ):
        unchecked, profiled = (on_mcore.prepare(w, inputs, d, cores) for d in (off, profiling))
        checked, plain, anew, timed = best(
            seen, unchecked, new, unseen(profiling, profiled), seconds=2
        )
    yield ratio(f"{name}: checked / unchecked", checked, plain, 1.5)
    yield ratio(f"{name}: checked, traces not seen before / unchecked", anew, plain, 1.5)
    yield ratio(f"{name}: profiled / not, traces not seen before", timed, anew, 2)


def _against_triton(jobs: dict[str, Job]) -> Iterator[Row]:
    from benchmarks import on_triton

    speedups = []
    for name, w in WORKLOADS.items():
        inputs = w.inputs()
        job = on_triton.prepare(w, inputs)
        w.check(inputs, job())
        theirs, ours = best(job, jobs[name], seconds=6)
        speedups.append(theirs / ours)
        yield ratio(f"{name}: Triton / mcore", theirs, ours, _TRITON_TARGETS.get(name), True)
    yield Row("geometric mean: Triton / mcore", geometric_mean(speedups), 50, True)
