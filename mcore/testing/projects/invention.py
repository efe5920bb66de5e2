"""Small cases for an operator that comes with none, found by asking its host code."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, product
from typing import TYPE_CHECKING, Any, NamedTuple

from mcore.cpp.project.definition import Definition
from mcore.cpp.project.tensor_spec import Refused
from mcore.findings import KernelError
from mcore.runtime.current import current_device
from mcore.runtime.report import Report
from mcore.testing.projects import columns
from mcore.testing.projects.problem import ProjectProblem
from mcore.testing.projects.references import Arrays, BadReference
from mcore.testing.projects.setups import Setup, Skipped
from mcore.testing.projects.variations import LISTED, first_shape, tensors, variations

if TYPE_CHECKING:
    from mcore.testing.projects.project import Project

_FIRST_SHAPES = (16, 256), (4, 16, 64), (2, 16, 8, 32), (2, 16, 4, 8, 32), (4096,)
_RAGGED = {16: 53, 256: 1001, 64: 77, 32: 37, 4096: 50_021}
"""What stands for each of those sizes in a ragged case."""
_GUESSES = {"bool": False, "int": 1, "float": 1.0, "str": ""}
"""For a required attribute of each kind."""
_ATTEMPTS, _CRASHES, _TYPES = 120, 3, 3
"""The most candidates to try, hangs of the host code to bear, and types to cover."""
_VARIATIONS = 400
"""The most variations to try once the operator has turned down every candidate."""
_INFERENCE, _TILING, _SIZES, _REFERENCE = range(4)
"""The stages at which a case may be turned down."""
_SCALAR_BYTES = 32
"""A kernel may load a whole block for one number."""


class NotInvented(Skipped):
    """The operator or its reference turns down every case that was tried."""


def invented(project: "Project", attributes: Mapping[str, Any]) -> Iterator[Setup]:
    """An aligned and a ragged case in each of a few types.

    Raises `BadReference` if the reference fails on each case that the operator takes, unless
    those hold guesses at attributes or values. Otherwise it raises `NotInvented` if there is none.
    """
    base = _Search(project, attributes).first()
    others = columns.alternatives(project.definition, base)
    by_first_type = {column.dtypes[0]: column for column in reversed(others)}
    by_first_type.pop(columns.matching(project.definition, base)[0].dtypes[0], None)
    yield base
    for column in [None, *list(by_first_type.values())[::-1][: _TYPES - 1]]:
        aligned = columns.in_column(project.definition, base, column) if column else base
        free = project.sizes(aligned)
        ragged = project.resized(aligned, {n: _RAGGED[n] for n in free if n in _RAGGED})
        for setup in [aligned] * bool(column) + [ragged] * (ragged != aligned):
            try:
                _try(project, setup)
            except (Refused, Skipped, BadReference):
                continue
            except KernelError:
                pass
            yield setup


def guess(definition: Definition, setup: Setup) -> str:
    """What an invented case guesses beyond its sizes, which a tiling often does not check."""
    given = [port for port in definition.inputs if setup.inputs.get(port.name)]
    absent = [port.name for port in definition.inputs if port not in given]
    if absent and len(definition.outputs) > 1:  # Some outputs may exist only with those inputs.
        return f"mcore left out {', '.join(absent)}"
    if guessed := _guessed_values(definition, setup):
        return guessed
    if len(given) > 1 and len(setup.inputs[given[0].name][0].shape or ()) > len(_FIRST_SHAPES[0]):
        return f"mcore guessed what the axes of {', '.join(port.name for port in given)} mean"
    if len(given) > 3 and len({setup.inputs[port.name][0].shape for port in given}) > 1:
        return f"mcore guessed the shapes of {', '.join(port.name for port in given)}"
    return ""


def _guessed_values(definition: Definition, setup: Setup) -> str:
    names = [
        a.name for a in definition.attributes if a.default is None or a.name in setup.attributes
    ]
    given = (port for port in definition.inputs if setup.inputs.get(port.name))
    names += [port.name for port in given if port.value_dependent and not port.scalar]
    return f"mcore guessed the value of {', '.join(names)}" if names else ""


def trivial(problem: ProjectProblem) -> str:
    """Why a match would show nothing, if a guessed value asks for no work, like a modulus of 1."""
    guessed = _guessed_values(problem.project.definition, problem.case["setup"])
    name, result = next(iter(problem.expected.items()), ("", None))
    if not guessed or result is None:
        return ""
    if result.size > 1 and (result == result.flat[0]).all():
        return f"{guessed}, and all of {name} is then {result.flat[0]}"
    if result.tobytes() in (each.tobytes() for each in problem.inputs.values()):
        return f"{guessed}, and {name} is then a copy of an input"
    return ""


def guess_at_scalars(inputs: Arrays, reports: Sequence[Report]) -> str:
    """The inputs, but for the first, that were invented as tensors and then read as numbers."""
    read_as_numbers = [
        array.tobytes()
        for report in reports
        for name, array in report.arrays.items()
        if 0 < report.loaded(name)[1].max(initial=0) <= _SCALAR_BYTES < array.nbytes
    ]
    names = [name for name in list(inputs)[1:] if inputs[name].tobytes() in read_as_numbers]
    if not names:
        return ""
    return f"mcore guessed the size of {', '.join(names)}, of which the kernel reads only the start"


class _Obstacle(NamedTuple):
    """Where a case was turned down. Checks tend to run down a file, so a greater one lies later."""

    stage: int
    lines: tuple[int, ...]
    words: str
    rank: int
    """That of the first input, which no variation changes."""


class _Search:
    """Tries usual shapes, and then varies the case that got furthest through the host's checks."""

    def __init__(self, project: "Project", attributes: Mapping[str, Any]) -> None:
        self._project, self._attributes = project, attributes
        self._errors: dict[_Obstacle, Exception] = {}
        self._unvaried: dict[_Obstacle, Setup] = {}

    def first(self) -> Setup:
        """Host code may crash on ranks that it never meant to take, so that case comes last."""
        idle, crashes, definition = [], [], self._project.definition
        usual = islice(_candidates(definition, self._attributes), _ATTEMPTS)
        for setup in chain(usual, islice(self._varied(), _VARIATIONS)):
            try:
                if not (why := trivial(_try(self._project, setup))):
                    return setup
                idle.append(setup)
                self._note(setup, Skipped(why))
            except (Refused, Skipped, BadReference) as error:
                self._note(setup, error)
            except KernelError as error:
                crashes.append(setup)
                if error.findings[0].kind == "deadlock" and len(crashes) >= _CRASHES:
                    break
        if idle:
            return idle[0]
        furthest = max(self._errors, default=None)
        unknown = {each.name for each in definition.attributes if each.default is None}
        guesses = unknown - {*self._attributes} or any(p.value_dependent for p in definition.inputs)
        if furthest and furthest.stage == _REFERENCE and not guesses:
            where = "on each case that mcore invented and the operator took"
            raise BadReference(f"{self._errors[furthest]} ({where})")
        if crashes:
            return crashes[0]
        why = f"; the nearest ended with: {self._errors[furthest]}" if furthest else ""
        raise NotInvented(f"mcore could not invent a case{why}")

    def _varied(self) -> Iterator[Setup]:
        definition, seen = self._project.definition, set()
        while self._unvaried:
            base = self._unvaried.pop(here := max(self._unvaried))
            for setup in variations(definition, base, self._attributes):
                if max(self._unvaried, default=here) > here:
                    self._unvaried[here] = base
                    break
                if (key := repr(setup)) not in seen:
                    seen.add(key)
                    yield _in_usual_type(definition, setup)

    def _note(self, setup: Setup, error: Exception) -> None:
        """A reference makes its inputs before the host code runs, which may refuse the case too."""
        if isinstance(error, BadReference):
            problem = self._project.problem({"setup": setup, "tiling_only": True})
            try:
                problem.tile(chip := current_device(self._project.op.chip).chip, chip.vector_cores)
            except Refused as refusal:
                error = refusal
            except (Skipped, KernelError):
                pass
        text = str(error)
        stage = _SIZES if isinstance(error, Skipped) else _REFERENCE
        if isinstance(error, Refused):
            stage = _TILING if text.startswith("the tiling") else _INFERENCE
        # A caller logs after the function that it called.
        lines = tuple(map(int, re.findall(r"\.\w+:(\d+): ", text)))[::-1]
        words = "" if lines else re.sub(r"[\d\W]+", " ", text)
        obstacle = _Obstacle(stage, lines, words, len(first_shape(setup)))
        if obstacle not in self._errors:
            self._errors[obstacle], self._unvaried[obstacle] = error, setup


def _try(project: "Project", setup: Setup) -> ProjectProblem:
    """The tiling and the reference must take a case, and agree on the sizes of its outputs."""
    problem, chip = project.problem({"setup": setup}), current_device(project.op.chip).chip
    problem.tile(chip, chip.vector_cores)
    if problem.is_empty or problem.setup.elements > 64 * setup.elements:
        raise Skipped("its outputs are empty, or far larger than its inputs")
    for port in project.definition.outputs:
        expected, made = problem.expected.get(port.name), problem.setup.outputs[port.name]
        if expected is not None and not port.computed_shape and expected.size != made[0].elements:
            raise Skipped(f"the reference gives {port.name} another size than the inference does")
    return problem


def _candidates(definition: Definition, attributes: Mapping[str, Any]) -> Iterator[Setup]:
    guessed = {
        each.name: [1] if each.depth else _GUESSES[each.item]
        for each in definition.attributes
        if each.default is None
    }
    count, wanted = len(definition.inputs), [p for p in definition.inputs if p.kind != "optional"]
    # Each input's shape is one of the forms below. Those that are like the first come first.
    patterns = [
        (shape, [0] * alike + [form] * count, wanted)
        for alike in range(1, max(len(wanted), 2))
        for form, shape in product(range(6), _FIRST_SHAPES[: 5 if alike == 1 else 1])
    ]
    patterns += [(shape, forms, list(definition.inputs)) for shape, forms, _ in patterns[:10]]
    choose = random.Random(0)
    patterns += [
        (shape, [0, *choose.choices((0, 0, 0, 1, 1, 2, 3, 4), k=count)], wanted)
        for shape in _FIRST_SHAPES[:3] * _ATTEMPTS
    ]
    seen = set()
    for first, forms, ports in patterns:
        shapes = first, first[-1:], (1,), first[:-1] or (1,), (*first[:-1], 1), (LISTED,)
        inputs = {
            port.name: tensors(port, shapes[form * (port.kind != "dynamic")])
            for port, form in zip(ports, forms)
        }
        if (key := repr(inputs)) not in seen:
            seen.add(key)
            setup = Setup(inputs, attributes=guessed | dict(attributes))
            yield _in_usual_type(definition, setup)


def _in_usual_type(definition: Definition, setup: Setup) -> Setup:
    try:
        return columns.retyped(definition, setup, {"": "float32"})
    except Refused:
        return columns.typed(definition, setup)
