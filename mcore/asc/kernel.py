"""`jit`, which makes a Python function a kernel, or a function that kernels call."""

import builtins
import inspect
import linecache
import os
import sys
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from importlib import import_module
from operator import attrgetter, is_
from types import FunctionType, MethodType
from typing import Any, overload

import numpy as np

from mcore.asc import scalars
from mcore.asc.compile_time import ConstExpr
from mcore.asc.rewriting import rewritten
from mcore.asc.scalars import Scalar, run_time
from mcore.asc.tensors import GlobalAddress
from mcore.core.core import running
from mcore.core.formats import bfloat16
from mcore.core.memory import Pointer
from mcore.findings import Finding
from mcore.grid import KernelType
from mcore.runtime.device import current_device
from mcore.runtime.freshness import Snapshot
from mcore.runtime.kernel import Call

__all__ = ["jit"]

_OPTIONS = {
    *("kernel_type", "auto_sync", "insert_sync", "matmul_cube_only"),
    # The rest steer pyasc's compiler, and change nothing here.
    *("always_compile", "auto_sync_log", "bisheng_options", "capture_exceptions", "debug"),
    *("ir_multithreading", "opt_level", "print_ir_before_all", "run_passes", "strip_loc"),
    *("verify_sync", "core_num", "stream"),
}
_UNTYPED = {bool, int, float, ConstExpr, *np.sctypeDict.values()}
_CALL_FILE = os.path.join(os.path.dirname(__file__), "<call of a jit function>")
_CALL = """
def call({parameters}):
    if not _jit_running.active:
        return _jit_self.__wrapped__({arguments})
{conversions}
    if _jit_running.core.options.portable:
        _jit_self._specialise({constants})
    _jit_result = _jit_body({arguments})
    return None if _jit_result is None else _jit_returned(_jit_result)
"""


class Return(BaseException):
    """Ends a core's run of the kernel, for a call that in C++ is a macro with a `return`."""


def _typed(value: Any) -> Any:
    return value.value if type(value) is ConstExpr else run_time(value)


def _constant(value: Any) -> Any:
    return value.key if isinstance(value, Scalar) else ConstExpr.unwrap(value)


def _returned(value: Any) -> Any:
    return tuple(map(run_time, value)) if type(value) is tuple else run_time(value)


class JitFunction:
    """`function[blocks](...)` launches it on the current device. Inside a kernel, call it plainly.

    Its numeric arguments, results and `range` counters are typed scalars, except for parameters
    annotated `ConstExpr`. Called on the host, it is an ordinary function.
    """

    __wrapped__: Any
    __name__: str

    def __init__(self, function: Any, **options: Any) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"jit decorates a function, not {function!r}")
        if unknown := options.keys() - _OPTIONS:
            raise TypeError(f"unknown jit option {min(unknown)}")
        update_wrapper(self, function, updated=())
        self.options = options
        self._signature = inspect.signature(function, follow_wrapped=False)
        parameters = self._signature.parameters
        if clash := parameters.keys() & (_OPTIONS - {"core_num", "stream"}):
            raise TypeError(f"parameter {min(clash)} of {self.__name__} has the name of an option")
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters.values()):
            raise TypeError(f"{self.__name__} must name each of its parameters")
        self._names = list(parameters)
        self._positional = function.__code__.co_argcount
        self.constants = [n for n, p in parameters.items() if "ConstExpr" in str(p.annotation)]
        # The file may be edited before the first launch.
        linecache.checkcache(function.__code__.co_filename)
        self.lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
        self._reach: Snapshot | None = None
        self._mentions: set[str] = set()
        self._call: Callable[..., Any] = self._first_call

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"

    def __depends_on__(self) -> tuple[object, ...]:
        return (self.__wrapped__,)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    # A property spares each call a frame.
    __call__: Any = property(attrgetter("_call"))

    def __getitem__(self, launch: int | tuple[int, Any]) -> Callable[..., None]:
        blocks = launch[0] if isinstance(launch, tuple) else launch

        def start(*args: Any, **kwargs: Any) -> None:
            current_device().launch(self, blocks, *args, **kwargs)

        return start

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        given = {k: kwargs.pop(k) for k in (kwargs.keys() & _OPTIONS).difference(self._names)}
        options = self.options | given
        if not (self._reach and self._reach.holds()):
            self._survey()
        kernel_type, insert_sync = options.get("kernel_type"), options.get("insert_sync")
        cube_only = bool(options.get("matmul_cube_only"))
        if kernel_type is None:
            kernel_type = KernelType.AIV_ONLY
            if "register_matmul" in self._mentions:
                kernel_type = KernelType.AIC_ONLY if cube_only else KernelType.MIX_AIC_1_2
        return Call(
            self,
            self._named(args, kwargs),
            KernelType(kernel_type),
            auto_sync=options.get("auto_sync") in (None, True),
            in_order="LocalTensorAuto" in self._mentions if insert_sync is None else insert_sync,
            cube_only=cube_only,
        )

    def _named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not kwargs and len(args) == len(self._names):
            return dict(zip(self._names, args))
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def _survey(self) -> None:
        """Find what the kernel can reach, and prepare it once here rather than in every core."""
        reach = Snapshot(self)
        if "adv" in reach.names and "mcore.asc.adv" not in sys.modules:
            import_module("mcore.asc.adv")
            reach = Snapshot(self)
        self._reach = reach
        vars(self).pop("_unportable", None)
        found = reach.objects.values()
        named = {each.__name__ for each in found if isinstance(each, FunctionType | type)}
        self._mentions = reach.names | named
        for each in found:
            if isinstance(each, JitFunction):
                each._compile()

    @cached_property
    def _unportable(self) -> list[Finding]:
        from mcore.asc.portability import findings

        functions = [f for f in Snapshot(self).objects.values() if isinstance(f, JitFunction)]
        return [each for f in functions for each in findings(f.__wrapped__, f.lines, f.constants)]

    def _specialise(self, *constants: Any) -> None:
        """pyasc compiles a function once for its name, with the constants of its first call."""
        core, code = running.core, self.__wrapped__.__code__
        first = core.state.setdefault((JitFunction, self.__name__), (code, constants))
        if first[0] is not code:
            core.report("portability", f"pyasc would call the other function named {self.__name__}")
        elif not all(map(is_, first[1], constants)) and repr(first[1]) != repr(constants):
            message = f"pyasc keeps the ConstExpr arguments of the first call of {self.__name__}"
            core.report("portability", message, detail=f"they were {first[1]}, and are {constants}")

    def run(self, arguments: dict[str, Any]) -> None:
        core = running.core
        if core.options.portable and core.actor == 0:
            from mcore.asc import portability

            for finding in self._unportable:
                core.record(finding)
            if any(type(v) is Pointer and v.dtype is bfloat16 for v in arguments.values()):
                core.record(portability.at(self.__wrapped__.__code__, 0, "pyasc refuses bfloat16"))
        values = [
            GlobalAddress(v.argument, v.argument.start, v.dtype) if type(v) is Pointer else v
            for v in arguments.values()
        ]
        count = self._positional
        try:
            self._call(*values[:count], **dict(zip(self._names[count:], values[count:])))
        except Return:
            return

    def _first_call(self, *args: Any, **kwargs: Any) -> Any:
        self._compile()
        return self._call(*args, **kwargs)

    def _compile(self) -> None:
        """Write a function with the same parameters, which types them and calls the body."""
        function, parameters = self.__wrapped__, self._signature.parameters.values()
        bare = [p.replace(annotation=p.empty, default=p.empty) for p in parameters]
        text = _CALL.format(
            parameters=str(inspect.Signature(bare))[1:-1],
            arguments=", ".join(f"{p}={p}" if p.kind == p.KEYWORD_ONLY else p.name for p in bare),
            constants=", ".join(self.constants),
            conversions="\n".join(
                f"    if _jit_type({name}) is not _jit_int: {name} = _jit_constant({name})"
                if name in self.constants
                else f"    if _jit_type({name}) in _jit_untyped: {name} = _jit_typed({name})"
                for name in self._names
            ),
        )
        space: dict[str, Any] = {
            "_jit_body": self._body(),
            "_jit_constant": _constant,
            "_jit_int": int,
            "_jit_returned": _returned,
            "_jit_running": running,
            "_jit_self": self,
            "_jit_type": type,
            "_jit_typed": _typed,
            "_jit_untyped": _UNTYPED,
        }
        exec(compile(text, _CALL_FILE, "exec"), space)
        self._call = call = space["call"]
        call.__defaults__, call.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        call.__qualname__ = function.__qualname__

    def _body(self) -> FunctionType:
        """The same function, with the language's `range` among its built-in names."""
        function = self.__wrapped__
        code, space = rewritten(function, "".join(self.lines)), function.__globals__
        # A function takes its built-ins from its globals at the moment when it is made.
        usual = space.get("__builtins__", builtins)
        space["__builtins__"] = vars(builtins) | {"range": scalars.range}
        try:
            return FunctionType(code, space, None, None, function.__closure__)
        finally:
            space["__builtins__"] = usual


@overload
def jit(function: Callable[..., Any], /) -> JitFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """Decorate a kernel, or a function that kernels call. A launch may override the options.

    `kernel_type` says which cores run each block. By default one vector core does, or if the kernel
    can reach `adv.register_matmul` a cube core with two vector cores, or with `matmul_cube_only`
    a cube core alone.

    `auto_sync`, on by default, adds the ordering that Huawei's compiler adds on a vector core: V
    after V, and S against V, MTE2 and MTE3. `insert_sync`, on by default in a kernel that can reach
    `LocalTensorAuto`, orders everything inside a core.
    """
    return partial(JitFunction, **options) if function is None else JitFunction(function, **options)
