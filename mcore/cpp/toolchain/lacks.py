"""Telling a source that is wrong from one that uses a part of the toolkit that mcore lacks.

The compiler says which names it cannot find. A name that mcore has is never among them, so a row
here does no harm once its feature exists.
"""

import re
from functools import cache

from mcore.cpp.toolchain.syntax import collapsed

_NAMES = {
    "the inside of the Matmul library, for which there is --bare": r"""
        MATMUL_(?:USE_MODULE\w*|MODULE|ALLOW_USING\w*) Copy(?:Cube(?:In|Out)|CubeInParams)
        CubeInBuffer Kfc(?:Server|CommClient) MatmulTypeWithScale MatmulWithScalePolicy
        Split[MN]MatmulPolicy
    """,
    "the convolution templates": "T?Conv3[Dd]\\w* ConvBackpropApi ConvCommonApi Conv2D Gemm",
    "register-level vector code": r"""
        MicroAPI Reg RegTensor MaskReg __VEC_SCOPE__ __simd_(?:vf|callee)__ __local_mem__ VF_CALL
        asc_vf_call
    """,
    "SIMT code, which only the 950 runs": r"""
        Simt __simt_(?:vf|callee)__ LAUNCH_BOUND __launch_bounds__ threadIdx blockDim dim3
    """,
    "the Tensor and C interfaces": r"""
        Te TensorTrait Make(?:Layout|Shape|Stride|Coord) asc_[a-z0-9_]+
    """,
    "communication between chips": "Hccl\\w* Mc2(?:Init|Cc)Tiling\\w* HcomTopoInfo",
    "the ATVOSS templates": r"""
        Ele(?:wise|Base)\w*Tiling\w* BroadcastBaseTiling\w* Reduce(?:Op|Tiling)[A-Z]\w*
        DAGSch
    """,
    "a high-level routine of the 950": r"""
        AntiQuantize Ascend(?:AntiQuant|DeQuant|Quant)(?:Config|Param|Policy) BitwiseNot Dequantize
        Fma GetBroadcastTilingInfo BroadcastTiling Hypot Is(?:Finite|Inf|Nan) Logical(?:Ands?|Not|
        Ors?|Xor) PhiloxRandom Quantize Rint SinCos Where (?:Clamp|Cos|Erf|Fmod|Power|Sin|Tanh|TopK|
        WelfordFinalize)(?:Algo|Config)
    """,
    "a routine's tiler": r"Get\w+TmpSize(?:V2)? Get\w+TmpBufferFactorSize",
    "a call of the basic API": r"""
        Atomic(?:Add|Cas|Exch|Max|Min) (?:De)?Interleave Fused(?:AbsSub|ExpSub|MulsCast) MulsCast
        Mull ResetCtrlSpr (?:Get|Clear)Spr (?:Get|Set)Saturation(?:Flag|Strategy)
        Prelu Get(?:RuntimeUBSize|UBSizeInBytes|VecLen|UintDivMagicAndShift|ReduceMaxMinCount|
        BitCount) (?:Alloc|Release)MutexID Mutex (?:Init|Read|Write)SpmBuffer Load(?:DataUnzip|
        UnzipIndex) LoadImageToLocal SetAippFunctions SetFixPipe(?:Addr|ClipRelu) MmadMx MrgSort4
        RpSort16 Proposal(?:Concat|Extract) Truncate VectorPadding NumericLimits BroadCastVecToMM
        CubeResGroupHandle GroupBarrier KfcWorkspace GetDataObj (?:Get|Set)UserTag
        fp4x2_e[12]m[12]_t int2b_t \w+BitModeParams?
    """,
    "a built-in instruction of the compiler": r"""
        v(?:adds?|sub|muls?|div|maxs?|mins?|abs|exp|ln|rec|r?sqrt|l?relu|not|and|or|sh[lr]|axpy|
        sel|m(?:add|la)(?:relu)?|brcb|copy|gatherb?|transpose|reducev2|bitsort|mrgsort4|c(?:g|
        p)?(?:add|max|min)|cmpv?s?_\w+|conv_\w+) vector_dup scatter_vnchwconv\w* mad(?:_\w+)? dcci
        dsb (?:copy|load)_(?:gm|ubuf|cbuf|matrix_cc)_to_\w+ img2colv2_\w+ create_c\w+_matrix
        set_(?:mask_(?:norm|count)|vector_mask|atomic_\w+|ctrl|padding|nd_para|fpc|fmatrix\w*|
        deqscale|cmpmask|mov_pad_val|va_reg_sb|quant_pre|l1_3d_size|l3d_rpt|loop\w+|intra_block)
        get_(?:ctrl|imm|acc_val|rsvd_cnt|max_min_cnt|cmpmask|para_base|coreid|subblockdim|sys_cnt|
        vms4_sr|buf) rls_buf sbitset[01] ffts_cross_core_sync wait_(?:flag_dev|intra_block)
        s(?:ff|flbits)[01]? bcnt[01] trap __builtin_cce_\w+ addr_cal_mode_t pad_t mem_dsb_t
        Order_t
    """,
    "the inside of the toolkit's library": r"""
        (?:DataCopy|TransData|LoadData|Fixpipe|Duplicate|Cast|Gather|Mmad)\w*(?:Impl|Cal)
        Barrier
    """,
    "a part of the acl runtime": r"""
        aclrt\w*(?:Binary|Function|KernelArgs|LaunchKernel|Callback|HostFunc|Report|Notify|Label|
        Ipc|MemPool|Physical|apMem|MemAddress|Shareable|Symbol|Allocator|Peer|Overflow|ResLimit|
        StreamAttr|StreamGet|SysParam|Exception|Timeout|TimeOut)\w* aclprof\w+ aclmdl\w+
        ACL_STREAM_ATTR_\w+ rt(?:RegisterAllKernel|DevBinary\w*|KernelLaunch\w*)
    """,
    "the layer under hand-written aclnn code": "op GetCurrentPlatformInfo",
    "a part of the compiler's dialect": r"""
        __\w+_(?:extern_array|array_outside_a_function|array_with_an_initialiser|on_an_address_space)__
        __\w+_declaration_of_mixed_kinds__ __specialisation_in_a_class_\w+__
    """,
    "graph mode": "OpExecuteContext OpCheckContext InferFormatContext ExeResGenerationContext",
    "host code outside an operator project": "gert ge optiling OpDef",
}
"""Regular expressions for the names of each feature."""

_LIBRARIES = {
    "the ATVOSS templates": "(?:.*/)?atvoss/.*",
    "communication between chips": ".*(?:hccl|shmem|hcom).*",
    "an aclnn operator whose project is not given with --operator": r"(?:aclnnop/)?aclnn_\w+\.h",
    "the toolkit's other libraries": r"""
        (?:ascendc|base|aclnn|aclnnop|acl|opdev|graph|register|exe_graph|runtime|platform|mmpa|
        experiment|basic_api|adv_api|impl|lib|micro_api|simt_api|c_api|tensor_api|op_common)/.*
    """,
    "a library that is given with -I or include=": r"""
        (?:catlass|tla|pto|act|cmct|blaze|nlohmann|ATen|c10|torch|torch_npu|gtest|gmock)/.*
    """,
}
"""The same for headers."""

_QUOTED = "['\u2018]([^'\u2019]+)['\u2019]"
_UNKNOWN_NAME = re.compile(
    rf"{_QUOTED}(?: in namespace \S+)? (?:was not declared|has not been declared|is not a member"
    rf"|does not name a|is not a namespace|is not a template|is not a class)"
    rf"|(?:no member named|no arguments to|incomplete type|has not been declared in) {_QUOTED}"
)
_NO_HEADER = re.compile("(.*): No such file or directory")
_ERROR = re.compile(r"(?m)^(?:(.*?:\d+)(?::\d+)?: )?.*?\berror: (.*)$")

_LONG = 200
"""A longer message loses its template arguments."""

_ADVICE = {
    "McoreTiling": "GET_TILING_DATA does not know the tiling struct; name it with "
    "REGISTER_TILING_DEFAULT or REGISTER_TILING_DATA_CLASS, or give load its name as tiling=",
    "mcore_tiling_key": "the tiling key must be a constant here; give it as -DTILING_KEY_VAR=KEY",
}


@cache
def _pattern(listed: str) -> re.Pattern[str]:
    return re.compile("|".join(re.sub(r"\|\s+", "|", listed).split()))


def _feature(table: dict[str, str], name: str) -> str | None:
    return next((what for what, listed in table.items() if _pattern(listed).fullmatch(name)), None)


def lacking(output: str) -> dict[str, str]:
    """Each name or header of the toolkit that the compiler missed, and its feature."""
    found: dict[str, str] = {}
    if "internal compiler error" in output:
        found["a way round a crash of g++"] = "a later g++ may build it"
    if "ChosenByAddressSpace" in output:
        found["overloads that differ only in address spaces"] = "a part of the compiler's dialect"
    if "explicit specialization in non-namespace scope" in output:
        found["a member's specialisation that deduces its arguments"] = "write them out"
    for _, message in _ERROR.findall(output):
        if header := _NO_HEADER.match(message):
            table, names = _LIBRARIES, [header[1]]
        elif refused := re.match(r"static assertion failed: (__\w+__)$", message):
            table, names = _NAMES, [refused[1]]
        elif unknown := _UNKNOWN_NAME.search(message):
            scopes = (unknown[1] or unknown[2]).split()[-1].split("::")
            table, names = _NAMES, scopes[-1:]
        else:
            continue
        found |= {name: what for name in names if (what := _feature(table, name))}
    return found


def first_error(output: str) -> str:
    """The compiler's first error in one line, or else the linker's."""
    if undefined := re.search(r"undefined reference to .*|multiple definition of .*?'", output):
        return undefined[0]
    if not (error := _ERROR.search(output)):
        return output.strip().partition("\n")[0]
    place, message = error.groups("")
    message = next((advice for word, advice in _ADVICE.items() if word in message), message)
    if len(message) > _LONG:
        message = collapsed(message, "<", "\0").replace("\0", "<...>")
    return f"{place.rpartition('/')[2]}: {message}".removeprefix(": ")
