"""A KernelBench task as the reference of an operator project."""

from pathlib import Path
from typing import Any

import numpy as np

from mcore.cpp.project.definition import Definition
from mcore.cpp.project.tensor_spec import type_name
from mcore.numerics.host_arrays import as_array, is_torch
from mcore.region import Array
from mcore.testing.projects import tasks
from mcore.testing.projects.references import Arrays, Reference, parameters_of
from mcore.testing.projects.setups import Setup, Tensor, flattened, grouped
from mcore.testing.projects.tolerances import Tolerance


class TaskReference(Reference):
    """The operator takes the model's tensors and then its weights, and its settings by name."""

    partial = True

    def __init__(self, file: Path, definition: Definition) -> None:
        self.task = tasks.Task(file)
        super().__init__(file, definition, self.task.instance)

    def setups(self, sizes: tasks.Sizes) -> list[Setup]:
        """A case for each of the task's groups of inputs."""
        with self.running():
            instance = self.task.instance(sizes, device="meta")
            return [self._setup(instance, n, sizes) for n in range(len(instance.groups))]

    def _setup(self, instance: tasks.Instance, group: int, sizes: tasks.Sizes) -> Setup:
        given = instance.groups[group]
        named = instance.arguments | dict(zip(parameters_of(instance.model.forward), given))
        attributes = {a.name: named[a.name] for a in self.definition.attributes if a.name in named}
        inputs = {
            port.name: tuple(Tensor(tuple(x.shape), type_name(x.dtype)) for x in tensors)
            for port, tensors in zip(self.definition.inputs, self._tensors(instance, group))
        }
        name = self.file.stem + f"-{group}" * (len(instance.groups) > 1)
        return Setup(inputs, {}, attributes, name, task_sizes=sizes)

    def _tensors(self, instance: tasks.Instance, group: int) -> list[list[Any]]:
        """For each of the operator's inputs."""
        items = [*instance.groups[group], *instance.model.parameters()]
        listed = [list(item) if isinstance(item, list | tuple) else [item] for item in items]
        tensors = [each for each in listed if each and all(map(is_torch, each))]
        return [*tensors, *[[]] * len(self.definition.inputs)][: len(self.definition.inputs)]

    def _group(self, setup: Setup) -> int:
        number = setup.name.removeprefix(f"{self.file.stem}-")
        return int(number) if number.isdigit() and number != setup.name else 0

    def inputs(self, setup: Setup, drawn: Arrays, seed: int) -> Arrays:
        if setup.task_sizes is None:
            return drawn
        with self.running():
            tensors = self._tensors(self.task.instance(setup.task_sizes, seed), self._group(setup))
            own = flattened(self.definition.inputs, tensors)
            return {
                name: np.array(as_array(own[name]), x.dtype, order="C") for name, x in drawn.items()
            }

    def tolerance(self, setup: Setup, dtype: str) -> Tolerance:
        return tasks.tolerance(dtype)

    def _call(self, setup: Setup, inputs: Arrays) -> Any:
        import torch

        def tensor(array: Array) -> Any:
            """Floats are widened, since torch lacks some functions of the narrow ones."""
            narrow = array.dtype.name in ("float16", "bfloat16")
            return torch.from_numpy(array.astype(np.float32) if narrow else array)

        sizes = setup.task_sizes or {}
        given = self.task.instance(sizes, device="meta").groups[self._group(setup)]
        tensors = grouped(self.definition.inputs, {k: tensor(v) for k, v in inputs.items()})
        left = [each for each in tensors if each is not None]
        with torch.no_grad():
            model = self.task.model(self.task.namespace(sizes), **setup.attributes).model
            arguments = []
            for name, item in zip([*parameters_of(model.forward), *[""] * len(given)], given):
                holds_tensors = any(
                    map(is_torch, item if isinstance(item, list | tuple) else [item])
                )
                if holds_tensors and not left:
                    raise ValueError(f"the model takes more tensors than {self.definition.name}")
                arguments.append(left.pop(0) if holds_tensors else setup.attributes.get(name, item))
            for weight, value in zip(model.parameters(), left):
                weight.data = value
            return model(*arguments)
