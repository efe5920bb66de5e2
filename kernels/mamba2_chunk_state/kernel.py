"""Chunk state as a mixed kernel. In each block two vector cores feed one cube core.

They hand tiles over through a ring of three slots in GM, so the vector cores can run ahead.
"""

import mcore.asc as asc
from kernels.mamba2_chunk_state.cube import multiply
from kernels.mamba2_chunk_state.tiling import Tiling
from kernels.mamba2_chunk_state.vector import Scaler


def tensor(address: asc.GlobalAddress) -> asc.GlobalTensor:
    result = asc.GlobalTensor()
    result.set_global_buffer(address)
    return result


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def chunk_state_kernel(
    dtout: asc.GlobalAddress,
    dacs: asc.GlobalAddress,
    bt: asc.GlobalAddress,
    xt: asc.GlobalAddress,
    states: asc.GlobalAddress,
    ring: asc.GlobalAddress,
    tiling: Tiling,
) -> None:
    if asc.ascend_is_aic():
        multiply(tensor(ring), tensor(xt), tensor(states), tiling)
    else:
        Scaler(tensor(dtout), tensor(dacs), tensor(bt), tensor(ring), tiling).run()
