"""Running the compiler and its tools."""

import functools
import json
import os
import pickle
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from mcore.cpp.toolchain import cache, protocol_headers
from mcore.cpp.toolchain.cann_headers import refusal, stand_ins
from mcore.cpp.toolchain.syntax import collapsed

INCLUDE = Path(__file__).parents[1] / "include"
_RUNTIME_SOURCE = INCLUDE.with_name("runtime.cpp")

_LANGUAGE = ["-std=gnu++17", "-w", "-fpermissive", "-Wno-narrowing"]
_CODE = [
    *("-pipe", "-fPIC", "-fno-omit-frame-pointer"),
    *("-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off"),
]
# With DWARF 5, addr2line names the wrong file for the first function of a unit.
_KERNEL = [
    *("-O0", "-g", "-gdwarf-4", "-fno-builtin-printf", "-fmax-errors=5"),
    *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"),
]
# With a section for each function, every call leaves a relocation, which the linker then keeps.
_GRAPH = ["-fno-gnu-unique", "-ffunction-sections", "-fdata-sections", "-Wl,--emit-relocs"]
_RUNTIME = ["-O2", "-fno-optimize-sibling-calls", "-shared", "-Wl,-Bsymbolic"]
_LINK = ["-shared", "-Wl,-Bsymbolic,-z,defs,-z,now,--wrap=exit,--wrap=__assert_fail,--wrap=printf"]


class BuildError(Exception):
    """C++ source could not be built. `output` has the compiler's own messages."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message, output)
        self.output = output

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.output}".rstrip()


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


def _command() -> list[str]:
    return shlex.split(os.environ.get("MCORE_CXX", "")) or ["g++"]


def _compiler(*arguments: str | Path, text: str = "") -> str:
    return _tool([*_command(), *arguments], text)


def _generated_headers() -> Path:
    """A directory with the C++ side of protocol.py, and the stand-ins for CANN's headers."""
    files = protocol_headers.headers() | stand_ins()

    def write(work: Path) -> None:
        for name, text in files.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text(text)

    return cache.provide(cache.entry("include", [*files, *files.values()]), write)


@functools.cache
def _runtime_entry() -> Path:
    """The runtime's place in the cache. A process has one, whose variables its libraries share."""
    texts = _RUNTIME_SOURCE.read_text(), (INCLUDE / "mcore/bridge.h").read_text()
    flags = [*_command(), *_LANGUAGE, *_CODE, *_RUNTIME]
    generated = protocol_headers.headers().values()
    return cache.entry("runtime", [*texts, *generated, *flags, os.uname().machine])


def runtime() -> Path:
    """The shared library of runtime.cpp."""

    def make(work: Path) -> None:
        flags = [*_LANGUAGE, *_CODE, *_RUNTIME, f"-I{INCLUDE}", f"-I{_generated_headers()}"]
        _compiler(*flags, _RUNTIME_SOURCE, "-o", work / "runtime.so")

    return cache.provide(_runtime_entry(), make) / "runtime.so"


def preprocess(source: Path, options: Sequence[str], after: str = "") -> str:
    """`source` with its headers, which include ours whether it asks or not, and then `after`.

    Lines of #define and #undef name the macros that the preprocessor expanded or tested.
    """
    if not source.is_file():
        raise FileNotFoundError(f"there is no source file {source}")
    ours = ["-I", str(INCLUDE), "-I", str(_generated_headers())]
    first = ["-include", str(INCLUDE / "kernel_operator.h"), "-include", str(source.absolute())]
    return _compiler("-E", "-dU", *_LANGUAGE, *options, *ours, *first, "-x", "c++", "-", text=after)


def link(units: Sequence[str]) -> Path:
    """A directory with library.so, made from preprocessed sources, and what is known of it.

    That is lines.json, and its `Kernels` in kernels.pickle.
    """
    flags = [*_LANGUAGE, *_CODE, *_GRAPH]

    def library(target: Path, compiling: list[str], linking: list[str]) -> Path:
        def compiled(unit: str, target: Path) -> None:
            _compiler(
                "-c", *flags, *compiling, "-x", "c++-cpp-output", "-", "-o", target, text=unit
            )

        objects = [target.with_name(f"{index}.o") for index in range(len(units))]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1) as pool:
            support, compiling_all = pool.submit(runtime), pool.map(compiled, units, objects)
            import_module("mcore.cpp.toolchain.inspection")  # Slow, and needed only by a build.
            list(compiling_all)
        _compiler(*_GRAPH, *linking, *objects, support.result(), "-o", target)
        for each in objects:
            each.unlink()
        return target

    def make(work: Path) -> None:
        built = library(work / "library.so", _KERNEL, _LINK)
        from mcore.cpp.toolchain.inspection import inspect

        with ThreadPoolExecutor() as pool:
            lines = pool.submit(_lines, built)
            kernels = inspect(built, lambda: library(work / "optimised.so", ["-O1"], ["-shared"]))
        (work / "optimised.so").unlink(missing_ok=True)
        (work / "lines.json").write_text(json.dumps(lines.result()))
        (work / "kernels.pickle").write_bytes(pickle.dumps(kernels))

    inputs = [*units, *_command(), _own_source(), str(_runtime_entry())]
    return cache.provide(cache.entry("library", inputs), make)


@functools.cache
def _own_source() -> str:
    """This package's code, which chooses the options and writes the files beside a library."""
    return "".join(path.read_text() for path in sorted(Path(__file__).parent.glob("*.py")))


def _lines(library: Path) -> list[tuple[int, tuple[str, int, str] | None]]:
    """Each address at which the source line changes, and the line if it is the user's."""
    table = _tool(["readelf", "--wide", "--debug-dump=decodedline", library])
    starts = sorted({int(found, 16) for found in re.findall(r" (0x[0-9a-f]+)\b", table)})
    answers = _tool(["addr2line", "-fC", "-e", library], "\n".join(map(hex, starts))).split("\n")
    rows: list[tuple[int, tuple[str, int, str] | None]] = []
    for start, function, place in zip(starts, answers[::2], answers[1::2]):
        found = re.fullmatch(r"(/.*):(\d+)( \(.*\))?", place)
        frame = None
        if found and _is_users(found[1]) and "mcore::Launched" not in function:
            frame = os.path.normpath(found[1]), int(found[2]), _bare(function)
        if not rows or rows[-1][1] != frame:
            rows.append((start, frame))
    return rows


def _is_users(file: str) -> bool:
    """Generated text has a name in angle brackets."""
    return not (file.startswith((str(INCLUDE), "/usr/include/")) or file.endswith(">"))


@functools.cache
def _bare(function: str) -> str:
    """A demangled name without its result, template arguments and parameters."""
    return collapsed(function, "<(").removesuffix(" const").rpartition(" ")[2]
