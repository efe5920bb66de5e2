"""Strided slicing in numpy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernels.host import Array


def reference(x: Array, begin: Sequence[int], end: Sequence[int], strides: Sequence[int]) -> Array:
    index: Any = (*map(slice, begin, end, strides), ...)
    return np.array(x[index])
