"""Plain C++ that is linked beside Ascend C: it is neither rewritten nor given hooks."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mcore.cpp.toolchain import build, cache, manifests

FLAGS = [*build.LANGUAGE, *build.CODE, "-O0", "-gdwarf-4", "-g1"]


def headers(files: Mapping[str, str]) -> Path:
    """A directory with these generated files."""

    def write(work: Path) -> None:
        for name, text in files.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_bytes(os.fsencode(text))

    return cache.provide(cache.entry("include", [*files, *files.values()]), write)


def source(text: str) -> Path:
    """A file with this generated text."""
    return headers({"generated.cpp": text}) / "generated.cpp"


def _searched() -> list[str]:
    return [f"-I{build.INCLUDE}", f"-I{build.generated_headers()}"]


def compiled(
    file: Path, options: Sequence[str] = (), prepare: Callable[[], object] = lambda: None
) -> Path:
    """The file's object. `prepare` is called first, unless that is in the cache."""
    command = [*FLAGS, "-fmax-errors=5", *options, *_searched(), "-c", "-x", "c++", str(file)]

    def make(work: Path) -> list[str]:
        prepare()
        build.compiler(*command, "-MMD", "-MF", work / "rule", "-MT", "unit", "-o", work / "unit.o")
        return manifests.prerequisites(work / "rule")

    return manifests.provide("object", [*build.identity(), *command], make) / "unit.o"


def included(file: Path, options: Sequence[str]) -> list[str]:
    """The headers that a file includes. One that is missing has a bare name."""
    if not file.is_file():
        raise FileNotFoundError(f"there is no source file {file}")
    command = ["-M", "-MG", *build.LANGUAGE, *options, *_searched(), "-x", "c++", str(file)]

    def make(work: Path) -> list[str]:
        try:
            build.compiler(*command, "-MF", work / "rule", "-MT", "unit")
        except build.BuildError:  # An #error or #if may need what a missing header defines.
            if not (work / "rule").exists():
                raise
        found = manifests.prerequisites(work / "rule")
        (work / "headers").write_bytes(os.fsencode("\0".join(found)))
        return [each for each in found if os.path.isabs(each) and "/include/c++/" not in each]

    made = manifests.provide("text", [*build.identity(), *command], make)
    return os.fsdecode((made / "headers").read_bytes()).split("\0")
