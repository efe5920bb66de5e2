"""Turning a case's tensors, attributes and arrays into a call of the operator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

from mcore.cpp.project.case import Case, Specs
from mcore.cpp.project.definition import Port
from mcore.cpp.project.operator import CppOperator
from mcore.cpp.project.tensor_spec import Refused, TensorSpec
from mcore.region import Array
from mcore.testing.projects import coded_types, columns
from mcore.testing.projects.setups import BITS, Setup, Skipped, Tensor, Tensors, flattened, grouped


def call_of(op: CppOperator, setup: Setup, arrays: Mapping[str, Array]) -> Case:
    """`arrays` holds the tensors that have memory. Raises `Refused` if they do not fit `op`."""
    definition, column = op.definition, columns.matching(op.definition, setup)[0]

    def side(ports: Sequence[Port], tensors: Tensors, formats: Sequence[str]) -> list[Any]:
        specs = {
            name: _spec(name, tensor, form, arrays.get(name))
            for port, form in zip(ports, formats)
            for name, tensor in flattened([port], [tensors[port.name]]).items()
        }
        return grouped(ports, specs)

    inputs = side(definition.inputs, setup.inputs, column.formats)
    outputs = side(definition.outputs, setup.outputs, column.formats[len(inputs) :])
    outputs = [None if port.in_place else each for port, each in zip(definition.outputs, outputs)]
    known = {each.name: setup.attributes.get(each.name) for each in definition.attributes}
    try:
        call = op.case(*inputs, outputs=outputs, **known)
    except TypeError as error:
        raise Refused(str(error)) from None
    return call._replace(
        inputs=_as_given(definition.inputs, call.inputs, setup.inputs),
        outputs=_as_given(definition.outputs, call.outputs, setup.outputs),
    )


def _spec(name: str, tensor: Tensor, form: str, data: Array | None) -> TensorSpec:
    """`form` is the format that the definition's column gives the tensor."""
    shape = tensor.shape or ()
    if data is not None and tensor.dtype != BITS:
        # A reference that makes its own inputs may give them other shapes.
        shape = shape if data.size == prod(shape) else data.shape
        data = coded_types.for_launch(data, tensor.dtype)
    origin, origin_format = tensor.origin_shape, tensor.origin_format or tensor.format
    if origin and prod(origin) != prod(shape) and not columns.is_laid_out_as(origin_format, form):
        raise Skipped(f"mcore cannot pad {name} from {origin_format} to {form}")
    if origin_format == "ND" and not origin:
        origin_format = None
    return TensorSpec(shape, tensor.dtype, form, origin, origin_format, data)


def _as_given(ports: Sequence[Port], specs: Specs, tensors: Tensors) -> Specs:
    """The host code sees what a case says, where the definition leaves that open.

    A port in ND also takes formats such as NCHW. An output in place may view its input's memory
    in another shape.
    """

    def given(spec: TensorSpec, tensor: Tensor) -> TensorSpec:
        if spec.format == "ND" and tensor.format:
            spec = replace(spec, format=tensor.format)
        if tensor.shape not in (None, spec.shape) and tensor.elements == prod(spec.shape):
            spec = replace(spec, shape=tensor.shape, origin_shape=tensor.origin_shape)
        return spec

    return tuple(
        tuple(map(given, listed, tensors[port.name])) for port, listed in zip(ports, specs)
    )
