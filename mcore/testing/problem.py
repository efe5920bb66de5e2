"""One case of an operator with its inputs, and what came of running it."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mcore.chip import Chip
from mcore.findings import Finding, KernelError, merge
from mcore.grid import CoreId
from mcore.numerics.host_arrays import as_array
from mcore.region import Array
from mcore.runtime.device import Device
from mcore.runtime.gm.host_poison import poisoned_allocations
from mcore.runtime.gm.unwritten import is_poison
from mcore.runtime.report import Report
from mcore.testing.compare import Mismatch, assert_close
from mcore.testing.draw import require_memory
from mcore.testing.stores import Stores, first_marked, never_written

if TYPE_CHECKING:
    from mcore.testing.operator import Case, Operator

Bounds = tuple[float | None, float | Array | None]
"""rtol and atol."""
Tolerance = Bounds | Mapping[str, Bounds | None] | None

_SHOWN_OUTPUTS = 8


@dataclass
class Trial:
    """One run of a problem."""

    cores: int
    blocks: int | None = None
    """What an operator project's tiling chose."""
    outputs: dict[str, Array] = field(default_factory=dict)
    reports: list[Report] = field(default_factory=list)
    """One for each launch that succeeded."""
    seconds: float = 0.0
    """Wall time of the operator on the host, without the reference and the comparison."""
    error: KernelError | Mismatch | None = None
    stores: dict[str, Stores] = field(default_factory=dict)
    """Behind each output, once it is compared."""
    compared: list[str] = field(default_factory=list)
    """The outputs that were found to be right."""
    remarks: list[str] = field(default_factory=list)
    """What the comparison let pass, or could not tell."""
    warnings: list[Finding] = field(default_factory=list)
    """Findings about the operator as a whole, which no launch made."""

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def findings(self) -> list[Finding]:
        last = self.error.findings if isinstance(self.error, KernelError) else []
        return merge(
            [*(f for report in self.reports for f in report.findings), *last, *self.warnings]
        )

    def explain(self, device: Device, launch: "Callable[[], Trial]") -> None:
        """Give a mismatch its `trail`. `launch` runs the operator on `device` as before."""
        if isinstance(self.error, Mismatch) and self.error.place:
            from mcore.testing.trail import follow

            self.error.trail = follow(self.error.place, self.reports, device, launch)

    def released(self) -> "Trial":
        """Let go of the arrays."""
        # An operator may keep its output's memory, and the next run must not find the answer there.
        for stores in self.stores.values():
            stores.poison()
        for report in self.reports:
            report.arrays = {}
        self.outputs, self.stores = {}, {}
        return self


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

    @property
    def outputs(self) -> Sequence[str]:
        return self.operator.outputs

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
        return trial.released()

    def launch(self, device: Device, cores: int | None = None, /, **tunables: Any) -> Trial:
        """Run the operator on copies of the inputs in GM. A `KernelError` ends up in the trial."""
        wanted = self.case.get("cores") if cores is None else cores
        trial = Trial(self.operator.cores(device.chip, wanted))
        values = self.case | tunables
        values |= {k: v if v is None else device.array(v) for k, v in self.inputs.items()}
        values |= {"device": device, "chip": device.chip, "cores": trial.cores}
        started = time.perf_counter()
        allocations = nullcontext() if self.blank else poisoned_allocations()
        errors: list[KernelError] = []
        with allocations, device.current(), device.recording(errors) as trial.reports:
            try:
                result = self.operator.call(self.operator.run, values)
                trial.outputs = self._named(result, "the operator")
            except KernelError as error:
                errors.append(error)
        if errors:  # A chip raises nothing that the operator could catch.
            trial.error, trial.outputs = errors[0], {}
        trial.seconds = time.perf_counter() - started
        return trial

    def compare(self, trial: Trial, golden: Mapping[str, Array] | None = None) -> None:
        """Note every output that is wrong. `golden` stands in for the reference's outputs."""
        if not trial.outputs:
            return
        require_memory(2 * sum(each.nbytes for each in trial.outputs.values()), "the comparison")
        if golden:
            expected = {k: golden[k] if k in golden else self.expected[k] for k in trial.outputs}
            tolerances = self._tolerances(expected)
        else:
            expected, tolerances = self.expected, self._reference_tolerances
        trial.stores = {name: Stores(each, trial.reports) for name, each in trial.outputs.items()}
        wrong = []
        for name, actual in trial.outputs.items():
            stores, (rtol, atol) = trial.stores[name], tolerances[name]
            rtol = rtol if self.rtol is None else self.rtol
            atol = atol if self.atol is None else self.atol
            if mismatch := self._mismatch(name, actual, expected[name], rtol, atol, stores):
                wrong.append(mismatch)
            else:
                trial.compared.append(name)
        if wrong:
            trial.error = joined(wrong)

    def _mismatch(
        self, name: str, actual: Array, expected: Array, rtol: Any, atol: Any, stores: Stores
    ) -> Mismatch | None:
        unwritten = stores.unwritten
        written = None if unwritten is None else ~unwritten
        try:
            assert_close(actual, expected, rtol=rtol, atol=atol, name=name, written=written)
        except Mismatch as mismatch:
            return with_store(mismatch, stores)
        if unwritten is None or name in self.operator.prefilled:
            return None
        if _is_deliberate(stores, unwritten, self.inputs.values()):
            return None
        return _right_by_chance(name, unwritten)

    @cached_property
    def _reference_tolerances(self) -> dict[str, Bounds]:
        """A bound on rounding may cost as much as the reference."""
        return self._tolerances(self.expected)

    def _tolerances(self, expected: dict[str, Array]) -> dict[str, Bounds]:
        tolerance = self.operator.tolerance
        if not callable(tolerance):
            return by_output(tolerance, self.operator.outputs)
        outputs = tuple(expected.values())
        result = {"expected": outputs if len(outputs) > 1 else outputs[0]}
        given = self.operator.call(tolerance, self.case | self.inputs | result)
        return by_output(given, self.operator.outputs)

    def _named(self, result: Any, source: str) -> dict[str, Array]:
        names = self.operator.outputs
        arrays = result if isinstance(result, tuple | list) else () if result is None else (result,)
        if len(arrays) != len(names):
            raise TypeError(
                f"{source} returned {len(arrays)} arrays, but the outputs are {', '.join(names)}"
            )
        return dict(zip(names, map(as_array, arrays)))


def by_output(tolerance: Tolerance, outputs: Sequence[str]) -> dict[str, Bounds]:
    """The (rtol, atol) of each output, with None for a default."""
    given = tolerance if isinstance(tolerance, Mapping) else dict.fromkeys(outputs, tolerance)
    if unknown := given.keys() - set(outputs):
        raise ValueError(f"tolerance names {min(unknown)}, which is not one of the outputs")
    bounds = {}
    for name in outputs:
        pair = (None, None) if given.get(name) is None else given[name]
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TypeError(f"the tolerance of {name} is a pair (rtol, atol), not {pair!r}")
        bounds[name] = pair[0], pair[1]
    return bounds


def _is_deliberate(stores: Stores, unwritten: Array, inputs: Iterable[Array | None]) -> bool:
    """Whether the unwritten elements are one constant, or those of an input updated in part."""
    kept = stores.array[unwritten]
    if kept.tobytes() == kept[:1].tobytes() * len(kept):
        return not is_poison(stores.array)[unwritten].all()
    return any(
        original[unwritten].tobytes() == kept.tobytes()
        for x in inputs
        if x is not None
        for original in stores.same_elements(x)
    )


def _right_by_chance(name: str, unwritten: Array) -> Mismatch:
    return Mismatch(
        f"{never_written(name, unwritten)}"
        "\n  they are right only because the memory already held them"
        f'\n  if the host puts them there, give the Operator prefilled=["{name}"]',
        first_marked(unwritten),
    )


def joined(wrong: Sequence[Mismatch]) -> Mismatch:
    """One mismatch that shows several outputs' own."""
    shown = [*map(str, wrong[:_SHOWN_OUTPUTS])]
    shown += [f"and {len(wrong) - len(shown)} more outputs differ"] * (len(wrong) > len(shown))
    mismatch = Mismatch("\n\n".join(shown), wrong[0].first, wrong[0].site)
    mismatch.place = next((each.place for each in wrong if each.place), None)
    return mismatch


def with_store(mismatch: Mismatch, stores: Stores) -> Mismatch:
    """The mismatch again, naming the store behind its first element if that is known."""
    place = None if mismatch.first is None else stores.place(mismatch.first)
    if place is None:
        return mismatch
    site = place.site
    text = (
        f"{mismatch}\n  the first was stored by {CoreId(site.core_kind, site.core)} "
        f"at {site.frame}   {site.frame.source}"
    )
    named = Mismatch(text, mismatch.first, site)
    named.place = place
    return named
