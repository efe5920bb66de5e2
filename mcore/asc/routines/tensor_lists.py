"""Lists of tensors, as operators with a variable number of inputs receive them.

A list is 64-bit words in GM: the byte offset of its pointers; for each tensor a word with its rank
in the low half, then its sizes; and the pointers. A pointer is the address of a `Device.array`.
"""

from math import prod
from typing import Any

import numpy as np

from mcore.core.core import running
from mcore.core.memory import Argument
from mcore.findings import Fault
from mcore.numerics.formats import DataType, float32, uint32, uint64
from mcore.operands.fields import U32, U64, within
from mcore.operands.scalars import typed
from mcore.operands.tensors import GlobalAddress, GlobalTensor

__all__ = ["ListTensorDesc", "TensorDesc"]

_UNKNOWN = 0xFFFFFFFF


class TensorDesc:
    """One tensor of a list, once `ListTensorDesc.get_desc` has filled it in."""

    def __init__(self, dtype: DataType = float32) -> None:
        self.dtype, self.index = dtype, 0
        self.sizes: list[int] = []
        self.tensor = GlobalTensor()

    def set_shape_addr(self, shape_ptr: Any) -> None:
        """C++ needs room for the sizes. Here the descriptor keeps them itself."""

    def get_dim(self) -> U64:
        return _word(len(self.sizes))

    def get_index(self) -> U64:
        return _word(self.index)

    def get_shape(self, offset: U32) -> U64:
        within("offset", offset, 0, len(self.sizes) - 1)
        return _word(self.sizes[offset])

    def get_data_ptr(self) -> GlobalAddress:
        return self.tensor.get_phy_addr()

    def get_data_obj(self) -> GlobalTensor:
        return self.tensor[0]


def _word(value: int, dtype: DataType = uint64) -> int:
    word: int = typed(value, dtype)
    return word


class ListTensorDesc:
    """Reads a list at `data`. Its bytes and its count, if given, are checked against it."""

    def __init__(
        self, data: GlobalAddress | None = None, length: U32 = _UNKNOWN, shape_size: U32 = _UNKNOWN
    ) -> None:
        self._words, self._count = GlobalTensor(), 0
        if data is not None:
            self.init(data, length, shape_size)

    def init(self, data: GlobalAddress, length: U32 = _UNKNOWN, shape_size: U32 = _UNKNOWN) -> None:
        self._words.set_global_buffer(data.reinterpret_cast(uint64))
        self._pointers, self._rank = self._read(0) // uint64.size, self._read(1) & _UNKNOWN
        if not self._rank:
            raise Fault("unsupported", "a list without shapes is not emulated: it has no bounds")
        self._count = (self._pointers - 1) // (1 + self._rank)
        found = (self._pointers + self._count) * uint64.size, self._count
        if _UNKNOWN not in (length, shape_size) and (length, shape_size) != found:
            raise Fault("parameter", f"the list has {found[0]} bytes and {found[1]} tensors")

    def _read(self, word: int) -> int:
        return int(self._words.get_value(word))

    def get_size(self) -> U32:
        return _word(self._count, uint32)

    def get_desc(self, desc: TensorDesc, index: U32) -> None:
        within("index", index, 0, self._count - 1)
        desc.index, gm = int(index), np.frombuffer(running.core.gm, np.uint8)
        first = 2 + desc.index * (1 + self._rank)
        desc.sizes = [self._read(first + axis) for axis in range(self._rank)]
        start = self._read(self._pointers + desc.index) - gm.ctypes.data
        end = start + prod(desc.sizes) * desc.dtype.size
        if not 0 <= start <= end <= len(gm):
            fix = "make the tensors with device.array, and list their .ctypes.data"
            raise Fault("out-of-bounds", f"tensor {index} of the list is not in GM", help=fix)
        bounds = Argument(f"{self._words.argument.name}[{index}]", start, end)
        running.core.unwritten.adopt(bounds)
        desc.tensor.set_global_buffer(GlobalAddress(bounds, start, desc.dtype), prod(desc.sizes))

    def get_data_ptr(self, index: U32, dtype: DataType) -> GlobalAddress:
        self.get_desc(desc := TensorDesc(dtype), index)
        return desc.get_data_ptr()
