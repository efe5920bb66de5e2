"""Addresses and tensors. A tensor is a typed address; it owns no data."""

from collections.abc import Sequence
from functools import cache
from operator import index as as_index
from sys import _getframe
from typing import TYPE_CHECKING, Any

from mcore.chip import ALIGNMENT, BLOCK
from mcore.core.block_local import BlockLocal
from mcore.core.contents import Contents, contents
from mcore.core.core import running
from mcore.core.dry_run import UNKNOWN
from mcore.core.memory import Argument
from mcore.core.scalar_unit import element_accessor
from mcore.numerics.formats import DataType, float16, uint8, uint64
from mcore.operands.enums import CacheMode, CacheRwMode, TPosition
from mcore.operands.fields import I32, U32, U64
from mcore.operands.scalars import CLASSES, Int32, typed
from mcore.operands.shapes import ShapeInfo
from mcore.operands.spans import Span, placed, span
from mcore.region import Array, Region

__all__ = ["GlobalAddress", "GlobalTensor", "LocalTensor"]

_NO_SHAPE = ShapeInfo()

last_addressed = BlockLocal(lambda: float16)
"""The element type of the last tensor whose `get_phy_addr` was called."""


def _offset(index: Any) -> int:
    """The element at which `tensor[index]` starts."""
    if type(index) is slice:
        if index.stop is not None or index.step is not None:
            raise IndexError("a tensor is sliced as t[k] or t[k:], which are both views from k on")
        index = index.start or 0
    return as_index(index)


class Tensor:
    """What instructions need of either kind of tensor."""

    __slots__ = ("_shape_info", "key")
    __hash__ = None  # type: ignore[assignment]
    key: Any
    memory: str
    """The physical memory, such as "UB" or "GM"."""
    dtype: DataType

    @property
    def shape_info(self) -> ShapeInfo:
        """Not a part of `key`, so a planner must be given it as an argument."""
        return getattr(self, "_shape_info", _NO_SHAPE)

    def get_shape_info(self) -> ShapeInfo:
        return self.shape_info

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        self._shape_info = shape_info

    def contents(self) -> Contents:
        """What the tensor holds now. The checker does not see this as an access."""
        raise NotImplementedError

    def numpy(self) -> Array:
        """A flat copy of the values, for debugging. bfloat16 becomes float32."""
        return self.contents().values.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor converts to numpy only as a copy")
        return self.numpy()

    def region(
        self,
        shape: Sequence[int],
        strides: Sequence[int] | None = None,
        offset: int = 0,
        *,
        dtype: Any = None,
        mask: Array | None = None,
        index: Array | None = None,
        align: int | None = None,
    ) -> Region:
        """Elements of this tensor. `strides`, `offset` and `index` are in bytes.

        `dtype` is a numpy type, by default the tensor's storage type. `align` is by default the
        buffer's alignment, and applies to the address at `offset`.
        """
        memory, key = self.memory, self.key
        base, owner = (0, self) if memory == "GM" else key.origin
        return Region(
            memory,
            base + offset,
            shape,
            strides,
            self.dtype.storage if dtype is None else dtype,
            mask=mask,
            index=index,
            align=align or ALIGNMENT[memory],
            owner=owner,
            mark=key.mark,
        )


class GlobalAddress:
    """A pointer into one of the kernel's array arguments. Adding to it counts elements."""

    def __init__(self, argument: Argument, address: int, dtype: DataType) -> None:
        self.argument, self.address, self.dtype = argument, address, dtype

    def __add__(self, offset: int) -> "GlobalAddress":
        address = self.address + as_index(offset) * self.dtype.stored_bits // 8
        return GlobalAddress(self.argument, address, self.dtype)

    def reinterpret_cast(self, dtype: DataType) -> "GlobalAddress":
        return GlobalAddress(self.argument, self.address, dtype)

    def __repr__(self) -> str:
        name, start, _ = self.argument
        return f"GlobalAddress({name} + {self.address - start} bytes, {self.dtype})"


class _GmKind:
    """All that a plan may depend on, of a tensor in GM."""

    mark = 0

    def __init__(self, dtype: DataType, bypass_l2: bool) -> None:
        self.dtype, self.bypass_l2, self.bits = dtype, bypass_l2, dtype.stored_bits


_gm_kind = cache(_GmKind)
_NOWHERE = Argument("a GlobalTensor without set_global_buffer", 0, 0)


class GlobalTensor(Tensor):
    """A tensor in GM. Its accesses are checked against the argument that it points into."""

    __slots__ = ("address", "argument", "declared")
    memory = "GM"

    def __init__(self) -> None:
        self.key = _gm_kind(uint8, False)
        self.argument, self.address = _NOWHERE, 0
        self.declared: tuple[int, int] | None = None
        """The first byte and the end of what `set_global_buffer` was given, if it had a size."""

    @property
    def dtype(self) -> DataType:  # type: ignore[override]
        dtype: DataType = self.key.dtype
        return dtype

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: U64 | None = None) -> None:
        """Point at `buffer`. The size, in elements, is only recorded."""
        self.key = _gm_kind(buffer.dtype, self.key.bypass_l2)
        self.argument, self.address = buffer.argument, buffer.address
        sized = buffer_size is not None
        self.declared = (buffer.address, (buffer + (buffer_size or 0)).address) if sized else None

    def __getitem__(self, index: Any) -> "GlobalTensor":
        start = index
        if type(index) is slice and index.stop is None is index.step:
            start = index.start
        if type(start) is not int:
            start = start.key if type(start) is Int32 else _offset(index)
        view = GlobalView()
        view.key = key = self.key
        view.argument = self.argument
        view.address = self.address + start * key.bits // 8
        view.declared = self.declared
        return view

    def get_value(self, offset: U64) -> Any:
        """Load one element through the scalar cache."""
        dtype = self.key.dtype
        get = element_accessor(running.core, _getframe(1), None, dtype, False)
        result = CLASSES[dtype]()
        result.key = value = get(self.argument, self.address + as_index(offset) * dtype.size)
        return value if value is UNKNOWN else result

    __call__ = get_value

    def set_value(self, offset: U64, value: Any) -> None:
        """Store one element through the scalar cache."""
        dtype = self.key.dtype
        put = element_accessor(running.core, _getframe(1), None, dtype, True)
        put(self.argument, self.address + as_index(offset) * dtype.size, as_element(value, dtype))

    def get_size(self) -> U64:
        """The size that `set_global_buffer` was given. As on the chip, a view keeps all of it."""
        if self.declared is None:
            running.core.report(
                "uninitialised",
                "get_size reads a size that was never set",
                detail="it is 0 here and in Huawei's CPU mode, and anything on the chip",
                help="give set_global_buffer the number of elements",
            )
        start, end = self.declared or (0, 0)
        size: int = typed((end - start) * 8 // self.key.bits, uint64)
        return size

    def get_phy_addr(self, offset: U64 = 0) -> GlobalAddress:
        return GlobalAddress(self.argument, self.address, self.dtype) + offset

    def reinterpret_cast(self, dtype: DataType) -> "GlobalTensor":
        view = self[0]
        view.key = _gm_kind(dtype, self.key.bypass_l2)
        return view

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """Changes only the estimated time."""
        self.key = _gm_kind(self.dtype, mode == CacheMode.CACHE_MODE_DISABLE)

    def contents(self) -> Contents:
        _, start, end = self.argument
        end = min(self.declared[1], end) if self.declared else end
        end = end if self.address >= start else self.address
        return contents(running.core, "GM", self.address, end, self.dtype)

    def __repr__(self) -> str:
        (name, start, _), held = self.argument, self.contents()
        place = f"{name} + {self.address - start} bytes"
        return f"GlobalTensor({place}, {len(held.values)} x {self.dtype}) {held}"


class GlobalView(GlobalTensor):
    """A `GlobalTensor` whose maker sets its fields. With no constructor to run, it is cheap."""

    __slots__ = ()
    if not TYPE_CHECKING:
        __init__ = object.__init__


def as_element(value: Any, dtype: DataType) -> Any:
    """`value` as a Python number that an element of `dtype` can hold."""
    if type(value) is CLASSES[dtype]:
        return value.key
    return dtype.convert(getattr(value, "key", value))


class LocalTensor(Tensor):
    """A tensor in one of the core's private buffers.

    Most come from a queue or a `TBuf`. Given a position, a byte address and a number of elements,
    the constructor places one by hand; with no elements it may use the rest of the buffer.
    """

    __slots__ = ("_tag",)
    key: Span

    def __init__(
        self,
        dtype: DataType = uint8,
        pos: TPosition = TPosition.VECIN,
        addr: U32 = 0,
        tile_size: U32 = 0,
    ) -> None:
        nbytes = as_index(tile_size) * dtype.stored_bits // 8
        self.key = placed(dtype, pos, as_index(addr), nbytes, _getframe(1))

    @staticmethod
    def at(where: Span) -> "LocalTensor":
        tensor = View()
        tensor.key = where
        return tensor

    @property
    def dtype(self) -> DataType:  # type: ignore[override]
        return self.key.dtype

    @property
    def memory(self) -> str:  # type: ignore[override]
        return self.key.memory

    def __getitem__(self, index: Any) -> "LocalTensor":
        start, old = index, self.key
        if type(index) is slice and index.stop is None is index.step:
            start = index.start
        if type(start) is not int:
            start = start.key if type(start) is Int32 else _offset(index)
        view = View()
        try:
            view.key = old.shifted[start]
        except KeyError:
            shift = start * old.dtype.stored_bits // 8
            view.key = old.shifted[start] = self._respan(old.address + shift, old.nbytes - shift)
        return view

    def _respan(self, address: int, nbytes: int, dtype: DataType | None = None) -> Span:
        old = self.key
        running.core.planned += 1
        return span(old.allocation, address, max(nbytes, 0), dtype or old.dtype, old.position)

    def reinterpret_cast(self, dtype: DataType) -> "LocalTensor":
        old = self.key
        return self.at(span(old.allocation, old.address, old.nbytes, dtype, old.position))

    def get_value(self, index: U32) -> Any:
        """Read one element of UB on the scalar pipe."""
        where = self.key
        dtype = where.dtype
        get = element_accessor(running.core, _getframe(1), where.allocation, dtype, False)
        result = CLASSES[dtype]()
        result.key = value = get(where.address + as_index(index) * dtype.size)
        return value if value is UNKNOWN else result

    __call__ = get_value

    def set_value(self, index: U32, value: Any) -> None:
        """Write one element of UB on the scalar pipe."""
        where = self.key
        dtype = where.dtype
        put = element_accessor(running.core, _getframe(1), where.allocation, dtype, True)
        put(where.address + as_index(index) * dtype.size, as_element(value, dtype))

    def get_size(self) -> U32:
        """The number of elements."""
        size: int = typed(self.key.nbytes * 8 // self.dtype.stored_bits)
        return size

    def get_length(self) -> U32:
        """The number of bytes."""
        length: int = typed(self.key.nbytes)
        return length

    def set_size(self, size: U32 = 0) -> None:
        self.set_buffer_len(as_index(size) * self.dtype.stored_bits // 8)

    def set_buffer_len(self, data_len: U32) -> None:
        old = self.key
        self.key = span(old.allocation, old.address, as_index(data_len), old.dtype, old.position)

    def set_addr_with_offset(self, src: "LocalTensor", offset: U32) -> None:
        self.key = src[offset].reinterpret_cast(self.dtype).key

    def get_phy_addr(self, offset: U32 = 0) -> U64:
        """The byte address of an element within its buffer."""
        # pyasc gives an instruction that takes bare addresses the type of the tensor they are from.
        last_addressed.set(self.dtype)
        address: int = typed(self[offset].key.address, uint64)
        return address

    def get_position(self) -> I32:
        position: int = typed(int(self.key.position))
        return position

    def get_user_tag(self) -> I32:
        tag: int = typed(getattr(self, "_tag", 0))
        return tag

    def set_user_tag(self, tag: I32 = 0) -> None:
        self._tag = as_index(tag)

    def contents(self) -> Contents:
        where = self.key
        end = where.address + where.nbytes if where.nbytes else where.allocation.end
        return contents(running.core, self.memory, where.address, end, where.dtype)

    def print(self, data_len: U32 | None = None) -> None:
        """Print the first `data_len` elements, or all of them, a block to a line."""
        words, step = self.contents().words(0, data_len), BLOCK // self.dtype.size
        for start in range(0, len(words), step):
            print(f"{start:04} : {' '.join(words[start : start + step])}")

    def to_file(self, file_name: str) -> None:
        """Write the tensor's bytes to a file on the host."""
        self.reinterpret_cast(uint8).contents().values.tofile(file_name)

    def __repr__(self) -> str:
        where, held = self.key, self.contents()
        place = f"{where.position.name}, {self.memory} + {where.address} bytes"
        return f"LocalTensor({place}, {len(held.values)} x {where.dtype}) {held}"


class View(LocalTensor):
    """A `LocalTensor` whose maker sets its `key`. With no constructor to run, it is cheap."""

    __slots__ = ()
    if not TYPE_CHECKING:
        __init__ = object.__init__


View.__name__, GlobalView.__name__ = LocalTensor.__name__, GlobalTensor.__name__
