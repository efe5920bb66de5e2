"""A multi-process emulator and checker for Huawei Ascend AI Core kernels.

Kernels are loaded from C++ with `mcore.cpp`, or written in Python with `mcore.asc`, and launched on
a `Device`. Names load on first use, so importing this package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcore import asc as asc
    from mcore import cpp as cpp
    from mcore import testing as testing
    from mcore.arch import Arch as Arch
    from mcore.chip import CHIPS as CHIPS
    from mcore.chip import Chip as Chip
    from mcore.findings import Finding as Finding
    from mcore.findings import KernelError as KernelError
    from mcore.findings import KernelWarning as KernelWarning
    from mcore.findings import Site as Site
    from mcore.runtime.current import current_device as current_device
    from mcore.runtime.device import Device as Device
    from mcore.runtime.report import Report as Report
    from mcore.testing.operator import Operator as Operator
    from mcore.timing.parameters import Timing as Timing
    from mcore.timing.profile import Profile as Profile

__version__ = "0.3.0"

_PACKAGES = "asc", "cpp", "testing"
_HOMES = {
    "Arch": "arch",
    "CHIPS": "chip",
    "Chip": "chip",
    "Device": "runtime.device",
    "Finding": "findings",
    "KernelError": "findings",
    "KernelWarning": "findings",
    "Operator": "testing.operator",
    "Profile": "timing.profile",
    "Report": "runtime.report",
    "Site": "findings",
    "Timing": "timing.parameters",
    "current_device": "runtime.current",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"mcore.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'mcore' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"mcore.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_PACKAGES, *_HOMES})
