"""An operator as the launcher, the stress test and pytest see it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from mcore.chip import CHIPS, Chip, chips_named
from mcore.region import Array
from mcore.runtime.current import current_device
from mcore.runtime.device import Device
from mcore.testing.draw import Blank, Draw
from mcore.testing.problem import Problem, Tolerance, by_output

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Case = Mapping[str, Any]
"""One problem, such as `{"shape": (10, 20), "dtype": "float32", "perm": (1, 0)}`."""

_REMARKS = ("name", "source", "note", "size")


@dataclass(frozen=True)
class Operator:
    """Describes an operator to the tools. A module exports it as `OPERATOR`.

    The least that works draws each argument of `reference` from the case's shape and dtype:

        OPERATOR = Operator(double, lambda x: 2 * x, {"row": {"shape": (4096,), "dtype": "int32"}})

    A *case* is a flat dict of numbers, strings, booleans and tuples of numbers. Each key is an
    attribute, which the command line sets as `--key value`; `shape` and `dtype` are the usual two,
    and a dtype is a name such as "bfloat16". A case may also set tunables and `cores`. The keys
    `name`, `source`, `note` and `size` are remarks and reach no function.

    Each function below is called with the values that its parameters *name*, chosen from the case,
    the inputs, `cores`, `device` and `chip` (a `Chip`). A parameter with no such value keeps its
    default, and `**rest` receives the tunables that are set:

        OPERATOR = Operator(
            conv3d,  # (x, weight, bias=None, *, stride, padding, cores, device=None, order=None)
            reference,  # (x, weight, bias=None, *, stride, padding)
            {"stem": {"shape": (1, 3, 8, 56, 56), "weight_shape": (64, 3, 3, 7, 7), ...}, ...},
            inputs=lambda draw, shape, weight_shape, dtype, with_bias: {
                "x": draw(shape, dtype),
                "weight": draw(weight_shape, dtype, scale=0.1),
                "bias": draw(weight_shape[:1], dtype) if with_bias else None,
            },
            tunables={"order": ("m_first", "n_first"), "tile_rows": int},
            tolerance=lambda x, weight: (1e-3, rounding_bound(x, weight)),
            core_kind="cube",
            tiling=lambda x, weight, cores, chip, **tunables: plan(...),
            strategy=conv3d_cases,
        )
    """

    run: Callable[..., Any]
    """Computes on the current device, and returns the output or a tuple of them. It refuses a bad
    problem with `ValueError` or `TypeError`, which the launcher shows as one line."""
    reference: Callable[..., Any]
    """The same in plain numpy or torch. It may return a wider type than `run`."""
    cases: Mapping[str, Case]
    """Realistic problems by name."""
    _: KW_ONLY
    default: str = ""
    """The case that runs when none is named; the first, if this is empty."""
    inputs: Callable[..., Mapping[str, Array | None]] | None = None
    """Makes the named inputs from a case and `draw`, a `Draw`. An absent input is None."""
    outputs: Sequence[str] = ("y",)
    prefilled: Sequence[str] = ()
    """Outputs of which the host computes a part. In any other, what no core stores must be one
    constant, such as zeros for atomics, or an input's own elements."""
    fit: Callable[..., Case] | None = None
    """Attributes that suit a shape which the user gave without them, such as a reversed `perm`."""
    tunables: Mapping[str, type | Sequence[Any]] = field(default_factory=dict)
    """The type, or the choices, of each setting that changes how `run` works but not its result.
    One that is not set, or is None in place of its type, is not passed. The stress test tries the
    choices, and `strategy` may draw the others."""
    tolerance: Tolerance | Callable[..., Tolerance] = None
    """(rtol, atol), a dict of them by output, or a function for either that may also name
    `expected`, the reference's result. (0, 0) means the same bits. None, or no entry in the dict,
    means the default for the output's type."""
    chips: Sequence[str] = tuple(CHIPS)
    """The chips, or families of chips, that can run it. The first is its own."""
    core_kind: Literal["vector", "cube"] = "vector"
    """The cores that `cores` counts, from 1 to all that the chip has; "cube" for a mixed kernel."""
    tiling: Callable[..., object] | None = None
    """How the problem is split, as one line or as an object whose `str` is one."""
    strategy: "Callable[..., SearchStrategy[Case]] | None" = None
    """Builds a Hypothesis strategy of valid, small cases; it may name `chip`. It imports Hypothesis
    inside itself. The tools add core counts and schedules to the cases that lack them."""

    def __post_init__(self) -> None:
        if not self.cases or not all(isinstance(case, Mapping) for case in self.cases.values()):
            raise TypeError('cases maps names to cases, as in {"small": {"shape": (8, 8)}}')
        object.__setattr__(self, "default", self.default or next(iter(self.cases)))
        for name in "outputs", "prefilled", "chips":
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))
        named = [chip.name for name in self.chips for chip in chips_named(name)]
        object.__setattr__(self, "chips", tuple(dict.fromkeys(named)))
        if unknown := set(self.prefilled) - set(self.outputs):
            raise ValueError(f"prefilled names {min(unknown)}, which is not one of the outputs")
        if not callable(self.tolerance):
            by_output(self.tolerance, self.outputs)

    @property
    def attributes(self) -> dict[str, Any]:
        """Each key that the cases have, with one of its values."""
        items = (item for name in self.cases for item in self.case(name).items())
        found: dict[str, Any] = {}
        for key, value in items:
            if key != "cores" and key not in self.tunables and found.get(key) is None:
                found[key] = value
        return found

    def case(self, case: str | Case | None = None) -> dict[str, Any]:
        """The values of a case, given itself or its name."""
        case = self.default if case is None else case
        if isinstance(case, str):
            if case not in self.cases:
                raise ValueError(f"unknown case {case!r}; choose from {', '.join(self.cases)}")
            case = self.cases[case]
        return {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in case.items()
            if key not in _REMARKS
        }

    def max_cores(self, chip: Chip) -> int:
        return chip.cube_cores if self.core_kind == "cube" else chip.vector_cores

    def runs_on(self, chip: Chip) -> bool:
        """A `Chip` record of the user's own counts as any chip with its instruction set."""
        own = [Chip.of(name) for name in self.chips]
        return chip in own if chip in CHIPS.values() else any(c.arch == chip.arch for c in own)

    def cores(self, chip: Chip, wanted: int | None = None) -> int:
        """The core count to run on; all, by default. Refuses a count or a chip that will not do."""
        if not self.runs_on(chip):
            raise ValueError(f"the operator cannot run on {chip.name}; use {self.chips[0]}")
        most = self.max_cores(chip)
        if wanted is not None and not 1 <= wanted <= most:
            raise ValueError(
                f"the operator runs on 1 to {most} {self.core_kind} cores of {chip.name}, "
                f"not {wanted}"
            )
        return wanted or most

    def examples(
        self, chip: str | Chip | None = None, case: str | Case | None = None
    ) -> "SearchStrategy[Case]":
        """A Hypothesis strategy of cases with core counts, or of core counts for one case.

        An operator without a `strategy` has only its named cases to draw from.
        """
        from hypothesis import strategies as st

        chip = Chip.of(chip or self.chips[0])
        if case is None and self.strategy:
            cases = self.call(self.strategy, {"chip": chip})
        else:
            cases = st.sampled_from([*self.cases] if case is None else [case])

        def joined(drawn: str | Case, cores: int) -> Case:
            values = self.case(drawn)
            return values | {"cores": values.get("cores", cores)}

        return st.builds(joined, cases, st.integers(1, self.cores(chip)))

    def draw(
        self, case: str | Case | None = None, seed: int = 0, blank: bool = False
    ) -> dict[str, Array | None]:
        """The inputs of a case, or `blank` arrays in their shapes."""
        values, draw = self.case(case), (Blank if blank else Draw)(seed)
        if self.inputs:
            return dict(self.call(self.inputs, values | {"draw": draw}))
        return {
            name: draw(values["shape"], values.get("dtype", "float32"))
            for name, parameter in inspect.signature(self.reference).parameters.items()
            if name not in values and parameter.default is parameter.empty
        }

    def call(self, function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
        """Call one of the operator's functions with the values that it names."""
        parameters = inspect.signature(function).parameters
        rest = self.tunables if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else ()
        unset = [
            k for k, v in values.items() if v is None and isinstance(self.tunables.get(k), type)
        ]
        names = {*parameters, *rest}.difference(unset)
        return function(**{k: v for k, v in values.items() if k in names})

    def problem(
        self, case: str | Case | None = None, seed: int = 0, blank: bool = False
    ) -> Problem:
        return Problem(self, case, seed, blank)

    def check(
        self,
        case: str | Case | None = None,
        *,
        cores: int | None = None,
        device: Device | None = None,
        seed: int = 0,
    ) -> None:
        """Run a case. Raises `KernelError` for a finding and `Mismatch` for a wrong result."""
        __tracebackhide__ = True
        problem, device = Problem(self, case, seed), device or current_device(self.chips[0])
        trial = problem.run(device, cores)
        if trial.error:
            trial.explain(device, lambda: problem.launch(device, cores))
            raise trial.error
