"""`mmad`, and the modes that it reads."""

from collections.abc import Callable
from enum import IntEnum

from mcore.arch import Pipe
from mcore.chip import BLOCK, SCALE_BUFFERS
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.library import departs_from_request
from mcore.isa.rules import located, require, unit_flag
from mcore.numerics.formats import (
    DataType,
    bfloat16,
    float4_e1m2,
    float4_e2m1fn,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    hifloat8,
    int4,
    int8,
    int32,
)
from mcore.numerics.fractals import (
    FRACTAL,
    RESULT_FRACTAL,
    RESULT_ROW,
    SIDE,
    fractals,
    operand_pitches,
    padded,
)
from mcore.numerics.microscaling import GROUP, scaled_product, scaled_spread
from mcore.numerics.products import Hf32, matrix_product, spread
from mcore.operands.addresses import pointed_to
from mcore.operands.enums import TPosition
from mcore.operands.fields import I32, U8, U16, Record, record, within
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = [
    "HF32Mode",
    "HF32TransMode",
    "MmadParams",
    "mmad",
    "set_hf32_mode",
    "set_hf32_trans_mode",
    "set_mm_column_major",
    "set_mm_layout_transform",
    "set_mm_row_major",
]

ACCUMULATORS = {float16: float32, bfloat16: float32, float32: float32, int8: int32, int4: int32}
MX_TYPES = (float8_e4m3fn, float8_e5m2), (float4_e2m1fn, float4_e1m2)
"""The types that can have scales. Those of one width can be multiplied by each other."""
MX_STEP = 2 * GROUP
"""The elements along k that one fractal of scales covers."""


def accumulator(a: DataType, b: DataType) -> DataType | None:
    """The type of the sums, if the running core's cube can multiply the two."""
    if a is b is hifloat8 or any(a in family and b in family for family in MX_TYPES):
        return float32 if running.core.arch.small_float_cube else None
    return ACCUMULATORS.get(a) if a is b else None


@record
class MmadParams(Record):
    """An `m` by `k` matrix times a `k` by `n` one.

    C starts from zero if `cmatrix_init_val` is set; otherwise from the bias in BT if
    `cmatrix_source` is set, and else from what it holds. `k_direction_align` lays float32 out in
    multiples of 16 along k. The hardware ignores `fm_offset` and the three `en_` fields.
    """

    m: U16 = 0
    n: U16 = 0
    k: U16 = 0
    is_bias: bool = False
    fm_offset: I32 = 0
    en_ssparse: bool = False
    en_winograd_a: bool = False
    en_winograd_b: bool = False
    unit_flag: U8 = 0
    cmatrix_source: bool = False
    cmatrix_init_val: bool = True
    k_direction_align: bool = False
    disable_gemv: bool = False


def chained(m: int, n: int) -> bool:
    """Whether C is so large that the hardware orders an mmad after the last on the same bytes."""
    return (m // SIDE) * (n // SIDE) >= 10


def _operand(tensor: LocalTensor, rows: int, k: int, params: MmadParams) -> Region:
    """The fractals that hold `rows` rows of `k` stored elements."""
    size = tensor.dtype.size
    blocks = -(-k * size // BLOCK)
    laid_out = padded(blocks, 2) if params.k_direction_align and size == 4 else blocks
    down, along = operand_pitches(tensor.memory, running.core.arch, rows, laid_out)
    groups, height = (1, padded(rows)) if down == FRACTAL else (fractals(rows), SIDE)
    return tensor.region([groups, blocks, height, BLOCK // size], [down, along, BLOCK, size])


def _at_once(multiply: Callable[..., None], c: Region) -> Callable[..., None]:
    """The `op` of an `mmad` that leaves no open sum."""
    settle = running.core.l0c_sums.settle

    def multiply_and_settle(*operands: Array) -> None:
        multiply(*operands)
        settle(c.lo, c.hi)

    return multiply_and_settle


def _check(dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, params: MmadParams) -> None:
    located("dst", dst, "L0C")
    located("fm", fm, "L0A")
    located("filter", filter, "L0B")
    if accumulator(fm.dtype, filter.dtype) is not dst.dtype:
        known = ", ".join(f"{source} into {result}" for source, result in ACCUMULATORS.items())
        raise Fault(
            "parameter",
            f"the cube cannot multiply {fm.dtype} by {filter.dtype} into {dst.dtype}",
            help=f"it multiplies two matrices of one type: {known}; and on the 950 floats of 8 "
            "or of 4 bits into float32",
        )
    for name in "mnk":
        within(name, getattr(params, name), 0, 4095)
    if params.disable_gemv:
        require(running.core.arch.gemv_switch, "way to disable GEMV")
    if fm.dtype is int4:
        require(running.core.arch.int4_cube, "int4 product")
        if params.k % 2:
            raise Fault("parameter", f"k is {params.k}, and must be even for int4")


def scales_of(operand: LocalTensor) -> tuple[str, int]:
    """The buffer and the address of an operand's scales."""
    return SCALE_BUFFERS[operand.memory], operand.key.address // 16


def _scales(operand: LocalTensor, elements: Region, k: int) -> Region:
    groups, _, height, _ = elements.shape
    steps, (memory, address) = -(-k // MX_STEP), scales_of(operand)
    # A single row has its scales side by side, as it has its elements.
    rows = groups * height
    shape = [1, steps, 1, 2] if rows == 1 else [rows // SIDE, steps, SIDE, 2]
    if operand.key.address % (unit := FRACTAL * operand.dtype.bitwidth // 4):
        raise Fault(
            "misaligned", f"{operand.dtype} with scales starts at a multiple of {unit} bytes"
        )
    return Region(memory, address, shape, None, elements.dtype)


def plan_scaled(
    dst: LocalTensor,
    fm: LocalTensor,
    filter: LocalTensor,
    params: MmadParams,
    bias: LocalTensor | None = None,
) -> Instruction | None:
    require(running.core.arch.small_float_cube, "product with scales")
    if not any(fm.dtype in family for family in MX_TYPES):
        raise Fault("parameter", f"a product with scales takes fp8 or fp4, not {fm.dtype}")
    if params.k % MX_STEP:
        raise Fault(
            "parameter", f"k is {params.k}, and with scales must be a multiple of {MX_STEP}"
        )
    return plan_product(dst, fm, filter, params, bias, scaled=True)


def plan_product(
    dst: LocalTensor,
    fm: LocalTensor,
    filter: LocalTensor,
    params: MmadParams,
    bias: LocalTensor | None = None,
    sparse: bool = False,
    scaled: bool = False,
) -> Instruction | None:
    # The cube has no product of fp4 without scales, so the library's `mmad` uses them too.
    if fm.dtype in MX_TYPES[1] and not scaled:
        return plan_scaled(dst, fm, filter, params, bias)
    _check(dst, fm, filter, params)
    chip, registers, dtype = running.core.chip, running.core.registers, fm.dtype
    m, n, k = params.m, params.n, params.k
    if not m * n * k:
        return None

    gemv, stored = (
        m == 1 and not (params.disable_gemv or sparse),
        -(-k * dtype.bitwidth // (8 * dtype.size)),
    )
    a = fm.region([1, 1, 1, stored]) if gemv else _operand(fm, m, stored, params)
    b = _operand(filter, n, -(-k // 2) if sparse else stored, params)
    c = dst.region(
        [fractals(n), 1 if gemv else padded(m), SIDE],
        [fractals(m) * RESULT_FRACTAL, RESULT_ROW, 4],
        align=RESULT_FRACTAL,
    )
    for name, region in zip("ABC", (a, b, c)):
        if region.nbytes > (room := chip.capacity(region.memory)):
            raise Fault(
                "out-of-bounds",
                f"{name} takes {region.nbytes} bytes of {region.memory}, which has {room}",
                detail=f"m is {m}, n is {n} and k is {k}",
                help="multiply in smaller tiles",
            )
    reads, row = [a, b], (fractals(n), 1, SIDE)
    if scaled:
        reads += _scales(fm, a, k), _scales(filter, b, k)
    factors, dtypes = len(reads), (dtype, filter.dtype)
    if not params.cmatrix_init_val or (params.is_bias and bias is None and not sparse):
        if bias is None and params.cmatrix_source:
            reads.append(Region("BT", 0, row, None, c.dtype))
        else:
            reads.append(bias.region(row) if bias and bias.memory == "BT" else c)

    cycles, hf32 = fractals(m) * fractals(n) * b.shape[1], None
    if dtype is float32 and registers.hf32:
        hf32 = Hf32(chip.arch.hf32_mantissa_bits, registers.hf32_ties_to_zero)
    elif dtype is float32:
        cycles *= chip.arch.float32_mmad_cycles
    product = scaled_product(dtypes, k) if scaled else matrix_product([c, a, b], dtypes, k, hf32)
    op = running.core.l0c_sums.multiplier([c, *reads], product, factors)
    # The trap looks at C itself, and a C that overruns L0C is computed in a copy.
    opens_sum = not running.core.options.trap_nan and c.lo >= 0 and c.hi <= chip.l0c_bytes
    return Instruction(
        Pipe.M,
        [c],
        reads,
        op if opens_sum else _at_once(op, c),
        scaled_spread(stored, k) if scaled else spread(stored),
        cycles,
        chained=chained(m, n),
        unit_flag=unit_flag(params.unit_flag),
        opens_sum=opens_sum,
    )


def check_bias(dst: LocalTensor, bias: LocalTensor) -> None:
    located("bias", bias, "BT", "L0C")
    if bias.dtype is not dst.dtype:
        raise Fault("parameter", f"the bias is {bias.dtype}, and must be {dst.dtype} as dst is")


@instruction
def mmad(dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, params: MmadParams) -> Planned:
    """Multiply `fm` in L0A by `filter` in L0B into `dst` in L0C, on M. Sizes are at most 4095.

    L0A is ZZ on the 910B and NZ on the 950, L0B is ZN and L0C is NZ, all in whole fractals. If `m`
    is 1, `fm` is `k` consecutive elements instead.
    """
    return plan_product(dst, fm, filter, params)


@mmad.overload
def mmad_biased(
    dst: LocalTensor, fm: LocalTensor, filter: LocalTensor, bias: LocalTensor, params: MmadParams
) -> Planned:
    """Start each row from `bias` in BT, provided that `cmatrix_init_val` is False."""
    check_bias(dst, bias)
    if fm.dtype is int4 and bias.memory == "BT" and bias.key.address:
        if not params.cmatrix_init_val:
            message = "an int4 product takes its bias from the start of BT, wherever `bias` is"
            departs_from_request(message, "put the bias at address 0")
        bias = pointed_to(bias.dtype, TPosition.C2, 0)
    return plan_product(dst, fm, filter, params, bias)


class HF32Mode(IntEnum):
    ENABLE = 0
    DISABLE = 1


class HF32TransMode(IntEnum):
    NEAREST_ZERO = 0
    NEAREST_EVEN = 1


@instruction
def set_hf32_mode(hf32_mode: bool) -> Planned:
    """Make `mmad` round float32 inputs to 11 mantissa bits (950: 10), which is faster."""
    return running.core.registers.set(hf32=hf32_mode)


@set_hf32_mode.overload
def set_hf32_named(mode: HF32Mode) -> Planned:
    return running.core.registers.set(hf32=mode == HF32Mode.ENABLE)


@instruction
def set_hf32_trans_mode(trans_mode: bool) -> Planned:
    """Make HF32 round ties towards zero (True), or to even (False, as at the start)."""
    return running.core.registers.set(hf32_ties_to_zero=trans_mode)


@set_hf32_trans_mode.overload
def set_hf32_trans_named(mode: HF32TransMode) -> Planned:
    return running.core.registers.set(hf32_ties_to_zero=mode == HF32TransMode.NEAREST_ZERO)


def set_mm_layout_transform(mm_layout_mode: bool) -> None:
    """Choose the order in which `mmad` produces the fractals of C. No result depends on it."""


def set_mm_row_major() -> None:
    """Produce the fractals of C along n first. No result depends on it."""


def set_mm_column_major() -> None:
    """Produce the fractals of C along m first. No result depends on it."""
