"""What a user says about a build, and the sources that it yields for each kind of core."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mcore.chip import Chip
from mcore.cpp.bindings.spelling import spelt
from mcore.cpp.toolchain import build
from mcore.cpp.toolchain.source import Source
from mcore.grid import AIC, AIV

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Defines = Mapping[str, Any] | Iterable[str]


def paths(given: Paths) -> list[Path]:
    each = [given] if isinstance(given, str | os.PathLike) else given
    return [Path(path).expanduser().absolute() for path in each]


def compiler_options(chip: Chip, include: Paths, defines: Defines) -> list[str]:
    if isinstance(defines, Mapping):
        defines = [name if v is None else f"{name}={spelt(v)}" for name, v in defines.items()]
    for directory in (directories := paths(include)):
        if not directory.is_dir():
            raise FileNotFoundError(f"there is no include directory {directory}")
    return [
        f"-D__NPU_ARCH__={chip.arch}",
        f"-D__CCE_AICORE__={chip.arch.core_version}",
        f"-DMCORE_UB_BYTES={chip.ub_bytes}",
        f"-DMCORE_REGISTER_VECTORS={chip.arch.register_vectors:d}",
        *(f"-D{define}" for define in ([defines] if isinstance(defines, str) else defines)),
        *(f"-I{directory}" for directory in directories),
    ]


def sources(path: Path, chip: Chip, options: list[str], after: str = "") -> dict[str, Source]:
    """The preprocessed file for each kind of core: the same one, unless it tests which it is."""
    source = Source(build.preprocess(path, options, after))
    macros = {
        kind: [f"__DAV_{unit}__", f"__DAV_C{chip.arch.core_version}_{unit}__"]
        for kind, unit in ((AIC, "CUBE"), (AIV, "VEC"))
    }
    if source.macros.isdisjoint(["g_coreType", *macros[AIC], *macros[AIV]]):
        return {AIC: source, AIV: source}

    def built_for(kind: str) -> Source:
        defines = [f"-D{macro}" for macro in (*macros[kind], f"MCORE_CORE_TYPE={kind}")]
        return Source(build.preprocess(path, options + defines, after))

    with ThreadPoolExecutor() as pool:
        return dict(zip(macros, pool.map(built_for, macros)))


def built(units: Mapping[str, Sequence[Source]], ending: str = "") -> dict[str, Path]:
    """The library for each kind of core, from its sources. `ending` is added to the first one."""

    def link(sources: tuple[Source, ...]) -> Path:
        first, *others = (source.standard() for source in sources)
        return build.link([first + ending, *others])

    distinct = {tuple(each) for each in units.values()}
    with ThreadPoolExecutor() as pool:
        libraries = dict(zip(distinct, pool.map(link, distinct)))
    return {kind: libraries[tuple(each)] for kind, each in units.items()}
