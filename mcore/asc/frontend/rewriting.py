"""The two places where pyasc's syntax means something else than Python's.

`with mm.iterate()` is a loop, and a global `ConstExpr` stands for its value. Only a function that
has one of these is compiled again, and its lines keep their numbers.
"""

import ast
from functools import lru_cache
from types import CodeType, FunctionType

from mcore.asc.frontend.compile_time import ConstExpr
from mcore.runtime.freshness.code_names import nested_code


class _Rewriter(ast.NodeTransformer):
    def __init__(self, constants: frozenset[str]) -> None:
        self._constants = constants

    def visit_With(self, node: ast.With) -> ast.AST:
        self.generic_visit(node)
        match node.items:
            case [ast.withitem(ast.Call(ast.Attribute(attr="iterate")) as blocks, counter)]:
                target = counter or ast.Name("@block", ast.Store())
                # Any object may have a method of that name, so the result says which is meant.
                result = ast.Name("@result", ast.Load())
                named = ast.NamedExpr(ast.Name("@result", ast.Store()), blocks)
                members = ast.Attribute(
                    ast.Attribute(named, "__class__", ast.Load()), "__dict__", ast.Load()
                )
                is_loop = ast.Compare(ast.Constant("with_is_a_loop"), [ast.In()], [members])
                loop = ast.For(target, result, node.body, [])
                usual = ast.With([ast.withitem(result, counter)], node.body)
                return ast.copy_location(ast.If(is_loop, [loop], [usual]), node)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self._constants and isinstance(node.ctx, ast.Load):
            return ast.copy_location(ast.Attribute(node, "value", ast.Load()), node)
        return node


def rewritten(function: FunctionType, source: str) -> CodeType:
    """The code that runs for `function`. `source` is the text of its whole file."""
    code, space = function.__code__, function.__globals__
    names = {name for each in nested_code(code) for name in each.co_names}
    local = {name for each in nested_code(code) for name in each.co_varnames + each.co_cellvars}
    constants = frozenset(name for name in names - local if type(space.get(name)) is ConstExpr)
    if not (source and (constants or "iterate" in names)):
        return code
    place = code.co_firstlineno, code.co_name
    module = _module(source, code.co_filename, constants)
    return next((c for c in nested_code(module) if (c.co_firstlineno, c.co_name) == place), code)


@lru_cache(maxsize=16)
def _module(source: str, file: str, constants: frozenset[str]) -> CodeType:
    # Compiling the whole file gives each function the closure that it had.
    tree = ast.fix_missing_locations(_Rewriter(constants).visit(ast.parse(source)))
    code: CodeType = compile(tree, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code
