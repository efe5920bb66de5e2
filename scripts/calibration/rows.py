"""Each measurement, with the launch that stands for it."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import mcore
import mcore.asc as asc
from calibration import cube_kernels, queue_kernels, vector_kernels
from calibration.cube_kernels import Plan
from calibration.vector_kernels import SIDE
from mcore.arch import A2, A5

_A2 = mcore.Chip.of("Ascend910B1")
CHIPS = {
    "910B1": _A2,
    "910B2": mcore.Chip.of("Ascend910B2"),
    "910_93": mcore.Chip.of("Ascend910_9391"),
    "20-core": replace(mcore.Chip.of("Ascend910_9362"), name="20 cube cores", clock_mhz=1650),
    "950": replace(
        mcore.Chip.of("Ascend950PR_9599"),
        name="Ascend950PR",
        cube_cores=32,
        vector_cores=64,
        clock_mhz=1650,
    ),
}
_CORES = {"rmsnorm": 1, "topk": 48}
"""The kernels with queues that were not measured on 20 cores."""
_MOST_UNITS = {"rmsnorm": 64, "topk": 24, "equal": 1, "where": 1}
"""For kernels whose units are slow to emulate, how many of them a core runs."""


class Run(NamedTuple):
    """A launch whose arrays are given as (shape, dtype), before the other arguments."""

    kernel: Any
    blocks: int
    arrays: Sequence[tuple[tuple[int, ...], str]]
    arguments: tuple[Any, ...] = ()
    kernel_type: asc.KernelType | None = None
    shrunk: float = 1
    """It does this fraction of the work, whose time is linear in its size."""

    def profile(self, device: mcore.Device) -> mcore.Profile:
        arrays = [device.empty(*array) for array in self.arrays]
        options: dict[str, Any] = {"kernel_type": self.kernel_type} if self.kernel_type else {}
        return device.launch(self.kernel, self.blocks, *arrays, *self.arguments, **options).profile


class Row(NamedTuple):
    id: str
    chip: mcore.Chip
    family: str
    """The variants of one published kernel."""
    size: str
    """The first side of the matrix. Rows of one family and size do the same job."""
    exact: bool
    """Whether the published kernel fixes its instructions. Otherwise a library chooses some."""
    measured_us: float
    whole_task: bool
    """Otherwise the kernel timed itself, and the launch is not counted."""
    run: Run
    source: str

    @property
    def warm_l2(self) -> bool:
        return self.source == "cannbot"

    def launches_like(self, other: "Row") -> bool:
        same_run = self.run._replace(shrunk=1) == other.run._replace(shrunk=1)
        return same_run and (self.chip, self.warm_l2) == (other.chip, other.warm_l2)

    def estimate_us(self, profile: mcore.Profile) -> float:
        running = (profile.time_us - profile.launch_us) * self.run.shrunk
        return running + profile.launch_us * self.whole_task


def _add(cores: int, tile: int, places: Any, cached: bool = True, on_scalar: bool = False) -> Run:
    shrunk = 2048 if on_scalar else 1
    arguments = SIDE // shrunk, tile, tuple(places), cached, on_scalar
    return Run(vector_kernels.add, cores, [((SIDE, SIDE), "float16")] * 3, arguments, None, shrunk)


def _adds(chip: str, cores: int, tile: int, pitch: int) -> Iterator[tuple[str, Run]]:
    single, double = range(0, 3 * pitch, pitch), range(0, 6 * pitch, pitch)
    yield f"{chip}-add-0", _add(1, 4096, single, on_scalar=True)
    yield f"{chip}-add-1", _add(1, 4096, single)
    yield f"{chip}-add-2", _add(cores, 4096, single)
    yield f"{chip}-add-3", _add(cores, tile, single)
    yield f"{chip}-add-4", _add(cores, tile, double)
    yield f"{chip}-add-5", _add(cores, tile, double, cached=False)


def _own_band(columns: int, parts: int, times: int, core: int, _: int) -> list[tuple[int, ...]]:
    width = columns // parts
    return [(core, i * width, (i + 1) * width) for i in range(parts) for _ in range(times)]


def _every_band(staggered: bool, core: int, cores: int) -> list[tuple[int, ...]]:
    return [((band + core * staggered) % cores, 0, 512) for band in range(cores)]


def _copies(chip: str, cores: int, to_l1: bool) -> Iterator[tuple[str, Run]]:
    kind = asc.KernelType.AIC_ONLY if to_l1 else None

    def run(shape: tuple[int, int], *tile: int, passes: Callable[..., Any], cached: bool) -> Run:
        arguments = shape[1], shape[0] // cores, *tile, passes, cached
        return Run(vector_kernels.loads, cores, [(shape, "float16")], arguments, kind)

    def band(*tile: int, rows: int = 12288, columns: int = 12288, reads: Any = (1, 1)) -> Run:
        return run((rows, columns), *tile, passes=partial(_own_band, columns, *reads), cached=True)

    wide = 256 if to_l1 else 1024
    height = 256 if to_l1 else 128
    runs = [] if to_l1 else [band(1, 64, rows=12288 // 32)._replace(shrunk=32)]
    runs += [band(64, 64), band(64, wide), band(64, wide, columns=12287)]
    runs += [band(64, 1024, reads=(1, 4)), band(64, 1024, reads=(4, 4))]
    runs += [
        run((cores * height, 512), height, 64, passes=partial(_every_band, staggered), cached=False)
        for staggered in (False, True)
    ]
    for number, each in enumerate(runs, 1):
        yield f"{chip}-copy-{'l1' if to_l1 else 'ub'}-{number}", each


def _matmul(cores: int, plan: Plan, result: str = "float16") -> Run:
    operand, scales = ((SIDE, plan.k), "float16"), ((2 * SIDE, 128), "float16")
    kind = asc.KernelType.MIX_AIC_1_2 if plan.fused else None
    arrays = [operand, operand, ((SIDE, SIDE), result), scales]
    return Run(cube_kernels.matmul, cores, arrays, (plan,), kind)


def _matmuls(chip: str, cores: int, plan: Plan) -> Iterator[tuple[str, Run]]:
    halves = replace(plan, block=(1024, plan.block[1]))
    single = replace(plan, depths=(1, 1), buffers=1, unit_flag=False)
    yield f"{chip}-mmad-1", _matmul(cores, plan)
    yield f"{chip}-mmad-2", _matmul(cores, halves)
    yield f"{chip}-mmad-f32", _matmul(cores, plan, "float32")
    yield f"{chip}-matmul-1", _matmul(1, replace(single, block=(SIDE, SIDE)))
    yield f"{chip}-matmul-3", _matmul(cores, single)
    yield f"{chip}-matmul-5", _matmul(cores, replace(plan, unit_flag=False))
    yield f"{chip}-matmul-8", _matmul(cores, halves)


def _queued(family: str, units: int) -> Run:
    """A long run of equal units is cut short, since each costs the same."""
    cores, most = _CORES.get(family, 20), _MOST_UNITS.get(family, 128)
    each = -(-units // cores)
    arguments = queue_kernels.JOBS[family], units if each <= most else cores * most
    kernel, shrunk = queue_kernels.through_queues, max(each / most, 1)
    return Run(kernel, min(cores, units), [queue_kernels.MEMORY], arguments, None, shrunk)


def _dealt(cores: int, plan: Plan, m: int, n: int) -> Run:
    """A product whose B is stored [K, N], and whose tiles are dealt round-robin."""
    arrays = [((m, plan.k), "float16"), ((plan.k, n), "float16"), *[((m, n), "float16")] * 2]
    return Run(cube_kernels.matmul, cores, arrays, (replace(plan, result=(m, n)),))


def _runs() -> dict[str, Run]:
    on_a2 = Plan(A2, (2048, 1536), (128, 256), (8, 4))
    on_950 = Plan(A5, (2048, 1024), (256, 256), (4, 4))
    runs = dict([*_adds("a2", 48, 16384, 32768), *_adds("950", 64, 21760, 43680)])
    runs["a2-add-6"] = _add(48, 16256, (0, 32512, 131072, 65536, 98048, 163584), cached=False)
    for chip, cubes, plan in ("a2", 24, on_a2), ("950", 32, on_950):
        runs.update([*_copies(chip, 2 * cubes, False), *_copies(chip, cubes, True)])
        runs.update(_matmuls(chip, cubes, plan))
    runs["950-copy-capi-1"], runs["950-copy-capi-2"] = runs["950-copy-ub-5"], runs["950-copy-ub-6"]
    runs["a2-mmad-gelu-1"] = _matmul(24, replace(on_a2, fused=True), "float32")
    # Four-bit floats are not emulated. A quarter as many float16 have the same bytes and cycles.
    packed = replace(on_950, depths=(2, 2), unit_flag=False, k=SIDE // 4, scales=True)
    runs["950-mx-basic"] = runs["950-mx-tensor"] = _matmul(32, packed)
    runs["950-gelu-0"] = Run(vector_kernels.gelu_blocks, 64, [((SIDE, SIDE), "float32")] * 2)
    for number, pitch in enumerate((144, 145), 1):
        arrays = [((SIDE, SIDE), "float16")] * 2
        runs[f"a2-nd2nz-{number}"] = Run(vector_kernels.nd_to_nz, 48, arrays, (pitch,))
    banks = [
        ((0, 0x10100, 0x20000), 1, 8),
        ((0, 0x4000, 0x10000), 1, 8),
        ((0, 0x10000, 0x14100), 1, 8),
        ((0, 0x10100, 0x4000), 1, 8),
        ((0, 0x10100, 0x4020), 1, 8),
        ((0, 0x10100, 0x10100), 1, 8),
        ((0, 0x10100, 0x10100), 0, 1),
        ((0, 0x10100, 0x10100), 0, 8),
    ]
    for number, arguments in enumerate(banks, 1):
        runs[f"a2-bank-{number}"] = Run(vector_kernels.banks, 1, [], arguments)
    plan = replace(on_a2, depths=(4, 4), k=4000, band=3)
    runs["a2-basic-matmul-k4000"] = _dealt(24, plan, 2048, 4096)
    runs["950-matmul-2buf"] = _dealt(32, replace(on_950, unit_flag=False, k=2048), 1024, 4096)
    return runs


def rows() -> list[Row]:
    runs = _runs()
    with Path(__file__).with_name("measurements.csv").open(encoding="utf-8") as file:
        return [
            Row(
                row["id"],
                CHIPS[row["chip"]],
                row["family"],
                row["shape"].partition("x")[0],
                row["rebuild"] == "exact",
                float(row["time_us"]),
                row["timed"] == "task",
                runs.get(row["id"]) or _queued(row["family"], int(row["shape"])),
                row["source"],
            )
            for row in csv.DictReader(line for line in file if not line.startswith("#"))
        ]
