"""A problem whose inputs come from files. A .npy file brings its own shape and type."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from launcher import files, problems
from launcher.values import spell
from mcore.region import Array
from mcore.testing import Case, Problem

if TYPE_CHECKING:
    from launcher.operators import AnyProblem


def from_files(args: argparse.Namespace) -> tuple[Problem, list[Path]]:
    """The problem, and the files that it was read from."""
    sample = Problem(args.operator, args.case, blank=True)
    paths = files.assign("--input", args.input, list(sample.inputs))
    contents = {name: files.read(path) for name, path in paths.items()}
    for name, content in contents.items():
        if not isinstance(content, bytes):
            args.given = {**_attributes(name, content, sample.inputs, sample.case), **args.given}
    problem = Problem(args.operator, problems.case(args), args.seed)
    for name, content in contents.items():
        if (like := problem.inputs.get(name)) is not None:
            content = files.shaped(content, like, paths[name], name)
        if isinstance(content, bytes):
            raise ValueError(f"this case has no {name} to give {paths[name]} a shape; use .npy")
        for key, value in _attributes(name, content, sample.inputs, sample.case).items():
            if value != problem.case[key]:
                raise ValueError(
                    f"{paths[name]} holds {files.describe(content)}, "
                    f"but the {key} is {spell(problem.case[key])}"
                )
        problem.inputs[name] = content
    return problem, list(paths.values())


def for_project(args: argparse.Namespace) -> tuple["AnyProblem", list[Path]]:
    """The same for an operator project, whose lists of tensors cannot come from files."""
    ports = [port.name for port in args.operator.definition.inputs if port.kind != "dynamic"]
    paths = files.assign("--input", args.input, ports)
    contents = {name: files.read(path) for name, path in paths.items()}
    for name, content in contents.items():
        if not isinstance(content, bytes):
            for typed, own in (args.shape, spell(content.shape)), (args.dtype, content.dtype.name):
                if not any(word.startswith(f"{name}=") or "=" not in word for word in typed):
                    typed.append(f"{name}={own}")
    problem = args.operator.problem(problems.case(args), args.seed)
    for name, content in contents.items():
        if (like := problem.inputs.get(name)) is None:
            raise ValueError(f"this case has no {name} to give {paths[name]} a shape; use --shape")
        array = files.shaped(content, like, paths[name], name)
        if (array.shape, array.dtype) != (like.shape, like.dtype):
            raise ValueError(
                f"{paths[name]} holds {files.describe(array)}, but {name} is {files.describe(like)}"
            )
        problem.inputs[name] = array
    return problem, list(paths.values())


def _attributes(name: str, array: Array, inputs: Mapping[str, Array | None], case: Case) -> Case:
    """The attributes that are simply this input's shape and type, as they are in `case`."""
    drawn, first = inputs[name], name == next(iter(inputs))
    if drawn is None:
        return {}
    found = {}
    for suffix, before, now in (
        ("shape", drawn.shape, array.shape),
        ("dtype", drawn.dtype.name, array.dtype.name),
    ):
        key = suffix if first and suffix in case else f"{name}_{suffix}"
        if case.get(key) == before:
            found[key] = now
    return found
