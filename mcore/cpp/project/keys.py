"""The tiling keys that a kernel names, and what each one selects.

The toolkit reads these from the preprocessed kernel, and builds one kernel for each key. So does
mcore: `PROBE` leaves the macros that speak of keys unexpanded.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from mcore.cpp.bindings.data_types import CONSTANTS, TYPES
from mcore.cpp.toolchain.build import BuildError
from mcore.cpp.toolchain.syntax import LITERAL, enclosed
from mcore.grid import KernelType

PROBE = """
#undef ASCENDC_TPL_ARGS_DECL
#undef ASCENDC_TPL_SEL
#undef REGISTER_TILING_DEFAULT
#undef REGISTER_TILING_FOR_TILINGKEY
#undef TILING_KEY_IS
#define TILING_KEY_IS(key) (mcore_named_key == (key))
"""

_RANGES, _LIST = 0, 1
_PORTS = {"INPUT": 100_000_000, "OUTPUT": 900_000_000}
"""`ASCENDC_TPL_INPUT(i)` is this plus i."""
_NAMES = {"true": 1, "false": 0} | CONSTANTS | {f"C_{name}": n for name, n in CONSTANTS.items()}
_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.LShift: operator.lshift,
    ast.BitOr: operator.or_,
}


class Selection(NamedTuple):
    """What a key says about its kernel."""

    template: dict[str, str]
    """The entry's template arguments in C++, by name."""
    kernel_type: KernelType | None = None
    struct: str | None = None


class _Field(NamedTuple):
    """A template parameter, and its bits of the key."""

    kind: str
    name: str
    shift: int
    bits: int
    values: list[int]

    def stored(self, value: int) -> int:
        return (self.values.index(value) if self.kind == "UINT" else value) << self.shift

    def value(self, key: int) -> int | None:
        stored = key >> self.shift & (1 << self.bits) - 1
        if self.kind != "UINT":
            return stored
        return self.values[stored] if stored < len(self.values) else None


class _Group(NamedTuple):
    """An `ASCENDC_TPL_ARGS_SEL`: every combination of these values exists."""

    values: dict[str, list[int]]
    kernel_type: int | None
    struct: str | None


class Keys:
    def __init__(self, probed: str, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        """`inputs` and `outputs` are the numbers of the ports' element types."""
        self._text = text = re.sub(r"(?m)^#.*", "", probed)
        self._port_types = {
            _PORTS[side] + index: number
            for side, numbers in (("INPUT", inputs), ("OUTPUT", outputs))
            for index, number in enumerate(numbers)
        }
        declared = next(_calls(text, "ASCENDC_TPL_ARGS_DECL"), [])
        try:
            self._fields = list(self._declared(declared[1:]))
            self._groups = list(map(self._group, _selections(text)))
        except (ValueError, IndexError) as error:
            message = f"the source is wrong: its ASCENDC_TPL macros cannot be read ({error})"
            raise BuildError(message) from None
        self._tested: list[int] | None
        try:
            tested = {_number(key) for (key,) in _calls(text, "mcore_named_key ==")}
            self._tested = sorted(tested)
        except ValueError:
            self._tested = None

    def _declared(self, declarations: list[str]) -> Iterator[_Field]:
        shift = 0
        for kind, (name, *rest) in map(_macro, declarations):
            bits = _number(rest[0]) if kind == "UINT" else 1 if kind == "BOOL" else 8
            values = _listed(rest[1:]) if kind == "UINT" else []
            yield _Field(kind, name, shift, bits, values)
            shift += bits

    def _group(self, parts: list[str]) -> _Group:
        values, kernel_type, struct = {}, None, None
        for kind, arguments in map(_macro, parts):
            if kind == "KERNEL_TYPE":
                kernel_type = _number(arguments[0])
            elif kind == "TILING_STRUCT":
                struct = ", ".join(arguments)
            elif kind != "DETERMINISTIC":
                name, *rest = arguments
                numbers = _listed(rest) if kind == "UINT" else _numbers(rest)
                values[name] = [self._port_types.get(number, number) for number in numbers]
        return _Group(values, kernel_type, struct)

    def named(self) -> list[int]:
        """Every key that the kernel has."""
        if not self._fields:
            return self._tested or [0]
        keys = set()
        for group in self._groups:
            choices = [
                [f.stored(v) for v in group.values.get(f.name, ()) if v in (f.values or [v])]
                for f in self._fields
            ]
            keys |= set(map(sum, product(*choices)))
        return sorted(keys)

    def decoded(self, key: int) -> dict[str, int | None]:
        """The template arguments that a key holds."""
        return {field.name: field.value(key) for field in self._fields}

    def select(self, key: int) -> Selection | None:
        """None if the kernel lacks this key."""
        if not self._fields:
            return Selection({}) if self._tested is None or key in self.named() else None
        values = self.decoded(key)
        if key >> sum(field.bits for field in self._fields):
            return None
        for group in self._groups:
            if all(value in group.values.get(name, ()) for name, value in values.items()):
                template, kernel_type = {}, group.kernel_type
                for field in self._fields:
                    value = values[field.name] or 0
                    template[field.name] = (
                        TYPES[value].cpp if field.kind == "DATATYPE" else f"{value}"
                    )
                    kernel_type = value if field.kind == "KERNEL_TYPE" else kernel_type
                known = next((each for each in KernelType if each.value == kernel_type), None)
                return Selection(template, known, group.struct)
        return None

    def structs(self) -> list[tuple[str, str]]:
        """A condition on TILING_KEY_VAR for each registered struct. The first to hold counts."""
        keyed = _calls(self._text, "REGISTER_TILING_FOR_TILINGKEY")
        found = [(condition.strip('"'), ", ".join(rest)) for condition, *rest in keyed]
        return found + [("1", ", ".join(n)) for n in _calls(self._text, "REGISTER_TILING_DEFAULT")]

    def defines(self, struct: str) -> bool:
        """Whether the kernel's own source has a struct of this name."""
        pattern = rf"\b(?:struct|class)\s+(?:alignas\(\w+\)\s*)?{struct}\s*[{{:]|\}}\s*{struct}\s*;"
        return struct in self._text and bool(re.search(pattern, self._text))


def _calls(text: str, name: str) -> Iterator[list[str]]:
    for found in re.finditer(rf"{name}\s*\(", text):
        yield _arguments(enclosed(text, found.end() - 1))


def _selections(text: str) -> list[list[str]]:
    """The parts of each `ASCENDC_TPL_ARGS_SEL`.

    As in the toolkit, those after it count too, and the comma between two may be missing.
    """
    groups: list[list[str]] = []
    text = re.sub(r"\)(?=\s*ASCENDC_TPL_\w+_SEL\b)", "),", text)
    for items in _calls(text, "ASCENDC_TPL_SEL"):
        for item in items:
            if inner := list(_calls(item, "ASCENDC_TPL_ARGS_SEL")):
                groups += inner
            elif groups and item.startswith("ASCENDC_TPL_"):
                groups[-1].append(item)
    return groups


def _arguments(listed: str) -> list[str]:
    ends, depth = [-1], 0
    for found in re.finditer(rf"{LITERAL}|[(),]", listed):
        depth += (found[0] == "(") - (found[0] == ")")
        if found[0] == "," and not depth:
            ends.append(found.start())
    arguments = (listed[start + 1 : end] for start, end in zip(ends, [*ends[1:], None]))
    return [" ".join(argument.split()) for argument in arguments if argument.strip()]


def _macro(use: str) -> tuple[str, list[str]]:
    """The kind and the arguments of one `ASCENDC_TPL_..._DECL` or `_SEL`."""
    if not (found := re.match(r"ASCENDC_TPL_(\w+)_(?:DECL|SEL)\s*\(", use)):
        raise ValueError(f"{use} is none of them")
    return found[1], _arguments(enclosed(use, found.end() - 1))


def _listed(arguments: list[str]) -> list[int]:
    """A UINT's values: a list, or a count of inclusive ranges, those ranges and perhaps a list."""
    form, *numbers = _numbers(arguments)
    if form == _LIST:
        return numbers
    ends, rest = numbers[1 : 1 + 2 * numbers[0]], numbers[1 + 2 * numbers[0] :]
    ranged = [n for first, last in zip(ends[::2], ends[1::2]) for n in range(first, last + 1)]
    return ranged if form == _RANGES else ranged + rest


def _numbers(arguments: list[str]) -> list[int]:
    """As in the toolkit, a name that is no macro is passed over."""
    return [_number(text) for text in arguments if text in _NAMES or not text.isidentifier()]


def _number(text: str) -> int:
    """The value of an integer, or of simple arithmetic on integers."""

    def value(node: Any) -> int:
        if isinstance(node, ast.Constant) and isinstance(node.value, int):
            return node.value
        if isinstance(node, ast.Name) and node.id in _NAMES:
            return _NAMES[node.id]
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        raise ValueError(f"{text} is not a number")

    plain = re.sub(r"\b(0[xX][\da-fA-F]+|\d+)[uUlL]+\b", r"\1", re.sub(r"\w+::|'", "", text))
    try:
        return value(ast.parse(re.sub(r"\b0+(?=\d)", "0o", plain), mode="eval").body)
    except SyntaxError:
        raise ValueError(f"{text} is not a number") from None
