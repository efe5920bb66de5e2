"""torch without an NPU: its "npu" tensors stay on the CPU, and `torch_npu` has its usual calls."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from mcore.runtime.current import current_device
from mcore.runtime.system import threads

_WITHOUT_EFFECT = "empty_cache reset_peak_memory_stats set_compile_mode set_device synchronize"


def _nothing(*args: Any, **kwargs: Any) -> None:
    pass


class Stream(nullcontext[None]):
    """Launches block, so a stream never has work waiting."""

    npu_stream = 0
    synchronize = wait_stream = wait_event = _nothing

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()


class Event(Stream):
    """Measures the host's time."""

    def record(self, stream: Any = None) -> None:
        self._at = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        return 1000 * (end_event._at - self._at)


def _properties(device: Any = None) -> SimpleNamespace:
    chip = current_device().chip
    return SimpleNamespace(
        name=chip.name,
        total_memory=chip.gm_bytes,
        cube_core_num=chip.cube_cores,
        vector_core_num=chip.vector_cores,
        L2_cache_size=chip.l2_bytes,
    )


def _module(name: str, **members: Any) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __spec__=ModuleSpec(name, None), __path__=[])
    return module


def _on_cpu(value: Any) -> Any:
    kind = value.partition(":")[0] if type(value) is str else getattr(value, "type", None)
    return "cpu" if kind == "npu" else value


def _redirection(torch: Any) -> Any:
    """A mode of torch, under which the device "npu" means the CPU."""
    takes_device = torch.Tensor.to, torch._C._nn._parse_to

    class OnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            if "device" in kwargs:
                kwargs["device"] = _on_cpu(kwargs["device"])
            if function is torch.device and args and _on_cpu(args[0]) == "cpu":
                args = ("cpu",)
            elif function in takes_device:
                args = [_on_cpu(arg) for arg in args]
            return function(*args, **kwargs)

    return OnCpu()


class _Entered:
    """A thread's stay in a mode. torch may abort at exit if a thread has ended inside one."""

    def __init__(self, mode: Any) -> None:
        self._mode, self._thread = mode.__enter__(), threading.get_ident()

    def __del__(self, ident: Any = threading.get_ident, ending: Any = sys.is_finalizing) -> None:
        if self._thread == ident() and not ending():
            self._mode.__exit__(None, None, None)


def _enter_in_threads(mode: Any) -> Callable[..., None]:
    """torch keeps its modes by thread. Enter `mode` in this thread and in all that start later.

    The result enters it in an older one, and stands for `set_device`.
    """
    entered = threading.local()

    def enter(device: Any = None) -> None:
        if not hasattr(entered, "mode"):
            entered.mode = _Entered(mode)

    @contextmanager
    def in_mode() -> Iterator[None]:
        enter()
        yield

    threads.inherit(in_mode)
    enter()
    return enter


def install() -> None:
    """Adapt torch, if the program has imported it."""
    torch: Any = sys.modules.get("torch")
    if torch is None or hasattr(torch, "npu"):
        return
    set_device = _enter_in_threads(_redirection(torch))
    torch.Tensor.is_npu = True
    torch.Tensor.npu = torch.nn.Module.npu = lambda self, *args, **kwargs: self
    sys.modules["torch.npu"] = vars(torch)["npu"] = npu_module(set_device=set_device)
    torch_npu()


def npu_module(**replaced: Any) -> ModuleType:
    """`torch.npu`, with some members replaced."""
    seed = sys.modules["torch"].default_generator.manual_seed
    members = {
        "is_available": lambda: True,
        "is_initialized": lambda: True,
        "_is_in_bad_fork": lambda: False,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_name": lambda device=None: current_device().chip.name,
        "get_device_properties": _properties,
        "config": SimpleNamespace(),
        "Event": Event,
        **dict.fromkeys(["Stream", "current_stream", "default_stream", "stream", "device"], Stream),
        **dict.fromkeys(_WITHOUT_EFFECT.split(), _nothing),
        **dict.fromkeys(["manual_seed", "manual_seed_all"], seed),
    }
    return _module("torch_npu.npu", **members | replaced)


def _extension(name: str, sources: list[str], *args: Any, **kwargs: Any) -> Any:
    return import_module("setuptools").Extension(name, sources, *args, **kwargs)


def torch_npu() -> ModuleType:
    """What `import torch_npu` gives, once torch has its `npu`."""
    builders = _module("torch_npu.utils.cpp_extension", NpuExtension=_extension)
    return _module(
        "torch_npu",
        __file__=__file__,
        npu=sys.modules["torch"].npu,
        testing=_module("torch_npu.testing"),
        utils=_module("torch_npu.utils", cpp_extension=builders),
    )
