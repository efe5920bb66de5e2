"""Where Ascend C differs from what the Python names and signatures suggest."""

from typing import Any

import numpy as np

from mcore.numerics.formats import DataType

_TYPES = {"float16": "half", "float32": "float", "float64": "double", "bool": "bool"}
_WORDS = {
    "5hd": "5HD",
    "dcache": "DCache",
    "geglu": "GeGLU",
    "hf32": "HF32",
    "ia": "IA",
    "ib": "IB",
    "icache": "ICache",
    "mm": "MM",
    "reglu": "ReGlu",
    "rmsnorm": "RmsNorm",
    "sff": "SFF",
    "swiglu": "SwiGLU",
    "tpipe": "TPipe",
}

RENAMED = {
    "PipeID": "pipe_t",
    "QuantModes": "QuantMode_t",
    "pad_t": "PadMode_t",  # The intrinsics have the name.
    "FixpipeConfig.layout": "format",
    "FixpipeConfig.is_to_ub": "isToUB",
    "SelMode": "SELMODE",
    "VdeqInfo.offset": "vdeqOffset",
    "VdeqInfo.scale": "vdeqScale",
    "VdeqInfo.sign_mode": "vdeqSignMode",
    "SoftmaxTiling": "SoftMaxTiling",
    "SoftmaxConfig.check_tiling": "isCheckTiling",
    "QuantConfig": "AscendQuantConfig",
    "mcore.asc.adv:adjust_softmax_res": "AdjustSoftMaxRes",
    "mcore.asc.adv:anti_quant": "AscendAntiQuant",
    "mcore.asc.adv:dequant": "AscendDequant",
    "mcore.asc.adv:log_softmax": "LogSoftMax",
    "mcore.asc.adv:simple_softmax": "SimpleSoftMax",
    "mcore.asc.adv:softmax": "SoftMax",
    "mcore.asc:bitwise_and": "And",
    "mcore.asc:bitwise_not": "Not",
    "mcore.asc:bitwise_or": "Or",
    "mcore.asc:data_copy_l1_to_ub": "DataCopyL1ToUB",
    "mcore.asc:icache_preload": "ICachePreLoad",
}

ALSO = {
    "DataCopyParams.dst_stride": "dstGap",
    "DataCopyParams.src_stride": "srcGap",
    "get_sys_workspace": "GetSysWorkSpacePtr",
    "get_task_ratio": "GetTaskRation",
}
"""Other names of a function or field, mostly older ones."""

GLOBAL_ENUMS = {"PipeID", "QuantModes"}
"""The compiler's own enumerations, which are unscoped and outside the namespace."""

TEMPLATES = {
    "FixpipeParamsArch3510": ["CO2Layout format = CO2Layout::ROW_MAJOR"],
    "MultiCopyLoopInfo": ["uint8_t dim"],
    "MultiCopyParams": ["class T", "uint8_t dim"],
}
"""The template parameters of records. One with a field of the element type has `class T`."""

FIELD_TYPES = {
    "DataCopyEnhancedParams.pad_mode_in": "int64_t",
    "FixpipeParamsArch3510.params": (
        "std::conditional_t<format == CO2Layout::COLUMN_MAJOR, Nz2DnParams, Nz2NdParams>"
    ),
    "MultiCopyParams.loop_info": "MultiCopyLoopInfo<dim>",
}

UNREAD_FIELDS = dict.fromkeys(
    ["BinaryRepeatParams", "UnaryRepeatParams"], "uint32_t blockNumber = 8;"
) | {"MultiCopyConfig": "static constexpr uint16_t unsetPad = 0xFFFF;"}
"""Members that kernels name, and that no instruction of an emulated chip reads."""

CONSTRUCTORS = {
    "DataCopyCO12DstParams": [
        "n_size m_size dst_stride src_stride quant_pre relu_pre channel_split nz2nd_en"
    ],
    "FixpipeParamsArch3510": ["n_size m_size src_stride dst_stride"],
    "FixpipeParamsV220": [
        "n_size m_size src_stride dst_stride relu_en",
        "n_size m_size src_stride dst_stride relu_en quant_pre deq_scalar nd_num src_nd_stride "
        "dst_nd_stride unit_flag",
        "n_size m_size src_stride dst_stride relu_en quant_pre deq_scalar nd_num src_nd_stride "
        "dst_nd_stride unit_flag is_channel_split",
    ],
    "InitConstValueParams": ["repeat_times init_value"],
    "LoadData3DParamsV2": [
        "pad_list l1_h l1_w channel_size k_extension m_extension k_start_pt m_start_pt stride_w "
        "stride_h filter_w filter_h dilation_filter_w dilation_filter_h en_transpose en_small_k "
        "pad_value"
    ],
    "LoadData2dTransposeParams": ["start_index repeat_times src_stride dst_gap dst_frac_gap"],
    "LoadData2dTransposeParamsV2": [
        "start_index repeat_times src_stride dst_gap dst_frac_gap src_frac_gap"
    ],
    "MultiCopyParams": ["loop_info"],
    "MmadParams": [
        "m n k unit_flag cmatrix_source cmatrix_init_val",
        "m n k is_bias fm_offset en_ssparse en_winograd_a en_winograd_b",
    ],
}
"""Constructors, besides one that takes every field in order unless a row here is as long."""

RESULT_IN_LAST = {"mcore.asc:gather_mask"}
"""Functions whose result C++ stores through a last parameter. So do those that return a tuple."""

FIXED_IN_A_BLOCK = {
    *("mcore.asc:get_block_idx", "mcore.asc:get_block_num", "mcore.asc:get_task_ratio"),
    *("mcore.asc:get_sub_block_idx", "mcore.asc:get_sub_block_num"),
}
"""Functions that C++ calls only once in a block, so that they cost a scalar loop nothing."""

BEFORE_TYPES = {"reduce_type", "sin_cos_config"}
"""Template parameters that come before the operands' types. Others follow them."""

LENGTHS: dict[str, int | str] = {
    "mask": 2,
    **dict.fromkeys(["dst_shape", "src_shape"], "dim_"),
    **dict.fromkeys(["element_count_list", "element_lengths", "pad_list", "sorted_num"], 4),
    **dict.fromkeys(["dst_or_list", "src_or_list", "offset", "scale", "sign_mode"], 16),
}
"""How many items an array has, by the name of its parameter or field."""

BY_HAND = {
    *("ascend_is_aic", "ascend_is_aiv", "get_arch_version", "get_user_workspace"),
    *("get_data_block_size_in_bytes", "set_load_data_padding_value", "set_pad_value"),
    *("scalar_cast", "scalar_count_leading_zero", "scalar_get_count_of_value"),
    *("scalar_get_sff_value", "count_bits_cnt_same_as_sign_bit"),
}
"""Functions that the headers in include/ declare, although their signatures could be translated."""

TILERS_OF_A_PLATFORM = {
    *(f"get_{each}_max_min_tmp_size" for each in ("broadcast", "round", "top_k", "trans_data")),
    *(f"get_{each}_max_min_tmp_size" for each in ("fma", "is_inf", "is_nan", "rint", "sin_cos")),
    "get_sin_cos_tmp_buffer_factor_size",
    *("get_concat_tmp_size", "get_round_tmp_buffer_factor_size", "get_sort_tmp_size"),
    *("get_un_pad_max_min_tmp_size", "top_k_tiling_func"),
}
"""The tilers whose first parameter in C++ is the platform."""

LEFT_OUT = ("mcore.asc.adv.matmul.", "mcore.operands.matmul_enums")
"""Modules whose paths start so stand for C++ templates that have another shape altogether."""


def spelt(value: Any) -> str:
    """A number, a bool or an element type of mcore, numpy or torch, in C++. Text stays as it is."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, type):
        value = np.dtype(value)
    if isinstance(value, DataType | np.dtype) or str(value).startswith("torch."):
        name = str(value).removeprefix("torch.")
        return _TYPES.get(name, f"{name}_t")
    return str(value)


def camel(name: str) -> str:
    return "".join(_WORDS.get(word, word.capitalize()) for word in name.split("_"))


def function_names(callee: str) -> list[str]:
    name = callee.partition(":")[2]
    return [RENAMED.get(callee, camel(name)), *ALSO.get(name, "").split()]


def tiler_names(name: str) -> list[str]:
    spelt = camel(name)
    for ours, theirs in ("Softmax", "SoftMax"), ("Broadcast", "BroadCast"), ("NdT", "NDT"):
        spelt = spelt.replace(ours, theirs)
    misspelt = ["GetLayerNormNDTillingInfo"] * (name == "get_layer_norm_nd_tiling_info")
    return [spelt.replace("Separate", ""), *misspelt]


def field_names(record: str, field: str) -> list[str]:
    first, _, rest = field.partition("_")
    path = f"{record}.{field}"
    return [RENAMED.get(path, first + camel(rest)), *ALSO.get(path, "").split()]
