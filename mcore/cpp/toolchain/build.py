"""Running the compiler and its tools."""

import functools
import hashlib
import json
import os
import pickle
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from mcore.cpp.bindings import data_types, registers, simt
from mcore.cpp.toolchain import (
    cache,
    diagnostics,
    lacks,
    libraries,
    line_table,
    manifests,
    protocol_headers,
    subscripts,
)
from mcore.cpp.toolchain.cann_headers import stand_ins
from mcore.cpp.toolchain.inspection import inspect
from mcore.cpp.toolchain.syntax import macro_lines
from mcore.isa.reg import lanes
from mcore.numerics import small_floats
from mcore.runtime.system import limits

INCLUDE = Path(__file__).parents[1] / "include"
_NATIVE = INCLUDE.with_name("native")
_VECTOR_UNIT = _NATIVE / "vector_unit"
_RUNTIME_FILES = sorted(
    file for end in ("*.cpp", "*.h") for file in _NATIVE.rglob(end) if file.parent != _VECTOR_UNIT
)
_RUNTIME_SOURCES = [file for file in _RUNTIME_FILES if file.suffix == ".cpp"]

LANGUAGE = ["-std=gnu++20", "-fno-char8_t", "-w", "-fpermissive", "-Wno-narrowing"]
_QUIET = [
    f"-Wno-{name}"
    for name in ("attributes", "deprecated", "deprecated-declarations", "volatile", "write-strings")
]
"""Ascend C is built without -w, for the sake of one warning. These are the common other ones."""
CODE = [
    *("-pipe", "-fPIC", "-fno-omit-frame-pointer"),
    *("-fno-strict-aliasing", "-fwrapv", "-ffp-contract=off"),
]
_NEVER_EXPANDED = """
    bcopy bzero memcmp memcpy memmove mempcpy memset printf snprintf sprintf stpcpy strcat strcpy
    strncat strncpy frexpf modff remquof sincosf
"""
"""C functions whose calls must reach the runtime. The compiler would put stores in their place."""
# With DWARF 5, addr2line names the wrong file for the first function of a unit.
_KERNEL = [
    *("-O0", "-gdwarf-4", "-fmax-errors=5"),
    *(f"-fno-builtin-{name}" for name in _NEVER_EXPANDED.split()),
    # A struct that is passed or returned by value gets no hook, unless a constructor copies it.
    "-fno-elide-constructors",
    *(
        "-fsanitize=thread,bounds-strict,integer-divide-by-zero",
        "--param=tsan-instrument-func-entry-exit=0",
    ),
    "--param=tsan-distinguish-volatile=1",
]
_LOCKSTEP = ["-fsanitize-coverage=trace-pc"]
# With a section for each function, every call leaves a relocation, which the linker then keeps.
_GRAPH = ["-fno-gnu-unique", "-ffunction-sections", "-fdata-sections", "-Wl,--emit-relocs"]
_RUNTIME = ["-O2", "-fno-optimize-sibling-calls", "-shared", "-Wl,-Bsymbolic"]
_LANES = ["-march=native", "-fvect-cost-model=dynamic", "-fno-math-errno", "-fno-trapping-math"]
_LINK = ["-shared", "-Wl,-Bsymbolic,-z,defs,-z,now"]
_AT_A_LIMIT = {
    "-f": "File size limit|File too large",
    "-v": "memory exhausted|out of memory|Cannot allocate memory|failed to map segment",
    "cgroup": "Killed signal",
}
"""What the compiler's programs say when each limit stops them."""
_checked_headers = set[Path]()


class BuildError(Exception):
    """C++ source could not be built. `output` has the compiler's own messages."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message, output)
        self.output = output

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.output}".rstrip()


class Unsupported(BuildError):
    """The source may well be right, but it needs something that mcore lacks.

    `names` has each name or header that is missing, and the feature that it belongs to.
    """

    def __init__(self, names: Mapping[str, str], output: str = "") -> None:
        self.names = dict(names)
        features = {what: [n for n in names if names[n] == what] for what in names.values()}
        listed = (f"{', '.join(each)} ({what})" for what, each in features.items())
        super().__init__(f"mcore lacks {' and '.join(listed)}", output)

    def __reduce__(self) -> tuple[object, ...]:
        return Unsupported, (self.names, self.output)


def tool(command: Sequence[str | Path], text: str = "") -> str:
    return _run(command, text).stdout


def _run(command: Sequence[str | Path], text: str) -> subprocess.CompletedProcess[str]:
    if not shutil.which(command[0]):
        raise BuildError(
            f"C++ kernels need {command[0]}, which is not installed; install g++ 12 or later "
            "(on Debian and Ubuntu: apt install g++), or name it in MCORE_CXX"
        )
    done = subprocess.run(
        command,
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env=os.environ | {"LANGUAGE": "C"},  # Its messages are read here.
    )
    if done.returncode:
        said = done.stderr.encode(errors="surrogateescape").decode(errors="replace")
        said += signal.strsignal(-done.returncode) or "" if done.returncode < 0 else ""
        for option, symptoms in _AT_A_LIMIT.items():
            if re.search(symptoms, said) and (limit := limits.in_force(option)):
                raise OSError(f"{command[0]} has met a limit{limit}")
        said = diagnostics.without_warnings(said)
        if names := lacks.lacking(said):
            raise Unsupported(names, said)
        shown = said.replace("McoreTiling", "(the tiling struct)")
        raise BuildError(f"the source is wrong: {lacks.first_error(said)}", shown)
    return done


def _command() -> list[str]:
    return shlex.split(os.environ.get("MCORE_CXX", "")) or ["g++"]


def identity() -> list[str]:
    """The compiler's command, and what changes when the compiler is replaced."""
    found = filter(None, map(shutil.which, command := _command()))
    return [*command, *(f"{os.path.realpath(at)} {os.stat(at).st_mtime_ns}" for at in found)]


def compiler(*arguments: str | Path, text: str = "") -> str:
    return tool([*_command(), *arguments], text)


def generated_headers() -> Path:
    """A directory with the C++ side of cpp/protocol, and the stand-ins for CANN's headers."""
    files = protocol_headers.headers() | data_types.headers() | stand_ins()

    def write(work: Path) -> None:
        for name, text in (files | import_module("mcore.cpp.bindings.tilers").headers()).items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).write_text(text)

    # Reading the tilers' sources is several times as quick as making their headers.
    bindings, tilers = INCLUDE.with_name("bindings"), INCLUDE.parents[1] / "asc/adv/tilers"
    sources = [bindings / "tilers.py", bindings / "spelling.py", *sorted(tilers.glob("*.py"))]
    key = [*files, *files.values(), *(source.read_text() for source in sources)]
    entry = cache.entry("include", key)
    # Checking the entry reads a thousand files, so a process does that only once.
    if not (entry in _checked_headers and cache.touch(entry)):
        _checked_headers.add(cache.provide(entry, write))
    return entry


@functools.cache
def _runtime_entry() -> Path:
    """The runtime's place in the cache. A process has one, whose variables its libraries share."""
    files = [*_RUNTIME_FILES, INCLUDE / "mcore/bridge.h", INCLUDE / "mcore/simt.h"]
    texts = [file.read_text() for file in files]
    flags = [*_command(), *LANGUAGE, *CODE, *_RUNTIME]
    generated = protocol_headers.headers().values()
    return cache.entry("runtime", [*texts, *generated, *flags, os.uname().machine])


def runtime() -> Path:
    """The shared library of all in cpp/native but the vector unit."""

    def make(work: Path) -> None:
        flags = [*LANGUAGE, *CODE, *_RUNTIME, f"-I{INCLUDE}", f"-I{generated_headers()}"]
        compiler(*flags, f"-I{_NATIVE}", *_RUNTIME_SOURCES, "-o", work / "runtime.so")

    return cache.provide(_runtime_entry(), make) / "runtime.so"


@functools.cache
def _vector_unit_entry() -> Path:
    """It is built for this processor, so a cache that machines share has one for each kind."""
    files = [*sorted(_VECTOR_UNIT.iterdir()), registers.HEADERS / "unit.h"]
    files += [Path(registers.__file__), Path(lanes.__file__), Path(small_floats.__file__)]
    features = re.findall(r"(?m)^(?:flags|Features).*", Path("/proc/cpuinfo").read_text())[:1]
    texts = [file.read_text() for file in files]
    return cache.entry("runtime", [*texts, *features, *_LANES, str(_runtime_entry())])


def vector_unit() -> Path:
    """The shared library that carries out register-level code."""

    def make(work: Path) -> None:
        (work / "generated").mkdir()
        for name, text in registers.unit_headers().items():
            (work / "generated" / name).write_text(text)
        flags = [*LANGUAGE, *CODE, *_RUNTIME, *_LANES]
        flags += f"-I{INCLUDE}", f"-I{generated_headers()}", f"-I{work}"
        objects = {source: work / f"{source.stem}.o" for source in _VECTOR_UNIT.glob("*.cpp")}
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(lambda each: compiler(*flags, "-c", each, "-o", objects[each]), objects))
        compiler(*flags, *objects.values(), runtime(), "-o", work / "vector_unit.so")
        for each in objects.values():
            each.unlink()

    return cache.provide(_vector_unit_entry(), make) / "vector_unit.so"


def preprocess(
    source: Path,
    options: Sequence[str],
    after: str = "",
    rewrite: bool = True,
    unless: Sequence[str] = (),
) -> str:
    """`source` with its headers, which include ours whether it asks or not, and then `after`.

    Lines of #define and #undef name the macros that the preprocessor expanded or tested. At the
    end, an `#undef mcore_zero_NAME` stands for each NAME that an #if took for 0, being no macro.
    Without `rewrite` the text stays in the chip's dialect, which is enough to read it. It also
    does if it uses one of the macros in `unless`, for which the caller will preprocess it again.
    """
    if not source.is_file():
        raise FileNotFoundError(f"there is no source file {source}")
    ours = ["-I", str(INCLUDE), "-I", str(generated_headers())]
    first = ["-include", str(INCLUDE / "kernel_operator.h"), "-include", str(source.absolute())]
    language = ["-Wundef" if flag == "-w" else flag for flag in LANGUAGE]
    command = ["-E", "-dU", "-DMCORE_DIALECT", *language, *options, *ours, *first, "-x", "c++", "-"]

    def make(work: Path) -> list[str]:
        from mcore.cpp.toolchain import dialect  # Its patterns are slow to compile.

        done = _run([*_command(), *command, "-MMD", "-MF", work / "rule", "-MT", "unit"], after)
        zeros = sorted(set(re.findall(r"(\w+)\W is not defined, evaluates to", done.stderr)))
        is_redone = unless and any(found[1] in unless for found in macro_lines(done.stdout))
        text = dialect.standard(done.stdout) if rewrite and not is_redone else done.stdout
        text += libraries.pragmas(source, options)
        text += "".join(f"\n#undef mcore_zero_{name}" for name in zeros)
        (work / "text").write_bytes(f"{text}\n".encode(errors="surrogateescape"))
        return manifests.prerequisites(work / "rule")

    inputs = [*identity(), *command, after, str(rewrite), *unless, _own_digest()]
    made = manifests.provide("text", inputs, make)
    return (made / "text").read_bytes().decode(errors="surrogateescape")


def link(units: Sequence[str], layouts: bool = True, others: Sequence[str | Path] = ()) -> Path:
    """A directory with library.so, made from preprocessed sources, and what is known of it.

    That is lines.json, and its `Kernels` in kernels.pickle. Those have `layouts` only if asked.
    `others` are more of the linker's arguments, such as objects in the cache.
    """
    flags = [*(flag for flag in LANGUAGE if flag != "-w"), *_QUIET, *CODE, *_GRAPH]
    named = [
        f"-l{name}" for unit in units for name in re.findall(r"#pragma mcore link (\w+)", unit)
    ]

    uses_registers = any(registers.MARK in unit for unit in units)
    indexed = subscripts.Subscripts()

    def library(target: Path, compiling: list[str], linking: list[str]) -> Path:
        def compiled(unit: str, target: Path) -> None:
            command = ["-c", *flags, *compiling, "-x", "c++-cpp-output", "-", "-o", str(target)]
            command.append(subscripts.flag(listing := target.with_suffix(".gimple")))
            try:
                said = _run([*_command(), *command], unit).stderr
            except BuildError as error:
                if (mended := diagnostics.mended(unit, error.output)) == unit:
                    raise
                return compiled(mended, target)
            if errors := diagnostics.dropped_code(said):
                raise BuildError(f"the source is wrong: {lacks.first_error(errors)}", errors)
            if listing.exists():  # A unit without a function has none.
                indexed.read(listing)
                listing.unlink()

        objects = [target.with_name(f"{index}.o") for index in range(len(units))]
        with ThreadPoolExecutor(len(os.sched_getaffinity(0)) + 1) as pool:
            support, compiling_all = pool.submit(runtime), pool.map(compiled, units, objects)
            probing = pool.map(_refuse_traits_on_spaces, units)
            if layouts:  # It is slow to import, so that is done while the compiler works.
                import_module("mcore.cpp.toolchain.dwarf")
            list(probing), list(compiling_all)
        ours = [support.result(), *([vector_unit()] if uses_registers else [])]
        compiler(*_GRAPH, *linking, *objects, *named, *others, *ours, "-o", target)
        for each in objects:
            each.unlink()
        return target

    def make(work: Path) -> None:
        hooks = [*_KERNEL, *_LOCKSTEP * any(simt.LOCKSTEP in unit for unit in units)]
        built = library(
            work / "whole.so", [*hooks, "-g2" if layouts else "-g1"], [*_LINK, *_wrapped()]
        )
        with ThreadPoolExecutor() as pool:
            lines = pool.submit(line_table.read, built, tool)
            # The debugging information and the relocations are nine tenths of its size.
            stripped = pool.submit(tool, ["strip", "--strip-all", built, "-o", work / "library.so"])
            kernels = inspect(
                built, layouts, lambda: library(work / "optimised.so", ["-O1"], ["-shared"])
            )
        stripped.result()
        kernels.subscripts = indexed
        built.unlink()
        (work / "optimised.so").unlink(missing_ok=True)
        folded = libraries.folders(units)
        rows = [(at, line and (*line, line[0].startswith(folded))) for at, line in lines.result()]
        (work / "lines.json").write_text(json.dumps(rows))
        (work / "kernels.pickle").write_bytes(pickle.dumps(kernels))

    inputs = [
        *units,
        *map(str, others),
        *identity(),
        str(layouts),
        _own_digest(),
        str(_vector_unit_entry() if uses_registers else _runtime_entry()),
    ]
    return cache.provide(cache.entry("library", inputs), make)


def _refuse_traits_on_spaces(unit: str) -> None:
    from mcore.cpp.toolchain.spaces import probe

    def errors_of(text: str) -> str:
        try:
            return compiler("-fsyntax-only", *LANGUAGE, "-x", "c++-cpp-output", "-", text=text)
        except BuildError as error:
            return error.output

    if places := probe.disagreements(unit, errors_of):
        names = (f"the trait at {place}" for place in places)
        feature = "an answer that depends on an address space, such as __gm__"
        raise Unsupported(dict.fromkeys(names, feature), "".join(places.values()))


def _wrapped() -> list[str]:
    """Options that send calls of C functions to the runtime, wherever it defines a stand-in."""
    text = "".join(file.read_text() for file in _RUNTIME_SOURCES)
    return [
        f"-Wl,--wrap={name}"
        for name in sorted({*re.findall(r"\b(?:__wrap_|REFUSED\()(\w+)(?:\(|, \d)", text)})
    ]


@functools.cache
def _own_digest() -> str:
    """Of this package's code, which rewrites sources, chooses options and describes libraries."""
    files = sorted(file for end in ("*.py", "*.h") for file in Path(__file__).parent.rglob(end))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
