"""The host's side of the routines: tiling structs, the functions that fill them, and buffer sizes.

Users call these as `asc.lib.host.NAME`, and cpp/bindings/tilers.py declares them for C++. There a
result of several numbers, or a tiling, becomes reference parameters, which come before the
keyword-only ones. All give the 910B's figures.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from inspect import signature
from typing import Any

_MODULES = "elementwise", "movement", "norms", "reductions", "softmaxes"
_ALSO_SINGLY = "ascend_anti_quant drop_out gelu select select_with_bytes_mask"
"""The routines that also have a tiler for each of the two sizes."""


@cache
def functions() -> dict[str, Callable[..., Any]]:
    """Every tiler, by name."""
    spaces = [vars(import_module(f"{__name__}.{module}")) for module in _MODULES]
    found = {
        name: value
        for space in spaces
        for name, value in space.items()
        if name.startswith(("get_", "is_")) or name.endswith("_tiling_func")
    }
    for name in _ALSO_SINGLY.split():
        for end, field in (("max", "most"), ("min", "least")):
            both = found[f"get_{name}_max_min_tmp_size"]
            found[f"get_{name}_{end}_tmp_size"] = _one_of(both, field)
    return found


def _one_of(both: Callable[..., Any], field: str) -> Callable[..., int]:
    def tiler(*args: Any, **kwargs: Any) -> int:
        size: int = getattr(both(*args, **kwargs), field)
        return size

    vars(tiler).update(__signature__=signature(both).replace(return_annotation=int))
    return tiler
