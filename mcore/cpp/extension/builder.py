"""Building an extension: its glue with torch's headers, and its kernels as any Ascend C."""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from mcore.chip import Chip
from mcore.cpp.aclnn.interface import Interface
from mcore.cpp.extension import torch_headers
from mcore.cpp.extension.sources import Extension
from mcore.cpp.toolchain import build, cache, launch_stubs, objects
from mcore.cpp.toolchain.options import compiler_options, sources
from mcore.cpp.toolchain.source import Source
from mcore.grid import AIC, AIV

_OP_API, _BACKEND = (Path(__file__).with_name(name) for name in ("op_api.cpp", "backend.cpp"))
# Python's own symbols are found only when the library is loaded.
_LINK = "-Wl,-z,undefs,--wrap=dlopen,--wrap=dlsym"
_FRONT_END = re.compile(rb"\b(?:autograd|jit|nn|optim)::|namespace\s+torch::")
"""Text that needs torch's front end. A match only skips the attempt to build without it."""
_REGISTRATION = "torch::detail::TorchLibraryInit"
_Made = TypeVar("_Made")


class _Unit(NamedTuple):
    file: Path
    included: list[str]

    @property
    def has_torch(self) -> bool:
        return any(map(torch_headers.is_torchs, self.included))

    @property
    def is_ascend(self) -> bool:
        """Whether it may have kernels or launches. Otherwise it is plain C++."""
        has_api = str(build.INCLUDE / "kernel_operator.h") in self.included
        return has_api or self.file.suffix in (".asc", ".cce") or not self.has_torch

    @property
    def names_front_end(self) -> bool:
        folder = os.path.join(self.file.parent, "")
        own = [self.file, *(Path(each) for each in self.included if each.startswith(folder))]
        return self.has_torch and any(_FRONT_END.search(each.read_bytes()) for each in own)


class Built(NamedTuple):
    directories: dict[str, Path]
    """The library for each kind of core."""
    glue: list[Path]
    """The objects of the sources that are plain C++."""

    @property
    def library(self) -> str:
        """The one that torch calls."""
        return str(self.directories[AIV] / "library.so")


def backend() -> Path:
    """The shared library of backend.cpp."""
    unit = objects.compiled(_BACKEND, torch_headers.options(False), torch_headers.precompile)
    command = ["-shared", "-s", str(unit), str(build.runtime()), *torch_headers.libraries()]
    entry = cache.entry("runtime", command)
    cache.provide(entry, lambda work: build.compiler(*command, "-o", work / "backend.so"))
    return entry / "backend.so"


def built(extension: Extension, chip: Chip, interface: Callable[[], Interface]) -> Built:
    """`interface` waits for the operators to be built, which goes on meanwhile."""
    name = extension.name.rpartition(".")[2]
    defines = [*extension.defines, f"TORCH_EXTENSION_NAME={name}"]
    options = compiler_options(chip, extension.include, defines)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        headers = pool.map(lambda file: objects.included(file, options), extension.sources)
        units = list(map(_Unit, extension.sources, headers))
    if any(re.match("(aclnnop/)?aclnn_", each) for unit in units for each in unit.included):
        options += [f"-I{folder}" for folder in interface().include()]
    mixed = [unit for unit in units if unit.has_torch and unit.is_ascend]
    return _quick_first(mixed, partial(_built, units, chip, options, interface))


def _quick_first(units: Sequence[_Unit], make: Callable[[bool], _Made]) -> _Made:
    """Call `make` without torch's front end, and then with it if these units may have missed it."""
    if not any(unit.names_front_end for unit in units):
        try:
            return make(False)
        except build.BuildError:
            if not units:
                raise
    return make(True)


def _with_torch(options: Sequence[str], front_end: bool) -> list[str]:
    """The options for glue. Macros follow the precompiled header, which they could invalidate."""
    macros = (each[2:].partition("=") for each in options if each.startswith("-D"))
    text = "".join(f"#define {name} {value if has else 1}\n" for name, has, value in macros)
    others = [each for each in options if not each.startswith("-D")]
    return [*torch_headers.options(front_end), "-include", str(objects.source(text)), *others]


def _built(
    units: Sequence[_Unit],
    chip: Chip,
    options: list[str],
    interface: Callable[[], Interface],
    front_end: bool,
) -> Built:
    def ascend(unit: _Unit) -> dict[str, Source]:
        if not unit.has_torch:
            return sources(unit.file, chip, options)
        torch_headers.precompile()
        return sources(unit.file, chip, ["-fpch-preprocess", *_with_torch(options, front_end)])

    def plain(unit: _Unit) -> Path:
        def make(front_end: bool) -> Path:
            given = _with_torch(options, front_end)
            return objects.compiled(unit.file, given, torch_headers.precompile)

        return _quick_first([unit], make)

    launched = {unit.file: launch_stubs.wanted(unit.included) for unit in units}
    by_file = [ascend(unit) for unit in units if unit.is_ascend and not launched[unit.file]]
    if kernels := set().union(*launched.values()):
        options = [*options, f"-I{launch_stubs.add(kernels, by_file, options)}"]
        by_file += [ascend(unit) for unit in units if unit.is_ascend and launched[unit.file]]
    by_file = by_file or [sources(objects.source(""), chip, options)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        glue = list(pool.map(plain, [unit for unit in units if not unit.is_ascend]))
    others: list[str | Path] = [*glue, objects.compiled(_OP_API), *interface().objects(), _LINK]
    texts = [each[AIV].standard() for each in by_file]
    vector = build.link(texts, False, [*others, *torch_headers.libraries()])
    if all(each[AIC] is each[AIV] for each in by_file):
        return Built({AIC: vector, AIV: vector}, glue)
    texts = [each[AIC].standard().replace(_REGISTRATION, "mcore::Unregistered") for each in by_file]
    others = [vector / "library.so", "-Wl,-z,undefs", *torch_headers.libraries()]
    return Built({AIC: build.link(texts, False, others), AIV: vector}, glue)
