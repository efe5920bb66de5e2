"""What a user says about a build, and the sources that it yields for each kind of core."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mcore.chip import Chip
from mcore.cpp.bindings.spelling import spelt
from mcore.cpp.toolchain import build
from mcore.cpp.toolchain.source import Source
from mcore.grid import AIC, AIV

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Defines = Mapping[str, Any] | Iterable[str]

_KNOWS_ITS_CORE = re.compile(rb"__DAV_\w*(?:CUBE|VEC)__|g_coreType")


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
    texts = (Path(file).read_bytes() for file in source.files if os.path.isfile(file))
    if not any(map(_KNOWS_ITS_CORE.search, texts)):
        return {AIC: source, AIV: source}
    family = f"C{chip.arch.core_version}"
    macros = {
        kind: [f"-D__DAV_{unit}__", f"-D__DAV_{family}_{unit}__"]
        for kind, unit in ((AIC, "CUBE"), (AIV, "VEC"))
    }
    return {kind: Source(build.preprocess(path, options + macros[kind], after)) for kind in macros}
