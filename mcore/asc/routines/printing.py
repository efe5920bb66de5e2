"""Printing from a kernel. Lines come out on the host, whole and labelled by core."""

import re
import sys
from collections.abc import Sequence
from math import prod
from typing import Any

from mcore.core.contents import Contents
from mcore.core.core import running
from mcore.dispatch.overloads import plain
from mcore.numerics.formats import DataType
from mcore.operands.fields import U32
from mcore.operands.shapes import ShapeInfo
from mcore.operands.tensors import Tensor

__all__ = [
    "dump_acc_chk_point",
    "dump_tensor",
    "metrics_prof_start",
    "metrics_prof_stop",
    "print_time_stamp",
    "printf",
]

_C_ONLY = re.compile(r"%%|%([-+ #0-9.]*)(?:hh|ll|[hlzjt])?([a-zA-Z])")


def printf(desc: str, *params: Any) -> None:
    """Print with C's format directives."""
    pattern = _C_ONLY.sub(
        lambda m: m[0] if not m[2] else f"%{m[1]}{'#x' if m[2] == 'p' else m[2]}", desc
    )
    sys.stdout.write(pattern % tuple(map(plain, params)))


def dump_tensor(
    tensor: Tensor, desc: U32, dump_size: U32, shape_info: ShapeInfo | None = None
) -> None:
    """Print the first `dump_size` elements under the label `desc`, in rows if given a shape.

    The checker does not see it. An element shows as `--` if it was never initialised, and as `-`
    if it lies beyond `dump_size` or the tensor.
    """
    if tensor.memory not in running.core.memories:
        return
    size = int(dump_size)
    shape = shape_info.sizes if shape_info and shape_info.sizes else (size,)
    dump(tensor.contents(), tensor.dtype, tensor.memory, desc, size, shape)


def dump(
    contents: Contents, dtype: DataType, place: str, desc: int, size: int, shape: Sequence[int]
) -> None:
    words = contents.words(0, size)
    count, width = prod(shape), max(shape[-1], 1)
    words = (words + ["-"] * count)[:count]
    rows = [f"[{', '.join(words[start : start + width])}]" for start in range(0, count, width)]
    header = f"desc={desc}, data_type={dtype}, position={place}, dump_size={size}"
    # One write keeps the lines together when several cores dump at once.
    sys.stdout.write("\n".join([f"DumpTensor: {header}", *rows, ""]))


def dump_acc_chk_point(tensor: Tensor, index: U32, count_off: U32, dump_size: U32) -> None:
    """`dump_tensor` from element `count_off` on."""
    dump_tensor(tensor[count_off], index, dump_size)  # type: ignore[index]


def print_time_stamp(desc_id: U32) -> None:
    """Print a label and how many steps the core has taken. A profile gives times."""
    print(f"TimeStamp: desc_id={desc_id}, steps={len(running.core.steps)}")


def metrics_prof_start() -> None:
    """Marks where the chip's profiler starts. A profile here always covers the whole launch."""


def metrics_prof_stop() -> None:
    """Marks where the chip's profiler stops."""
