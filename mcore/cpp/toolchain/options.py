"""What a user says about a build, and the sources that it yields for each kind of core."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mcore.chip import Chip
from mcore.cpp.bindings.data_types import CONSTANTS, TYPES
from mcore.cpp.bindings.platform import platform_entries
from mcore.cpp.bindings.spelling import spelt
from mcore.cpp.toolchain import build
from mcore.cpp.toolchain.source import Source
from mcore.grid import AIC, AIV

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Defines = Mapping[str, Any] | Iterable[str]

BARE = "MCORE_BARE"
"""The macro under which mcore's header has only what the chip's compiler has."""

_TOOLKIT_MACROS = [
    ("ORIG_DTYPE_", "DT_FLOAT16"),
    ("FORMAT_", "FORMAT_ND"),
    ("mcore_tiling_key", "1"),
]


def paths(given: Paths) -> list[Path]:
    each = [given] if isinstance(given, str | os.PathLike) else given
    return [Path(path).expanduser().absolute() for path in each]


def directories(include: Paths) -> list[Path]:
    for directory in (found := paths(include)):
        if not directory.is_dir():
            raise FileNotFoundError(f"there is no include directory {directory}")
    return found


def define_words(defines: Defines) -> list[str]:
    """Each macro as NAME or NAME=VALUE."""
    if isinstance(defines, Mapping):
        return [name if v is None else f"{name}={spelt(v)}" for name, v in defines.items()]
    return [defines] if isinstance(defines, str) else list(defines)


def _type_macros(words: list[str]) -> list[str]:
    """The toolkit defines DTYPE_X and ORIG_DTYPE_X together, so either implies the other."""
    given = dict(word.partition("=")[::2] for word in words)
    implied = {}
    for name, value in given.items():
        for element in TYPES:
            if name.startswith("DTYPE_") and value == element.cpp:
                implied[f"ORIG_{name}"] = element.constant
            elif name.startswith("ORIG_DTYPE_") and value == element.constant and element.cpp:
                implied[name.removeprefix("ORIG_")] = element.cpp
    # With constants among the values, they must be macros too.
    needed = ["MCORE_TYPE_MACROS"] * any(value in CONSTANTS for value in given.values())
    return needed + [f"{name}={value}" for name, value in implied.items() if name not in given]


def compiler_options(chip: Chip, include: Paths, defines: Defines) -> list[str]:
    words = define_words(defines)
    return [
        f"-D__NPU_ARCH__={chip.arch}",
        f"-D__CCE_AICORE__={chip.arch.core_version}",
        f"-DMCORE_UB_BYTES={chip.ub_bytes}",
        f"-DMCORE_L1_BYTES={chip.l1_bytes - chip.arch.l1_message_bytes}",
        f"-DMCORE_L0C_BYTES={chip.l0c_bytes}",
        f"-DMCORE_REGISTER_VECTORS={chip.arch.register_vectors:d}",
        f"-DMCORE_SIMT={chip.arch.simt:d}",
        f'-DMCORE_PLATFORM="{platform_entries(chip)}"',
        *(f"-D{word}" for word in (*words, *_type_macros(words))),
        *(f"-I{directory}" for directory in directories(include)),
    ]


def _preprocessed(
    path: Path, options: list[str], after: str, rewrite: bool, unless: Sequence[str] = ()
) -> Source:
    """An #if takes 0 for a name that is no macro. That is refused where the toolkit defines it."""
    source = Source(build.preprocess(path, options, after, rewrite, unless))
    if "-DMCORE_TYPE_MACROS" not in options and not source.zeros.isdisjoint(CONSTANTS):
        return _preprocessed(path, [*options, "-DMCORE_TYPE_MACROS"], after, rewrite, unless)
    for name in sorted(source.zeros) if "-DMCORE_PROJECT" not in options else ():
        example = next((text for form, text in _TOOLKIT_MACROS if re.match(form, name)), None)
        if example:
            name = name.replace("mcore_tiling_key", "TILING_KEY_VAR")
            raise build.BuildError(
                f"{path.name} tests {name} with #if, but only the toolkit's build defines it; "
                f"give it as a macro, such as -D{name}={example}"
            )
    return source


def sources(
    path: Path, chip: Chip, options: list[str], after: str = "", rewrite: bool = True
) -> dict[str, Source]:
    """The preprocessed file for each kind of core: the same one, unless it tests which it is."""
    macros = {
        kind: [f"__DAV_{unit}__", f"__DAV_C{chip.arch.core_version}_{unit}__"]
        for kind, unit in ((AIC, "CUBE"), (AIV, "VEC"))
    }

    def built_for(kind: str) -> Source:
        defines = [f"-D{macro}" for macro in (*macros[kind], f"MCORE_CORE_TYPE={kind}")]
        return _preprocessed(path, options + defines, after, rewrite)

    # A user who defines one kind's macro asks for that kind alone, as the compiler's option does.
    given = {option[2:].partition("=")[0] for option in options}
    if len(asked := [kind for kind in macros if not given.isdisjoint(macros[kind])]) == 1:
        return dict.fromkeys(macros, built_for(asked[0]))
    by_kind = ["g_coreType", *macros[AIC], *macros[AIV]]
    source = _preprocessed(path, options, after, rewrite, unless=by_kind)
    if source.macros.isdisjoint(by_kind):
        return {AIC: source, AIV: source}
    with ThreadPoolExecutor() as pool:
        return dict(zip(macros, pool.map(built_for, macros)))


def built(
    units: Mapping[str, Sequence[Source]],
    ending: str = "",
    layouts: bool = True,
    others: Sequence[str | Path] = (),
) -> dict[str, Path]:
    """The library for each kind of core, from its sources. `ending` is added to the first one."""

    def link(sources: tuple[Source, ...]) -> Path:
        first, *rest = (source.standard() for source in sources)
        return build.link([first + ending, *rest], layouts, others)

    distinct = {tuple(each) for each in units.values()}
    with ThreadPoolExecutor() as pool:
        libraries = dict(zip(distinct, pool.map(link, distinct)))
    return {kind: libraries[tuple(each)] for kind, each in units.items()}
