import runpy
from importlib import import_module
from pathlib import Path

import pytest

import mcore
import mcore.asc as asc


def test_the_table_of_names_is_current():
    script = runpy.run_path(str(Path(__file__).parents[3] / "scripts" / "pyasc_names.py"))
    assert script["PAGE"].read_text() == script["page"](), "run python scripts/pyasc_names.py"


def test_a_name_of_pyasc_is_refused_on_use_and_any_other_is_unknown():
    from mcore.asc.lib.runtime import launch_kernel

    with pytest.raises(mcore.KernelError, match=r"unsupported.*asc.lib.runtime.launch_kernel"):
        launch_kernel()
    with pytest.raises(AttributeError, match="no attribute 'ad'"):
        _ = asc.ad


def test_pyascs_inner_modules_lead_to_the_same_objects():
    assert import_module("mcore.asc.language.core.struct").Struct is asc.Struct
    assert import_module("mcore.asc.language.adv.matmul").Matmul is asc.adv.Matmul
    assert import_module("mcore.asc.runtime.jit").jit is asc.jit
    assert asc.core.dtype.KnownTypes.half is asc.language.float16 is asc.half


def test_the_driver_describes_the_current_chip():
    rt, config = import_module("mcore.asc.lib.runtime"), asc.runtime.config
    vectors = rt.DeviceModuleType.RT_MODULE_TYPE_VECTOR_CORE, rt.DeviceInfoType.INFO_TYPE_CORE_NUM
    try:
        for platform in config.Platform:
            config.set_platform("Model", platform)
            assert rt.get_soc_version() is platform
        rt.set_soc_version(config.Platform.Ascend910B4_1)
        assert rt.device_info(*vectors) == 40
        with mcore.Device("Ascend950PR_9599"):
            assert rt.device_info(*vectors) == 72
    finally:
        config.set_platform(config.Backend.Model)
    assert (rt.current_platform(), rt.device_count(), rt.is_available()) == ("Ascend910B1", 1, True)
