"""The compiled trees give numpy's bits."""

import numpy as np
import pytest

from mcore.numerics import reduction_trees
from mcore.numerics.reduction_trees import ReduceType, reduce_groups

compiled = pytest.importorskip("mcore.numerics._trees", reason="installed with no C compiler")

NANS = np.array([0x7FC00001, 0xFFC00002, 0x7F800003], np.uint32).view(np.float32)
ODD = {"numbers": [1e-42, 3e38], "zeros": [0.0, -0.0], "infinite": [np.inf, -np.inf], "NaN": NANS}


@pytest.mark.parametrize("kind", ReduceType)
@pytest.mark.parametrize("odd", ODD)
def test_they_equal_numpy(kind, odd, monkeypatch):
    rng = np.random.default_rng(0)
    for group in 2, 4, 8, 64, 1024, 2048:
        for count in 1, 3, 17, 130:
            values = rng.standard_normal(group * count, np.float32)
            if odd == "zeros":
                values = np.abs(values) * (-1 if kind == ReduceType.MAX else 1)
            at = rng.integers(0, len(values), 2 * count)
            values[at] = rng.choice(np.array(ODD[odd], np.float32), len(at))
            with np.errstate(all="ignore"), monkeypatch.context() as patch:
                ours = reduce_groups(kind, values, group).tobytes()
                patch.setattr(reduction_trees, "_compiled", None)
                assert ours == reduce_groups(kind, values, group).tobytes()
            if odd == "numbers" and group <= 1024:
                assert compiled.reduce_groups(kind, values, group, np.empty(count, np.float32))
