"""Where an operator project is, and the options with which it is built and judged."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from launcher.options import Parser, converter
from mcore.chip import Chip

if TYPE_CHECKING:
    from mcore.testing.projects.project import Project

_LISTS = {"tables": "--table", "include": "-I", "defines": "-D", "sources": "--source"}


class Source(NamedTuple):
    path: str
    name: str | None = None
    """Which operator, if the directory defines several."""
    chip: Chip | None = None
    reference: str | None = None
    tables: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()

    def open(self) -> "Project":
        """The project with its reference."""
        from mcore.cpp.project.host import SeveralOperators

        try:
            project = self.build()
        except SeveralOperators as error:
            names = ", ".join(error.names)
            raise ValueError(f"{self.path} defines {names}; choose one as DIR:NAME") from None
        project.load_reference(self.reference_file(project.names))
        return project

    def build(self) -> "Project":
        """The project without a reference yet."""
        from mcore.cpp import load_operator
        from mcore.testing.projects.project import Project

        op = load_operator(
            self.path, self.chip, self.include, self.sources, name=self.name, defines=self.defines
        )
        return Project(op, [Path(table).expanduser() for table in self.tables], not self.name)

    def reference_file(self, names: Sequence[str]) -> Path | None:
        """A directory of references has a file for each operator, under one of its names."""
        if self.reference is None:
            return None
        if not (path := Path(self.reference).expanduser().absolute()).is_dir():
            return path

        def key(name: str) -> str:
            return name.replace("_", "").lower().removesuffix("custom")

        found = [file for file in sorted(path.rglob("*.py")) if key(file.stem) in map(key, names)]
        if found[1:]:
            raise ValueError(f"both {found[0]} and {found[1]} are named for {names[0]}")
        return found[0] if found else None

    def words(self) -> list[str]:
        """The options that give this again."""
        words = ["--op", self.path + f":{self.name}" * bool(self.name)]
        words += ["--chip", self.chip.name] if self.chip else []
        words += ["--reference", self.reference] if self.reference else []
        for field, option in _LISTS.items():
            words += [word for value in getattr(self, field) for word in (option, value)]
        return words


def _split(spec: str) -> tuple[str, str | None]:
    path, colon, name = spec.rpartition(":")
    return (path, name) if colon and not os.path.exists(os.path.expanduser(spec)) else (spec, None)


def is_project(spec: str) -> bool:
    path = Path(_split(spec)[0]).expanduser()
    return bool(spec) and any((path / folder).is_dir() for folder in ("op_host", "op_kernel"))


def add_options(parser: Parser) -> None:
    add = parser.add_argument_group("operator projects").add_argument
    add("--reference", type=converter(_existing), metavar="PATH", help="in place of its golden.py")
    for field, metavar, purpose in (
        ("tables", "PATH", "more case tables, whose rows name their operator"),
        ("include", "DIR", "look for headers"),
        ("defines", "NAME[=VALUE]", "a macro"),
        ("sources", "FILE", "more host code"),
    ):
        kind = str if field == "defines" else converter(_existing)
        add(
            _LISTS[field],
            dest=field,
            action="append",
            default=[],
            type=kind,
            metavar=metavar,
            help=purpose,
        )


def _existing(path: str) -> str:
    if not os.path.exists(os.path.expanduser(path)):
        raise ValueError(f"there is no {path!r}")
    return path


def of(spec: str, args: argparse.Namespace) -> Source:
    lists = (tuple(getattr(args, field)) for field in _LISTS)
    return Source(*_split(spec), args.chip, args.reference, *lists)


def read(spec: str, argv: Sequence[str]) -> Source:
    """These options are read first, since the project's definition decides on the others."""
    parser = Parser(add_help=False)
    parser.add_argument("--chip", type=converter(Chip.of))
    add_options(parser)
    return of(spec, parser.parse_known_args(argv)[0])
