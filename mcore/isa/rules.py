"""What many instructions ask of their operands, and of the chip."""

from collections.abc import Collection

from mcore.core.core import running
from mcore.findings import Fault
from mcore.operands.tensors import Tensor
from mcore.region import Region

_MAX_CHECKED = 1 << 20
"""More elements than any buffer holds. Such an operand is out of bounds anyway."""


def located(name: str, tensor: Tensor, *memories: str) -> None:
    """Refuse a tensor that is in none of the buffers."""
    if tensor.memory not in memories:
        raise Fault("parameter", f"{name} must be in {' or '.join(memories)}, not {tensor.memory}")


def require(feature: bool, what: str) -> None:
    """Refuse `what` unless the running core has the feature."""
    if not feature:
        raise Fault("parameter", f"{running.core.chip.name} has no {what}")


def same_width(dst: Tensor, src: Tensor, bits: Collection[int] = (4, 8, 16, 32)) -> None:
    if dst.dtype.bitwidth != src.dtype.bitwidth:
        raise Fault("parameter", f"a load cannot turn {src.dtype} into {dst.dtype}")
    if src.dtype.bitwidth not in bits:
        widths = " or ".join(map(str, bits))
        raise Fault("parameter", f"this load takes elements of {widths} bits, not {src.dtype}")


def unit_flag(value: int) -> int:
    if value not in (0, 2, 3):
        raise Fault("parameter", f"unit_flag is {value}, and must be 0, 2 or 3")
    return value


def written_once(target: Region) -> None:
    """Report strides that make an instruction write some bytes twice, in no defined order."""
    if 0 < target.size <= _MAX_CHECKED and target.runs()[1].sum() < target.nbytes:
        running.core.report(
            "parameter",
            "the destination overlaps itself, and the hardware does not say which write wins",
            help="make each destination stride at least as long as what it steps over",
        )
