"""Layer normalisation and its kin, which scale each row of a tile. All compute in float32."""

from collections.abc import Callable, Iterator, Sequence

from mcore.asc.adv.elementwise import check_types
from mcore.asc.adv.steps.forms import routine, routine_of
from mcore.asc.adv.steps.operands import Temp, Tile, barrier, flags, required, work_in
from mcore.asc.adv.steps.rows import folded_sum, nested_sum
from mcore.asc.adv.steps.values import Recording, Value
from mcore.asc.adv.tilers.reductions import ReducePattern
from mcore.asc.adv.tilers.structs import (
    DeepNormTiling,
    LayerNormSeparateTiling,
    LayerNormTiling,
    RmsNormTiling,
    Tiling,
)
from mcore.chip import BLOCK
from mcore.findings import Fault
from mcore.isa.vector.dtypes import FLOATS, Types
from mcore.numerics.formats import DataType, float16, float32
from mcore.operands.enums import HardEvent
from mcore.operands.fields import I32, U32, Element, Record, Template, record, within

_WIDER_WEIGHTS = Types("f16 f32 f16>f32", "bf16 bf16>f32")


def check_row(stored: int, used: int, dtype: DataType) -> None:
    """Refuse a row of `stored` elements, `used` of them before padding, that cannot be."""
    if stored * dtype.size % BLOCK:
        raise Fault("parameter", f"a row of {stored} elements of {dtype} is not whole blocks")
    within("the length of a row before padding", used, 1, stored)


def tiled(passes: int, each: int, tail: int) -> tuple[int, int]:
    """The rows that a tiling covers, and the most of one pass."""
    if not passes * each + tail:
        raise Fault(
            "parameter",
            f"the tiling of {Recording.current.name} has no passes, so it would compute nothing",
            help="fill it with the routine's tiler, and give that at least the least buffer",
        )
    return passes * each + tail, each if passes and each else tail


def in_slots(
    temp: Temp, tiling: Tiling, each: int, length: int, starts: Sequence[int], *fixed: int
) -> Iterator[slice]:
    """The passes of a tiling whose slots of float32 begin at `starts`, beside `fixed` others."""
    total, most = tiled(tiling.loop_round, each, tiling.mean_var_tail_size)

    def area(part: slice) -> None:
        slots = [(4 * start, 4 * length * (part.stop - part.start)) for start in starts]
        work_in(temp.extents(*slots, *[(4 * start, 4 * total) for start in fixed]))

    return temp.split(total, most, area)


def three_slots(
    temp: Temp, tiling: Tiling, each: int, length: int, src: Tile, reuses: bool
) -> Iterator[slice]:
    """Most norms have three slots, or with a float32 source to reuse two."""
    starts = tiling.first_tmp_start_pos, tiling.second_tmp_start_pos, tiling.third_tmp_start_pos
    if src.dtype is float16:
        fixed = tiling.mean_tmp_tensor_pos, tiling.variance_tmp_tensor_pos
        return in_slots(temp, tiling, each, length, starts, *fixed)
    return in_slots(temp, tiling, each, length, starts[: 3 - reuses])


def rows_of(tile: Tile, part: slice, length: int = 1) -> Value:
    return tile.view(part.stop, length)[part]


def put(tile: Tile, part: slice, value: Value) -> None:
    rows_of(tile, part, value.shape[1])[...] = value.to(tile.dtype)


def inverse_root(x: Value) -> Value:
    """By a logarithm and an exponential."""
    return (x.ln() * -0.5).exp()


@routine
def rmsnorm(
    dst: Tile,
    src: Tile,
    gamma: Tile,
    temp_buffer: Temp,
    epsilon: Element,
    tiling: RmsNormTiling,
    basic_block: Template[bool] = False,
) -> None:
    """`dst = src * gamma / sqrt(mean(src ** 2) + epsilon)` along each row, on V."""
    check_types(FLOATS, dst, src, gamma)
    length, used = tiling.h_length, tiling.h_length if basic_block else tiling.original_h_length
    total, most = tiled(tiling.loop_round, tiling.main_bs_length, tiling.tail_bs_length)
    check_row(length, used, src.dtype)
    if abs(dst.home.address - gamma.home.address) < length * src.dtype.size:
        raise Fault("parameter", "dst overlaps gamma, which rmsnorm does not allow")
    row_bytes, fixed = 4 * length * (4 // src.dtype.size), 4 * tiling.main_bs_length_align
    for part in temp_buffer.rows(total, most, row_bytes, fixed):
        x = rows_of(src, part, length).to(float32)
        squares = (folded_sum if basic_block else nested_sum)((x * x)[:, :used])
        factor = inverse_root(squares * tiling.reciprocal_of_h_length + src.dtype.convert(epsilon))
        put(dst, part, x * factor * gamma.view(1, length).to(float32))
    if not basic_block:
        flags(HardEvent.V_S)
    barrier()


def _standardised(
    x: Value,
    total: Callable[[Value], Value],
    tiling: Tiling,
    epsilon: float,
    part: slice,
    outs: Sequence[Tile],
) -> Value:
    """Each row less its mean, over its deviation. `outs` take the means and the variances."""
    mean = total(x * tiling.last_dim_value_back)
    put(outs[0], part, mean)
    centred = x - mean
    variance = total(centred * centred * tiling.last_dim_value_back)
    put(outs[1], part, variance)
    return centred * (1 / (variance + float(outs[0].dtype.convert(epsilon))).sqrt())


def _affine(x: Value, gamma: Tile | None, beta: Tile | None) -> Value:
    x = x * gamma.view(1, x.shape[1]).to(float32) if gamma else x
    return x + beta.view(1, x.shape[1]).to(float32) if beta else x


def _layer_norm(
    output: Tile,
    output_mean: Tile,
    output_variance: Tile,
    input_x: Tile,
    gamma: Tile,
    beta: Tile,
    temp_buffer: Temp,
    epsilon: Element,
    tiling: LayerNormTiling,
    is_reuse_source: Template[bool] = False,
) -> None:
    """`output = (x - mean) / sqrt(variance + epsilon) * gamma + beta` along each row, on V.

    The sums take in the padding of a row, so that must hold zeros.
    """
    check_types(FLOATS, output, input_x, output_mean, output_variance, gamma, beta)
    length, each = tiling.h_length, tiling.bs_cur_length
    check_row(length, length or 1, input_x.dtype)
    for part in three_slots(temp_buffer, tiling, each, length, input_x, is_reuse_source):
        x = rows_of(input_x, part, length).to(float32)
        x = _standardised(x, folded_sum, tiling, epsilon, part, (output_mean, output_variance))
        put(output, part, _affine(x, gamma, beta))
    input_x.destroy(part.stop * length * (is_reuse_source and input_x.dtype is float32))
    barrier()


@routine
def deep_norm(
    dst: Tile,
    mean: Tile,
    rstd: Tile,
    src: Tile,
    gx: Tile,
    beta: Tile,
    gamma: Tile,
    temp_buffer: Temp,
    alpha: Element,
    epsilon: Element,
    tiling: DeepNormTiling,
    is_reuse_source: Template[bool] = False,
    is_basic_block: Template[bool] = False,
) -> None:
    """`layer_norm` of `alpha * src + gx`, on V. Despite its name, `rstd` gets the variances."""
    check_types(FLOATS, dst, src, mean, rstd, gx, gamma, beta)
    length, used, each = tiling.h_length, tiling.original_h_length, tiling.bs_cur_length
    check_row(length, used, src.dtype)
    total = folded_sum if is_basic_block else lambda x: nested_sum(x[:, :used])
    for part in three_slots(temp_buffer, tiling, each, length, src, is_reuse_source):
        x = rows_of(src, part, length).to(float32) * src.dtype.convert(alpha)
        x = rows_of(gx, part, length).to(float32) + x
        x = _standardised(x, total, tiling, epsilon, part, (mean, rstd))
        put(dst, part, _affine(x, gamma, beta))
    src.destroy(part.stop * length * (is_reuse_source and src.dtype is float32))
    flags(HardEvent.V_S)
    barrier()


@record
class LayerNormPara(Record):
    """Rows, and their length without and with padding."""

    a_length: U32 = 0
    r_length: U32 = 0
    r_length_with_padding: U32 = 0


@record
class NormalizePara(Record):
    """Rows, and their length without and with padding."""

    a_length: U32 = 0
    r_length: U32 = 0
    r_length_with_padding: U32 = 0


@record
class LayerNormConfig(Record):
    is_no_beta: bool = False
    is_no_gamma: bool = False
    is_only_output: bool = False
    is_output_rstd: bool = True


@record
class NormalizeConfig(Record):
    reduce_pattern: ReducePattern = ReducePattern.AR
    a_length: I32 = -1
    is_no_beta: bool = False
    is_no_gamma: bool = False
    is_only_output: bool = False


LNCFG_NORM, NLCFG_NORM = LayerNormConfig(), NormalizeConfig()
NLCFG_NOBETA, NLCFG_NOGAMMA = NormalizeConfig(is_no_beta=True), NormalizeConfig(is_no_gamma=True)
NLCFG_NOOPT = NormalizeConfig(is_no_beta=True, is_no_gamma=True)


def _check_separate(
    para: LayerNormPara | NormalizePara,
    config: LayerNormConfig | NormalizeConfig,
    x: Tile,
    output: Tile,
    *statistics: Tile,
) -> None:
    check_types(Types("f16 f32", "bf16"), output, x)
    check_types(Types("f32"), *statistics)
    check_row(para.r_length_with_padding, para.r_length, x.dtype)
    if config.is_only_output or not getattr(config, "is_output_rstd", True):
        raise Fault(
            "unsupported", "is_only_output and is_output_rstd are emulated at their defaults"
        )


def _normalise(
    output: Tile,
    rstd: Tile,
    statistics: tuple[Value, Value],
    input_x: Tile,
    weights: tuple[Tile | None, Tile | None],
    temp: Temp,
    start: int,
    epsilon: float,
    para: LayerNormPara | NormalizePara,
    config: LayerNormConfig | NormalizeConfig,
) -> None:
    """The library has two slots for each row after the first `start` bytes of its buffer."""
    (mean, variance), rows, length = statistics, para.a_length, para.r_length_with_padding
    gamma = None if config.is_no_gamma else required(weights[0], "gamma")
    beta = None if config.is_no_beta else required(weights[1], "beta")
    used = [each for each in (gamma, beta) if each]
    for each in used:
        check_types(_WIDER_WEIGHTS, each, input_x)
    factors = rstd.view(rows, 1)
    factors[...] = 1 / (variance + epsilon).sqrt()
    fixed = 8 * length * any(each.dtype is not float32 for each in used)

    def area(part: slice) -> None:
        work_in(temp.extents((start, fixed + 8 * length * (part.stop - part.start))))

    for part in temp.split(rows, temp.holds(8 * length, 1, start + fixed), area):
        x = (rows_of(input_x, part, length).to(float32) - mean[part]) * factors[part]
        if para.r_length < length and used:
            x[:, : para.r_length] = _affine(x[:, : para.r_length], gamma, beta)
        else:
            x = _affine(x, gamma, beta)
        put(output, part, x)
    flags(HardEvent.V_S, HardEvent.S_V)
    barrier()


@routine
def normalize(
    output: Tile,
    output_rstd: Tile,
    input_mean: Tile,
    input_variance: Tile,
    input_x: Tile,
    gamma: Tile | None,
    beta: Tile | None,
    temp_buffer: Temp,
    epsilon: float,
    para: NormalizePara,
    is_reuse_source: Template[bool] = False,
    config: Template[NormalizeConfig] = NLCFG_NORM,
) -> None:
    """The second half of `layer_norm`, from means and variances that are given, on V."""
    _check_separate(para, config, input_x, output, output_rstd, input_mean, input_variance)
    statistics = input_mean.view(para.a_length, 1), input_variance.view(para.a_length, 1)
    weights = gamma, beta
    _normalise(
        output, output_rstd, statistics, input_x, weights, temp_buffer, 0, epsilon, para, config
    )


def _layer_norm_with_rstd(
    output: Tile,
    output_mean: Tile,
    output_rstd: Tile,
    input_x: Tile,
    gamma: Tile | None,
    beta: Tile | None,
    epsilon: float,
    temp_buffer: Temp,
    para: LayerNormPara,
    tiling: LayerNormSeparateTiling,
    is_reuse_source: Template[bool] = False,
    config: Template[LayerNormConfig] = LNCFG_NORM,
) -> None:
    """The same with `1 / sqrt(variance + epsilon)` as an output. It multiplies the padding by 0."""
    _check_separate(para, config, input_x, output, output_rstd, output_mean)
    rows, used, length = para.a_length, para.r_length, para.r_length_with_padding
    if used < length:
        padding = input_x.view(rows, length)[:, used:]
        padding[...] = padding * 0
    variances = temp_buffer.view(4 * tiling.variance_tmp_tensor_pos, float32, rows, 1)
    starts = tiling.first_tmp_start_pos, tiling.second_tmp_start_pos
    for part in in_slots(temp_buffer, tiling, tiling.a_cur_length, length, starts):
        x = rows_of(input_x, part, length).to(float32)
        mean = folded_sum(x * tiling.r_value_back)
        put(output_mean, part, mean)
        centred = x[:, :used] - mean
        variances[part] = folded_sum(centred * centred * tiling.r_value_back)
    statistics, weights = (output_mean.view(rows, 1), variances), (gamma, beta)
    start = 4 * starts[0]
    _normalise(
        output, output_rstd, statistics, input_x, weights, temp_buffer, start, epsilon, para, config
    )


layer_norm = routine_of("layer_norm", _layer_norm, _layer_norm_with_rstd)
