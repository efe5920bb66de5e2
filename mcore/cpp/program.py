"""Whole programs: a `main` that runs in this process, and launches kernels on a device."""

import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcore.core.memory import Pointer
from mcore.cpp import build
from mcore.cpp.bridge import run_on_core
from mcore.cpp.library import Job, Library, Server, Services, late_words, library, run
from mcore.cpp.messages import Decoder, return_addresses
from mcore.cpp.options import Defines, Paths, compiler_options, paths, sources
from mcore.cpp.source import Entry
from mcore.findings import NOWHERE, Fault, KernelError, Site
from mcore.grid import AIC, AIV, KernelType
from mcore.region import Array
from mcore.runtime.device import Device, current_device
from mcore.runtime.kernel import Call

_START = """
extern "C" int mcore_main(char** argv) { return ::mcore::start(argv); }
"""
_MODES = {0: KernelType.MIX_AIC_1_2, 1: KernelType.AIC_ONLY, 2: KernelType.AIV_ONLY}
_MODES |= {3: KernelType.MIX_AIC_1_1}
"""By `KernelMode` of tikicpulib.h."""


class Program:
    """Ascend C sources with a `main`, or with tests for tikicpulib.h, built for a device's chip."""

    def __init__(
        self,
        files: Paths,
        *,
        include: Paths = (),
        defines: Defines = (),
        device: Device | None = None,
    ) -> None:
        self._device, self._files = device or current_device(), paths(files)
        chip = self._device.chip
        options = compiler_options(chip, include, defines)
        self._entries: dict[str, Entry] = {}
        units = []
        for file in self._files:
            by_kind = sources(file, chip, options)
            entries = by_kind[AIV].entries
            self._entries |= entries
            kinds = {kind for e in entries.values() for kind in e.core_kinds()} or {AIV}
            if len(kinds) > 1 and by_kind[AIC] is not by_kind[AIV]:
                raise build.BuildError(
                    f"{file.name} tests g_coreType or a __DAV_ macro and runs on both kinds of "
                    "core, which needs two builds; use ASCEND_IS_AIC and ASCEND_IS_AIV, or load "
                    "the kernel with mcore.cpp.load"
                )
            units.append(by_kind[min(kinds)].standard())
        units[0] += _START
        self._directory = build.link(units)

    def run(self, arguments: Sequence[str] = ()) -> int:
        """The exit status. Raises `KernelError` for a launch with errors, or if `main` crashes."""
        code = library(self._directory)
        words = [os.fsencode(word) for word in (str(self._files[0]), *arguments)]
        argv = (ctypes.c_char_p * (len(words) + 1))(*words)
        host = _Host(self._device, code, self._entries)
        job = Job(host.serve(), code.address("mcore_main"), ctypes.addressof(argv), signal.SIGINT)
        sys.stdout.flush()
        try:
            return run(job)
        except Fault as fault:
            finding = replace(fault.finding, sites=(Site(host.stack),), fatal=True)
            raise KernelError([finding]) from None


class _Host(Services):
    def __init__(self, device: Device, code: Library, entries: dict[str, Entry]) -> None:
        self._device, self._code, self._entries = device, code, entries
        self._allocations: dict[int, tuple[Array, str]] = {}
        self.stack = NOWHERE

    def serve(self) -> Server:
        decoder, answer = Decoder(late_words(), self, 0), None
        while True:
            message = yield answer
            self.stack = self._code.stack(return_addresses(message))
            call = decoder.decode(message)
            answer = call.function(*call.args)
            sys.stdout.flush()

    def allocate(self, size: int) -> int:
        try:
            array = self._device.empty(size, "uint8")
        except MemoryError as error:
            raise Fault("capacity", str(error)) from None
        array.fill(0)
        address: int = array.ctypes.data
        self._allocations[address] = array, f"(allocated at {self.stack[0]})"
        return address

    def free(self, address: int) -> None:
        if address and self._allocations.pop(address, None) is None:
            raise Fault(
                "crash", "the program frees GM that it has not allocated, or frees it twice"
            )

    def check_copy(self, address: int, size: int) -> None:
        """Refuse a copy that starts in an allocation and does not end in it."""
        for start, (array, name) in self._allocations.items():
            if start <= address < start + array.size < address + size:
                excess = address + size - start - array.size
                raise Fault("out-of-bounds", f"a copy runs {excess} bytes past the GM {name}")

    def launch(
        self, name: str, body: int, data: int, blocks: int, mode: int, key: int, values: list[int]
    ) -> None:
        entry = self._entries.get(name.partition("<")[0].strip("( ").rpartition("::")[2])
        if entry is None:  # A pointer or a lambda stands for one of the kernels.
            fitting = [e for e in self._entries.values() if len(e.parameters) == len(values)]
            entry = fitting[0] if fitting else Entry([], "", {"": KernelType.AIV_ONLY})
        names = dict(zip(reversed(values), reversed(entry.parameters[: len(values)])))
        arrays: dict[str, Array] = {}
        for address, (array, origin) in self._allocations.items():
            label = names.get(address, origin)
            arrays[f"{label} {len(arrays)}" if label in arrays else label] = array
        kernel = _Launch(self._code, body, data, key, _MODES.get(mode) or entry.kernel_type(key))
        kernel.__name__ = name
        try:
            self._device.launch(kernel, blocks, arrays)
        except ValueError as error:
            raise Fault("parameter", str(error)) from None


class _Launch:
    """One launch. Its cores are forked afresh, and so find its arguments on the program's stack."""

    __name__ = ""

    def __init__(self, code: Library, body: int, data: int, key: int, kind: KernelType) -> None:
        self._code, self._body, self._data, self._key, self._kind = code, body, data, key, kind

    def __depends_on__(self) -> tuple[object, ...]:
        return ()

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return Call(self, args[0], self._kind)

    def run(self, arguments: dict[str, Pointer]) -> None:
        ranges = [pointer.argument for pointer in arguments.values()]
        run_on_core(self._code, self._body, self._data, ranges, self._key)
