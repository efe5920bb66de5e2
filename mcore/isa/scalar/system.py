"""Which core this is, and its system registers."""

from time import process_time_ns
from typing import cast

import numpy as np

from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.core.special_registers import DEQSCALE
from mcore.findings import Fault
from mcore.grid import AIC, AIV
from mcore.numerics.formats import DataType, int16, int32, int64, uint32
from mcore.operands.enums import PipeID
from mcore.operands.fields import I16, I64, U32, Template
from mcore.operands.scalars import typed

__all__ = [
    "ascend_is_aic",
    "ascend_is_aiv",
    "get_arch_version",
    "get_block_idx",
    "get_block_num",
    "get_data_block_size_in_bytes",
    "get_program_counter",
    "get_sub_block_idx",
    "get_sub_block_num",
    "get_system_cycle",
    "get_task_ratio",
    "init_soc_state",
    "set_next_task_start",
    "trap",
    "wait_pre_task_end",
]


_TICK_NS = 20


def _int(value: int, dtype: DataType = int32) -> int:
    return cast(int, typed(value, dtype))


def _ratio() -> int:
    core = running.core
    return core.grid.vectors_per_block if core.kind == AIV else 1


def get_block_idx() -> I64:
    """The block's number. Where a block has two vector cores, theirs are `2 * block + 0 or 1`."""
    return _int(running.core.index)


def get_block_num() -> I64:
    """The number of blocks in the launch."""
    return _int(running.core.grid.blocks)


def get_sub_block_idx() -> I64:
    """Which of its block's vector cores this is; 0 on a cube core."""
    return _int(running.core.index % _ratio())


def get_task_ratio() -> I64:
    """How many cores of this kind a block has."""
    return _int(_ratio())


get_sub_block_num = get_task_ratio


def ascend_is_aic() -> bool:
    return running.core.kind == AIC


def ascend_is_aiv() -> bool:
    return running.core.kind == AIV


def get_arch_version(core_version: U32 = 0) -> U32:
    """The core's version, such as 0x220. It is the result here; the argument is not changed."""
    return _int(int(str(running.core.arch.core_version), 16), uint32)


def get_data_block_size_in_bytes() -> I16:
    return _int(BLOCK, int16)


def get_program_counter() -> I64:
    """The number of the source line, since there is no machine code."""
    return _int(running.core.stack()[0].line, int64)


def get_system_cycle() -> I64:
    """A 50 MHz counter of the core's CPU time. It says nothing about the time on a chip.

    It stands still while the core sleeps, so a wait does not time out because the host is busy.
    """
    running.core.end_recording("a look at the clock")
    return _int(process_time_ns() // _TICK_NS, int64)


def init_soc_state() -> None:
    """Reset the atomic mode and the mask, as making a `TPipe` does.

    The 950 also ends the loop mode of copies, and sets the float16 dequantisation scale to 1.
    """
    core = running.core
    core.registers = core.registers.unmasked().set(atomic=None, load_loops=None, store_loops=None)
    if core.arch.register_vectors and core.kind == AIV:
        DEQSCALE.write(np.ones((), np.float16))
        core.registers = core.registers.set(deq_form="scale")


def set_next_task_start(
    aiv_pipe: Template[PipeID] = PipeID.PIPE_MTE3, aic_pipe: Template[PipeID] = PipeID.PIPE_FIX
) -> None:
    """Let the next kernel of a fused SuperKernel start. A kernel launched by itself ignores it."""


def wait_pre_task_end() -> None:
    """Wait for the previous kernel of a fused SuperKernel. One launched by itself ignores it."""


def trap() -> None:
    """End the launch with an error."""
    raise Fault("crash", "the kernel called trap")
