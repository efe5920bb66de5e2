"""The shape that a kernel may attach to a tensor, for the library calls that ask for it."""

from collections.abc import Sequence
from enum import IntEnum
from math import prod
from operator import index as as_index

from mcore.findings import Fault
from mcore.operands.fields import I32, U32, U64
from mcore.operands.scalars import typed

__all__ = ["DataFormat", "ShapeInfo", "get_shape_size"]

MAX_DIMENSIONS = 8


class DataFormat(IntEnum):
    ND = 0
    NZ = 1
    NCHW = 2
    NC1HWC0 = 3
    NHWC = 4
    NCDHW = 5
    NDC1HWC0 = 6
    FRACTAL_Z_3D = 7


class ShapeInfo:
    """Up to 8 sizes as stored, and the sizes before padding, which by default are the same."""

    def __init__(
        self,
        shape: Sequence[U32] = (),
        original_shape: Sequence[U32] | None = None,
        data_format: DataFormat = DataFormat.ND,
    ) -> None:
        self.sizes = tuple(map(as_index, shape))
        self.original_sizes = (
            self.sizes if original_shape is None else tuple(map(as_index, original_shape))
        )
        self.data_format = DataFormat(data_format)
        if max(len(self.sizes), len(self.original_sizes)) > MAX_DIMENSIONS:
            raise Fault("parameter", f"a ShapeInfo has at most {MAX_DIMENSIONS} dimensions")

    def shape(self, dim: I32) -> I32:
        return _size(self.sizes, dim)

    def original_shape(self, dim: I32) -> I32:
        return _size(self.original_sizes, dim)

    def __repr__(self) -> str:
        return f"ShapeInfo({self.sizes}, {self.original_sizes}, {self.data_format.name})"


def _size(sizes: tuple[int, ...], dim: int) -> int:
    if not 0 <= dim < len(sizes):
        raise Fault("out-of-bounds", f"the shape {sizes} has no dimension {dim}")
    size: int = typed(sizes[dim])
    return size


def get_shape_size(shape_info: ShapeInfo) -> U64:
    """The product of the sizes."""
    size: int = typed(prod(shape_info.sizes))
    return size
