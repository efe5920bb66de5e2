"""An operator project with its reference and its cases, as the commands see it."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from math import prod
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from mcore.chip import CHIPS, Chip
from mcore.cpp.project.directory import for_another_generation, plain
from mcore.cpp.project.operator import CppOperator
from mcore.cpp.project.tensor_spec import Refused
from mcore.testing.operator import Case
from mcore.testing.projects import columns, kit_types, sizes, tables, tasks
from mcore.testing.projects.golden import load_golden
from mcore.testing.projects.problem import ProjectProblem
from mcore.testing.projects.references import Reference, blamed, run_file
from mcore.testing.projects.setups import Setup, Shape, Skipped, Tensor, every
from mcore.testing.projects.task_reference import TaskReference

USUAL_ELEMENTS = 1 << 19
"""The size of a case that nobody chose: enough for several tiles on each of a few cores."""
_ROW_ELEMENTS = 1024
"""A kernel that works row by row spends as long on a short row as on this many elements."""
_BASES = 12
"""How many of a table's cases the stress test starts from."""


class Listed(NamedTuple):
    """A row of a table: a case, or the error that says why it is none."""

    name: str
    setup: Setup | ValueError
    foreign: bool = False
    """Whether the table is for another generation of chip, whose tiling may accept more."""


class Project:
    """An operator project, with those members of `Operator` that the commands use.

    A case is `{"setup": Setup}`, perhaps with "cores": the vector cores that the platform reports.
    """

    core_kind = "vector"
    tunables: Mapping[str, Any] = {}

    def __init__(
        self, op: CppOperator, more_tables: Sequence[Path] = (), alone: bool = True
    ) -> None:
        """`alone` says that the project's directory defines no other operator."""
        self.op, self.definition = op, op.definition
        self.reference: Reference | None = None
        self.chips = (op.chip.name, *(n for n, chip in CHIPS.items() if chip.arch == op.chip.arch))
        self._more_tables, self._alone = more_tables, alone
        names = op.definition.name, op.definition.settings.get("opInterface.value")
        self.names = [*filter(None, names), *[op.path.name] * alone]
        """The names by which tables and references may know the operator."""

    def load_reference(self, file: Path | None = None) -> None:
        """By default the project's own golden.py, if it has one. Raises `BadReference`."""
        own = self.op.path / "tests/assets/golden.py"
        if file or own.is_file():
            with blamed(file or own):
                self.reference = self._reference_in(file or own)

    def _reference_in(self, file: Path) -> Reference | None:
        if tasks.is_task(ast.parse(file.read_bytes(), file)):
            import torch  # noqa: F401  The import must not count as the time of a case.

            return TaskReference(file, self.definition)
        kit_types.provide_helpers()
        space = run_file(file)
        if callable(space.get("reference")):
            return Reference(file, self.definition, space["reference"])
        if not (space.get("__golden__") or space.get("__spec__")):
            raise ValueError("it has no function `reference`, no `__golden__` and no class `Model`")
        return load_golden(file, space, self.definition, self.op.chip, self.names, self._alone)

    @cached_property
    def listed(self) -> list[Listed]:
        """The rows of its own tables, and the rows of any others that name it."""
        found: dict[str, Listed] = {}
        own = tables.table_files(self.op.path / "tests/st")
        for file in dict.fromkeys(
            [*own, *(f for at in self._more_tables for f in tables.table_files(at))]
        ):
            try:
                rows = list(tables.rows(file))
            except (tables.BadTable, OSError) as error:
                found[str(file)] = Listed(file.name, tables.BadTable(str(error)))
                continue
            foreign = file in own and for_another_generation(file, self.op.path, self.op.chip)
            names = {"", *map(plain, self.names)}
            ours = [row for row in rows if plain(row.cells.get("op_name", "")) in names]
            for row in rows if self._alone and file in own else ours:
                name = f"{row.name}:{row.line}" if row.name in found else row.name
                while name in found:
                    name += "+"
                try:
                    if ours and plain(other := row.cells.get("op_name", "")) not in names:
                        raise Skipped(f"its op_name is {other}, not {self.definition.name}")
                    setup = replace(tables.setup_of(row, self.definition, self.op.chip), name=name)
                    found[name] = Listed(name, columns.typed(self.definition, setup), foreign)
                except (tables.BadTable, Skipped, Refused) as error:
                    found[name] = Listed(name, error, foreign)
        return list(found.values())

    def has_rows_for_chip(self) -> bool:
        """Whether some row is meant for its chip, or is taken by its tiling all the same."""
        rows = self.listed
        setups = (row.setup for row in rows if isinstance(row.setup, Setup))
        problems = (self.problem({"setup": setup, "tiling_only": True}) for setup in setups)
        return any(not row.foreign for row in rows) or any(
            map(ProjectProblem.is_accepted, problems)
        )

    def task_setups(self, elements: int | None = None) -> list[Setup]:
        """The cases of a reference that is a task, with at most that many elements."""
        if not isinstance(reference := self.reference, TaskReference):
            return []
        with reference.running():
            chosen = {} if elements is None else reference.task.shrunk(elements)
        return reference.setups(chosen)

    def setups(self) -> Iterator[Setup]:
        """Cases of a modest size that it accepts: its task's, or else its tables'."""
        listed = [each.setup for each in self.listed if isinstance(each.setup, Setup)]
        for setup in self.task_setups(USUAL_ELEMENTS) or sorted(listed, key=lambda s: s.elements):
            setup = self.shrunk(setup, USUAL_ELEMENTS) or setup
            if setup.elements <= 8 * USUAL_ELEMENTS and self.accepts(setup):
                yield setup

    def accepts(self, setup: Setup) -> bool:
        """Whether its host code and its reference take a case, or it ends in a finding."""
        return ProjectProblem(self, {"setup": setup}).is_accepted()

    # Other sizes

    def sizes(self, setup: Setup) -> list[int]:
        """The sizes that may change. One that an attribute or an input's values repeat may not."""
        shapes = [tensor.shape or () for tensor in every(setup.inputs)]
        found = list(dict.fromkeys(size for shape in shapes for size in shape if size > 1))
        if setup.task_sizes is not None and isinstance(self.reference, TaskReference):
            own = [setup.task_sizes.get(n, n) for n in self.reference.task.numbers]
            return [size for size in found if size in own]
        if any(t.origin_shape not in (None, t.shape) for t in every(setup.inputs)):
            return []
        if not (self.definition.infers_shapes or self.reference or _follows_inputs(setup)):
            return []
        given = [*setup.attributes.values(), *(tensor.values for tensor in every(setup.inputs))]
        fixed = {*_numbers(given), *(len(tensors) for tensors in setup.inputs.values())}
        return [size for size in found if size not in fixed]

    def resized(self, setup: Setup, new: Mapping[int, int], alone: bool = False) -> Setup:
        """With `alone`, the outputs' shapes must be found without running the reference."""
        if all(old == size for old, size in new.items()):
            return setup
        if setup.task_sizes is not None and isinstance(self.reference, TaskReference) and not alone:
            now = {n: setup.task_sizes.get(n, n) for n in self.reference.task.numbers}
            chosen = {n: new.get(size, size) for n, size in now.items()}
            again = self.reference.setups({n: size for n, size in chosen.items() if n != size})
            fresh = next(each for each in again if each.name == setup.name)
            return replace(setup, inputs=_reshaped(setup, fresh), task_sizes=fresh.task_sizes)

        def mapped(tensor: Tensor) -> Tensor:
            shape = tensor.shape and tuple(new.get(size, size) for size in tensor.shape)
            return replace(tensor, shape=shape, origin_shape=None)

        def within(name: str, tensor: Tensor) -> Tensor:
            """Indices stay below every size that they may be indices of."""
            if not (tensor.limits and columns.holds_indices(self.definition, name)):
                return tensor
            low, high = tensor.limits[:2]
            most = min((size - 1 for old, size in new.items() if old >= high), default=high)
            most = max(most, 0)
            return (
                replace(tensor, limits=(max(min(low, most), -most), min(high, most)))
                if most < high
                else tensor
            )

        derived = self.definition.infers_shapes or (self.reference and not alone)
        follows = not derived and _follows_inputs(setup)
        return replace(
            setup,
            inputs={k: tuple(within(k, mapped(t)) for t in v) for k, v in setup.inputs.items()},
            outputs={
                name: tuple(mapped(t if follows else replace(t, shape=None)) for t in tensors)
                for name, tensors in setup.outputs.items()
            },
            task_sizes=None,
        )

    def varied(self, setup: Setup, choose: Random) -> dict[int, int]:
        """Random new values for its `sizes`."""
        cost = _cost(setup, _ROW_ELEMENTS)
        return sizes.varied(choose, self.sizes(setup), cost, max(cost({}), USUAL_ELEMENTS))

    def shrunk(self, setup: Setup, elements: int) -> Setup | None:
        """A smaller case that the operator accepts, with at most that many elements if possible."""
        if setup.elements <= elements:
            return None
        if setup.task_sizes is not None:
            (again,) = [each for each in self.task_setups(elements) if each.name == setup.name]
            return again if again.elements < setup.elements else None
        free, cost = self.sizes(setup), _cost(setup)
        batches = {t.shape[0] for t in every(setup.inputs) if t.shape and t.shape[1:]}
        limit = elements * cost({}) // setup.elements

        stays_valid = self._validity(setup)

        def valid_cost(new: Mapping[int, int]) -> int | None:
            return cost(new) if stays_valid(new) else None

        def attempt(free: list[int]) -> Setup | None:
            smaller = self.resized(setup, new := sizes.shrunk(free, batches, valid_cost, limit))
            is_worth = smaller != setup and cost(new) <= max(cost({}) // 2, limit)
            return smaller if is_worth and self.accepts(smaller) else None

        if smaller := attempt(free):
            return smaller
        halves = ((n, self.resized(setup, {n: sizes.halved(n)}, alone=True)) for n in free[:_BASES])
        alone = [(n, self.problem({"setup": half, "tiling_only": True})) for n, half in halves]
        return attempt([size for size, half in alone if size > 3 and half.is_accepted()])

    def _validity(self, setup: Setup) -> Callable[[Mapping[int, int]], bool]:
        """A test of smaller sizes, for what a case's data relies on and host code may not check.

        An offset that lay within a size must still do so, and indices that were few enough to be
        distinct rows of another input must still be so few.
        """
        offsets = _offsets(setup)
        indices, rows = list[Shape](), set[int]()
        for name, tensors in setup.inputs.items():
            shapes = [tensor.shape for tensor in tensors if tensor.shape and tensor.values is None]
            if columns.holds_indices(self.definition, name):
                indices += shapes
            else:
                rows.update(shape[0] for shape in shapes)
        distinct = [(shape, size) for shape in indices for size in rows if prod(shape) <= size]

        def stays_valid(new: Mapping[int, int]) -> bool:
            is_cut_off = any(size <= at < old for old, size in new.items() for at in offsets)
            return not is_cut_off and all(
                prod(new.get(n, n) for n in shape) <= new.get(size, size)
                for shape, size in distinct
            )

        return stays_valid

    # As an Operator

    def problem(self, case: Case, seed: int = 0, blank: bool = False) -> ProjectProblem:
        return ProjectProblem(self, case, seed, blank, case.get("tiling_only", False))

    def max_cores(self, chip: Chip) -> int:
        return chip.vector_cores

    def cores(self, chip: Chip, wanted: int | None = None) -> int:
        if wanted is not None and not 1 <= wanted <= chip.vector_cores:
            raise ValueError(f"{chip.name} has 1 to {chip.vector_cores} vector cores, not {wanted}")
        return wanted or chip.vector_cores

    @staticmethod
    def distinct(setups: Iterable[Setup]) -> list[Setup]:
        """Some of the cases that differ in more than sizes and types."""
        kinds: dict[str, Setup] = {}
        for setup in islice(setups, 8 * _BASES):
            ranks = [[len(t.shape or ()) for t in ts[:1]] for ts in setup.inputs.values()]
            kinds.setdefault(repr([ranks, setup.attributes]), setup)
            if len(kinds) == _BASES:
                break
        return list(kinds.values())


def _cost(setup: Setup, row: int = 0) -> "sizes.Elements":
    """The inputs' elements for other sizes, with no row counted as less than `row`."""
    shapes = [tensor.shape or (1,) for tensor in every(setup.inputs)]

    def cost(new: Mapping[int, int]) -> int:
        now = [[new.get(size, size) for size in shape] for shape in shapes]
        return sum(prod(rows) * max(last, row) for *rows, last in now)

    return cost


def _offsets(setup: Setup) -> set[int]:
    """Numbers that may be positions along an axis: inputs' given contents, and lists' items."""
    lists = [value for value in setup.attributes.values() if isinstance(value, list | tuple)]
    return set(map(abs, _numbers([*lists, *(tensor.values for tensor in every(setup.inputs))])))


def _reshaped(setup: Setup, like: Setup) -> dict[str, tuple[Tensor, ...]]:
    return {
        name: tuple(replace(t, shape=other.shape) for t, other in zip(tensors, like.inputs[name]))
        for name, tensors in setup.inputs.items()
    }


def _follows_inputs(setup: Setup) -> bool:
    """Whether each size of an output is 1, or one of an input's."""
    known = {1, *(size for tensor in every(setup.inputs) for size in tensor.shape or ())}
    return all(known.issuperset(tensor.shape or ()) for tensor in every(setup.outputs))


def _numbers(values: Any) -> Iterator[int]:
    if isinstance(values, list | tuple):
        for value in values:
            yield from _numbers(value)
    elif isinstance(values, int):
        yield values
