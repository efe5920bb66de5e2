"""Times every vector instruction on 8,192 elements, against the matching float32 numpy call.

    python scripts/bench_vector.py [--all] [--chip NAME] [NAME ...]

An instruction's budget is three times numpy's time, plus 5 us. Both are timed in turn inside one
kernel, with checks on, as the best of many short runs; the trace is analysed after the kernel, and
is not part of the time. numpy gets the same lanes: a strided view for a mask with a pattern, and
`where` for one without. The last column is the budget from numpy on all 8,192 elements instead.
"""

import argparse
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mcore
import mcore.asc as asc
from mcore.arch import Pipe
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, instruction
from mcore.isa.vector.arithmetic import ROWS
from mcore.isa.vector.casts import cast_modes
from mcore.isa.vector.elementwise import __all__ as elementwise_names
from mcore.numerics.formats import narrow
from mcore.numerics.strided_copy import assign
from mcore.region import Array

COUNT = 8192
IRREGULAR = 0x9E3779B97F4A7C15
MASKS: dict[str, Callable[[int], Any]] = {
    "full mask": lambda width: width,
    "continuous": lambda width: width * 15 // 16,
    "even lanes": lambda width: [0x5555555555555555] * 2,
    "irregular": lambda width: [IRREGULAR] * 2,
    "counter": lambda width: COUNT,
}
X, Y, Z = np.random.default_rng(0).uniform(1, 100, (3, COUNT)).astype(np.float32)
ORDER = np.random.default_rng(0).permutation(COUNT)
BITS = X < 50
PACKED = np.packbits(BITS)

NUMPY: dict[str, Callable[..., object]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
    "neg": np.negative,
    "ln": np.log,
    **{name: getattr(np, name) for name in ("abs", "exp", "sqrt", "reciprocal")},
    "relu": lambda a, **to: np.maximum(a, 0, **to),
    "rsqrt": lambda a, **to: np.reciprocal(np.sqrt(a), **to),
    "leaky_relu": lambda a, s, **to: np.maximum(a, a * s, **to),
    "add_relu": lambda a, b, **to: np.maximum(a + b, 0, **to),
    "abs_sub": lambda a, b, **to: np.abs(a - b, **to),
    "exp_sub": lambda a, b, **to: np.exp(a - b, **to),
    "axpy": lambda a, b, **to: np.add(a * b, to["out"], **to),
    "mul_add_relu": lambda a, b, **to: np.maximum(a * to["out"] + b, 0, **to),
}
SAME_AS = {
    "add": "adds bitwise_and bitwise_or ands ors shift_left shift_right",
    "sub": "subs",
    "mul": "muls mul_cast",
    "div": "divs",
    "max": "maxs",
    "min": "mins",
    "neg": "bitwise_not",
    "add_relu": "sub_relu add_relu_cast sub_relu_cast",
    "axpy": "mul_add_dst fused_mul_add",
    "mul_add_relu": "fused_mul_add_relu",
}
NUMPY |= {name: NUMPY[like] for like, names in SAME_AS.items() for name in names.split()}


class Case(NamedTuple):
    label: str
    call: Callable[[], object]
    matching: Callable[[], object]
    dense: Callable[[], object] | None = None


class Tensors:
    """Hands out tensors of 8,192 elements, filled with numbers."""

    def __init__(self) -> None:
        self.top = 0

    def __call__(self, dtype: Any, values: Array = X, count: int = COUNT) -> Any:
        tensor = asc.LocalTensor(dtype, asc.TPosition.VECCALC, self.top, count)
        self.top += count * dtype.size
        stored = narrow(values, dtype) if dtype is asc.bfloat16 else values.astype(dtype.storage)
        count = count * dtype.stored_bits // (8 * dtype.size)

        def load(dst: asc.LocalTensor) -> Planned:
            fill = partial(assign, src=np.resize(stored, count))
            return Instruction(Pipe.V, [dst.region([count])], [], fill)

        instruction(load)(tensor)
        return tensor


def on_lanes(form: str, function: Callable[..., object], *operands: Any) -> Callable[[], object]:
    """`function(*operands, out=...)` on the lanes that a form enables."""
    if form == "irregular":
        where = np.resize([bool(IRREGULAR >> lane & 1) for lane in range(64)], COUNT)
        return partial(function, *operands, out=Z.copy(), where=where)
    lanes = {"continuous": slice(60), "even lanes": slice(0, 64, 2)}.get(form, slice(None))
    *views, out = (x.reshape(-1, 64)[:, lanes] if np.ndim(x) else x for x in (*operands, Z.copy()))
    return partial(function, *views, out=out)


def forms(
    label: str, call: Any, tensors: list[Any], extra: list[Any], *numpy: Any
) -> Iterator[Case]:
    """An element-wise call in each of its forms. `numpy` is a function and its operands."""
    dense, widest = on_lanes("count", *numpy), max(tensor.dtype.size for tensor in tensors)
    yield Case(f"{label} count", partial(call, *tensors, *extra, COUNT), dense)
    record: Any = asc.BinaryRepeatParams if len(tensors) == 3 else asc.UnaryRepeatParams
    params = record(
        *[1] * len(tensors), *(tensor.dtype.stored_bits // widest for tensor in tensors)
    )
    width = 256 // widest
    for form, mask in MASKS.items() if widest in (2, 4) else ():
        if form in ("even lanes", "irregular") and "int4" in label:
            continue
        (asc.set_mask_count if form == "counter" else asc.set_mask_norm)()
        arguments = *tensors, *extra, mask(width), COUNT // width, params
        yield Case(f"{label} {form}", partial(call, *arguments), on_lanes(form, *numpy), dense)
    asc.set_mask_norm()


def elementwise(arch: mcore.Arch) -> Iterator[Case]:
    for name in elementwise_names:
        call = getattr(asc, name)
        parameters = {name for form in call.overloads for name in form.__annotations__}
        for src, dst in ROWS[name].types.on(arch):
            new = Tensors()
            tensors, scalars, operands = [new(dst), new(src)], [], [X]
            if "src1" in parameters:
                tensors, operands = [*tensors, new(src, Y)], [X, Y]
            elif "scalar" in parameters:
                scalars, operands = [2 if src.is_int() else 0.5], [X, np.float32(0.5)]
            label = f"{name} {src}" + f">{dst}" * (src is not dst)
            yield from forms(label, call, tensors, scalars, NUMPY[name], *operands)


def convert(x: Array, out: Array, where: Any = True) -> None:
    np.copyto(out.view(np.int32), np.rint(x), "unsafe", where)


def casts(arch: mcore.Arch) -> Iterator[Case]:
    asc.set_deq_scale(0.5)
    for (src, dst), modes in cast_modes(arch).items():
        new = Tensors()
        tensors = [new(dst), new(src)]
        for mode in modes:
            cases = forms(f"cast {src}>{dst} {mode.name}", asc.cast, tensors, [mode], convert, X)
            yield from (case for case in cases if mode == modes[0] or case.dense is None)


def others(dtype: Any, arch: mcore.Arch) -> Iterator[Case]:
    new, width, out = Tensors(), 256 // dtype.size, Z.copy()
    records = COUNT * dtype.size // 32
    merged = np.sort(X[: 4 * records].reshape(4, -1)).ravel()
    # Read as records, `b` is four sorted lists.
    dst, a = new(dtype, count=8 * COUNT // dtype.size), new(dtype)
    b = new(dtype, merged[::-1].repeat(8 // dtype.size))
    offsets, bits = new(asc.uint32, ORDER * dtype.size), new(asc.uint8, PACKED, 1024)
    blocks = new(asc.uint32, ORDER[ORDER < 512] * 32, 1024)
    repeats, per_block, rows = COUNT // width, 32 // dtype.size, X.reshape(-1, 64)
    words = [t.reinterpret_cast(asc.DataType(f"uint{dtype.bitwidth}")) for t in (dst, a)]
    only_value, kinds = asc.ReduceOrder.ORDER_ONLY_VALUE, asc.TransposeType
    lists = [dst[i * per_block] for i in range(16)], [a[i * 512] for i in range(16)]
    runs = asc.MrgSortSrcList(dtype, *(b[i * COUNT // 4] for i in range(4)))
    table: list[tuple[str, tuple[Any, ...], Callable[[], object]]] = [
        ("duplicate", (dst, 1.0, COUNT), partial(out.fill, 1)),
        (
            "duplicate continuous",
            (dst, 1.0, width - 4, repeats, 1, 8),
            partial(out.reshape(-1, 64)[:, :60].fill, 1),
        ),
        (
            "copy",
            (dst, a, width, repeats, asc.CopyRepeatParams(1, 1, 8, 8)),
            partial(np.copyto, out, X),
        ),
        ("create_vec_index", (dst, 0, COUNT), lambda: np.arange(COUNT, dtype=np.float32)),
        ("brcb", (dst, a, repeats, asc.BrcbRepeatParams()), lambda: X[:1024].repeat(8)),
        (
            "add accumulating",
            (dst, a, dst, width, repeats, asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0)),
            lambda: rows.sum(0),
        ),
        (
            "sub broadcasting",
            (dst, a, b, width, repeats, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 1)),
            lambda: np.subtract(rows, rows[:, :1], out=out.reshape(-1, 64)),
        ),
        ("compare", (bits, a, b, asc.CMPMODE.LT, COUNT), lambda: np.packbits(X < Y)),
        ("compare_scalar", (bits, a, 50.0, asc.CMPMODE.LT, COUNT), lambda: np.packbits(X < 50)),
        ("select", (dst, bits, a, b, asc.SelMode(2), COUNT), lambda: np.where(BITS, X, Y)),
        ("select scalar", (dst, bits, a, 1.0, asc.SelMode(1), COUNT), lambda: np.where(BITS, X, 1)),
        ("pair_reduce_sum", (dst, a, repeats, width, 1, 1, 8), lambda: X[::2] + X[1::2]),
        ("block_reduce_sum", (dst, a, repeats, width, 1, 1, 8), lambda: X.reshape(-1, 8).sum(1)),
        ("block_reduce_max", (dst, a, repeats, width, 1, 1, 8), lambda: X.reshape(-1, 8).max(1)),
        ("whole_reduce_sum", (dst, a, width, repeats, 1, 1, 8), lambda: rows.sum(1)),
        (
            "whole_reduce_sum continuous",
            (dst, a, width - 4, repeats, 1, 1, 8),
            lambda: rows[:, :60].sum(1),
        ),
        ("whole_reduce_max", (dst, a, width, repeats, 1, 1, 8, only_value), lambda: rows.max(1)),
        (
            "whole_reduce_max indexed",
            (dst, a, width, repeats, 1, 1, 8),
            lambda: (rows.max(1), rows.argmax(1)),
        ),
        ("reduce_sum", (dst, a, dst[width], COUNT), X.sum),
        ("reduce_max", (dst, a, dst[width], COUNT, True), X.max),
        ("gather", (dst, a, offsets, 0, COUNT), lambda: X.take(ORDER)),
        (
            "gatherb",
            (*words, blocks, repeats, asc.GatherRepeatParams()),
            partial(X.reshape(-1, 8).take, ORDER[:1024] % 1024, 0),
        ),
        ("gather_mask", (dst, a, 1, False, 0, asc.GatherMaskParams(1, repeats, 8)), X[::2].copy),
        (
            "gather_mask by bits",
            (dst, a, bits, True, COUNT, asc.GatherMaskParams()),
            lambda: X[BITS],
        ),
        (
            "transpose",
            (dst, a, dst[COUNT], asc.TransposeParamsExt(1, 16, 16, 32, kinds.TRANSPOSE_NCHW2NHWC)),
            X.reshape(16, -1).T.copy,
        ),
        (
            "trans_data_to_5hd",
            (*lists, asc.TransDataTo5HDParams(False, False, 512 // per_block, 16, 1)),
            X.reshape(16, -1).T.copy,
        ),
        ("sort32", (dst, a, offsets, 255), lambda: X.reshape(-1, 32).argsort(kind="stable")),
        (
            "mrg_sort",
            (dst, runs, asc.MrgSort4Info([records] * 4)),
            lambda: merged.take(merged.argsort(kind="stable")),
        ),
    ]
    if arch.register_vectors:
        table.append(("scatter", (dst, a, offsets, 0, COUNT), lambda: out.put(ORDER, X)))
    if dtype is asc.float16:
        asc.set_deq_scale(0.5, 1, True)
        casting = dst.reinterpret_cast(asc.int8), a.reinterpret_cast(asc.int16), COUNT, False
        mixing = dst, a, blocks, b, 128, 4, True, 1, 128, 16, dst[COUNT]
        table += [
            ("cast_deq", casting, lambda: np.rint(X * 0.5 + 1).clip(-128, 127)),
            (
                "bilinear_interpolation",
                mixing,
                lambda: (X.take(ORDER) * Y).reshape(16, 4, -1).sum(1),
            ),
        ]
    for label, arguments, matching in table:
        yield Case(
            f"{label} {dtype}", partial(getattr(asc, label.split()[0]), *arguments), matching
        )


def best_times(*functions: Callable[[], object]) -> list[float]:
    """Microseconds for each call. Taking turns lets all of them meet the same load."""
    timers = [timeit.Timer(function) for function in functions]
    rounds = [[timer.timeit(8) / 8 * 1e6 for timer in timers] for _ in range(12)]
    return list(map(min, zip(*rounds)))


@asc.jit
def measure(options: argparse.Namespace) -> None:
    arch, names, show_all = options.chip.arch, options.names, options.all
    groups = elementwise(arch), casts(arch), others(asc.float16, arch), others(asc.float32, arch)
    total = missed = missed_dense = 0
    print(f"{'':46}{'mcore':>8}{'numpy':>8}{'budget':>8}{'dense':>8}   (us)")
    for case in (case for group in groups for case in group):
        if names and case.label.split()[0] not in names:
            continue
        ours, theirs, dense = best_times(case.call, case.matching, case.dense or case.matching)
        budget = 3 * theirs + 5
        total, missed = total + 1, missed + (ours > budget)
        missed_dense += ours > 3 * dense + 5
        if show_all or ours > budget:
            times = "".join(f"{time:8.1f}" for time in (ours, theirs, budget, 3 * dense + 5))
            print(f"{case.label:46}{times}{'   MISS' * (ours > budget)}")
    print(f"{missed} of {total} miss their budget; {missed_dense} miss that of the dense call")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="the instructions to time; all by default")
    parser.add_argument("--all", action="store_true", help="also list those within their budget")
    parser.add_argument("--chip", default="Ascend910B1", type=mcore.Chip.of)
    args = parser.parse_args()
    with mcore.Device(args.chip, timeout=600, replay=False) as device:
        device.launch(measure, 1, args)


if __name__ == "__main__":
    main()
