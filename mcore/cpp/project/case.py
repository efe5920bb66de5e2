"""From the arguments of a call to a case: every tensor's shape and type, and every attribute."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mcore.cpp.bindings.data_types import TYPES
from mcore.cpp.project.definition import Column, Definition, Port
from mcore.cpp.project.tensor_spec import Refused, TensorSpec
from mcore.numerics.host_arrays import is_torch, numpy_type

Specs = tuple[tuple[TensorSpec, ...], ...]
"""For each port, its tensors: none, one, or a dynamic port's many."""
Infer = Callable[[str, Specs, Specs, dict[str, Any]], list[Any]]
"""Runs the host's inference of "types" or "shapes", and gives one for each output tensor."""

_LISTED_COLUMNS = 8
_UNKNOWN = TensorSpec((), "undefined")


class Case(NamedTuple):
    inputs: Specs
    outputs: Specs
    attributes: dict[str, Any]
    column: Column
    keeps_places: bool = False
    """Whether the index of `GetInputShape` and the like counts absent tensors, as under aclnn."""


class _Number(NamedTuple):
    """A Python number, or a list of them, which takes the type that the definition wants."""

    value: Any
    dtype: None = None
    format: None = None

    def spec(self, dtype: str) -> TensorSpec:
        return TensorSpec.of(np.array(self.value, numpy_type(dtype)))

    def fits(self, dtype: str) -> bool:
        is_whole = np.asarray(self.value).dtype.kind != "f" or not np.size(self.value)
        return numpy_type(dtype) is not None and (is_whole or "float" in dtype)


def case_of(
    definition: Definition,
    args: Sequence[Any],
    keywords: dict[str, Any],
    outputs: Any,
    infer: Infer,
) -> Case:
    given, attributes = _bind_arguments(definition, args, keywords)
    tensors = [_tensors(port, value) for port, value in zip(definition.inputs, given)]
    supplied = _supplied(definition, outputs, tensors)
    columns = _matching(definition, [*tensors, *(each or () for each in supplied)])
    count = len(definition.inputs)
    # The type of a Python number is settled first, and it narrows the choice.
    first = columns[0]
    inputs = _in_column(tensors, first, 0)
    columns = _matching(definition, [*inputs, *(each or () for each in supplied)])
    if None in supplied:
        lists = [len(each) for p, each in zip(definition.inputs, inputs) if p.kind == "dynamic"]
        blank = tuple(
            (_UNKNOWN,) * (lists[0] if port.kind == "dynamic" and lists else 1)
            if each is None
            else each
            for port, each in zip(definition.outputs, supplied)
        )
        columns = _columns_for_outputs(
            definition, columns, supplied, lambda: infer("types", inputs, blank, attributes), blank
        )
        typed = tuple(
            tuple(replace(spec, dtype=dtype) for spec in specs) if each is None else specs
            for specs, each, dtype in zip(blank, supplied, columns[0].dtypes[count:])
        )
        shapes = infer("shapes", inputs, typed, attributes) if definition.infers_shapes else None
        supplied = list(_with_shapes(definition, inputs, typed, supplied, shapes))
    results = _in_column([each or () for each in supplied], columns[0], count)
    return Case(inputs, results, attributes, columns[0])


def _bind_arguments(
    definition: Definition, args: Sequence[Any], keywords: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The value of each input, and of each attribute."""
    name, keywords = definition.name, dict(keywords)
    ports = [port.name for port in definition.inputs]
    if len(args) > len(ports):
        raise TypeError(
            f"{name} takes the inputs {', '.join(ports)} and attributes by name, but got "
            f"{len(args)} arguments by position"
        )
    attributes = {}
    for attribute in definition.attributes:
        value = keywords.pop(attribute.name, None)
        if value is None and attribute.default is None:
            raise TypeError(f"{name} needs the attribute {attribute.name}")
        attributes[attribute.name] = attribute.checked(
            attribute.default if value is None else value
        )
    given = [*args, *(keywords.pop(port, None) for port in ports[len(args) :])]
    for keyword in keywords:
        if keyword in ports:
            raise TypeError(f"{name} got the input {keyword} twice")
        known = f"its attributes are {', '.join(attributes)}" if attributes else "it has none"
        raise TypeError(f"{name} has no attribute {keyword}; {known}")
    for port, value in zip(definition.inputs, given):
        if value is None and port.kind == "required":
            raise TypeError(f"{name} needs the input {port.name}")
    return given, attributes


def _tensors(port: Port, value: Any) -> tuple[Any, ...]:
    def one(value: Any) -> TensorSpec | _Number:
        if isinstance(value, TensorSpec):
            return value
        if isinstance(value, np.ndarray | np.generic) or is_torch(value):
            return TensorSpec.of(value)
        if isinstance(value, int | float | list | tuple):
            items = value if isinstance(value, list | tuple) else [value]
            if all(isinstance(item, int | float | np.number) for item in items):
                return _Number([value] if port.scalar == "scalar" and items is not value else value)
        raise TypeError(f"{port.name} takes an array, not {type(value).__name__}")

    if value is None:
        return ()
    if port.kind != "dynamic":
        return (one(value),)
    if not isinstance(value, list | tuple):
        raise TypeError(f"{port.name} takes a list of arrays, not {type(value).__name__}")
    return tuple(map(one, value))


def _supplied(
    definition: Definition, outputs: Any, inputs: list[tuple[Any, ...]]
) -> list[tuple[Any, ...] | None]:
    """Each output's tensors, or None where they are to be inferred."""
    ports = definition.outputs
    listed = [None] * len(ports) if outputs is None else outputs
    if not isinstance(listed, list | tuple):
        listed = [listed]
    if len(listed) != len(ports):
        names = ", ".join(port.name for port in ports)
        raise TypeError(f"outputs= takes an item for each of {names}, but got {len(listed)}")
    by_name = {port.name: each for port, each in zip(definition.inputs, inputs)}
    supplied: list[tuple[Any, ...] | None] = []
    for port, value in zip(ports, listed):
        if port.in_place:
            held = [getattr(each, "data", None) for each in by_name[port.name]]
            if any(new.data is not old for new, old in zip(_tensors(port, value), held)):
                raise ValueError(f"{port.name} changes in place, so outputs= takes None for it")
            supplied.append(by_name[port.name])
        elif value is None and (outputs is None or port.kind != "optional"):
            supplied.append(None)
        else:
            supplied.append(_tensors(port, value))
    return supplied


def _matching(definition: Definition, tensors: Sequence[tuple[Any, ...]]) -> list[Column]:
    """The columns that take these tensors, those with the plainest formats first."""

    def takes(column: Column) -> bool:
        return all(
            (each.dtype == dtype or (each.dtype is None and each.fits(dtype)))
            and each.format in (None, form)
            for specs, dtype, form in zip(tensors, *column)
            for each in specs
        )

    def rank(column: Column) -> tuple[int, int]:
        numbers = [d for specs, d in zip(tensors, column.dtypes) if specs and not specs[0].dtype]
        narrow = sum(dtype in ("float16", "bfloat16") for dtype in numbers)
        return sum(form != "ND" for form in column.formats), narrow

    if columns := list(filter(takes, definition.columns)):
        return sorted(columns, key=rank)
    present = [index for index, specs in enumerate(tensors) if specs]
    with_formats = any(each.format for specs in tensors for each in specs)

    def spelt(cells: Sequence[tuple[str | None, str | None]]) -> str:
        words = (
            f"{t or 'a number'}{f' {form}' if form and with_formats else ''}" for t, form in cells
        )
        return f"({', '.join(words)})"

    names = ", ".join(definition.ports[index].name for index in present)
    got = spelt([(each.dtype, each.format) for index in present for each in tensors[index]])
    rows = (spelt([(c.dtypes[i], c.formats[i]) for i in present]) for c in definition.columns)
    allowed = list(dict.fromkeys(rows))
    allowed[_LISTED_COLUMNS:] = ["..."] if allowed[_LISTED_COLUMNS:] else []
    raise Refused(f"{definition.name} takes ({names}) as {' or '.join(allowed)}, not {got}")


def _in_column(tensors: Sequence[tuple[Any, ...]], column: Column, start: int) -> Specs:
    return tuple(
        tuple(replace(s.spec(dtype) if s.dtype is None else s, format=form) for s in specs)
        for specs, dtype, form in zip(tensors, column.dtypes[start:], column.formats[start:])
    )


def _columns_for_outputs(
    definition: Definition,
    columns: list[Column],
    supplied: list[tuple[Any, ...] | None],
    infer: Callable[[], list[int]],
    blank: Specs,
) -> list[Column]:
    """The columns that are left once the outputs' types are inferred."""
    count = len(definition.inputs)
    open_ports = [index for index, each in enumerate(supplied) if each is None]

    def choices(index: int) -> list[str]:
        return list(dict.fromkeys(column.dtypes[count + index] for column in columns))

    if definition.infers_types and any(len(choices(index)) > 1 for index in open_ports):
        numbers = iter(infer())
        inferred = [[next(numbers) for _ in specs] for specs in blank]
        for index in open_ports:
            for name in (TYPES[number].name for number in inferred[index] if number < len(TYPES)):
                columns = [c for c in columns if c.dtypes[count + index] == name] or columns
    for index in open_ports:
        if len(types := choices(index)) > 1:
            name = definition.outputs[index].name
            raise TypeError(f"{name} may be {' or '.join(types)}; supply it with outputs=")
    return columns


def output_shapes(
    definition: Definition, inputs: Specs, outputs: Specs, inferred: Sequence[Any] | None
) -> list[list[Any]]:
    """The shape of each tensor of each output, or None where nothing gives it.

    `inferred` is what the shape inference gave. `Follow` counts only if there is no such function.
    """
    followable = () if definition.infers_shapes else zip(definition.inputs, inputs)
    by_name = {port.name: specs for port, specs in followable}
    remaining, shapes = iter(inferred or ()), []
    for port, specs in zip(definition.outputs, outputs):
        found: list[Any] = [next(remaining, None) for _ in specs]
        for index, followed in enumerate(by_name.get(port.shape_of or "", ())[: len(specs)]):
            found[index] = followed.shape
        shapes.append([None if s is None or min(s, default=0) < 0 else tuple(s) for s in found])
    return shapes


def _with_shapes(
    definition: Definition,
    inputs: Specs,
    typed: Specs,
    supplied: list[tuple[Any, ...] | None],
    inferred: list[list[int]] | None,
) -> Specs:
    outputs, shapes = [], output_shapes(definition, inputs, typed, inferred)
    for port, specs, given, found in zip(definition.outputs, typed, supplied, shapes):
        if given is None and None in found:
            raise TypeError(
                f"{definition.name} does not infer the shape of {port.name}; "
                "supply it with outputs="
            )
        inferring = (replace(spec, shape=shape) for spec, shape in zip(specs, found))
        outputs.append(tuple(inferring) if given is None else given)
    return tuple(outputs)
