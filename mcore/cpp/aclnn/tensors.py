"""An `aclTensor`: a view, with sizes, strides and an offset, of some storage."""

from dataclasses import dataclass
from math import prod

import numpy as np

from mcore.cpp.bindings.data_types import FORMATS, TYPES
from mcore.region import Array

PLAIN_FORMATS = frozenset(["ND", "NCL", "NCHW", "NHWC", "NCDHW", "DHWCN"])
"""aclnn takes these for ND, unless the definition asks it to match formats strictly."""


def contiguous_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass
class Tensor:
    """Strides and the offset count elements."""

    shape: tuple[int, ...]
    type: int
    strides: tuple[int, ...]
    offset: int
    format: int
    storage_shape: tuple[int, ...]
    storage: int
    """An address, as the program knows it."""

    @property
    def dtype(self) -> str:
        return TYPES[self.type].name if 0 <= self.type < len(TYPES) else "undefined"

    @property
    def format_name(self) -> str:
        return FORMATS[self.format] if 0 <= self.format < len(FORMATS) else "RESERVED"

    def bytes_of(self, elements: int) -> int:
        return -(-elements * TYPES[self.type].bits // 8)

    @property
    def nbytes(self) -> int:
        return self.bytes_of(prod(self.shape))

    @property
    def address(self) -> int:
        """Of its first element."""
        return self.storage + self.bytes_of(self.offset)

    @property
    def bytes_to_end(self) -> int:
        """From its first element to the end of its storage."""
        return self.bytes_of(prod(self.storage_shape) - self.offset)

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, contiguous_strides(self.shape))
        return 0 in self.shape or all(size == 1 or ours == usual for size, ours, usual in axes)

    @property
    def extent(self) -> tuple[int, int]:
        """The bytes that hold its elements, counted from the first element's."""
        spans = [(size - 1) * stride for size, stride in zip(self.shape, self.strides)]
        lowest, highest = sum(min(s, 0) for s in spans), sum(max(s, 0) for s in spans)
        return self.bytes_of(lowest), self.bytes_of(highest + 1)

    def elements(self, extent: Array) -> Array:
        """A view of its elements in the bytes of its extent."""
        size = self.bytes_of(1)
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, f"V{size}", extent, -self.extent[0], strides)

    def runs(self) -> tuple[Array, int]:
        """Where its runs of neighbouring elements start in its extent, and the bytes of one."""
        size = run = self.bytes_of(1)
        starts = np.array([-self.extent[0]])
        for stride, count in sorted(zip(self.strides, self.shape)):
            if stride * size == run:
                run *= count
            elif stride:
                starts = np.add.outer(np.arange(count) * stride * size, starts).ravel()
        return starts, run
