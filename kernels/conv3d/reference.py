"""The convolution in float64, from its definition, and the error that the formats allow."""

from collections.abc import Sequence
from itertools import product
from math import prod, sqrt

import numpy as np

from kernels.host import Array


def reference(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Array:
    """For each tap of the kernel, add its weights times the inputs that it meets."""
    batch, cout, kernel = len(x), len(weight), weight.shape[2:]
    pads = np.repeat(padding, 6 // np.size(padding)).reshape(3, 2)
    strides, dilations = np.broadcast_to(stride, 3), np.broadcast_to(dilation, 3)
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *pads])
    starts = [n - (k - 1) * d for n, k, d in zip(padded.shape[2:], kernel, dilations)]
    outputs = [len(range(0, n, s)) for n, s in zip(starts, strides)]
    weights = np.moveaxis(weight, (0, 1), (3, 4)).astype(np.float64, order="C")
    weights = weights.reshape(*kernel, groups, cout // groups, -1)
    y = np.zeros((batch, groups, cout // groups, prod(outputs)))
    for tap in product(*map(range, kernel)):
        window = [slice(t * d, t * d + n, s) for t, d, n, s in zip(tap, dilations, starts, strides)]
        met = padded[:, :, *window].reshape(batch, groups, -1, prod(outputs))
        y += weights[tap] @ met
    if bias is not None:
        y += bias.astype(np.float64).reshape(groups, -1, 1)
    return y.reshape(batch, cout, *outputs)


def tolerance(x: Array, weight: Array, bias: Array | None = None) -> tuple[float, Array]:
    """(rtol, atol for each output channel).

    Products of two 16-bit floats are exact in float32, so there are two sources of error.

    The result is rounded once to the output's type, by at most half a unit in the last place:
    2**-11 of its value in float16 (2**-25 among the subnormals), and 2**-8 in bfloat16.

    Each of the K additions rounds by at most 2**-24 of a partial sum, and no partial sum exceeds
    S = max|x| * sum|weight| + |bias|. Errors of either sign add up as a random walk, to about
    sqrt(K) * 2**-24 * S, and twice that is allowed. (If all had one sign they could reach K times
    2**-24 * S, but a bound that wide would also pass a missing product.)
    """
    terms = prod(weight.shape[1:]) + 1
    sums = np.abs(weight.astype(np.float64)).sum(axis=(1, 2, 3, 4))
    sums *= np.abs(x.astype(np.float32)).max()
    if bias is not None:
        sums += np.abs(bias.astype(np.float64))
    rtol, floor = (2.0**-11, 2.0**-25) if x.dtype == np.float16 else (2.0**-8, 0.0)
    return rtol, (2 * sqrt(terms) * 2.0**-24 * sums + floor).reshape(-1, 1, 1, 1)
