"""Lists of tensors in GM."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import gm


@asc.jit
def listed(x, over=0):
    tensors, desc = asc.ListTensorDesc(x, 72, 2), asc.TensorDesc(asc.int32)
    tensors.get_desc(desc, 1)
    assert (tensors.get_size(), desc.get_dim(), desc.get_index(), desc.get_shape(1)) == (2, 2, 1, 4)
    local = asc.LocalTensor(asc.int32, asc.TPosition.VECIN, 0, 8)
    asc.data_copy(local, gm(tensors.get_data_ptr(0, asc.int32)), 8)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(desc.get_data_obj()[over], local, desc.get_data_obj().get_size())


def test_a_list_leads_to_its_tensors_and_bounds_them(a2):
    source, target = a2.array(np.arange(8, dtype=np.int32)), a2.array(np.zeros(8, np.int32))
    words = [56, 2, 1, 8, 2 + (1 << 32), 2, 4, source.ctypes.data, target.ctypes.data]
    a2.launch(listed, 1, np.array(words, np.uint64))
    assert (target == source).all()
    with pytest.raises(mcore.KernelError, match=r"past the end of argument x\[1\]"):
        a2.launch(listed, 1, np.array(words, np.uint64), 1)
    with pytest.warns(mcore.KernelWarning, match="core-race"):
        a2.launch(listed, 2, np.array(words, np.uint64))
    with pytest.raises(mcore.KernelError, match="not in GM"):
        a2.launch(listed, 1, np.array([*words[:-1], 8], np.uint64))


def test_a_listed_tensor_may_be_unwritten(a2):
    source, target = a2.empty(8, np.int32), a2.empty(8, np.int32)
    words = [56, 2, 1, 8, 2 + (1 << 32), 2, 4, source.ctypes.data, target.ctypes.data]
    with pytest.warns(mcore.KernelWarning, match=r"(?s)never written.*argument x\[0\]"):
        a2.launch(listed, 1, np.array(words, np.uint64))
