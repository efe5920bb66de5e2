"""The headers of CANN that sources include, and what stands in for each.

Most stand-ins are empty: either every source sees their contents already, or mcore lacks them and
lacks.py names what the source goes on to use.
"""

import re
from functools import cache
from itertools import product

_MATHS = """acos,acosh,asin,asinh,atan,atanh,axpy,bitwise_and,bitwise_not,bitwise_or,bitwise_xor,
    ceil,clamp,cos,cosh,cumsum,digamma,erf,erfc,exp,floor,fma,fmod,frac,hypot,is_finite,is_inf,
    is_nan,lgamma,log,philox,power,rint,round,sign,sin,sincos,sinh,tan,tanh,trunc,where,xor"""
_ROUTINES = {
    "activation": """geglu,gelu,logsoftmax,reglu,sigmoid,silu,simplesoftmax,softmax,softmaxflash,
        softmaxflashv2,softmaxflashv3,softmaxgrad,swiglu,swish""",
    "filter": "dropout",
    "index": "arithprogression",
    "math": _MATHS,
    "normalization": """batchnorm,deepnorm,groupnorm,layernorm,layernormgrad,layernormgradbeta,
        normalize,rmsnorm,welfordfinalize""",
    "pad": "broadcast,pad",
    "quantization": "antiquantize,ascend_antiquant,ascend_dequant,ascend_quant,dequantize,quantize",
    "reduce": "mean,reduce,reduce_xor_sum,sum",
    "select": "selectwithbytesmask",
    "sort": "sort,topk",
    "transpose": "confusion_transpose,transdata",
    "utils": "init_global_memory",
}
"""The high-level routines, by folder. Older toolkits had a folder for each."""

# Braces hold alternatives, as in a shell.
_EMPTY = """
    {,basic_api/}kernel_{base_types,basic_intf,check,common,cube_intf,event,log,macros,
        operator_intf,prof_trace_intf,reg,scalar,scalar_convert,tensor,tensor_base,tensor_impl,
        tpipe,tpipe_impl,type,utils,utils_base,vec_intf}
    {,basic_api/}kernel_struct_{binary,brcb,data_copy,fixpipe,gather,mm,proposal,transpose,unary}
    {,basic_api/}kernel_operator_{atomic,block_sync,cache,common,data_copy,determine_compute_sync,
        dump_tensor,fixpipe,limits,list_tensor,mm,proposal,scalar,set_atomic,swap_mem,sys_var,utils,
        vec_binary,vec_binary_scalar,vec_brcb,vec_cmpsel,vec_createvecindex,vec_duplicate,
        vec_gather,vec_gather_mask,vec_mulcast,vec_reduce,vec_scatter,vec_ternary_scalar,
        vec_transpose,vec_unary,vec_vconv}_intf
    ascendc/basic_api/interface/kernel_operator_list_tensor_intf
    impl/dav_c220/kernel_operator_reg_others_impl cpu_debug_launch stub_{def,fun}
    utils/debug/asc_{assert,dump,printf,time}
    utils/std/{algorithm,cmath,tuple,type_traits,utility} adv_api/kernel_api
    utils/init_global_memory

    {lib,adv_api}/{conv/conv3d/conv3d_api,hccl/hccl}
    tiling/hccl/hccl_tiling tensor_api/tensor
    {,basic_api/}reg_compute/kernel_reg_compute_{intf,utils} micro_api/kernel_micro_intf

    {,op_common/}log/error_code {,op_host/,op_common/op_host/}util/opbase_export
    {,op_common/}atvoss/{elewise/elewise_base_struct,broadcast/broadcast_base_struct,
        reduce/reduce_tiling_data}
    {,aclnn/}opdev/platform
"""
_CONTEXTS = """
    register/{op_def,op_def_registry,op_impl_registry,register_types,tilingdata_base,
        device_op_impl_registry,op_config_registry}
    {exe_graph/,}runtime/{compute_node_info,continuous_vector,extended_kernel_context,
        infer_datatype_context,infer_shape_context,infer_shape_range_context,kernel_run_context,
        op_execute_context,range,runtime_attrs,runtime_tensor,shape,storage_format,storage_shape,
        tensor,tiling_context,tiling_data,tiling_parse_context}
    graph/{ascend_string,c_types,ge_error_codes,operator,tensor,types,utils/type_utils}
"""
"""An operator project's host code sees these unasked."""
_ATVOSS = "{,op_common/}atvoss/{elewise/elewise,broadcast/broadcast,reduce/reduce}_tiling"
"""mcore lacks what these declare, but sources lean on the helpers that they bring in."""
_OPBASE = "{,op_host/,op_common/op_host/}"
_TEMPLATE_ARGUMENTS = "{,ascendc/host_api/,utils/}tiling/template_argument"
_HOST = {
    "log": "{,op_common/}log/log",
    "slog": """{toolchain/,base/,}{slog,alog_pub,dlog_pub,log_types} base/err_msg
        {,common/util/}error_manager/error_manager""",
    "math_util": f"{_OPBASE}util/math_util {_ATVOSS}",
    "platform_util": f"{_OPBASE}util/platform_util {_ATVOSS}",
    "shape_util": f"""{_OPBASE}util/{{shape,const}}_util
        {_OPBASE}infershape_{{broadcast,elewise,reduce}}_util""",
    "halves": f"{_OPBASE}util/{{fp16,bfloat16}}",
    "tiling_util": f"{_OPBASE}tiling_base_util {_ATVOSS}",
    "tiling_class": f"{_OPBASE}tiling_base_class",
    "template_keys": _TEMPLATE_ARGUMENTS,
    "prototypes": "graph/operator_reg",
}
"""What only an operator's host code sees, by its header in include/mcore/host."""
_TILERS = """{,tiling/,adv_api/,lib/}tiling_api {lib,adv_api,tiling}/{matmul,matrix}/{matmul_tiling,
    matmul_tiling_base,matmul_tilingdata,bmm_tiling}"""
_SIMT = """
    simt_api/{asc_bf16,asc_fp16,asc_fp8,asc_simt,common_functions,device_atomic_functions,
        device_functions,device_sync_functions,device_types,device_warp_functions,math_constants,
        math_functions,vector_functions}
    simt_api/cpp/kernel_simt_{,atomic_,cast_,cmp_,common_,math_,transcendental_,warp_level_}intf
"""
"""Each only says that the source wants the names of bindings/simt.py."""
_GROUPS = '#if MCORE_SIMT\nstruct mcore_simt_header;\n#include "mcore/simt_groups.h"\n#endif\n'
_ANYWHERE = {
    "host/platform": f"""{{,tiling/,utils/tiling/}}platform/platform_ascendc {_TILERS}
        platform/{{soc_spec,platform_infos_def,platform_info,platform_info_def}}""",
    "host/op_halves": "{,aclnn/}opdev/{fp16_t,bfloat16}",
    "matmul_intf": "{lib,adv_api}/{,matmul/}matmul_intf",
    "matmul": "{lib,adv_api}/{,matrix/}matmul/{matmul,matmul_client,constant_tiling}",
    "matmul_config": "{lib,adv_api}/{,matrix/}matmul/{tiling,matmul_config}",
    "host/securec": "securec",
    "c_api": """c_api/{asc_simd,utils_intf,atomic/atomic,cache_ctrl/cache_ctrl,misc/misc,sync/sync,
        cube_compute/cube_compute,cube_datamove/cube_datamove,scalar_compute/scalar_compute,
        sys_var/sys_var,vector_compute/vector_compute,vector_datamove/vector_datamove}""",
    "host/runtime": "runtime/{rt,rt_ffts}",
    "generated/kernel_tiling": "kernel_tiling/kernel_tiling",
    "kernel_util": "{,op_common/}op_kernel/{math,platform}_util",
}
"""By its header in include/mcore."""


def expanded(patterns: str) -> list[str]:
    names = []
    for pattern in re.sub(r",\s+", ",", patterns).split():
        choices = [part.split(",") for part in re.split("[{}]", pattern)]
        names += ["".join(parts) + ".h" for parts in product(*choices)]
    return names


@cache
def stand_ins() -> dict[str, str]:
    """The text for each file name."""
    kernel_side, tilers = _EMPTY, _TILERS
    for folder, listed in _ROUTINES.items():
        kernel_side += f" {{adv_api,lib}}/{folder}/{{{listed}}}"
        kernel_side += f" {{adv_api,lib}}/{folder}/kernel_operator_{{{listed}}}_intf"
        tilers += f" {{adv_api,lib,tiling}}/{folder}/{{{listed}}}_tiling"
        for name in re.findall(r"\w+", listed) if folder != "math" else ():
            kernel_side += f" lib/{name}/kernel_operator_{name}_intf"
            tilers += f" tiling/{name}/{name}_tiling"
    texts = dict.fromkeys(expanded(kernel_side), "")
    texts |= dict.fromkeys(expanded(_SIMT), "struct mcore_simt_header;\n")
    texts["simt_api/cooperative_groups.h"] = _GROUPS
    for ours, patterns in _ANYWHERE.items():
        texts |= dict.fromkeys(expanded(patterns), f'#include "mcore/{ours}.h"\n')
    for ours, patterns in (_HOST | {"tilers": tilers, "direct_launch": _CONTEXTS}).items():
        # Programs and glue have the last two as well, unless the names of types are macros there.
        where = "#ifdef MCORE_HOST" if ours in _HOST else "#ifndef MCORE_TYPE_MACROS"
        for name in expanded(patterns):
            only_there = f'{where}\n#include "mcore/host/{ours}.h"\n#endif\n'
            texts[name] = texts.get(name, "") + only_there
    for name in expanded(_TEMPLATE_ARGUMENTS):
        texts[name] += '#ifdef __NPU_ARCH__\n#include "mcore/generated/numbered_types.h"\n#endif\n'
    return texts
