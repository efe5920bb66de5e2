"""A call of an operator project without its data: the tensors and the attributes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from math import isfinite, prod
from typing import Any, TypeVar

import numpy as np

from mcore.cpp.bindings.data_types import TYPES_BY_NAME
from mcore.cpp.project.definition import Port
from mcore.cpp.project.tensor_spec import NIBBLES, numpy_type
from mcore.region import Array
from mcore.testing.draw import Blank, Draw, require_memory
from mcore.testing.projects.tolerances import Tolerance

Shape = tuple[int, ...]
T = TypeVar("T")


class Skipped(ValueError):
    """A case cannot be run, for a reason that says nothing of the operator."""


@dataclass(frozen=True)
class Tensor:
    """What is None is left to the definition, or to the inference."""

    shape: Shape | None = None
    dtype: str | None = None
    format: str | None = None
    origin_shape: Shape | None = None
    origin_format: str | None = None
    limits: tuple[float, ...] = ()
    """The lowest and highest random value, and then values that must occur."""
    values: Any = None
    """The contents, as a number or nested lists, in place of random ones."""

    def __str__(self) -> str:
        sizes = "" if self.shape is None else f"[{','.join(map(str, self.shape))}]"
        return f"{self.dtype or ''}{sizes}"

    @property
    def elements(self) -> int:
        return 0 if self.shape is None else prod(self.shape)


Tensors = Mapping[str, tuple[Tensor, ...]]
"""For each port's name, its tensors: none, one, or a dynamic port's many."""


@dataclass(frozen=True)
class Setup:
    inputs: Tensors
    outputs: Tensors = field(default_factory=dict)
    """An output that is not named is inferred."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    """That of the table's row, or of the task, that it comes from."""
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict)
    """By output."""
    shared: Mapping[str, str] = field(default_factory=dict)
    """Outputs that lie in an input's memory, although the definition does not say so."""
    task_sizes: Mapping[int, int] | None = None
    """If the data comes from a task: what stands in place of each of the task's own sizes."""

    def __str__(self) -> str:
        words = [
            f"{name} {tensors[0]}" + f" and {len(tensors) - 1} more" * (len(tensors) > 1)
            for name, tensors in self.inputs.items()
            if tensors
        ]
        return "; ".join(words + [f"{name} {value}" for name, value in self.attributes.items()])

    @property
    def elements(self) -> int:
        """Of the inputs, or of the outputs if those are known to have more."""
        return max(sum(t.elements for t in every(side)) for side in (self.inputs, self.outputs))

    def as_json(self) -> dict[str, Any]:
        inputs = {
            name: [{"shape": tensor.shape, "dtype": tensor.dtype} for tensor in tensors]
            for name, tensors in self.inputs.items()
        }
        return {"name": self.name or None, "inputs": inputs, "attributes": dict(self.attributes)}


def every(tensors: Tensors) -> Iterator[Tensor]:
    return (tensor for listed in tensors.values() for tensor in listed)


def flattened(ports: Sequence[Port], items: Iterable[Sequence[T]]) -> dict[str, T]:
    """Each port's items under names of their own, such as "x" or, in a list, "x[2]"."""
    return {
        f"{port.name}[{index}]" if port.kind == "dynamic" else port.name: item
        for port, listed in zip(ports, items)
        for index, item in enumerate(listed)
    }


def grouped(ports: Sequence[Port], items: Mapping[str, T]) -> list[T | list[T] | None]:
    """The reverse of `flattened`, in the form of a call's arguments."""
    return [
        [item for name, item in items.items() if name.startswith(f"{port.name}[")] or None
        if port.kind == "dynamic"
        else items.get(port.name)
        for port in ports
    ]


def is_integer(dtype: str | None) -> bool:
    return dtype == "bool" or "int" in (dtype or "")


def element_type(name: str) -> np.dtype[Any]:
    dtype = numpy_type(name)
    if dtype is None or (TYPES_BY_NAME[name].bits % 8 and name not in NIBBLES):
        raise Skipped(f"mcore cannot make or compare arrays of {name}")
    return dtype


def contents(name: str, tensor: Tensor, draw: Draw) -> Array:
    """An input's data."""
    assert tensor.shape is not None and tensor.dtype
    shape, dtype = tensor.shape, element_type(tensor.dtype)
    if tensor.values is not None:
        try:
            given = np.array(tensor.values).astype(dtype)
            if given.size == tensor.elements:
                return given.reshape(shape)
            return np.array(np.broadcast_to(given, shape))
        except (ValueError, TypeError):
            raise Skipped(f"the values given for {name} do not fit {tensor}") from None
    if isinstance(draw, Blank):
        return draw(shape, dtype)
    limits = tensor.limits or ((-8, 7) if tensor.dtype == "int4" else ())
    if dtype.kind == "c":
        limits = limits or (-2, 2)
        pairs = _between(draw, (*shape, 2), np.finfo(dtype).dtype, *limits)
        return pairs.view(dtype).reshape(shape)
    return np.asarray(_between(draw, shape, dtype, *limits) if limits else draw(shape, dtype))


def _between(draw: Draw, shape: Shape, dtype: np.dtype[Any], *limits: float) -> Array:
    home = import_module(dtype.type.__module__.partition(".")[0])  # numpy, or ml_dtypes.
    require_memory(prod(shape) * (8 + 3 * dtype.itemsize), f"an input of shape {shape}")
    ends, occurring = limits[:2], list(limits[2:])
    if is_integer(dtype.name):
        held = None if dtype.kind == "b" else home.iinfo(dtype)
        least, most = (int(held.min), int(held.max)) if held else (0, 1)
        low, high = sorted(int(min(most, max(least, end))) for end in ends)
        wide = np.uint64 if low >= 0 else np.int64
        values = draw.rng.integers(low, high, prod(shape), wide, endpoint=True).astype(dtype)
        occurring = [int(value) for value in occurring if least <= value <= most]
    else:
        largest = float(home.finfo(dtype).max)
        occurring += [end for end in ends if not isfinite(end)]
        share = draw.rng.random(prod(shape))
        first, last = np.clip(ends, -largest, largest) if ends[0] != ends[1] else ends
        values = np.full_like(share, first) if first == last else first * (1 - share) + last * share
        with np.errstate(all="ignore"):
            values = values.astype(dtype)
    places = draw.rng.choice(values.size, min(values.size, len(occurring)), replace=False)
    with np.errstate(all="ignore"):
        values[places] = occurring[: len(places)]
    return values.reshape(shape)
