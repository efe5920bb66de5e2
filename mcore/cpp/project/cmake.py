"""The little that a project says only in its CMakeLists.txt files.

The commands are read, not run: variables are expanded, and every branch of an `if` counts.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|#.*')
_COMMAND = re.compile(r'(\w+)\s*\(((?:"(?:\\.|[^"\\])*"|\([^()]*\)|[^()"])*)\)')
_ARGUMENT = re.compile(r'"((?:\\.|[^"\\])*)"|([^\s"]+)')
_KEYWORD = re.compile("(?!TRUE$|FALSE$|ON$|OFF$)[A-Z][A-Z_]+")


class Command:
    def __init__(self, name: str, arguments: list[str]) -> None:
        self.name, self.arguments = name, arguments

    def after(self, *keywords: str) -> list[str]:
        """The arguments between one of these keywords and the next keyword."""
        values, wanted = [], False
        for argument in self.arguments:
            if _KEYWORD.fullmatch(argument):
                wanted = argument in keywords
            elif wanted:
                values.append(argument)
        return values


def commands(folders: Iterable[Path], root: Path) -> Iterator[Command]:
    """The commands of these folders' files. `root` is the top of the repository."""
    variables = dict.fromkeys(["CMAKE_SOURCE_DIR", "PROJECT_SOURCE_DIR"], str(root))
    for folder in folders:
        if not (file := folder / "CMakeLists.txt").is_file():
            continue
        variables["CMAKE_CURRENT_SOURCE_DIR"] = variables["CMAKE_CURRENT_LIST_DIR"] = str(folder)
        text = _COMMENT.sub(r"\1", file.read_text("utf-8-sig", "replace"))
        for name, listed in _COMMAND.findall(text):
            listed = re.sub(r"\$\{(\w+)\}", lambda use: variables.get(use[1], use[0]), listed)
            words = [quoted or bare for quoted, bare in _ARGUMENT.findall(listed)]
            arguments = [item for word in words for item in word.split(";")]
            if name.lower() == "set" and arguments:
                end = arguments.index("CACHE") if "CACHE" in arguments else None
                variables[arguments[0]] = ";".join(arguments[1:end])
            yield Command(name.lower(), arguments)
