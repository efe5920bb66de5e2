"""The large cases of the shipped operators, against numpy or BLAS doing the same work."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from math import prod
from typing import Any, NamedTuple

import numpy as np

import mcore
from benchmarks.measure import Job, Row, best, ratio, unseen


def _products(count: int, m: int, n: int, k: int) -> Job:
    """`count` float32 products of an m-by-k and a k-by-n matrix."""
    a, b, c = (np.ones(shape, np.float32) for shape in ((m, k), (k, n), (m, n)))

    def run() -> None:
        for _ in range(count):
            np.matmul(a, b, out=c)

    return run


def _copy(values: dict[str, Any], result: Any) -> Job:
    """numpy making the same copy, into memory that is already there."""
    x, out = np.array(values["x"]), np.array(result)
    if "perm" in values:
        return partial(np.copyto, out, x.transpose(values["perm"]))
    if "strides" in values:
        slices = map(slice, values["begin"], values["end"], values["strides"])
        return partial(np.copyto, out, x[tuple(slices)])
    return partial(np.copyto, out, x)


def _convolution(values: dict[str, Any], result: Any) -> Job:
    """One product for each output plane, with channels padded to 16."""
    batch, _, depth, height, width = result.shape
    outputs, inputs, *window = values["weight"].shape
    n, k = outputs + -outputs % 16, (inputs + -inputs % 16) * prod(window)
    return _products(batch * depth, height * width, n, k)


def _chunk_state(values: dict[str, Any], result: Any) -> Job:
    """One product for each head of each chunk."""
    *heads, n, p = result.shape
    return _products(prod(heads), n, p, values["xt"].shape[2])


_BASELINES: dict[str, tuple[Callable[..., Job], str, float]] = {
    "transpose": (_copy, "numpy", 2),
    "broadcast_to": (_copy, "numpy", 2),
    "strided_slice": (_copy, "numpy", 50),
    "conv3d": (_convolution, "BLAS", 3),
    "mamba2_chunk_state": (_chunk_state, "BLAS", 5),
}


class Case(NamedTuple):
    name: str
    chip: str
    prepare: Callable[[mcore.Device], Job]
    baseline: Job
    against: str
    target: float
    """The most that a warm launch should take, as a multiple of the baseline."""


def cases(cores: int) -> Iterator[Case]:
    for name, (baseline, against, target) in _BASELINES.items():
        operator: mcore.Operator = import_module(f"kernels.{name}").OPERATOR
        for case, description in operator.cases.items():
            if description.get("size") != "large":
                continue
            with mcore.Device(chip := operator.chips[0]) as device:
                drawn = operator.draw(case).items()
                inputs = {k: v if v is None else device.array(v) for k, v in drawn}
                values = operator.case(case) | inputs | {"cores": cores}
                prepare = partial(_job, operator, values)
                theirs = baseline(values, prepare(device)())
            yield Case(f"{name} {case}", chip, prepare, theirs, against, target)


def _job(operator: mcore.Operator, values: dict[str, Any], device: mcore.Device) -> Job:
    return partial(operator.call, operator.run, values | {"device": device})


def large_cases(cores: int) -> Iterator[Row]:
    for name, chip, prepare, baseline, against, target in cases(cores):
        with (
            mcore.Device(chip, replay=False) as on,
            mcore.Device(chip, check="off", replay=False) as off,
        ):
            ours, theirs = best(prepare(on), baseline)
            yield ratio(f"{name}: mcore / {against}", ours, theirs, target)
            anew, plain = best(unseen(on, prepare(on)), prepare(off))
            yield ratio(f"{name}: checked anew / unchecked", anew, plain, 1.5)
