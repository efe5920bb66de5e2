"""The public names of pyasc at commit cecba26, and what becomes of those that are not emulated."""

from typing import Any, NoReturn

from mcore.core.core import running
from mcore.findings import Fault, KernelError

_NAMES = {
    "asc": """
        AippChannelPaddingParams AippColorSpaceConvParams AippDataTypeConvParams AippInputFormat
        AippPaddingParams AippParams AippSingleLineParams AippSwapParams AtomicDtype AtomicOp
        BatchMode BinaryRepeatParams BlockMode BrcbRepeatParams CMPMODE CO2Layout CacheLine
        CacheMode CacheRwMode CheckLocalMemoryIAParam CodegenOptions CompileOptions ConstExpr
        CopyRepeatParams CubeFormat DEFAULT_C0_SIZE DataCopyCO12DstParams DataCopyEnhancedParams
        DataCopyExtParams DataCopyPadExtParams DataCopyPadParams DataCopyParams DataFormat
        DataType DcciDst DeqScale FixpipeConfig FixpipeParamsV220 GatherMaskMode GatherMaskParams
        GatherRepeatParams GlobalAddress GlobalTensor HardEvent Hardware InitConstValueParams
        IterateMode IterateOrder LaunchOptions LayoutMode ListTensorDesc LoadData2DParams
        LoadData2DParamsV2 LoadData2dTransposeParams LoadData2dTransposeParamsV2
        LoadData3DParamsV1 LoadData3DParamsV2 LoadData3DParamsV2Pro LoadDataRepeatParam
        LoadImageToLocalParams LocalMemAllocator LocalTensor LocalTensorAuto MaskMode
        MatmulConfigMode MemDsbT MmadParams MrgSort4Info MrgSortSrcList Nd2NzParams
        Nz2NdParamsFull ONE_BLK_SIZE PipeID QuantModes ReduceOrder RoundMode ScheduleType SelMode
        ShapeInfo SliceInfo TBuf TBufPool TOTAL_L0C_SIZE TOTAL_L1_SIZE TPipe TPosition TQue
        TQueBind TensorDesc TransDataTo5HDParams TransposeParamsExt TransposeType
        UnaryRepeatParams VdeqInfo abs add add_deq_relu add_relu add_relu_cast adds array
        ascend_is_aic ascend_is_aiv axpy bilinear_interpolation bitwise_and bitwise_not bitwise_or
        block_reduce_max block_reduce_min block_reduce_sum brcb cast cast_deq ceildiv
        check_local_memory_ia compare compare_scalar copy count_bits_cnt_same_as_sign_bit
        cross_core_set_flag cross_core_wait_flag data_cache_clean_and_invalid data_cache_preload
        data_copy data_copy_pad data_sync_barrier div double dump_acc_chk_point dump_tensor
        duplicate exp fixpipe float16 float32 float64 float_ fused_mul_add fused_mul_add_relu
        gather gather_mask gatherb get_arch_version get_block_idx get_block_num get_cmp_mask
        get_data_block_size_in_bytes get_gather_mask_remain_count get_hccl_context
        get_icache_preload_status get_mrg_sort_result get_program_counter get_shape_size
        get_sort_len get_sort_offset get_store_atomic_config get_sub_block_idx get_sub_block_num
        get_sys_workspace get_system_cycle get_task_ratio get_tpipe_ptr half ib_set ib_wait
        icache_preload init_const_value init_soc_state inline int16 int32 int64 int8 int_ jit
        leaky_relu ln load_data load_data_with_sparse load_data_with_transpose load_image_to_local
        max maxs metrics_prof_start metrics_prof_stop min mins mmad mmad_with_sparse mrg_sort
        mrg_sort4 mul mul_add_dst mul_cast muls notify_next_block number pad_t pair_reduce_sum
        pipe_barrier print_time_stamp printf property proposal_concat proposal_extract range
        reciprocal reduce_max reduce_min reduce_sum relu repeat_reduce_sum reset_mask rp_sort16
        rsqrt scalar_cast scalar_count_leading_zero scalar_get_count_of_value scalar_get_sff_value
        scatter select set_aipp_functions set_atomic_add set_atomic_max set_atomic_min
        set_atomic_none set_atomic_type set_cmp_mask set_deq_scale set_fix_pipe_pre_quant_flag
        set_flag set_hccl_context set_hf32_mode set_hf32_trans_mode set_load_data_boundary
        set_load_data_padding_value set_load_data_repeat set_mask_count set_mask_norm
        set_mm_layout_transform set_pad_value set_store_atomic_config set_sys_workspace
        set_vector_mask shift_left shift_right sort sort32 sqrt static_assert static_range sub
        sub_relu sub_relu_cast sync_all trans_data_to_5hd transpose trap uint16 uint32 uint64
        uint8 void wait_flag wait_pre_block whole_reduce_max whole_reduce_min whole_reduce_sum
    """,
    "asc.adv": """
        Matmul MatmulApiStaticTiling MatmulBatchParams MatmulConfig MatmulFuncParams
        MatmulQuantParams MatmulShapeParams MatmulType QuantConfig RmsNormTiling SoftmaxTiling
        TCubeTiling acos acosh asin asinh atan atanh axpy ceil concat cos cosh digamma erf erfc
        exp extract floor frac get_basic_config get_ib_share_norm_config get_matmul_api_tiling
        get_mdl_config get_mm_config get_normal_config get_special_basic_config
        get_special_mdl_config lgamma log power quant register_matmul rmsnorm round sign sin sinh
        softmax tan tanh trunc xor
    """,
    "asc.lib.host": """
        BatchMatmulTiling CubeFormat DataType DequantType MatmulApiTiling MatmulConfigParams
        MatrixMadType MatrixTraverse MultiCoreMatmulTiling PlatformAscendC PlatformAscendCManager
        ScheduleType TPosition get_ascendc_platform
    """,
    "asc.lib.runtime": """
        CoreType DeviceInfoType DeviceModuleType Function Kernel Memory MemorySizes MsprofTaskType
        ProfilingCommandHandle Stream acl_finalize acl_init c2c_ctrl_addr call_print_interface
        check_device_handle copy_data_from_device copy_data_to_device create_stream current_device
        current_platform current_stream current_tick default_device destroy_stream device_count
        device_info free free_mem get_soc_version is_available is_initialized is_model
        launch_kernel magic_elf_value malloc memcpy msprof_task_type npu_utils
        register_device_binary_kernel register_function reset_device set_device set_pro_switch
        set_soc_version synchronize synchronize_device unregister_device_binary_kernel use_model
        use_npu
    """,
    "asc.runtime.config": """
        Backend KernelType Platform set_platform
    """,
}
PYASC = {module: frozenset(text.split()) for module, text in _NAMES.items()}


class Missing:
    """Stands for a name that is not emulated. It can be imported, and any use is refused."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        fault = Fault("unsupported", f"{self.__name__} exists in pyasc, but is not emulated")
        raise fault if running.active else KernelError([fault.finding])

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self()


def missing(module: str, name: str) -> Missing:
    """The `__getattr__` of one of our modules, by its full name."""
    public = module.removeprefix("mcore.")
    if name not in PYASC[public]:
        raise AttributeError(f"module {public!r} has no attribute {name!r}")
    return Missing(f"{public}.{name}")
