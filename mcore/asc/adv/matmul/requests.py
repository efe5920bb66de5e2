"""What a Matmul asks of its cube core. In a mixed kernel these records pass between processes."""

from typing import Any, NamedTuple

from mcore.chip import BLOCK
from mcore.numerics.formats import DataType
from mcore.operands.matmul_enums import MatmulPolicy
from mcore.operands.tensors import GlobalAddress, LocalTensor
from mcore.region import Integers


class Constant(NamedTuple):
    """An operand whose elements are all equal."""

    value: float
    dtype: DataType


Place = GlobalAddress | LocalTensor
Source = Place | Constant


def advanced(place: Place, elements: int) -> Place:
    return place + elements if isinstance(place, GlobalAddress) else place[elements]


class Matrix(NamedTuple):
    """A matrix as it is stored."""

    start: Source
    pitch: int
    """Elements from one row to the next; for NZ, the rows in a column of blocks."""
    nz: bool = False
    k_down: bool = False
    """Whether its rows are steps along k, as in B and in a transposed A."""
    packing: int = 1
    """The columns in each stored byte: 2 for 4 bits and for a sparse B. `start` is then int8."""

    @property
    def identity(self) -> tuple[object, ...]:
        """A value that is equal for the same matrix in two requests."""
        start: Any = self.start
        place = start if isinstance(start, Constant) else getattr(start, "key", start).address
        return place, isinstance(start, LocalTensor), start.dtype, *self[1:]

    def position(self, offsets: Integers) -> tuple[Integers, Integers]:
        """The row and the column of the stored elements at these offsets."""
        if not self.nz:
            row, column = divmod(offsets, self.pitch)
            return row, column * self.packing
        c0 = BLOCK // self.start.dtype.size
        group, row = divmod(offsets // c0, self.pitch)
        return row, (group * c0 + offsets % c0) * self.packing


class Block(NamedTuple):
    """What one step of `iterate` computes: `m` rows and `n` columns of C, summed over `ks`."""

    row: int
    column: int
    m: int
    n: int
    ks: range


class Walk(NamedTuple):
    """How a core's share is cut into blocks, and their order."""

    shape: tuple[int, ...]
    """m, n and k."""
    base: tuple[int, ...]
    n_first: bool
    band: int
    """How many blocks are taken across the first direction, before each step along it."""
    partial: bool
    """Whether each base_k of a block is a result of its own."""

    @property
    def blocks(self) -> int:
        (m, n, k), (base_m, base_n, base_k) = self.shape, self.base
        return -(-m // base_m) * -(-n // base_n) * (-(-k // base_k) if self.partial else 1)

    def block(self, number: int) -> Block:
        (m, n, k), (base_m, base_n, base_k) = self.shape, self.base
        ks = range(k)
        if self.partial:
            number, step = divmod(number, -(-k // base_k))
            ks = ks[step * base_k :][:base_k]
        counts = -(-m // base_m), -(-n // base_n)
        length, breadth = counts[::-1] if self.n_first else counts
        bands, number = divmod(number, length * self.band)
        along, across = divmod(number, min(self.band, breadth - bands * self.band))
        across += bands * self.band
        row, column = (across, along) if self.n_first else (along, across)
        row, column = row * base_m, column * base_n
        return Block(row, column, min(base_m, m - row), min(base_n, n - column), ks)


class Product(NamedTuple):
    """One core's share."""

    a: Matrix
    b: Matrix
    bias: Place | None
    dtypes: tuple[DataType, DataType]
    """Those of A's and B's values."""
    walk: Walk
    hf32: int | None
    """The rounding mode, if float32 is multiplied as HF32."""
    policy: MatmulPolicy
    indices: Matrix | None
    """Those of a sparse B, in NZ with 8 bytes to a row."""
    scales: tuple[Matrix, Matrix] | None = None
    """Those of A and of B, with each two along k taken as one 16-bit element.

    As NZ they lie in the order of L1, and the pitch counts such pairs along k.
    """

    def skips(self, block: Block) -> bool:
        """Whether the block lies outside the triangle that the policy keeps."""
        down, along = block.row // self.walk.base[0], block.column // self.walk.base[1]
        if self.policy == MatmulPolicy.UPPER_TRIANGLE:
            return down > along
        return self.policy == MatmulPolicy.LOWER_TRIANGLE and down < along


class Output(NamedTuple):
    """Where results go. With a pitch of 0, blocks are dense and `stride` elements apart."""

    c: Matrix
    atomic: str | None
    scales: int | Place | None
    whole_blocks: bool
    """Whether rows are written up to a multiple of 32 bytes."""
    channel_split: bool
    relu: bool
    stride: int = 0
    by_columns: bool = False
    half: int | None = None
    """Which half of the rows of each block is wanted, if not all."""


class L1Copy(NamedTuple):
    """A vector core's `data_copy` to L1."""

    dst: LocalTensor
    src: GlobalAddress
    params: Any


class Request(NamedTuple):
    """For each of `blocks`, multiply unless `accumulate` is None, and store if there is output."""

    product: Product
    blocks: range
    accumulate: bool | None
    output: Output | None
    sums: LocalTensor | None = None
    """The kernel's own tensor in L0C, which then takes the sums."""
    unit_flag: bool = False
    """Whether the kernel's `fixpipe` finds those through the unit flag."""
