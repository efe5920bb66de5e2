"""The C API of c_api/asc_simd.h: thin functions over the intrinsics, in families.

Arguments are passed on as they come, so the intrinsic's parameters give them their widths.
"""

import re
from collections.abc import Container, Iterator
from functools import cache

from mcore.cpp.bindings.intrinsics import paragraphs
from mcore.isa.intrinsics import FORMS
from mcore.isa.intrinsics.table import EVERYWHERE


def _pairs(text: str) -> list[list[str]]:
    return [each.split("=") for each in text.split()]


_RENAMED = """
    bitsort=vbitsort brcb=vbrcb clear_nthbit=sbitset0 clz=clz datacache_preload=dc_preload ffs=sff1
    ffz=sff0 get_acc_val=get_acc_val get_block_idx=get_block_idx get_block_num=get_block_num
    get_cmp_mask=get_cmpmask get_core_id=get_coreid get_ctrl=get_ctrl get_phy_buf_addr=get_imm
    get_icache_preload_status=get_icache_prl_st get_rsvd_count=get_rsvd_cnt
    get_sub_block_id=get_subblockid get_sub_block_num=get_subblockdim get_system_cycle=get_sys_cnt
    icache_preload=preload mmad=mad mmad_s4=mad_s4 mmad_sparse=mad_sp mrgsort4=vmrgsort4 popc=bcnt1
    set_atomic_none=set_atomic_none set_cmp_mask=set_cmpmask set_ctrl=set_ctrl
    set_ffts_base_addr=set_ffts_base_addr set_l0c_copy_prequant=set_quant_pre
    set_l13d_size=set_l1_3d_size set_mask_count=set_mask_count set_mask_norm=set_mask_norm
    set_nthbit=sbitset1 set_vector_mask=set_vector_mask sflbits=sflbits sync_data_barrier=dsb
    sync_notify=set_flag sync_pipe=pipe_barrier sync_wait=wait_flag transpose=vtranspose
    transto5hd_b8=scatter_vnchwconv_b8 transto5hd_b16=scatter_vnchwconv_b16
    transto5hd_b32=scatter_vnchwconv_b32 zero_bits_cnt=bcnt0 sync_block_wait=wait_flag_dev
    sync_subblock_wait=wait_flag_dev sync_inter_wait=wait_flag_dev
    copy_l12l0c=copy_matrix_cbuf_to_cc get_ffts_base_addr=get_ffts_base_addr get_status=get_status
    get_l0c2gm_prequant=get_fpc get_l0c2gm_relu=get_fpc get_l0c2gm_unitflag=get_fpc squeeze=vreduce
    get_overflow_status=get_overflow_status get_phy_stack_base=get_stack_phy_base
    get_reduce_max_cnt=get_max_min_cnt get_reduce_min_cnt=get_max_min_cnt
    get_smmu_tag_version=get_smmu_tag_ver get_sys_virtual_base=get_sys_va_base
    load_image_to_cbuf=load_image_to_cbuf set_l0c2gm_lrelu_alpha=set_lrelu_alpha
"""
_UNARY = "abs=vabs copy=vcopy exp=vexp log=vln not=vnot rcp=vrec relu=vrelu rsqrt=vrsqrt sqrt=vsqrt"
_BINARY = """
    add=vadd and=vand div=vdiv fma=vmla max=vmax min=vmin mul=vmul mul_add=vmadd or=vor sub=vsub
    mul_add_relu=vmaddrelu select=vsel mul_cast_half2int8=vmulconv_f162s8
    mul_cast_half2uint8=vmulconv_f162u8
"""
_WITH_SCALAR = """
    add_scalar=vadds axpy=vaxpy leakyrelu=vlrelu max_scalar=vmaxs min_scalar=vmins mul_scalar=vmuls
    shiftleft=vshl shiftright=vshr
"""
_REDUCTIONS = """
    datablock_reduce_max=vcgmax datablock_reduce_min=vcgmin datablock_reduce_sum=vcgadd
    pair_reduce_sum=vcpadd
"""
_TYPES = {"f16": "half", "f32": "float", "bf16": "bfloat16", "u8": "uint8"}
_ROUNDINGS = {"": "", "r": "_rn", "f": "_rd", "c": "_ru", "a": "_rna", "z": "_rz", "o": "_ro"}
_ATOMICS = "bfloat=bf16 float=f32 float16=f16 int=s32 int16=s16 int8=s8"

_PACKED = {
    "asc_fill_value_config": (0, "repeat : 15, : 1, blk_num : 15, : 1, dst_gap : 15"),
    "asc_store_atomic_config": (0, "atomic_type : 3, atomic_op : 2"),
    "asc_load3d_v2_config": (1 << 16, "rpt_stride : 16, rpt_time : 8, rpt_mode : 1"),
    "asc_l13d_fmatrix_config": (
        0,
        "l1_height : 16, l1_width : 16, "
        + ", ".join(f"padding_{side}_size : 8" for side in ("left", "right", "top", "bottom")),
    ),
}
"""Packed words, with their initial values and their fields."""

_Function = tuple[str, str]
"""A name without its prefix, and the definition of one overload."""


def _function(name: str, parameters: str, body: str) -> _Function:
    """Each word of `parameters` is one of any type, and `rest` stands for all that follow."""
    listed = ", ".join(f"auto{'...' * (each == 'rest')} {each}" for each in parameters.split())
    return name, f"inline auto asc_{name}({listed}) {{ {body}; }}"


def _by_width(statement: str) -> str:
    """`statement` with the bits of the elements of `dst` in place of each @."""
    cases = (statement.replace("@", bits) for bits in ("8", "16", "32s"))
    test = "if constexpr (sizeof(*dst) == {}) {{}}; else ".format
    return (test(1) + test(2) + "{}").format(*cases).replace("align_b32s", "align_b32")


def _vector(name: str, operands: str, call: str, strides: str) -> Iterator[_Function]:
    """The form with repeats and strides, which `call` takes as its @, and the form with a count."""
    listed = ", ".join(operands.split())
    whole = call.replace("@", f"{listed}, repeats, stride, rest...")
    yield _function(name, f"{operands} repeats stride rest", whole)
    counted = f"set_vector_mask(0, uint32_t(count)); asc_{name}({listed}, 1, {strides})"
    yield _function(name, f"{operands} count", f"set_mask_count(); {counted}; set_mask_norm()")


def _dense(*pointers: str) -> str:
    """The strides of dense operands. A repeat follows the wider of the first two."""
    bits = [f"mcore::bits<std::remove_cvref_t<decltype(*{each})>>" for each in pointers]
    return ", ".join([*"1" * len(bits), *(f"8 * {n} / max({bits[0]}, {bits[1]})" for n in bits)])


def _vector_functions() -> Iterator[_Function]:
    unary, binary = _dense("dst", "src"), _dense("dst", "a", "b")
    for name, intrinsic in [*_pairs(_UNARY), ["deq_int322half", "vconv_deq"]]:
        yield from _vector(name, "dst src", f"{intrinsic}(@)", unary)
    for name, intrinsic in _pairs(_BINARY):
        yield from _vector(name, "dst a b", f"{intrinsic}(@)", binary)
    for name, intrinsic in _pairs(_WITH_SCALAR):
        yield from _vector(name, "dst src value", f"{intrinsic}(@)", unary)
    yield from _vector("shiftright_round", "dst src value", "vshr(@, true)", unary)
    for name in "add", "sub":
        call = (
            f"if constexpr (sizeof(*dst) == sizeof(*a)) v{name}relu(@); "
            f"else if constexpr (sizeof(*a) == 4) v{name}reluconv_f322f16(@); "
            f"else if constexpr (mcore::is_float<std::remove_cvref_t<decltype(*a)>>) "
            f"v{name}reluconv_f162s8(@); else v{name}reluconv_s162s8(@)"
        )
        yield from _vector(f"{name}_relu", "dst a b", call, binary)
    for intrinsic in FORMS:
        if cast := re.fullmatch(r"vconv_([a-z]+(?:4|8|16|32|64))2([a-z]+\d+)(\D?)", intrinsic):
            src, dst = (_TYPES.get(each, each.replace("s", "int")) for each in cast.groups()[:2])
            if dst != "b8":
                name, strides = f"{src}2{dst}{_ROUNDINGS[cast[3]]}", unary
            else:
                name, strides = f"{cast[1][:-3]}_int162b8_{cast[3]}", "1, 1, 8, 8"
            yield from _vector(name, "dst src", f"{intrinsic}(@)", strides)

    calls = {name: f"{intrinsic}(@)" for name, intrinsic in _pairs(_REDUCTIONS)}
    calls["repeat_reduce_sum"] = "vcadd(@, false)"
    for order in "value_index", "index_value", "only_value", "only_index":
        for kind in "max", "min":
            calls[f"repeat_reduce_{kind}_{order}"] = f"vc{kind}(@, {order.upper()})"
    for name, call in calls.items():
        yield from _vector(name, "dst src", call, "1, 1, 8")
    for name in "eq", "ne", "lt", "le", "gt", "ge":
        call = f"vcmp_{name}(rest...); else vcmpv_{name}(rest...)"
        call = f"if constexpr (sizeof...(rest) == 9) {call}"
        yield _function(name, "rest", call)
        yield _function(f"{name}_scalar", "rest", f"vcmpvs_{name}(rest...)")


def _copy_functions() -> Iterator[_Function]:
    with_stream = {
        "gm2ub": "copy_gm_to_ubuf",
        "ub2gm": "copy_ubuf_to_gm",
        "ub2ub": "copy_ubuf_to_ubuf",
        "l12gm": "copy_cbuf_to_gm",
        "l0c2gm": "copy_matrix_cc_to_gm",
        "l0c2l1": "copy_matrix_cc_to_cbuf",
        "gm2ub_align": "copy_gm_to_ubuf_align_b@",
        "ub2gm_align": "copy_ubuf_to_gm_align_b@",
        "gm2l1_nd2nz": "copy_gm_to_cbuf_multi_nd2nz_b@",
    }
    calls = {path: f"{name}(dst, src, 0, a, b, rest...)" for path, name in with_stream.items()}
    calls["l12bt"] = "copy_cbuf_to_bt(dst, src, a, b, rest...)"
    calls["l12fb"] = "copy_cbuf_to_fbuf(dst, src, a, b, rest...)"
    is_int4 = "if constexpr (std::is_same_v<decltype(dst), int4b_t*>)"
    for side in "ab":
        for path, name, ending in [
            (f"gm2l0{side}", f"load_gm_to_c{side}", ", 0, inc"),
            (f"l12l0{side}", f"load_cbuf_to_c{side}", ", 0, false, inc"),
            (f"l12l0{side}_trans", f"load_cbuf_to_c{side}_transpose", ""),
            (f"img2col{side}", f"img2colv2_cbuf_to_c{side}", ""),
        ]:
            arguments = f"(dst, src, a, b, rest...{ending})"
            nibbles = f"{is_int4} {name}_s4{arguments}; else " * (f"{name}_s4" in FORMS)
            calls[path] = f"{nibbles}{name}{arguments}"
        unfolding, plain = calls.pop(f"img2col{side}"), calls[f"l12l0{side}"]
        either = f"if constexpr (sizeof...(rest) > 2) {{ {unfolding}; }} else {plain}"
        calls[f"l12l0{side}"] = either
    for path, call in calls.items():
        yield _function(
            f"copy_{path}", "dst src a b rest", _by_width(call) if "@" in call else call
        )

    by_size = dict.fromkeys(["gm2ub", "ub2gm", "ub2ub", "l12fb"], "1, bytes / 32, 0, 0")
    by_size |= dict.fromkeys(["gm2ub_align", "ub2gm_align"], "1, bytes, 0, 0, 0, 0")
    for path, fields in (by_size | {"l12bt": "0, 1, bytes / 32, 0, 0"}).items():
        yield _function(f"copy_{path}", "dst src bytes", f"asc_copy_{path}(dst, src, {fields})")
    for mode in range(1, 9):  # The intrinsic refuses each.
        call = f"copy_gm_to_cbuf(dst, src, 0, 1, 1, 0, 0, PAD_MODE{mode})"
        yield _function(f"copy_gm2l1_pad{mode}", "dst src rest", call)
    for name, buffer in _pairs("l0a=ca l0b=cb l1=cbuf"):
        call = f"create_{buffer}_matrix(dst, packed.config, value)"
        yield _function(f"fill_{name}", "dst value packed", call)


def _scalar_functions() -> Iterator[_Function]:
    for name, intrinsic in _pairs(_RENAMED):
        yield _function(name, "rest", f"return {intrinsic}(rest...)")
    for mode in "add", "max", "min":
        for name, short in _pairs(_ATOMICS):
            call = f"set_atomic_{mode}(), set_atomic_{short}()"
            yield _function(f"set_atomic_{mode}_{name}", "", call)
    for number, name in enumerate(["inter", "subblock", "block"]):
        call = f"ffts_cross_core_sync(pipe, 1 | {number} << 4 | (flag & 15) << 8)"
        yield _function(f"sync_{name}_arrive", "pipe flag", call)
    for scope in "all", "ub", "out", "atomic":
        call = f"dcci(nullptr, ENTIRE_DATA_CACHE, CACHELINE_{scope.upper()})"
        yield _function(f"dcci_entire_{scope}", "", call)


@cache
def _definitions() -> dict[str, str]:
    """By name, each after those that it uses."""
    texts = {
        name: f"union {name} {{ uint64_t config = {initial}; struct {{ uint64_t {fields}; }}; }};"
        for name, (initial, fields) in _PACKED.items()
    }
    for name, text in (*_vector_functions(), *_copy_functions(), *_scalar_functions()):
        texts[f"asc_{name}"] = texts.get(f"asc_{name}", "") + text
    texts |= paragraphs("c_api.h")
    for name in [*texts]:
        body = f"{name}(rest...); pipe_barrier(PIPE_ALL)"
        texts[f"{name}_sync"] = _function(f"{name[4:]}_sync", "rest", body)[1]
    return texts


def _needs(name: str) -> set[str]:
    """A name of the C API, and every word that its definition leads to."""
    words = set(re.findall(r"\w+", _definitions()[name]))
    return words.union(*map(_needs, words & _definitions().keys() - {name}))


def declarations(wanted: Container[str]) -> tuple[list[str], set[str]]:
    """The definitions of the names in `wanted`, and the words that they use in turn.

    The 950 gets those that need no intrinsic which only the 910B has.
    """
    if "mcore_c_api" not in wanted:
        return [], set()
    needs = [_needs(name) for name in _definitions() if name in wanted]
    if "mcore_tensor_intrinsics" not in wanted:
        needs = [words for words in needs if words & FORMS.keys() <= EVERYWHERE]
    words = set[str]().union(*needs)
    return [text for name, text in _definitions().items() if name in words], words
