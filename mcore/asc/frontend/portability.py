"""Python that runs here, and that pyasc's compiler would refuse or translate differently."""

import ast
import builtins
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from mcore.asc.compat.pyasc_names import PYASC
from mcore.asc.frontend.definitions import definition_of
from mcore.core.memory import Pointer
from mcore.findings import Finding, Frame, Site
from mcore.numerics.formats import bfloat16

_REFUSED = {
    ast.Break: "break",
    ast.Continue: "continue",
    ast.Lambda: "a lambda",
    ast.FunctionDef: "an inner function",
    ast.ClassDef: "an inner class",
    ast.Dict: "a dict display",
    ast.Set: "a set display",
    ast.Starred: "unpacking with *",
    ast.NamedExpr: "the := operator",
    ast.Try: "try",
    ast.Raise: "raise",
    ast.Match: "match",
    ast.Delete: "del",
    ast.Global: "global",
    ast.Nonlocal: "nonlocal",
    ast.Yield: "yield",
    **dict.fromkeys([ast.Import, ast.ImportFrom], "import"),
    **dict.fromkeys([ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp], "a comprehension"),
}
_BUILTINS = {"dict", "float", "int", "isinstance", "issubclass", "len", "list", "range", "repr"}
_BUILTINS |= {"str", "tuple", "type"}
_RUN_TIME_CALLS = {"get_block_idx", "get_block_num", "get_sub_block_idx", "get_value", "number"}
_RUN_TIME_CALLS |= {"ascend_is_aic", "ascend_is_aiv", "get_task_ratio", "iterate", "range"}


def of_code(function: FunctionType, lines: list[str], constants: list[str]) -> list[Finding]:
    """`lines` are those of the function's file, and `constants` its `ConstExpr` parameters."""
    code = function.__code__
    if not isinstance(node := definition_of(code, "".join(lines)), ast.FunctionDef):
        return []
    return [_at(code, *each) for each in _Review(function, constants).of(node)]


def of_arguments(kernel: FunctionType, arguments: dict[str, Any]) -> list[Finding]:
    if any(type(value) is Pointer and value.dtype is bfloat16 for value in arguments.values()):
        return [_at(kernel.__code__, kernel.__code__.co_firstlineno, "pyasc refuses bfloat16")]
    return []


def _at(code: CodeType, line: int, message: str) -> Finding:
    frame = Frame(code.co_filename, line or code.co_firstlineno, code.co_name)
    return Finding("portability", message, (Site((frame,)),))


def _children(node: ast.AST) -> list[ast.AST]:
    """The parts of a node that run. An assignment reads before it binds."""
    children = [
        each for each in ast.iter_child_nodes(node) if each is not getattr(node, "annotation", None)
    ]
    return children[::-1] if isinstance(node, ast.Assign) else children


def _called(node: ast.AST) -> str:
    """The last word of the name that `node` calls."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""


class _Review:
    def __init__(self, function: FunctionType, constants: list[str]) -> None:
        self._code, self._globals = function.__code__, function.__globals__
        notes = function.__annotations__
        self._annotated_by_text = any(type(notes[n]) is str for n in notes.keys() - {"return"})
        self._bound = set(self._code.co_varnames[: self._code.co_argcount])
        self._variables = self._bound - set(constants)
        """The names that certainly hold run-time values."""
        self._vanished: set[str] = set()

    def of(self, function: ast.FunctionDef) -> Iterator[tuple[int, str]]:
        if self._code.co_varnames[:1] == ("self",):
            yield function.lineno, "pyasc refuses a method as a jit function"
        if self._annotated_by_text:
            yield function.lineno, "pyasc refuses annotations that are strings, or are postponed"
        for statement in function.body:
            yield from self._visit(statement, nested=False)

    def _varies(self, node: ast.AST | None) -> bool:
        match node:
            case ast.Name(name):
                return name in self._variables
            case ast.Attribute(value, name):
                return name not in ("dtype", "shape", "length") and self._varies(value)
            case ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return False
            case ast.BinOp() | ast.BoolOp() | ast.Compare() | ast.UnaryOp():
                return any(map(self._varies, ast.iter_child_nodes(node)))
        return node is not None and _called(node) in _RUN_TIME_CALLS

    def _visit(self, node: ast.AST, nested: bool) -> Iterator[tuple[int, str]]:
        """`nested` says that the node is in a block that is entered at run time."""
        line = getattr(node, "lineno", 0)
        if type(node) in _REFUSED:
            yield line, f"pyasc refuses {_REFUSED[type(node)]}"
            return
        if what := self._refused(node, nested):
            yield line, f"pyasc refuses {what}"
        match node:
            case ast.For(iter=ast.Call(args=[_, _, ast.UnaryOp(ast.USub())]) as loop):
                if _called(loop) == "range":
                    yield line, "pyasc tests a loop's counter with <, so this loop never runs"
            case ast.Name(name, ast.Store()):
                self._bound.add(name)
                self._vanished.discard(name)
                self._variables.discard(name)
        opens_block, binds_variable = self._opens_block(node), self._binds_variable(node)
        bound_before = set(self._bound)
        for child in _children(node):
            yield from self._visit(child, nested or opens_block)
            if binds_variable and isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
                self._variables.add(child.id)
        if opens_block:
            self._vanished |= self._bound - bound_before
            self._bound = bound_before

    def _opens_block(self, node: ast.AST) -> bool:
        """Whether the node's body is entered at run time, rather than unrolled or left out."""
        match node:
            case ast.If(test=head) | ast.For(iter=head) | ast.With([ast.withitem(head), *_]):
                return self._varies(head)
        return isinstance(node, ast.While)

    def _binds_variable(self, node: ast.AST) -> bool:
        """Whether a name that the node itself assigns gets a run-time value."""
        match node:
            case ast.AugAssign(ast.Name(name)) if name in self._variables:
                return True
        return self._opens_block(node) or self._varies(getattr(node, "value", None))

    def _refused(self, node: ast.AST, nested: bool) -> str:
        match node:
            case ast.Compare(ops=[_, _, *_]):
                return "a chained comparison"
            case ast.Compare(ops=[ast.In() | ast.NotIn()]):
                return "the in operator"
            case ast.BoolOp(values=[_, _, _, *_]):
                return "a chain of and or or, unless it is bracketed in pairs"
            case ast.Assign(targets=[_, _, *_]):
                return "a chained assignment"
            case ast.AugAssign(target=ast.Attribute()):
                return "an augmented assignment to an attribute"
            case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
                return "else after a loop"
            case ast.For(iter=loop) if _called(loop) not in ("range", "static_range"):
                return "a for loop over anything but range or static_range"
            case ast.Return() if nested:
                return "return inside a loop or a run-time if"
            case ast.Assert(test) if self._varies(test):
                return "an assert of a run-time value"
            case ast.BinOp(op=ast.Pow()) | ast.UnaryOp(op=ast.Invert()) if self._varies(node):
                return "** and ~ on a run-time value"
            case ast.Name(name, ast.Load()):
                return self._unknown(name)
            case ast.Attribute(value, name, ast.Load()):
                module = self._module(value).removeprefix("mcore.")
                if module in PYASC and name not in PYASC[module] and not self._module(node):
                    return f"{module}.{name}, which it lacks as of commit cecba26"
        return ""

    def _unknown(self, name: str) -> str:
        if name in self._vanished and name not in self._globals:
            return f"{name} here, since it was first assigned inside a loop or a run-time if"
        if name in self._code.co_freevars:
            return f"{name}, a variable of an enclosing function"
        local = name in self._code.co_varnames + self._code.co_cellvars
        if hasattr(builtins, name) and not (local or name in self._globals or name in _BUILTINS):
            return f"the built-in {name}"
        return ""

    def _module(self, node: ast.AST) -> str:
        """The name of the module that an expression such as `asc.adv` stands for."""
        first, *rest = ast.unparse(node).split(".")
        value = self._globals.get(first)
        for name in rest:
            value = getattr(value, name, None) if isinstance(value, ModuleType) else None
        return value.__name__ if isinstance(value, ModuleType) else ""
