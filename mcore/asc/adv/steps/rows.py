"""Steps that combine the elements of a row, in the order in which the vector unit does."""

import numpy as np

from mcore.asc.adv.steps.values import Value, new, repeats, step
from mcore.chip import BLOCK
from mcore.isa.vector.addressing import REPEAT
from mcore.isa.vector.reductions import TREE_CYCLES
from mcore.numerics.formats import float16, float32
from mcore.numerics.reduction_trees import ReduceType, exact, extreme_at, reduce_groups
from mcore.region import Array


def lanes(x: Value) -> int:
    """The elements of a repeat."""
    return REPEAT // x.dtype.size


def _any_in_row(out: Array, flags: Array) -> None:
    out[...] = flags.any(-1, keepdims=True)


def group_sums(x: Value, group: int) -> Value:
    """The pairwise sum of each `group` neighbours in a row, as the reductions make it."""
    *rows, length = x.shape
    groups = -(-length // group)
    padded = (
        None if length == groups * group else np.zeros((*rows, groups * group), x.dtype.storage)
    )

    def add(out: Array, values: Array) -> None:
        if padded is not None:
            padded[..., :length] = values
        flat = (values if padded is None else padded).reshape(-1)
        out[...] = reduce_groups(ReduceType.SUM, flat, group).reshape(out.shape)

    def flow(out: Array, flags: Array) -> None:
        out[...] = np.logical_or.reduceat(flags, np.arange(0, length, group), -1)

    by_block = x.dtype is float32 and group * x.dtype.size == BLOCK
    cycles = repeats(x) * (1 if by_block else TREE_CYCLES)
    return step(add, new(x.dtype, *rows, groups), [x], flow, cycles=cycles)


def tree_sum(x: Value) -> Value:
    """The sum of each row of at most a repeat, as a column."""
    return group_sums(x, 1 << (x.shape[-1] - 1).bit_length())


def folded(x: Value, width: int, start: Value | None = None, function: np.ufunc = np.add) -> Value:
    """Each row, cut into pieces of `width` that are combined one after another onto `start`.

    A shorter last piece changes only its own lanes.
    """
    *rows, length = x.shape
    if (start is None and length <= width) or not length:
        return x if start is None else start
    whole, tail = divmod(length, width)

    def fold_with(combine: np.ufunc, out: Array, values: Array, *first: Array) -> None:
        pieces = values[..., : whole * width].reshape(*rows, whole, width)
        if first:
            pieces = np.concatenate([first[0][..., None, :], pieces], -2)
        # numpy goes through an axis in order, unless it is the innermost.
        if width > 1:
            combine.reduce(pieces, -2, out.dtype, out)
        else:
            out[...] = combine.accumulate(pieces, -2, out.dtype)[..., -1, :]
        if tail:
            combine(out[..., :tail], values[..., whole * width :], out=out[..., :tail])

    return step(
        lambda *views: fold_with(function, *views),
        new(x.dtype, *rows, width),
        [x] if start is None else [x, start],
        lambda *flags: fold_with(np.logical_or, *flags),
        cycles=repeats(x),
        passes=min(-(-length // width) - (start is None), int(np.prod(rows)) + 1),
    )


def extreme(x: Value, kind: ReduceType = ReduceType.MAX) -> Value:
    """The largest or least of each row, as a column. No order of comparisons changes that."""
    *rows, length = x.shape
    find, index = extreme_at(kind), tuple(np.indices(rows, sparse=True))
    is_half = x.dtype is float16

    def pick(out: Array, values: Array) -> None:
        # On short rows, `max` takes twice as long.
        out[..., 0] = values[(*index, find(exact(values) if is_half else values, -1))]

    cycles = repeats(x) + 2 * int(np.prod(rows))
    passes = min(-(-length // lanes(x)), int(np.prod(rows))) + 2
    return step(pick, new(x.dtype, *rows, 1), [x], _any_in_row, cycles=cycles, passes=passes)


def with_blocks(function: np.ufunc, x: Value, blocks: Value) -> Value:
    """Subtract from each block of a row that row's one block of `blocks`, or divide by it."""
    rows, length = x.shape
    if blocks.shape[1] == 1:
        return x - blocks if function is np.subtract else x / blocks
    blocks, shape = blocks[:, :8], (rows, length // 8, 8)

    def apply(out: Array, values: Array, others: Array) -> None:
        # The elements of a block are nearly always equal, and numpy is slow on rows of 8.
        if (others == others[:, :1]).all():
            function(values, others[:, :1], out=out)
        else:
            function(values.reshape(shape), others[:, None], out=out.reshape(shape))

    def flow(out: Array, values: Array, others: Array) -> None:
        out[...] = values | np.tile(others, length // 8)

    return step(apply, new(float32, *x.shape), [x, blocks], flow, rate=1 + (function is np.divide))


def nested_sum(x: Value) -> Value:
    """The sum of each row, as a column: that of each repeat, then of each repeat of those."""
    while x.shape[-1] > lanes(x):
        x = group_sums(x, lanes(x))
    return tree_sum(x)


def folded_sum(x: Value) -> Value:
    """The sum of each row, as a column: its repeats are added in turn, and then the lanes."""
    return tree_sum(folded(x, lanes(x)))


def column_sums(x: Value) -> Value:
    """The rows of a dense value added in turn, as one row."""
    return folded(x.reshape(1, -1), x.shape[1])
