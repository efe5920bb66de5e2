"""Filling L1, L0A or L0B with a constant."""

from mcore.arch import Pipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, operation
from mcore.findings import Fault
from mcore.isa.rules import located
from mcore.numerics.fractals import FRACTAL
from mcore.operands.fields import U16, Element, Record, record, within
from mcore.operands.tensors import LocalTensor

__all__ = ["InitConstValueParams", "fill", "init_const_value"]


@record
class InitConstValueParams(Record):
    """`repeat_times` runs of `block_num` units, `dst_gap` units apart."""

    repeat_times: U16 = 0
    block_num: U16 = 0
    dst_gap: U16 = 0
    init_value: Element = 0


def _fill(dst: LocalTensor, init_const_value_params: InitConstValueParams) -> Planned:
    """Write a 16- or 32-bit constant. Each field is at most 32767.

    In L1 it runs on MTE2 and the unit is a block. In L0A and L0B (910B only) it runs on MTE1 and
    the unit is a fractal.
    """
    params, dtype = init_const_value_params, dst.dtype
    located("dst", dst, "L1", *(("L0A", "L0B") if running.core.arch.gm_to_l0 else ()))
    if dtype.bitwidth not in (16, 32):
        raise Fault("parameter", f"a fill takes elements of 16 or 32 bits, not {dtype}")
    for name in ("repeat_times", "block_num", "dst_gap"):
        within(name, getattr(params, name), 0, 32767)
    pipe, unit = (Pipe.MTE2, BLOCK) if dst.memory == "L1" else (Pipe.MTE1, FRACTAL)
    target = dst.region(
        [params.repeat_times, params.block_num * unit // dtype.size],
        [(params.block_num + params.dst_gap) * unit, dtype.size],
    )
    value = dtype.encode(params.init_value)
    return Instruction(pipe, [target], [], lambda out: out.fill(value)) if target.size else None


fill, init_const_value = operation("fill", _fill), operation("init_const_value", _fill)
