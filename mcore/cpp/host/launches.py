"""A program's launches: from the closure that its host code made to a kernel for the device."""

import ctypes
from array import array
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mcore.core import bounds
from mcore.core.core import running
from mcore.cpp.bridge.library import Library, instruction_lines, tables
from mcore.cpp.bridge.server import Call, run_on_core
from mcore.cpp.bridge.source_lines import SourceLines
from mcore.cpp.bridge.windows import Window
from mcore.cpp.host.heap import IN_PADDING, Heap
from mcore.cpp.protocol.launches import KernelMode, Launch
from mcore.cpp.toolchain.kernels import Uses, joined
from mcore.findings import NOWHERE, Fault, Finding, merge
from mcore.grid import AIC, AIV, KernelType
from mcore.runtime.device import Device
from mcore.runtime.kernel import BoundKernel, Signature
from mcore.runtime.report import Report

_KERNEL_TYPES: dict[int, KernelType] = {
    KernelMode.MIX_MODE: KernelType.MIX_AIC_1_2,
    KernelMode.AIC_MODE: KernelType.AIC_ONLY,
    KernelMode.AIV_MODE: KernelType.AIV_ONLY,
    KernelMode.MIX_AIC_1_1: KernelType.MIX_AIC_1_1,
}
_CALLS = "(calls)"
_NOWHERE = 1 << 62
"""With this bit an address is in no memory."""


class Launcher:
    def __init__(
        self, device: Device, code: dict[str, Library], lines: SourceLines, heap: Heap
    ) -> None:
        """`code` has the program as built for each kind of core. `main` runs in the vector one."""
        self._device, self._code, self._lines, self._heap = device, code, lines, heap
        self.library = code[AIV]
        self._tables: dict[int, str] = {}
        for name, constants in tables(code).items():
            self._tables[address := heap.allocate(constants.size, 0, NOWHERE)] = name
            heap.copy(address, constants.ctypes.data, constants.size)
        self._kernel: _Kernel | None = None

    def launch(self, launch: Launch, addresses: list[int]) -> tuple[Report, list[Finding]]:
        """The report, and warnings of what lay in the padding of its allocations."""
        host, closure = self._code[AIV], ctypes.string_at(launch.closure, launch.closure_bytes)
        # Cores see the host's memory as it was at their fork. They may read its global variables,
        # and in Huawei's CPU mode all the rest.
        if host.keep_variables() or launch.cpu_debug or not self._kernel:
            self._kernel = _Kernel(self._code, self._lines)
        if not launch.cpu_debug:
            closure = _without_host_pointers(closure, host)
        roots = array("Q", [launch.body, launch.kernel]).tobytes()
        entries, bodies = {}, {}
        for kind, code in self._code.items():
            body, kernel = array("Q", code.translated(roots, host))
            entries[kind], bodies[kind] = code.entry(body, kernel), body
        entry = joined(entries[AIC], entries[AIV])
        names = entry.labels if len(entry.labels) == len(addresses) else []
        arrays, windows = self._arguments(dict(reversed([*zip(addresses, names)])) | self._tables)
        common = windows, launch.tiling_key, launch.stack, launch.cpu_debug
        calls = {
            kind: Call(bodies[kind], code.translated(closure, host), *common)
            for kind, code in self._code.items()
        }
        self._kernel.__name__ = launch.callee
        try:
            kernel_type = _KERNEL_TYPES.get(launch.mode) or entry.kernel_type(launch.tiling_key)
            arguments = arrays | {_CALLS: calls}
            # Its closure may hold pointers anywhere, so only the same addresses make a repeat.
            whole = tuple(each._replace(windows=tuple(windows)) for each in calls.values())
            repeatable = not (launch.cpu_debug or Uses.OUTSIDE in entry.uses)
            signature = (lambda _: Signature(whole, ())) if repeatable else None
            lines = partial(instruction_lines, self._code, bodies)
            report = self._device.launch(
                self._kernel,
                launch.blocks,
                arguments,
                kernel_type,
                signature=signature,
                lines=lines,
            )
        except ValueError as error:
            raise Fault("parameter", str(error)) from None
        return report, in_padding(report, windows)

    def _arguments(self, names: dict[int, str]) -> tuple[dict[str, Any], list[Window]]:
        """A kernel may reach any allocation. Each gets a name, from a parameter if one has it."""
        arrays, windows = dict[str, Any](), []
        for block in self._heap.blocks():
            label = names.get(block.window.address, str(block))
            if label in arrays:
                label = f"{label} {len(arrays)}"
            arrays[label] = block.array
            windows.append(block.window._replace(name=label))
        return arrays, windows


class _Kernel:
    """Runs any kernel of a program. A device forks its cores afresh for a new instance."""

    __name__ = ""

    def __init__(self, code: dict[str, Library], lines: SourceLines) -> None:
        self._code, self._lines = code, lines
        if code[AIC] is not code[AIV]:
            code[AIC].follow(code[AIV])

    def __depends_on__(self) -> tuple[object, ...]:
        return ()

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> BoundKernel:
        return BoundKernel(self, *args, **kwargs)

    def run(self, arguments: dict[str, Any]) -> None:
        kind = running.core.kind
        self._lines.install()
        run_on_core(self._code[kind], arguments[_CALLS][kind])


def _without_host_pointers(closure: bytes, host: Library) -> bytes:
    """Make pointers to the program's global variables lead nowhere.

    A core knows the host's stack and heap by their addresses. Its own copy of the global
    variables lies where the host's does, so a pointer to one of those would work by mistake.
    """
    whole = len(closure) // 8 * 8
    words = [
        word | _NOWHERE if word in host.extent and not host.is_function(word) else word
        for word in array("Q", closure[:whole])
    ]
    return array("Q", words).tobytes() + closure[whole:]


def in_padding(report: Report, windows: list[Window]) -> list[Finding]:
    """Cores take the padding for part of an allocation, as the chip does."""
    accesses, known = report.accesses, report.findings
    padded = sorted((each for each in windows if each.padding), key=lambda each: each.end)
    ends = np.array([*(each.end for each in padded), 1 << 62])
    sizes = np.array([*(each.padding for each in padded), 0])
    owner = ends.searchsorted(accesses.hi)
    rows = np.flatnonzero((accesses.hi > (ends - sizes)[owner]) & (accesses.hi > accesses.lo))
    if not len(rows):
        return []
    found, reported = [], {f.sites[0].stack for f in known if f.sites and f.kind == "out-of-bounds"}
    for row in rows[np.unique(accesses.step[rows], return_index=True)[1]].tolist():
        step, argument = accesses.step_of(row), padded[owner[row]].argument()
        finding = bounds.past_argument(
            argument, int(accesses.address[row]), accesses.region(row), step
        )
        if step.stack not in reported or accesses.hi[row] < argument.end:
            detail = f"{finding.detail}\n{IN_PADDING}"
            finding = replace(finding, detail=detail, severity="warning")
            found.append(finding.on(accesses.grid.core(int(accesses.actor[row]))))
    return merge(found)
