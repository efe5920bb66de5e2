"""The softmax of each row of a tile, its logarithm and its gradient. All compute in float32."""

from collections.abc import Callable

import numpy as np

from mcore.asc.adv.softmax_rows import FRACTAL, LANES, Rows, SoftmaxConfig, SoftMaxShapeInfo
from mcore.asc.adv.steps.forms import routine, routine_of
from mcore.asc.adv.steps.operands import Shaped, Temp, Tile, barrier
from mcore.asc.adv.steps.rows import extreme, with_blocks
from mcore.asc.adv.steps.values import Value
from mcore.asc.adv.tilers.softmaxes import grad_floats
from mcore.asc.adv.tilers.structs import LogSoftMaxTiling, SoftmaxTiling
from mcore.chip import BLOCK
from mcore.dispatch.operation import Planned, operation
from mcore.isa.library import handoff
from mcore.isa.vector.fills import duplicate
from mcore.isa.vector.masks import reset_mask, set_mask_norm
from mcore.numerics.formats import DataType, float16, float32
from mcore.operands.enums import HardEvent
from mcore.operands.fields import U8, U32, Operand, Template
from mcore.operands.tensors import LocalTensor


def softmax_passes(
    rows: Rows,
    dst: Tile,
    sums: Tile | None,
    maxima: Tile | None,
    src: Tile,
    temp: Temp,
    tiling: SoftmaxTiling | None,
    then: Callable[[Value], Value] = lambda x: x,
) -> None:
    lanes = BLOCK // kept.dtype.size if (kept := sums or maxima) else 8
    floats = lanes + LANES + rows.columns * (src.dtype is float16)
    floats = FRACTAL + rows.columns if rows.fractals else floats
    spare = lanes if kept and kept.dtype is float32 and not rows.fractals else 0
    barrier()
    for part in rows.passes(temp, floats, tiling, rows.original, dst=dst, spare=spare):
        x = rows.load(src, part)
        largest = extreme(x[:, : rows.used])
        rows.keep(maxima, part, largest)
        powers = (x - largest).exp()
        total = rows.sum(powers)
        rows.keep(sums, part, total)
        rows.store(dst, part, then(powers / total))


def _softmax(
    dst: Tile,
    sum: Tile | None,
    max: Tile | None,
    src: Shaped,
    temp_buffer: Temp,
    tiling: SoftmaxTiling,
    reuse_source: Template[bool] = False,
    basic_block: Template[bool] = False,
    data_format_nz: Template[bool] = False,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    config: Template[SoftmaxConfig] | None = None,
) -> None:
    """The softmax of each row, on V. `sum` and `max` get a block of equal values for each row.

    The shape is `softmax_shape_info`, or else the one set on `src`. Rows are whole blocks, and the
    padding past the original length does not count.
    """
    kept = bool(sum or max)
    rows = Rows(
        src, softmax_shape_info, fractals=data_format_nz, basic=basic_block and kept, config=config
    )
    softmax_passes(rows, dst, sum, max, src, temp_buffer, tiling)
    if reuse_source and not kept and src.dtype is float32:
        src.destroy(rows.original * rows.columns)
    if rows.basic and src.dtype is float32:
        barrier()


def _softmax_alone(
    dst: Tile,
    src: Shaped,
    temp_buffer: Temp,
    tiling: SoftmaxTiling,
    reuse_source: Template[bool] = False,
    basic_block: Template[bool] = False,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    config: Template[SoftmaxConfig] | None = None,
) -> None:
    """The same without sums and maxima. With `reuse_source` it works in a float32 source."""
    options = reuse_source, basic_block, False, softmax_shape_info, config
    _softmax(dst, None, None, src, temp_buffer, tiling, *options)


softmax = routine_of("softmax", _softmax, _softmax_alone)


@routine
def log_softmax(
    dst: Tile,
    sum: Tile,
    max: Tile,
    src: Shaped,
    temp_buffer: Temp,
    tiling: LogSoftMaxTiling,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    is_reuse_source: Template[bool] = False,
    is_data_format_nz: Template[bool] = False,
) -> None:
    """`softmax`, and then its logarithm to the base 10."""
    rows = Rows(src, softmax_shape_info, fractals=is_data_format_nz)
    softmax_passes(rows, dst, sum, max, src, temp_buffer, None, lambda x: x.ln() * 0.4342944819)
    if src.dtype is float32:
        barrier()


@routine
def simple_softmax(
    dst: Tile,
    in_sum: Tile,
    in_max: Tile,
    src: Shaped,
    temp_buffer: Temp,
    tiling: SoftmaxTiling,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    is_reuse_source: Template[bool] = False,
    is_basic_block: Template[bool] = False,
    is_data_format_nz: Template[bool] = False,
    config: Template[SoftmaxConfig] | None = None,
) -> None:
    """`dst = exp(src - in_max) / in_sum` on V, where those have a block for each row."""
    rows = Rows(
        src, softmax_shape_info, fractals=is_data_format_nz, basic=is_basic_block, config=config
    )
    in_dst = src.dtype is float32 and not is_data_format_nz
    floats = 0 if in_dst else rows.columns + BLOCK // in_max.dtype.size
    if not in_dst:
        barrier()
    for part in rows.passes(temp_buffer, floats, None if in_dst else tiling, dst=dst):
        x = with_blocks(np.subtract, rows.load(src, part), rows.kept(in_max, part).to(float32))
        rows.store(dst, part, with_blocks(np.divide, x.exp(), rows.kept(in_sum, part).to(float32)))


def _gradient(
    rows: Rows, dst: Tile, grad: Tile, src: Tile, temp: Temp, tiling: SoftmaxTiling, front: bool
) -> None:
    for part in rows.passes(temp, grad_floats(rows.columns, src.dtype.size, front), tiling):
        y, slope = rows.load(src, part), rows.load(grad, part)
        total = rows.sum_by_blocks(y * slope)
        if front:
            rows.keep(dst, part, total)
        else:
            rows.store(dst, part, y * (slope - total))
    if front and src.dtype is float32:
        barrier()


@routine
def softmax_grad(
    dst: Tile,
    grad: Tile,
    src: Shaped,
    temp_buffer: Temp,
    tiling: SoftmaxTiling,
    is_front: bool = False,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    is_reuse_source: Template[bool] = False,
    is_data_format_nz: Template[bool] = False,
) -> None:
    """`dst = (grad - sum(grad * src)) * src` on V. With `is_front`, only the sums, as blocks."""
    rows = Rows(src, softmax_shape_info, fractals=is_data_format_nz)
    _gradient(rows, dst, grad, src, temp_buffer, tiling, is_front)


@routine
def softmax_grad_front(
    dst: Tile,
    grad: Tile,
    src: Shaped,
    temp_buffer: Temp,
    tiling: SoftmaxTiling,
    softmax_shape_info: SoftMaxShapeInfo | None = None,
    is_basic_block: Template[bool] = False,
    is_data_format_nz: Template[bool] = False,
) -> None:
    """A block of `sum(grad * src)` for each row, on V."""
    rows = Rows(src, softmax_shape_info, fractals=is_data_format_nz, basic=is_basic_block)
    _gradient(rows, dst, grad, src, temp_buffer, tiling, True)


def _waiting_for_v() -> Planned:
    return handoff("adjust_softmax_res", HardEvent.V_S)


_wait_for_v = operation("adjust_softmax_res", _waiting_for_v)


def adjust_softmax_res(
    result: LocalTensor,
    max: LocalTensor,
    from_bits: U32,
    to: Operand,
    softmax_shape_info: SoftMaxShapeInfo,
    is_data_format_nz: Template[bool] = False,
    step_size_mode: Template[U8] = 0,
) -> bool:
    """Fill each row of `result` whose maximum has the bits `from_bits`. Returns whether one has.

    The scalar unit reads the maxima, which are blocks, or with `step_size_mode` single elements.
    """
    rows, columns = int(softmax_shape_info.src_m), int(softmax_shape_info.src_k)
    bits = max.reinterpret_cast(DataType(f"uint{max.dtype.bitwidth}"))
    step, wanted = (
        1 if step_size_mode else BLOCK // max.dtype.size,
        bits.dtype.convert(int(from_bits)),
    )
    width = FRACTAL if is_data_format_nz else columns
    _wait_for_v()
    found = [row for row in range(rows) if bits.get_value(row * step) == wanted]
    for row in found:
        for column in range(0, columns, width):
            duplicate(result[column * rows + row * width], to, width)
    set_mask_norm()
    reset_mask()
    return bool(found)
