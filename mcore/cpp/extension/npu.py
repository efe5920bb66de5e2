"""torch's device "npu" on an emulated chip, and the ways in which a script gets at extensions."""

import ctypes
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec, spec_from_loader
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from mcore.asc.compat import torch_npu
from mcore.chip import Chip
from mcore.cpp.aclnn.interface import Interface
from mcore.cpp.bridge.library import library, reside
from mcore.cpp.bridge.source_lines import SourceLines
from mcore.cpp.bridge.windows import address_space
from mcore.cpp.extension import builder, streams, torch_headers
from mcore.cpp.extension.host import TorchHost
from mcore.cpp.extension.sources import Extension, described
from mcore.cpp.protocol.jobs import Job
from mcore.cpp.toolchain import build
from mcore.findings import KernelError
from mcore.grid import AIC, AIV
from mcore.runtime.device import Device


class Prepared(NamedTuple):
    interface: Interface
    backend: Path
    extensions: list[tuple[Extension, builder.Built]]


def prepare(
    chip: Chip, interface: Callable[[], Interface], extensions: Sequence[Extension]
) -> Prepared:
    """Build the operators, which `interface` does, and the extensions. Import torch meanwhile."""
    torch_headers.root()
    with ThreadPoolExecutor(2 + len(extensions)) as pool:
        operators = pool.submit(interface)
        builds = [pool.submit(builder.built, each, chip, operators.result) for each in extensions]
        backend = pool.submit(builder.backend)
        import_module("torch.utils.cpp_extension")
        built = (each.result() for each in builds)
        return Prepared(operators.result(), backend.result(), list(zip(extensions, built)))


class Npu:
    """A process has one, since torch cannot forget a device."""

    def __init__(
        self,
        device: Device,
        prepared: Prepared,
        report: Callable[[KernelError], None],
        abort: Callable[[], NoReturn],
    ) -> None:
        """`report` and `abort` are those of `TorchHost`."""
        self._chip, self.interface = device.chip, prepared.interface
        self._loaded: list[tuple[Extension, builder.Built]] = []
        self.host = TorchHost(device, prepared.interface, report, abort)
        self._register(import_module("torch"), prepared.backend)
        for extension, built in prepared.extensions:
            self._load(extension, built)

    def _register(self, torch: Any, backend: Path) -> None:
        if hasattr(torch, "npu"):
            raise RuntimeError("torch already has a device called npu in this process")
        rethrow = ctypes.cast(ctypes.CDLL(str(backend)).mcore_rethrow, ctypes.c_void_p).value
        self._job = Job(server=self.host.answer, rethrow=rethrow)
        address_space().describe(self._job)
        reside(self._job)
        torch.utils.rename_privateuse1_backend("npu")
        torch._register_device_module("npu", torch_npu.npu_module(**streams.members(self.host)))
        torch.utils.generate_methods_for_privateuse1_backend()
        torch_npu.torch_npu()
        torch.ops.load_library = _ignoring_errors(torch.ops.load_library)
        builders: Any = import_module("torch.utils.cpp_extension")
        builders._jit_compile = self._just_in_time(builders._jit_compile)
        sys.meta_path.insert(0, self)

    def load(self, extension: Extension) -> None:
        self._load(extension, builder.built(extension, self._chip, lambda: self.interface))

    def _load(self, extension: Extension, built: builder.Built) -> None:
        directories = built.directories
        try:
            code = {kind: library(directories[kind]) for kind in (AIV, AIC)}
        except OSError as error:
            symbol = str(error).partition("undefined symbol: ")[2]
            if not symbol:
                raise
            name = build.tool(["c++filt"], symbol)
            raise build.BuildError(f"the source is wrong: undefined reference to {name}") from None
        lines = SourceLines(directories.values())
        lines.install()
        self.host.add_code(code, lines)
        self._loaded.append((extension, built))

    def mentions(self, name: str) -> bool:
        """Whether the compiled glue has this name, as a string or as a symbol."""
        word = f"{name}\0".encode()
        return any(word in unit.read_bytes() for _, built in self._loaded for unit in built.glue)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """An extension has the module for which it defines `PyInit_NAME`."""
        package, _, last = name.rpartition(".")
        # Installed packages have modules of their own with the usual names, such as `_C`.
        is_installed = any("-packages" in folder for folder in path or ())
        for extension, built in reversed(self._loaded):
            its_package = extension.name.rpartition(".")[0]
            may_be_ours = package == its_package if its_package else not is_installed
            if may_be_ours and hasattr(ctypes.CDLL(built.library), f"PyInit_{last}"):
                return spec_from_loader(name, ExtensionFileLoader(name, built.library))
        return None

    def _just_in_time(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """What `load` and `load_inline` of `torch.utils.cpp_extension` both end in."""

        def compiled(*args: Any, **kwargs: Any) -> Any:
            given = signature(original).bind(*args, **kwargs).arguments
            include, flags = given["extra_include_paths"] or (), given["extra_cflags"] or ()
            self.load(described(given["name"], given["sources"], include, flags))
            file = self._loaded[-1][1].library
            if not given["is_python_module"]:
                return file
            loader = ExtensionFileLoader(given["name"], file)
            module = module_from_spec(ModuleSpec(given["name"], loader, origin=file))
            loader.exec_module(module)
            return module

        return compiled


def _ignoring_errors(load_library: Callable[[str], None]) -> Callable[[str], None]:
    """A script's own library is missing or built for the chip. mcore's build stands in for it."""

    def load(path: str) -> None:
        with suppress(OSError):
            load_library(path)

    return load
