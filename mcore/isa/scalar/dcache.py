"""Control of the scalar unit's caches."""

from operator import index as as_index
from sys import _getframe
from typing import Any

from mcore.core.core import running
from mcore.core.scalar_unit import accessor, flush, gm_element, preload
from mcore.numerics.formats import int64
from mcore.operands.enums import CacheLine, DcciDst
from mcore.operands.fields import I64, Template
from mcore.operands.scalars import typed
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor, as_element

__all__ = [
    "data_cache_clean_and_invalid",
    "data_cache_preload",
    "get_icache_preload_status",
    "icache_preload",
    "read_gm_bypass_dcache",
    "write_gm_bypass_dcache",
]


def data_cache_clean_and_invalid(
    entire_type: Template[CacheLine],
    dst: GlobalTensor | LocalTensor,
    dcci_dst: Template[DcciDst] | None = None,
) -> None:
    """Write back and drop the 64-byte line that holds `dst`, or the whole cache."""
    tensor, scope = (dcci_dst, dst) if isinstance(dst, DcciDst) else (dst, dcci_dst)
    if not isinstance(tensor, GlobalTensor | LocalTensor):
        raise TypeError(
            "data_cache_clean_and_invalid takes a CacheLine and then a tensor, "
            f"not {type(entire_type).__name__} and {type(tensor).__name__}"
        )
    if isinstance(tensor, GlobalTensor) and scope is not DcciDst.CACHELINE_UB:
        entire = entire_type == CacheLine.ENTIRE_DATA_CACHE
        accessor(running.core, _getframe(1), flush, entire)(tensor.address)


def read_gm_bypass_dcache(addr: GlobalAddress) -> Any:
    """Load one element straight from GM."""
    name, dtype = "read_gm_bypass_dcache", addr.dtype
    get = accessor(running.core, _getframe(1), gm_element, name, dtype, False, False)
    return typed(get(addr.argument, addr.address), dtype)


def write_gm_bypass_dcache(addr: GlobalAddress, value: Any) -> None:
    """Store one element straight to GM."""
    name, dtype = "write_gm_bypass_dcache", addr.dtype
    put = accessor(running.core, _getframe(1), gm_element, name, dtype, True, False)
    put(addr.argument, addr.address, as_element(value, dtype))


def data_cache_preload(src: GlobalTensor, cache_offset: I64) -> None:
    """Fetch the line `cache_offset` bytes into `src`, which later loads then find in the cache."""
    accessor(running.core, _getframe(1), preload)(src.address + as_index(cache_offset))


def icache_preload(pre_fetch_len: I64) -> None:
    """A hint to fetch so many times 2 KiB of instructions. It finishes at once."""


def get_icache_preload_status() -> I64:
    """0, which means that no preload is running."""
    idle: int = typed(0, int64)
    return idle
