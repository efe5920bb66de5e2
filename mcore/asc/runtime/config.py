"""Kernel types and the choice of platform."""

from enum import Enum
from typing import Any

from mcore.chip import CHIPS, Chip
from mcore.grid import KernelType
from mcore.runtime.current import defaults

__all__ = ["KernelType"]


class Backend(Enum):
    """Both are emulated. NPU also makes torch keep its "npu" tensors on the CPU."""

    Model = "Model"
    NPU = "NPU"


class _Platform(Enum):
    @classmethod
    def _missing_(cls, value: object) -> Any:
        return cls(Chip.of(str(value)).name)


Platform: Any = _Platform("Platform", {name.replace("-", "_"): name for name in CHIPS})  # type: ignore[call-arg]
"""A member for each chip. Like `Chip.of`, it also takes other spellings and families."""


def chip_of(platform: Enum | str) -> Chip:
    return CHIPS[Platform(platform).value]


def set_platform(
    backend: Backend | str,
    soc_version: Enum | str | None = None,
    device_id: int | None = None,
    check: bool = True,
) -> None:
    """Choose the chip for launches outside any `with mcore.Device` block."""
    if Backend(backend) == Backend.NPU:
        from mcore.asc.compat import torch_npu as npu

        npu.install()
    defaults.chip = Chip() if soc_version is None else chip_of(soc_version)
