"""The options that give a project's case again."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from launcher.values import spell
from mcore.testing.projects import columns
from mcore.testing.projects.project import Project
from mcore.testing.projects.setups import Setup, Tensor, Tensors, every
from mcore.testing.projects.task_reference import TaskReference


def words(project: Project, setup: Setup) -> list[str]:
    """The case that it comes from, if any, and how it differs from that."""
    base, start = _base(project, setup)
    shapes = [*_named(setup.inputs, lambda t: t.shape)]
    if shapes == [*_named(base.inputs, lambda t: t.shape)]:
        shapes = []
    elif shapes:
        shapes += _named(setup.outputs, lambda t: t.shape)
    options = {
        "--shape": shapes,
        "--dtype": _dtypes(project, setup, base),
        "--range": [*_named(setup.inputs, lambda t: t.limits or None, base.inputs)],
        "--value": [*_named(setup.inputs, lambda t: t.values, base.inputs)],
        "--format": [*_named(setup.inputs, lambda t: t.format, base.inputs)],
        "--set": [
            f"{each.name}={json.dumps(value) if each.depth > 1 else spell(value)}"
            for each in project.definition.attributes
            if (value := setup.attributes.get(each.name))
            not in (None, base.attributes.get(each.name))
        ],
    }
    return start + [word for option, rest in options.items() if rest for word in (option, *rest)]


def _base(project: Project, setup: Setup) -> tuple[Setup, list[str]]:
    if setup.task_sizes is not None and isinstance(reference := project.reference, TaskReference):
        task, groups = reference.task, reference.setups(setup.task_sizes)
        # Without --size, the task would be shrunk.
        sizes = task.spelt(setup.task_sizes or {n: n for n in list(task.numbers)[:1]})
        start = ["--case", setup.name] * (len(groups) > 1 or not sizes) + ["--size"] * bool(sizes)
        return next(each for each in groups if each.name == setup.name), start + sizes
    for name, row, _ in project.listed:
        if name == setup.name and isinstance(row, Setup):
            return row, ["--case", name]
    return Setup({}), []


def _named(
    tensors: Tensors, get: Callable[[Tensor], Any], unless: Tensors | None = None
) -> Iterator[str]:
    for name, listed in tensors.items():
        own = [get(tensor) for tensor in listed]
        if None not in own and own != [get(tensor) for tensor in (unless or {}).get(name, ())]:
            yield from (f"{name}={spell(value)}" for value in own)


def _dtypes(project: Project, setup: Setup, base: Setup) -> list[str]:
    def types(setup: Setup) -> dict[str, str]:
        ports = {**setup.outputs, **setup.inputs}
        return {name: each[0].dtype for name, each in ports.items() if each and each[0].dtype}

    own = types(setup)
    if own.items() <= types(base).items():
        return []
    inputs = {tensor.dtype for tensor in every(setup.inputs)}
    loose = Setup(setup.inputs)
    settled = len({column.dtypes for column in columns.matching(project.definition, loose)}) == 1
    if len(inputs) == 1 and (settled or not setup.outputs):
        return [str(*inputs)]
    return [f"{name}={dtype}" for name, dtype in own.items()]
