import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import findings, gm, kinds, ub


@pytest.mark.parametrize(
    ("stored", "again", "invalidates", "stale"),
    [(2, 0, False, True), (2, 0, True, False), (1, 0, False, False), (0, 2, False, False)],
)
def test_a_load_after_a_store_needs_an_invalidate(a5, stored, again, invalidates, stale):
    @asc.jit
    def kernel(x):
        even = asc.NdDmaLoopInfo(loop_src_stride=[2], loop_dst_stride=[1], loop_size=[8])
        asc.data_copy(ub(), gm(x), asc.NdDmaParams(asc.float32, even))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(gm(x)[stored:], ub()[0:], asc.DataCopyExtParams(1, 4))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if invalidates:
            asc.nd_dma_dci()
        asc.data_copy(ub(), gm(x)[again:], asc.NdDmaParams(asc.float32, even))

    found = findings(a5, kernel, 1, np.arange(32, dtype=np.float32))
    assert kinds(found) == [("cache-line", "error")] * stale
