"""The options that choose a project's case, or change one: shapes, types, data and attributes."""

import argparse
import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from launcher import values
from launcher.options import Parser
from launcher.projects import source
from mcore.cpp.bindings.data_types import FORMATS, TYPES_BY_NAME
from mcore.cpp.project.definition import Attribute, Definition, Port
from mcore.testing.draw import type_named
from mcore.testing.projects import columns, invention
from mcore.testing.projects.project import USUAL_ELEMENTS, Project
from mcore.testing.projects.setups import Setup, Shape, Tensor, Tensors
from mcore.testing.projects.task_reference import TaskReference

_OPTIONS = {
    "shape": ("[NAME=]SIZES", "none leaves a tensor out, and a list's name may be repeated"),
    "dtype": ("[NAME=]TYPE", "without a name, for every input that can take it"),
    "format": ("[NAME=]FORMAT", "such as NCHW"),
    "range": ("[NAME=]LOW,HIGH", "of an input's random values"),
    "value": ("NAME=V,V", "an input's contents"),
    "size": ("NAME=N", "one of the sizes of a reference that is a task"),
}


def add_options(parser: Parser) -> None:
    source.add_options(parser)
    add = parser.add_argument_group("tensors").add_argument
    for name, (metavar, purpose) in _OPTIONS.items():
        add(f"--{name}", action="extend", nargs="+", default=[], metavar=metavar, help=purpose)


def attribute(attributes: Mapping[str, Attribute], name: str, text: str) -> tuple[str, Any]:
    """The proper name and the value of an attribute."""
    if not attributes:
        raise ValueError(f"the operator has no attributes, so it has no {name}")
    wanted = attributes[
        name if name in attributes else values.choice(name, attributes, "attribute")
    ]
    readers: dict[str, Callable[[str], Any]] = {
        "bool": values.switch,
        "int": values.integer,
        "float": values.real,
        "str": str,
    }
    try:
        if wanted.depth > 1:
            return wanted.name, wanted.checked(ast.literal_eval(text))
        read = readers[wanted.item]
        return wanted.name, [*map(read, values.items(text))] if wanted.depth else read(text)
    except (ValueError, SyntaxError) as error:
        raise ValueError(f"{wanted.name} takes {wanted.kind}: {error}") from None


def setup(args: argparse.Namespace) -> Setup:
    """The named case, or the shapes that are given, or the first case; changed as is asked."""
    if chosen := _chosen(args):
        return chosen
    return _changed(args, next(_own(args)))


def bases(args: argparse.Namespace) -> list[Setup]:
    """The cases for the stress test to vary."""
    if chosen := _chosen(args):
        return [chosen]
    return list(args.operator.distinct(_changed(args, each) for each in _own(args)))


def _own(args: argparse.Namespace) -> Iterator[Setup]:
    """The project's own cases, or else invented ones."""
    project: Project = args.operator
    found = None
    for found in project.setups():
        yield found
    if found is None:
        try:
            yield from invention.invented(project, args.given)
        except invention.NotInvented as error:
            name = project.definition.name
            raise ValueError(f"{name} needs a case, so give one with --shape: {error}") from None


def _chosen(args: argparse.Namespace) -> Setup | None:
    project: Project = args.operator
    if args.size or (args.case is not None and isinstance(project.reference, TaskReference)):
        named = {each.name: each for each in _task_setups(project, args.size)}
        if args.case is None or args.case in named:
            return _changed(args, named[args.case or next(iter(named))])
    if args.case is not None:
        rows = {each.name: each.setup for each in project.listed}
        if not rows:
            raise ValueError(f"{project.definition.name} has no case table, and so no {args.case}")
        row = rows[args.case if args.case in rows else values.choice(args.case, rows, "case")]
        if isinstance(row, ValueError):
            raise ValueError(f"cannot run {args.case}: {row}")
        return _changed(args, row)
    return _changed(args, Setup({})) if args.shape else None


def _task_setups(project: Project, words: Sequence[str]) -> list[Setup]:
    if not isinstance(reference := project.reference, TaskReference):
        raise ValueError("--size is for a --reference that is a KernelBench task")
    with reference.running():
        numbers = reference.task.numbers
    names = {name: number for number, each in numbers.items() for name in each or [str(number)]}
    given = _by_name("--size", words, list(names), values.positive)
    if "" in given:
        raise ValueError(f"--size takes NAME=N, with one of {', '.join(names)}")
    if not given:
        return project.task_setups(USUAL_ELEMENTS)
    return reference.setups({names[name]: sizes[-1] for name, sizes in given.items()})


def _by_name(
    option: str, words: Sequence[str], names: Sequence[str], convert: Callable[[str], Any]
) -> dict[str, list[Any]]:
    """The values for each name, from words like `x=2,3 y=4`. Those without one are under ""."""
    found: dict[str, list[Any]] = {}
    text = re.sub(r"\s*=\s*", "=", values.plain(" ".join(words)))
    for part in re.split(r"[\s,;]+(?=\w+=)", text) if words else ():
        name, _, value = part.rpartition("=")
        try:
            name = name if name in ("", *names) else values.choice(name, names, "name")
            found.setdefault(name, []).append(convert(value))
        except ValueError as error:
            raise ValueError(f"{option}: {error}") from None
    return found


def _shape(text: str) -> Shape | None:
    return None if text.lower() == "none" else tuple(map(values.natural, values.items(text)))


def _numbers(text: str) -> tuple[float, ...]:
    numbers = [values.literal(item) for item in values.items(text)]
    if not all(isinstance(number, int | float) for number in numbers):
        raise ValueError(f"{text!r} is not a list of numbers")
    return tuple(numbers)


def _limits(text: str) -> tuple[float, ...]:
    if len(limits := _numbers(text)) < 2:
        raise ValueError(f"give the lowest and the highest value, not {text!r}")
    return limits


def _changed(args: argparse.Namespace, setup: Setup) -> Setup:
    definition: Definition = args.operator.definition
    names = list(dict.fromkeys(port.name for port in definition.ports))
    if args.shape:
        setup = _reshaped(definition, setup, _by_name("--shape", args.shape, names, _shape))
    for option, field, convert in (
        ("format", "format", lambda text: values.choice(text, FORMATS, "format")),
        ("range", "limits", _limits),
        ("value", "values", _numbers),
    ):
        if given := _by_name(f"--{option}", getattr(args, option), names, convert):
            setup = replace(setup, inputs=_with(setup.inputs, field, given), task_sizes=None)
    dtypes = _by_name("--dtype", args.dtype, names, lambda text: type_named(text, TYPES_BY_NAME))
    if dtypes or args.shape:
        setup = columns.retyped(definition, setup, {k: v[-1] for k, v in dtypes.items()})
    setup = replace(setup, attributes={**setup.attributes, **args.given})
    for each in definition.attributes:
        if each.default is None and each.name not in setup.attributes:
            raise ValueError(f"{definition.name} needs --set {each.name}=..., of type {each.kind}")
    return setup


def _with(tensors: Tensors, field: str, given: Mapping[str, list[Any]]) -> Tensors:
    def changed(tensor: Tensor, index: int, own: list[Any]) -> Tensor:
        return replace(tensor, **{field: own[min(index, len(own) - 1)]}) if own else tensor

    return {
        name: tuple(changed(t, n, given.get(name) or given.get("", [])) for n, t in enumerate(each))
        for name, each in tensors.items()
    }


def _reshaped(definition: Definition, setup: Setup, given: Mapping[str, list[Any]]) -> Setup:
    def tensors(port: Port, old: Sequence[Tensor], shapes: list[Any]) -> tuple[Tensor, ...]:
        if shapes[1:] and port.kind != "dynamic":
            raise ValueError(f"--shape names {port.name} twice, and it is not a list of tensors")
        if None in shapes and port.kind == "required":
            raise ValueError(f"{definition.name} cannot do without {port.name}")
        like = [*old, *[old[-1] if old else Tensor()] * len(shapes)]
        return tuple(
            t if t.shape == shape else replace(t, shape=shape, origin_shape=None)
            for t, shape in zip(like, shapes)
            if shape is not None
        )

    inputs = {}
    for port in definition.inputs:
        old = setup.inputs.get(port.name, ())
        served = [(1,)] if port.scalar == "scalar" else given.get("")
        shapes = given.get(port.name) or served
        inputs[port.name] = tensors(port, old, shapes) if shapes else old
        if not (inputs[port.name] or shapes) and port.kind != "optional":
            raise ValueError(f"give the shape of each input, as in --shape {port.name}=16,256")
    outputs = dict(setup.outputs)
    if inputs != setup.inputs:
        counts = [[len(each) for each in side.values()] for side in (inputs, setup.inputs)]
        outputs = {
            name: tuple(replace(t, shape=None, origin_shape=None) for t in each)
            for name, each in outputs.items()
            if len(each) < 2 or counts[0] == counts[1]
        }
        setup = replace(setup, task_sizes=None)
    for port in definition.outputs:
        if port.name in given and not port.in_place:
            outputs[port.name] = tensors(port, outputs.get(port.name, ()), given[port.name])
    return replace(setup, inputs=inputs, outputs=outputs)
