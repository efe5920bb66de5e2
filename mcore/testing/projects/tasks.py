"""KernelBench tasks: a torch `Model` with its inputs, at the task's sizes or at smaller ones."""

import ast
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mcore.testing.compare import TOLERANCES
from mcore.testing.projects import sizes
from mcore.testing.projects.setups import is_integer
from mcore.testing.projects.tolerances import Tolerance

Sizes = Mapping[int, int]
"""What stands in place of each of a task's own numbers. Equal numbers therefore stay equal."""

MODEL_SEED = 1024
_TOLERANCE = 1e-4
"""The benchmark's rtol and atol."""

_SMALLEST_SIZE = 16
"""A smaller number is taken for a setting, such as a stride, unless it is a batch."""
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}
_GETTERS = "get_inputs", "get_input_groups", "get_init_inputs"


class Instance(NamedTuple):
    model: Any
    arguments: dict[str, Any]
    """What the model was made with, by name."""
    groups: list[list[Any]]
    """The inputs of each call."""


def is_task(tree: ast.Module) -> bool:
    """Whether a file defines what a task does. Importing it may already take gigabytes."""
    names = {getattr(node, "name", None) for node in tree.body}
    return "Model" in names and not names.isdisjoint(_GETTERS[:2])


class Task:
    def __init__(self, file: Path) -> None:
        self.file, self._source = file, file.read_bytes()

    def namespace(self, sizes: Sizes) -> dict[str, Any]:
        """The task's module, run with these sizes."""
        tree = ast.parse(self._source, self.file)
        for statement in _sized(tree):
            _Resize(sizes).visit(statement)
        space: dict[str, Any] = {"__name__": self.file.stem, "__file__": str(self.file)}
        exec(compile(tree, self.file, "exec"), space)
        return space

    def model(self, space: Mapping[str, Any], name: str = "Model", **changed: Any) -> Instance:
        """The model of that name, with the same weights each time. It has no inputs yet."""
        import torch

        torch.manual_seed(MODEL_SEED)
        given = space["get_init_inputs"]() if "get_init_inputs" in space else []
        bound = inspect.signature(space[name]).bind(*given)
        bound.apply_defaults()
        bound.arguments.update({key: changed[key] for key in changed.keys() & bound.arguments})
        torch.manual_seed(MODEL_SEED)
        return Instance(space[name](*bound.args, **bound.kwargs), dict(bound.arguments), [])

    def instance(self, sizes: Sizes, seed: int = 0, device: str = "cpu") -> Instance:
        """On the device "meta", tensors have shapes and take no memory."""
        import torch

        with torch.device(device), torch.no_grad():
            instance = self.model(space := self.namespace(sizes))
            torch.manual_seed(seed)
            several = space.get("get_input_groups")
            groups = several() if several else [space["get_inputs"]()]
        return instance._replace(groups=[list(group) for group in groups])

    @cached_property
    def numbers(self) -> dict[int, list[str]]:
        """Each number that may be a size, with the variables that hold it."""
        found: dict[int, list[str]] = {}
        for statement in _sized(ast.parse(self._source, self.file)):
            _Resize({}, seen := list[int]()).visit(statement)
            targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
            for target in targets:
                names = [getattr(each, "id", "") for each in getattr(target, "elts", [target])]
                for index, number in enumerate(seen):
                    name = names[index] if len(names) == len(seen) else ""
                    found.setdefault(number, []).extend(filter(None, [name]))
        return {n: names for n, names in found.items() if n >= _SMALLEST_SIZE or n in self._batches}

    @cached_property
    def _batches(self) -> set[int]:
        """The first size of each input that has several."""
        groups = self.instance({}, device="meta").groups
        return {x.shape[0] for group in groups for x in tensors_in(group) if x.ndim > 1} - {0, 1}

    def elements(self, sizes: Sizes) -> int:
        """Of the weights and the largest group of inputs."""
        model, _, groups = self.instance(sizes, device="meta")
        weights = sum(each.numel() for each in model.parameters())
        return int(weights + max(sum(x.numel() for x in tensors_in(group)) for group in groups))

    def shrunk(self, elements: int) -> dict[int, int]:
        """Sizes that the model accepts, with at most that many elements if there are any."""
        runs = self._runs({})

        def cost(sizes: Sizes) -> int | None:
            with suppress(Exception):
                return self.elements(sizes) if self._runs(sizes) or not runs else None
            return None

        return sizes.shrunk(list(self.numbers), self._batches, cost, elements)

    def _runs(self, sizes: Sizes) -> bool:
        """A model whose shapes depend on data never runs without it."""
        import torch

        with suppress(Exception), torch.device("meta"), torch.no_grad():
            model, _, groups = self.instance(sizes, device="meta")
            return bool([model(*group) for group in groups])
        return False

    def spelt(self, sizes: Sizes) -> list[str]:
        """Such as ["batch_size=64"]. A number with no variable stands for itself."""
        return [f"{n}={new}" for old, new in sizes.items() for n in self.numbers[old] or [str(old)]]


def tensors_in(value: Any) -> list[Any]:
    """The torch tensors in a value, however it nests them."""
    if isinstance(value, list | tuple):
        return [tensor for each in value for tensor in tensors_in(each)]
    return [value] if hasattr(value, "numel") else []


def tolerance(dtype: str) -> Tolerance:
    """The benchmark's, or mcore's own where that is wider. Integers must be equal."""
    if is_integer(dtype):
        return Tolerance(0, 0)
    return Tolerance(*(max(each, _TOLERANCE) for each in TOLERANCES.get(dtype, (0, 0))))


def _sized(tree: ast.Module) -> Iterator[ast.stmt]:
    """The statements that choose sizes: the module's variables, and the functions for inputs."""
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) or getattr(node, "name", "") in _GETTERS:
            yield node


class _Resize(ast.NodeTransformer):
    """Replaces whole numbers, also those that are written like `4 * 1024`."""

    def __init__(self, sizes: Sizes, seen: list[int] | None = None) -> None:
        self._sizes, self._seen = sizes, [] if seen is None else seen

    def visit(self, node: ast.AST) -> Any:
        if (number := _number(node)) is None:
            return self.generic_visit(node)
        self._seen.append(number)
        return ast.copy_location(ast.Constant(self._sizes.get(number, number)), node)


def _number(node: ast.AST) -> int | None:
    if isinstance(node, ast.Constant):
        return node.value if type(node.value) is int else None
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        left, right = _number(node.left), _number(node.right)
        if left is not None and right is not None and min(left, right) >= 0:
            return _ARITHMETIC[type(node.op)](left, right)
    return None
