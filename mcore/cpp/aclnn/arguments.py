"""From the arguments of a first phase to a case of the operator."""

import ctypes
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mcore.cpp.aclnn.handles import read
from mcore.cpp.aclnn.interface import Function, Parameter
from mcore.cpp.aclnn.tensors import PLAIN_FORMATS, Tensor
from mcore.cpp.bridge.windows import address_space
from mcore.cpp.project.case import Case
from mcore.cpp.project.definition import Attribute, Definition, Port
from mcore.cpp.project.tensor_spec import Refused, TensorSpec, View
from mcore.numerics.host_arrays import numpy_type
from mcore.region import Array

NULL_POINTER, INVALID, TILING_FAILED = 161001, 161002, 561002


class Failure(Exception):
    """An aclnn function returns this status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Operand(NamedTuple):
    """One tensor of a call."""

    name: str
    tensor: Tensor | None
    """The program's own, for one that it holds in GM."""
    data: Array | None = None
    """For one that comes from the host, and travels with the launch."""
    gathered: bool = False
    """Whether the kernel gets a contiguous copy of it, in the workspace."""


Operands = list[list[Operand]]
"""For each port of the definition, inputs first."""
Resolve = Callable[[str, int, str], Any]
"""Gives the object of a type and a handle, or raises with the words for what it is."""


def bind(function: Function, values: Sequence[Any], resolve: Resolve) -> tuple[Case, Operands]:
    definition = function.operator.definition
    by_name: dict[str, list[Operand]] = {port.name: [] for port in definition.ports}
    attributes = {}
    for parameter, value in zip(function.parameters, values):
        of, what = parameter.of, f"{parameter.of.name} of {function.name}"
        if isinstance(of, Port):
            if not value and of.kind != "optional":
                raise Failure(NULL_POINTER, f"{of.name} is null")
            by_name[of.name] = _operands(parameter, value, resolve, what) if value else []
        else:
            attributes[of.name] = _attribute(of, parameter, value, resolve, what)
    gathers = any(port.contiguous == "auto" for port in definition.inputs)
    for port in definition.inputs:
        by_name[port.name] = [
            _converted(port, each, by_name, gathers and port.contiguous != "ignore")
            for each in by_name[port.name]
        ]
    operands = [by_name[port.name] for port in definition.ports]
    try:
        return _case(function, operands, attributes), operands
    except (TypeError, ValueError) as error:
        raise Failure(INVALID, str(error)) from None


def _operands(parameter: Parameter, handle: int, resolve: Resolve, what: str) -> list[Operand]:
    name, kind = parameter.of.name, parameter.kind
    value = resolve(kind, handle, what)
    if kind == "aclTensor":
        return [Operand(name, value)]
    if kind == "aclTensorList":
        items = (resolve("aclTensor", item, f"an item in {what}") for item in value)
        return [Operand(f"{name}[{index}]", item) for index, item in enumerate(items)]
    if kind == "aclScalarList":
        scalars = [_narrowed(resolve("aclScalar", item, f"an item in {what}")) for item in value]
        return [Operand(name, None, np.array(scalars, scalars[0].dtype))] if scalars else []
    return [Operand(name, None, value)]


def _narrowed(scalar: Array) -> Array:
    """A double becomes a float, whatever type the definition wants."""
    return scalar.astype(np.float32) if scalar.dtype == np.float64 else scalar


def _attribute(of: Attribute, parameter: Parameter, value: Any, resolve: Resolve, what: str) -> Any:
    """None stands for the default."""
    if of.item != "str" and not of.depth:
        return value
    if not value:
        if of.default is None:
            raise Failure(NULL_POINTER, f"{of.name} is null")
        return None
    if of.depth:
        return resolve(parameter.kind, value, what).tolist()
    return os.fsdecode(ctypes.string_at(value))


def _converted(
    port: Port, operand: Operand, others: dict[str, list[Operand]], gathers: bool
) -> Operand:
    tensor, data = operand.tensor, operand.data
    if port.scalar and data is not None:
        leaders = [each.tensor for each in others.get(port.scalar_like or "", ()) if each.tensor]
        wanted = leaders[0].dtype if leaders else port.scalar_type
        if wanted and data.dtype != np.float64:
            data = data.astype(numpy_type(wanted) or data.dtype)
        return operand._replace(data=_narrowed(data))
    if tensor is None:
        return operand
    dtype, on_host = numpy_type(tensor.dtype), tensor.storage not in address_space()
    if port.value_dependent and dtype and tensor.storage and on_host:
        data = read(tensor.address, tensor.nbytes, np.uint8).view(dtype).reshape(tensor.shape)
        return Operand(operand.name, None, data)
    return operand._replace(gathered=gathers and not tensor.is_contiguous)


def _spec(definition: Definition, operand: Operand) -> TensorSpec:
    if (tensor := operand.tensor) is None:
        return TensorSpec.of(operand.data)
    plain = tensor.format_name in PLAIN_FORMATS and not definition.strict_formats
    as_it_lies = not (tensor.is_contiguous or operand.gathered)
    return TensorSpec(
        tensor.shape,
        tensor.dtype,
        None if plain else tensor.format_name,
        view=View(tensor.strides, tensor.offset) if as_it_lies else None,
        in_gm=True,
    )


def _case(function: Function, operands: Operands, attributes: dict[str, Any]) -> Case:
    operator = function.operator
    definition, count = operator.definition, len(operator.definition.inputs)
    specs = [[_spec(definition, each) for each in port] for port in operands]
    values = [
        each if port.kind == "dynamic" else each[0] if each else None
        for port, each in zip(definition.ports, specs)
    ]
    outputs = [None if p.in_place else each for p, each in zip(definition.outputs, values[count:])]
    case = operator.case(*values[:count], outputs=outputs, **attributes)

    def as_given(port: Port, ours: list[TensorSpec], chosen: Sequence[TensorSpec]) -> Any:
        """The column may say NCHW for a tensor that the tiling function sees as ND."""
        if ours and not ours[0].format and chosen[0].format not in PLAIN_FORMATS:
            raise Refused(f"{definition.name} takes {port.name} as {chosen[0].format}, not as ND")
        return tuple(replace(each, format=each.format or "ND") for each in ours)

    given = tuple(map(as_given, definition.ports, specs, case.inputs + case.outputs))
    return case._replace(inputs=given[:count], outputs=given[count:], keeps_places=True)
