"""Which core this is."""

from typing import cast

from mcore.asc.fields import I64
from mcore.asc.scalars import typed
from mcore.core.core import running
from mcore.grid import AIC, AIV

__all__ = [
    "ascend_is_aic",
    "ascend_is_aiv",
    "get_block_idx",
    "get_block_num",
    "get_sub_block_idx",
    "get_sub_block_num",
    "get_task_ratio",
]


def _int(value: int) -> int:
    return cast(int, typed(value))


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
