"""The arguments of a kernel that Python launches: from arrays and fields to bytes and windows."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcore.check.intervals import overlapping_groups
from mcore.core.memory import Argument
from mcore.cpp.bridge.windows import Window, address_space
from mcore.cpp.toolchain.layout import Layout, has_fields
from mcore.runtime.gm.arena import arena
from mcore.runtime.gm.arguments import Arguments, as_numpy
from mcore.runtime.kernel import Signature

Struct = tuple[Layout, bytes]
"""A struct, and its default value."""

_ADDRESS_BYTES = 8


class TensorList(NamedTuple):
    """A list of tensors. A plain list of arrays stands for one with their own shapes."""

    arrays: Sequence[Any]
    shapes: Sequence[Sequence[int]]


class CallArguments:
    """Collects a launch's arguments in the order of the kernel's parameters."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        """What must be in GM, by name."""
        self._parts: list[bytes | str] = []
        """Each argument's bytes, or the name of the array that it points to."""
        self._lists: dict[str, list[str]] = {}
        self._addresses: list[int] = []

    def add_value(self, packed: bytes) -> None:
        self._parts.append(packed)

    def add_pointer(self, name: str, value: Any, structs: Sequence[Struct]) -> None:
        """`structs` are those that it may point to."""
        if value is None:
            return self.add_value(bytes(_ADDRESS_BYTES))
        if isinstance(value, list | tuple) and not has_fields(value):
            value = TensorList(value, [getattr(each, "shape", ()) for each in value])
        if isinstance(value, TensorList):
            value = self._tensor_list(name, value)
        elif not as_numpy(value):
            packed = value if isinstance(value, bytes) else _packed(value, name, structs)
            value = np.frombuffer(packed, np.uint8)
        self.arrays[name] = value
        self._parts.append(name)

    def _tensor_list(self, name: str, tensors: TensorList) -> Any:
        """A list in GM: where its addresses start, the rank and sizes of each, the addresses."""
        self._lists[name] = items = [f"{name}[{index}]" for index in range(len(tensors.arrays))]
        for item, tensor in zip(items, tensors.arrays):
            if not as_numpy(tensor):
                raise TypeError(f"{item} must be an array, not {type(tensor).__name__}")
            self.arrays[item] = tensor
        shapes = [word for shape in tensors.shapes for word in (1 << 32 | len(shape), *shape)]
        return np.array([_ADDRESS_BYTES * (1 + len(shapes)), *shapes, *[0] * len(items)], "u8")

    def packed(self, placed: Arguments) -> tuple[bytes, list[Window]]:
        """Once the arrays are in GM: the bytes of all the arguments, and the arrays' windows."""
        # Arrays that overlap share a window, since a kernel may compare their addresses.
        groups = overlapping_groups(placed.ranges)
        windows = address_space().borrow(arena().origin, [_hull(group) for group in groups])
        address = {
            each.name: each.start + window.bias
            for group, window in zip(groups, windows)
            for each in group
        }
        self._addresses = [address[each.name] for each in placed.ranges]
        for name, items in self._lists.items():
            words = self.arrays[name]
            words[len(words) - len(items) :] = [address[item] for item in items]
        if self._lists:
            placed.copy_in()
        parts = (
            address[part].to_bytes(_ADDRESS_BYTES, sys.byteorder) if isinstance(part, str) else part
            for part in self._parts
        )
        return b"".join(parts), windows

    def signature(self, placed: Arguments) -> Signature:
        """What must be equal for a later launch to be a replay. Call `packed` first."""
        addresses = self._addresses
        order = sorted(range(len(addresses)), key=addresses.__getitem__)
        return Signature(tuple(self._parts), addresses, tuple(order))


def _hull(group: list[Argument]) -> Argument:
    """The first array if it holds the others, and otherwise all their bytes under all names."""
    first, end = group[0], max(each.end for each in group)
    names = " and ".join(each.name for each in group)
    return first if end == first.end else Argument(names, first.start, end)


def _packed(fields: Any, name: str, structs: Sequence[Struct]) -> bytes:
    """The bytes of the struct that has these fields, among those that a pointer may point to."""
    if not structs or not has_fields(fields):
        also = " or a struct's fields" if structs else ""
        advice = "; if it points to a tiling struct, give load the struct's name as tiling="
        raise TypeError(
            f"{name} takes an array{also}, not {type(fields).__name__}{'' if structs else advice}"
        )
    fitting, errors = dict[str, bytes](), []
    for struct, initial in structs:
        try:
            fitting[struct.name] = struct.pack(fields, name, initial)
        except (TypeError, ValueError) as error:
            errors.append(error)
    if not fitting:
        raise errors[0]
    longest = max(fitting.values(), key=len)
    if not all(map(longest.startswith, fitting.values())):
        raise TypeError(f"{name} may be a {' or a '.join(fitting)}; give load one as tiling=")
    return longest
