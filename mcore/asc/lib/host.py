"""The host's tilers. Matmul's results are valid, but not the ones that CANN would choose."""

import warnings
from enum import IntEnum
from typing import Any, NamedTuple

from mcore.asc.adv import tilers
from mcore.asc.lib.tiler import Axis, base_block, is_tiny, parts, share_of_k, shares
from mcore.asc.runtime.config import chip_of
from mcore.chip import BLOCK, Chip
from mcore.findings import Finding, KernelWarning
from mcore.numerics.fractals import SIDE
from mcore.operands.matmul_enums import ScheduleType as ScheduleType
from mcore.runtime.current import current_device


def _enum(name: str, members: str) -> Any:
    """Members count up from 0, or from a value given as in C."""
    values: dict[str, int] = {}
    value = -1
    for member in members.split():
        key, _, given = member.partition("=")
        values[key] = value = int(given) if given else value + 1
    return IntEnum(name, values, module=__name__)


TPosition = _enum(
    "TPosition", "GM A1 A2 B1 B2 C1 C2 CO1 CO2 VECIN VECOUT VECCALC LCM=11 SPM SHM=12 TSCM MAX"
)
CubeFormat = _enum("CubeFormat", "ND NZ ZN ZZ NN ND_ALIGN SCALAR VECTOR COLUMN_MAJOR ROW_MAJOR=0")
MatrixTraverse = _enum("MatrixTraverse", "NOSET FIRSTM FIRSTN")
MatrixMadType = _enum("MatrixMadType", "NORMAL HF32 MXMODE")
DequantType = _enum("DequantType", "SCALAR TENSOR")
DataType = _enum(
    "DataType",
    "DT_FLOAT DT_FLOAT16 DT_INT8 DT_INT32 DT_UINT8 DT_INT16=6 DT_UINT16 DT_UINT32 DT_INT64 "
    "DT_UINT64 DT_DOUBLE DT_BOOL DT_STRING DT_COMPLEX64=16 DT_COMPLEX128 DT_QINT8 DT_QINT16 "
    "DT_QINT32 DT_QUINT8 DT_QUINT16 DT_STRING_REF=24 DT_DUAL DT_VARIANT DT_BF16 DT_UNDEFINED "
    "DT_INT4 DT_UINT1 DT_INT2 DT_BFLOAT16=33 DT_HIFLOAT8 DT_FLOAT8_E4M3FN DT_FLOAT8_E5M2 "
    "DT_FLOAT4_E2M1 DT_FLOAT8_E8M0 DT_FLOAT4_E1M2 DT_MAX",
)
_BITS = {
    "DT_FLOAT": 32,
    "DT_FLOAT16": 16,
    "DT_BF16": 16,
    "DT_BFLOAT16": 16,
    **dict.fromkeys(["DT_INT8", "DT_HIFLOAT8", "DT_FLOAT8_E4M3FN", "DT_FLOAT8_E5M2"], 8),
    **dict.fromkeys(["DT_INT4", "DT_FLOAT4_E2M1", "DT_FLOAT4_E1M2"], 4),
}
_SUM_BYTES = 4


class PlatformInfo(NamedTuple):
    """What a tiler needs to know of a chip."""

    l1_bytes: int
    l0c_bytes: int
    ub_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    bt_bytes: int
    cube_cores: int


class PlatformAscendC(NamedTuple):
    chip: Chip


class PlatformAscendCManager:
    @staticmethod
    def get_instance(soc_version: str | None = None) -> PlatformAscendC:
        chip = current_device().chip
        return PlatformAscendC(
            chip if soc_version in (None, chip.name) else chip_of(soc_version or "")
        )


def get_ascendc_platform() -> PlatformAscendC:
    return PlatformAscendCManager.get_instance()


class MatmulConfigParams(NamedTuple):
    mm_config_type: int = 1
    enable_l1_cache_ub: bool = False
    schedule_type: ScheduleType = ScheduleType.INNER_PRODUCT
    traverse: int = 0
    en_vec_nd2nz: bool = False


class MatmulApiTiling:
    """Tiles one core's product. Setters return 0, and -1 leaves a size to the tiler."""

    def __init__(self, platform: PlatformAscendC | PlatformInfo | None = None) -> None:
        platform = platform or get_ascendc_platform()
        self._chip = chip = platform if isinstance(platform, PlatformInfo) else platform.chip
        self._axes = [Axis()] * 3
        self._fields: dict[str, int] = {}
        """What goes into the tiling as it was given."""
        self._inputs = [DataType.DT_FLOAT16] * 2
        self._transposed, self._in_l1 = [False, False], [False, False]
        self._c_in_ub = self._c_in_bytes = self._scaled = False
        self._space = [chip.l1_bytes, chip.l0c_bytes, chip.ub_bytes, chip.bt_bytes]
        self._cores, self._splits_k, self._sparse = 1, False, False
        self._chosen: dict[str, int] = {}

    def refuse(self, message: str) -> int:
        warnings.warn(
            KernelWarning(Finding("parameter", message, severity="warning")), stacklevel=3
        )
        return -1

    def _set(self, **fields: int) -> int:
        self._fields |= {name: int(value) for name, value in fields.items()}
        return 0

    def _ask(self, what: str, *sizes: int) -> int:
        changes: list[dict[str, Any]] = [{what: int(size)} for size in sizes]
        self._axes = [axis._replace(**change) for axis, change in zip(self._axes, changes)]
        return 0

    def set_a_type(self, pos: int, type: int, data_type: int, is_trans: bool = False) -> int:
        self._in_l1[0] = pos == TPosition.TSCM
        self._inputs[0], self._transposed[0] = DataType(data_type), is_trans
        return 0

    def set_b_type(self, pos: int, type: int, data_type: int, is_trans: bool = False) -> int:
        self._in_l1[1] = pos == TPosition.TSCM
        self._inputs[1], self._transposed[1] = DataType(data_type), is_trans
        return 0

    def set_c_type(self, pos: int, type: int, data_type: int) -> int:
        self._c_in_ub = pos in (TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC)
        self._c_in_bytes = (
            data_type == DataType.DT_UINT8 or _BITS.get(DataType(data_type).name) == 8
        )
        return 0

    def set_shape(self, m: int, n: int, k: int) -> int:
        return self._ask("size", m, n, k)

    def set_org_shape(
        self,
        org_m_in: int,
        org_n_in: int,
        org_k_in: int = -1,
        org_kb_in: int = -1,
        *,
        org_ka_in: int = -1,
    ) -> int:
        """The whole matrices, of which `set_shape` may name a part."""
        k = max(org_k_in, org_ka_in)
        return self._set(m=org_m_in, n=org_n_in, k_a=k, k_b=org_kb_in if org_kb_in > 0 else k)

    def enable_bias(self, is_bias_in: bool = False) -> int:
        return self._set(is_bias=is_bias_in)

    def set_traverse(self, traverse: int) -> int:
        return self._set(iterate_order=traverse == MatrixTraverse.FIRSTN)

    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> int:
        """Sizes that are not whole fractals are refused with a warning, and -1 is returned."""
        sizes = base_m_in, base_n_in, base_k_in
        units = SIDE, SIDE, 8 * BLOCK // _BITS.get(self._inputs[0].name, 16)
        if any(size != -1 and (size < 1 or size % unit) for size, unit in zip(sizes, units)):
            return self.refuse(f"set_fix_split fails: {sizes} are not multiples of {units}")
        return self._ask("base", *sizes)

    def set_split_range(
        self,
        max_base_m: int = -1,
        max_base_n: int = -1,
        max_base_k: int = -1,
        min_base_m: int = -1,
        min_base_n: int = -1,
        min_base_k: int = -1,
    ) -> int:
        self._ask("base_max", max_base_m, max_base_n, max_base_k)
        return self._ask("base_min", min_base_m, min_base_n, min_base_k)

    def set_buffer_space(
        self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1
    ) -> int:
        """The bytes that Matmul may use."""
        given = l1_size, l0_c_size, ub_size, bt_size
        self._space = [old if new < 0 else new for old, new in zip(self._space, given)]
        return 0

    def _layout(self, operand: str, axes: str, *sizes: int) -> int:
        names = [f"{operand}_layout_info_{axis}" for axis in axes.split()]
        return self._set(**dict(zip(names, sizes)))

    def set_a_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._layout("a", "b s n g d", b, s, n, g, d)

    def set_b_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._layout("b", "b s n g d", b, s, n, g, d)

    def set_c_layout(self, b: int, s: int, n: int, g: int, d: int) -> int:
        return self._layout("c", "b s1 n g s2", b, s, n, g, d)

    def set_batch_info_for_normal(self, batch_a: int, batch_b: int, m: int, n: int, k: int) -> int:
        self.set_a_layout(batch_a, m, 1, 1, k)
        self.set_b_layout(batch_b, n, 1, 1, k)
        self.set_c_layout(max(batch_a, batch_b), m, 1, 1, n)
        return self.set_batch_num(max(batch_a, batch_b))

    def set_batch_num(self, batch: int) -> int:
        return self._set(batch_num=batch)

    def set_sparse(self, is_sparse_in: bool = False) -> int:
        self._sparse = is_sparse_in
        return 0

    def _no_effect(self, *args: Any, **kwargs: Any) -> int:
        """A setting that tunes CANN's tiler, and changes nothing in this one."""
        return 0

    set_bias_type = set_dequant_type = set_double_buffer = _no_effect
    set_scale_a_type = set_scale_b_type = _no_effect

    def set_mad_type(self, mad_type: int) -> int:
        """With `MXMODE`, k is cut into multiples of 64."""
        self._scaled = mad_type == MatrixMadType.MXMODE
        return 0

    def set_matmul_config_params(self, *args: Any, **kwargs: Any) -> None:
        """Takes a `MatmulConfigParams`, or its fields. Only `traverse` counts."""
        params = kwargs.get("config_params", args[0] if args else None)
        if not isinstance(params, MatmulConfigParams):
            params = MatmulConfigParams(*args, **kwargs)
        if params.traverse:
            self.set_traverse(params.traverse)

    def get_base_m(self) -> int:
        return self._chosen.get("base_m", self._axes[0].base)

    def get_base_n(self) -> int:
        return self._chosen.get("base_n", self._axes[1].base)

    def get_base_k(self) -> int:
        return self._chosen.get("base_k", self._axes[2].base)

    def get_tiling(self, tiling: Any) -> int:
        """Fill in a `TCubeTiling` and return 0, or warn of what is wrong and return -1."""
        try:
            self._chosen = self._choose()
        except ValueError as error:
            return self.refuse(f"get_tiling fails: {error}")
        for name, value in self._chosen.items():
            setattr(tiling, name, value)
        return 0

    def _choose(self) -> dict[str, int]:
        fields, chip = self._fields, self._chip
        whole = [fields.get(name, -1) for name in ("m", "n", "k_a")]
        axes = [a if a.size > 0 else a._replace(size=size) for a, size in zip(self._axes, whole)]
        m, n, k = (axis.size for axis in axes)
        if min(m, n, k) < 1:
            raise ValueError("set_shape or set_org_shape must give sizes above 0")
        a, b = (each.name for each in self._inputs)
        bits = _BITS.get(a, 0)
        if bits != _BITS.get(b):
            raise ValueError(f"the cube cannot multiply {a} by {b}")
        # An axis that runs along the stored rows of small elements is cut into whole blocks.
        block = max(8 * BLOCK // bits, SIDE)
        along_rows = self._transposed[0], not self._transposed[1], False
        grains = [block if along else SIDE for along in along_rows]
        grains = [grains[0], max(grains[1], BLOCK * self._c_in_bytes), block * (1 + self._sparse)]
        grains[2] = 2 * BLOCK if self._scaled else grains[2]
        axes = [a._replace(grain=g, along_rows=r) for a, g, r in zip(axes, grains, along_rows)]
        # Kernels tend to put all of an operand in L1, and a share of that would have another pitch.
        for at, axis in enumerate(axes[:2]):
            fits = axis.size * k * bits // 8 <= self._space[0] // 4
            if self._in_l1[at] and fits and max(axis.single, axis.single_max, axis.single_min) < 0:
                axes[at] = axis._replace(single_min=axis.size)
        batched = fields.get("batch_num") or fields.get("a_layout_info_b")
        alone = batched or is_tiny(axes, self._cores, chip.l0a_bytes * 8 // bits)
        single = *shares(axes[0], axes[1], 1 if alone else self._cores), k
        if axes[2].single > 0:
            single = *single[:2], axes[2].single
        elif self._splits_k:
            used = parts(m, single[0]) * parts(n, single[1])
            single = *single[:2], share_of_k(axes[2], self._cores // used)

        l1, l0c, ub, bt = self._space
        fixed = min(axes[0].base, axes[1].base) > 0
        # A kernel has room for two blocks in UB, and for some work of its own.
        results = (min(l0c, ub // 3) if self._c_in_ub and not fixed else l0c) // _SUM_BYTES
        columns = bt // _SUM_BYTES if fields.get("is_bias") else results
        operand = min(chip.l0a_bytes, chip.l0b_bytes, l1 // 2) * 8 // bits
        base = base_block(axes, single, results, columns, operand)
        sizes = [side * base[2] * bits // 8 for side in base[:2]]
        depth = 2 if 2 * sum(sizes) <= l1 else 1
        halves = 2 if 2 * max(sizes) <= min(chip.l0a_bytes, chip.l0b_bytes) else 1
        self._counts = [parts(axis.size, part) for axis, part in zip(axes, single)]
        return {
            "m": m,
            "n": n,
            "k_a": k,
            "k_b": k,
            "is_bias": 0,
            "iterate_order": 0,
            **fields,
            "used_core_num": min(self._counts[0] * self._counts[1] * self._counts[2], self._cores),
            **{f"single_core_{name}": value for name, value in zip("mnk", single)},
            **{f"base_{name}": value for name, value in zip("mnk", base)},
            **dict.fromkeys(["step_m", "step_n", "step_k_a", "step_k_b", "db_l0c"], 1),
            **dict.fromkeys(["batch_m", "batch_n", "single_batch_m", "single_batch_n"], 1),
            **dict.fromkeys(["depth_a1", "depth_b1"], depth),
            **dict.fromkeys(["db_l0a", "db_l0b"], halves),
            "share_l1_size": depth * sum(sizes),
            "share_l0c_size": base[0] * base[1] * _SUM_BYTES,
        }


class MultiCoreMatmulTiling(MatmulApiTiling):
    """Also shares the product among cores, along m and n."""

    def __init__(self, platform: PlatformAscendC | PlatformInfo | None = None) -> None:
        super().__init__(platform)
        self._cores = self._chip.cube_cores

    def set_dim(self, dim: int) -> int:
        """The most cores to use: vector cores for a mixed kernel, cube cores otherwise."""
        self._cores = int(dim)
        return 0

    def set_single_shape(
        self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1
    ) -> int:
        return self._ask("single", single_m_in, single_n_in, single_k_in)

    def set_single_range(
        self,
        max_m: int = -1,
        max_n: int = -1,
        max_k: int = -1,
        min_m: int = -1,
        min_n: int = -1,
        min_k: int = -1,
    ) -> int:
        self._ask("single_max", max_m, max_n, max_k)
        return self._ask("single_min", min_m, min_n, min_k)

    def set_align_split(self, align_m: int, align_n: int, align_k: int) -> int:
        return self._ask("single_unit", align_m, align_n, align_k)

    def enable_multi_core_split_k(self, flag: bool) -> None:
        """Give the cores that m and n leave idle equal parts of k. The kernel adds them up."""
        self._splits_k = flag

    def get_single_shape(self) -> tuple[int, ...] | None:
        return tuple(self._chosen[f"single_core_{x}"] for x in "mnk") if self._chosen else None

    def get_core_num(self) -> tuple[int, ...] | None:
        """The cores used, and the shares along m and along n."""
        return (self._chosen["used_core_num"], *self._counts[:2]) if self._chosen else None


class BatchMatmulTiling(MatmulApiTiling):
    """Tiles a batch that stays on one core."""

    def get_core_num(self) -> tuple[int, ...] | None:
        """The cores used, the shares along m and n, and those of the batch along m and n."""
        return (1, 1, 1, 1, 1) if self._chosen else None


def __getattr__(name: str) -> Any:
    """The routines' tilers load on first use."""
    if not name.startswith("_") and name in (found := tilers.functions()):
        return found[name]
    raise AttributeError(f"module 'asc.lib.host' has no attribute {name!r}")
