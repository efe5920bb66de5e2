"""A call of an operator project without its data: the tensors and the attributes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeVar

from mcore.cpp.project.definition import Port
from mcore.testing.projects.tolerances import Tolerance

Shape = tuple[int, ...]
T = TypeVar("T")

USUAL_RANGE = -2, 2
"""The lowest and highest random value where a case gives none, as in the test kit."""

BITS = "uint1"
"""As in the test kit, a tensor of this type is a flat array with eight elements in each byte."""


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
