"""An operator's definition, as its `OpDef` gives it for one chip."""

import operator
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from mcore.cpp.bindings.data_types import FORMATS, TYPES
from mcore.cpp.toolchain.build import BuildError

Kind = Literal["required", "optional", "dynamic"]
_KINDS: dict[int, Kind] = {1: "optional", 3: "dynamic"}
_ZEROS = {"bool": False, "int": 0, "float": 0.0, "str": ""}
_MAX_COLUMNS = 100_000


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    name: str
    kind: Kind = "required"
    """An optional port may be absent, and a dynamic one is a list of tensors."""
    value_dependent: bool = False
    """Whether the host reads the input's contents."""
    scalar: Literal["scalar", "list"] | None = None
    """Whether aclnn takes the input as a scalar, or as a list of them."""
    in_place: bool = False
    """Whether an input and an output have this name, and so are one tensor."""
    computed_shape: bool = False
    """Whether only the kernel knows the output's shape."""
    shape_of: str | None = None
    """The input whose shape the output is declared to follow."""
    initial: tuple[float, ...] = ()
    """What fills the output before the launch: one value, or one for each column."""
    host_array: bool = False
    """Whether aclnn takes the input as an array on the host, as `ValueDepend` makes it."""
    scalar_type: str | None = None
    """The type to which aclnn converts a scalar."""
    scalar_like: str | None = None
    """The input to whose type aclnn converts a scalar."""
    contiguous: Literal["auto", "ignore"] | None = None
    """Whether the input is declared `AutoContiguous` or `IgnoreContiguous`."""
    version: int = 0
    """The first version of the aclnn interface that has it."""


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    """ "bool", "int", "float" or "str", or a list such as "list[int]"."""
    default: Any
    """None if a call must give the attribute."""
    version: int = 0

    @property
    def depth(self) -> int:
        return self.kind.count("[")

    @property
    def item(self) -> str:
        return self.kind.rpartition("[")[2].rstrip("]")

    def checked(self, value: Any) -> Any:
        """`value` in plain Python types. Raises TypeError if it is not of this kind."""

        def convert(value: Any, depth: int) -> Any:
            if isinstance(value, str | bytes) and (depth or self.item != "str"):
                raise TypeError
            if depth:
                return [convert(item, depth - 1) for item in value]
            if self.item == "str":
                return "" + value
            if self.item == "float":
                return float(value)
            number = int(value) if isinstance(value, np.bool_) else operator.index(value)
            if not -(2**63) <= number < 2**63 or (self.item == "bool" and number not in (0, 1)):
                raise ValueError(f"attribute {self.name} is {number}, which is no {self.item}")
            return bool(number) if self.item == "bool" else number

        try:
            return convert(value, self.depth)
        except TypeError:
            raise TypeError(f"attribute {self.name} takes {self.kind}, not {value!r}") from None


class Column(NamedTuple):
    """One allowed combination: an entry for each input, and then for each output."""

    dtypes: tuple[str, ...]
    formats: tuple[str, ...]


@dataclass(frozen=True)
class Definition:
    name: str
    """The operator's type, such as "RmsNormCustom"."""
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attributes: tuple[Attribute, ...]
    columns: tuple[Column, ...] = field(repr=False)
    chips: tuple[str, ...]
    """The names given to `AddConfig`, such as "ascend910b"."""
    settings: dict[str, str] = field(repr=False)
    """What `ExtendCfgInfo` says for this chip."""
    infers_shapes: bool
    infers_types: bool
    launches_empty: bool
    """Whether the kernel runs even if every output is empty."""
    strict_formats: bool = False
    """Whether aclnn tells formats such as NCHW from ND."""

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.inputs + self.outputs


def definition_of(described: dict[str, Any], config: dict[str, Any]) -> Definition:
    """`described` is main.cpp's account of an operator, and `config` one of its chips."""
    inputs, outputs = (_merged(described[side], config[side]) for side in ("inputs", "outputs"))
    shared = {port["name"] for port in inputs} & {port["name"] for port in outputs}
    for index in described["value_inputs"]:
        for port in inputs[index : index + 1]:
            port["tiling_reads"] = True
    for index in described["computed_outputs"]:
        for port in outputs[index : index + 1]:
            port["computed_shape"] = True
    return Definition(
        described["name"],
        tuple(_port(port, shared) for port in inputs),
        tuple(_port(port, shared) for port in outputs),
        tuple(map(_attribute, described["attributes"])),
        _columns(described["name"], inputs + outputs),
        tuple(dict.fromkeys(each["name"] for each in described["configs"])),
        {key: value for key, value in config.items() if key not in ("name", "inputs", "outputs")},
        described["infers_shapes"],
        described["infers_types"],
        described["launches_empty"],
        described["strict_formats"],
    )


def _merged(ports: list[dict[str, Any]], replaced: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A chip's own account of a port prevails over the operator's."""
    merged = {port["name"]: dict(port) for port in ports}
    for port in replaced:
        kept = merged.setdefault(port["name"], {})
        for pair in ({"types", "type_list"}, {"formats", "format_list"}):
            for key in pair if pair & port.keys() else ():
                kept.pop(key, None)
        kept |= port
    return list(merged.values())


def _port(port: dict[str, Any], shared: set[str]) -> Port:
    initial = port.get("initial", [])
    return Port(
        port["name"],
        _KINDS.get(port.get("option", 0), "required"),
        not port.keys().isdisjoint(["value_dependent", "tiling_reads", "scalar"]),
        port.get("scalar"),
        port["name"] in shared,
        port.get("computed_shape", False),
        port.get("follows_shape") or port.get("follows"),
        tuple(initial) if isinstance(initial, list) else (initial,),
        "value_dependent" in port,
        TYPES[port["to_type"]].name if "to_type" in port else None,
        port.get("to_port"),
        port.get("contiguous"),
        port.get("version", 0),
    )


def _attribute(described: dict[str, Any]) -> Attribute:
    kind, default = described.get("kind", "int"), described.get("default")
    if default is None and described.get("option") == 1:
        default = _ZEROS.get(kind, [])
    if "float" in kind and default is not None:  # As it was written: 1e-06, not 9.99999997e-07.
        default = np.array(default, np.float32).astype(str).astype(float).tolist()
    return Attribute(described["name"], kind, default, described.get("version", 0))


def _columns(name: str, ports: list[dict[str, Any]]) -> tuple[Column, ...]:
    """`DataType` and `Format` list a value for each column. Their `List` forms multiply those."""
    count = max(
        (len(port.get(key, ())) for port in ports for key in ("types", "formats")), default=1
    )
    first = {port["name"]: index for index, port in reversed(list(enumerate(ports)))}
    followed = {
        index + len(ports) * side: first[leader] + len(ports) * side
        for index, port in enumerate(ports)
        for side, keys in enumerate((("follows_type", "to_port"), ("follows_format",)))
        if (leader := next(filter(None, map(port.get, ("follows", *keys))), None)) in first
    }
    for _ in ports:  # A port may follow one that follows another.
        followed = {cell: followed.get(leader, leader) for cell, leader in followed.items()}

    def choices(port: dict[str, Any], what: str, column: int) -> list[int]:
        if what == "type" and "to_type" in port:
            return [port["to_type"]]
        if listed := port.get(f"{what}s"):
            return [listed[min(column, len(listed) - 1)]]
        return list(port.get(f"{what}_list") or [FORMATS.index("ND") if what == "format" else 0])

    columns = []
    for column in range(count or 1):
        cells = [choices(port, what, column) for what in ("type", "format") for port in ports]
        for picked in product(
            *(cell[:1] if n in followed else cell for n, cell in enumerate(cells))
        ):
            numbers = [picked[followed.get(n, n)] for n in range(len(cells))]
            types, formats = numbers[: len(ports)], numbers[len(ports) :]
            columns.append(
                Column(tuple(TYPES[n].name for n in types), tuple(FORMATS[n] for n in formats))
            )
            if len(columns) > _MAX_COLUMNS:
                raise BuildError(f"{name} has more than {_MAX_COLUMNS:,} combinations of types")
    return tuple(columns)
