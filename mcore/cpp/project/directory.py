"""An operator's directory and the repository around it: which files build, and with what."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from mcore.arch import A2, A5
from mcore.chip import Chip, chips_named
from mcore.cpp.bindings.platform import family
from mcore.cpp.project import cmake
from mcore.cpp.toolchain import cache

_SOURCES = ".cpp", ".cc", ".cxx"
_NOT_HOST = re.compile(r"op_api|tests?|config|stub|fusion_pass|build(_out)?|\..*")
_NOT_HOST_FILE = re.compile(r"aclnn_.*|(.*_)?fallback(_.*)?|.*_plugin")
_GENERATIONS = {A2: {"arch22", "arch32", "ascend910b"}, A5: {"arch35", "ascend950", "ascend910_95"}}
_GENERATION = re.compile(r"arch\d\d(?![^\W_])|(?<=/)ascend\d\w*(?=/)")
_HOST_INCLUDES = (
    "",
    "common/inc",
    "common/inc/op_host",
    "common/include",
    "utils/inc",
    "common",
    "common/inc/op_api",
)
_KERNEL_INCLUDES = "common/inc", "common/include", "common/include/kernel", "common"
_INSTALLED_AS = {"inc": "common/inc/op_kernel"}
_MAX_DEPTH = 4
"""How far an operator may lie below the top of its repository."""


class KernelOptions(NamedTuple):
    folder: str
    """Where the kernel's file is, from op_kernel."""
    source: str | None
    auto_sync: bool
    defines: list[str]
    include: list[Path]


def names_chip(unit: str, chip: Chip) -> bool:
    """Whether a compute unit, such as "ascend910b", is this chip's family."""
    try:
        return family(chips_named(unit)[0]) == family(chip)
    except ValueError:
        return False


def for_another_generation(file: Path, top: Path, chip: Chip) -> bool:
    """Whether the file's path below `top` names a generation of chip, and not this one."""
    return not _generations(file, top) <= _GENERATIONS[chip.arch]


def _generations(file: Path, top: Path) -> set[str]:
    """The names such as "arch35" in the file's path below `top`."""
    return set(_GENERATION.findall(f"/{file.relative_to(top)}"))


def plain(name: str) -> str:
    """A name without case or underscores, so that `MaxPool3DGrad` equals `max_pool3d_grad`."""
    return name.replace("_", "").lower()


class Directory:
    def __init__(self, path: Path, neighbours: dict[str, Path] | None = None) -> None:
        """`neighbours` spares the search of a repository that has been searched already."""
        if neighbours:
            self.neighbours = neighbours
        self.path = path = path.resolve()
        self.host, self.kernel = path / "op_host", path / "op_kernel"
        upward = [path, *path.parents][: _MAX_DEPTH + 1]
        inside = len(list(takewhile(lambda folder: not (folder / ".git").exists(), upward)))
        tops = [n for n, at in enumerate(upward[: inside + 1]) if (at / "CMakeLists.txt").is_file()]
        self._upward = upward[: max(tops, default=0) + 1]
        self.root = self._upward[-1]
        """The top of the repository, or else the operator's own directory."""
        self._commands = list(cmake.commands([path, self.host, self.kernel], self.root))

    def _listed(self, keyword: str) -> list[str]:
        return [value for command in self._commands for value in command.after(keyword)]

    @property
    def aclnn_type(self) -> str:
        """Which aclnn interface is generated: "aclnn", "aclnn_inner" or "aclnn_exclude"."""
        return next(iter(self._listed("ACLNNTYPE")), "aclnn")

    @cached_property
    def neighbours(self) -> dict[str, Path]:
        """The repository's directories with host or kernel code. The nearest of a name wins."""
        found: dict[str, Path] = {}
        seen: set[str] = set()

        def search(folder: str, depth: int) -> None:
            with suppress(OSError):
                inner = sorted(e.name for e in os.scandir(folder) if e.is_dir())
                if "op_kernel" in inner or "op_host" in inner:
                    found.setdefault(os.path.basename(folder), Path(folder))
                elif depth and folder not in seen:
                    seen.add(folder)
                    for name in inner:
                        if not _NOT_HOST.fullmatch(name):
                            search(f"{folder}/{name}", depth - 1)

        search(str(self.path), 0)
        for height, folder in enumerate(self._upward[1:] or [self.path.parent], 1):
            search(str(folder), max(height, 2) if self.root != self.path else 1)
        return found

    # The host

    def host_sources(self, chip: Chip) -> list[Path]:
        ours = _GENERATIONS[chip.arch]
        for command in self._commands:
            pairs = zip(command.after("COMPUTE_UNIT"), command.after("TILING_DIR"))
            ours = ours | {folder for unit, folder in pairs if names_chip(unit, chip)}
        return [file for file in _sources(self.host) if _generations(file, self.host) <= ours]

    def inference_sources(self) -> list[Path]:
        """The sources for graph mode that may hold the inference of shapes and types."""
        return [file for file in _sources(self.path / "op_graph") if "infer" in file.stem]

    def is_left_over(self, source: Path) -> bool:
        """A repository builds `*_proto.cpp` only if told to, so such a file may be broken."""
        named = any(source.name in word for each in self._commands for word in each.arguments)
        return source.stem.endswith("_proto") and self.root != self.path and not named

    @cached_property
    def dependencies(self) -> list["Directory"]:
        """The directories that its CMake files name, and those that theirs name."""
        found = {self.path: self}
        for directory in (order := [self]):
            for name in _dependencies(directory._commands):
                path = self.neighbours.get(name.rpartition("/")[2])
                if path and path not in found:
                    order.append(found.setdefault(path, Directory(path, self.neighbours)))
        return order[1:]

    def borrowed_sources(self, chip: Chip, any_chip: bool) -> dict[Path, "Directory"]:
        """Host code that the repository would link with this operator's, and whose it is."""
        # A file that only has another generation in its name is built for every chip.
        own = [file for file in _sources(self.host) if any_chip or file.parent == self.host]
        own += [file for folder in self._above("common/src") for file in _sources(folder)]
        theirs = {file: other for other in self.dependencies for file in other.host_sources(chip)}
        return theirs | dict.fromkeys(own, self)

    def stray_tilings(self, operator: str, chip: Chip) -> dict[Path, "Directory"]:
        """The sources that may register the operator's tiling, in the nearest neighbour with any.

        This reads the host code of the whole repository, so it is the last resort.
        """
        registration = re.compile(rf"IMPL_OP\w*\(\s*{operator}\s*\)".encode())
        for path in self.neighbours.values() if self.root != self.path else ():
            found = [f for f in _sources(path / "op_host") if registration.search(f.read_bytes())]
            if found and path != self.path:
                owner = Directory(path, self.neighbours)
                if usable := [file for file in owner.host_sources(chip) if file in found]:
                    return dict.fromkeys(usable, owner)
        return {}

    def _above(self, *names: str) -> list[Path]:
        """The folders of these names in the directories above the operator, nearest first."""
        folders = (above / name for above in self._upward[1:] for name in names)
        return [folder for folder in folders if folder.is_dir()]

    def host_includes(self) -> list[Path]:
        declared = [
            Path(word)
            for command in self._commands
            if command.name in ("target_include_directories", "include_directories")
            for word in command.arguments
            if os.path.isabs(word) and os.path.isdir(word)
        ]
        borrowed = [other.host for other in self.dependencies]
        return list(dict.fromkeys([self.host, *declared, *self._above(*_HOST_INCLUDES), *borrowed]))

    # The kernel

    def kernel_options(self, operator: str, chip: Chip) -> KernelOptions:
        folder, source, auto_sync, options = "", None, True, list[str]()
        for entry in self._configured():
            units = entry.get("compute_units")
            if entry.get("name") == operator and _applies_to(units, chip):
                auto_sync = _for_chip(entry.get("auto_sync"), chip) is not False
                options += _for_chip(entry.get("compile_options"), chip) or []
        for command in self._commands:
            given = command.arguments
            if not _applies_to(command.after("COMPUTE_UNIT", "COMPUTE_UNITS"), chip):
                continue
            if command.name == "add_kernel_sources":
                source = next(iter(command.after("KERNEL_SRC")), source)
                auto_sync &= "false" not in map(str.lower, command.after("AUTO_SYNC"))
            elif command.name == "npu_op_kernel_sources":
                if operator in command.after("OP_TYPE") or not command.after("OP_TYPE"):
                    folder = next(iter(command.after("KERNEL_DIR")), folder)
                    source = next(iter(command.after("KERNEL_FILE")), source)
            elif command.name in ("add_ops_compile_options", "npu_op_kernel_options"):
                named = command.after("OP_NAME") or given[command.name.startswith("npu") :][:1]
                if named and plain(named[0]) not in ("all", "options", plain(operator)):
                    continue
            else:
                continue
            options += command.after("OPTIONS")
        words = [word for option in options for word in option.split()]
        for word in words:
            if word.startswith("--cce-auto-sync"):
                auto_sync = not word.endswith("=off")
        defines = [word[2:] for word in words if word.startswith("-D") and "$" not in word]
        include = [Path(word[2:]) for word in words if word[:2] == "-I" and os.path.isdir(word[2:])]
        return KernelOptions(folder, source, auto_sync, defines, include)

    def _configured(self) -> list[dict[str, Any]]:
        for folder in self._above("scripts/kernel/binary_config"):
            if (file := folder / "ascendc_config.json").is_file():
                try:
                    return list(json.loads(file.read_bytes()))
                except ValueError as error:
                    raise ValueError(f"{file} is not JSON: {error}") from None
        return []

    def kernel_source(self, within: str, names: list[str], chip: Chip) -> Path | None:
        """The first of these files that a folder has, or that its folder for the chip has."""
        top = Path(os.path.normpath(self.kernel / within))
        folders = [top, *(top / each for each in sorted(_GENERATIONS[chip.arch]))]
        for name in (name.removesuffix(".cpp") for name in names):
            for folder in folders:
                for file in sorted((folder / name).parent.glob("*.cpp")):
                    if plain(file.stem) == plain(Path(name).name):
                        return file
        return None

    def kernel_includes(self) -> list[Path]:
        """Once installed, every operator's op_kernel lies beside the others, under its name.

        A folder of links has that layout, and folders inside it stand for the kernel's own place.
        """
        links = {name: folder / "op_kernel" for name, folder in self.neighbours.items()}
        links |= {name: at for name, path in _INSTALLED_AS.items() for at in self._above(path)}

        inner = ["-/" * depth for depth in range(1, 5)]

        def make(work: Path) -> None:
            (work / inner[-1]).mkdir(parents=True)
            for name, target in links.items():
                (work / name).symlink_to(target)

        installed = cache.provide(
            cache.entry("include", [*inner, *links, *map(str, links.values())]), make
        )
        places = [*(installed / each for each in inner), installed]
        return [self.kernel, *places, *self._above(*_KERNEL_INCLUDES)]


def _dependencies(commands: list[cmake.Command]) -> list[str]:
    names = [name for command in commands for name in command.after("DEPENDENCIES")]
    for command in commands:
        if command.name == "set" and command.arguments[0].endswith("_depends"):
            names += takewhile("CACHE".__ne__, command.arguments[1:])
    return names


def _sources(top: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(top):
        inner[:] = sorted(name for name in inner if not _NOT_HOST.fullmatch(name))
        for file in map(Path, sorted(files)):
            hidden = file.name.startswith(".")
            if file.suffix in _SOURCES and not hidden and not _NOT_HOST_FILE.fullmatch(file.stem):
                yield folder / file


def _applies_to(units: list[str] | None, chip: Chip) -> bool:
    """A setting that lists no compute units is for all."""
    return not units or any(names_chip(unit, chip) for unit in units)


def _for_chip(setting: object, chip: Chip) -> Any:
    """A setting is given once, or for each compute unit."""
    if isinstance(setting, dict):
        return next((value for unit, value in setting.items() if names_chip(unit, chip)), None)
    return setting
