"""What only the 950's C API has: copies with pitches, and register code under other names."""

import re
from collections.abc import Iterator
from collections.abc import Set as Names
from functools import cache

from mcore.cpp.bindings.stub import UNWATCHED

_ELEMENTS = (
    "float half bfloat16_t int8_t uint8_t int16_t uint16_t int32_t uint32_t int64_t uint64_t"
)
_RENAMED = """
    abs=Abs abs_sub=AbsSub add=Add add_scalar=Adds and=And arange=Arange axpy=Axpy copy=Move
    deintlv=DeInterleave div=Div duplicate=Duplicate duplicate_scalar=Duplicate exp=Exp
    intlv=Interleave leakyrelu=LeakyRelu ln=Ln load=Load madd=MulDstAdd max=Max max_scalar=Maxs
    min=Min min_scalar=Mins mul=Mul mul_scalar=Muls neg=Neg not=Not or=Or prelu=Prelu relu=Relu
    select=Select shiftleft=ShiftLeft shiftleft_scalar=ShiftLefts shiftright=ShiftRight
    shiftright_scalar=ShiftRights sqrt=Sqrt store=Store sub=Sub xor=Xor
    pair_reduce_sum=PairReduceElem
"""
"""Functions that take the same arguments as one in `AscendC::Reg`."""
_PATTERNS = "ALL VL1 VL2 VL3 VL4 VL8 VL16 VL32 VL64 VL128 M3 M4 H Q ALLF"

_BY_HAND = {
    "asc_load_l2_cache_mode": """enum class asc_load_l2_cache_mode : uint8_t {
        NORMAL_FIRST_VICTIM, NORMAL_LAST_VICTIM, NORMAL_PERSISTENT,
        NOTALLOC_KEEP = 4, NOTALLOC_CLEAN, NOTALLOC_DROP };""",
    "asc_store_l2_cache_mode": """enum class asc_store_l2_cache_mode : uint8_t {
        NORMAL_FIRST_VICTIM, NORMAL_LAST_VICTIM, NORMAL_PERSISTENT, NOTALLOC_CLEAN = 4 };""",
    "mcore_in_gm": """template <class T> mcore::Global mcore_in_gm(T* at, int cache) {
        mcore::Global tensor = mcore::in_gm(at, mcore::type<T>.name);
        return tensor.bypass_l2 = cache >= 4, tensor; }""",
    "mcore_in_ub": """template <class T> mcore::Address mcore_in_ub(T* at) {
        asm volatile("" ::"r"(&mcore_vector_buffer));
        const auto position = int(AscendC::TPosition::VECCALC);
        return {uint64_t(at), position, mcore::type<T>.name}; }""",
    "asc_copy_gm2ub_align": """
        void asc_copy_gm2ub_align(auto* dst, auto* src, uint16_t bursts, uint32_t bytes,
            uint8_t left, uint8_t right, bool pads, auto cache, int64_t from, uint32_t to) {
            if (mcore_core_type) mcore::call("mcore.isa.dma.pitched_copies:load", mcore_in_ub(dst),
                mcore_in_gm(src, int(cache)), int64_t(bursts), bytes, int64_t(left),
                int64_t(right), pads, from, to); }
        void asc_copy_gm2ub_align(auto* dst, auto* src, uint32_t bytes) {
            asc_copy_gm2ub_align(dst, src, 1, bytes, 0, 0, false, 0, 0, 0); }""",
    "asc_copy_ub2gm_align": """
        void asc_copy_ub2gm_align(auto* dst, auto* src, uint16_t bursts, uint32_t bytes,
            auto cache, int64_t to, uint32_t from) {
            if (mcore_core_type) mcore::call("mcore.isa.dma.pitched_copies:store",
                mcore_in_gm(dst, int(cache)), mcore_in_ub(src), int64_t(bursts), bytes, to, from); }
        void asc_copy_ub2gm_align(auto* dst, auto* src, uint32_t bytes) {
            asc_copy_ub2gm_align(dst, src, 1, bytes, 0, 0, 0); }""",
    **{
        f"{name}_sync": f"void {name}_sync(auto... all) {{ {name}(all...); asc_sync(); }}"
        for name in ("asc_copy_gm2ub_align", "asc_copy_ub2gm_align")
    },
    **{
        f"asc_{name}": f"""inline void asc_{name}(pipe_t pipe, uint8_t id) {{
            mcore::call("mcore.isa.sync.mutex:{name}", pipe, int64_t(id)); }}"""
        for name in ("lock", "unlock")
    },
    **{
        f"asc_sync_intra_{name}": f"""inline void asc_sync_intra_{name}(pipe_t pipe, uint64_t id) {{
            {verb}_intra_block(pipe, id); }}"""
        for name, verb in (("arrive", "set"), ("wait", "wait"))
    },
    "QuantMode_post": "enum class QuantMode_post { NoConv };",
    "asc_get_vf_len": "constexpr int64_t asc_get_vf_len() { return AscendC::VECTOR_REG_WIDTH; }",
}


def _register_functions() -> Iterator[tuple[str, str]]:
    """Each name without its prefix, and what it calls in `AscendC::Reg`."""
    yield from re.findall(r"(\w+)=(\w+)", _RENAMED)
    plain = "AscendC::Reg::DefaultType"
    for name in "eq", "ne", "lt", "le", "gt", "ge":
        yield name, f"Compare<{plain}, AscendC::CMPMODE::{name.upper()}>"
        yield f"{name}_scalar", f"Compares<{plain}, AscendC::CMPMODE::{name.upper()}>"
    for name in "sum", "max", "min":
        how = f"<AscendC::ReduceType::{name.upper()}>"
        yield f"reduce_{name}", f"Reduce{how}"
        yield f"reduce_{name}_datablock", f"ReduceDataBlock{how}"
    for name in "rint", "floor", "ceil", "round", "trunc":
        yield name, f"Truncate<{plain}, AscendC::RoundMode::CAST_{name.upper()}>"
    for bits in 8, 16, 32:
        yield f"update_mask_b{bits}", f"UpdateMask<uint{bits}_t>"


@cache
def _definitions() -> dict[str, str]:
    """By name, each after those that it uses."""
    texts = dict(_BY_HAND)
    for element in _ELEMENTS.split():
        texts[f"vector_{element}"] = f"using vector_{element} = AscendC::Reg::RegTensor<{element}>;"
    for pattern in _PATTERNS.split():
        value = f"std::integral_constant<Pattern, Pattern::{pattern}>"
        value = value.replace("Pattern", "AscendC::Reg::MaskPattern")
        texts[f"PAT_{pattern}"] = f"constexpr {value} PAT_{pattern};"
    forms = [(name, "auto&&... all", f"{call}(all...)") for name, call in _register_functions()]
    forms += [
        (f"create_mask_b{bits}", "auto pattern", f"CreateMask<uint{bits}_t, pattern.value>()")
        for bits in (8, 16, 32)
    ]
    for offset, added in ("", ""), ("int32_t offset, ", " + offset"):
        forms += [
            ("loadalign", f"auto& to, auto* at, {offset}"[:-2], f"LoadAlign(to, at{added})"),
            (
                "storealign",
                f"auto* at, auto& from, {offset}const vector_bool& mask",
                f"StoreAlign(at{added}, from, mask)",
            ),
        ]
    for name, parameters, call in forms:
        text = f"{UNWATCHED} auto asc_{name}({parameters}) {{ return AscendC::Reg::{call}; }}"
        texts[f"asc_{name}"] = texts.get(f"asc_{name}", "") + text
    return texts


def with_needs(words: Names[str]) -> Names[str]:
    """`words`, and those that the definitions of the names among them use."""
    if not {"mcore_c_api", "mcore_has_registers"} <= words:
        return words
    texts = (text for name, text in _definitions().items() if name in words)
    more = {*words, *re.findall(r"\w+", " ".join(texts))}
    return words if more == words else with_needs(more)


def declarations(words: Names[str]) -> str:
    if not {"mcore_c_api", "mcore_has_registers"} <= words:
        return ""
    return "\n".join(text for name, text in _definitions().items() if name in words)
