"""The 950's further forms of element-wise calls on tensors, which C++ reaches."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mcore.arch import Pipe
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.reg.library import registers_in, runs
from mcore.isa.vector.addressing import in_ub
from mcore.isa.vector.arithmetic import ROWS, Row, work_of
from mcore.isa.vector.dtypes import Types
from mcore.numerics.formats import uint8
from mcore.operands.fields import I32, Element, Operand
from mcore.operands.tensors import LocalTensor
from mcore.region import Array


def _nearest_away(x: Array) -> Any:
    return np.trunc(x + np.copysign(0.5, x))


def _in_doubles(name: str, function: Callable[..., Any], cycles: int) -> Row:
    def compute(*sources: Array, out: Array) -> None:
        out[...] = function(*(each.astype(np.float64) for each in sources))

    return Row(name, "", compute, Types("", "f16 bf16 f32"), cycles=cycles)


_ROUNDINGS = {"rint": np.rint, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc}
_PRECISE: dict[str, Callable[..., Any]] = {
    "Sin": np.sin, "Cos": np.cos, "Atan": np.arctan, "Tanh": np.tanh, "Fmod": np.fmod,
    "Power": np.power, "Erf": np.vectorize(math.erf, [float]),
}  # fmt: skip
_OWN_ROWS = {
    **{name: _in_doubles("truncate", each, 1) for name, each in _ROUNDINGS.items()},
    "round": _in_doubles("truncate", _nearest_away, 1),
    **{name: _in_doubles(name.lower(), each, 32) for name, each in _PRECISE.items()},
}


@instruction
def compute(
    name: str,
    dst: LocalTensor,
    a: LocalTensor | Element,
    b: LocalTensor | Element | None,
    count: I32,
    single: int = -1,
    keeps_subnormals: bool = False,
) -> Planned:
    """A row on tensors and numbers in any order. Source number `single` gives one element."""
    row, sources = _OWN_ROWS.get(name) or ROWS[name.lower()], [a] if b is None else [a, b]
    row = row._replace(identity=None, flushes=row.flushes and not keeps_subnormals)
    writes = runs(row.name, count, dst)
    tensors = {at: each for at, each in enumerate(sources) if isinstance(each, LocalTensor)}
    reads = [
        in_ub(each).region([count], [0], align=each.dtype.size)
        if at == single
        else in_ub(each).region([count])
        for at, each in tensors.items()
    ]
    dtypes = [tensors.get(at, dst).dtype for at in range(len(sources))]
    work = work_of(row, False, [dst.dtype, *dtypes], False)
    numbers = [
        None
        if isinstance(each, LocalTensor)
        else np.full(count, dst.dtype.encode(each), dst.dtype.storage)
        for each in sources
    ]

    def op(out: Array, *arrays: Array) -> None:
        given = iter(arrays)
        work.op(out, *[next(given).copy() if each is None else each for each in numbers])

    return Instruction(Pipe.V, writes, reads, op, cycles=work.cycles * registers_in(writes[0]))


def precisely(name: str, dst: LocalTensor, a: Any, *rest: Any) -> None:
    """A routine by its more precise algorithm, which is rounded correctly here.

    Last come a temporary buffer, which is not needed, and a count. Either may be left out.
    """
    b, *others = rest if name in ("Fmod", "Power") else (None, *rest)
    counted = others and isinstance(others[-1], int)
    first = a if isinstance(a, LocalTensor) else dst
    compute(name, dst, a, b, others[-1] if counted else first.get_size())


@instruction
def broadcast(
    dst: LocalTensor, src: LocalTensor, dst_shape: list[int], src_shape: list[int]
) -> Planned:
    """Repeat `src` along any of its axes that have one element."""
    if any(have not in (1, want) for have, want in zip(src_shape, dst_shape)):
        raise Fault("parameter", f"a shape of {src_shape} cannot be broadcast to {dst_shape}")
    (whole,) = runs("broadcast", math.prod(dst_shape), dst)
    size = src.dtype.size
    strides = [size * math.prod(src_shape[at + 1 :]) * (n > 1) for at, n in enumerate(src_shape)]
    source = in_ub(src).region(dst_shape, strides, align=None if any(strides) else size)
    target = dst.region(dst_shape)
    return Instruction(Pipe.V, [target], [source], np.copyto, moved, registers_in(whole))


@instruction
def select_scalar_first(
    dst: LocalTensor, mask: LocalTensor, scalar: Operand, src: LocalTensor, count: I32
) -> Planned:
    """Take `scalar` where a bit of `mask` is set, and `src` elsewhere."""
    target, source = runs("select", count, dst, src)
    reads = [source, *runs("select", -(-count // 8), mask.reinterpret_cast(uint8))]

    def chosen(bits: Array) -> Array:
        return np.unpackbits(bits, count=count, bitorder="little").view(bool)

    def op(out: Array, other: Array, bits: Array, number: Array) -> None:
        out[:] = np.where(chosen(bits), number, other)

    def flow(out: Array, other: Array, bits: Array, data: list[Array]) -> None:
        out |= (other & ~chosen(data[0])) | bits.repeat(8)[:count]

    cycles = registers_in(target)
    return Instruction(Pipe.V, [target], reads, op, flow, cycles, dst.dtype, steered=1)
