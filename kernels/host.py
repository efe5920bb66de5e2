"""What the host's side of every operator needs."""

import json
import operator
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

import mcore
from mcore.testing import Case

Array = NDArray[Any]


def core_count(
    cores: int | None, chip: mcore.Chip, kind: Literal["vector", "cube"] = "vector"
) -> int:
    """`cores`, or by default all that the chip has of that kind."""
    most = chip.cube_cores if kind == "cube" else chip.vector_cores
    if cores is None:
        return most
    if not 1 <= operator.index(cores) <= most:
        raise ValueError(f"cores is {cores}, and {chip.name} has 1 to {most}")
    return int(cores)


def named_cases(package_file: str) -> dict[str, Case]:
    """The cases in the `cases.json` beside a module."""
    cases: dict[str, Case] = json.loads(Path(package_file).with_name("cases.json").read_bytes())
    return cases
