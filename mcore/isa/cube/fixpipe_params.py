"""The parameters of the instructions that empty L0C."""

from dataclasses import field
from enum import IntEnum

from mcore.operands.fields import U8, U16, U32, U64, Record, record

__all__ = [
    "CFG_COLUMN_MAJOR",
    "CFG_NZ",
    "CFG_ROW_MAJOR",
    "CO2Layout",
    "DataCopyCO12DstParams",
    "FixpipeConfig",
    "FixpipeParamsArch3510",
    "FixpipeParamsV220",
    "Nz2DnParams",
    "Nz2NdParams",
    "QuantModes",
]


class QuantModes(IntEnum):
    """A conversion on the way out. Those that start with V take a scale for each column."""

    NoQuant = 0
    F322F16 = 1
    F322BF16 = 2
    DEQF16 = 3
    VDEQF16 = 4
    QF322B8_PRE = 5
    VQF322B8_PRE = 6
    REQ8 = 7
    VREQ8 = 8
    QS322BF16_PRE = 9
    VQS322BF16_PRE = 10
    QF322F16_PRE = 11
    VQF322F16_PRE = 12
    QF322BF16_PRE = 13
    VQF322BF16_PRE = 14
    QF322F32_PRE = 15
    VQF322F32_PRE = 16
    SHIFTS322S16 = 17
    VSHIFTS322S16 = 18
    QF322FP8_PRE = 19
    VQF322FP8_PRE = 20
    QF322HIF8_PRE = 21
    VQF322HIF8_PRE = 22
    QF322HIF8_PRE_HYBRID = 23
    VQF322HIF8_PRE_HYBRID = 24


class CO2Layout(IntEnum):
    NZ = 0
    ROW_MAJOR = 1
    COLUMN_MAJOR = 2


@record
class FixpipeConfig(Record):
    """The layout that `fixpipe` writes."""

    layout: CO2Layout = CO2Layout.ROW_MAJOR
    is_to_ub: bool = False

    def __call__(self) -> "FixpipeConfig":
        """pyasc takes both `FixpipeConfig.cfg_nz` and `FixpipeConfig.cfg_nz()`."""
        return self


CFG_NZ, CFG_ROW_MAJOR, CFG_COLUMN_MAJOR = map(FixpipeConfig, CO2Layout)
FixpipeConfig.cfg_nz, FixpipeConfig.cfg_row_major = CFG_NZ, CFG_ROW_MAJOR  # type: ignore[attr-defined]


@record
class FixpipeParamsV220(Record):
    """`nd_num` matrices of `m_size` rows and `n_size` columns. Every stride is a pitch.

    `src_stride` counts rows to the next 16 columns. `dst_stride` counts elements to the next row,
    or for NZ blocks to the next columns. `src_nd_stride` counts fractals on the 910B and rows on
    the 950, and `dst_nd_stride` counts elements.
    """

    n_size: U16 = 0
    m_size: U16 = 0
    src_stride: U16 = 0
    dst_stride: U32 = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: U64 = 0
    nd_num: U16 = 1
    src_nd_stride: U16 = 0
    dst_nd_stride: U16 = 0
    relu_en: bool = False
    unit_flag: U8 = 0
    is_channel_split: bool = False


@record
class Nz2NdParams(Record):
    """A batch of row-major results. The source's pitch counts rows, the destination's elements."""

    nd_num: U16 = 1
    src_nd_stride: U16 = 0
    dst_nd_stride: U32 = 0


@record
class Nz2DnParams(Record):
    """A batch of column-major results. `src_nz_c0_stride` counts rows to the next row read."""

    dn_num: U16 = 1
    src_nz_matrix_stride: U16 = 0
    dst_dn_matrix_stride: U32 = 0
    src_nz_c0_stride: U16 = 0


@record
class FixpipeParamsArch3510(Record):
    """As `FixpipeParamsV220`, but `dst_stride` always counts elements. 950 only.

    Into UB, `sub_block_id` names the vector core. Or `dual_dst_ctl` gives each of the two half of
    the rows (1) or of the columns (2), at the same address. `dst_stride` is then that of one half.
    """

    n_size: U16 = 0
    m_size: U16 = 0
    src_stride: U16 = 0
    dst_stride: U32 = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    deq_scalar: U64 = 0
    relu_en: bool = False
    unit_flag: U8 = 0
    dual_dst_ctl: U8 = 0
    sub_block_id: bool = False
    params: Nz2NdParams | Nz2DnParams = field(default_factory=Nz2NdParams)
    is_channel_split: bool = False


@record
class DataCopyCO12DstParams(Record):
    """As `FixpipeParamsV220`, with the scales and the batch taken from registers."""

    n_size: U16 = 0
    m_size: U16 = 0
    dst_stride: U32 = 0
    src_stride: U16 = 0
    quant_pre: QuantModes = QuantModes.NoQuant
    relu_pre: U8 = 0
    channel_split: bool = False
    nz2nd_en: bool = False
    unit_flag: U8 = 0
    sid: U8 = 0
