"""The tensors, scalars, arrays and lists that a program creates and destroys."""

import ctypes
from itertools import count as counter
from typing import Any

import numpy as np

from mcore.cpp.aclnn.tensors import Tensor, contiguous_strides
from mcore.cpp.bindings.data_types import TYPES
from mcore.cpp.host.acl import Host
from mcore.findings import Fault, Finding, Site, Stack
from mcore.numerics.host_arrays import numpy_type
from mcore.region import Array
from mcore.runtime.device import Device

ITEM_TYPES = {"aclIntArray": "int64", "aclFloatArray": "float32", "aclBoolArray": "bool"}
_OWNED = {"aclTensorList": "aclTensor", "aclScalarList": "aclScalar"}
_FIRST_HANDLE = 0xAC1 << 48
"""No memory lies there, so a handle is never taken for an address or the other way round."""
_REMEMBERED = 1024
"""For how many destroyed objects the line that destroyed them is kept."""


def read(address: int, count: int, dtype: Any) -> Array:
    """A copy of items in the host's memory."""
    element = np.dtype(dtype)
    return np.frombuffer(ctypes.string_at(address, count * element.itemsize), element).copy()


class Handles(Host):
    """A host that also answers the calls of meta.cpp, which knows each object by a handle."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._objects: dict[int, tuple[str, Any]] = {}
        """The C type and the value of each."""
        self._destroyed: dict[int, Stack] = {}
        self._handles = counter(_FIRST_HANDLE, 16)

    def _new(self, kind: str, value: Any) -> int:
        self._objects[handle := next(self._handles)] = kind, value
        return handle

    def _object(self, kind: str, handle: int, what: str = "the argument") -> Any:
        """Torch glue passes its arguments unchecked, so they may be of any type."""
        actual, value = self._objects.get(handle, ("", None))
        if actual == kind:
            return value
        if handle in self._destroyed:
            ended = "launched or destroyed" if kind == "aclOpExecutor" else "destroyed"
            place = self._destroyed[handle][0]
            raise Fault("crash", f"{what} is an {kind} that was {ended} at {place}")
        given = f"an {actual}" if actual else f"{handle:#x}"
        raise Fault("crash", f"{what} must be an {kind}, but is {given}")

    def create_tensor(
        self,
        handle: int,
        sizes: int,
        rank: int,
        type: int,
        strides: int,
        offset: int,
        format: int,
        storage_sizes: int,
        storage_rank: int,
        storage: int,
    ) -> int:
        """Make a tensor, or with a handle describe that one anew, as `aclInitTensor` does."""

        def numbers(address: int, count: int) -> tuple[int, ...]:
            return tuple(read(address, count, np.int64).tolist())

        shape, storage_shape = numbers(sizes, rank), numbers(storage_sizes, storage_rank)
        steps = numbers(strides, rank) if strides else contiguous_strides(shape)
        tensor = Tensor(shape, type, steps, offset, format, storage_shape, storage)
        if not handle:
            return self._new("aclTensor", tensor)
        vars(self._object("aclTensor", handle)).update(vars(tensor))
        return handle

    def tensor_field(self, handle: int, name: str, index: int) -> int:
        """A number, or for a list of them an item, or with index -1 its length."""
        value = getattr(self._object("aclTensor", handle), name)
        return int(value if isinstance(value, int) else value[index] if index >= 0 else len(value))

    def set_storage(self, handle: int, address: int) -> None:
        self._object("aclTensor", handle).storage = address

    def create_scalar(self, address: int, number: int) -> int:
        dtype = numpy_type(TYPES[number].name) if 0 <= number < len(TYPES) else None
        return self._new("aclScalar", read(address, 1, dtype).reshape(())) if dtype else 0

    def create_sequence(self, kind: str, address: int, count: int) -> int:
        """An array has its items, and a list their handles."""
        items = read(address, count, ITEM_TYPES.get(kind, np.uint64))
        return self._new(kind, items.tolist() if kind in _OWNED else items)

    def length(self, kind: str, handle: int) -> int:
        return len(self._object(kind, handle))

    def destroy(self, kind: str, handle: int) -> None:
        if handle in self._destroyed:
            # The toolkit frees it twice. Its pool of small objects often survives that.
            sites = Site(self.stack, "", "second"), Site(self._destroyed[handle], "", "first")
            fix = "" if kind not in _OWNED.values() else "a list destroys its items with itself"
            message = f"an {kind} is destroyed twice"
            return self._report(Finding("parameter", message, sites, help=fix, severity="warning"))
        value = self._object(kind, handle)
        del self._objects[handle]
        self._destroyed[handle] = self.stack
        if len(self._destroyed) > _REMEMBERED:
            del self._destroyed[next(iter(self._destroyed))]
        for item in filter(None, value if kind in _OWNED else ()):
            self.destroy(_OWNED[kind], item)
