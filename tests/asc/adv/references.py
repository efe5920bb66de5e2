"""What the tests of the routines share."""

import numpy as np

from mcore.asc import adv as adv
from mcore.asc.lib import host as host


def close(actual, expected, units=8, scale=1, name=""):
    """Within so many units in the last place of each value, or of `scale` if that is larger."""
    expected = np.ravel(expected).astype(np.float64)
    actual = np.ravel(actual)[: expected.size]
    bound = units * {"float16": 2**-10, "bfloat16": 2**-7}.get(actual.dtype.name, 2**-23)
    np.testing.assert_allclose(
        actual.astype(np.float64), expected, bound, bound * scale, err_msg=name
    )


def normal(dtype, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def wide(*arrays):
    """The arrays as float64, for a reference whose own rounding does not count."""
    return [each.astype(np.float64) for each in arrays]


def room(rig, nbytes):
    """A temporary buffer of just so many bytes, or one block."""
    return rig.scratch(max(nbytes, 1))
