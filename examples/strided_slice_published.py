"""A strided slice with the tiling and barriers of a published Ascend C operator, faults and all.

The original is `experimental/conversion/strided_slice` in CANN's ops-math, from the OpenBOAT
project at Harbin Institute of Technology. It gives the right numbers for many shapes. Three that it
does not survive are the named cases here, and kernels/strided_slice is the operator without them:

    python -m launcher --op examples/strided_slice_published.py --case uneven_tiles
    python -m launcher stress --op examples/strided_slice_published.py
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import mcore
import mcore.asc as asc

BLOCK = 32
BUFFERS = 2


@dataclass(frozen=True)
class Tiling:
    cores: int
    rows: int
    columns: int
    tile_rows: int


def plan(x: NDArray[Any], cores: int, chip: mcore.Chip) -> Tiling:
    """Input rows are dealt to the cores, whether the slice takes them or not."""
    if x.ndim != 2 or not x.size:
        raise ValueError(f"x is a matrix with at least one element, not of shape {x.shape}")
    rows, columns = x.shape
    # This allows a row to grow ninefold in UB. Giving each element a block makes it up to 32-fold.
    budget_blocks = chip.ub_bytes // BLOCK // BUFFERS // 9
    tile_rows = max(budget_blocks // asc.ceildiv(columns * x.itemsize, BLOCK), 1)
    return Tiling(min(cores, rows), rows, columns, tile_rows)


@asc.jit
def slice_kernel(
    x: asc.GlobalAddress, y: asc.GlobalAddress, tiling: Tiling, rows: range, columns: range
) -> None:
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    dtype, size, core = x.dtype, x.dtype.sizeof(), asc.get_block_idx()
    row_elements = len(columns) * BLOCK // size

    pipe = asc.TPipe()
    queue = asc.TQueBind(asc.TPosition.VECIN, asc.TPosition.VECOUT, BUFFERS)
    pipe.init_buffer(queue, BUFFERS, tiling.tile_rows * tiling.columns * BLOCK)

    load = asc.DataCopyExtParams(len(columns), size, (columns.step - 1) * size, 0)
    padding = asc.DataCopyPadExtParams(dtype, True, 0, BLOCK // size - 1, 0)
    store = asc.DataCopyExtParams(len(columns), size, 0, 0)

    each, extra = divmod(tiling.rows, tiling.cores)
    first = core * each + min(core, extra)
    last = first + each + (1 if core < extra else 0)
    for top in range(first, last, tiling.tile_rows):
        tile = queue.alloc_tensor(dtype)
        # Even a short last tile loads `tile_rows` rows.
        for row in range(tiling.tile_rows):
            source = x_gm[(top + row) * tiling.columns + columns.start :]
            asc.data_copy_pad(tile[row * row_elements :], source, load, padding)
        queue.enque(tile)

        # A core with one more row than the others may have one more tile, and so more barriers.
        asc.sync_all()
        asc.sync_all()

        tile = queue.deque(dtype)
        for row in range(top, min(top + tiling.tile_rows, last)):
            if int(row) in rows:
                target = y_gm[rows.index(int(row)) * len(columns) :]
                asc.data_copy_pad(target, tile[(row - top) * row_elements :], store)
        queue.free_tensor(tile)


def strided_slice(
    x: NDArray[Any], strides: Sequence[int], cores: int, chip: mcore.Chip
) -> NDArray[Any]:
    """`x[::strides[0], ::strides[1]]`."""
    tiling = plan(x, cores, chip)
    if len(strides) != 2 or min(strides) < 1:
        raise ValueError(f"strides is two positive numbers, not {strides}")
    rows, columns = (range(0, length, step) for length, step in zip(x.shape, strides))
    y = np.empty((len(rows), len(columns)), x.dtype)
    slice_kernel[tiling.cores](x, y, tiling, rows, columns)
    return y


def cases() -> Any:
    """Wide elements only: `stress --dtype float16` finds the overflow, which hides the rest."""
    from hypothesis import strategies as st

    return st.fixed_dictionaries(
        {
            "shape": st.tuples(st.integers(1, 100), st.integers(1, 2000)),
            "dtype": st.sampled_from(["float32", "int64"]),
            "strides": st.tuples(st.integers(1, 3), st.integers(1, 3)),
        }
    )


_WHOLE = {"dtype": "float32", "strides": (1, 1)}

OPERATOR = mcore.Operator(
    strided_slice,
    lambda x, strides: x[:: strides[0], :: strides[1]],
    {
        "even_tiles": _WHOLE | {"shape": (4, 1361), "strides": (2, 3), "cores": 2},
        "uneven_tiles": _WHOLE | {"shape": (3, 1361), "cores": 2},
        "short_tile": _WHOLE | {"shape": (1, 40)},
        "narrow_elements": _WHOLE | {"shape": (1, 10), "dtype": "float16"},
    },
    tolerance=(0, 0),
    tiling=plan,
    strategy=cases,
)
