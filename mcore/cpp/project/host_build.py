"""Building an operator's host code into a program, whose `main` is main.cpp."""

import json
import os
import re
import threading
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mcore.cpp.toolchain import build, cache, manifests
from mcore.cpp.toolchain.build import INCLUDE, BuildError

_FLAGS = [
    *("-std=gnu++17", "-w", "-fpermissive", "-Wno-narrowing", "-fmax-errors=5", "-DMCORE_HOST"),
    *("-pipe", "-O0", "-fno-pie", "-fno-strict-aliasing"),
    *("-gdwarf-4", "-g1"),  # In the other order, -gdwarf-4 raises the level to 2.
]
# The CMake files of the ops repositories give these to the logging macros of all host code.
_FLAGS += ['-DOPS_UTILS_LOG_SUB_MOD_NAME="OP_TILING"', '-DOPS_UTILS_LOG_PACKAGE_TYPE=""']
_OURS = [Path(__file__).with_name(name) for name in ("main.cpp", "toolkit.cpp")]

UNDEFINED_AT, UNDEFINED_BYTES = 0x10000, 0x100
"""Each symbol that nothing defines gets addresses of its own, where no memory is mapped."""


class Unit(NamedTuple):
    source: Path
    object: Path


class HostProgram(NamedTuple):
    path: Path
    undefined: list[str]
    """The symbols that no unit defines. A tiling may name another chip's function."""


class _Toolkit:
    """The precompiled header, and the objects that every project needs."""

    def __init__(self) -> None:
        self.folders = str(INCLUDE), str(build.generated_headers())
        self.include = [f"-I{folder}" for folder in self.folders]
        texts = [file.read_text() for file in (*sorted(INCLUDE.glob("mcore/host/*")), *_OURS)]
        self.path = cache.entry("toolkit", [*texts, *_FLAGS, *self.include, *build.identity()])
        self._lock, self._provided = threading.Lock(), False

    def provide(self) -> None:
        """Build or check the cache's entry. A check is slow, so only a compilation asks for it."""
        with self._lock:
            self._provided = self._provided or bool(cache.provide(self.path, self._make))

    def _make(self, work: Path) -> None:
        flags = [*_FLAGS, *self.include]
        (header := work / "toolkit.h").write_text('#include "mcore/host/toolkit.h"\n')
        build.compiler(*flags, "-x", "c++-header", header)
        commands = [
            (*flags, "-include", header, "-c", source, "-o", work / f"{source.stem}.o")
            for source in _OURS
        ]
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda command: build.compiler(*command), commands))


class HostBuilder:
    def __init__(self, options: Sequence[str], shared: Collection[Path] = ()) -> None:
        """`shared` are sources that other operators may be built with too, such as a library's."""
        self._toolkit = _Toolkit()
        self._options, self._shared = options, shared

    def compile(
        self, sources: Mapping[Path, Sequence[Path]]
    ) -> tuple[list[Unit], dict[Path, BuildError]]:
        """Build each source with its include directories. Gives the units and the errors."""
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            results = dict(zip(sources, pool.map(self._compiled, sources, sources.values())))
        units = [Unit(source, made) for source, made in results.items() if isinstance(made, Path)]
        return units, {source: e for source, e in results.items() if isinstance(e, BuildError)}

    def _compiled(self, source: Path, include: Sequence[Path]) -> Path | BuildError:
        """A shared source has one object for all operators whose directories do not affect it."""
        with suppress(BuildError):
            if source in self._shared:
                made = self._provided(source, [])
                names = json.loads((made / "toolkit_headers.json").read_text())
                if not any((folder / name).exists() for folder in include for name in names):
                    return made / "unit.o"
        try:
            return self._provided(source, include) / "unit.o"
        except BuildError as error:
            return error

    def _provided(self, source: Path, include: Sequence[Path]) -> Path:
        """A directory with the object, and the names of the toolkit's headers that it includes."""
        command = [*_FLAGS, *self._options, *(f"-I{folder}" for folder in include)]
        command += *self._toolkit.include, "-include", str(self._toolkit.path / "toolkit.h")
        command += "-c", str(source)

        def make(work: Path) -> list[str]:
            self._toolkit.provide()
            rule = ["-MMD", "-MF", work / "rule", "-MT", "unit"]
            build.compiler(*command, *map(str, rule), "-o", work / "unit.o")
            read, tops = manifests.prerequisites(work / "rule"), self._toolkit.folders
            names = [os.path.relpath(f, top) for f in read for top in tops if f.startswith(top)]
            (work / "toolkit_headers.json").write_text(json.dumps(names))
            return read

        return manifests.provide("object", command, make)

    def link(self, own: Sequence[Unit], borrowed: Sequence[Unit] = ()) -> HostProgram:
        """Where borrowed units define a symbol again, the first definition counts."""
        objects = [str(self._toolkit.path / f"{source.stem}.o") for source in _OURS]
        objects += [str(unit.object) for unit in (*own, *borrowed)]
        command = ["-no-pie", "-Wl,--no-demangle" + ",-z,muldefs" * bool(borrowed), *objects]

        def make(work: Path) -> None:
            self._toolkit.provide()
            run, undefined = partial(build.compiler, *command, "-o", work / "host"), []
            try:
                run()
            except BuildError as error:
                undefined = sorted(set(re.findall(r"undefined reference to .(\w+)'", error.output)))
                if not undefined:
                    raise
                run(
                    *(
                        f"-Wl,--defsym={symbol}={UNDEFINED_AT + UNDEFINED_BYTES * index:#x}"
                        for index, symbol in enumerate(undefined)
                    )
                )
                undefined = build.tool(["c++filt"], "\n".join(undefined)).splitlines()
            (work / "undefined.json").write_text(json.dumps(undefined))

        made = cache.provide(cache.entry("host", command), make)
        return HostProgram(made / "host", json.loads((made / "undefined.json").read_text()))
