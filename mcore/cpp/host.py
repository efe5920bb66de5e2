"""What a program's host code asks for: GM, copies and launches."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from mcore.core.memory import Pointer
from mcore.cpp.bridge import run_on_core
from mcore.cpp.heap import Heap
from mcore.cpp.library import Library, Server, Services, late_words
from mcore.cpp.messages import Decoder, return_addresses
from mcore.cpp.source import Entry
from mcore.findings import NOWHERE, Fault, Stack
from mcore.grid import KernelType
from mcore.region import Array
from mcore.runtime.device import Device
from mcore.runtime.kernel import Call

_MODES = [KernelType[name] for name in ("MIX_AIC_1_2", "AIC_ONLY", "AIV_ONLY", "MIX_AIC_1_1")]
"""By `KernelMode` of tikicpulib.h."""


class Host(Services):
    def __init__(self, device: Device, code: Library, entries: dict[str, Entry]) -> None:
        self._device, self._code, self._entries = device, code, entries
        self._heap = Heap(device)
        self._capture: list[Callable[[], None]] | None = None
        self._models: dict[int, list[Callable[[], None]]] = {}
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
        return self._heap.allocate(size, self.stack)

    def free(self, address: int) -> None:
        if address:
            self._heap.free(address, self.stack)

    def copy(self, to: int, source: int, size: int) -> None:
        self._submit(partial(self._copy, to, source, size))

    def fill(self, to: int, value: int, size: int) -> None:
        self._submit(partial(self._fill, to, value, size))

    def launch(self, *description: Any) -> bool:
        return self._submit(partial(self._launch, *description))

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

    def _launch(
        self, name: str, body: int, data: int, blocks: int, mode: int, key: int, values: list[int]
    ) -> None:
        """`values` has the address in each argument, which gives allocations their names."""
        entry = self._entry(name, len(values))
        names = dict(reversed(list(zip(values, entry.parameters))))
        arrays, freed = dict[str, Array](), dict[str, Stack]()
        for block in self._heap.blocks():
            label = names.get(block.address, str(block))
            if label in arrays:
                label = f"{label} {len(arrays)}"
            arrays[label] = block.array
            if block.freed_at:
                freed[label] = block.freed_at
        kernel_type = entry.kernel_type(key) if mode < 0 else _MODES[mode]
        start = partial(run_on_core, self._code, body, data, key, freed=freed)
        self._code.keep_variables()
        try:
            self._device.launch(_Launch(name, kernel_type, start), blocks, arrays)
        except ValueError as error:
            raise Fault("parameter", str(error)) from None

    def _entry(self, callee: str, arguments: int) -> Entry:
        """A pointer or a lambda may stand for a kernel, which is then known by its parameters."""
        name = callee.partition("<")[0].strip("( ").rpartition("::")[2]
        fitting = (entry for entry in self._entries.values() if len(entry.parameters) == arguments)
        return self._entries.get(name) or next(fitting, Entry([], "", {"": KernelType.AIV_ONLY}))


class _Launch:
    """One launch. Its cores are forked afresh, and so find its arguments in the program's heap."""

    def __init__(self, name: str, kernel_type: KernelType, start: Callable[..., None]) -> None:
        self.__name__, self._kernel_type, self._start = name, kernel_type, start

    def __depends_on__(self) -> tuple[object, ...]:
        return ()

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        return Call(self, args[0], self._kernel_type)

    def run(self, arguments: dict[str, Pointer]) -> None:
        self._start([pointer.argument for pointer in arguments.values()])
