"""The syntax tree of a function, from the text of its file."""

import ast
from functools import lru_cache
from types import CodeType

Definition = ast.FunctionDef | ast.Lambda


def definition_of(code: CodeType, source: str) -> Definition | None:
    return _definitions(source).get((code.co_firstlineno, code.co_name))


@lru_cache(16)
def _definitions(source: str) -> dict[tuple[int, str], Definition]:
    """A file's functions by first line, which is that of any decorator, and name."""
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # The file is being edited.
        return {}
    found: dict[tuple[int, str], Definition] = {}
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            found[first, node.name] = node
        elif isinstance(node, ast.Lambda):
            found[node.lineno, "<lambda>"] = node
    return found
