"""Chunk state in float64, and how far the chip's float32 arithmetic may be from it."""

from collections.abc import Iterator

import numpy as np

from kernels.host import Array

_ROUNDING = 2.0**-24


def _heads(
    dtout: Array, dacs: Array, bt: Array, xt: Array
) -> Iterator[tuple[tuple[int, ...], Array, Array, Array]]:
    """For each head of each chunk: its index, decays [L], weighted `bt` [N, L] and `xt` [L, P]."""
    B, C, _, H = dacs.shape
    for b, c, h in np.ndindex(B, C, H):
        decay = dacs[b, c, -1, h] - dacs[b, c, :, h].astype(np.float64)
        weighted = bt[b, c, :, h // (H // bt.shape[3])].T * (np.exp(decay) * dtout[b, c, :, h])
        yield (b, c, h), decay, weighted, xt[b, c, :, h].astype(np.float64)


def _as_half(values: Array) -> Array:
    return values.astype(np.float16).astype(np.float64)


def reference(dtout: Array, dacs: Array, bt: Array, xt: Array) -> Array:
    """Rounding the weighted `bt` to float16 is part of the operator's definition."""
    states = np.empty((*xt.shape[:2], xt.shape[3], bt.shape[4], xt.shape[4]))
    for index, _, weighted, x in _heads(dtout, dacs, bt, xt):
        states[index] = _as_half(weighted) @ x
    return states


def tolerance(
    dtout: Array, dacs: Array, bt: Array, xt: Array, expected: Array
) -> tuple[float, Array]:
    """A bound for each element, in two parts.

    In float32 the weighted `bt` is off by |decay| roundings from the subtraction, six from `exp`
    (three units in the last place) and two from the products. That matters only where it changes
    the rounding to float16. Then each of the L additions rounds the sum once.
    """
    bound = np.empty_like(expected)
    for index, decay, weighted, x in _heads(dtout, dacs, bt, xt):
        size, error = np.abs(weighted), (np.abs(decay) + 8) * _ROUNDING
        most, least = _as_half(size * (1 + error)), _as_half(size * (1 - error))
        bound[index] = (most - least + len(x) * _ROUNDING * most) @ np.abs(x)
    return 0.0, bound
