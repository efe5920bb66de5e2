"""One case of an operator project with its data, and the judgement of a run."""

import time
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from mcore.chip import Chip
from mcore.cpp.project.definition import Port
from mcore.cpp.project.tensor_spec import NIBBLES, Refused
from mcore.cpp.project.tiling import Tiling
from mcore.findings import Finding, KernelError
from mcore.grid import Grid
from mcore.region import Array
from mcore.runtime.device import Device
from mcore.testing.draw import Blank, Draw
from mcore.testing.operator import Case
from mcore.testing.problem import Trial
from mcore.testing.projects import coded_types, columns, extremes, results
from mcore.testing.projects.calls import call_of
from mcore.testing.projects.input_data import contents, element_type
from mcore.testing.projects.references import Arrays, BadReference
from mcore.testing.projects.setups import (
    BITS,
    Setup,
    Shape,
    Skipped,
    Tensor,
    every,
    flattened,
)
from mcore.testing.projects.tolerances import Tolerance

if TYPE_CHECKING:
    from mcore.testing.projects.project import Project


class ProjectProblem:
    """The `Problem` of an operator project. Its methods raise `Refused` if the host code refuses.

    With `tiling_only` nothing is launched, and only the inputs that the host reads have data.
    """

    def __init__(
        self,
        project: "Project",
        case: Case,
        seed: int = 0,
        blank: bool = False,
        tiling_only: bool = False,
    ) -> None:
        self.project, self.case, self.seed = project, case, seed
        self.blank, self.tiling_only = blank or tiling_only, tiling_only
        self.rtol: float | None = None
        self.atol: float | None = None
        self._op, self._definition = project.op, project.definition
        self._given: Setup = columns.typed(self._definition, case["setup"])
        self._tilings: dict[tuple[Chip, int], Tiling] = {}
        self._warnings: list[Finding] = []
        self._answer: tuple[list[str | None], list[Array | None]] | None = None
        """The outputs' types for which the reference was last called, and what it gave."""

    @cached_property
    def inputs(self) -> Arrays:
        """The inputs' data, under the names that `flattened` gives."""
        setup, reference, arrays = self._given, self.project.reference, {}
        draw = Draw(self.seed)
        bound = min((n for t in every(setup.inputs) for n in t.shape or () if n > 1), default=1)
        for port in self._definition.inputs:
            for name, tensor in flattened([port], [setup.inputs[port.name]]).items():
                if not tensor.limits and columns.holds_indices(self._definition, port.name):
                    tensor = replace(tensor, limits=(0, bound - 1))
                if port.value_dependent or not self.tiling_only:
                    is_blank = self.blank and not port.value_dependent
                    arrays[name] = contents(name, tensor, Blank() if is_blank else draw)
        if reference and not self.blank:
            return reference.inputs(self._with_outputs, arrays, self.seed)
        return arrays

    @cached_property
    def _with_outputs(self) -> Setup:
        """The case with a tensor for each output, in the likeliest type where none is given."""
        setup, definition = self._given, self._definition
        for port in definition.inputs:
            if port.kind == "required" and not setup.inputs[port.name]:
                raise Refused(f"{definition.name} needs the input {port.name}")
        found = columns.matching(definition, setup)
        first, count = found[0], len(definition.inputs)
        alike = [column for column in found if column.formats == first.formats]
        column = max(alike, key=lambda c: c.dtypes[count:].count(c.dtypes[0]))
        lists = [len(setup.inputs[p.name]) for p in definition.inputs if p.kind == "dynamic"]
        outputs = {}
        for port, dtype in zip(definition.outputs, column.dtypes[count:]):
            unknown = (Tensor(),) * (lists[0] if port.kind == "dynamic" and lists else 1)
            tensors = setup.outputs.get(port.name)
            if port.in_place:
                tensors = _in_place(setup.inputs[port.name], tensors or ())
            if tensors is None or (not tensors and port.kind == "required"):
                tensors = unknown
            outputs[port.name] = tuple(replace(tensor, dtype=dtype) for tensor in tensors)
        defaults = {a.name: a.default for a in definition.attributes if a.default is not None}
        given = {name: value for name, value in setup.attributes.items() if value is not None}
        return replace(setup, outputs=outputs, attributes=defaults | given)

    @cached_property
    def setup(self) -> Setup:
        """The case with every output's type and shape: as given, inferred, or the reference's."""
        return self._with_shapes(self._with_types(self._with_outputs))

    def _with_types(self, setup: Setup) -> Setup:
        definition, count = self._definition, len(self._definition.inputs)
        found = columns.matching(definition, self._given)
        if len({column.dtypes[count:] for column in found}) == 1:
            return setup
        wanted: list[Any] = self._op.inferred(call_of(self._op, setup, self.inputs), "types")
        if not any(wanted) and self.project.reference and not self.tiling_only:
            wanted = [None if x is None else x.dtype.name for x in self._expected(setup).values()]
        places = [n for n, p in enumerate(definition.outputs, count) for _ in setup.outputs[p.name]]
        own = columns.matching(definition, setup)[0]
        column = max(
            [own, *found],
            key=lambda c: sum(c.dtypes[n] == dtype for n, dtype in zip(places, wanted)),
        )
        return replace(setup, outputs=columns.in_column(definition, setup, column).outputs)

    def _with_shapes(self, setup: Setup) -> Setup:
        inferred = iter(self._inferred_shapes(setup))
        outputs = {
            port.name: tuple(
                replace(tensor, shape=self._shape(setup, port, name, tensor.shape, next(inferred)))
                for name, tensor in flattened([port], [setup.outputs[port.name]]).items()
            )
            for port in self._definition.outputs
        }
        return replace(setup, outputs=outputs)

    def _inferred_shapes(self, setup: Setup) -> list[Any]:
        """A case that gives every output's shape can run without them, as in the test kit."""
        try:
            return self._op.inferred(call_of(self._op, setup, self.inputs), "shapes")
        except Refused as refusal:
            shapes = [tensor.shape for tensor in every(setup.outputs)]
            if None in shapes:
                raise
            message = "the shape inference refuses a case that gives its outputs' shapes"
            self._warnings.append(Finding("tiling", message, (), str(refusal), severity="warning"))
            return [None] * len(shapes)

    def _shape(
        self, setup: Setup, port: Port, name: str, given: Shape | None, inferred: Shape | None
    ) -> Shape:
        reference, shape = self.project.reference, inferred if given is None else given
        # The test kit sizes a table's outputs by golden.py, so tables often have any shape there.
        is_loose = reference and reference.flat and port.name in self._given.outputs
        is_loose = is_loose and not (self.blank or port.computed_shape or port.in_place)
        is_packed = setup.outputs[port.name][0].dtype == BITS
        if not (self.tiling_only or is_packed) and (shape is None or is_loose):
            try:
                expected = self._expected(setup).get(name)
            except BadReference:
                if shape is None:
                    raise
                expected = None  # The case can run, and its comparison will raise this again.
            if expected is not None and (shape is None or prod(shape) != expected.size):
                fits = inferred is not None and prod(inferred) == expected.size
                shape = inferred if fits else expected.shape
        if port.computed_shape and given is None:  # A kernel may count on room for its whole input.
            shape = max(shape or (), next(every(setup.inputs)).shape or (), key=prod)
        if shape is None:
            raise Skipped(f"nothing gives the shape of {name}; add --shape {port.name}=...")
        if inferred and prod(inferred) != prod(shape) and not port.computed_shape:
            message = f"the shape inference gives {port.name} another size than the case has"
            detail = f"it gives {inferred}, not {shape}, for {self._given}"
            self._warnings.append(Finding("tiling", message, detail=detail, severity="warning"))
        return shape

    @property
    def outputs(self) -> list[str]:
        """The names of its results. An operator without outputs has its results in its inputs."""
        ports = self._definition.outputs
        return list(flattened(ports, self.setup.outputs.values()) if ports else self.inputs)

    @cached_property
    def expected(self) -> dict[str, Array | None]:
        """What the reference gives for each output, or nothing if there is no reference."""
        return self._expected(self.setup)

    def _expected(self, setup: Setup) -> dict[str, Array | None]:
        if not (reference := self.project.reference):
            return {}
        ports, types = self._definition.outputs, [tensor.dtype for tensor in every(setup.outputs)]
        if self._answer is None or self._answer[0] != types:
            self._answer = types, reference.outputs(setup, self.inputs)
        arrays = self._answer[1]
        names = list(flattened(ports, setup.outputs.values()) if ports else self.inputs)
        with_absent = flattened(ports, [each or (None,) for each in setup.outputs.values()])
        if len(arrays) > len(names) and ports:  # It also gives those that this case leaves out.
            arrays = [array for array, tensor in zip(arrays, with_absent.values()) if tensor]
        if all(array is None for array in arrays) or (
            len(arrays) < len(names) and ports and not reference.partial
        ):
            count = sum(array is not None for array in arrays)
            raise BadReference(f"{reference.file} gives {count} arrays for {', '.join(names)}")
        return dict(zip(names, arrays))

    def is_accepted(self) -> bool:
        """Whether a run would get as far as a comparison or a finding."""
        try:
            call = call_of(self._op, self.setup, self.inputs)
            if self._op.skips(call):
                return False
            self._op.tile(call)
            return self.blank or self.expected is not None
        except (Refused, Skipped, BadReference):
            return False
        except KernelError:
            return True

    @property
    def is_empty(self) -> bool:
        """Whether the toolkit would launch nothing."""
        return self._op.skips(call_of(self._op, self.setup, self.inputs))

    def plan(self, chip: Chip, cores: int) -> Tiling:
        """The tiling for a platform with that many vector cores. It builds the kernel too."""
        if (chip, cores) not in self._tilings:
            tiling = self.tile(chip, cores)
            if not self.tiling_only:
                self._op.check(tiling)
                kernel = self._op.kernel(tiling.case.column, tiling.key)
                if cores % 2 and Grid.of(kernel.kernel_type, 1).mixed:  # They come in pairs.
                    tiling = self.plan(chip, cores + 1)
            self._tilings[chip, cores] = tiling
        return self._tilings[chip, cores]

    def tile(self, chip: Chip, cores: int) -> Tiling:
        if cores != chip.vector_cores:
            chip = replace(chip, vector_cores=cores, cube_cores=-(-cores // 2))
        return self._op.tile(call_of(self._op, self.setup, self.inputs), chip)

    def tiling(self, chip: Chip, cores: int) -> str:
        """One line about the tiling of a run, if it got that far."""
        if not (tiling := self._tilings.get((chip, cores))):
            return ""
        has_kernel = tiling.key in self._op.tiling_keys(tiling.case.column) or not self.tiling_only
        fields = [f"{k}={v}" for k, v in extremes.numbers(tiling).items()] if has_kernel else []
        words = f"key {tiling.key}, workspace {tiling.workspace_bytes:,} B"
        shown = len(fields) if self.tiling_only else 8
        return "; ".join([words, " ".join(fields[:shown] + ["..."] * bool(fields[shown:]))])

    def run(self, device: Device, cores: int | None = None) -> Trial:
        return self.judge(self.launch(device, cores))

    def judge(self, trial: Trial) -> Trial:
        if not self.blank:
            self.compare(trial)
        return trial.released()

    def launch(self, device: Device, cores: int | None = None, /) -> Trial:
        """Run on copies of the inputs. A `KernelError` ends up in the trial."""
        trial = Trial(self.project.cores(device.chip, cores or self.case.get("cores")))
        with device.current(), device.recording() as trial.reports:
            try:
                if self.is_empty and not self.tiling_only:
                    trial.remarks.append("every output is empty, so nothing is launched")
                    return trial
                tiling = self.plan(device.chip, trial.cores)
                trial.blocks = tiling.blocks
                if self.tiling_only:
                    extremes.check(self, tiling, trial.cores)
                else:
                    self._launch(device, tiling, trial)
            except KernelError as error:
                trial.error = error
        trial.warnings += self._warnings
        return trial

    def _launch(self, device: Device, tiling: Tiling, trial: Trial) -> None:
        setup, ports = self.setup, self._definition.outputs
        if device.coverage:
            device.coverage.keys.update(self._op.tiling_keys(tiling.case.column))
            device.coverage.reached_keys.add(tiling.key)
        for tensor in every(setup.outputs):
            element_type(str(tensor.dtype))
        arrays = {name: _in_gm(device, array) for name, array in self.inputs.items()}
        outputs = flattened(ports, setup.outputs.values())
        for output, source in setup.shared.items():
            if output in outputs and source in arrays and output not in arrays:
                tensor, array = outputs[output], arrays[source]
                if (tensor.elements, tensor.dtype) == (array.size, array.dtype.name):
                    arrays[output] = array.reshape(tensor.shape or ())
        started = time.perf_counter()
        try:
            result = self._op.run(call_of(self._op, setup, arrays), tiling)
        finally:
            trial.seconds = time.perf_counter() - started
        listed = [result] if len(ports) == 1 else result
        made = [each if isinstance(each, list) else [each] * (each is not None) for each in listed]
        returned = {
            name: coded_types.from_launch(array, outputs[name].dtype, outputs[name].shape or ())
            for name, array in flattened(ports, made).items()
        }
        trial.outputs = returned if ports else arrays
        if ports and not self.blank:
            written = [*trial.outputs.values()]
            trial.warnings += results.changed_inputs(self.inputs, arrays, written, trial.reports)

    def compare(self, trial: Trial, golden: Mapping[str, Array] | None = None) -> None:
        """Note every output that is wrong. `golden` stands in for the reference's outputs."""
        if not trial.outputs:
            return
        complete = golden and golden.keys() >= trial.outputs.keys()
        expected = {**({} if complete else self.expected), **(golden or {})}
        known = [each.name for each in self._definition.attributes]
        for name in self.setup.attributes:
            if name not in known and (close := get_close_matches(name, known, 1, 0.8)):
                trial.remarks.append(f"the case sets {name}, but the attribute is {close[0]}")
        wanted = {name: self._wanted(name, expected.get(name)) for name in trial.outputs}
        results.compare(trial, wanted)

    def _wanted(self, name: str, expected: Array | None) -> results.Wanted:
        """What one result is held to. Without outputs, the results are the inputs."""
        definition, setup, reference = self._definition, self.setup, self.project.reference
        port_name = name.partition("[")[0]
        port = next((each for each in definition.outputs if each.name == port_name), None)
        dtype = str((setup.outputs if port else setup.inputs)[port_name][0].dtype)
        tolerance = Tolerance(self.rtol, self.atol, None if self.rtol is self.atol is None else 0)
        if port and "float" in dtype:
            listed = setup.tolerances.get(port.name, Tolerance())
            tolerance = tolerance.over(listed.attainable(dtype))
        if reference:
            tolerance = tolerance.over(reference.tolerance(setup, dtype))
        is_filled = not port or port.in_place or bool(port.initial) or name in setup.shared
        flat = bool(reference and reference.flat)
        return results.Wanted(expected, tolerance, is_filled, flat, dtype)


def _in_place(inputs: tuple[Tensor, ...], given: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """An output in place is its input, unless the case gives those elements another shape."""
    is_view = [each.shape and each.elements for each in given] == [x.elements for x in inputs]
    return given if is_view else inputs


def _in_gm(device: Device, array: Array) -> Array:
    """A launch cannot take every element type, but it can take its bytes."""
    if array.dtype.name in NIBBLES:
        return array.copy()
    return device.array(array.reshape(-1).view(np.uint8)).view(array.dtype).reshape(array.shape)
