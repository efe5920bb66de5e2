"""Calling a jit function: its numbers become typed scalars on the way in and on the way out."""

import builtins
import inspect
from collections.abc import Callable
from operator import is_
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from mcore.asc.frontend.compile_time import ConstExpr
from mcore.asc.frontend.rewriting import rewritten
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.core.stack import WRAPPER_FILE
from mcore.operands import scalars
from mcore.operands.scalars import Scalar, run_time

_UNTYPED = {bool, int, float, ConstExpr, *np.sctypeDict.values()}
_first_calls = BlockLocal(dict[str, tuple[CodeType, tuple[Any, ...]]])
"""For each name, the first function of that name that the block called, and its constants."""
_CALL = """
def call({parameters}):
    if not _jit_running.active:
        return _jit_function({arguments})
{conversions}
    if _jit_running.core.options.portable:
        _jit_specialise(_jit_function.__code__, {constants})
    _jit_result = _jit_body({arguments})
    return None if _jit_result is None else _jit_returned(_jit_result)
"""


def typing_call(
    function: FunctionType, signature: inspect.Signature, constants: list[str], source: str
) -> Callable[..., Any]:
    """A function with the same parameters, which types them and calls the body.

    `constants` are its `ConstExpr` parameters, and `source` is the text of its file.
    """
    bare = [p.replace(annotation=p.empty, default=p.empty) for p in signature.parameters.values()]
    text = _CALL.format(
        parameters=str(inspect.Signature(bare))[1:-1],
        arguments=", ".join(f"{p}={p}" if p.kind == p.KEYWORD_ONLY else p.name for p in bare),
        constants=", ".join(constants),
        conversions="\n".join(
            f"    if _jit_type({name}) is not _jit_int: {name} = _jit_constant({name})"
            if name in constants
            else f"    if _jit_type({name}) in _jit_untyped: {name} = _jit_typed({name})"
            for name in signature.parameters
        ),
    )
    # The prefix keeps the function's parameters from hiding these.
    space: dict[str, Any] = {
        "_jit_body": _body(function, source),
        "_jit_constant": _constant,
        "_jit_function": function,
        "_jit_int": int,
        "_jit_returned": _returned,
        "_jit_running": running,
        "_jit_specialise": _specialise,
        "_jit_type": type,
        "_jit_typed": _typed,
        "_jit_untyped": _UNTYPED,
    }
    exec(compile(text, WRAPPER_FILE, "exec"), space)
    call: FunctionType = space["call"]
    call.__defaults__, call.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    call.__qualname__ = function.__qualname__
    return call


def _body(function: FunctionType, source: str) -> FunctionType:
    """The same function, with the language's `range` among its built-in names."""
    code, space = rewritten(function, source), function.__globals__
    # A function takes its built-ins from its globals at the moment when it is made.
    usual = space.get("__builtins__", builtins)
    space["__builtins__"] = vars(builtins) | {"range": scalars.range}
    try:
        return FunctionType(code, space, None, None, function.__closure__)
    finally:
        space["__builtins__"] = usual


def _typed(value: Any) -> Any:
    return value.value if type(value) is ConstExpr else run_time(value)


def _constant(value: Any) -> Any:
    return value.key if isinstance(value, Scalar) else ConstExpr.unwrap(value)


def _returned(value: Any) -> Any:
    return tuple(map(run_time, value)) if type(value) is tuple else run_time(value)


def _specialise(code: CodeType, *constants: Any) -> None:
    """pyasc compiles a function once for its name, with the constants of its first call."""
    core, name = running.core, code.co_name
    first_code, first = _first_calls.get().setdefault(name, (code, constants))
    if first_code is not code:
        core.report("portability", f"pyasc would call the other function named {name}")
    elif not all(map(is_, first, constants)) and repr(first) != repr(constants):
        message = f"pyasc keeps the ConstExpr arguments of the first call of {name}"
        core.report("portability", message, detail=f"they were {first}, and are {constants}")
