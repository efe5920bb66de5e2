"""What a Matmul asks of its cube core. In a mixed kernel these records pass between processes."""

from typing import NamedTuple

from mcore.chip import BLOCK
from mcore.numerics.formats import DataType
from mcore.operands.tensors import GlobalAddress, LocalTensor
from mcore.region import Integers


class Constant(NamedTuple):
    """An operand whose elements are all equal."""

    value: float
    dtype: DataType


Source = GlobalAddress | LocalTensor | Constant


class Matrix(NamedTuple):
    """A matrix as it is stored."""

    start: Source
    pitch: int
    """Elements from one row to the next; for NZ, the rows in a column of blocks."""
    nz: bool = False
    k_down: bool = False
    """Whether its rows are steps along k, as in B and in a transposed A."""

    @property
    def identity(self) -> tuple[object, ...]:
        """A value that is equal for the same matrix in two requests."""
        start = self.start
        place = start.address if isinstance(start, GlobalAddress) else getattr(start, "key", start)
        return place, start.dtype, *self[1:]

    def position(self, offsets: Integers) -> tuple[Integers, Integers]:
        """The row and the column of the elements at these offsets."""
        if not self.nz:
            return divmod(offsets, self.pitch)
        c0 = BLOCK // self.start.dtype.size
        group, row = divmod(offsets // c0, self.pitch)
        return row, group * c0 + offsets % c0


class Product(NamedTuple):
    """One core's share."""

    a: Matrix
    b: Matrix
    bias: GlobalAddress | None
    shape: tuple[int, ...]
    """m, n and k."""
    base: tuple[int, ...]
    n_first: bool
    hf32: int | None
    """The rounding mode, if float32 is multiplied as HF32."""

    @property
    def blocks(self) -> int:
        return -(-self.shape[0] // self.base[0]) * -(-self.shape[1] // self.base[1])

    def block(self, number: int) -> tuple[int, int, int, int]:
        """The first row and column of a base block, and how many of each it has."""
        (m, n, _), (base_m, base_n, _) = self.shape, self.base
        if self.n_first:
            down, along = divmod(number, -(-n // base_n))
        else:
            along, down = divmod(number, -(-m // base_m))
        row, column = down * base_m, along * base_n
        return row, column, min(base_m, m - row), min(base_n, n - column)


class Output(NamedTuple):
    """Where results go. With a pitch of 0, a block is stored densely at the start."""

    c: Matrix
    atomic: str | None
    scales: int | GlobalAddress | None


class Request(NamedTuple):
    """For each of `blocks`, multiply unless `accumulate` is None, and store if there is output."""

    product: Product
    blocks: range
    accumulate: bool | None
    output: Output | None
