"""The headers of CANN that sources include, and what stands in for each."""

import re
from itertools import product

_BASIC = """
    basic_intf common cube_intf log operator_intf operator_list_tensor_intf tensor tpipe type utils
    vec_intf
"""
_HIGH_LEVEL = """
    activation/gelu activation/sigmoid activation/silu activation/softmax activation/softmaxflashv2
    activation/swiglu index/arithprogression normalization/rmsnorm pad/broadcast
    quantization/ascend_quant utils/init_global_memory
"""
_MATHS = """
    acos acosh asin asinh atan atanh axpy ceil clamp cos cosh cumsum digamma erf erfc exp floor frac
    lgamma log power round sign sin sinh tan tanh trunc xor
"""
_OTHERS = """
    ascendc/host_api/tiling/template_argument cpu_debug_launch graph/c_types
    kernel_tiling/kernel_tiling register/op_impl_registry register/tilingdata_base
    utils/debug/asc_assert utils/debug/asc_dump utils/debug/asc_printf
"""
_NOT_EMULATED = {
    "the host tiling libraries; compute the tiling yourself": """
        adv_api/tiling_api exe_graph/runtime/tiling_context platform/platform_ascendc
        register/op_def_registry tiling/platform/platform_ascendc tiling/tiling_api tiling_api
        utils/tiling/platform/platform_ascendc
    """,
    "the C++ Matmul and convolution templates; use LoadData, Mmad and Fixpipe": """
        adv_api/conv/conv3d/conv3d_api adv_api/matmul/matmul adv_api/matmul/matmul_intf
        adv_api/matmul_intf lib/matmul/matmul lib/matmul_intf
    """,
    "the register-level, SIMT, Tensor and C interfaces": """
        c_api/asc_simd simt_api/asc_simt simt_api/common_functions tensor_api/tensor
    """,
}
_TELLING_NAMES = [
    r"TCubeTiling|platform_ascendc|gert::|\bTilingContext",
    r"\b(?:Matmul|MatmulType|MatmulImpl|matmul|Conv3D)\b\W",
    r"\b(?:MicroAPI|Reg|Simt|Te)\b\W|__VEC_SCOPE__|__simd_vf__|__simt_vf__",
]


def refusal(messages: str) -> str:
    """If the compiler's messages miss something that is not emulated, a clause that says so."""
    for what, names in zip(_NOT_EMULATED, _TELLING_NAMES):
        if re.search(f"error: .*(?:{names})", messages):
            return f"; mcore does not emulate {what}"
    return ""


def stand_ins() -> dict[str, str]:
    """The text for each file name. It is empty where kernel_operator.h has the contents already."""
    ours = [
        *map("".join, product(["kernel_", "basic_api/kernel_"], _BASIC.split())),
        *map("".join, product(["adv_api/", "lib/"], _HIGH_LEVEL.split())),
        *map("".join, product(["adv_api/math/", "lib/math/"], _MATHS.split())),
        *_OTHERS.split(),
    ]
    texts = dict.fromkeys(ours, "")
    for what, names in _NOT_EMULATED.items():
        texts |= dict.fromkeys(names.split(), f'#error "mcore does not emulate {what}"\n')
    return {f"{name}.h": text for name, text in texts.items()}
