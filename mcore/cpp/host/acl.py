"""What a program's host code asks for: GM, copies and launches."""

import ctypes
import mmap
import sys
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

from mcore.core.core import running
from mcore.cpp.bridge.library import Library, Services, dynamic_words
from mcore.cpp.bridge.messages import Decoder, return_addresses
from mcore.cpp.bridge.server import run_on_core
from mcore.cpp.host.heap import Heap
from mcore.cpp.protocol import KernelMode, Launch, Server
from mcore.cpp.toolchain.kernels import joined
from mcore.findings import NOWHERE, Fault, Stack
from mcore.grid import AIC, AIV, KernelType
from mcore.runtime.arena import arena
from mcore.runtime.device import Device
from mcore.runtime.kernel import BoundKernel

_KERNEL_TYPES: dict[int, KernelType] = {
    KernelMode.MIX_MODE: KernelType.MIX_AIC_1_2,
    KernelMode.AIC_MODE: KernelType.AIC_ONLY,
    KernelMode.AIV_MODE: KernelType.AIV_ONLY,
    KernelMode.MIX_AIC_1_1: KernelType.MIX_AIC_1_1,
}
_WORK = "(work)"
_LIBC = ctypes.CDLL(None)


class Host(Services):
    """Serves the messages of a program's `main`. Each public method answers those of its name."""

    def __init__(self, device: Device, code: dict[str, Library]) -> None:
        """`code` has the program as built for each kind of core. `main` runs in the vector one."""
        self._device, self._libraries, self._code = device, code, code[AIV]
        self._heap, self._kernel = Heap(device), _Kernel(code)
        self._capture: list[Callable[[], None]] | None = None
        self._models: dict[int, list[Callable[[], None]]] = {}
        self.stack = NOWHERE

    def serve(self) -> Server:
        decoder, answer = Decoder(dynamic_words(), self, 0), None
        while True:
            message = yield answer
            self.stack = self._code.stack(return_addresses(message))
            decoded = decoder.decode(message)
            answer = decoded.function(*decoded.args)
            sys.stdout.flush()

    def allocate(self, size: int) -> int:
        return self._heap.allocate(size, self.stack)

    def free(self, address: int) -> None:
        if address:
            self._heap.free(address, self.stack)

    def copy(self, to: int, source: int, size: int) -> None:
        self._submit(partial(self._copy, to, source, size))

    def fill(self, to: int, value: int, size: int) -> None:
        self._submit(partial(self._fill, to, value, size))

    def launch(self, launch: Launch) -> bool:
        addresses = (ctypes.c_uint64 * launch.arguments).from_address(launch.addresses)
        return self._submit(partial(self._launch, launch, list(addresses)))

    def begin_capture(self) -> None:
        self._capture = []

    def end_capture(self) -> int:
        self._models[len(self._models) + 1], self._capture = self._capture or [], None
        return len(self._models)

    def execute(self, model: int) -> None:
        if model not in self._models:
            raise Fault("parameter", "the model to execute was never captured")
        for work in self._models[model]:
            work()

    def _submit(self, work: Callable[[], None]) -> bool:
        """Do the work now, or keep it during a capture and return True."""
        if self._capture is None:
            work()
            return False
        self._capture.append(work)
        return True

    def _copy(self, to: int, source: int, size: int) -> None:
        self._heap.check_copy(to, size)
        self._heap.check_copy(source, size)
        ctypes.memmove(to, source, size)

    def _fill(self, to: int, value: int, size: int) -> None:
        self._heap.check_copy(to, size)
        ctypes.memset(to, value, size)

    def _launch(self, launch: Launch, addresses: list[int]) -> None:
        code, roots = self._code, array("Q", [launch.body, launch.kernel]).tobytes()
        closure = ctypes.string_at(launch.closure, launch.closure_bytes)
        calls = {
            kind: (roots, closure)
            if each is code
            else (each.translated(roots, code), each.translated(closure, code))
            for kind, each in self._libraries.items()
        }
        entry = joined(
            **{
                kind.lower(): self._libraries[kind].entry(*array("Q", calls[kind][0]))
                for kind in calls
            }
        )
        names = [parameter.name for parameter in entry.parameters]
        arrays, freed = self._arguments(dict(reversed([*zip(addresses, names)])))
        # Cores see the host's memory as it was at their fork. A chip's never do, but in Huawei's
        # CPU mode they may.
        if self._code.keep_variables() or launch.cpu_debug or _points_to_host(closure):
            self._kernel = _Kernel(self._libraries)
        self._kernel.__name__ = launch.callee
        work = {_WORK: (calls, launch.tiling_key, freed)}
        try:
            kernel_type = _KERNEL_TYPES.get(launch.mode) or entry.kernel_type(launch.tiling_key)
            self._device.launch(self._kernel, launch.blocks, arrays | work, kernel_type)
        except ValueError as error:
            raise Fault("parameter", str(error)) from None

    def _arguments(self, names: dict[int, str]) -> tuple[dict[str, Any], dict[str, Stack]]:
        """A kernel may reach any allocation. Each gets a name, and those that are freed a stack."""
        arrays, freed = dict[str, Any](), dict[str, Stack]()
        for block in self._heap.blocks():
            label = names.get(block.address, str(block))
            if label in arrays:
                label = f"{label} {len(arrays)}"
            arrays[label] = block.array
            if block.freed_at:
                freed[label] = block.freed_at
        return arrays, freed


class _Kernel:
    """Runs any kernel of a program. A device forks its cores afresh for a new instance."""

    __name__ = ""

    def __init__(self, code: dict[str, Library]) -> None:
        self._code = code
        if code[AIC] is not code[AIV]:
            code[AIC].follow(code[AIV])

    def __depends_on__(self) -> tuple[object, ...]:
        return ()

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> BoundKernel:
        return BoundKernel(self, *args)

    def run(self, arguments: dict[str, Any]) -> None:
        calls, key, freed = arguments.pop(_WORK)
        ranges, kind = [pointer.argument for pointer in arguments.values()], running.core.kind
        roots, closure = calls[kind]
        run_on_core(self._code[kind], array("Q", roots)[0], closure, key, ranges, freed)


def _points_to_host(closure: bytes) -> bool:
    """Whether any word of the closure is an address that is mapped, and is not in GM."""
    gm, resident = arena(), ctypes.c_char()
    for word in memoryview(closure)[: len(closure) // 8 * 8].cast("Q"):
        page = ctypes.c_void_p(word - word % mmap.PAGESIZE)
        in_gm = 0 <= word - gm.origin < len(gm.bytes)
        if not in_gm and _LIBC.mincore(page, ctypes.c_size_t(1), ctypes.byref(resident)) == 0:
            return True
    return False
