"""Launching an operator's kernel as the toolkit does, and naming the tiling in its faults."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from mcore.asc.tpipe.workspace import SYSTEM_BYTES, lay_out_workspace
from mcore.cpp.bridge.arguments import TensorList
from mcore.cpp.kernel import CppKernel
from mcore.cpp.project.definition import Definition, Port
from mcore.cpp.project.tensor_spec import TensorSpec
from mcore.cpp.project.tiling import Tiling
from mcore.findings import Finding, KernelError
from mcore.grid import MAX_BLOCKS, Grid
from mcore.isa.simt import ub
from mcore.numerics.formats import uint8
from mcore.numerics.host_arrays import numpy_type
from mcore.operands.tensors import GlobalAddress
from mcore.region import Array
from mcore.runtime.device import Device
from mcore.runtime.kernel import BoundKernel, defined
from mcore.runtime.report import Report

SHAPE_WORDS = 9
"""The 64-bit words in which a kernel gives one output's shape: its rank, then 8 sizes."""

_DYNAMIC_UB = "(dynamic UB)"
_SYSTEM = "(the system's workspace)"

Memory = Sequence[Sequence[Array]]
"""For each port, the bytes of each of its tensors."""


def tiling_error(
    tiling: Tiling, what: str, message: str, detail: str = "", fix: str = ""
) -> KernelError:
    """An error at the line that set `what`: the "blocks", "key", "workspace" or "data"."""
    return KernelError([Finding("tiling", message, (tiling.site(what),), detail, fix, fatal=True)])


class OperatorKernel:
    """A C++ kernel inside the code that the toolkit puts around it."""

    def __init__(self, definition: Definition, kernel: CppKernel, auto_sync: bool) -> None:
        self.__name__ = kernel.__name__
        self._kernel, self._definition, self._auto_sync = kernel, definition, auto_sync
        self._names = [parameter.name for parameter in kernel.entry.parameters]
        defined[self] = None

    def __repr__(self) -> str:
        return repr(self._kernel)

    def __depends_on__(self) -> tuple[object, ...]:
        return (self._kernel,)

    def prepare(self) -> list[object]:
        return []

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> BoundKernel:
        """`implicit` has what the kernel gets besides its arguments, such as more GM."""
        bound = self._kernel.bind(args, {"auto_sync": self._auto_sync})
        arguments = bound.arguments | kwargs["implicit"]
        return bound._replace(kernel=self, arguments=arguments, explain=kwargs["explain"])

    def run(self, arguments: dict[str, Any]) -> None:
        parts = (arguments[name].argument for name in (_SYSTEM, self._names[-2]))
        lay_out_workspace(*(GlobalAddress(part, part.start, uint8) for part in parts))
        ub.dynamic_bytes.set(arguments.get(_DYNAMIC_UB, -1))
        self._kernel.run(arguments)

    def launch(
        self, device: Device, tiling: Tiling, memory: Memory, workspace: Array | None
    ) -> tuple[Report, list[tuple[int, ...]]]:
        """The report, and the shape of each output that only the kernel knows."""
        definition, case = self._definition, tiling.case
        self._check_blocks(device, tiling)
        args: list[Array | TensorList | None] = []
        implicit = dict[str, Any]()
        if tiling.dynamic_ub_bytes and device.chip.arch.simt:
            implicit[_DYNAMIC_UB] = tiling.dynamic_ub_bytes
        for index, (port, specs) in enumerate(zip(definition.ports, case.inputs + case.outputs)):
            arrays, is_output = list(memory[index]), index >= len(definition.inputs)
            if port.initial and is_output and not port.in_place:
                _fill(arrays, specs, port, definition.columns.index(case.column))
            if port.kind != "dynamic" or not arrays:
                args.append(arrays[0] if arrays else None)
            elif port.in_place and is_output:
                args.append(args[[each.name for each in definition.inputs].index(port.name)])
            else:
                args.append(TensorList(arrays, [spec.shape for spec in specs]))
        computed = sum(port.computed_shape for port in definition.outputs)
        shapes = np.zeros((computed, SHAPE_WORDS), np.uint64)
        if workspace is None:
            workspace = self._workspace(device, tiling)
        implicit[_SYSTEM], user = workspace[:SYSTEM_BYTES], workspace[SYSTEM_BYTES:]
        if not user.size:
            user = np.zeros(0, np.uint8)
        data = np.frombuffer(tiling.data + bytes(-len(tiling.data) % 8), np.uint8)
        args += [*[shapes] * bool(computed), user, data]
        report = device.launch(
            self,
            tiling.blocks,
            *args,
            implicit=implicit,
            explain=lambda f: self._explain(tiling, f),
        )
        # The rank's upper bits say how wide the words are.
        return report, [tuple(row[1 : 1 + row[0] % 256]) for row in shapes.tolist()]

    def _workspace(self, device: Device, tiling: Tiling) -> Array:
        try:
            return device.workspace(tiling.workspace_bytes)
        except MemoryError as error:
            if tiling.workspace_bytes <= device.chip.gm_bytes:
                raise
            message = f"the tiling asks for a workspace of {tiling.workspace_bytes:,} bytes"
            raise tiling_error(tiling, "workspace", message, str(error)) from None

    def _check_blocks(self, device: Device, tiling: Tiling) -> None:
        kernel_type = self._kernel.kernel_type
        grid, chip, most = Grid.of(kernel_type, 1), device.chip, MAX_BLOCKS
        if grid.mixed:
            most = min(chip.cube_cores, chip.vector_cores // grid.vectors_per_block)
        if not 1 <= tiling.blocks <= most:
            raise tiling_error(
                tiling,
                "blocks",
                f"the tiling asks for {tiling.blocks} blocks",
                f"a kernel of type {kernel_type.name} has 1 to {most} on {chip.name}",
                "a mixed kernel's blocks count cube cores; see CalcTschBlockDim"
                if tiling.blocks and grid.mixed
                else "call SetBlockDim with at least 1, and at most the count of cores",
            )

    def _explain(self, tiling: Tiling, finding: Finding) -> Finding:
        """Add the tiling's line to a finding that comes of what it set."""
        workspace, data = (f" of argument {name}" for name in self._names[-2:])
        cores = tiling.chip.cube_cores
        if not Grid.of(self._kernel.kernel_type, 1).cubes:
            cores = tiling.chip.vector_cores
        if finding.message.endswith((f"end{workspace}", f"end of argument {_SYSTEM}")):
            what, fix = "workspace", "ask for GetLibApiWorkSpaceSize() plus what the kernel uses"
            detail = (
                f"the tiling asked for {tiling.workspace_bytes:,} bytes, and the first "
                f"{SYSTEM_BYTES:,} are the system's"
            )
        elif finding.message.endswith(f"end{data}"):
            what, detail = "data", f"the tiling gave {len(tiling.data)} bytes of data"
            fix = "call SetDataSize, and read the same struct in the kernel as the host fills"
        elif finding.kind == "deadlock" and tiling.blocks > cores:
            what, detail = "blocks", f"the tiling asked for {tiling.blocks} blocks on {cores} cores"
            fix = "blocks that wait for one another must all run at once"
        else:
            return finding
        sites, detail = (*finding.sites, tiling.site(what)), f"{finding.detail}\n{detail}".strip()
        return replace(finding, sites=sites, detail=detail, help=fix)


def _fill(arrays: list[Array], specs: Sequence[TensorSpec], port: Port, column: int) -> None:
    value = port.initial[min(column, len(port.initial) - 1)]
    for array, spec in zip(arrays, specs):
        elements = array.reshape(-1).view(np.uint8)[: spec.nbytes]
        if value and prod(spec.shape):
            elements = elements.view(numpy_type(spec.dtype) or elements.dtype)
        elements[...] = np.array(value).astype(elements.dtype)
