"""Case tables: the CSV files of Huawei's operator test kit, with a case in each row."""

import ast
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from mcore.chip import Chip
from mcore.cpp.bindings.data_types import FORMATS, TYPES_BY_NAME
from mcore.cpp.project.definition import Definition, Port
from mcore.cpp.project.directory import names_chip
from mcore.cpp.project.tensor_spec import Refused
from mcore.testing.draw import type_named
from mcore.testing.projects.kit_types import KIT_SUFFIX
from mcore.testing.projects.setups import USUAL_RANGE, Setup, Skipped, Tensor, flattened
from mcore.testing.projects.tolerances import Tolerance

_OTHER_LAYERS = re.compile(r"ttk_(aclnn|e2e|geir)|[.~]", re.IGNORECASE)
"""Tables for the layers above the kernel, and the files that editors leave."""
_WORDS = {"none": None, "true": True, "false": False, "nan": float("nan"), "inf": float("inf")}
_SWITCHES = {
    "": True,
    "1": True,
    "true": True,
    "yes": True,
    "0": False,
    "false": False,
    "no": False,
}
_QUOTES = dict.fromkeys((0x2018, 0x2019), "'") | dict.fromkeys((0x201C, 0x201D), '"')


class BadTable(ValueError):
    """A table, or one of its rows, cannot be read."""


class Row(NamedTuple):
    file: Path
    line: int
    cells: dict[str, str]
    """By the column's name."""
    is_too_long: bool

    @property
    def name(self) -> str:
        printable = "".join(filter(str.isprintable, self.cells.get("testcase_name", "")))
        return printable or f"{self.file.stem}:{self.line}"


def table_files(path: Path) -> list[Path]:
    """The file itself, or the kernel's tables under a directory."""
    if path.is_file():
        return [path]
    files = sorted(path.rglob("*.[cC][sS][vV]"))
    return [file for file in files if file.is_file() and not _OTHER_LAYERS.match(file.name)]


def rows(file: Path) -> Iterator[Row]:
    """Rows above the header, empty ones and repeated headers are passed over."""
    # Only names and remarks hold anything but ASCII.
    text = file.read_bytes().decode("utf-8-sig", errors="replace")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text, newline="").readlines()
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        header = next((names for cells in reader if "input_shapes" in (names := _names(cells))), [])
        if header:
            break
    else:
        raise BadTable(f"{file}: no row names the column input_shapes, in a CSV file in UTF-8")
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise BadTable(f"{file}:{reader.line_num}: two columns are called {twice[0]}")
    line = reader.line_num + 1
    for cells in reader:
        if reader.line_num > line and not _is_closed(lines[line - 1 : reader.line_num], delimiter):
            raise BadTable(f"{file}:{line}: a quote is not closed, and swallows the rows below it")
        cells = [cell.strip() for cell in cells]
        if any(cells) and not cells[0].startswith("#") and _names(cells) != header:
            # A remark in the last column may have commas of its own.
            is_too_long = any(cells[len(header) :]) and header[-1] != "remark"
            yield Row(file, line, dict(zip(header, cells)), is_too_long)
        line = reader.line_num + 1


def _is_closed(lines: Sequence[str], delimiter: str) -> bool:
    """Whether a row of several lines is one by intent."""
    try:
        return any(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]


def setup_of(row: Row, definition: Definition, chip: Chip) -> Setup:
    """Raises `Skipped`, `BadTable`, or `Refused` if the row does not fit the definition."""
    cells = _Cells(row)
    if row.is_too_long:
        raise BadTable(f"{cells.place}: it has more cells than the header; quote those with commas")
    if not cells.read("is_enabled", _switch, literal=False):
        raise Skipped("it is not enabled")
    if not _suits(cells.read("soc_series", _chips, literal=False), chip):
        raise Skipped("its soc_series leaves this chip out")
    if cells.read("manual_input_binaries", bool) or cells.read("manual_golden_binaries", bool):
        raise Skipped("it takes its data from files")
    if not row.cells.get("input_shapes"):
        if not any(row.cells.get(f"{side}_dtypes") for side in ("input", "output")):
            raise Skipped("it has neither shapes nor types")
        raise BadTable(f"{cells.place}: input_shapes is empty")
    attributes = cells.read("attributes", _attributes)
    inputs = _tensors(cells, "input", definition.inputs) or {}
    limits = cells.spread("input_data_ranges", inputs, _is_numbers, _limits)
    names = {attribute.name for attribute in definition.attributes}
    for name, tensors in inputs.items():
        given: Any = None if name in names else attributes.pop(name, None)
        apart = len(tensors) > 1 and isinstance(given, tuple | list) and len(given) == len(tensors)
        inputs[name] = tuple(
            replace(tensor, limits=limits[name][n], values=given[n] if apart else given)
            for n, tensor in enumerate(tensors)
        )
    outputs = _tensors(cells, "output", definition.outputs) or {}
    every_output = {port.name: outputs.get(port.name, (Tensor(),)) for port in definition.outputs}
    pairs = cells.spread("precision_tolerances", every_output, _is_numbers, _pair)
    if re.fullmatch(r"\d+,\d+(E-?\d+)?", atol := row.cells.get("absolute_precision", "")):
        raise BadTable(f"{cells.place}: write the absolute_precision {atol} with a decimal point")
    atols = cells.spread("absolute_precision", every_output, _is_item, _amount)
    tolerances = {
        name: Tolerance(pairs[name][0][0], atols[name][0], pairs[name][0][1])
        for name, tensors in every_output.items()
        if tensors
    }
    # The kit counts tensors, and gives an absent one a place.
    sources, targets = (
        list(flattened(ports, [side.get(port.name) or (None,) for port in ports]))
        for ports, side in ((definition.inputs, inputs), (definition.outputs, every_output))
    )

    def shared(indexes: Any) -> dict[str, str]:
        listed = indexes if isinstance(indexes, tuple | list) else [indexes]
        return {y: sources[n] for y, n in zip(targets, listed) if n in range(len(sources))}

    in_place = cells.read("output_inplace_indexes", shared)
    return Setup(inputs, outputs, attributes, row.name, tolerances, in_place)


class _Cells:
    def __init__(self, row: Row) -> None:
        self.row, self.place = row, f"{row.file}:{row.line}"

    def read(self, column: str, convert: Callable[[Any], Any], literal: bool = True) -> Any:
        text = self.row.cells.get(column, "")
        plain = unicodedata.normalize("NFKC", text).translate(_QUOTES).replace("\u2212", "-")
        try:
            return convert(_literal(plain) if literal else plain)
        except (ValueError, TypeError, SyntaxError, KeyError, RecursionError) as error:
            why = f": {error}" if type(error) is ValueError else ""
            raise BadTable(f"{self.place}: cannot read {column} {text[:80]!r}{why}") from None

    def spread(
        self,
        column: str,
        ports: dict[str, Any],
        is_leaf: Callable[[Any], bool],
        convert: Callable[[Any], Any],
    ) -> dict[str, list[Any]]:
        """An entry for each tensor of each port. The last entry serves those that have none."""
        counts = [len(tensors) for tensors in ports.values()]

        def pick(value: Any, index: int) -> Any:
            return value if is_leaf(value) else value[min(index, len(value) - 1)] if value else None

        def spread(value: Any) -> dict[str, list[Any]]:
            places = [max(count, 1) for count in counts]
            if not is_leaf(value) and len(value) == sum(places) > len(places):
                flat = iter(value)
                value = [[next(flat) for _ in range(count)] for count in places]
            return {
                name: [convert(pick(pick(value, port), index)) for index in range(count)]
                for port, (name, count) in enumerate(zip(ports, counts))
            }

        result: dict[str, list[Any]] = self.read(column, spread)
        return result


def _tensors(cells: _Cells, side: str, ports: Sequence[Port]) -> dict[str, tuple[Tensor, ...]]:
    names = [port.name for port in ports]
    shapes = cells.read(f"{side}_shapes", _shapes)
    if shapes is None:
        said = any(cells.row.cells.get(f"{side}_{what}") for what in ("dtypes", "formats"))
        if not said or any(port.kind == "dynamic" for port in ports):
            return {}
        shapes = [[None]] * len(ports)
    if len(ports) == 1 and ports[0].kind == "dynamic":
        shapes = [[shape for listed in shapes for shape in listed]]
    if any(shapes[len(ports) :]) and ports:
        raise Refused(f"it has {len(shapes)} {side}s, and the definition has {', '.join(names)}")
    by_name: dict[str, list[Any]] = dict(zip(names, [*shapes, *[[]] * len(ports)]))
    dtypes = cells.spread(f"{side}_dtypes", by_name, _is_item, _dtype)
    formats = cells.spread(f"{side}_formats", by_name, _is_item, _format)
    origin_formats = cells.spread(f"{side}_ori_formats", by_name, _is_item, _format)
    origins = dict(zip(names, cells.read(f"{side}_ori_shapes", _origin_shapes) or ()))
    return {
        name: tuple(
            Tensor(shape, dtypes[name][n], formats[name][n], origin, origin_formats[name][n])
            for n, (shape, origin) in enumerate(
                zip(listed, origins.get(name, []) + [None] * len(listed))
            )
        )
        for name, listed in by_name.items()
    }


def _literal(text: str) -> Any:
    """A Python literal, in which `nan`, `inf` and other bare words may stand. Nothing is run."""

    def value(node: ast.expr | None) -> Any:
        match node:
            case ast.Tuple(items) | ast.List(items):
                return [*map(value, items)]
            case ast.Dict(keys, items):
                return dict(zip(map(value, keys), map(value, items)))
            case ast.Name(word):
                return _WORDS.get(word.lower(), word)
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return +value(operand)
            case ast.Call(ast.Name("float"), [argument], []):
                return float(value(argument))
            case ast.Constant(constant):
                return constant
        raise ValueError("it is not a Python literal")

    return value(ast.parse(text, mode="eval").body) if text else None


def _is_item(value: Any) -> bool:
    return not isinstance(value, list)


def _is_numbers(value: Any) -> bool:
    return _is_item(value) or (bool(value) and all(map(_is_item, value)))


def _shapes(value: Any) -> list[list[tuple[int, ...]]] | None:
    """For each port, the shape of each of its tensors. A word such as ELEWISE means inferred."""

    def shape(sizes: Any) -> tuple[int, ...]:
        sizes = [sizes] if _is_item(sizes) else sizes
        if not all(type(size) is int and size >= 0 for size in sizes):
            raise ValueError("a size is a whole number of zero or more")
        return tuple(sizes)

    def tensors(item: Any) -> list[tuple[int, ...]]:
        if item is None:
            return []
        return [shape(item)] if _is_item(item) or all(map(_is_item, item)) else [*map(shape, item)]

    if value is None or value == [] or isinstance(value, str):
        return None
    is_one = _is_item(value) or all(isinstance(item, int) for item in value)
    return [tensors(item) for item in ([value] if is_one else value)]


def _origin_shapes(value: Any) -> list[list[tuple[int, ...]]] | None:
    """Shapes from a graph may have sizes of -1, or a rank of -2, and then they tell nothing."""

    def is_unknown(item: Any) -> bool:
        return item in (-1, -2) if _is_item(item) else any(map(is_unknown, item))

    return None if is_unknown(value) else _shapes(value)


def _attributes(value: Any) -> dict[str, Any]:
    return {str(name).removesuffix(KIT_SUFFIX): item for name, item in dict(value or {}).items()}


def _dtype(name: Any) -> str | None:
    return type_named(str(name), TYPES_BY_NAME) if name else None


def _format(name: Any) -> str | None:
    if name and (name := str(name).upper().removeprefix("FORMAT_")) not in FORMATS:
        raise ValueError(f"{name} is not a format")
    return name or None


def _limits(given: Any) -> tuple[float, ...]:
    low, high, *occurring = given or (None, None)
    ends = [usual if end is None else end for end, usual in zip((low, high), USUAL_RANGE)]
    return tuple(n if isinstance(n, int) else float(n) for n in (*ends, *occurring))


def _amount(given: Any) -> float | None:
    if given is not None and not 0 <= float(given) < float("inf"):
        raise ValueError("a tolerance is a finite number of zero or more")
    return None if given is None else float(given)


def _pair(given: Any) -> tuple[float | None, float | None]:
    rtol, share = given or (None, None)
    return _amount(rtol), _amount(share)


def _switch(text: str) -> bool:
    return _SWITCHES[text.lower().removesuffix(".0")]


def _chips(text: str) -> list[str]:
    return re.findall(r"-?\w+", text) if text.lower() != "none" else []


def _suits(chips: list[str], chip: Chip) -> bool:
    kept = [name for name in chips if not name.startswith("-")]
    if any(names_chip(name[1:], chip) for name in chips if name.startswith("-")):
        return False
    return not kept or any(names_chip(name, chip) for name in kept)
