"""A reference that is a function, and what golden.py and tasks share with it."""

import inspect
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from mcore.cpp.project.definition import Definition
from mcore.numerics.host_arrays import as_array
from mcore.region import Array
from mcore.testing.projects.setups import Setup, grouped
from mcore.testing.projects.tolerances import Tolerance

Arrays = dict[str, Array]
"""Tensors' data, under the names that `flattened` gives."""


class BadReference(ValueError):
    """A reference cannot be loaded, raises, or returns what the operator could not."""


class Reference:
    """A function `reference` of the inputs in order, and of the attributes by name."""

    partial = False
    """Whether the reference may leave out the last outputs."""
    flat = False
    """Whether only the number of an output's elements counts, and not its shape."""

    def __init__(self, file: Path, definition: Definition, function: Callable[..., Any]) -> None:
        self.file, self.definition, self._function = file, definition, function
        self.watch: Callable[[], AbstractContextManager[object]] = nullcontext
        """Entered around each call of the file's code."""

    def inputs(self, setup: Setup, drawn: Arrays, seed: int) -> Arrays:
        """The inputs to use in place of random ones."""
        return drawn

    def outputs(self, setup: Setup, inputs: Arrays) -> list[Array | None]:
        """An item for each tensor. The function gets copies, so it may change or return them."""
        with self.running():
            result = self._call(setup, {name: array.copy() for name, array in inputs.items()})
            return [None if item is None else np.array(item) for item in arrays_in(result)]

    def tolerance(self, setup: Setup, dtype: str) -> Tolerance:
        return Tolerance()

    def _call(self, setup: Setup, inputs: Arrays) -> Any:
        return call(self._function, grouped(self.definition.inputs, inputs), setup.attributes)

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.watch(), blamed(self.file):
            yield


def run_file(file: Path) -> dict[str, Any]:
    """A file's globals. As for a script, it may import the files beside it."""
    module = ModuleType(f"{file.stem}_{os.urandom(4).hex()}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return vars(module)


@contextmanager
def blamed(file: Path) -> Iterator[None]:
    """Whatever the file's code raises becomes a `BadReference` at its line."""
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            yield
    except (BadReference, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            f"{f.filename}:{f.lineno}" for f in frames if Path(f.filename).parent == file.parent
        ]
        text = " ".join(str(error).split())
        raise BadReference(f"{[file, *theirs][-1]}: {type(error).__name__}: {text}") from error


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def call(function: Callable[..., Any], inputs: list[Any], keywords: Mapping[str, Any]) -> Any:
    """Call with the keywords that the function takes, and without absent inputs that it lacks."""
    parameters = parameters_of(function)
    kinds = [each.kind for each in parameters.values()]
    places = [
        n for n, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD and n not in keywords
    ]
    while len(inputs) > len(places) and inputs[-1] is None:
        inputs.pop()
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        keywords = {name: value for name, value in keywords.items() if name in parameters}
    return function(*inputs, **keywords)


def arrays_in(result: Any) -> Iterator[Array | None]:
    """The arrays of a result, however it nests them."""
    if isinstance(result, tuple | list):
        for item in result:
            yield from arrays_in(item)
    elif result is None:
        yield None
    elif (array := as_array(result)).dtype.kind in "OUS":
        raise TypeError(f"it returned {type(result).__name__}, not an array")
    else:
        yield array
