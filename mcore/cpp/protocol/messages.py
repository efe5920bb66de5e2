"""The messages by which C++ calls Python.

A message is a list of 64-bit words:

    the depth of the call stack, and its return addresses
    the callee, as the address of its name
    each argument: a `Tag`, and the words that the tag describes
    the `Result` that C++ expects

Python keeps what it has decoded under those bytes. So an argument that changes from call to call,
such as a GM address or a scalar operand, is *dynamic*: its value travels in `DynamicWords`.

Only the runtime includes the header "messages", so a kernel's macros, such as -DTYPE=half, cannot
collide with its names.
"""

import ctypes
from enum import IntEnum
from typing import Annotated

from mcore.cpp.protocol.shared import Int, in_header


@in_header("messages")
class Tag(IntEnum):
    """The kind of an argument. Names are sent as the addresses of string literals."""

    NONE = 0
    BOOL = 1
    """Followed by 0 or 1."""
    NUMBER = 2
    """Followed by a `NumberKind` and the number's bits."""
    DYNAMIC = 3
    """Followed by a `NumberKind`. The bits are the next dynamic word."""
    NAME = 4
    """Followed by a name, which arrives as a `str`."""
    TYPE = 5
    """Followed by the name of an element type. An empty one means that of the tensor before."""
    KEYWORD = 6
    """Followed by the name of the next argument."""
    HANDLE = 7
    """Followed by the number that an answer of kind `Result.OBJECT` gave."""
    MEMBER = 8
    """Followed by the path of an enum, and a member's value."""
    RECORD = 9
    """Followed by the path of a class or function, a count, and that many arguments for it."""
    LIST = 10
    """Followed by a count, and that many arguments."""
    LOCAL = 11
    """A `LocalTensor`. Followed by an element type and `TensorWords`."""
    POINTER = 12
    """Followed by an element type. Two dynamic words give the offset in GM and the window."""
    GLOBAL = 13
    """A `GlobalTensor`: like `POINTER`, and followed also by whether it bypasses L2."""
    ADDRESS = 14
    """In a core's buffer. Followed by an element type, a `TPosition`, itself and its window."""
    FIELDS = 15
    """Followed by a count, and that many words. They arrive as one integer, the first lowest."""


@in_header("messages")
class Result(IntEnum):
    """The form in which C++ wants its answer."""

    VALUE = 0
    """A number, or nothing."""
    OBJECT = 1
    """A handle: the number under which Python keeps the object until the block ends."""
    TENSOR = 2
    """The bytes of `TensorWords`."""
    ADDRESS = 3
    """A pointer into GM."""


@in_header("messages")
class DynamicWords(ctypes.Array):  # type: ignore[type-arg]
    """The values of the latest message's dynamic arguments, in their order."""

    _type_, _length_ = ctypes.c_int64, 64


@in_header("messages")
class AtomicOperation(IntEnum):
    LOAD = 0
    STORE = 1
    EXCHANGE = 2
    COMPARE_EXCHANGE = 3
    ADD = 4
    SUB = 5
    AND = 6
    OR = 7
    XOR = 8
    NAND = 9


@in_header("bridge")
class NumberKind(IntEnum):
    SIGNED = 0
    UNSIGNED = 1
    FLOAT = 2
    COMPLEX = 3
    """Two floats."""


NUMBER_FORMATS = {NumberKind.SIGNED: "q", NumberKind.UNSIGNED: "Q", NumberKind.FLOAT: "d"}
"""How `struct` reads a word of each real kind."""


@in_header("bridge")
class TensorWords(ctypes.Structure):
    """Where a tensor lies."""

    _overlay_ = "TBuffAddr address_ mcore_owner bufferAddr dataLen logicPos"
    """The toolkit's struct for the same words, its name in a tensor, and its fields."""

    owner: Annotated[Int, -1]
    """The number of the allocation or window that it points into, or -1 for none."""
    address: Annotated[Int, 0]
    bytes: Annotated[Int, 0]
    position: Annotated[Int, -1]
    """A `TPosition`, which is 0 for GM."""
