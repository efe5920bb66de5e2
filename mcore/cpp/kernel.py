"""`load`, which makes a kernel of a C++ function."""

import functools
import operator
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mcore.chip import Chip
from mcore.core.core import running
from mcore.cpp.bindings.spelling import spelt
from mcore.cpp.bridge.arguments import CallArguments, Struct
from mcore.cpp.bridge.library import instruction_lines, library, tables
from mcore.cpp.bridge.server import Call, run_on_core
from mcore.cpp.bridge.source_lines import SourceLines
from mcore.cpp.toolchain import build
from mcore.cpp.toolchain.kernels import Uses, joined
from mcore.cpp.toolchain.layout import Layout
from mcore.cpp.toolchain.options import (
    BARE,
    Defines,
    Paths,
    built,
    compiler_options,
    define_words,
    paths,
    sources,
)
from mcore.findings import Fault
from mcore.grid import AIC, AIV, KernelType
from mcore.runtime.current import current_device
from mcore.runtime.gm.arguments import Arguments
from mcore.runtime.kernel import BoundKernel, defined

_ENTRY = """
extern "C" int mcore_call(char* packed) { return ::mcore::invoke(mcore_entry_name %s, packed), 0; }
extern "C" void mcore_tiling() { ::mcore::describe<%s>(); }
"""
_CALL = "(call)"


class CppKernel:
    """`kernel[blocks](...)` launches it on the current device.

    Pointers take numpy or torch arrays, lists of them, or None. Structs, and the pointer that a
    tiling macro reads, take their fields by name. A launch may override `tiling_key`,
    `kernel_type` and `auto_sync`.
    """

    def __init__(
        self,
        name: str,
        directories: dict[str, Path],
        chip: Chip,
        for_key: Callable[[int], "CppKernel"],
        **options: Any,
    ) -> None:
        """`directories` has the build for each kind of core."""
        self._for_key = functools.cache(for_key)
        self.__name__ = name
        libraries = {kind: library(directory) for kind, directory in directories.items()}
        self._lines = SourceLines(directories.values())
        self._libraries, self._chip, self._options = libraries, chip, options
        self._tables = tables(libraries)
        self._bodies = {kind: each.address("mcore_call") for kind, each in libraries.items()}
        cube, vector = (libraries[kind].entry(self._bodies[kind]) for kind in (AIC, AIV))
        self.entry = joined(cube, vector)
        """What the compiler says of the kernel: its parameters, and its type for a tiling key."""
        self._layouts = {parameter.name: parameter for parameter in self.entry.parameters}
        named = libraries[AIV].entry(libraries[AIV].address("mcore_tiling")).structs
        self._tilings = [self._struct(each) for each in named or vector.structs]
        self._tilings += [self._struct(each, AIC) for each in cube.structs if not named]
        """The structs that the kernel reads with a tiling macro, and their default values."""
        defined[self] = None

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(self._layouts)})>"

    @property
    def kernel_type(self) -> KernelType:
        options = self._options
        return KernelType(options["kernel_type"] or self.entry.kernel_type(options["tiling_key"]))

    def __depends_on__(self) -> tuple[object, ...]:
        return ()

    def prepare(self) -> list[object]:
        return []

    def __getitem__(self, blocks: int) -> Callable[..., None]:
        def start(*args: Any, **kwargs: Any) -> None:
            current_device(self._chip).launch(self, blocks, *args, **kwargs)

        return start

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> BoundKernel:
        overridden = (kwargs.keys() & self._options.keys()) - self._layouts.keys()
        options = self._options | {name: kwargs.pop(name) for name in overridden}
        if (key := operator.index(options["tiling_key"])) != self._options["tiling_key"]:
            return self._for_key(key).bind(
                args, kwargs | {name: options[name] for name in overridden}
            )
        given = dict(zip(self._layouts, args)) | kwargs
        if len(args) + len(kwargs) != len(self._layouts) or given.keys() != self._layouts.keys():
            got = ", ".join([f"{len(args)} by position", *kwargs])
            raise TypeError(f"{self!r} takes each of these arguments once, and got {got}")
        collected = CallArguments()
        for name, parameter in self._layouts.items():
            if parameter.kind == "pointer":
                pointees = [self._struct(each) for each in parameter.fields]
                collected.add_pointer(name, given[name], pointees or self._tilings)
            else:
                collected.add_value(parameter.pack(given[name], name, self._struct(parameter)[1]))
        kernel_type = KernelType(options["kernel_type"] or self.entry.kernel_type(key))

        collected.arrays |= self._tables

        def placed(arguments: Arguments) -> None:
            arguments.values[_CALL] = *collected.packed(arguments), key

        self._lines.install()
        auto_sync = bool(options["auto_sync"])
        signature = None if Uses.OUTSIDE in self.entry.uses else collected.signature
        lines = functools.partial(instruction_lines, self._libraries, self._bodies)
        return BoundKernel(
            self,
            collected.arrays,
            kernel_type,
            auto_sync,
            placed=placed,
            signature=signature,
            lines=lines,
        )

    def _struct(self, layout: Layout, kind: str = AIV) -> Struct:
        return layout, self._libraries[kind].initial(layout)

    def run(self, arguments: dict[str, Any]) -> None:
        core = running.core
        if core.arch != self._chip.arch:
            message = f"{self.__name__} was built for {self._chip.name}, not {core.chip.name}"
            raise Fault("parameter", message, help=f"load it with chip={core.chip.name!r}")
        self._lines.install()
        run_on_core(self._libraries[core.kind], Call(self._bodies[core.kind], *arguments[_CALL]))


def load(
    path: str | os.PathLike[str],
    entry: str | None = None,
    *,
    template: Sequence[Any] = (),
    include: Paths = (),
    defines: Defines = (),
    chip: str | Chip | None = None,
    kernel_type: KernelType | None = None,
    tiling: str | None = None,
    tiling_key: int = 0,
    auto_sync: bool = True,
    bare: bool = False,
) -> CppKernel:
    """Build the `__global__` function `entry` of an Ascend C file, by default its only one.

    `template` has its template arguments, and `defines` macros like `{"DTYPE_X": np.float16}`.
    The chip is by default the current device's, and the kernel type what the source says or
    implies. `tiling` names the tiling struct, if the source does not. With `bare`, mcore gives
    only the compiler's built-ins, and `include` leads to the source's own `kernel_operator.h`.
    """
    (file,), target = paths(path), current_device().chip if chip is None else Chip.of(chip)
    include, defines = paths(include), [*define_words(defines), *[BARE] * bare]
    key = f"-DTILING_KEY_VAR={operator.index(tiling_key)}UL"
    options = [key, *compiler_options(target, include, defines)]
    if tiling:
        options.append(f"-DMCORE_TILING={tiling}")
    # After the user's file, the preprocessor expands any macros among the template arguments.
    words = [template] if isinstance(template, str) or not np.iterable(template) else template
    arguments = f"<{', '.join(map(spelt, words))}>" if len(words) else ""
    by_kind = sources(file, target, options, _ENTRY % (arguments, tiling or "void"))
    entry = _chosen(by_kind[AIV].kernels, entry, file.name)
    for source in set(by_kind.values()):
        source.replace("mcore_entry_name", f" ::{entry.removeprefix('::')}")
    try:
        directories = built({kind: [source] for kind, source in by_kind.items()})
    except build.BuildError as error:
        if set(re.findall(r"(?m)^(.*?):\d+:\d+: error", error.output)) != {"<stdin>"}:
            raise
        advice = "give its template arguments as template=, and names with their namespaces"
        raise build.BuildError(f"{entry} cannot be called; {advice}", error.output) from None
    return CppKernel(
        entry,
        directories,
        target,
        lambda key: load(
            file,
            entry,
            template=words,
            include=include,
            defines=defines,
            chip=target,
            kernel_type=kernel_type,
            tiling=tiling,
            tiling_key=key,
            auto_sync=auto_sync,
        ),
        kernel_type=kernel_type,
        tiling_key=tiling_key,
        auto_sync=auto_sync,
    )


def _chosen(kernels: list[str], name: str | None, file: str) -> str:
    """The kernel of that name, which may include its namespaces, or else the only one."""
    if not kernels:
        raise ValueError(f"{file} has no __global__ function")
    if name is None and len(kernels) == 1:
        return kernels[0]
    if name is not None and name.rpartition("::")[2] in kernels:
        return name
    lack = "several kernels, so name one" if name is None else f"no kernel {name}"
    raise ValueError(f"{file} has {lack}; its __global__ functions are {', '.join(kernels)}")
