"""The names of the SIMT interface, of which a source gets those that it uses.

Each is a line or two on top of include/mcore/simt_library.h. Functions are templates, so that those
of the C and C++ libraries prevail where a program includes them.
"""

import re
from collections.abc import Iterator
from collections.abc import Set as Names
from functools import cache
from itertools import chain, product

from mcore.cpp.bindings import simt_tables as tables

LOCKSTEP = "#pragma mcore lockstep"
"""Marks a source whose lanes must keep in step, since it has warp functions."""

_SIGNS = {"mcore_simt_function", "mcore_simt_header", "threadIdx", "gridDim", "dim3", "Simt"}
"""A source with none of these is left all the short names below for its own use."""

_Row = tuple[str, str]
"""A name, and one of its declarations."""


def _function(name: str, result: str, parameters: str, value: str) -> _Row:
    words = re.findall(r"\w+", parameters)
    head = (
        "mcore::simt::Narrow N" if "N" in words else "class T" if "T" in words else "class = void"
    )
    return name, f"template <{head}> {result} {name}({parameters}) {{ return {value}; }}"


def _listed(table: str) -> Iterator[_Row]:
    for line in table.replace("\n        ", " ").strip().splitlines():
        names, *rest = (part.strip() for part in line.split(";"))
        yield from (_function(name, *rest) for name in names.split())


def _lifted(name: str, kind: str, variables: list[str], value: str) -> _Row:
    """A function of floats, for arguments of another float type or for pairs."""
    floats = ", ".join(f"float {each}" for each in variables)
    call = f"lifted([]({floats}) {{ return {value}; }}, {', '.join(variables)})"
    return _function(name, kind, ", ".join(f"{kind} {each}" for each in variables), call)


def _maths() -> Iterator[_Row]:
    functions = dict(tables.MORE_MATHS)
    for form, names in tables.C_LIBRARY.items():
        for name in names.split():
            yield name, f'extern "C" {form.format(name)} noexcept;'
            if set(form.replace("float", "")) <= set(" {}(,)"):
                variables = list("xyz"[: form.count(",") + 1])
                value = f"__builtin_{name}({', '.join(variables)})"
                functions[f"{name} {' '.join(variables)}"] = value
    for head, value in functions.items():
        name, *variables = head.split()
        if head in tables.MORE_MATHS:
            yield _function(name, "float", ", ".join(f"float {v}" for v in variables), value)
        if (older := tables.RESPELT.get(name, name[:-1].capitalize()))[:1].isalpha():
            yield _lifted(older, "T", variables, value)


def _halves() -> Iterator[_Row]:
    for name, value in tables.OF_HALVES.items():
        yield _lifted(f"h{name}", "N", ["x"], value)
        yield _lifted(f"h2{name}", "Vector2<N>", ["x"], value)
    for head, value in tables.ARITHMETIC.items():
        name, *variables = head.split()
        stem, gap, ending = name.partition("_")
        yield _lifted(f"__h{name}", "N", variables, value)
        yield _lifted(f"__h{stem}x2{gap}{ending}", "Vector2<N>", variables, value)
    pairs = "Vector2<N> x, Vector2<N> y"
    for (name, test), unordered in product(tables.COMPARISONS.items(), ("", "u")):
        name, test = name + unordered, "x != x || y != y || " * len(unordered) + test
        compare = f"[](float x, float y) {{ return {test}; }}"
        low, high = f"{compare}(x.x, y.x)", f"{compare}(x.y, y.y)"
        yield _function(f"__h{name}", "bool", "N x, N y", f"{compare}(x, y)")
        yield _function(f"__hb{name}x2", "bool", pairs, f"{low} && {high}")
        yield _function(f"__h{name}x2", "Vector2<N>", pairs, f"{{N({low}), N({high})}}")
        yield _function(
            f"__h{name}x2_mask", "unsigned", pairs, f"0xFFFFu * {low} | ~0xFFFFu * {high}"
        )


def _conversions() -> Iterator[_Row]:
    endings = {"": "NEAREST"} | {f"_{short}": mode for short, mode in tables.ROUNDINGS.items()}
    for (source, given), (target, result) in product(tables.CONVERTED.items(), repeat=2):
        if given.startswith("Vector2") == result.startswith("Vector2"):
            for (ending, mode), saturating in product(endings.items(), (False, True)):
                value = f"converted<{result}, Rounding::{mode}, {saturating:d}>(x)"
                name = f"__{source}2{target}{ending}{'_sat' * saturating}"
                yield name, f"inline {result} {name}({given} x) {{ return {value}; }}"


@cache
def small_float_functions() -> dict[str, str]:
    """The conversions of 8-bit floats, which need the vector unit."""
    functions = dict(_listed(tables.SMALL_FLOAT_FUNCTIONS))
    for source, (ending, mode), saturating in product(
        ("float", "half"), tables.TO_HIFLOAT8.items(), (False, True)
    ):
        name = f"__{source}22hif82_{ending}{'_sat' * saturating}"
        value = f"reg::cast_pair<hifloat8_t>(x, {saturating:d}, AscendC::RoundMode::{mode})"
        functions.update([_function(name, "Vector2<hifloat8_t>", f"Vector2<{source}> x", value)])
    return functions


def _types_and_constants() -> Iterator[_Row]:
    for (name, item), count in product(tables.VECTORS.items(), (2, 3, 4)):
        vector, variables = f"Vector{count}<{item}>", "xyzw"[:count]
        parameters = ", ".join(f"{item} {each}" for each in variables)
        yield f"{name}{count}", f"using {name}{count} = {vector};"
        yield _function(f"make_{name}{count}", vector, parameters, f"{{{', '.join(variables)}}}")
    for name, value in tables.FLOATS.items():
        yield f"ASCRT_{name}_F", f"constexpr float ASCRT_{name}_F = {value};"
    for name, both in tables.NARROW_BITS.items():
        for ending, kind, bits in zip(("FP16", "BF16"), ("half", "bfloat16_t"), both):
            constant, value = f"ASCRT_{name}_{ending}", f"uint16_t({bits})"
            yield constant, f"constexpr auto {constant} = __builtin_bit_cast({kind}, {value});"


def _atomics() -> Iterator[_Row]:
    for name, update in tables.ATOMICS.items():
        parameters = f"T* at, {'Plain<T> expected, ' * (name == 'cas')}Plain<T> value"
        operation = "add" if name == "sub" else name  # The two commute.
        guardable = f"Atomic::{tables.GUARDABLE.get(name, 'NEVER')}"
        atomic = f'{{"{operation}", "", {guardable}, __builtin_bit_cast(Word<T>, value)}}'
        value = f"atomically(at, {atomic}, [=](Plain<T> old) {{ return {update}; }})"
        for spelling in f"asc_atomic_{name}", f"Atomic{name.capitalize()}":
            yield _function(spelling, "Plain<T>", parameters, value)


def _warps() -> Iterator[_Row]:
    yield from _listed(tables.WARP_FUNCTIONS)
    for ending, operation in tables.SHUFFLES.items():
        lane = "int32_t" if ending in ("", "_xor") else "uint32_t"
        value = f"shuffled<WarpOperation::{operation}>(x, lane, width)"
        for name in f"asc_shfl{ending}", f"__shfl{ending}", f"WarpShfl{ending[1:].title()}Sync":
            yield _function(name, "T", f"T x, {lane} lane, int32_t width = 32", value)
    for ending, operation in tables.REDUCTIONS.items():
        for name in f"asc_reduce_{ending}", f"WarpReduce{ending.title()}Sync":
            yield _function(name, "T", "T x", f"reduced<WarpOperation::{operation}>(x)")


@cache
def rows() -> list[_Row]:
    """Every name. A declaration comes after those that it needs."""
    parts = tables.DECLARED.items(), _types_and_constants(), _maths(), _halves(), _conversions()
    more = _atomics(), _warps(), _listed(tables.FUNCTIONS), small_float_functions().items()
    return [*chain(*parts, *more)]


def _is_in_simt(name: str) -> bool:
    """Whether it belongs to the older interface, which is in `AscendC::Simt`."""
    return name[0].isupper() and not name.startswith("ASCRT")


def _runtime_ub_size(words: Names[str]) -> str:
    """It gives what the threads' cache leaves, in a source that has SIMT functions."""
    asked = 'mcore::call<uint32_t>("runtime_ub_bytes", mcore::dynamic_ub_bytes)'
    size = asked if "mcore_simt_function" in words else "TOTAL_UB_SIZE"
    return f"namespace AscendC {{ inline uint32_t GetRuntimeUBSize() {{ return {size}; }} }}"


def declarations(words: Names[str]) -> str:
    if words.isdisjoint(_SIGNS):
        return _runtime_ub_size(words)
    wanted = {"Dim3", "SatMode", *words}
    wanted |= {
        name for word, needs in tables.NEEDS.items() if word in words for name in needs.split()
    }
    chosen = [(name, text) for name, text in rows() if name in wanted]
    outer = [text for name, text in chosen if not _is_in_simt(name)]
    inner = [text for name, text in chosen if _is_in_simt(name) and "Simt" in words]
    names = " ".join(f"using mcore::simt::older::{n};" for n in dict(chosen) if _is_in_simt(n))
    lines = [
        _runtime_ub_size(words),
        "namespace mcore::simt::names {",
        *outer,
        "} using namespace mcore::simt::names;",
        "template <auto function, class... Arguments>",
        "void asc_vf_call(mcore::simt::Dim3 threads, Arguments&&... args) {",
        "mcore::simt::call_threads<function>(threads, args...); }",
    ]
    if "cce" in words:  # The compiler's own namespace, where the toolkit's dim3 comes from.
        lines.append("namespace cce { using dim3 = mcore::simt::Dim3; }")
    if inner:
        lines += ["namespace mcore::simt::older { using AscendC::RoundMode;", *inner, "}"]
        lines += [f"namespace AscendC::Simt {{ {names} using AscendC::printf; }}"]
    if "cooperative_groups" in words or any(name in words for name, _ in _warps()):
        lines.append(LOCKSTEP)
    return "\n".join(lines)
