"""The declarations of register-level code, and the generated parts of the vector unit.

g++ is slow to read declarations, so a source gets only those whose names it has. They are added
after preprocessing, which is why the headers in include/mcore/reg have no directives.
"""

import re
from collections.abc import Container, Iterator
from functools import cache
from pathlib import Path

from mcore.cpp.bindings.simt import small_float_functions
from mcore.cpp.bindings.stub import UNWATCHED
from mcore.isa.reg.lanes import CASTS, COMPARISONS, ELEMENTS, LANES, Lane
from mcore.isa.vector.dtypes import named
from mcore.numerics.small_floats import values_of

HEADERS = Path(__file__).parents[1] / "include/mcore/reg"
MARK = "struct mcore_uses_registers;"
"""A source with this text must be linked to the vector unit."""

_ON_THE_950 = "mcore_has_registers"
_WORDS = "Reg MicroAPI mcore_function asc_vf_call VF_CALL GetSpr ClearSpr"
"""A source that has none of these uses no registers."""
_NEEDED = {"RoundMode", "CMPMODE", "ReduceType"}
"""The generated declarations that the headers use."""

_EXACT = "INTRINSIC PRECISION_1ULP_FTZ_TRUE PRECISION_1ULP_FTZ_FALSE"
_ROOTS = """INTRINSIC FAST_INVERSE PRECISION_1ULP_FTZ_TRUE PRECISION_0ULP_FTZ_FALSE
    PRECISION_1ULP_FTZ_FALSE"""
_ALGORITHMS = {
    **dict.fromkeys(["Exp", "Ln", "Log", "Log2", "Log10"], _EXACT),
    "Sqrt": _ROOTS,
    "Div": """INTRINSIC DIFF_COMPENSATION PRECISION_1ULP_FTZ_TRUE PRECISION_0ULP_FTZ_TRUE
        PRECISION_0ULP_FTZ_FALSE PRECISION_1ULP_FTZ_FALSE""",
}
"""Every algorithm rounds correctly here. They differ in whether they keep subnormal numbers."""
_ROUTINE_ALGORITHMS = {
    **dict.fromkeys(["Sin", "Cos"], "POLYNOMIAL_APPROXIMATION RADIAN_REDUCTION"),
    "Atan": "TAYLOR_EXPANSION POLYNOMIAL_APPROXIMATION",
    "Erf": "PADE_APPROXIMATION SUBSECTION_POLYNOMIAL_APPROXIMATION",
    "Fmod": "NORMAL ITERATION_COMPENSATION",
    "Power": "INTRINSIC DOUBLE_FLOAT_TECH",
    "Tanh": "INTRINSIC SUBSECTION_COMPENSATION",
}
"""The default, and then the one that is more precise."""

_SMALL_FLOATS = "e4m3", "e5m2", "e8m0", "hif8", "e2m1", "e1m2"
_COMPUTED_AS = {"f16": "float", "bf16": "float", "c32": "Complex", "c64": "Complex"}


class _Widened:
    def __init__(self, words: Container[str]) -> None:
        self._words = words

    def __contains__(self, word: object) -> bool:
        return word in _NEEDED or word in self._words


def uses_registers(words: Container[str]) -> bool:
    signs = *_WORDS.split(), *small_float_functions()
    return _ON_THE_950 in words and any(word in words for word in signs)


def with_needs(words: Container[str]) -> Container[str]:
    return _Widened(words) if uses_registers(words) else words


def declarations(words: Container[str]) -> str:
    """What only the 950 has."""
    if _ON_THE_950 not in words:
        return ""
    inside = *_algorithms(words), *_forms("library.h", words)
    library = "\n".join(["namespace AscendC {", *inside, "}"])
    return library + _register_level(words) if uses_registers(words) else library


def _register_level(words: Container[str]) -> str:
    inside = [*_forms("transfers.h", words), *_forms("operations.h", words), *_rows(words)]
    parts = [
        MARK,
        names(),
        "namespace mcore::reg { template <class T> constexpr Element element = Element::other;",
        "template <> constexpr Element element<bool> = Element::u8;",
        *(
            f"template <> constexpr Element element<{c}> = Element::{e};"
            for e, c in ELEMENTS.items()
        ),
        f"constexpr uint32_t CASTS[] = {{{', '.join(map(_targets, ELEMENTS))}, 0}}; }}",
        _text("unit.h"),
        _text("types.h"),
        "namespace AscendC::Reg {",
        *(_specific_mode(name) for name in _ALGORITHMS if f"{name}SpecificMode" in words),
        *inside,
        "}",
        *_forms("outside.h", words),
    ]
    return "\n".join(parts).replace("UNWATCHED", UNWATCHED)


@cache
def _text(header: str) -> str:
    return (HEADERS / header).read_text()


def _forms(header: str, words: Container[str]) -> Iterator[str]:
    """A comment such as `//: Add=false Sub=true` gives each NAME, and its VALUE if it has one."""
    _, *pieces = re.split(r"((?:\n//:.*)+)", _text(header))
    for listed, text in zip(pieces[::2], pieces[1::2]):
        for name, value in re.findall(r"(\w+)=?(\S*)", listed):
            if name in words:
                yield text.replace("NAME", name).replace("VALUE", value)


def _targets(source: str) -> str:
    return str(sum(1 << list(ELEMENTS).index(each) for each in CASTS.get(source, "").split()))


def _algorithms(words: Container[str]) -> Iterator[str]:
    for name, listed in (_ALGORITHMS | _ROUTINE_ALGORITHMS).items():
        if any(name + end in words for end in ("Algo", "Config", "SpecificMode")):
            members, algo = listed.split(), f"{name}Algo"
            keeping = [f"algo == {algo}::{m}" for m in members if m.endswith(("FALSE", "INVERSE"))]
            yield f"enum class {algo} {{ {', '.join(members)} }};"
            if keeping:
                body = f"return {' || '.join(keeping)};"
                yield f"constexpr bool mcore_keeps_subnormals({algo} algo) {{ {body} }}"


def _specific_mode(name: str) -> str:
    precision = "bool precisionMode = false;" * (name in ("Div", "Sqrt"))
    return f"""struct {name}SpecificMode {{
        MaskMergeMode mrgMode = MaskMergeMode::ZEROING; {precision} {name}Algo algo{{}};
    }};"""


def _reads(lane: Lane, source: str) -> bool:
    return source in re.findall(r"\w+", lane.meaning)


def _rows(words: Container[str]) -> Iterator[str]:
    for key, lane in LANES.items():
        mode = f"{'auto' if lane.slow else 'MaskMergeMode'} mode = MaskMergeMode::ZEROING"
        if key.startswith("shift"):
            by_register = (
                f"class = DefaultType, {mode}, AnyRegister U, AnyRegister V",
                "const V& b, ",
            )
        else:
            by_register = f"{mode}, AnyRegister U", "const U& b, " * _reads(lane, "b")
        second = f"&{'b' if _reads(lane, 'b') else 'a'}.reg->value"
        by_scalar = f"class S, {mode}, AnyRegister U", "S b, ", "mcore_bits<typename U::ActualT>(b)"
        for listed, (head, parameter, b) in (
            (lane.by_register, (*by_register, second)),
            (lane.by_scalar, by_scalar),
        ):
            for name in filter(words.__contains__, listed.split()):
                yield f"""template <class = DefaultType, {head}>
                UNWATCHED void {name}(U& dst, const U& a, {parameter}const MaskReg& mask) {{
                    unit::compute(unit::Operation::{key}, U::mcore_kind, mcore_mode<mode>,
                                  &dst.reg->value, &a.reg->value, {b}, mask.value);
                }}"""


def names() -> str:
    """The numbers of element types and of operations."""
    return f"""namespace mcore::reg {{
        enum class Element : uint8_t {{ {", ".join(ELEMENTS)}, other }};
        enum class Operation {{ {", ".join(LANES)} }};
    }}"""


def _row(name: str, lane: Lane, loop: str) -> str:
    types = ["u8"] if lane.bitwise else lane.types.split()
    kernels = [
        f"{loop}<{_COMPUTED_AS.get(each, cpp)}, meanings::{name}>" if each in types else "nullptr"
        for each, cpp in ELEMENTS.items()
    ]
    flags = _reads(lane, "b"), _reads(lane, "d"), lane.slow, lane.carries, lane.bitwise
    shown = lane.by_register.split()[0]
    return f'{{"{shown}", {", ".join(map(str, map(int, flags)))}, {{{", ".join(kernels)}}}}},'


def unit_headers() -> dict[str, str]:
    """What cpp/native/vector_unit includes, by file name."""
    comparisons = {
        name: Lane(f"a {sign} b", LANES["max"].types, by_register="Compare")
        for name, sign in COMPARISONS.items()
    }
    meanings = [
        f"struct {name} {{ template <class T> static auto of(T a, T b, T d = T()) "
        f"{{ return {lane.meaning}; }} }};"
        for name, lane in (LANES | comparisons).items()
    ]
    quoted = ", ".join(f'"{name}"' for name in (*ELEMENTS.values(), "that type"))
    rows = [
        "namespace meanings {",
        *meanings,
        "}",
        f"const char* const ELEMENT_NAMES[] = {{{quoted}}};",
        "const Row ROWS[] = {",
        *(_row(name, lane, "on_lanes") for name, lane in LANES.items()),
        "}, COMPARISONS[] = {",
        *(_row(name, lane, "on_pairs") for name, lane in comparisons.items()),
        "};",
    ]
    tables = [
        f"if (element == Element::{element}) {{ static const uint32_t bits[256] = "
        f"{{{str(values_of(named(element).name).view('u4').tolist())[1:-1]}}}; return bits; }}"
        for element in _SMALL_FLOATS
    ]
    values = ["const uint32_t* small_float_values(Element element) {", *tables, "return nullptr; }"]
    return {"names.h": names(), "rows.h": "\n".join(rows), "small_floats.h": "\n".join(values)}
