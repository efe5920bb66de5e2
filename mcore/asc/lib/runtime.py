"""The driver, as programs use it around a launch. There is one device, and launches block."""

import sys
from enum import Enum
from functools import partial
from typing import Any

from mcore.asc.compat.pyasc_names import missing
from mcore.asc.runtime.config import Platform, chip_of
from mcore.runtime.current import current_device as _device
from mcore.runtime.current import defaults

Stream = int


class DeviceModuleType(Enum):
    RT_MODULE_TYPE_AICORE = 4
    RT_MODULE_TYPE_VECTOR_CORE = 7


class DeviceInfoType(Enum):
    INFO_TYPE_CORE_NUM = 3
    INFO_TYPE_CUBE_NUM = 0x775A5A5A


def device_info(
    module_type: DeviceModuleType, info_type: DeviceInfoType, device_id: int | None = None
) -> int:
    """The number of cube cores (AICORE) or of vector cores."""
    DeviceInfoType(info_type)
    cubes = DeviceModuleType(module_type) == DeviceModuleType.RT_MODULE_TYPE_AICORE
    return _device().chip.cube_cores if cubes else _device().chip.vector_cores


def current_platform() -> str:
    return _device().chip.name


def get_soc_version() -> Enum:
    platform: Enum = Platform(current_platform())
    return platform


def set_soc_version(soc_version: Enum | str) -> None:
    defaults.chip = chip_of(soc_version)


def device_count() -> int:
    return 1


def _first(*args: Any, **kwargs: Any) -> int:
    """The only device, or the only stream."""
    return 0


def _yes() -> bool:
    return True


def _nothing(*args: Any, **kwargs: Any) -> None:
    """There is no driver to set up or wait for."""


current_device = default_device = current_stream = create_stream = _first
is_available = is_initialized = is_model = _yes
synchronize = synchronize_device = set_device = reset_device = destroy_stream = _nothing
use_model = use_npu = acl_init = acl_finalize = check_device_handle = free_mem = _nothing
__getattr__ = partial(missing, __name__)

# In pyasc this is a package, and programs import from its modules too.
__path__: list[str] = []
support = interface = sys.modules[__name__]
sys.modules.update({f"{__name__}.support": support, f"{__name__}.interface": interface})
