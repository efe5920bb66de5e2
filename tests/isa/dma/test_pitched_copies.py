import numpy as np
import pytest

import mcore.asc as asc
from mcore.isa.dma.pitched_copies import load, store
from tests.kit import findings, gm, kinds, sync, ub


@asc.jit
def there_and_back(x, y, load_pitch: asc.ConstExpr, store_pitch: asc.ConstExpr):
    load(ub(), gm(x), 2, 64, 0, 0, False, 128, load_pitch)
    sync("MTE2_MTE3")
    store(gm(y), ub(), 2, 64, 64, store_pitch)


def test_strides_lead_from_start_to_start(a5):
    x, y = np.arange(64, dtype=np.float32), np.zeros(32, np.float32)
    assert not findings(a5, there_and_back, 1, x, y, 96, 96)
    assert (y == x.reshape(2, 32)[:, :16].ravel()).all()


@pytest.mark.parametrize(("pitches", "kind"), [((0, 64), "parameter"), ((64, 0), "unsupported")])
def test_bursts_that_overlap_in_ub(a5, pitches, kind):
    found = findings(a5, there_and_back, 1, *np.ones((2, 64), np.float32), *pitches)
    assert kinds(found)[0] == (kind, "error") and "burst" in found[0].message
