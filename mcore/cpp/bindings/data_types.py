"""The toolkit's numbers for element types and formats, and the headers that declare them."""

from typing import NamedTuple


class ElementType(NamedTuple):
    number: int
    constant: str
    """Such as "DT_FLOAT16"."""
    name: str
    """Its name in numpy or ml_dtypes, where they have it."""
    bits: int
    cpp: str
    """Its type in a kernel, or nothing."""


_ROWS = """
    FLOAT float32 32 float          | FLOAT16 float16 16 half    | INT8 int8 8 int8_t
    INT32 int32 32 int32_t          | UINT8 uint8 8 uint8_t      | RESERVED reserved 0
    INT16 int16 16 int16_t          | UINT16 uint16 16 uint16_t  | UINT32 uint32 32 uint32_t
    INT64 int64 64 int64_t          | UINT64 uint64 64 uint64_t  | DOUBLE float64 64 double
    BOOL bool 8 bool                | STRING string 0            | DUAL_SUB_INT8 dual_sub_int8 8
    DUAL_SUB_UINT8 dual_sub_uint8 8 | COMPLEX64 complex64 64 complex64
    COMPLEX128 complex128 128       | QINT8 qint8 8              | QINT16 qint16 16
    QINT32 qint32 32                | QUINT8 quint8 8            | QUINT16 quint16 16
    RESOURCE resource 64            | STRING_REF string_ref 0    | DUAL dual 40
    VARIANT variant 64              | BF16 bfloat16 16 bfloat16_t
    UNDEFINED undefined 0           | INT4 int4 4 int4b_t        | UINT1 uint1 1 uint1b_t
    INT2 int2 2 int2b_t             | UINT2 uint2 2              | COMPLEX32 complex32 32 complex32
    HIFLOAT8 hifloat8 8 hifloat8_t  | FLOAT8_E5M2 float8_e5m2 8 fp8_e5m2_t
    FLOAT8_E4M3FN float8_e4m3fn 8 fp8_e4m3fn_t | FLOAT8_E8M0 float8_e8m0fnu 8 fp8_e8m0_t
    FLOAT6_E3M2 float6_e3m2fn 6     | FLOAT6_E2M3 float6_e2m3fn 6
    FLOAT4_E2M1 float4_e2m1fn 4 fp4x2_e2m1_t   | FLOAT4_E1M2 float4_e1m2 4 fp4x2_e1m2_t
    HIFLOAT4 hifloat4 4
"""
_CELLS = [cell.split() for line in _ROWS.strip().splitlines() for cell in line.split("|")]

TYPES = [
    ElementType(number, f"DT_{constant}", name, int(bits), "".join(cpp))
    for number, (constant, name, bits, *cpp) in enumerate(_CELLS)
]
"""By number."""
TYPES_BY_NAME = {each.name: each for each in TYPES}

_FORMATS = """
    NCHW NHWC ND NC1HWC0 FRACTAL_Z NC1C0HWPAD NHWC1C0 FSR_NCHW FRACTAL_DECONV C1HWNC0
    FRACTAL_DECONV_TRANSPOSE FRACTAL_DECONV_SP_STRIDE_TRANS NC1HWC0_C04 FRACTAL_Z_C04 CHWN
    FRACTAL_DECONV_SP_STRIDE8_TRANS HWCN NC1KHKWHWC0 BN_WEIGHT FILTER_HWCK
    HASHTABLE_LOOKUP_LOOKUPS HASHTABLE_LOOKUP_KEYS HASHTABLE_LOOKUP_VALUE HASHTABLE_LOOKUP_OUTPUT
    HASHTABLE_LOOKUP_HITS C1HWNCoC0 MD NDHWC FRACTAL_ZZ FRACTAL_NZ NCDHW DHWCN NDC1HWC0
    FRACTAL_Z_3D CN NC DHWNC FRACTAL_Z_3D_TRANSPOSE FRACTAL_ZN_LSTM FRACTAL_Z_G RESERVED ALL NULL
    ND_RNN_BIAS FRACTAL_ZN_RNN NYUV NYUV_A NCL FRACTAL_Z_WINO C1HWC0 FRACTAL_NZ_C0_16
    FRACTAL_NZ_C0_32 FRACTAL_NZ_C0_2 FRACTAL_NZ_C0_4 FRACTAL_NZ_C0_8
"""
FORMATS = _FORMATS.split()
"""By number."""

CONSTANTS = {
    **{each.constant: each.number for each in TYPES},
    **{f"FORMAT_{name}": number for number, name in enumerate(FORMATS)},
}


def _enum(name: str, family: str, prefix: str = "", end: str = "") -> str:
    members = [f"{prefix}{key} = {n}" for key, n in CONSTANTS.items() if key.startswith(family)]
    return f"enum {name} {{ {', '.join(members)}, {end} }};"


def _array(declaration: str, items: list[str] | list[int]) -> str:
    return f"inline constexpr {declaration}[] = {{{str(items)[1:-1]}}};".replace("'", '"')


def headers() -> dict[str, str]:
    """The text for each file name."""
    # A program may include both headers.
    plain = ["#ifndef MCORE_C_TYPES", "#define MCORE_C_TYPES"]
    plain += _enum("", "DT_", "C_"), _enum("", "FORMAT_", "C_"), "#endif"
    host = [
        *plain,
        "namespace ge {",
        _enum("DataType", "DT_", end="DT_MAX"),
        _enum("Format", "FORMAT_", end="FORMAT_END, FORMAT_MAX = 0xFF"),
        "}",
        "namespace mcore {",
        _array("int TYPE_BITS", [each.bits for each in TYPES]),
        _array("const char* TYPE_NAMES", [each.constant for each in TYPES]),
        _array("const char* FORMAT_NAMES", FORMATS),
        "}",
    ]
    # Programs have enumerations of their own with these names, so they are macros only where the
    # preprocessor needs them.
    kernel = [
        *plain,
        "#ifdef MCORE_TYPE_MACROS",
        *(f"#define {key} {n}" for key, n in CONSTANTS.items() if key != "DT_UNDEFINED"),
        "#define FORMAT_MAX 0xFF",
        "#else",
        f"namespace mcore::constants {{ {_enum('', 'DT_')} {_enum('', 'FORMAT_')} }}",
        "namespace AscendC { using namespace mcore::constants; }",
        "#endif",
    ]
    # Only the 950 has the short names of complex numbers.
    whole = {"complex32": "::AscendC::Complex<half>", "complex64": "::AscendC::Complex<float>"}
    by_number = [
        "template <int> struct TypeFromId { using type = void; };",
        *(
            f"template <> struct TypeFromId<{each.number}> "
            f"{{ using type = {whole.get(each.cpp, each.cpp)}; }};"
            for each in TYPES
            if each.cpp and each.bits >= 4
        ),
    ]
    # A file name in angle brackets keeps these lines out of the user's source.
    start = ["#pragma once", '#line 1 "<generated from data_types.py>"']
    return {
        f"mcore/generated/{side}_types.h": "\n".join([*start, *lines, ""])
        for side, lines in (("host", host), ("kernel", kernel), ("numbered", by_number))
    }
