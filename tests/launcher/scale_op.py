"""An operator as a user would write it. `bug` plants one fault."""

import os

import numpy as np

import mcore
import mcore.asc as asc

TILE = 64
BUG = os.environ.get("SCALE_OP_BUG", "none")


@asc.jit
def kernel(x, y, size: int, factor: float, bug: asc.ConstExpr[str]):
    source, target = asc.GlobalTensor(), asc.GlobalTensor()
    source.set_global_buffer(x)
    target.set_global_buffer(y)
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, TILE)
    core = asc.get_block_idx()
    if bug == "chatter":
        print("hello")
    if bug == "barrier" and core >= 2:
        asc.sync_all()
    while bug == "spin":
        pass
    for at in range(core * TILE, size, asc.get_block_num() * TILE):
        asc.data_copy(tile, source[at:], TILE)
        if bug != "race":
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.muls(tile, tile, factor + (1.0 if bug == "value" and core == 1 else 0.0), TILE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if bug != "skip" or core != 1:
            asc.data_copy(target[at:], tile, TILE)  # the store
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def scale(x, factor, cores, bug=BUG):
    if x.size % TILE:
        raise ValueError(f"{x.size} elements are not whole tiles")
    y = np.empty_like(x)
    kernel[cores](x, y, x.size, factor, bug)
    return y


def cases():
    from hypothesis import strategies as st

    shape = st.tuples(st.integers(1, 40), st.just(TILE))
    dtype = st.sampled_from(["float32", "float16"])
    return st.fixed_dictionaries({"shape": shape, "dtype": dtype, "factor": st.just(-2.0)})


OPERATOR = mcore.Operator(
    scale,
    lambda x, factor: x * factor,
    {
        "rows": {"shape": (8, TILE), "dtype": "float32", "factor": 2.0},
        "halves": {"shape": (2, TILE), "dtype": "float16", "factor": 0.5},
    },
    tunables={"bug": ("none", "value", "skip", "race", "barrier", "chatter", "spin")},
    chips=("Ascend910B1", "Ascend910B3"),
    strategy=cases,
)
