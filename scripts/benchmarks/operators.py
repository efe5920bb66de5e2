"""The large cases of the shipped operators, against numpy or BLAS doing the same work."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from math import prod
from typing import Any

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


def large_cases(cores: int) -> Iterator[Row]:
    for name, (baseline, against, target) in _BASELINES.items():
        operator: mcore.Operator = import_module(f"kernels.{name}").OPERATOR
        chip = operator.chips[0]
        with (
            mcore.Device(chip, replay=False) as on,
            mcore.Device(chip, check="off", replay=False) as off,
        ):
            for case, description in operator.cases.items():
                if description.get("size") != "large":
                    continue
                inputs = {
                    k: v if v is None else on.array(v) for k, v in operator.draw(case).items()
                }
                values = operator.case(case) | inputs | {"cores": cores}
                job, unchecked = (
                    partial(operator.call, operator.run, values | {"device": device})
                    for device in (on, off)
                )
                ours, theirs = best(job, baseline(values, job()))
                yield ratio(f"{name} {case}: mcore / {against}", ours, theirs, target)
                anew, plain = best(unseen(on, job), unchecked)
                yield ratio(f"{name} {case}: checked anew / unchecked", anew, plain, 1.5)
