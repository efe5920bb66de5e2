"""What a program's host code asks for: GM, copies and launches."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from mcore.core.memory import Pointer
from mcore.cpp.bridge import run_on_core
from mcore.cpp.library import Library, Server, Services, late_words
from mcore.cpp.messages import Decoder, return_addresses
from mcore.cpp.source import Entry
from mcore.findings import NOWHERE, Fault
from mcore.grid import KernelType
from mcore.region import Array
from mcore.runtime.arena import arena
from mcore.runtime.device import Device
from mcore.runtime.kernel import Call

_MODES = [KernelType[name] for name in ("MIX_AIC_1_2", "AIC_ONLY", "AIV_ONLY", "MIX_AIC_1_1")]
"""By `KernelMode` of tikicpulib.h."""


class Host(Services):
    def __init__(self, device: Device, code: Library, entries: dict[str, Entry]) -> None:
        self._device, self._code, self._entries = device, code, entries
        self._allocations: dict[int, tuple[Array, str]] = {}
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
            raise Fault("crash", "the program frees GM that is not allocated")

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
        work() if self._capture is None else self._capture.append(work)
        return self._capture is not None

    def _copy(self, to: int, source: int, size: int) -> None:
        ctypes.memmove(self._checked(to, size), self._checked(source, size), size)

    def _fill(self, to: int, value: int, size: int) -> None:
        ctypes.memset(self._checked(to, size), value, size)

    def _checked(self, address: int, size: int) -> int:
        gm = arena()
        if not size or not 0 <= address - gm.origin < len(gm.bytes):
            return address
        for start, (array, name) in self._allocations.items():
            if start <= address < start + array.size:
                if (excess := address + size - start - array.size) > 0:
                    raise Fault("out-of-bounds", f"a copy runs {excess} bytes past the GM {name}")
                return address
        raise Fault("out-of-bounds", "a copy reaches GM that is not allocated")

    def _launch(
        self, name: str, body: int, data: int, blocks: int, mode: int, key: int, values: list[int]
    ) -> None:
        """`values` has the address in each argument, which gives allocations their names."""
        entry = self._entries.get(name.partition("<")[0].strip("( ").rpartition("::")[2])
        if entry is None:  # A pointer or a lambda stands for one of the kernels.
            fitting = [e for e in self._entries.values() if len(e.parameters) == len(values)]
            entry = fitting[0] if fitting else Entry([], "", {"": KernelType.AIV_ONLY})
        names = dict(reversed(list(zip(values, entry.parameters))))
        arrays: dict[str, Array] = {}
        for address, (array, origin) in self._allocations.items():
            label = names.get(address, origin)
            arrays[f"{label} {len(arrays)}" if label in arrays else label] = array
        kernel_type = entry.kernel_type(key) if mode < 0 else _MODES[mode]
        kernel = _Launch(name, kernel_type, partial(run_on_core, self._code, body, data, key))
        self._code.keep_variables()
        try:
            self._device.launch(kernel, blocks, arrays)
        except ValueError as error:
            raise Fault("parameter", str(error)) from None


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
