"""Moving a tile of 16-bit elements from GM through L1 into L0, on either chip.

A fractal is 16 by 16 elements. In L1 a tile is NZ: its fractals run down the rows first. `mmad`
wants a k-by-n matrix in L0B with the fractals running along n, and an m-by-k matrix in L0A with
them running along k on the 910B (ZZ) but along m on the 950 (NZ).
"""

import mcore
import mcore.asc as asc

SIDE = 16
_MAX_PITCH = 65535
"""The longest row, in elements, that the 910B's ND-to-NZ copy can step over."""


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def fractals(count: int) -> int:
    """How many fractals cover `count` rows or columns. For channels, that is C1."""
    return ceil_div(count, SIDE)


def align_up(count: int, size: int = SIDE) -> int:
    """`count` rounded up to a multiple of `size`."""
    return count + -count % size


def steps(length: int, tile: int) -> list[tuple[int, int]]:
    """The start and the size of each tile along one axis."""
    return [(start, min(tile, length - start)) for start in range(0, length, tile)]


def stage(
    l1: asc.LocalTensor,
    gm: asc.GlobalTensor,
    rows: int,
    columns: int,
    pitch: int,
    packed: bool = False,
) -> None:
    """Copy a tile of a row-major matrix, whose rows are `pitch` apart, into L1.

    If `packed`, each block of columns follows the last at once, and not after whole fractals.
    """
    height = rows if packed else align_up(rows)
    if pitch <= _MAX_PITCH:
        asc.data_copy(l1, gm, asc.Nd2NzParams(1, rows, columns, 0, pitch, height, 1, 0))
        return
    one_row = asc.Nd2NzParams(1, 1, columns, 0, columns, height, 1, 0)
    for row in range(rows):
        asc.data_copy(l1[row * SIDE], gm[row * pitch], one_row)


def load_window(
    l0: asc.LocalTensor,
    l1: asc.LocalTensor,
    matrix: tuple[int, int],
    rows: tuple[int, int],
    columns: tuple[int, int],
    right: bool = False,
) -> None:
    """Load a window of an NZ matrix. `rows` and `columns` are a start and a length.

    The matrix is also a feature map one row high, and under a 1x1 filter its own patch matrix. So
    one img2col load does what would take a two-dimensional load for each row of fractals. As
    the `right` operand it is transposed, and the 950 must be told so to find its pitch in L0B.
    """
    window = asc.LoadData3DParamsV2(
        l1_w=matrix[0],
        channel_size=matrix[1],
        m_start_pt=rows[0],
        m_extension=rows[1],
        k_start_pt=columns[0],
        k_extension=columns[1],
        en_transpose=right,
    )
    asc.load_data(l0, l1, window)


def load_left(l0a: asc.LocalTensor, l1: asc.LocalTensor, m: int, k: int, arch: mcore.Arch) -> None:
    """Load a staged m-by-k tile as the left operand."""
    if arch.load_2d_v2:
        down, across = fractals(m), fractals(k)
        asc.load_data(l0a, l1, asc.LoadData2DParamsV2(0, 0, down, across, down, down))
    else:
        m, k = align_up(m), align_up(k)
        load_window(l0a, l1, (m, k), (0, m), (0, k))


def load_transposed(
    l0: asc.LocalTensor,
    l1: asc.LocalTensor,
    k: int,
    columns: int,
    arch: mcore.Arch,
    left: bool = False,
) -> None:
    """Load a staged tile of k rows as the right operand, or its transpose as the left one."""
    if arch.load_2d_v2:
        down, across = fractals(k), fractals(columns)
        asc.load_data(l0, l1, asc.LoadData2DParamsV2(0, 0, down, across, down, across, True))
    elif left:
        # The transpose of NZ is ZZ already, fractal by fractal.
        count = fractals(k) * fractals(columns)
        asc.load_data(l0, l1, asc.LoadData2DParams(0, count, 1, if_transpose=True))
    else:
        # Into L0B, the rows of a window are always k.
        k, columns = align_up(k), align_up(columns)
        load_window(l0, l1, (k, columns), (0, k), (0, columns))


def needs_barrier(m: int, n: int) -> bool:
    """The hardware keeps successive sums in order only from ten fractals of results on."""
    return (m // SIDE) * (n // SIDE) < 10


def multiply(
    c: asc.LocalTensor, a: asc.LocalTensor, b: asc.LocalTensor, m: int, n: int, k: int, first: bool
) -> None:
    """One step along k: set `c` to the product if it is the first, and add to it otherwise."""
    if not first and needs_barrier(m, n):
        asc.pipe_barrier(asc.PipeID.PIPE_M)
    # With m = 1 the cube would read `a` as a plain vector, so compute a spare row.
    asc.mmad(c, a, b, asc.MmadParams(max(m, 2), n, k, cmatrix_init_val=first))


def store(gm: asc.GlobalTensor, c: asc.LocalTensor, m: int, n: int, pitch: int) -> None:
    """Write an m-by-n result into a row-major matrix whose rows are `pitch` apart."""
    asc.fixpipe(gm, c, asc.FixpipeParamsV220(n, m, align_up(m), pitch))
