"""Running the compiler, and keeping what it makes under the hash of what went in."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from mcore.cpp.cann_headers import refusal, stand_ins
from mcore.cpp.declarations import header

INCLUDE = Path(__file__).with_name("include")

_LANGUAGE = ["-std=gnu++17", "-w", "-fpermissive", "-Wno-narrowing"]
_CODE = [
    *("-fPIC", "-fno-omit-frame-pointer", "-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off"),
]
# With DWARF 5, addr2line names the wrong file for the first function of a unit.
_KERNEL = [
    *("-O0", "-g1", "-gdwarf-4", "-fno-gnu-unique", "-fno-builtin-printf", "-fmax-errors=5"),
    *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"),
]
_LINK = ["-shared", "-Wl,-Bsymbolic,-z,defs,-z,now,--wrap=exit,--wrap=__assert_fail,--wrap=printf"]


class BuildError(Exception):
    """C++ source could not be built. `output` has the compiler's own messages."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message, output)
        self.output = output

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.output}".rstrip()


def _cache() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("MCORE_CACHE") or Path(home, "mcore")).absolute()


def _tool(command: Sequence[str | Path], text: str = "") -> str:
    if not shutil.which(command[0]):
        raise BuildError(
            f"C++ kernels need {command[0]}, which is not installed; install g++ 12 or later "
            "(on Debian and Ubuntu: apt install g++), or name it in MCORE_CXX"
        )
    done = subprocess.run(
        command, input=text, capture_output=True, encoding="utf-8", errors="surrogateescape"
    )
    if done.returncode:
        said = done.stderr.encode(errors="surrogateescape").decode(errors="replace")
        raise BuildError(f"the C++ source does not build{refusal(said)}", said)
    return done.stdout


def _compiler(*arguments: str | Path, text: str = "") -> str:
    return _tool([os.environ.get("MCORE_CXX") or "g++", *arguments], text)


def _cached(kind: str, inputs: Iterable[str], make: Callable[[Path], object]) -> Path:
    """The directory that `make` fills. It appears whole or not at all, whoever else is building."""
    digest = hashlib.sha256("\0".join(inputs).encode(errors="surrogateescape")).hexdigest()
    done = _cache() / f"{kind}-{digest[:24]}"
    if not done.exists():
        try:
            done.parent.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(dir=done.parent, prefix="partial-")
        except OSError as error:
            raise BuildError(f"cannot use the build cache ({error}); set MCORE_CACHE") from None
        with scratch:
            (work := Path(scratch.name, "work")).mkdir()
            make(work)
            with suppress(OSError):  # Another process was quicker.
                work.rename(done)
    return done


def _generated() -> Path:
    files = {"mcore/api.h": header(), **stand_ins()}

    def write(work: Path) -> None:
        for name, text in files.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text(text)

    return _cached("include", [*files, *files.values()], write)


@cache
def runtime() -> Path:
    """The shared library of runtime.cpp. A process uses only one."""
    source = INCLUDE.with_name("runtime.cpp")
    flags = [*_LANGUAGE, *_CODE, "-O2", "-fno-optimize-sibling-calls", "-shared", "-Wl,-Bsymbolic"]
    inputs = [source.read_text(), (INCLUDE / "mcore/bridge.h").read_text(), os.uname().machine]

    def make(work: Path) -> None:
        _compiler(*flags, "-I", INCLUDE, source, "-o", work / "runtime.so")

    return _cached("runtime", inputs + flags, make) / "runtime.so"


def preprocess(source: Path, options: Sequence[str], after: str = "") -> str:
    """`source` with its headers, which include ours whether it asks or not, and then `after`."""
    if not source.is_file():
        raise FileNotFoundError(f"there is no source file {source}")
    ours = ["-I", str(INCLUDE), "-I", str(_generated())]
    first = ["-include", str(INCLUDE / "kernel_operator.h"), "-include", str(source.absolute())]
    return _compiler("-E", *_LANGUAGE, *options, *ours, *first, "-x", "c++", "-", text=after)


def link(units: Sequence[str]) -> Path:
    """A directory with library.so, made from preprocessed sources, and its lines.json."""
    flags, support = [*_LANGUAGE, *_CODE, *_KERNEL], runtime()

    def make(work: Path) -> None:
        objects = [work / f"{index}.o" for index in range(len(units))]
        for unit, target in zip(units, objects):
            _compiler("-c", *flags, "-x", "c++-cpp-output", "-", "-o", target, text=unit)
        _compiler(*_LINK, *objects, support, "-o", work / "library.so")
        (work / "lines.json").write_text(json.dumps(_lines(work / "library.so")))
        for target in objects:
            target.unlink()

    return _cached("library", [*units, *flags, *_LINK, str(support)], make)


def _lines(library: Path) -> list[tuple[int, tuple[str, int, str] | None]]:
    """Each address at which the source line changes, and the line if it is the user's."""
    table = _tool(["readelf", "--wide", "--debug-dump=decodedline", library])
    starts = sorted({int(found, 16) for found in re.findall(r" (0x[0-9a-f]+)\b", table)})
    answers = _tool(["addr2line", "-fC", "-e", library], "\n".join(map(hex, starts))).split("\n")
    rows: list[tuple[int, tuple[str, int, str] | None]] = []
    for start, function, place in zip(starts, answers[::2], answers[1::2]):
        found = re.fullmatch(r"(/.*):(\d+)( \(.*\))?", place)
        ours = not found or found[1].startswith((str(INCLUDE), str(_cache()), "/usr/include/"))
        frame = None
        if found and not (ours or found[1].endswith(">") or "mcore::Launched" in function):
            frame = os.path.normpath(found[1]), int(found[2]), _bare(function)
        if not rows or rows[-1][1] != frame:
            rows.append((start, frame))
    return rows


@cache
def _bare(function: str) -> str:
    """A demangled name without its result, template arguments and parameters."""
    count = 1
    while count:
        function, count = re.subn(r"<[^<>]*>|\([^()]*\)", "", function)
    return function.removesuffix(" const").rpartition(" ")[2]
