"""Calls on tensors that only the 950 has, where its library makes each from a vector function."""

import numpy as np

from mcore.arch import Pipe
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.reg.lanes import WIDTH
from mcore.isa.rules import require
from mcore.isa.vector.addressing import in_ub
from mcore.isa.vector.dtypes import MOVABLE, Types
from mcore.numerics.formats import DataType, float32, uint8
from mcore.operands.fields import I32, U32
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region

__all__ = ["de_interleave", "interleave"]

_SORTED = Types("", "i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32")
_RANDOM = Types("", "u32 i32 f32")
_PHILOX_FACTORS, _PHILOX_KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_WORD = 0xFFFFFFFF


def runs(name: str, count: int, *tensors: LocalTensor) -> list[Region]:
    require(running.core.arch.register_vectors, name)
    if count < 0:
        raise Fault("parameter", f"{name} is given a count of {count}")
    return [in_ub(each).region([count]) for each in tensors]


def registers_in(region: Region) -> int:
    return -(-region.nbytes // WIDTH)


def _in_pairs(name: str, count: int, *tensors: LocalTensor) -> None:
    MOVABLE.check(name, *(each.dtype for each in tensors))
    if count % 2:
        raise Fault("parameter", f"{name} needs an even count, not {count}")


def _zip(low: Array, high: Array, a: Array, b: Array) -> None:
    low[:], high[:] = np.stack([a, b], -1).reshape(2, -1)


def _unzip(even: Array, odd: Array, *sources: Array) -> None:
    even[:], odd[:] = np.concatenate(sources).reshape(-1, 2).T


@instruction
def interleave(
    dst0: LocalTensor, dst1: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: I32
) -> Planned:
    """On V, take elements of the sources in turn, filling `dst0` and then `dst1` with `count`."""
    regions = runs("interleave", count, dst0, dst1, src0, src1)
    _in_pairs("interleave", count, dst0, dst1, src0, src1)
    return Instruction(Pipe.V, regions[:2], regions[2:], _zip, moved, 2 * registers_in(regions[0]))


@instruction
def de_interleave(
    dst0: LocalTensor, dst1: LocalTensor, src0: LocalTensor, src1: LocalTensor, count: I32
) -> Planned:
    """The inverse of `interleave`: even elements go to `dst0`, and odd ones to `dst1`."""
    regions = runs("de_interleave", count, dst0, dst1, src0, src1)
    _in_pairs("de_interleave", count, dst0, dst1, src0, src1)
    return Instruction(
        Pipe.V, regions[:2], regions[2:], _unzip, moved, 2 * registers_in(regions[0])
    )


@de_interleave.overload
def de_interleave_one(
    dst0: LocalTensor, dst1: LocalTensor, src: LocalTensor, src_count: I32
) -> Planned:
    """The same for the `src_count` elements of one source."""
    reads = runs("de_interleave", src_count, src)
    _in_pairs("de_interleave", src_count, dst0, dst1, src)
    writes = runs("de_interleave", src_count // 2, dst0, dst1)
    return Instruction(Pipe.V, writes, reads, _unzip, moved, registers_in(reads[0]))


def _radix_keys(values: Array, dtype: DataType) -> Array:
    """Unsigned numbers in the order of the values. Floats go by their bits, so -0 is below 0."""
    bits = values.view(f"u{dtype.size}")
    sign = bits.dtype.type(1 << dtype.bitwidth - 1)
    if dtype.is_float():
        return np.where(bits & sign, ~bits, bits | sign)
    return bits ^ sign if dtype.is_signed() else bits


@instruction
def radix_sort(
    dst: LocalTensor,
    dst_index: LocalTensor | None,
    src: LocalTensor,
    src_index: LocalTensor | None,
    temp: LocalTensor | None,
    count: U32,
    descending: bool,
) -> Planned:
    """A stable sort on V. The indices are those of `src_index`, or else count from 0."""
    writes = runs("sort", count, dst, *filter(None, [dst_index]))
    reads = runs("sort", count, src, *filter(None, [src_index]))
    _SORTED.check("sort", dst.dtype, dtype := src.dtype)

    def op(*operands: Array) -> None:
        (values, *given), outputs = operands[len(writes) :], operands[: len(writes)]
        keys = _radix_keys(values, dtype)
        order = np.argsort(~keys if descending else keys, kind="stable")
        for out, result in zip(outputs, [values[order], given[0][order] if given else order]):
            out[:] = result

    def flow(*shadows: Array) -> None:
        for out in shadows[: len(writes)]:
            out[:] = any(each.any() for each in shadows[len(writes) :])

    scratch = temp and temp.reinterpret_cast(uint8)
    clobbers = runs("sort", min(scratch.key.nbytes, reads[0].nbytes), scratch) if scratch else []
    # A pass for each byte of the keys, which counts them and then scatters them.
    cycles = dtype.size * -(-count // 32) * 4
    return Instruction(Pipe.V, writes, reads, op, flow, cycles, clobbers=clobbers)


def philox(key: list[int], counter: list[int], offsets: Array, rounds: int) -> Array:
    """Philox4x32: four words for each offset from a counter of 128 bits."""
    words: list[Array] = []
    carry: Array = offsets.astype(np.uint64)
    for word in counter:
        words.append(carry + word & _WORD)
        carry = carry + word >> 32
    for done in range(rounds):
        keys = [word + done * step & _WORD for word, step in zip(key, _PHILOX_KEY_STEPS)]
        low, high = words[0] * _PHILOX_FACTORS[0], words[2] * _PHILOX_FACTORS[1]
        words = [
            high >> 32 ^ words[1] ^ keys[0],
            high & _WORD,
            low >> 32 ^ words[3] ^ keys[1],
            low & _WORD,
        ]
    return np.stack(words, -1).astype(np.uint32)


@instruction
def philox_random(
    dst: LocalTensor,
    key: list[int],
    counter: list[int],
    rounds: U32,
    stride: U32,
    rows: U32,
    columns: U32,
) -> Planned:
    """Rows of random numbers, which lie `stride` apart in the stream. Floats are in [0, 1)."""
    writes = runs("philox_random", rows * columns, dst)
    _RANDOM.check("philox_random", dtype := dst.dtype)
    if rows > 1 and (stride % 4 or columns % 4 or stride < columns):
        message = "philox_random needs columns and a stride of whole fours, and rows that lie apart"
        raise Fault("parameter", message)
    offsets = np.arange(rows)[:, None] * (stride // 4) + np.arange(-(-columns // 4))
    words = philox(key, counter, offsets, rounds).ravel()[: rows * columns]
    values = (words & 0x7FFFFF) * np.float32(2**-23) if dtype is float32 else words
    cycles = 3 * rounds * registers_in(writes[0])
    return Instruction(
        Pipe.V, writes, [], lambda out: np.copyto(out, values, "unsafe"), cycles=cycles
    )
