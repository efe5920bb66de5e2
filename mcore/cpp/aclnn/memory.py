"""The bytes that one aclnn launch gives to its kernel."""

from collections.abc import Callable

import numpy as np

from mcore.chip import BLOCK
from mcore.cpp.aclnn.arguments import Operand
from mcore.cpp.aclnn.tensors import Tensor
from mcore.cpp.bindings.data_types import TYPES
from mcore.cpp.bridge.windows import Window, address_space
from mcore.cpp.host.footprints import READ, WRITE, Footprint, Ranges
from mcore.cpp.host.heap import Heap
from mcore.findings import Fault
from mcore.region import Array
from mcore.runtime.gm.arena import ALIGNMENT, arena


def aligned(size: int) -> int:
    """The room for one part of the workspace. A gap keeps its padding clear of the next part."""
    return size + -size % ALIGNMENT + ALIGNMENT


def gathered_bytes(operand: Operand) -> int:
    """What a contiguous copy adds to the workspace."""
    return aligned(operand.tensor.nbytes) if operand.tensor and operand.gathered else 0


class Memory:
    """A kernel's bounds are those of each tensor, although an allocation may hold several."""

    def __init__(self, heap: Heap, padding_bytes: int, spans: Ranges) -> None:
        """`spans` has the addresses of all the call's tensors."""
        self._heap, self._padding_bytes, self._spans = heap, padding_bytes, spans
        self.padded: list[Window] = []
        """The arrays that end in padding, where a stray access draws only a warning."""
        self.ranges: Ranges = []
        """The offsets in GM of all the arrays that were handed out."""
        self.copies = Footprint()
        """What is read and written to make tensors contiguous."""
        self._afterwards: list[Callable[[], None]] = []

    def bytes_at(self, name: str, address: int, size: int, padded: bool = True) -> Array:
        """As many of these bytes as their allocation has. The kernel is told if it needs more."""
        if not size or not address:
            return np.zeros(0, np.uint8)
        if address not in address_space():
            message = f"{name} is in the host's memory, which cores cannot reach"
            raise Fault("host-memory", message, help="copy it to GM, as aclrtMemcpy or .npu() does")
        if (block := self._heap.block_at(address)) is None:
            raise Fault("out-of-bounds", f"{name} is in GM that is not allocated")
        if freed_at := block.window.freed_at:
            raise Fault("out-of-bounds", f"{name} is in GM that was freed at {freed_at[0]}")
        if not 0 <= (start := address - block.window.address) <= block.size:
            raise Fault("out-of-bounds", f"{name} starts outside the GM {block}")
        size = min(size, block.size - start)
        end, padding = address + size, -size % BLOCK + self._padding_bytes
        if not padded or any(low < end + padding and end < high for low, high in self._spans):
            padding = 0
        array = block.array[start : start + size + padding]
        at = block.window.start + start
        self.ranges.append((at, at + array.size))
        if array.size > size:
            self.padded.append(Window(range(0), 0, name, at, at + array.size, array.size - size))
        return array

    def of(self, name: str, tensor: Tensor, strided: bool) -> Array:
        """With `strided`, the kernel follows the tensor's strides by itself."""
        size = tensor.extent[1] if strided and tensor.nbytes else tensor.nbytes
        return self.bytes_at(name, tensor.address, size, padded=size >= tensor.bytes_to_end)

    def gather(self, name: str, tensor: Tensor, address: int, in_place: bool) -> Array:
        """Make a contiguous copy at `address`. If it is to change, `finish` copies it back."""
        if TYPES[tensor.type].bits % 8:
            raise Fault("unsupported", f"{name} is of {tensor.dtype}, and is not contiguous")
        low, high = tensor.extent
        extent = self.bytes_at(name, tensor.address + low, high - low, padded=False)
        copy = self.bytes_at("the workspace", address, tensor.nbytes, padded=False)
        if extent.size < high - low:
            raise Fault("out-of-bounds", f"the strides of {name} lead past the end of its GM")
        if copy.size < tensor.nbytes:
            raise Fault("out-of-bounds", f"the workspace has no room for a copy of {name}")
        elements = tensor.elements(extent)
        ordered = copy.view(elements.dtype).reshape(tensor.shape)
        ordered[...] = elements
        starts, run = tensor.runs()
        self.copies.add(WRITE if in_place else READ, starts + extent.ctypes.data, run)
        self.filled(copy, tensor.nbytes)
        if in_place:
            self._afterwards.append(lambda: np.copyto(elements, ordered))
        return self.bytes_at(name, address, tensor.nbytes)

    def filled(self, array: Array, size: int) -> None:
        """Note that the toolkit writes the first bytes of an array, before the kernel starts."""
        if 0 <= array.ctypes.data - arena().origin < len(arena().bytes):
            self.copies.add(WRITE, np.array([array.ctypes.data]), min(size, array.size))

    def finish(self) -> None:
        for copy_back in self._afterwards:
            copy_back()
