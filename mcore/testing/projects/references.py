"""The kinds of reference file: a function `reference`, a golden.py, and a KernelBench task."""

import ast
import inspect
import os
import random
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from mcore.chip import Chip
from mcore.cpp.bindings.platform import family
from mcore.cpp.project.definition import Definition, Port
from mcore.cpp.project.directory import plain
from mcore.cpp.project.tensor_spec import as_array, is_torch, type_name
from mcore.region import Array
from mcore.testing.compare import TOLERANCES
from mcore.testing.projects import tasks
from mcore.testing.projects.setups import Setup, Tensor, Tensors, flattened, grouped, is_integer
from mcore.testing.projects.tolerances import Tolerance

Arrays = dict[str, Array]
"""By the names of `flattened`."""

_KIT_TOLERANCES = {
    "bfloat16": Tolerance(2**-6, 2**-6, 0.01),
    "float16": Tolerance(2**-9, 2**-9, 0.01),
    "float32": Tolerance(2**-10, 2**-16, 0.01),
    "float8_e4m3fn": Tolerance(2**-2, 2**-4, 0.01),
    "float8_e5m2": Tolerance(2**-1, 2**-3, 0.01),
}
"""The test kit's default method, which it calls mixed."""
_QUANTISED = Tolerance(0, 0, 0.01)
"""A value next to a tie may round either way."""


class BadReference(ValueError):
    """A reference cannot be loaded, raises, or returns what the operator could not."""


class Reference:
    """A function `reference` of the inputs in order, and of the attributes by name."""

    partial = False
    """Whether it may leave out the last outputs."""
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
            return [None if item is None else np.array(item) for item in _leaves(result)]

    def tolerance(self, setup: Setup, dtype: str) -> Tolerance:
        return Tolerance()

    def _call(self, setup: Setup, inputs: Arrays) -> Any:
        return _called(self._function, grouped(self.definition.inputs, inputs), setup.attributes)

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.watch(), blamed(self.file):
            yield


class Golden(Reference):
    """The form of Huawei's test kit, whose functions also get the case's types and formats."""

    partial = flat = True

    def __init__(
        self, file: Path, definition: Definition, chip: Chip, functions: Mapping[str, Any]
    ) -> None:
        super().__init__(file, definition, functions["golden"])
        self._chip, self._make_valid = chip, functions.get("input")
        self._standards = functions.get("tolerance") or {}

    def inputs(self, setup: Setup, drawn: Arrays, seed: int) -> Arrays:
        if not self._make_valid:
            return drawn
        with self.running():
            np.random.seed(seed % 2**32)
            random.seed(seed)
            if torch := sys.modules.get("torch"):
                torch.manual_seed(seed)
            made = self._call_with(self._make_valid, setup, drawn)
            arrays = [item for item in _leaves(made) if item is not None]
            if made is not None and len(arrays) != len(drawn):
                raise ValueError(f"it gave {len(arrays)} inputs for {', '.join(drawn)}")
            for (name, old), new in zip(list(drawn.items()), arrays):
                shape = old.shape if new.size == old.size else new.shape
                drawn[name] = np.array(new, old.dtype, order="C").reshape(shape)
            return drawn

    def tolerance(self, setup: Setup, dtype: str) -> Tolerance:
        given = self._standards.get(dtype) or {}
        stated = Tolerance(given.get("rtol", given.get("threshold")), given.get("atol"))
        if given.get("standard") == "binary_equal":
            return Tolerance(0, 0, 0)
        if given.get("standard") == "quant":
            return Tolerance(0, 1, 0)
        if not is_integer(dtype):
            return stated.over(_KIT_TOLERANCES.get(dtype, _KIT_TOLERANCES["float32"]))
        from_floats = not all(is_integer(t.dtype) for ts in setup.inputs.values() for t in ts)
        return _QUANTISED if from_floats and dtype in ("int8", "int4") else Tolerance()

    def _call(self, setup: Setup, inputs: Arrays) -> Any:
        return self._call_with(self._function, setup, inputs)

    def _call_with(self, function: Callable[..., Any], setup: Setup, inputs: Arrays) -> Any:
        definition = self.definition
        keywords = {
            **setup.attributes,
            "testcase_name": setup.name,
            "full_soc_version": self._chip.name,
            "short_soc_version": f"Ascend{family(self._chip)}",
            "input_ranges": _each(definition.inputs, setup.inputs, lambda t: t.limits or (-2, 2)),
        }
        for side, ports, tensors in (
            ("input", definition.inputs, setup.inputs),
            ("output", definition.outputs, setup.outputs),
        ):
            keywords |= {f"{side}_{k}": _each(ports, tensors, get) for k, get in _FACTS.items()}
        # The kit has no arrays of rank 0.
        arrays = {name: np.atleast_1d(array) for name, array in inputs.items()}
        arrays |= {name: array.view(_Single) for name, array in arrays.items() if array.size == 1}
        for name in self._left_to(function, setup):
            del keywords[name]
        return _called(function, grouped(definition.inputs, arrays), keywords)

    def _left_to(self, function: Callable[..., Any], setup: Setup) -> list[str]:
        """Types at their default, which the function works out itself: it may not know codes."""
        parameters = _parameters(function)
        return [
            each.name
            for each in self.definition.attributes
            if each.name.endswith("dtype")
            and type(each.default) is int
            and setup.attributes.get(each.name) == each.default
            and each.name in parameters
            and parameters[each.name].default is None
        ]


class _Single(np.ndarray[Any, Any]):
    """An array of one element that converts to a number, as in the numpy that goldens expect."""

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain.view(_Single) if plain.size == 1 else plain


_FACTS: dict[str, Callable[[Tensor], Any]] = {
    "dtypes": lambda tensor: tensor.dtype,
    "shapes": lambda tensor: tensor.shape,
    "formats": lambda tensor: tensor.format or "ND",
    "ori_shapes": lambda tensor: tensor.origin_shape or tensor.shape,
    "ori_formats": lambda tensor: tensor.origin_format or tensor.format or "ND",
}


def _each(ports: Sequence[Port], tensors: Tensors, get: Callable[[Tensor], Any]) -> tuple[Any, ...]:
    listed = [tuple(map(get, tensors.get(port.name, ()))) for port in ports]
    return tuple(
        each or None if port.kind == "dynamic" or not each else each[0]
        for port, each in zip(ports, listed)
    )


class TaskReference(Reference):
    """The operator takes the model's tensors and then its weights, and its settings by name."""

    partial = True

    def __init__(self, file: Path, definition: Definition) -> None:
        self.task = tasks.Task(file)
        super().__init__(file, definition, self.task.instance)

    def setups(self, sizes: tasks.Sizes) -> list[Setup]:
        """A case for each of the task's groups of inputs."""
        with self.running():
            instance = self.task.instance(sizes, device="meta")
            return [self._setup(instance, n, sizes) for n in range(len(instance.groups))]

    def _setup(self, instance: tasks.Instance, group: int, sizes: tasks.Sizes) -> Setup:
        given = instance.groups[group]
        named = instance.arguments | dict(zip(_parameters(instance.model.forward), given))
        attributes = {a.name: named[a.name] for a in self.definition.attributes if a.name in named}
        inputs = {
            port.name: tuple(Tensor(tuple(x.shape), type_name(x.dtype)) for x in tensors)
            for port, tensors in zip(self.definition.inputs, self._tensors(instance, group))
        }
        name = self.file.stem + f"-{group}" * (len(instance.groups) > 1)
        return Setup(inputs, {}, attributes, name, task_sizes=sizes)

    def _tensors(self, instance: tasks.Instance, group: int) -> list[list[Any]]:
        """For each of the operator's inputs."""
        items = [*instance.groups[group], *instance.model.parameters()]
        listed = [list(item) if isinstance(item, list | tuple) else [item] for item in items]
        tensors = [each for each in listed if each and all(map(is_torch, each))]
        return [*tensors, *[[]] * len(self.definition.inputs)][: len(self.definition.inputs)]

    def _group(self, setup: Setup) -> int:
        number = setup.name.removeprefix(f"{self.file.stem}-")
        return int(number) if number.isdigit() and number != setup.name else 0

    def inputs(self, setup: Setup, drawn: Arrays, seed: int) -> Arrays:
        if setup.task_sizes is None:
            return drawn
        with self.running():
            tensors = self._tensors(self.task.instance(setup.task_sizes, seed), self._group(setup))
            own = flattened(self.definition.inputs, tensors)
            return {
                name: np.array(as_array(own[name]), x.dtype, order="C") for name, x in drawn.items()
            }

    def tolerance(self, setup: Setup, dtype: str) -> Tolerance:
        usual = TOLERANCES.get(dtype)
        return Tolerance(*(max(each, tasks.TOLERANCE) for each in usual)) if usual else Tolerance()

    def _call(self, setup: Setup, inputs: Arrays) -> Any:
        import torch

        def tensor(array: Array) -> Any:
            """Floats are widened, since torch lacks some functions of the narrow ones."""
            narrow = array.dtype.name in ("float16", "bfloat16")
            return torch.from_numpy(array.astype(np.float32) if narrow else array)

        sizes = setup.task_sizes or {}
        given = self.task.instance(sizes, device="meta").groups[self._group(setup)]
        tensors = grouped(self.definition.inputs, {k: tensor(v) for k, v in inputs.items()})
        left = [each for each in tensors if each is not None]
        with torch.no_grad():
            model = self.task.model(self.task.namespace(sizes), **setup.attributes).model
            arguments = []
            for name, item in zip([*_parameters(model.forward), *[""] * len(given)], given):
                holds_tensors = any(
                    map(is_torch, item if isinstance(item, list | tuple) else [item])
                )
                if holds_tensors and not left:
                    raise ValueError(f"the model takes more tensors than {self.definition.name}")
                arguments.append(left.pop(0) if holds_tensors else setup.attributes.get(name, item))
            for weight, value in zip(model.parameters(), left):
                weight.data = value
            return model(*arguments)


def load_reference(
    file: Path, definition: Definition, chip: Chip, names: Sequence[str], alone: bool = True
) -> Reference | None:
    """None if a golden.py has no function for a kernel with one of these names.

    If the operator is `alone` in its project, a golden.py's only function will do.
    """
    with blamed(file):
        if tasks.is_task(ast.parse(file.read_bytes(), file)):
            import torch  # noqa: F401  Its time is not that of a case.

            return TaskReference(file, definition)
        space = _imported(file)
        if callable(space.get("reference")):
            return Reference(file, definition, space["reference"])
        if not (space.get("__golden__") or space.get("__spec__")):
            raise ValueError("it has no function `reference`, no `__golden__` and no class `Model`")

        def entry(space: dict[str, Any], table: Any) -> Any:
            keys = [key for key in table or () if plain(key) in map(plain, names)]
            keys = keys or (list(table) if alone and len(table or ()) == 1 else [])
            keys = [key for key in keys if not key.startswith(("aclnn", "torch"))]
            found = table[keys[0]] if keys else None
            return space[found] if isinstance(found, str) else found

        spec = entry(space, space.get("__spec__"))
        golden = entry(space, space.get("__golden__", {}).get("kernel"))
        if not (golden := getattr(spec, "golden", None) or golden):
            return None
        beside = max(map(file.with_name, ["input.py", "inputs.py"]), key=Path.is_file)
        inputs = _imported(beside) if "__input__" not in space and beside.is_file() else space
        functions = {
            "golden": golden,
            "input": getattr(spec, "customize_inputs", None)
            or entry(inputs, inputs.get("__input__", {}).get("kernel")),
            "tolerance": getattr(spec, "tolerance", None),
        }
        return Golden(file, definition, chip, functions)


def _imported(file: Path) -> dict[str, Any]:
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


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def _called(function: Callable[..., Any], inputs: list[Any], keywords: Mapping[str, Any]) -> Any:
    """Call with the keywords that the function takes, and without absent inputs that it lacks."""
    parameters = _parameters(function)
    kinds = [each.kind for each in parameters.values()]
    places = [
        n for n, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD and n not in keywords
    ]
    while len(inputs) > len(places) and inputs[-1] is None:
        inputs.pop()
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        keywords = {name: value for name, value in keywords.items() if name in parameters}
    return function(*inputs, **keywords)


def _leaves(result: Any) -> Iterator[Array | None]:
    if isinstance(result, tuple | list):
        for item in result:
            yield from _leaves(item)
    elif result is None:
        yield None
    elif (array := as_array(result)).dtype.kind in "OUS":
        raise TypeError(f"it returned {type(result).__name__}, not an array")
    else:
        yield array
