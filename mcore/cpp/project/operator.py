"""`load_operator`, which makes a Python function of an operator project."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mcore.chip import Chip
from mcore.cpp.bindings.data_types import TYPES
from mcore.cpp.kernel import CppKernel
from mcore.cpp.project.case import Case, Specs, case_of, output_shapes
from mcore.cpp.project.definition import Column, Port
from mcore.cpp.project.directory import Directory
from mcore.cpp.project.host import Host, build_host
from mcore.cpp.project.launch import OperatorKernel, tiling_error
from mcore.cpp.project.tensor_spec import NIBBLES, TensorSpec, stored, unpacked
from mcore.cpp.project.tiling import Tiling
from mcore.cpp.project.variants import Variants
from mcore.cpp.toolchain.layout import Layout
from mcore.cpp.toolchain.options import Defines, Paths, define_words, directories, paths
from mcore.findings import Site
from mcore.numerics.host_arrays import as_array, is_torch
from mcore.region import Array
from mcore.runtime.current import current_device
from mcore.runtime.device import Device
from mcore.runtime.gm.arguments import as_numpy
from mcore.runtime.report import Report

_LISTED_KEYS = 12


class CppOperator:
    """Call it with inputs in the definition's order, and attributes by name.

    An absent optional input is None, and a dynamic one is a list. `outputs` has an item for each
    output: an array to fill, a `TensorSpec`, or None to infer it or to leave an optional one out.
    """

    def __init__(
        self, directory: Directory, host: Host, variants: Variants, auto_sync: bool | None
    ) -> None:
        self.path = directory.path
        self.definition = host.definition
        self.chip = host.chip
        """The chip that it was built for. It runs on any device of the same generation."""
        self.auto_sync = variants.options.auto_sync if auto_sync is None else auto_sync
        self.aclnn_type = directory.aclnn_type
        """The aclnn interface that it gets: "aclnn", "aclnn_inner" or "aclnn_exclude"."""
        self._host, self._variants = host, variants
        self._launchable = cache(partial(OperatorKernel, host.definition))

    def __repr__(self) -> str:
        definition = self.definition
        names = [each.name for each in definition.inputs]
        names += [f"{each.name}={each.default!r}" for each in definition.attributes]
        outputs = ", ".join(port.name for port in definition.outputs)
        return f"<operator {definition.name}({', '.join(names)}) -> {outputs}>"

    @property
    def kernel_source(self) -> Path:
        return self._variants.source

    def tiling_keys(self, column: Column | None = None) -> list[int]:
        """The keys that the kernel names for one of the definition's columns, or for its first."""
        return self._variants.keys(column or self.definition.columns[0]).named()

    def kernel(self, column: Column | None = None, key: int | None = None) -> CppKernel:
        """Build the kernel for a column and a key, by default the first, ahead of any call."""
        if column is None:
            usable = (each for each in self.definition.columns if self.tiling_keys(each))
            column = next(usable, self.definition.columns[0])
        key = next(iter(self.tiling_keys(column)), 0) if key is None else key
        return self._variants.kernel(column, key, self._device().deterministic)

    def case(self, *inputs: Any, outputs: Any = None, **attributes: Any) -> Case:
        """Check the arguments, choose the column and infer the outputs, as `tiling` does."""

        def infer(what: str, inputs: Specs, outputs: Specs, attributes: dict[str, Any]) -> Any:
            return self._on_host(what, inputs, outputs, attributes)[what]

        return case_of(self.definition, inputs, attributes, outputs, infer)

    def tiling(self, *inputs: Any, outputs: Any = None, **attributes: Any) -> Tiling:
        """Run the host code alone. A `TensorSpec` may stand for any array."""
        return self.tile(self.case(*inputs, outputs=outputs, **attributes))

    def inferred(self, case: Case, what: Literal["types", "shapes"]) -> list[Any]:
        """What the operator infers for each output tensor of a case, or None where it does not."""
        definition = self.definition
        blank = tuple(tuple(TensorSpec((), s.dtype) for s in specs) for specs in case.outputs)
        found: list[Any] = [None] * sum(map(len, blank))
        if definition.infers_types if what == "types" else definition.infers_shapes:
            found = self._on_host(what, case.inputs, blank, case.attributes)[what]
        if what == "types":
            return [TYPES[n].name if n in range(len(TYPES)) else None for n in found]
        shapes = output_shapes(definition, case.inputs, blank, found)
        return [shape for of_port in shapes for shape in of_port]

    def tile(self, case: Case, chip: Chip | None = None) -> Tiling:
        """`chip` is what the platform reports, by default the current device's."""
        chip = chip or self._device().chip
        answer = self._on_host(
            "tile", case.inputs, case.outputs, case.attributes, chip, case.keeps_places
        )
        key, data, calls = answer["key"], bytes.fromhex(answer["data"]), answer["calls"]

        def site(what: str) -> Site:
            stack = self._host.process.stack(calls[what] or calls["registration"])
            return Site(stack, "host", "tiling")

        return Tiling(
            answer["blocks"],
            key,
            sum(answer["workspaces"]),
            data,
            case,
            chip,
            answer["log"],
            cache(site),
            partial(self._layout, case.column, key, len(data)),
            answer["dynamic_ub_bytes"],
        )

    def check(self, tiling: Tiling) -> None:
        """Raise `KernelError` if the kernel lacks the tiling's key. It builds nothing."""
        keys = self._variants.keys(tiling.case.column)
        if keys.select(tiling.key) is None:
            named, held = keys.named(), keys.decoded(tiling.key)
            listed = ", ".join(map(str, named[:_LISTED_KEYS]))
            listed += ", ..." * (len(named) > _LISTED_KEYS)
            detail = [
                f"for these types {self.kernel_source.name} has {listed or 'none'}",
                *tiling.log,
            ]
            if held and tiling.key < 2**64 - 1:
                detail.append("the key holds " + ", ".join(f"{k}={v}" for k, v in held.items()))
            message = f"the tiling chose key {tiling.key}, which the kernel does not have"
            fix = f"add it to {'ASCENDC_TPL_SEL' if held else 'the kernel with TILING_KEY_IS'}"
            raise tiling_error(tiling, "key", message, "\n".join(detail), fix)

    def launch(
        self,
        tiling: Tiling,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        workspace: Any = None,
        *,
        whole: bool = True,
    ) -> tuple[Report, list[tuple[int, ...]]]:
        """Run the kernel on memory that the caller holds, such as a `Device.array`.

        Each port takes a contiguous array of any type with its tensor's bytes, a list of them, or
        None. The result is the report, and the shape of each output that only the kernel knows.
        Unless `whole`, an array may be shorter than its tensor.
        """
        definition, case = self.definition, tiling.case
        if (len(inputs), len(outputs)) != (len(definition.inputs), len(definition.outputs)):
            raise TypeError(f"{self!r} takes an item for each input and for each output")
        given = zip(definition.ports, case.inputs + case.outputs, [*inputs, *outputs])
        memory = [_memory(*each, whole) for each in given]
        if workspace is not None:
            workspace = as_array(workspace).reshape(-1).view(np.uint8)
        self.check(tiling)
        kernel = self._launchable(self.kernel(case.column, tiling.key), self.auto_sync)
        return kernel.launch(self._device(), tiling, memory, workspace)

    def skips(self, case: Case) -> bool:
        """Whether the toolkit neither tiles nor launches, because every output is empty."""
        sizes = [prod(spec.shape) for specs in case.outputs for spec in specs]
        return bool(sizes) and not any(sizes) and not self.definition.launches_empty

    def __call__(self, *inputs: Any, outputs: Any = None, **attributes: Any) -> Any:
        return self.run(self.case(*inputs, outputs=outputs, **attributes))

    def run(self, case: Case, tiling: Tiling | None = None) -> Any:
        """Launch a case and give its outputs. A `tiling` must be for the same shapes and values."""
        definition = self.definition
        memory: dict[int, Array] = {}
        for port, specs in zip(definition.inputs, case.inputs):
            if any(spec.data is None for spec in specs):
                raise TypeError(f"{port.name} has no contents; only `tiling` does without them")
        for port, specs in zip(definition.outputs, case.outputs):
            if any(s.data is not None and not as_array(s.data).flags.writeable for s in specs):
                raise ValueError(f"the output {port.name} is a read-only array")

        def held(spec: TensorSpec) -> Array:
            key = id(spec if spec.data is None else spec.data)
            if key not in memory:
                memory[key] = self._unwritten(spec) if spec.data is None else stored(spec.data)
            return memory[key]

        arrays = [[list(map(held, specs)) for specs in side] for side in case[:2]]
        shapes: list[tuple[int, ...]] = []
        if not self.skips(case):
            _, shapes = self.launch(tiling or self.tile(case), arrays[0], arrays[1])
        to_torch = any(is_torch(spec.data) for specs in case.inputs for spec in specs)
        results = []
        for port, specs in zip(definition.outputs, case.outputs):
            shape = shapes.pop(0) if port.computed_shape and shapes else None
            each = [_result(port, spec, held(spec), shape, to_torch) for spec in specs]
            results.append(each if port.kind == "dynamic" else each[0] if each else None)
        return results[0] if len(results) == 1 else tuple(results)

    def _unwritten(self, spec: TensorSpec) -> Array:
        """An output as the toolkit allocates it: unwritten."""
        data = self._device().empty(spec.nbytes, np.uint8)
        return data if spec.dtype in NIBBLES else unpacked(data, spec)

    def _device(self) -> Device:
        return current_device(self.chip)

    def _on_host(
        self,
        function: str,
        inputs: Specs,
        outputs: Specs,
        attributes: dict[str, Any],
        chip: Chip | None = None,
        keeps_places: bool = False,
    ) -> dict[str, Any]:
        process, device = self._host.process, self._device()
        return process.call(
            function, self.definition, inputs, outputs, attributes, device, chip, keeps_places
        )

    def _layout(self, column: Column, key: int, size: int) -> Layout | None:
        """The struct that the host registered, or else the kernel's that best fits the data."""
        if (registered := self._host.structs.layout(key)) and registered.size == size:
            return registered
        read = self.kernel(column, key).entry.structs
        return min(read, key=lambda struct: abs(struct.size - size), default=registered)


def _memory(port: Port, specs: Sequence[TensorSpec], given: Any, whole: bool) -> list[Array]:
    """Arrays that a launch takes, whatever their element type."""
    listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
    if len(listed) != len(specs):
        raise TypeError(f"the tiling is for {len(specs)} tensors in {port.name}, not {len(listed)}")
    arrays = []
    for spec, array in zip(specs, map(as_array, listed)):
        if (whole and array.nbytes < spec.nbytes) or not array.flags.c_contiguous:
            raise ValueError(f"{port.name} takes a contiguous array of {spec.nbytes} bytes")
        try:
            as_numpy(array)
        except TypeError:
            array = array.reshape(-1).view(np.uint8)
        arrays.append(array)
    return arrays


def _result(
    port: Port, spec: TensorSpec, data: Array, shape: tuple[int, ...] | None, to_torch: bool
) -> Any:
    """An output as the caller gets it. One that the caller supplied is filled, and returned."""
    result = spec.data
    if result is not None and not np.may_share_memory(theirs := as_array(result), data):
        theirs[...] = unpacked(data, TensorSpec.of(theirs))
    if shape is not None:
        if prod(shape) > prod(spec.shape):
            raise ValueError(
                f"the kernel gives {port.name} the shape {shape}, past its {spec.shape}"
            )
        result, spec = None, replace(spec, shape=shape)
    if result is not None:
        return result
    result = unpacked(data, spec)
    if to_torch and hasattr(torch := sys.modules["torch"], name := result.dtype.name):
        if hasattr(np, name):
            return torch.from_numpy(result)
        if "int" not in name:
            return torch.from_numpy(result.view(f"i{result.itemsize}")).view(getattr(torch, name))
    return result


def load_operator(
    path: str | os.PathLike[str],
    chip: str | Chip | None = None,
    include: Paths = (),
    sources: Paths = (),
    auto_sync: bool | None = None,
    *,
    name: str | None = None,
    defines: Defines = (),
) -> CppOperator:
    """Build the operator in a directory that holds `op_host` and `op_kernel`.

    The chip is by default the current device's, if the operator is configured for it. `include`
    and `defines` serve both sides, and `sources` are more files of host code. `auto_sync` overrides
    the project's own setting, and `name` chooses among several operators. Kernels are built as
    calls need them.
    """
    (top,) = paths(path)
    for needed in (top, top / "op_host", top / "op_kernel"):
        if not needed.is_dir():
            raise FileNotFoundError(f"there is no directory {needed}")
    directory, folders, words = Directory(top), directories(include), define_words(defines)
    for source in (extra := paths(sources)):
        if not source.is_file():
            raise FileNotFoundError(f"there is no source file {source}")
    options = [*(f"-D{word}" for word in words), *(f"-I{folder}" for folder in folders)]
    target = current_device().chip if chip is None else Chip.of(chip)
    host = build_host(directory, name, target, chip is not None, options, extra)
    variants = Variants(directory, host.definition, host.structs, host.chip, folders, words)
    return CppOperator(directory, host, variants, auto_sync)
