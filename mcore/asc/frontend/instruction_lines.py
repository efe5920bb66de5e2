"""The lines of Python functions that call an instruction by its name."""

import ast
import linecache
from collections.abc import Iterable, Iterator
from contextlib import suppress
from inspect import getattr_static
from types import FunctionType, ModuleType

from mcore.asc.frontend.definitions import definition_of
from mcore.core.stack import is_library_file
from mcore.runtime.coverage import Line


def instruction_lines(functions: Iterable[FunctionType]) -> frozenset[Line]:
    own = (each for each in functions if not is_library_file(each.__code__.co_filename))
    return frozenset(line for function in own for line in _lines(function))


def _lines(function: FunctionType) -> Iterator[Line]:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    definition = definition_of(code, text)
    names = dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # The variable has no value yet.
            names[name] = cell.cell_contents

    nodes, variables = [*ast.walk(definition)] if definition else [], dict[str, object]()

    def value(node: ast.expr) -> object:
        if isinstance(node, ast.Name):
            is_local = node.id in (*code.co_varnames, *code.co_cellvars)
            return (variables if is_local else names).get(node.id)
        if isinstance(node, ast.IfExp):
            return value(node.body)
        if isinstance(node, ast.Attribute) and isinstance(owner := value(node.value), ModuleType):
            return getattr_static(owner, node.attr, None)
        return None

    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            variables.setdefault(target.id, value(node.value))
    for node in nodes:
        if isinstance(node, ast.Call) and getattr_static(value(node.func), "overloads", None):
            yield code.co_filename, node.func.end_lineno or node.lineno
