"""Fixed costs: launches, barriers, scalar accesses, start-up and memory."""

import compileall
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import multiprocess
import numpy as np
import psutil

import mcore
import mcore.asc as asc
from benchmarks import on_mcore
from benchmarks.measure import Row, best, ratio
from benchmarks.on_mcore import tensor
from benchmarks.workloads import TINY

CORES = 24
_ROUNDS = 500
_ACCESSES = 32768


@asc.jit
def barriers(rounds: int) -> None:
    for _ in range(rounds):
        asc.sync_all()


@asc.jit
def scalar_loop(x: asc.GlobalAddress, y: asc.GlobalAddress, n: int) -> None:
    x_gm, y_gm, tile = tensor(x), tensor(y), asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, n)
    for i in range(n):
        tile.set_value(i, x_gm.get_value(i))
    for i in range(n):
        y_gm.set_value(i, tile.get_value(i))


def _processes(target: Any = None, *args: Any) -> None:
    context = multiprocess.get_context("fork")
    processes = [context.Process(target=target, args=args) for _ in range(CORES)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()


def _meet(barrier: Any) -> None:
    for _ in range(_ROUNDS):
        barrier.wait()


def launches() -> Iterator[Row]:
    with mcore.Device(replay=False) as device:
        tiny = on_mcore.prepare(TINY, TINY.inputs(), device, CORES)
        (warm,), (forked,) = best(tiny), best(_processes)
        yield ratio("starting and joining 24 processes / a tiny launch", forked, warm, 15, True)

        core = psutil.Process(device.pids[0])
        before = core.memory_full_info().uss
        for _ in range(1000):
            tiny()
        after = core.memory_full_info().uss
        yield Row("private memory of a core, in MB", after / 1e6, 10)
        yield Row("its growth over 1,000 launches, in MB", (after - before) / 1e6, 0.1)

        barrier = multiprocess.get_context("fork").Barrier(CORES)
        ours, theirs = best(partial(barriers[CORES], _ROUNDS), partial(_processes, _meet, barrier))
        per_round = (theirs - forked) / _ROUNDS, ours / _ROUNDS
        yield ratio("multiprocess.Barrier / sync_all", *per_round, 3, True)

        x = device.array(np.ones(_ACCESSES, np.float32))
        (loop,) = best(partial(scalar_loop[1], x, device.array(x), _ACCESSES))
        yield Row("get_value or set_value in a loop, in microseconds", loop / _ACCESSES / 4e-6, 2)

    root = Path(__file__).parents[2]
    for package in ("mcore", "kernels", "launcher"):
        compileall.compile_dir(root / package, quiet=1)
    commands = ["-m", "launcher", "--op", "transpose", "--cores", "24"], ["-c", "import numpy"]
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, cwd=root)
    whole, numpy = best(*(partial(run, [sys.executable, *each]) for each in commands), seconds=4)
    yield ratio("the main job, whole process / importing numpy", whole, numpy, 3.5)
