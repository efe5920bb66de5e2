"""The enumerations of `adv.Matmul` that pyasc keeps in `asc` itself."""

from enum import IntEnum

__all__ = [
    "BatchMode",
    "CubeFormat",
    "IterateMode",
    "IterateOrder",
    "LayoutMode",
    "MatmulConfigMode",
    "MatmulPolicy",
    "ScheduleType",
]


class CubeFormat(IntEnum):
    ND = 0
    NZ = 1
    ZN = 2
    ZZ = 3
    NN = 4
    ND_ALIGN = 5
    """ND, with each row filled up to a multiple of 32 bytes."""
    SCALAR = 6
    VECTOR = 7
    COLUMN_MAJOR = 8


class LayoutMode(IntEnum):
    """The axes of a batch: B batch, S rows, N and G heads, D columns. NORMAL is batch first."""

    NONE = 0
    NORMAL = 1
    BSNGD = 2
    SBNGD = 3
    BNGS1S2 = 4


class IterateOrder(IntEnum):
    ORDER_M = 0
    ORDER_N = 1
    UNDEF = 2


class BatchMode(IntEnum):
    NONE = 0
    BATCH_LESS_THAN_L1 = 1
    BATCH_LARGE_THAN_L1 = 2
    SINGLE_LARGE_THAN_L1 = 3


class IterateMode(IntEnum):
    ITERATE_MODE_NORMAL = 1
    ITERATE_MODE_ALL = 2
    ITERATE_MODE_BATCH = 4
    ITERATE_MODE_N_BATCH = 8
    ITERATE_MODE_DEFAULT = 255


class ScheduleType(IntEnum):
    INNER_PRODUCT = 0
    OUTER_PRODUCT = 1


class MatmulPolicy(IntEnum):
    """The library's own policies. A triangle is of base blocks, and includes the diagonal."""

    DEFAULT = 0
    UPPER_TRIANGLE = 1
    LOWER_TRIANGLE = 2
    N_BUFFER_33 = 3
    WITH_SCALE = 4
    """950: each 32 elements of A and of B along k have a scale."""
    SPLIT_M = 5
    """950: both vector cores make the same calls, and each gets half of the rows of every block."""


class MatmulConfigMode(IntEnum):
    CONFIG_NORM = 1
    CONFIG_MDL = 2
    CONFIG_SPECIALMDL = 3
    CONFIG_IBSHARE = 4
