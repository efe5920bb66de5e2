"""`jit`, which makes a Python function a kernel, or a function that kernels call."""

import inspect
import linecache
import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from importlib import import_module
from itertools import chain
from operator import attrgetter
from types import FunctionType, MethodType
from typing import Any, overload

from mcore.asc.frontend.calls import typing_call
from mcore.core.core import running
from mcore.core.memory import Pointer
from mcore.findings import Finding
from mcore.grid import KernelType
from mcore.operands.tensors import GlobalAddress
from mcore.runtime.current import current_device
from mcore.runtime.freshness.snapshot import Snapshot
from mcore.runtime.gm.arguments import Arguments
from mcore.runtime.kernel import BoundKernel, Signature, defined

__all__ = ["jit"]

_OPTIONS = {
    *("kernel_type", "auto_sync", "insert_sync", "matmul_cube_only"),
    # The rest steer pyasc's compiler, and change nothing here.
    *("always_compile", "auto_sync_log", "bisheng_options", "capture_exceptions", "debug"),
    *("ir_multithreading", "opt_level", "print_ir_before_all", "run_passes", "strip_loc"),
    *("verify_sync", "core_num", "stream"),
}
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Return(BaseException):
    """Ends a core's run of the kernel, for a call that in C++ is a macro with a `return`."""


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
        self._constants = [n for n, p in parameters.items() if "ConstExpr" in str(p.annotation)]
        # The file may be edited before the first launch.
        linecache.checkcache(function.__code__.co_filename)
        self._lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
        self._reach: Snapshot | None = None
        self._reviewed: list[Finding] | None = None
        self._calling: frozenset[tuple[str, int]] | None = None
        self._may_register = False
        """Whether the kernel can reach `register_matmul`. If not, it needs no rehearsal."""
        self._call: Callable[..., Any] = self._first_call
        self._own = {*vars(self), "_own"}
        """The attributes so far. Any other is the user's, and a kernel may read it."""
        defined[self] = None

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"

    def __depends_on__(self) -> tuple[object, ...]:
        if len(vars(self)) == len(self._own):
            return (self.__wrapped__,)
        added = [item for item in vars(self).items() if item[0] not in self._own]
        return self.__wrapped__, *chain.from_iterable(added)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    # A property spares each call a frame.
    __call__: Any = property(attrgetter("_call"))

    def __getitem__(self, launch: int | tuple[int, Any]) -> Callable[..., None]:
        blocks = launch[0] if isinstance(launch, tuple) else launch

        def start(*args: Any, **kwargs: Any) -> None:
            if "timeout" in self._names:  # `Device.launch` would take that keyword for its own.
                options = self._pop_options(kwargs)
                args, kwargs = tuple(self._named(args, kwargs).values()), options
            current_device().launch(self, blocks, *args, **kwargs)

        return start

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> BoundKernel:
        if self.__wrapped__.__code__.co_flags & _SUSPENDS:
            raise TypeError(f"{self.__name__} has yield or async, so a launch would not run it")
        options = self.options | self._pop_options(kwargs)
        self._refresh()
        kernel_type, insert_sync = options.get("kernel_type"), options.get("insert_sync")
        cube_only = bool(options.get("matmul_cube_only"))
        with_matmul = None
        if kernel_type is None:
            kernel_type = KernelType.AIV_ONLY
            if self._may_register:
                with_matmul = KernelType.AIC_ONLY if cube_only else KernelType.MIX_AIC_1_2
        return BoundKernel(
            self,
            self._named(args, kwargs),
            KernelType(kernel_type),
            auto_sync=options.get("auto_sync") in (None, True),
            in_order=None if insert_sync is None else bool(insert_sync),
            cube_only=cube_only,
            with_matmul=with_matmul,
            signature=_signature,
            lines=self._instruction_lines,
        )

    def _pop_options(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        return {k: kwargs.pop(k) for k in (kwargs.keys() & _OPTIONS).difference(self._names)}

    def _instruction_lines(self) -> frozenset[tuple[str, int]]:
        from mcore.asc.frontend.instruction_lines import instruction_lines

        if self._calling is None:
            self._calling = instruction_lines(self._reach.functions if self._reach else ())
        return self._calling

    def _named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not kwargs and len(args) == len(self._names):
            return dict(zip(self._names, args))
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}") from None
        bound.apply_defaults()
        return bound.arguments

    def prepare(self) -> list[object]:
        self._refresh()
        return [
            each for each in self.__wrapped__.__annotations__.values() if isinstance(each, type)
        ]

    def _refresh(self) -> None:
        """Find what the kernel can reach, and compile it once here rather than in every core."""
        if self._reach and self._reach.holds():
            return
        reach = Snapshot(self)
        if "adv" in reach.names and "mcore.asc.adv" not in sys.modules:
            import_module("mcore.asc.adv")
            reach = Snapshot(self)
        self._reach, self._reviewed, self._calling = reach, None, None
        found = reach.objects.values()
        named = {each.__name__ for each in found if isinstance(each, FunctionType | type)}
        self._may_register = "register_matmul" in reach.names | named
        for each in found:
            if isinstance(each, JitFunction):
                each._compile()

    def _unportable(self, arguments: dict[str, Any]) -> list[Finding]:
        from mcore.asc.frontend import portability

        if self._reviewed is None:
            self._reviewed = [
                finding
                for each in Snapshot(self).objects.values()
                if isinstance(each, JitFunction)
                for finding in portability.of_code(each.__wrapped__, each._lines, each._constants)
            ]
        return self._reviewed + portability.of_arguments(self.__wrapped__, arguments)

    def run(self, arguments: dict[str, Any]) -> None:
        core = running.core
        if core.options.portable and core.actor == 0:
            for finding in self._unportable(arguments):
                core.record(finding)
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
        source = "".join(self._lines)
        self._call = typing_call(self.__wrapped__, self._signature, self._constants, source)


def _signature(arguments: Arguments) -> Signature:
    constants = {name: v for name, v in arguments.values.items() if type(v) is not Pointer}
    return Signature(constants, [argument.start for argument in arguments.ranges])


@overload
def jit(function: Callable[..., Any], /) -> JitFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """Decorate a kernel, or a function that kernels call. A launch may override the options.

    `kernel_type` says which cores run each block. By default one vector core does, or if the kernel
    calls `adv.register_matmul` a cube core with two vector cores, or with `matmul_cube_only`
    a cube core alone.

    `auto_sync`, on by default, adds the ordering that Huawei's compiler adds on a vector core: V
    after V, and S against V, MTE2 and MTE3. `insert_sync`, on by default in a launch that makes a
    `LocalTensorAuto`, orders everything inside a core.
    """
    return partial(JitFunction, **options) if function is None else JitFunction(function, **options)
