"""One case of an operator with its inputs, and what came of running it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mcore.chip import Chip
from mcore.findings import Finding, KernelError, merge
from mcore.grid import CoreId
from mcore.region import Array
from mcore.runtime.device import Device
from mcore.runtime.report import Report
from mcore.testing.compare import Mismatch, as_array, assert_close
from mcore.testing.draw import require_memory

if TYPE_CHECKING:
    from mcore.testing.operator import Case, Operator

_POISON = 0xFF


@dataclass
class Trial:
    """One run of a problem."""

    cores: int
    outputs: dict[str, Array] = field(default_factory=dict)
    reports: list[Report] = field(default_factory=list)
    """One for each launch that succeeded."""
    seconds: float = 0.0
    """Wall time of the operator on the host, without the reference and the comparison."""
    error: KernelError | Mismatch | None = None

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def findings(self) -> list[Finding]:
        last = self.error.findings if isinstance(self.error, KernelError) else []
        return merge([*(f for report in self.reports for f in report.findings), *last])


class Problem:
    """A case and its inputs. It can run many times, and computes its reference once.

    A `blank` problem is for a device without arithmetic: it has no values, and compares nothing.
    """

    def __init__(
        self,
        operator: "Operator",
        case: "str | Case | None" = None,
        seed: int = 0,
        blank: bool = False,
    ) -> None:
        self.operator, self.blank = operator, blank
        self.case = operator.case(case)
        self.inputs = operator.draw(self.case, seed, blank)
        self.rtol: float | None = None
        self.atol: float | None = None
        """With `rtol`, what to use in place of the operator's tolerance."""

    @cached_property
    def expected(self) -> dict[str, Array]:
        result = self.operator.call(self.operator.reference, self.case | self.inputs)
        return self._named(result, "the reference")

    def tiling(self, chip: Chip, cores: int) -> str:
        if not self.operator.tiling:
            return ""
        values = self.case | self.inputs | {"chip": chip, "cores": cores}
        return str(self.operator.call(self.operator.tiling, values))

    def run(self, device: Device, cores: int | None = None, /, **tunables: Any) -> Trial:
        """Launch and compare. The trial keeps no array."""
        return self.judge(self.launch(device, cores, **tunables))

    def judge(self, trial: Trial) -> Trial:
        """Compare, and then let go of the trial's arrays."""
        if self.blank:
            trial.outputs = {}
        self.compare(trial)
        # A later run may be handed this memory, and must not find the right answer in it.
        for report in trial.reports:
            for output in trial.outputs.values():
                if name := _argument_holding(output, report):
                    report.arrays[name].reshape(-1).view(np.uint8).fill(_POISON)
            report.arrays = {}
        trial.outputs = {}
        return trial

    def launch(self, device: Device, cores: int | None = None, /, **tunables: Any) -> Trial:
        """Run the operator on copies of the inputs in GM. A `KernelError` ends up in the trial."""
        wanted = self.case.get("cores") if cores is None else cores
        trial = Trial(self.operator.cores(device.chip, wanted))
        values = self.case | tunables
        values |= {k: v if v is None else device.array(v) for k, v in self.inputs.items()}
        values |= {"device": device, "chip": device.chip, "cores": trial.cores}
        started = time.perf_counter()
        with device.current(), device.recording() as trial.reports:
            try:
                result = self.operator.call(self.operator.run, values)
                trial.outputs = self._named(result, "the operator")
            except KernelError as error:
                trial.error = error
        trial.seconds = time.perf_counter() - started
        return trial

    def compare(self, trial: Trial, golden: Mapping[str, Array] | None = None) -> None:
        """Note the first output that is wrong. `golden` stands in for the reference's outputs."""
        golden = golden or {}
        require_memory(2 * sum(each.nbytes for each in trial.outputs.values()), "the comparison")
        expected = {k: golden[k] if k in golden else self.expected[k] for k in trial.outputs}
        for name, actual in trial.outputs.items():
            rtol, atol = self._tolerance(expected)
            options: dict[str, Any] = {"rtol": rtol, "atol": atol, "name": name}
            try:
                assert_close(actual, expected[name], **options)
            except Mismatch as mismatch:
                trial.error = _traced(mismatch, actual, expected[name], options, trial.reports)
                return

    def _tolerance(self, expected: dict[str, Array]) -> tuple[Any, Any]:
        tolerance: Any = self.operator.tolerance or (None, None)
        if callable(tolerance):
            outputs = tuple(expected.values())
            result = {"expected": outputs if len(outputs) > 1 else outputs[0]}
            tolerance = self.operator.call(tolerance, self.case | self.inputs | result)
        rtol, atol = tolerance
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol

    def _named(self, result: Any, source: str) -> dict[str, Array]:
        names = self.operator.outputs
        arrays = result if isinstance(result, tuple | list) else () if result is None else (result,)
        if len(arrays) != len(names):
            raise TypeError(
                f"{source} returned {len(arrays)} arrays, but the outputs are {', '.join(names)}"
            )
        return dict(zip(names, map(as_array, arrays)))


def _argument_holding(output: Array, report: Report) -> str | None:
    """The argument of a launch that is `output`, or of which `output` is a plain copy."""
    alike = {
        name: array
        for name, array in report.arrays.items()
        if array.nbytes == output.nbytes > 0 and array.flags.writeable
    }
    if not output.flags.c_contiguous:
        return None
    for name, array in alike.items():
        if np.may_share_memory(array, output):
            return name
    wanted = output.tobytes() if alike else b""
    copies = [name for name, array in alike.items() if array.tobytes() == wanted]
    return next((name for name in copies if report.written(name).any()), None)


def _traced(
    mismatch: Mismatch,
    actual: Array,
    expected: Array,
    options: dict[str, Any],
    reports: list[Report],
) -> Mismatch:
    """The mismatch again, with what the launches know of who stored which element."""
    holders = [(r, name) for r in reports if (name := _argument_holding(actual, r))]
    if mismatch.first is None or not holders:
        return mismatch
    stored = np.logical_or.reduce([report.written(name) for report, name in holders])
    written = stored.reshape(*actual.shape, actual.itemsize).all(axis=-1)
    byte = sum(index * stride for index, stride in zip(mismatch.first, actual.strides))
    sites = [site for report, name in holders for site in report.writers(name, byte)]
    try:
        assert_close(actual, expected, written=written, **options)
    except Mismatch as detailed:
        mismatch = detailed
    if not sites:
        return mismatch
    site = sites[-1]
    text = (
        f"{mismatch}\n  the first was stored by {CoreId(site.core_kind, site.core)} "
        f"at {site.stack[0]}   {site.stack[0].source}"
    )
    return Mismatch(text, mismatch.first, site)
