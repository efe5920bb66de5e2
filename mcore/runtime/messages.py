"""What the host and its workers say to each other."""

import io
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from mcore.core.core import Options
from mcore.findings import Finding, Stack
from mcore.grid import CoreId, Grid
from mcore.region import Array
from mcore.trace import Trace

inherited: dict[int, Any] = {}
"""In a worker: the host's kernels, classes and functions at the fork, by id."""


class Stop(NamedTuple):
    """Where a rerun opens the debugger: at a finding's key, a time in the trace or an exception."""

    actor: int
    finding: object
    time: int
    report: str


class Launch(NamedTuple):
    kernel: int
    depends_on: list[int]
    """The ids of the kernel and of the classes and functions among its arguments."""
    arguments: bytes
    grid: Grid
    workers: int
    options: Options
    capture: dict[int, list[int]]
    """By actor, which of its GM accesses are to keep their data. If any, output is muted."""
    schedule: int | None
    debug_core: CoreId | None
    """The core that stops at breakpoints; if None, the first to reach one."""
    stop: Stop | None = None


class Ask(NamedTuple):
    """Apply `function` to the last launch's traces with these digests."""

    function: Callable[[Trace], Any]
    digests: list[bytes]


class Outcome(NamedTuple):
    """How one actor's run ended."""

    actor: int
    digest: bytes
    addresses: bytes
    stamps: bytes
    findings: list[Finding]
    stopped: tuple[str, Stack] | None = None
    """Why and where it was stopped, if it neither finished nor failed."""
    captured: dict[int, Array | None] | None = None


def _inherited(key: int) -> Any:
    return inherited[key]


class _ArgumentPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, code: list[object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._code = code

    def reducer_override(self, value: Any) -> Any:
        is_code = isinstance(value, type | FunctionType) or hasattr(type(value), "__depends_on__")
        if not is_code:
            return NotImplemented
        home = getattr(value, "__module__", "").partition(".")[0]
        if isinstance(value, type | FunctionType) and home in (
            "mcore",
            "builtins",
            "copyreg",
            "numpy",
        ):
            return NotImplemented
        self._code.append(value)
        return _inherited, (id(value),)


def pack_arguments(arguments: dict[str, Any]) -> tuple[bytes, list[object]]:
    """Data goes by value. Classes and functions go by id, since workers inherit them."""
    file, code = io.BytesIO(), list[object]()
    try:
        _ArgumentPickler(file, code).dump(arguments)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(f"an argument cannot be copied to the cores: {error}") from None
    return file.getvalue(), code
