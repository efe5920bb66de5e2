"""Broadcasting in numpy."""

from collections.abc import Sequence

import numpy as np

from kernels.host import Array


def reference(x: Array, to: Sequence[int]) -> Array:
    return np.broadcast_to(x, to).copy()
