"""The compile-time description of a Matmul. Most of its options only tune Huawei's library."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mcore.asc.adv.tilers.cube_tiling import MatmulApiStaticTiling, TCubeTiling
from mcore.numerics.formats import DataType
from mcore.operands.enums import TPosition
from mcore.operands.matmul_enums import (
    BatchMode,
    CubeFormat,
    IterateMode,
    IterateOrder,
    LayoutMode,
    MatmulConfigMode,
    ScheduleType,
)

__all__ = [
    "MatmulBatchParams",
    "MatmulConfig",
    "MatmulFuncParams",
    "MatmulQuantParams",
    "MatmulShapeParams",
    "MatmulType",
    "get_basic_config",
    "get_ib_share_norm_config",
    "get_matmul_api_tiling",
    "get_mdl_config",
    "get_mm_config",
    "get_normal_config",
    "get_special_basic_config",
    "get_special_mdl_config",
]

_IN_L1 = BatchMode.BATCH_LESS_THAN_L1


class MatmulType(NamedTuple):
    """One operand. `is_trans` allows `set_tensor_a` or `set_tensor_b` to transpose it.

    `ib_share` says that both vector cores of a block give the same matrix. A `sparse` B is stored
    transposed with half its k, and needs `set_sparse_index`.
    """

    position: TPosition
    format: CubeFormat
    dtype: DataType
    is_trans: bool = False
    layout: LayoutMode = LayoutMode.NONE
    ib_share: bool = False
    sparse: bool = False
    scale_format: CubeFormat = CubeFormat.ND
    """That of the MX scales."""


@dataclass(eq=False)
class MatmulConfig:
    do_norm: bool = True
    do_basic_block: bool = False
    do_multi_data_load: bool = False
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0
    intrinsics_check: bool = False
    is_n_batch: bool = False
    en_vec_nd2nz: bool = False
    do_special_basic_block: bool = False
    do_mte2_preload: int = 0
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    step_m: int = 0
    step_n: int = 0
    base_mn: int = 0
    single_core_mn: int = 0
    en_unit_flag: bool = True
    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False
    do_ib_share_norm: bool = False
    do_special_mdl: bool = False
    enable_init: bool = True
    batch_mode: BatchMode = _IN_L1
    enable_end: bool = True
    enable_get_tensor_c: bool = True
    enable_set_org_shape: bool = True
    enable_set_bias: bool = True
    enable_set_tail: bool = True
    enable_quant_vector: bool = True
    enable_set_define_data: bool = True
    iterate_mode: IterateMode = IterateMode.ITERATE_MODE_DEFAULT
    enable_reuse: bool = True
    enable_ub_reuse: bool = False
    enable_l1_cache_ub: bool = False
    intra_block_part_sum: bool = False
    iterate_order: IterateOrder = IterateOrder.UNDEF
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    enable_double_cache: int = 0
    is_bias_batch: bool = True
    enable_static_pad_zeros: bool = False
    is_partial_output: bool = False
    enable_mix_dual_master: bool = False
    is_a2b2_shared: bool = False
    is_enable_channel_split: bool = False
    enable_kdim_reorder_load: bool = False
    is_co1_shared: bool = False
    shared_co1_buffer_size: int = 64 * 1024
    batch_out_mode: int = 0
    enable_relu: bool = False


class MatmulShapeParams(NamedTuple):
    single_core_m: int = 0
    single_core_n: int = 0
    single_core_k: int = 0
    basic_m: int = 0
    basic_n: int = 0
    basic_k: int = 0


class MatmulQuantParams(NamedTuple):
    is_per_tensor: bool = False
    has_anti_quant_offset: bool = False


class MatmulBatchParams(NamedTuple):
    is_b_batch: bool = False
    batch_mode: BatchMode = _IN_L1
    is_bias_batch: bool = False


class MatmulFuncParams(NamedTuple):
    intrinsics_limit: bool = False
    en_vec_nd2_nz: bool = False
    enable_double_cache: bool = False
    enable_l1_cache: bool = False
    do_mte2_pre_load: int = 0
    iterate_order: IterateOrder = IterateOrder.UNDEF
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    enable_reuse: bool = True
    enable_ub_reuse: bool = False
    is_partial_output: bool = False
    is_a2_b2_shared: bool = False
    is_enable_channel_split: bool = False
    enable_kdim_reorder_load: bool = False


_FIELD_OF = {
    "batch_loop": "is_n_batch",
    "bmm_mode": "batch_mode",
    "do_mte2_pre_load": "do_mte2_preload",
    "en_vec_nd2_nz": "en_vec_nd2nz",
    "enable_l1_cache": "enable_l1_cache_ub",
    "intrinsics_limit": "intrinsics_check",
    "is_a2_b2_shared": "is_a2b2_shared",
    "is_b_batch": "is_n_batch",
    "is_double_cache": "enable_double_cache",
    "is_msg_reuse": "enable_reuse",
    "is_vec_nd2_nz": "en_vec_nd2nz",
}
"""The parameters that are not named as the field of `MatmulConfig` that they set."""


def _with(config: MatmulConfig, parameters: dict[str, Any]) -> MatmulConfig:
    given = {_FIELD_OF.get(k, k): value for k, value in parameters.items() if value is not None}
    return replace(config, **given)


def get_normal_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    is_vec_nd2_nz: bool = False,
    bmm_mode: BatchMode = _IN_L1,
    is_msg_reuse: bool = True,
    iterate_order: IterateOrder = IterateOrder.UNDEF,
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT,
    en_unit_flag: bool = True,
    enable_mix_dual_master: bool = False,
) -> MatmulConfig:
    return _with(MatmulConfig(), locals())


def get_mdl_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    do_mte2_preload: int = 0,
    is_vec_nd2_nz: bool = False,
    is_per_tensor: bool = False,
    has_anti_quant_offset: bool = False,
    en_unit_flag: bool = False,
    is_msg_reuse: bool = True,
    enable_ub_reuse: bool = True,
    enable_l1_cache_ub: bool = False,
    enable_mix_dual_master: bool = False,
    enable_kdim_reorder_load: bool = False,
) -> MatmulConfig:
    return _with(MatmulConfig(), locals())


def get_special_mdl_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    do_mte2_pre_load: int = 0,
    is_vec_nd2_nz: bool = False,
    is_per_tensor: bool = False,
    has_anti_quant_offset: bool = False,
) -> MatmulConfig:
    return _with(MatmulConfig(), locals())


def get_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    bmm_mode: BatchMode = _IN_L1,
) -> MatmulConfig:
    return _with(MatmulConfig(), locals())


def get_special_basic_config(
    basic_m: int,
    basic_n: int,
    basic_k: int,
    single_core_m: int,
    single_core_n: int,
    single_core_k: int,
    step_m: int,
    step_n: int,
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    bmm_mode: BatchMode = _IN_L1,
) -> MatmulConfig:
    return _with(MatmulConfig(), locals())


def get_ib_share_norm_config(
    intrinsics_limit: bool = False,
    batch_loop: bool = False,
    is_vec_nd2_nz: bool = False,
    bmm_mode: BatchMode = _IN_L1,
    is_double_cache: bool = False,
    en_unit_flag: bool = True,
) -> MatmulConfig:
    return _with(MatmulConfig(), locals())


def get_mm_config(*args: Any, **kwargs: Any) -> MatmulConfig:
    """A config from a `MatmulConfigMode` and any of the `Matmul...Params`, in any order."""
    config = MatmulConfig()
    for group in (*args, *kwargs.values()):
        if not isinstance(group, MatmulConfigMode):
            config = _with(config, group._asdict())
    return config


def get_matmul_api_tiling(
    mm_cfg: MatmulConfig,
    a_type: MatmulType,
    b_type: MatmulType,
    c_type: MatmulType,
    bias_type: MatmulType | None = None,
    l1_size: int | None = None,
) -> MatmulApiStaticTiling:
    """What the config fixes, as a tiling that a Matmul can take in the config's place.

    With a fixed share, the whole matrices are as large as that until `set_org_shape` is called.
    """
    base = {f"base_{axis}": getattr(mm_cfg, f"basic_{axis}") for axis in "mnk"}
    share = {f"single_core_{axis}": getattr(mm_cfg, f"single_core_{axis}") for axis in "mnk"}
    fields = base | {"is_bias": int(mm_cfg.enable_set_bias)} if all(base.values()) else {}
    if all(share.values()):
        m, n, k = share.values()
        fields |= share | {"m": m, "n": n, "k_a": k, "k_b": k}
        fields |= {"step_m": 1, "step_n": 1, "iterate_order": 0}
    return MatmulApiStaticTiling(mm_cfg, **fields)


def merged_tiling(
    tiling: TCubeTiling, config: MatmulConfig, static: MatmulApiStaticTiling | None
) -> TCubeTiling:
    """A copy of `tiling`, in which all that a static tiling or the config fixes prevails."""
    fields = vars(merged := tiling.untyped())
    if config.basic_k or (static and static.base_k != -1):
        # The tiler chose these for its own base block, which this one replaces.
        fields |= dict.fromkeys(["depth_a1", "depth_b1", "db_l0a", "db_l0b", "db_l0c"], 1)
    if static:
        fields |= {name: value for name, value in vars(static.untyped()).items() if value != -1}
    for axis in "mnk":
        for option, field in ("single_core", "single_core"), ("basic", "base"):
            fixed = getattr(config, f"{option}_{axis}")
            fields[f"{field}_{axis}"] = int(fixed or fields[f"{field}_{axis}"])
    return merged
