"""The installed torch's headers, the precompiled header made of them, and torch_npu's stand-ins."""

import re
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from mcore.cpp.toolchain import build, objects
from mcore.cpp.toolchain import cache as builds
from mcore.cpp.toolchain.build import Unsupported
from mcore.cpp.toolchain.cann_headers import expanded

_PRECOMPILED = """
    torch/types.h torch/library.h torch/csrc/utils/pybind.h torch/version.h
    algorithm cmath fstream iostream limits map numeric set sstream
"""
_UMBRELLAS = "torch/{all,extension,python,script,torch} torch/csrc/autograd/custom_function"
"""Each brings in torch's whole C++ front end. Its templates alone double a build's time."""
_NPU = """torch_npu/csrc/{aten/NPUNativeFunctions,aten/common/from_blob,npu/Module,
    core/npu/DeviceUtils,core/npu/NPUException,core/npu/NPUFormat,core/npu/NPUFunctions,
    core/npu/NPUGuard,core/npu/NPUStream,framework/OpCommand,framework/interface/EnvVariables,
    framework/utils/CalcuOpUtil,framework/utils/OpAdapter,framework/utils/OpPreparation}"""
_OF_TORCH = re.compile(r"(?:ATen|c10|pybind11|torch|torch_npu)/|Python\.h$")


def is_torchs(header: str) -> bool:
    return bool(_OF_TORCH.match(header))


@cache
def root() -> Path:
    """torch's directory. Finding it does not import torch, which takes seconds."""
    if not ((spec := find_spec("torch")) and spec.origin):
        raise Unsupported({"torch": "a package that extensions need; pip install torch"})
    return Path(spec.origin).parent


def libraries() -> list[str]:
    return [f"-L{root() / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch", "-ltorch_python"]


def _searched() -> list[str]:
    python = Path(sysconfig.get_paths()["include"])
    if not (python / "Python.h").is_file():
        raise Unsupported({"Python.h": "which extensions need; on Debian: apt install python3-dev"})
    folders = root() / "include", root() / "include/torch/csrc/api/include", python
    return [word for folder in folders for word in ("-isystem", str(folder))]


@cache
def _entry() -> Path:
    version = (root() / "version.py").read_text(), sysconfig.get_python_version()
    inputs = [_PRECOMPILED, *version, *objects.FLAGS, *_searched(), *build.identity()]
    return builds.entry("toolkit", inputs)


def _npu_headers() -> Path:
    return objects.headers(dict.fromkeys(expanded(_NPU), '#include "mcore/torch_npu.h"\n'))


def options(front_end: bool) -> list[str]:
    """Without `front_end`, the umbrella headers give only what is precompiled."""
    empty = [] if front_end else [f"-I{objects.headers(dict.fromkeys(expanded(_UMBRELLAS), ''))}"]
    return ["-include", str(_entry() / "torch.h"), f"-I{_npu_headers()}", *empty, *_searched()]


def precompile() -> None:
    def make(work: Path) -> None:
        text = "".join(f"#include <{name}>\n" for name in _PRECOMPILED.split())
        (work / "torch.h").write_text(text)
        build.compiler(*objects.FLAGS, *_searched(), "-x", "c++-header", work / "torch.h")

    builds.provide(_entry(), make)
