"""Kernel types and the choice of platform."""

from dataclasses import replace
from enum import Enum
from typing import Any

from mcore.chip import CHIPS, MIB, Chip
from mcore.grid import KernelType
from mcore.runtime.device import defaults

__all__ = ["KernelType"]


class Backend(Enum):
    """Both are emulated. NPU also makes torch keep its "npu" tensors on the CPU."""

    Model = "Model"
    NPU = "NPU"


class Platform(Enum):
    Ascend910B1 = "Ascend910B1"
    Ascend910B2 = "Ascend910B2"
    Ascend910B2C = "Ascend910B2C"
    Ascend910B3 = "Ascend910B3"
    Ascend910B4 = "Ascend910B4"
    Ascend910B4_1 = "Ascend910B4-1"
    Ascend910_9362 = "Ascend910_9362"
    Ascend910_9372 = "Ascend910_9372"
    Ascend910_9381 = "Ascend910_9381"
    Ascend910_9382 = "Ascend910_9382"
    Ascend910_9391 = "Ascend910_9391"
    Ascend910_9392 = "Ascend910_9392"
    Ascend950PR_9599 = "Ascend950PR_9599"


_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "Ascend910B2C": ("Ascend910B2", {}),
    "Ascend910_9362": ("Ascend910B3", {"clock_mhz": 1500, "l2_bytes": 168 * MIB}),
    "Ascend910B4-1": ("Ascend910B4", {"l2_bytes": 168 * MIB}),
    "Ascend910_9372": ("Ascend910B3", {}),
    "Ascend910_9381": ("Ascend910B2", {}),
    "Ascend910_9382": ("Ascend910B2", {}),
    "Ascend910_9391": ("Ascend910B1", {}),
    "Ascend910_9392": ("Ascend910B1", {}),
}
"""Each remaining platform as one of the named chips, and how it differs."""


def chip_of(platform: Platform | str) -> Chip:
    name = Platform(platform).value
    like, changes = _VARIANTS.get(name, (name, {}))
    return replace(CHIPS[like], name=name, **changes)


def set_platform(
    backend: Backend | str,
    soc_version: Platform | str | None = None,
    device_id: int | None = None,
    check: bool = True,
) -> None:
    """Choose the chip for launches outside any `with mcore.Device` block."""
    if Backend(backend) == Backend.NPU:
        from mcore.asc.runtime import npu

        npu.install()
    defaults.chip = Chip() if soc_version is None else chip_of(soc_version)
