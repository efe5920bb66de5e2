"""`jit`, which makes a Python function a kernel, or a function that kernels call."""

import builtins
import inspect
from collections.abc import Callable
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any, Generic, TypeVar, overload

from mcore.asc import scalars
from mcore.asc.scalars import run_time
from mcore.asc.tensors import GlobalAddress
from mcore.core.core import running
from mcore.core.memory import Pointer
from mcore.grid import KernelType
from mcore.runtime.device import current_device
from mcore.runtime.kernel import Call

__all__ = ["ConstExpr", "jit"]

T_co = TypeVar("T_co", covariant=True)

_OPTIONS = {"kernel_type", "auto_sync", "insert_sync", "matmul_cube_only"}
_COMPILER_OPTIONS = {
    "always_compile",
    "auto_sync_log",
    "bisheng_options",
    "capture_exceptions",
    "debug",
    "ir_multithreading",
    "opt_level",
    "print_ir_before_all",
    "run_passes",
    "strip_loc",
    "verify_sync",
}
"""Options of pyasc's compiler that change nothing here."""


class ConstExpr(Generic[T_co]):
    """Marks a parameter or a value as known when compiling, so that it stays a Python value."""

    def __init__(self, value: "T_co | ConstExpr[T_co]") -> None:
        self.value: T_co = ConstExpr.unwrap(value)

    @staticmethod
    def unwrap(obj: Any) -> Any:
        return obj.value if isinstance(obj, ConstExpr) else obj


def _argument(value: Any) -> Any:
    if type(value) is Pointer:
        return GlobalAddress(value.argument, value.argument.start, value.dtype)
    return value.value if type(value) is ConstExpr else run_time(value)


class JitFunction:
    """`function[blocks](...)` launches it on the current device. Inside a kernel, call it plainly.

    Its numeric arguments, results and `range` counters are typed scalars, except for parameters
    annotated `ConstExpr`.
    """

    __wrapped__: FunctionType
    __name__: str

    def __init__(self, function: Any, **options: Any) -> None:
        if unknown := options.keys() - _OPTIONS - _COMPILER_OPTIONS:
            raise TypeError(f"unknown jit option {min(unknown)}")
        update_wrapper(self, function, updated=())
        self.options = options
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        if clash := parameters.keys() & (_OPTIONS | _COMPILER_OPTIONS):
            raise TypeError(f"parameter {min(clash)} of {self.__name__} has the name of an option")
        self._names = list(parameters)
        self._converters = {
            name: ConstExpr.unwrap if "ConstExpr" in str(parameter.annotation) else _argument
            for name, parameter in parameters.items()
        }
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters.values()):
            raise TypeError(f"{self.__name__} must name each of its parameters")
        self._body: FunctionType | None = None

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"

    def __depends_on__(self) -> tuple[object, ...]:
        return (self.__wrapped__,)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else partial(self, instance)

    def __getitem__(self, launch: int | tuple[int, Any]) -> Callable[..., None]:
        blocks = launch[0] if isinstance(launch, tuple) else launch

        def start(*args: Any, **kwargs: Any) -> None:
            current_device().launch(self, blocks, *args, **kwargs)

        return start

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        given = {k: kwargs.pop(k) for k in kwargs.keys() & (_OPTIONS | _COMPILER_OPTIONS)}
        options = self.options | given
        return Call(
            self,
            self._named(args, kwargs),
            KernelType(options.get("kernel_type") or KernelType.AIV_ONLY),
            auto_sync=options.get("auto_sync") in (None, True),
            in_order=bool(options.get("insert_sync")),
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

    def run(self, arguments: dict[str, Any]) -> Any:
        converters = self._converters
        body = self._body or self._compile()
        return body(**{name: converters[name](value) for name, value in arguments.items()})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not running.active:
            raise RuntimeError(f"launch a kernel with its blocks, as in {self.__name__}[8](...)")
        if kwargs or len(args) != len(self._names):
            result = self.run(self._named(args, kwargs))
        else:
            body = self._body or self._compile()
            result = body(*[convert(a) for convert, a in zip(self._converters.values(), args)])
        if result is None:
            return None
        return tuple(map(run_time, result)) if type(result) is tuple else run_time(result)

    def _compile(self) -> FunctionType:
        """The same function, with the language's `range` among its built-in names."""
        function: Any = self.__wrapped__
        space = function.__globals__
        # A function takes its built-ins from its globals at the moment when it is made.
        usual = space.get("__builtins__", builtins)
        space["__builtins__"] = vars(builtins) | {"range": scalars.range}
        try:
            self._body = FunctionType(function.__code__, space, None, None, function.__closure__)
        finally:
            space["__builtins__"] = usual
        return self._body


@overload
def jit(function: Callable[..., Any], /) -> JitFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """Decorate a kernel, or a function that kernels call. A launch may override the options.

    `kernel_type` says which cores run each block. `auto_sync`, on by default, adds the ordering
    that Huawei's compiler adds on a vector core: V after V, and S against V, MTE2 and MTE3.
    """
    return partial(JitFunction, **options) if function is None else JitFunction(function, **options)
