"""Finding a product in the cache without running the preprocessor.

A *manifest* lists the files that a command read when it last ran. The product is kept under the
command and those files' contents, so it is found again for as long as none of them changes.
"""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mcore.cpp.toolchain import cache


def provide(kind: str, command: Sequence[str], make: Callable[[Path], Iterable[str]]) -> Path:
    """A directory with what `make` writes. `make` runs `command`, and returns the files it read."""
    manifest = cache.entry("manifest", command)
    with suppress(OSError):
        files = os.fsdecode(manifest.read_bytes()).split("\0")
        if cache.is_whole(product := cache.entry(kind, [*command, *map(_digest, files)])):
            cache.touch(manifest)
            return product
    with tempfile.TemporaryDirectory() as scratch:
        started = time.time_ns()
        read = sorted(set(make(Path(scratch))))
        files = read + _shadowing(read, [word[2:] for word in command if word.startswith("-I")])
        digests = list(map(_digest, files))
        # Nobody knows which version the compiler saw of a file that was saved in the meantime.
        if any(started < os.stat(file).st_mtime_ns <= time.time_ns() for file in read):
            digests.append(str(started))

        def keep(work: Path) -> None:
            for made in Path(scratch).iterdir():
                (work / made.name).write_bytes(made.read_bytes())

        product = cache.provide(cache.entry(kind, [*command, *digests]), keep)
    partial = manifest.with_name(f"{manifest.name}.partial-{os.urandom(8).hex()}")
    with suppress(OSError):
        partial.write_bytes(os.fsencode("\0".join(files)))
        partial.replace(manifest)
    return product


def prerequisites(rule: Path) -> list[str]:
    """The files in a rule for make that the compiler wrote. The rule is deleted."""
    text = os.fsdecode(rule.read_bytes()).partition(": ")[2]
    rule.unlink()
    words = re.findall(r"(?:\\.|[^\s\\])+", text)
    return [re.sub(r"\\([ #:])", r"\1", word).replace("$$", "$") for word in words]


def _shadowing(read: list[str], searched: list[str]) -> list[str]:
    """Where a new header would be found in place of one that was read."""
    folders = list(dict.fromkeys([*map(os.path.dirname, read), *searched]))
    ours = str(cache.root()), str(Path(__file__).parents[1])
    names = {file[len(top) + 1 :] for file in read for top in folders if file.startswith(top + "/")}
    theirs = [folder for folder in folders if not folder.startswith(ours)]
    shadowing = set()
    for folder in theirs:
        for name in names:
            # A folder that is missing stands for everything that could be in it.
            path = folder
            for part in name.split("/"):
                if not os.path.isdir(path := f"{path}/{part}"):
                    break
            shadowing.add(path)
    return sorted(path for path in shadowing if not os.path.exists(path))


def _digest(file: str) -> str:
    try:
        with open(file, "rb") as opened:
            return f"{file}={hashlib.sha256(opened.read()).hexdigest()}"
    except OSError as error:
        return f"{file}:{error.errno}"
