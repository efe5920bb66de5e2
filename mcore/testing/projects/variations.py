"""The cases that differ in one respect from an invented case which the operator turned down."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from mcore.cpp.bindings.data_types import TYPES_BY_NAME
from mcore.cpp.project.definition import Attribute, Definition, Port
from mcore.testing.projects import columns
from mcore.testing.projects.setups import Setup, Shape, Tensor

LISTED = 2
"""The tensors in a list."""
_NUMBERS = 2, 1, 0
"""A window or a stride of 1 would make many operators a plain copy, so 2 comes first."""


def tensors(port: Port, shape: Shape) -> tuple[Tensor, ...]:
    """An input's tensors. The shape does not apply to one whose contents the host reads."""
    if port.scalar:
        return (Tensor((LISTED,) if port.scalar == "list" else (1,), limits=(1, 3)),)
    if port.value_dependent:
        return (Tensor((1,), values=1),)
    return (Tensor(shape),) * (LISTED if port.kind == "dynamic" else 1)


def first_shape(setup: Setup) -> Shape:
    return next((each[0].shape for each in setup.inputs.values() if each), None) or (1,)


def variations(definition: Definition, setup: Setup, fixed: Collection[str]) -> Iterator[Setup]:
    """`fixed` names the attributes that the user has chosen."""
    first = first_shape(setup)
    free = [each for each in definition.attributes if each.name not in fixed]
    lists = [each.name for each in free if each.default is None and each.depth == 1]
    for values in _lists(len(first)) if lists[1:] else ():  # Such lists tend to be equally long.
        yield replace(setup, attributes={**setup.attributes, **dict.fromkeys(lists, values)})
    for attribute in free:
        for value in _values(definition, setup, attribute, len(first)):
            yield replace(setup, attributes={**setup.attributes, attribute.name: value})
    for port in definition.inputs[1:]:
        for each in _other_tensors(port, first):
            if given := setup.inputs.get(port.name):
                each = tuple(replace(tensor, dtype=given[0].dtype) for tensor in each)
            yield replace(setup, inputs={**setup.inputs, port.name: each})


def _lists(rank: int) -> list[list[int]]:
    """A number or a pair, for each axis or for each but the batch and the channels."""
    spatial = max(rank - 2, 1)
    lengths = dict.fromkeys([spatial, rank, 2, 2 * rank, 2 * spatial, 1])
    alike = [[number] * length for length in lengths for number in _NUMBERS]
    return [*alike, [0, 0] * (rank - spatial) + [1, 1] * spatial]


def _values(definition: Definition, setup: Setup, attribute: Attribute, rank: int) -> list[Any]:
    if attribute.kind == "int" and attribute.name.endswith("type"):
        # Its default may be a type that only another chip has.
        outputs = columns.matching(definition, setup)[0].dtypes[len(definition.inputs) :]
        return [TYPES_BY_NAME[dtype].number for dtype in outputs]
    if attribute.default is not None or attribute.item not in ("int", "float"):
        return []
    return [*_NUMBERS, -1] if attribute.depth == 0 else _lists(rank) * (attribute.depth == 1)


def _other_tensors(port: Port, first: Shape) -> list[tuple[Tensor, ...]]:
    """`first` is the shape of the first input."""
    if port.value_dependent and not port.scalar:
        return [(Tensor((len(values),), values=values),) for values in _lists(len(first))]
    *rows, last = first
    shapes = [first, *((size,) for size in first), (1,), (*rows,) or (1,), (*rows, 1)]
    shapes += (*rows, 2 * last), (*rows, max(last // 2, 1)), (LISTED,), (LISTED, *first)
    return [tensors(port, shape) for shape in dict.fromkeys(shapes)]
