"""Small cases for an operator that comes with none, found by asking its host code."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from typing import TYPE_CHECKING, Any

import numpy as np

from mcore.cpp.project.definition import Definition, Port
from mcore.cpp.project.tensor_spec import Refused
from mcore.findings import KernelError
from mcore.runtime.current import current_device
from mcore.runtime.report import Report
from mcore.testing.projects import columns
from mcore.testing.projects.references import Arrays, BadReference
from mcore.testing.projects.setups import Setup, Shape, Skipped, Tensor

if TYPE_CHECKING:
    from mcore.testing.projects.project import Project

_FIRST_SHAPES = (16, 256), (4, 16, 64), (2, 16, 8, 32), (2, 16, 4, 8, 32), (4096,)
_RAGGED = {16: 53, 256: 1001, 64: 77, 32: 37, 4096: 50_021}
"""What stands for each of those sizes in a ragged case."""
_GUESSES = {"bool": False, "int": 1, "float": 1.0, "str": ""}
"""For a required attribute of each kind."""
_ATTEMPTS, _CRASHES, _TYPES = 120, 3, 3
"""The most candidates to try, hangs of the host code to bear, and types to cover."""
_LISTED = 2
"""The tensors in a list."""
_SCALAR_BYTES = 32
"""A kernel may load a whole block for one number."""


def invented(project: "Project", attributes: Mapping[str, Any]) -> Iterator[Setup]:
    """An aligned and a ragged case in each of a few types.

    Raises `BadReference` if the reference fails on each case that the operator takes, unless
    those hold guesses at attributes or values.
    """
    if not (base := _first(project, attributes)):
        return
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
    unknown = [each.name for each in definition.attributes if each.default is None]
    if guessed := unknown + [p.name for p in given if p.value_dependent and not p.scalar]:
        return f"mcore guessed the value of {', '.join(guessed)}"
    if len(given) > 1 and len(setup.inputs[given[0].name][0].shape or ()) > len(_FIRST_SHAPES[0]):
        return f"mcore guessed what the axes of {', '.join(port.name for port in given)} mean"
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


def _first(project: "Project", attributes: Mapping[str, Any]) -> Setup | None:
    """Host code may crash on ranks that it never meant to take, so that case comes last."""
    crashes, complaint = [], None
    for setup in islice(_candidates(project.definition, attributes), _ATTEMPTS):
        try:
            _try(project, setup)
            return setup
        except (Refused, Skipped):
            pass
        except BadReference as error:
            complaint = complaint or error
        except KernelError as error:
            crashes.append(setup)
            if error.findings[0].kind == "deadlock" and len(crashes) >= _CRASHES:
                break
    definition = project.definition
    guessed = [a for a in definition.attributes if a.default is None and a.name not in attributes]
    if complaint and not (guessed or any(port.value_dependent for port in definition.inputs)):
        raise BadReference(f"{complaint} (on each case that mcore invented and the operator took)")
    return crashes[0] if crashes else None


def _try(project: "Project", setup: Setup) -> None:
    """The tiling and the reference must take a case, and agree on the sizes of its outputs."""
    problem, chip = project.problem({"setup": setup}), current_device(project.op.chip).chip
    problem.tile(chip, chip.vector_cores)
    if problem.is_empty or problem.setup.elements > 64 * setup.elements:
        raise Skipped
    for port in project.definition.outputs:
        expected, tensors = problem.expected.get(port.name), problem.setup.outputs[port.name]
        if (
            expected is not None
            and not port.computed_shape
            and np.size(expected) != tensors[0].elements
        ):
            raise Skipped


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
        shapes = first, first[-1:], (1,), first[:-1] or (1,), (*first[:-1], 1), (_LISTED,)
        inputs = {
            port.name: _tensors(port, shapes[form * (port.kind != "dynamic")])
            for port, form in zip(ports, forms)
        }
        if (key := repr(inputs)) not in seen:
            seen.add(key)
            setup = Setup(inputs, attributes=guessed | dict(attributes))
            yield _in_usual_type(definition, setup)


def _tensors(port: Port, shape: Shape) -> tuple[Tensor, ...]:
    if port.scalar:
        return (Tensor((_LISTED,) if port.scalar == "list" else (1,), limits=(1, 3)),)
    if port.value_dependent:
        return (Tensor((1,), values=1),)
    return (Tensor(shape),) * (_LISTED if port.kind == "dynamic" else 1)


def _in_usual_type(definition: Definition, setup: Setup) -> Setup:
    try:
        return columns.retyped(definition, setup, {"": "float32"})
    except Refused:
        return columns.typed(definition, setup)
