"""Whole programs: a `main` that runs in this process, and launches kernels on a device."""

import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mcore.cpp.aclnn.executors import AclnnHost
from mcore.cpp.aclnn.interface import Interface, Operators, loaded
from mcore.cpp.bridge.library import run, unused_library
from mcore.cpp.bridge.source_lines import SourceLines
from mcore.cpp.bridge.windows import address_space
from mcore.cpp.protocol.jobs import Job
from mcore.cpp.toolchain import launch_stubs, objects
from mcore.cpp.toolchain.options import (
    BARE,
    Defines,
    Paths,
    built,
    compiler_options,
    define_words,
    paths,
    sources,
)
from mcore.findings import Fault, KernelError, Site
from mcore.grid import AIC, AIV
from mcore.runtime.current import current_device
from mcore.runtime.device import Device

_START = """
extern "C" int mcore_main(char** argv) { return ::mcore::start(argv); }
"""


class Program:
    """Ascend C sources with a `main`, or with tests for tikicpulib.h, built for a device's chip.

    `operators` are the projects whose aclnn functions it calls: directories, or loaded operators.
    With `bare`, the sources bring their own `kernel_operator.h`.
    """

    def __init__(
        self,
        files: Paths,
        *,
        include: Paths = (),
        defines: Defines = (),
        operators: Operators = (),
        device: Device | None = None,
        bare: bool = False,
    ) -> None:
        self._device, self._files = device or current_device(), paths(files)
        chip, include, defines = self._device.chip, paths(include), define_words(defines)
        self._interface = Interface(loaded(operators, chip, include, defines), chip)
        defines += [BARE] * bare
        options = compiler_options(chip, [*include, *self._interface.include()], defines)
        launched: dict[Path, set[str]] = {file: set() for file in self._files}
        if len(launched) > 1:
            launched = {f: launch_stubs.wanted(objects.included(f, options)) for f in launched}
        by_file = [sources(file, chip, options) for file in launched if not launched[file]]
        if kernels := set().union(*launched.values()):
            options.append(f"-I{launch_stubs.add(kernels, by_file, options)}")
            by_file += [sources(file, chip, options) for file in launched if launched[file]]
        units = {kind: [each[kind] for each in by_file] for kind in (AIC, AIV)}
        # A kind of core that no kernel may run on needs no build of its own.
        needed = {kind for each in units for unit in units[each] for kind in unit.core_kinds}
        if len(needed) < 2:
            units = dict.fromkeys(units, units[min(needed, default=AIV)])
        others = self._interface.objects() if self._interface.functions else []
        self._directories = built(units, _START, layouts=False, others=others)
        self._lines = SourceLines(self._directories.values())

    def run(self, arguments: Sequence[str] = (), *, zero_gm: bool = False) -> int:
        """The exit status. Raises `KernelError` for a launch with errors, or if `main` crashes.

        With `zero_gm`, `aclrtMalloc` gives zeros, as it often does on a card that is little used.
        """
        loaded = {each: unused_library(each) for each in set(self._directories.values())}
        code = {kind: loaded[each] for kind, each in self._directories.items()}
        words = [os.fsencode(word) for word in (str(self._files[0]), *arguments)]
        argv = (ctypes.c_char_p * (len(words) + 1))(*words)
        host = AclnnHost(self._device, self._interface)
        if zero_gm:
            host.zero_new_memory()
        host.add_code(code, self._lines)
        job = Job(
            server=host.serve(),
            body=code[AIV].address("mcore_main"),
            data=bytes(argv),
            data_bytes=ctypes.sizeof(argv),
            interrupt=signal.SIGINT,
        )
        address_space().describe(job)
        self._lines.install()
        sys.stdout.flush()
        try:
            return run(job) or int(host.failed)
        except Fault as fault:
            finding = replace(fault.finding, sites=(Site(host.stack),), fatal=True)
            raise KernelError([finding]) from None
        finally:
            host.close()
