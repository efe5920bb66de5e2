"""Python that runs here, and that pyasc's compiler would refuse or translate differently."""

import ast
import builtins
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

from mcore.asc.pyasc_names import PYASC
from mcore.findings import Finding, Frame, Site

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


def at(code: CodeType, line: int, message: str) -> Finding:
    """A warning at a line of a function, by default its first."""
    frame = Frame(code.co_filename, line or code.co_firstlineno, code.co_name)
    return Finding("portability", message, (Site((frame,)),))


def findings(function: FunctionType, lines: list[str], constants: list[str]) -> list[Finding]:
    """`lines` are those of the function's file, and `constants` its `ConstExpr` parameters."""
    code = function.__code__
    for node in ast.walk(ast.parse("".join(lines))):
        if not isinstance(node, ast.FunctionDef) or node.name != code.co_name:
            continue
        if (node.decorator_list[0] if node.decorator_list else node).lineno == code.co_firstlineno:
            return [at(code, *each) for each in _Review(function, constants).of(node)]
    return []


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
        if what := _REFUSED.get(type(node)) or self._refused(node, nested):
            yield line, f"pyasc refuses {what}"
            if type(node) in _REFUSED:
                return
        match node:
            case ast.For(iter=ast.Call(args=[_, _, ast.UnaryOp(ast.USub())]) as loop):
                if _called(loop) == "range":
                    yield line, "pyasc tests a loop's counter with <, so this loop never runs"
            case ast.Name(name, ast.Store()):
                self._bound.add(name)
                self._vanished.discard(name)
                self._variables.discard(name)
            case ast.AnnAssign():
                node.annotation = ast.Constant(None)
        head = getattr(node, "test", None) or getattr(node, "iter", None)
        if isinstance(node, ast.With):
            head = node.items[0].context_expr
        block = isinstance(node, ast.stmt) and (isinstance(node, ast.While) or self._varies(head))
        before, value_varies = set(self._bound), self._varies(getattr(node, "value", None))
        kept = set(self._variables)
        # An assignment reads before it binds.
        children = [*ast.iter_child_nodes(node)]
        for child in reversed(children) if isinstance(node, ast.Assign) else children:
            yield from self._visit(child, nested or block)
            if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
                grows = isinstance(node, ast.AugAssign) and child.id in kept
                if block or value_varies or grows:
                    self._variables.add(child.id)
        if block:
            self._vanished |= self._bound - before
            self._bound = before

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
