"""Mamba-2 chunk state: what each chunk of L tokens adds to the state of each head."""

from typing import Any

import numpy as np

import mcore
from kernels import host
from kernels.mamba2_chunk_state.kernel import chunk_state_kernel
from kernels.mamba2_chunk_state.reference import reference, tolerance
from kernels.mamba2_chunk_state.tiling import plan


def mamba2_chunk_state(
    dtout: host.Array,
    dacs: host.Array,
    bt: host.Array,
    xt: host.Array,
    *,
    cores: int | None = None,
    device: mcore.Device | None = None,
) -> host.Array:
    """The float32 states [B, C, H, N, P].

    `dtout` and `dacs` are float32 [B, C, L, H], `bt` is float16 [B, C, L, G, N] and `xt` float16
    [B, C, L, H, P]. Head h uses group g = h // (H / G), and for each chunk

        w[l, h] = exp(dacs[L - 1, h] - dacs[l, h]) * dtout[l, h]
        states[h, n, p] = sum over l of float16(bt[l, g, n] * w[l, h]) * xt[l, h, p]

    `cores` counts blocks, each of one cube core and two vector cores.
    """
    dtout, dacs, bt, xt = (np.asarray(array, order="C") for array in (dtout, dacs, bt, xt))
    device = device or mcore.current_device()
    t = plan(dtout, dacs, bt, xt, cores, device.chip)
    states = device.empty((*xt.shape[:2], t.H, t.N, t.P), np.float32)
    ring = device.empty(t.ring_shape, np.float16)
    device.launch(chunk_state_kernel, t.blocks, dtout, dacs, bt, xt, states, ring, t)
    return states


def _inputs(
    draw: mcore.testing.Draw, B: int, C: int, L: int, H: int, G: int, N: int, P: int
) -> dict[str, host.Array]:
    return {
        "dtout": draw((B, C, L, H), "float32", 0.2),
        "dacs": draw((B, C, L, H), "float32", 0.2),
        "bt": draw((B, C, L, G, N), "float16", 0.2),
        "xt": draw((B, C, L, H, P), "float16", 0.2),
    }


def _strategy() -> Any:
    from hypothesis import strategies as st

    def case(B: int, C: int, L: int, G: int, heads: int, N: int, P: int) -> dict[str, int]:
        return {"B": B, "C": C, "L": L, "H": G * heads, "G": G, "N": N, "P": P}

    few, side = st.integers(1, 2), st.integers(1, 140)
    length = st.integers(1, 40) | st.integers(250, 530)
    return st.builds(case, few, few, length, st.integers(1, 3), st.integers(1, 6), side, side)


OPERATOR = mcore.Operator(
    mamba2_chunk_state,
    reference,
    host.named_cases(__file__),
    default="mamba2_130m_2k",
    inputs=_inputs,
    outputs=("states",),
    tolerance=tolerance,
    core_kind="cube",
    tiling=plan,
    strategy=_strategy,
)
