"""What RmsNormCustom computes, in float64."""

import numpy as np


def reference(x, gamma, epsilon=1e-6):
    wide = x.astype(np.float64)
    rstd = 1 / np.sqrt((wide * wide).mean(axis=-1, keepdims=True) + epsilon)
    return (wide * rstd * gamma.astype(np.float64)).astype(x.dtype), rstd.astype(np.float32)
