"""Whole programs: a `main` that runs in this process, and launches kernels on a device."""

import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace

from mcore.cpp.bridge.library import run, unused_library
from mcore.cpp.host.acl import Host
from mcore.cpp.protocol import Job
from mcore.cpp.toolchain import build
from mcore.cpp.toolchain.options import Defines, Paths, compiler_options, paths, sources
from mcore.cpp.toolchain.source import Entry
from mcore.findings import Fault, KernelError, Site
from mcore.grid import AIC, AIV
from mcore.runtime.device import Device, current_device

_START = """
extern "C" int mcore_main(char** argv) { return ::mcore::start(argv); }
"""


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
        code = unused_library(self._directory)
        words = [os.fsencode(word) for word in (str(self._files[0]), *arguments)]
        argv = (ctypes.c_char_p * (len(words) + 1))(*words)
        host = Host(self._device, code, self._entries)
        job = Job(
            server=host.serve(),
            body=code.address("mcore_main"),
            data=ctypes.addressof(argv),
            interrupt=signal.SIGINT,
        )
        sys.stdout.flush()
        try:
            return run(job)
        except Fault as fault:
            finding = replace(fault.finding, sites=(Site(host.stack),), fatal=True)
            raise KernelError([finding]) from None
