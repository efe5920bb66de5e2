"""Transpose in numpy."""

from collections.abc import Sequence

from kernels.host import Array


def reference(x: Array, perm: Sequence[int]) -> Array:
    return x.transpose(perm).copy()
