"""`load`, which makes a kernel of a C++ function."""

import ctypes
import operator
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcore.chip import Chip
from mcore.core.core import running
from mcore.core.memory import Pointer
from mcore.cpp.bindings.spelling import spelt
from mcore.cpp.bridge import layout
from mcore.cpp.bridge.library import Library, library
from mcore.cpp.bridge.server import run_on_core, start_of
from mcore.cpp.toolchain import build
from mcore.cpp.toolchain.options import Defines, Paths, compiler_options, paths, sources
from mcore.cpp.toolchain.source import Entry, Source
from mcore.findings import Fault
from mcore.grid import AIV, KernelType
from mcore.runtime.arguments import as_numpy
from mcore.runtime.device import current_device
from mcore.runtime.kernel import BoundKernel, defined

_MARK = "mcore_template_arguments"
_KEY = "(tiling key)"
_ADDRESS = ctypes.sizeof(ctypes.c_void_p)


class CppKernel:
    """`kernel[blocks](...)` launches it on the current device.

    Pointers take numpy or torch arrays, or None. Structs, and the pointer that a tiling macro
    reads, take their fields by name. A launch may override `tiling_key`, `kernel_type` and
    `auto_sync`.
    """

    def __init__(
        self, name: str, entry: Entry, libraries: dict[str, Library], chip: Chip, **options: Any
    ) -> None:
        self.__name__ = name
        self._entry, self._libraries, self._chip, self._options = entry, libraries, chip, options
        self._bodies = {kind: each.address("mcore_call") for kind, each in libraries.items()}
        layouts = layout.parameters(libraries[AIV].address("mcore_describe"))
        self._layouts = dict(zip(entry.parameters, layouts, strict=True))
        defined[self] = None

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}({', '.join(self._layouts)})>"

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
        given = dict(zip(self._layouts, args)) | kwargs
        if len(args) + len(kwargs) != len(self._layouts) or given.keys() != self._layouts.keys():
            got = ", ".join([f"{len(args)} by position", *kwargs])
            raise TypeError(f"{self!r} takes each of these arguments once, and got {got}")
        arguments = {name: self._argument(name, given[name]) for name in self._layouts}
        arguments[_KEY] = key = operator.index(options["tiling_key"])
        kernel_type = KernelType(options["kernel_type"] or self._entry.kernel_type(key))
        return BoundKernel(self, arguments, kernel_type, bool(options["auto_sync"]))

    def _argument(self, name: str, value: Any) -> Any:
        """An array for a pointer, and bytes for the rest."""
        parameter = self._layouts[name]
        if parameter.kind != "pointer":
            return parameter.pack(value, name)
        if value is None:
            return bytes(_ADDRESS)
        if as_numpy(value):
            return value
        if not isinstance(value, bytes):
            if not parameter.fields:
                raise TypeError(
                    f"{name} takes an array, not {type(value).__name__}; if it points to a tiling "
                    "struct, give load the struct's name as tiling="
                )
            value = parameter.fields[0].pack(value, name)
        return np.frombuffer(value, np.uint8)

    def run(self, arguments: dict[str, Any]) -> None:
        core, key = running.core, arguments.pop(_KEY)
        if core.arch != self._chip.arch:
            message = f"{self.__name__} was built for {self._chip.name}, not {core.chip.name}"
            raise Fault("parameter", message, help=f"load it with chip={core.chip.name!r}")
        origin, ranges, packed = start_of(core.gm), [], b""
        for value in arguments.values():
            if type(value) is Pointer:
                ranges.append(value.argument)
                value = (origin + value.argument.start).to_bytes(_ADDRESS, "little")
            packed += value
        code, body = self._libraries[core.kind], self._bodies[core.kind]
        run_on_core(code, body, packed, key, ranges, freed={})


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
) -> CppKernel:
    """Build the `__global__` function `entry` of an Ascend C file, by default its only one.

    `template` has its template arguments, and `defines` macros like `{"DTYPE_X": np.float16}`.
    The chip is by default the current device's, and the kernel type what the source says or
    implies. `tiling` names the tiling struct, if the source does not.
    """
    (file,), target = paths(path), current_device().chip if chip is None else Chip.of(chip)
    options = compiler_options(target, include, defines)
    if tiling:
        options.append(f"-DMCORE_TILING={tiling}")
    # After the user's file, the preprocessor expands any macros among the template arguments.
    words = [template] if isinstance(template, str) or not np.iterable(template) else template
    by_kind = sources(file, target, options, f"{_MARK} {', '.join(map(spelt, words))}\n")
    entry, found = _chosen(by_kind[AIV].entries, entry, file.name)
    try:
        libraries = {
            source: library(build.link([_with_entry(source, entry, found, tiling)]))
            for source in set(by_kind.values())
        }
    except build.BuildError as error:
        if set(re.findall(r"(?m)^(.*?):\d+:\d+: error", error.output)) != {"<stdin>"}:
            raise
        advice = "give its template arguments as template=, and names with their namespaces"
        raise build.BuildError(f"{entry} cannot be called; {advice}", error.output) from None
    return CppKernel(
        entry,
        found,
        {kind: libraries[source] for kind, source in by_kind.items()},
        target,
        kernel_type=kernel_type,
        tiling_key=tiling_key,
        auto_sync=auto_sync,
    )


def _chosen(entries: dict[str, Entry], name: str | None, file: str) -> tuple[str, Entry]:
    """The kernel of that name, which may include its namespaces, or else the only one."""
    if not entries:
        raise ValueError(f"{file} has no __global__ function")
    if name is None and len(entries) == 1:
        (name,) = entries
    if name is not None and (found := entries.get(name.rpartition("::")[2])):
        return name, found
    lack = "several kernels, so name one" if name is None else f"no kernel {name}"
    raise ValueError(f"{file} has {lack}; its __global__ functions are {', '.join(entries)}")


def _with_entry(source: Source, name: str, entry: Entry, tiling: str | None) -> str:
    """The source, and functions that describe its entry's parameters and call it."""
    text, _, arguments = source.standard().rpartition(_MARK)
    arguments = re.sub(r"(?m)^#.*", "", arguments).strip()
    function = f"{name}<{arguments}>" if arguments else name
    structs = source.tiling_types()
    if tiling:
        tiled = (structs.keys() & entry.parameters) or entry.parameters[-1:]
        structs = dict.fromkeys(tiled, tiling)
    pointees = ", ".join(structs.get(parameter, "void") for parameter in entry.parameters)
    visits = "".join(
        f'\n  visit("{field}", [](auto& s) -> decltype(&s.{field}) {{ return &s.{field}; }});'
        for field in source.field_names(entry.declaration, pointees)
    )
    return f"""{text}
struct McoreFields {{ template <class Visit> static void each(Visit visit) {{{visits} }} }};
extern "C" void mcore_describe(::mcore::Visitor out) {{
  ::mcore::describe<McoreFields>(out, ::mcore::Types<{pointees}>{{}}, {function});
}}
extern "C" int mcore_call(const char* packed) {{ return ::mcore::invoke({function}, packed), 0; }}
"""
