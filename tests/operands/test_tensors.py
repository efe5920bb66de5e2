import numpy as np

import mcore.asc as asc
from tests.kit import findings, gm, kinds


def test_the_size_of_a_tensor_in_gm_is_what_it_was_given(a2):
    @asc.jit
    def kernel(out, size: asc.ConstExpr):
        tensor = asc.GlobalTensor()
        tensor.set_global_buffer(out, size)
        gm(out).set_value(0, tensor[3:].get_size())

    out = np.zeros(8, np.int32)
    assert findings(a2, kernel, 1, out, 8) == [] and out[0] == 8
    assert kinds(findings(a2, kernel, 1, out, None)) == [("uninitialised", "warning")]
