"""Import hooks that let a pyasc program run as it is: `asc` is ours, and torch needs no NPU."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from typing import Any

from mcore.asc.compat import torch_npu as npu
from mcore.runtime.system.torch_import import on_torch


class _Redirect(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] == "asc":
            try:
                return ModuleSpec(name, self, loader_state=import_module(f"mcore.{name}"))
            except ModuleNotFoundError:
                raise ModuleNotFoundError(f"mcore does not emulate {name}", name=name) from None
        if name == "torch_npu.testing.testcase":
            ours = import_module("mcore.asc.compat.npu_testing")
            return ModuleSpec(name, self, loader_state=ours)
        return ModuleSpec(name, self) if name == "torch_npu" else None

    def exec_module(self, module: Any) -> None:
        # An import gives whatever `sys.modules` holds once the loader has run.
        if module.__name__ == "torch_npu":
            import_module("torch")
            sys.modules["torch_npu"] = npu.torch_npu()
        else:
            sys.modules[module.__name__] = module.__spec__.loader_state


_REDIRECT = _Redirect()


def install() -> None:
    if _REDIRECT not in sys.meta_path:
        sys.meta_path.insert(0, _REDIRECT)
        on_torch(npu.install)
