"""Which headers are a library's: those in a folder that is given with -I and holds no source.

Findings lead with the author's own line, and fold a library's frames. Each preprocessed text
carries pragmas that name its source and folders, since a build may have several.
"""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path


def pragma(kind: str, path: str | Path) -> str:
    """`kind` is "source" or "include"."""
    return f"\n#pragma mcore {kind} {json.dumps(os.path.abspath(path))}"


def pragmas(source: Path, options: Iterable[str]) -> str:
    folders = (pragma("include", word[2:]) for word in options if word.startswith("-I"))
    return pragma("source", source) + "".join(folders)


def folders(units: Iterable[str]) -> tuple[str, ...]:
    """The libraries of a build, each with a last slash."""
    named: dict[str, set[str]] = {"source": set(), "include": set()}
    for unit in units:
        for kind, path in re.findall(r'\n#pragma mcore (source|include) (".*")', unit):
            named[kind].add(os.path.join(json.loads(path), ""))
    return tuple(
        folder
        for folder in sorted(named["include"])
        if not any(source.startswith(folder) for source in named["source"])
    )
