"""What an extension is built from: files, directories, or a `setup.py`."""

import os
import runpy
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any, NamedTuple

from mcore.cpp.toolchain.options import paths

SUFFIXES = ".asc", ".cpp", ".cc", ".cxx", ".cce"
_NOT_GLUE = "build", "build_out", "test", "tests"


class Extension(NamedTuple):
    name: str
    """`TORCH_EXTENSION_NAME`, which may follow the names of packages."""
    sources: Sequence[Path]
    """Glue and kernels alike."""
    include: Sequence[Path] = ()
    defines: Sequence[str] = ()


def named(words: Iterable[str]) -> tuple[list[Extension], list[Path]]:
    """From the words `[NAME=]PATH`: extensions, and the `setup.py` files that list more.

    The paths of one name, or of none, make one extension.
    """
    groups: dict[str, list[Path]] = {}
    found, scripts = [], []
    for word in words:
        name, path = split(word)
        if path.is_dir() and (path / "setup.py").is_file() and not name:
            path /= "setup.py"
        if path.suffix == ".py":
            os.stat(path)
            scripts.append(path)
        else:
            groups.setdefault(name, []).append(path)
    for name, given in groups.items():
        sources = list(dict.fromkeys(source for path in given for source in _sources(path)))
        folders = (path if path.is_dir() else path.parent for path in given)
        found.append(Extension(name or "extension", sources, list(dict.fromkeys(folders))))
    return found, scripts


def split(word: str) -> tuple[str, Path]:
    name, _, rest = word.partition("=")
    is_named = rest and all(map(str.isidentifier, name.split("."))) and not os.path.exists(word)
    return (name, paths(rest)[0]) if is_named else ("", paths(word)[0])


def _sources(path: Path) -> list[Path]:
    if not path.is_dir():
        os.stat(path)
        return [path]
    if not (found := list(_walk(path))):
        raise ValueError(f"{path} has no sources of an extension, in {' '.join(SUFFIXES)}")
    return found


def _walk(top: Path) -> Iterator[Path]:
    """An operator project's own sources are left out. A direct launch may have such folders too."""
    for folder, inner, files in os.walk(top):
        skipped = _NOT_GLUE + ("op_host", "op_kernel") * _defines_operator(Path(folder))
        inner[:] = sorted(name for name in inner if name not in skipped and name[0] != ".")
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(SUFFIXES))


def _defines_operator(folder: Path) -> bool:
    sources = (file for file in (folder / "op_host").rglob("*") if file.suffix in SUFFIXES)
    return any(b"OP_ADD" in file.read_bytes() for file in sources)


def of_setup(script: Path) -> list[Extension]:
    """Run a `setup.py` for the extensions that it lists, and have it build nothing."""
    from unittest.mock import patch

    import setuptools

    with (
        chdir(script.parent),
        patch.object(setuptools, "setup") as setup,
        patch.object(sys, "argv", [script.name, "build"]),
    ):
        runpy.run_path(str(script), run_name="__main__")
        listed = [
            each for call in setup.call_args_list for each in call.kwargs.get("ext_modules", ())
        ]
        found = [
            described(each.name, each.sources, each.include_dirs, _flags(each))
            for each in listed
            if each.sources
        ]
    if not found:
        raise ValueError(f"{script} lists no sources of an extension; give them with --extension")
    return found


def _flags(extension: Any) -> list[str]:
    flags = extension.extra_compile_args
    flags = flags.get("cxx", []) if isinstance(flags, dict) else flags
    macros = (name if v is None else f"{name}={v}" for name, v in extension.define_macros)
    return [*flags, *(f"-D{macro}" for macro in macros)]


def described(name: str, sources: Any, include: Any, flags: Iterable[str]) -> Extension:
    """From what torch's own builders take. Folders that are missing belong to the toolkit."""
    flags = list(flags)
    folders = paths([*include, *(flag[2:] for flag in flags if flag.startswith("-I"))])
    defines = [flag[2:] for flag in flags if flag.startswith("-D")]
    return Extension(name, paths(sources), [each for each in folders if each.is_dir()], defines)
