"""Choosing the column of a definition, and so the types, for a case that gives only some."""

from collections.abc import Mapping
from dataclasses import replace

from mcore.cpp.project.definition import Column, Definition
from mcore.cpp.project.tensor_spec import Refused
from mcore.testing.projects.setups import Setup, Tensor, Tensors, is_integer

_PLAIN_FORMATS = {"ND", "NCHW", "NHWC", "NCDHW", "NDHWC", "NCL", "HWCN", "DHWCN"}
"""They name the axes of an ordinary array."""
_LISTED = 8


def _tensors(definition: Definition, setup: Setup) -> list[tuple[Tensor, ...]]:
    """For each place in a column."""
    inputs = [setup.inputs.get(port.name, ()) for port in definition.inputs]
    return inputs + [setup.outputs.get(port.name, ()) for port in definition.outputs]


def is_laid_out_as(given: str | None, form: str) -> bool:
    """Whether data in the given format, if there is one, needs no conversion to `form`."""
    return given in (None, form) or {given, form} <= _PLAIN_FORMATS


def matching(definition: Definition, setup: Setup) -> list[Column]:
    """The columns that take the types and formats which are given, the closest first."""
    tensors = _tensors(definition, setup)

    def cells(column: Column) -> list[tuple[Tensor, str, str]]:
        return [(t, dtype, form) for each, dtype, form in zip(tensors, *column) for t in each]

    found = [
        column
        for column in definition.columns
        if all(
            t.dtype in (None, dtype) and is_laid_out_as(t.format, f)
            for t, dtype, f in cells(column)
        )
    ]
    if found:
        return sorted(found, key=lambda c: sum((t.format or "ND") != f for t, _, f in cells(c)))
    given = [index for index, each in enumerate(tensors) if each and each[0].dtype]
    names = ", ".join(definition.ports[index].name for index in given)
    rows = list(dict.fromkeys(", ".join(c.dtypes[i] for i in given) for c in definition.columns))
    got = ", ".join(str(tensors[index][0].dtype) for index in given)
    if got in rows:
        formats = dict.fromkeys(t.format for each in tensors for t in each if t.format)
        raise Refused(f"{definition.name} does not take ({got}) in {', '.join(formats)}")
    allowed = " or ".join(f"({row})" for row in rows[:_LISTED]) + " or ..." * bool(rows[_LISTED:])
    raise Refused(f"{definition.name} takes ({names}) as {allowed}, not ({got})")


def typed(definition: Definition, setup: Setup) -> Setup:
    """With a type for each input. Raises `Refused` if no column has those that are given."""
    column = matching(definition, setup)[0]
    inputs = {
        port.name: tuple(replace(t, dtype=dtype) for t in setup.inputs.get(port.name, ()))
        for port, dtype in zip(definition.inputs, column.dtypes)
    }
    return replace(setup, inputs=inputs)


def retyped(definition: Definition, setup: Setup, dtypes: Mapping[str, str]) -> Setup:
    """With these types by port. The name "" serves every input that can take its type."""
    names = [port.name for port in definition.ports]

    def changed(side: Tensors) -> Tensors:
        return {k: tuple(replace(t, dtype=dtypes.get(k)) for t in v) for k, v in side.items()}

    named = {port.name: (Tensor(),) for port in definition.outputs if port.name in dtypes}
    loose = replace(
        setup, inputs=changed(setup.inputs), outputs=changed({**named, **setup.outputs})
    )
    before = [each[0].dtype if each else None for each in _tensors(definition, setup)]
    served = [n for n, port in enumerate(definition.inputs) if setup.inputs.get(port.name)]
    served = [n for n in served if names[n] not in dtypes and "" in dtypes]

    def merit(column: Column) -> tuple[int, int]:
        kept = sum(old == new for old, new in zip(before, column.dtypes))
        return sum(column.dtypes[index] == dtypes[""] for index in served), kept

    column = max(matching(definition, loose), key=merit)
    if served and not merit(column)[0]:
        everywhere = dict.fromkeys(map(names.__getitem__, served), dtypes[""])
        return retyped(definition, setup, {**everywhere, **dtypes})
    return in_column(definition, replace(setup, outputs={**named, **setup.outputs}), column)


def in_column(definition: Definition, setup: Setup, column: Column) -> Setup:
    """A table's tolerances are for its own types, so they do not carry over to others."""
    count = len(definition.inputs)
    inputs, outputs = (
        {
            port.name: tuple(replace(t, dtype=dtype) for t in side[port.name])
            for port, dtype in zip(ports, dtypes)
            if port.name in side
        }
        for ports, side, dtypes in (
            (definition.inputs, setup.inputs, column.dtypes),
            (definition.outputs, setup.outputs, column.dtypes[count:]),
        )
    )
    tolerances = setup.tolerances if inputs == setup.inputs else {}
    return replace(setup, inputs=inputs, outputs=outputs, tolerances=tolerances)


def alternatives(definition: Definition, setup: Setup) -> list[Column]:
    """A column for each other choice of input types. Outputs change only as inputs do."""
    tensors, count = _tensors(definition, setup), len(definition.inputs)
    own = matching(definition, setup)[0]
    present = [index for index in range(count) if tensors[index]]
    found: dict[tuple[str, ...], Column] = {}
    for column in definition.columns:
        changes = {(own.dtypes[index], column.dtypes[index]) for index in present}
        outputs = zip(own.dtypes[count:], column.dtypes[count:])
        if column.formats == own.formats and all(a == b or (a, b) in changes for a, b in outputs):
            found.setdefault(tuple(column.dtypes[index] for index in present), column)
    found.pop(tuple(own.dtypes[index] for index in present), None)
    return list(found.values())


def holds_indices(definition: Definition, name: str) -> bool:
    """Whether an input only ever has wide integers, in an operator that also takes other types."""
    index = [port.name for port in definition.inputs].index(name)
    dtypes = {column.dtypes[index] for column in definition.columns}
    others = (dtype for column in definition.columns for dtype in column.dtypes)
    return dtypes <= {"int32", "int64", "uint32", "uint64"} and not all(map(is_integer, others))
