"""C++ kernels against their Python twins, and what building them costs."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import mcore
from benchmarks import on_mcore
from benchmarks.measure import Row, best, ratio
from benchmarks.workloads import TINY, WORKLOADS
from mcore import cpp

_SOURCE = Path(__file__).with_name("twins.cpp")
_EXAMPLE = Path(__file__).parents[2] / "examples/rms_norm_custom"
_CALL = """
import sys, numpy, mcore.cpp
mcore.cpp.load_operator(sys.argv[1])(numpy.ones((16, 4096), "f2"), numpy.ones(4096, "f2"))
"""


def twins(cores: int) -> Iterator[Row]:
    """Builds go to a cache of their own, which starts empty."""
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, MCORE_CACHE=cache):
        with mcore.Device(replay=False) as device:
            yield from _tiles(device, cores)
        yield from _builds(cache)
        yield from _project(Path(cache))


def _tiles(device: mcore.Device, cores: int) -> Iterator[Row]:
    add = cpp.load(_SOURCE, "add")
    workloads = {"tiny add": TINY} | {n: WORKLOADS[n] for n in ("add_small_tiles", "add_f32")}
    for name, w in workloads.items():
        inputs = w.inputs()
        x, y, z = map(device.array, [*inputs, inputs[0] * 0])
        launches = [partial(k[cores], x, y, z, z.size, w.tile_cols) for k in (add, on_mcore.add)]
        launches[0]()
        w.check(inputs, z)
        in_cpp, in_python = best(*launches, seconds=0.5)
        yield ratio(f"{name}: C++ / Python", in_cpp, in_python)


def _builds(cache: str) -> Iterator[Row]:
    run = partial(subprocess.run, check=True, cwd=Path(__file__).parents[2])
    command, serial = [sys.executable, "-m", "launcher", "run", str(_SOURCE)], count()
    jobs = {
        "with an empty cache": lambda: run(
            command, env=os.environ | {"MCORE_CACHE": f"{cache}/{next(serial)}"}
        ),
        "after an edit": lambda: run([*command, f"-DTILE=TILE_{next(serial)}"]),
        "unchanged": lambda: run(command),
        "with 20 launches": lambda: run([*command, "--no-replay", "20"]),
        "with 20 launches, most of them replayed": lambda: run([*command, "20"]),
    }
    numpy, *times = best(partial(run, [sys.executable, "-c", "import numpy"]), *jobs.values())
    for name, seconds in zip(jobs, times):
        yield ratio(f"running a program {name} / importing numpy", seconds, numpy)


def _project(scratch: Path) -> Iterator[Row]:
    """From the start of Python to an operator's result."""
    project, serial = shutil.copytree(_EXAMPLE, scratch / "project"), count()
    run = partial(subprocess.run, check=True, cwd=Path(__file__).parents[2])

    def call(*edited: str) -> None:
        for side in edited:
            with open(project / side / "rms_norm_custom.cpp", "a") as source:
                source.write(f"int edit_{next(serial)};\n")
        run([sys.executable, "-c", _CALL, project])

    jobs = {
        "unchanged": partial(call),
        "with its host edited": partial(call, "op_host"),
        "with its kernel edited": partial(call, "op_kernel"),
        "with both edited": partial(call, "op_host", "op_kernel"),
    }
    numpy, *times = best(partial(run, [sys.executable, "-c", "import numpy"]), *jobs.values())
    for name, seconds in zip(jobs, times):
        yield ratio(f"an operator project {name} / importing numpy", seconds, numpy)
