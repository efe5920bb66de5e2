"""The two phases of an aclnn call: one tiles and makes an executor, and one launches it."""

import ctypes
import os
import sys
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mcore.cpp.aclnn.arguments import INVALID, TILING_FAILED, Failure, Operand, Operands, bind
from mcore.cpp.aclnn.handles import Handles
from mcore.cpp.aclnn.interface import Function, Interface
from mcore.cpp.aclnn.memory import Memory, aligned, gathered_bytes
from mcore.cpp.aclnn.tensors import Tensor, contiguous_strides
from mcore.cpp.host.footprints import Footprint
from mcore.cpp.host.launches import in_padding
from mcore.cpp.host.streams import Work
from mcore.cpp.project.tensor_spec import Refused
from mcore.cpp.project.tiling import Tiling
from mcore.findings import Finding, Stack
from mcore.region import Array
from mcore.runtime.device import Device

_EXECUTOR = "aclOpExecutor"


@dataclass
class _Executor:
    function: Function
    operands: Operands
    """With each tensor as it was in the first phase."""
    outputs: Operands
    """With the program's own tensors, which learn the shapes that the kernel computes."""
    tiling: Tiling | None
    """None if every output is empty, so that nothing is launched."""
    repeatable: bool = False

    @property
    def workspace_bytes(self) -> int:
        if not self.tiling:
            return 0
        inputs = self.operands[: len(self.function.operator.definition.inputs)]
        copies = sum(gathered_bytes(each) for port in inputs for each in port)
        own = self.tiling.workspace_bytes
        return aligned(own) + copies if copies else own


class AclnnHost(Handles):
    """A host that also answers the aclnn functions, which interface.py generates."""

    def __init__(self, device: Device, interface: Interface) -> None:
        super().__init__(device)
        self._functions, self._latest = interface.functions, 0
        self.refusal = ""
        """Why a first phase last refused its tensors."""

    def tile(self, name: str, *values: Any) -> int:
        """The first phase. It returns a status."""
        function = self._functions[name]
        operator, tiling = function.operator, None
        try:
            with self._device.current():
                case, operands = bind(function, values, self._object)
                if not operator.skips(case):
                    operator.check(tiling := operator.tile(case))
        except (Failure, Refused) as failure:
            self.refusal = str(failure)
            return self._fail(name, getattr(failure, "status", TILING_FAILED), str(failure))
        self._warn_of_strides(function, operands)
        ports = operator.definition.ports
        # An input and an output of one name share their copy, so that both move together.
        copies = {port.name: _copied(held) for port, held in zip(ports, operands)}
        kept = [copies[port.name] for port in ports]
        outputs = operands[len(operator.definition.inputs) :]
        self._latest = self._new(_EXECUTOR, _Executor(function, kept, outputs, tiling))
        return 0

    def latest_executor(self) -> int:
        return self._latest

    def workspace_bytes(self, handle: int) -> int:
        return int(self._object(_EXECUTOR, handle).workspace_bytes)

    def _fail(self, name: str, status: int, reason: str) -> int:
        """The toolkit logs the reason to a file. Here it is printed, since few programs ask."""
        self._error = ctypes.create_string_buffer(os.fsencode(reason))
        print(f"mcore: {self.stack[0]}: {name} returns {status}: {reason}", file=sys.stderr)
        return status

    def _warn_of_strides(self, function: Function, operands: Operands) -> None:
        definition = function.operator.definition
        for index, (port, held) in enumerate(zip(definition.ports, operands)):
            is_input = index < len(definition.inputs)
            if port.contiguous == "ignore" or (port.in_place and not is_input):
                continue
            for name, tensor, _, gathered in held:
                if tensor and not gathered and not tensor.is_contiguous:
                    self._report(
                        Finding(
                            "parameter",
                            f"{name} of {function.second_phase} is not contiguous, but the kernel "
                            "gets only the address of its first element",
                            detail=f"it has the shape {tensor.shape} and strides {tensor.strides}",
                            help="pass a contiguous tensor"
                            + ", or declare an input with AutoContiguous" * is_input,
                            severity="warning",
                        )
                    )

    # Executors that are used again

    def make_repeatable(self, handle: int) -> None:
        self._object(_EXECUTOR, handle).repeatable = True

    def move_tensor(
        self, handle: int, side: str, port: int, item: int, holder: int, storage: int
    ) -> int:
        """`holder` is the tensor, or with a `port` the list that has it."""
        executor: _Executor = self._object(_EXECUTOR, handle)
        count = len(executor.function.operator.definition.inputs)
        ports = executor.operands[count * (side == "outputs") : count if side == "inputs" else None]
        if port < 0:  # An absent tensor keeps its number.
            places = [each for held in ports for each in held or [Operand("", None)]]
        else:
            places = [each for held in ports[port : port + 1] for each in held]
            holder = next(iter(self._object("aclTensorList", holder)[item:]), 0)
        place = places[item] if item < len(places) else None
        if not (holder and place and place.tensor):
            return self._fail("aclSetTensorAddr", INVALID, f"the executor has no tensor {item}")
        tensor: Tensor = self._object("aclTensor", holder)
        tensor.storage = place.tensor.storage = storage
        place.tensor.offset = tensor.offset
        return 0

    # The second phase

    def run_executor(self, handle: int, workspace: int, size: int, stream: int) -> int:
        executor: _Executor = self._object(_EXECUTOR, handle, "the executor")
        if not executor.repeatable:
            self.destroy(_EXECUTOR, handle)
        if (given := size if workspace else 0) < (needed := executor.workspace_bytes):
            message = f"the workspace has {given:,} bytes, but {executor.function.name} asked for"
            self._report(Finding("parameter", f"{message} {needed:,}", severity="warning"))
        if executor.tiling:
            # A captured launch keeps the addresses that its tensors have now.
            now = replace(executor, operands=list(map(_copied, executor.operands)))
            started = self._submit(stream, partial(self._run, now, workspace, self.stack))
            ports = executor.function.operator.definition.outputs
            if started and any(port.computed_shape for port in ports):
                self.synchronise_stream(stream)
        return 0

    def _run(self, executor: _Executor, workspace: int, stack: Stack, stream: Hashable) -> None:
        operator, tiling = executor.function.operator, executor.tiling
        assert tiling
        tensors = [each.tensor for held in executor.operands for each in held if each.tensor]
        spans = [(each.address, each.address + each.nbytes) for each in tensors]
        memory = Memory(self._heap, self._device.chip.arch.malloc_padding_bytes, spans)
        arrays = _arrays(executor, memory, workspace + aligned(tiling.workspace_bytes))
        space = memory.bytes_at("the workspace", workspace, tiling.workspace_bytes)
        count = len(operator.definition.inputs)
        with self._device.current():
            report, shapes = operator.launch(
                tiling, arrays[:count], arrays[count:], space, whole=False
            )
        memory.finish()
        self._launched(report, in_padding(report, memory.padded))
        footprint = Footprint.of_launch(report.accesses, memory.ranges)
        footprint.absorb(memory.copies)
        self._order(Work(f"a launch of {executor.function.second_phase}", stack), footprint, stream)
        outputs = zip(operator.definition.outputs, executor.outputs)
        for held, shape in zip((held for port, held in outputs if port.computed_shape), shapes):
            for tensor in filter(None, (each.tensor for each in held)):
                tensor.shape = tensor.storage_shape = shape
                tensor.strides = contiguous_strides(shape)


def _copied(operands: list[Operand]) -> list[Operand]:
    """The operands as they are now, whatever the program does to its tensors later."""
    return [each._replace(tensor=each.tensor and replace(each.tensor)) for each in operands]


def _arrays(executor: _Executor, memory: Memory, spare: int) -> list[list[Array]]:
    """The memory of each port. Contiguous copies go to the address `spare`, and after it."""
    definition, by_name = executor.function.operator.definition, dict[str, list[Array]]()
    for port, held in zip(definition.ports, executor.operands):
        if port.name in by_name:
            continue
        arrays = by_name[port.name] = []
        for operand in held:
            name, tensor, data, gathered = operand
            if tensor is None:
                assert data is not None
                arrays.append(data)
            elif gathered:
                arrays.append(memory.gather(name, tensor, spare, port.in_place))
                spare += gathered_bytes(operand)
            else:
                arrays.append(memory.of(name, tensor, strided=port.contiguous == "ignore"))
                if port.initial:
                    memory.filled(arrays[-1], tensor.nbytes)
    return [by_name[port.name] for port in definition.ports]
