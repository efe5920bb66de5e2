"""References in the form of Huawei's test kit: golden.py, with input.py beside it."""

import random
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np

from mcore.chip import Chip
from mcore.cpp.bindings.platform import family
from mcore.cpp.project.definition import Definition, Port
from mcore.cpp.project.directory import plain
from mcore.region import Array
from mcore.testing.projects.kit_types import KIT_NAMES, KIT_SUFFIX, from_kit, to_kit
from mcore.testing.projects.references import (
    Arrays,
    Reference,
    arrays_in,
    call,
    parameters_of,
    run_file,
)
from mcore.testing.projects.setups import (
    USUAL_RANGE,
    Setup,
    Tensor,
    Tensors,
    every,
    flattened,
    grouped,
    is_integer,
)
from mcore.testing.projects.tolerances import Tolerance

_KIT_TOLERANCES = {
    "bfloat16": Tolerance(2**-6, 2**-6, 0.01),
    "float16": Tolerance(2**-9, 2**-9, 0.01),
    "float32": Tolerance(2**-10, 2**-16, 0.01),
    "float8_e4m3fn": Tolerance(2**-2, 2**-4, 0.01),
    "float8_e5m2": Tolerance(2**-1, 2**-3, 0.01),
}
"""The test kit's default method, which it calls mixed."""
_16_BIT_FLOATS = "float16", "bfloat16"
_QUANTISED = Tolerance(0, 0, 0.01)
"""A value next to a tie may round either way."""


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
            given = self._in_kit_types(setup, drawn)
            made = self._call_with(self._make_valid, setup, given)
            arrays = [item for item in arrays_in(made) if item is not None]
            if made is not None and len(arrays) != len(drawn):
                raise ValueError(f"it gave {len(arrays)} inputs for {', '.join(drawn)}")
            for (name, old), new in zip(list(drawn.items()), arrays):
                valid = np.array(new, given[name].dtype, order="C")
                drawn[name] = from_kit(valid, old.dtype.name).view(old.dtype)
            return drawn

    def outputs(self, setup: Setup, inputs: Arrays) -> list[Array | None]:
        dtypes = chain((str(tensor.dtype) for tensor in every(setup.outputs)), repeat(""))
        results = zip(super().outputs(setup, inputs), dtypes)
        return [None if array is None else from_kit(array, dtype) for array, dtype in results]

    def tolerance(self, setup: Setup, dtype: str) -> Tolerance:
        given = self._standards.get(dtype) or {}
        stated = Tolerance(given.get("rtol", given.get("threshold")), given.get("atol"))
        if given.get("standard") == "binary_equal":
            return Tolerance(0, 0, 0)
        if given.get("standard") == "quant":
            return Tolerance(0, 1, 0)
        if not is_integer(dtype):
            dtype = "float16" if dtype == "complex32" else dtype
            return stated.over(_KIT_TOLERANCES.get(dtype, _KIT_TOLERANCES["float32"]))
        from_floats = not all(is_integer(t.dtype) for ts in setup.inputs.values() for t in ts)
        return _QUANTISED if from_floats and dtype in ("int8", "int4") else Tolerance()

    def _call(self, setup: Setup, inputs: Arrays) -> Any:
        standards = (self._standards.get(t.dtype) or {} for t in every(setup.outputs))
        if any(each.get("standard") == "cross_check" for each in standards):
            setup, inputs = _widened(setup, inputs)
        return self._call_with(self._function, setup, self._in_kit_types(setup, inputs))

    def _tensors(self, setup: Setup) -> dict[str, Tensor]:
        ports = self.definition.inputs
        return flattened(ports, [setup.inputs[port.name] for port in ports])

    def _in_kit_types(self, setup: Setup, inputs: Arrays) -> Arrays:
        """The inputs, with those of small floats and complex32 viewed as the kit holds them."""
        tensors = self._tensors(setup)
        return {name: to_kit(array, str(tensors[name].dtype)) for name, array in inputs.items()}

    def _call_with(self, function: Callable[..., Any], setup: Setup, inputs: Arrays) -> Any:
        definition = self.definition
        keywords = {
            **setup.attributes,
            "testcase_name": setup.name,
            "full_soc_version": self._chip.name,
            "short_soc_version": f"Ascend{family(self._chip)}",
            "input_ranges": _each(
                definition.inputs, setup.inputs, lambda t: t.limits or USUAL_RANGE
            ),
        }
        for side, ports, tensors in (
            ("input", definition.inputs, setup.inputs),
            ("output", definition.outputs, setup.outputs),
        ):
            keywords |= {f"{side}_{k}": _each(ports, tensors, get) for k, get in _FACTS.items()}
        # The kit draws no arrays of rank 0, but it passes on those that `__input__` makes.
        scalars = [name for name, tensor in self._tensors(setup).items() if not tensor.shape]
        arrays = inputs | {name: np.atleast_1d(inputs[name]) for name in scalars}
        arrays |= {name: array.view(_Single) for name, array in arrays.items() if array.size == 1}
        for name in self._left_to(function, setup):
            del keywords[name]
        for name in setup.attributes:
            if name + KIT_SUFFIX in parameters_of(function):
                keywords[name + KIT_SUFFIX] = keywords.pop(name)
        return call(function, grouped(definition.inputs, arrays), keywords)

    def _left_to(self, function: Callable[..., Any], setup: Setup) -> list[str]:
        """Types at their default, which the function works out itself: it may not know codes."""
        parameters = parameters_of(function)
        return [
            each.name
            for each in self.definition.attributes
            if each.name.endswith("dtype")
            and type(each.default) is int
            and setup.attributes.get(each.name) == each.default
            and each.name in parameters
            and parameters[each.name].default is None
        ]


def _widened(setup: Setup, inputs: Arrays) -> tuple[Setup, Arrays]:
    """With float32 for 16-bit floats. The kit does that for the standard "cross_check"."""

    def side(tensors: Tensors) -> Tensors:
        return {
            name: tuple(
                replace(t, dtype="float32") if t.dtype in _16_BIT_FLOATS else t for t in each
            )
            for name, each in tensors.items()
        }

    wide = {
        name: x.astype(np.float32) for name, x in inputs.items() if x.dtype.name in _16_BIT_FLOATS
    }
    return replace(setup, inputs=side(setup.inputs), outputs=side(setup.outputs)), inputs | wide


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
    "dtypes": lambda tensor: KIT_NAMES.get(str(tensor.dtype), tensor.dtype),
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


def load_golden(
    file: Path,
    space: dict[str, Any],
    definition: Definition,
    chip: Chip,
    names: Sequence[str],
    alone: bool,
) -> Golden | None:
    """None if the file, whose globals are `space`, has no function for any of these names.

    If the operator is `alone` in its project, the file's only function will do.
    """

    def entry(space: dict[str, Any], table: Any) -> Any:
        keys = [key for key in table or () if plain(key) in map(plain, names)]
        keys = keys or (list(table) if alone and len(table or ()) == 1 else [])
        keys = [key for key in keys if not key.startswith(("aclnn", "torch"))]
        found = table[keys[0]] if keys else None
        if isinstance(found, str) and found not in space:
            raise ValueError(f"it names {found} for {keys[0]}, but does not define that")
        return space[found] if isinstance(found, str) else found

    spec = entry(space, space.get("__spec__"))
    golden = entry(space, space.get("__golden__", {}).get("kernel"))
    if not (golden := getattr(spec, "golden", None) or golden):
        return None
    beside = max(map(file.with_name, ["input.py", "inputs.py"]), key=Path.is_file)
    inputs = run_file(beside) if "__input__" not in space and beside.is_file() else space
    functions = {
        "golden": golden,
        "input": getattr(spec, "customize_inputs", None)
        or entry(inputs, inputs.get("__input__", {}).get("kernel")),
        "tolerance": getattr(spec, "tolerance", None),
    }
    return Golden(file, definition, chip, functions)
