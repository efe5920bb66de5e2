"""First, warm and replayed launches side by side.

A first launch forks the cores. A warm one runs the kernel's code on cores that have run it before.
A replayed one runs only the arithmetic, from a tape.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mcore
from benchmarks import on_mcore, operators
from benchmarks.measure import Job, Row, best, ratio
from benchmarks.workloads import TINY, WORKLOADS, Array, Workload
from mcore import cpp

Prepare = Callable[[mcore.Device], Job]

_HERE = Path(__file__).parent
_RMS_NORM = _HERE.parents[1] / "examples/rms_norm_custom"
_TIMES_NUMPY = dict(zip(WORKLOADS, (1.7, 0.8, 0.09, 0.7, 0.06, 1.2), strict=True))
"""The most that a replayed launch should take."""
_UNTIL_REPLAYED = 5


class Times(NamedTuple):
    first: float
    warm: float
    replayed: float
    baseline: float

    def row(self, name: str, value: float, target: float | None, at_least: bool = False) -> Row:
        times = " / ".join(f"{seconds * 1e3:.2f}" for seconds in self)
        multiples = " / ".join(f"{seconds / self.baseline:.2f}" for seconds in self[:-1])
        return Row(name, value, target, at_least, f"{times} ms; {multiples} x")


def measured(
    chip: str, prepare: Prepare, baseline: Job, check: Callable[[object], object] = id
) -> Times:
    """Raises unless the launches are replayed, with the bits of a warm one."""
    with mcore.Device(chip, replay=False) as plain, mcore.Device(chip) as replaying:
        warm, repeated = prepare(plain), prepare(replaying)

        def cold() -> None:
            plain.close()
            plain._summaries.clear()
            warm()

        (first,) = best(cold, seconds=0, rounds=1)
        for _ in range(_UNTIL_REPLAYED):
            repeated()
        with replaying.recording() as reports:
            check(result := repeated())
        if not all(report.replayed for report in reports):
            raise RuntimeError("a repeated launch was not replayed")
        if np.asarray(result).tobytes() != np.asarray(warm()).tobytes():
            raise RuntimeError("a replayed launch has other results than a warm one")
        del reports, result
        return Times(first, *best(warm, repeated, baseline, seconds=1, in_a_row=2))


def workloads(cores: int) -> Iterator[Row]:
    print("  after each ratio: first / warm / replayed / baseline, and those as its multiples")
    for name, w in WORKLOADS.items():
        inputs = w.inputs()
        prepare = partial(on_mcore.prepare, w, inputs, cores=cores)
        yield _against_numpy(name, w, inputs, prepare, _TIMES_NUMPY[name])
    add = cpp.load(_HERE / "twins.cpp", "add")
    for name in "add_small_tiles", "add_f32":
        inputs = (w := WORKLOADS[name]).inputs()
        prepare = partial(_twin, add, w, inputs, cores)
        yield _against_numpy(f"{name} in C++", w, inputs, prepare, _TIMES_NUMPY[name])
    w = WORKLOADS["add_small_tiles"]
    inputs, project = w.inputs(), cpp.load_operator(_HERE / "add_custom")
    yield _against_numpy("add_small_tiles as a project", w, inputs, partial(_call, project, inputs))
    prepare = partial(on_mcore.prepare, w, inputs, cores=cores, place=np.copy)
    yield _against_numpy("add_small_tiles on ordinary arrays", w, inputs, prepare)
    yield from _not_replayed(cores)


def _against_numpy(
    name: str, w: Workload, inputs: list[Array], prepare: Prepare, target: float | None = None
) -> Row:
    reference, check = partial(w.reference, inputs), partial(w.check, inputs)
    times = measured(on_mcore.chip_for(w), prepare, reference, check)
    return times.row(f"{name}: replayed / numpy", times.replayed / times.baseline, target)


def _twin(
    add: cpp.CppKernel, w: Workload, inputs: list[Array], cores: int, device: mcore.Device
) -> Job:
    x, y, z = map(device.array, [*inputs, inputs[0] * 0])
    return lambda: device.launch(add, cores, x, y, z, z.size, w.tile_cols) and z


def _call(project: Callable[..., object], inputs: list[Array], device: mcore.Device) -> Job:
    """The whole call: shape inference, tiling, a new output and workspace, and the launch."""
    arrays = list(map(device.array, inputs))

    def call() -> object:
        with device.current():
            return project(*arrays)

    return call


def _not_replayed(cores: int) -> Iterator[Row]:
    """What it costs to look for a replay in vain."""
    x, y = TINY.inputs()
    rms_norm = partial(_call, cpp.load_operator(_RMS_NORM), [x.repeat(16, 1), y[0].repeat(16)])

    def new_values(device: mcore.Device) -> Job:
        tile, factors = device.array(x), iter(range(1 << 30))
        return lambda: device.launch(on_mcore.scale, cores, tile, 1 + next(factors) * 1e-9)

    for name, prepare in ("RMS norm, which reads scalars", rms_norm), ("new values", new_values):
        with mcore.Device() as looking, mcore.Device(replay=False) as plain:
            with looking.recording() as reports:
                times = best(prepare(looking), prepare(plain), rounds=_UNTIL_REPLAYED)
            if any(report.replayed for report in reports):
                raise RuntimeError(f"{name}: a launch was replayed")
        yield ratio(f"{name}: replay on / off", times[0], times[1], 1.05)


def large_cases(cores: int) -> Iterator[Row]:
    print("  after each ratio: first / warm / replayed / baseline, and those as its multiples")
    for case in operators.cases(cores):
        times = measured(case.chip, case.prepare, case.baseline)
        name = f"{case.name}: warm / replayed, beside {case.against}"
        yield times.row(name, times.warm / times.replayed, 2, at_least=True)
