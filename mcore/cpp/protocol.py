"""The one definition of what passes between C++ and Python.

A message is a list of 64-bit words:

    the depth of the call stack, and its return addresses
    the callee, as the address of its name
    each argument: a `Tag`, and the words that the tag describes
    the `Result` that C++ expects

Python keeps what it has decoded under those bytes. So an argument that changes from call to call,
such as a GM address or a scalar operand, is *dynamic*: its value travels in `DynamicWords`.

A class marked `@in_header("x")` also exists in C++, in namespace `mcore`, for code that includes
"mcore/protocol/x.h". toolchain/protocol_headers.py writes those headers into the build cache.

| In Python | In C++ |
|---|---|
| `IntEnum` | An `enum class` |
| `ctypes.Array`, `ctypes.Structure` | The same bytes, for both sides to read and write in place |
| `NamedTuple` | A struct that may be an argument of `mcore::call`, and arrives as the tuple |
"""

import ctypes
from collections import defaultdict
from collections.abc import Callable, Generator
from enum import IntEnum
from typing import Annotated, Any, NamedTuple, TypeVar

from mcore.chip import CACHE_LINE
from mcore.core import undo, unwritten

_Class = TypeVar("_Class", bound=type)

HEADERS: dict[str, list[Any]] = defaultdict(list)
"""The classes of each generated header, in order."""

# A field's annotation gives its type in Python and in C++. In a `Structure` it also gives the type
# in ctypes, which may be followed by an initial value for C++.
Bool = Annotated[bool, "bool", ctypes.c_bool]
Int = Annotated[int, "int64_t", ctypes.c_int64]
Unsigned = Annotated[int, "uint64_t", ctypes.c_uint64]

Server = Generator[Any, bytes, None]
"""A generator that is sent each message of the C++ code, and yields the answer."""


def in_header(name: str) -> Callable[[_Class], _Class]:
    def register(cls: Any) -> Any:
        if issubclass(cls, ctypes.Structure):
            fields = cls.__annotations__.items()
            cls._fields_ = [(field, annotation.__metadata__[1]) for field, annotation in fields]
        HEADERS[name].append(cls)
        return cls

    return register


# Only the runtime includes the "runtime" header, so a kernel's macros, such as -DTYPE=half, cannot
# collide with its names.


@in_header("runtime")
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
    """A bare address in a core's buffer. Followed by an element type, a `TPosition` and itself."""


@in_header("runtime")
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


@in_header("runtime")
class DynamicWords(ctypes.Array):  # type: ignore[type-arg]
    """The values of the latest message's dynamic arguments, in their order."""

    _type_, _length_ = ctypes.c_int64, 64


@in_header("runtime")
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


@in_header("runtime")
class Granule(ctypes.Structure):
    """A row of the table that bridge/windows.py keeps. It is all zeros where nothing is mapped."""

    window: Int
    """The number of the window that the granule belongs to."""
    bias: Int
    """An address less its offset in GM."""
    start: Unsigned
    """The address of the allocation."""
    bytes: Unsigned


@in_header("runtime")
class Watched(ctypes.Structure):
    """Addresses of the host's memory that a copy on a stream may still be using."""

    start: Unsigned
    end: Unsigned
    written: Bool


@in_header("runtime")
class WatchedList(ctypes.Array):  # type: ignore[type-arg]
    """It ends at the first item that is all zeros."""

    _type_, _length_ = Watched, 64


@in_header("runtime")
class Job(ctypes.Structure):
    """What Python asks of one run of C++ code."""

    server: Annotated[Server, "void*", ctypes.py_object]
    rethrow: Annotated[int, "std::add_pointer_t<void()>", ctypes.c_uint64]
    """Set for a *resident* job, whose C++ code is called from Python at any time and in any thread.

    Its server is a plain function. If that raises, this throws the error as a C++ exception.
    """
    body: Annotated[int, "std::add_pointer_t<int(void*)>", ctypes.c_uint64]
    data: Annotated[bytes, "const char*", ctypes.c_char_p]
    """`body` is called with the address of a copy of these bytes."""
    data_bytes: Unsigned
    interrupt: Int
    """The signal by which the run is asked to stop."""
    on_core: Bool
    core_type: Int
    """`AscendC::AIC` or `AscendC::AIV`."""
    block: Int
    blocks: Int
    gm: Unsigned
    """The address of Python's own view of GM."""
    gm_bytes: Unsigned
    windows: Unsigned
    """The address of the first granule."""
    windows_bytes: Unsigned
    granule_bits: Unsigned
    granules: Annotated[int, "const Granule*", ctypes.c_uint64]
    ub: Unsigned
    """The address at which raw pointers see UB."""
    library: Unsigned
    """The address of the running code's library, with its constants and variables."""
    library_bytes: Unsigned
    tables: Unsigned
    """The address of the library's constant arrays."""
    tables_bytes: Unsigned
    tables_window: Unsigned
    """The address of their copy in GM."""
    host_stack: Unsigned
    """How far down the stack of a program's `main` reaches."""
    reads_host: Bool
    """Whether a kernel may read the host's memory, as in Huawei's CPU mode."""
    tiling_key: Unsigned
    grants: Bool
    """Whether to ask for grants."""


@in_header("runtime")
class Limit(IntEnum):
    """Figures that both sides of a `Grant` and of the `AccessLog` go by."""

    SITES = 4096
    """The most sites that have grants at once."""
    LINE = CACHE_LINE
    POISON_WORD = unwritten.POISON_WORD
    WORKSPACE_CHUNK = unwritten.CHUNK
    UNDO_CHUNK = undo.CHUNK


@in_header("runtime")
class Way(IntEnum):
    """How a site reaches its elements."""

    LOCAL_TENSOR = 0
    GLOBAL_TENSOR = 1
    UB_POINTER = 2
    GM_POINTER = 3


@in_header("runtime")
class Grant(ctypes.Structure):
    """Which accesses a site may make by itself until the block ends. See bridge/grants.py.

    Elements are given by their offset in GM or UB. Each table is indexed as if it began at offset
    0, and is null if it is not needed.
    """

    site: Int
    """The number under which the accesses are logged."""
    start: Int
    end: Int
    memory: Annotated[int, "char*", ctypes.c_int64]
    """The address of offset 0."""
    in_gm: Bool
    vetoes: Annotated[tuple[object, ...], "void*", ctypes.py_object]
    """Objects, each followed by the name of an attribute. Nothing is granted while one is true."""
    shadow: Annotated[int, "uint8_t*", ctypes.c_int64]
    """UB's shadow bytes. A load of an undefined byte is refused, and a store defines its bytes."""
    poison: Bool
    """Whether to refuse a load from a word that holds the poison of unwritten GM."""
    ready: Annotated[int, "const uint8_t*", ctypes.c_int64]
    """For each chunk of a workspace from `workspace` on, whether it has been given its poison."""
    workspace: Int
    contested: Annotated[int, "const uint8_t*", ctypes.c_int64]
    """For each cache line, whether it is refused."""
    kept: Annotated[int, "uint8_t*", ctypes.c_int64]
    """For each chunk of the undo log, whether its old bytes have been logged."""


@in_header("runtime")
class Share(ctypes.Structure):
    """One access, or all that one site has made since Python last had control."""

    site: Int
    offset: Int
    """That of its lowest byte."""
    stamp: Int
    """For stores to GM, the host's clock just before the first. Otherwise 0."""
    accesses: Int
    rows: Int
    """How many of the log's next `Progression`s hold its bytes. One access has none."""


@in_header("runtime")
class Progression(ctypes.Structure):
    """A row of the table of a `Scattered` region."""

    length: Int
    stride: Int
    count: Int


@in_header("runtime")
class Shares(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = Share, Limit.SITES


@in_header("runtime")
class AccessLog(ctypes.Structure):
    """What C++ has accessed by itself. Python takes it in before it looks at the next message."""

    count: Int
    """How many `Shares` are waiting, in the order of their first accesses."""
    progressions: Annotated[int, "Progression*", ctypes.c_int64]
    defined: Bool
    """Whether a store has changed the shadow."""
    folded: Int
    """How many accesses of the block have been folded."""
    patience: Int
    """After this many accesses in a row to no new element, C++ says that it has `stalled`."""
    old_chunks: Annotated[int, "char*", ctypes.c_int64]
    """What the block's stores have overwritten, as rows of `undo.STAMPED`."""
    old_bytes: Int


@in_header("vector_unit")
class VectorLimit(IntEnum):
    UB_BYTES = 256 << 10
    BUFFERS = 256


@in_header("vector_unit")
class LentBuffer(ctypes.Structure):
    """A buffer in UB into which the block has taken a pointer."""

    number: Int
    start: Int
    end: Int


@in_header("vector_unit")
class LentBuffers(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = LentBuffer, int(VectorLimit.BUFFERS)


@in_header("vector_unit")
class VectorUnit(ctypes.Structure):
    """What register-level code keeps from one function to the next. Each block starts afresh."""

    lent_count: Int
    measured: Int
    """For how many of `lent` Python has filled in the bounds."""
    ub_bytes: Int
    """0 until Python has set this and the next three."""
    control: Unsigned
    computes: Bool
    shadow: Annotated[int, "uint8_t*", ctypes.c_uint64]
    """That of UB, or null if nothing is checked."""
    origins: Annotated[int, "uint8_t*", ctypes.c_uint64]
    address_register: Int
    """AR, or -1 until it is cleared."""
    squeezed: Int
    """The bytes that a `Squeeze` has left for the next store, or -1."""
    root_frame: Annotated[int, "void*", ctypes.c_uint64]
    scalar_access: Annotated[
        int, "std::add_pointer_t<void(int64_t, size_t, bool)>", ctypes.c_uint64
    ]
    """While a function runs: what takes the accesses of pointers to UB."""
    lent: Annotated[LentBuffers, "LentBuffers", LentBuffers]


@in_header("vector_unit")
class ReturnAddresses(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = ctypes.c_int64, 48


@in_header("vector_unit")
class CallSite(ctypes.Structure):
    depth: Int
    calls: Annotated[ReturnAddresses, "ReturnAddresses", ReturnAddresses]


@in_header("vector_unit")
class Flaw(IntEnum):
    """What can be wrong in a vector function. bridge/vector_functions.py has the words for each."""

    BLANK = 0
    UNWRITTEN = 1
    LOAD_OUTSIDE = 2
    OUTSIDE_UB = 3
    MISALIGNED = 4
    LOAD_AFTER_STORE = 5
    STORE_AFTER_STORE = 6
    STORE_AFTER_LOAD = 7
    SCALAR_RACE = 8
    SCALAR_UNWRITTEN = 9
    BLIND_SCATTER = 10
    UNPRIMED = 11
    UNFLUSHED = 12
    UNCLEARED = 13
    UNSQUEEZED = 14
    SPILL = 15
    OVERWRITTEN = 16
    LOAD_LONG_AFTER_STORE = 17
    BLIND_COUNT = 18
    SCALAR_AFTER_LOAD = 19


@in_header("bridge")
class NumberKind(IntEnum):
    SIGNED = 0
    UNSIGNED = 1
    FLOAT = 2


NUMBER_FORMATS = {NumberKind.SIGNED: "q", NumberKind.UNSIGNED: "Q", NumberKind.FLOAT: "d"}
"""How `struct` reads a word of each kind."""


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


@in_header("marks")
class TypeName(ctypes.Array):  # type: ignore[type-arg]
    _type_, _length_ = ctypes.c_char, 96


@in_header("marks")
class Declaration(ctypes.Structure):
    """What a kernel says of its type, as it lies in the compiled library."""

    key: Unsigned
    """The tiling key that it is for, or `ANY_KEY`."""
    name: Annotated[bytes, "TypeName", TypeName]
    """Such as KERNEL_TYPE_AIV_ONLY. Empty for a qualifier, which gives the next two instead."""
    cubes: Int
    vectors: Int


ANY_KEY = (1 << 64) - 1


@in_header("cpu_debug")
class KernelMode(IntEnum):
    """The kernel types of Huawei's CPU mode."""

    MIX_MODE = 0
    AIC_MODE = 1
    AIV_MODE = 2
    MIX_AIC_1_1 = 3


@in_header("acl")
class Copy(NamedTuple):
    """Rows of bytes that a program's host code copies or fills."""

    to: Unsigned
    to_pitch: Unsigned
    source: Unsigned
    """An address, or the byte to fill with."""
    source_pitch: Unsigned
    bytes: Unsigned
    rows: Unsigned
    fills: Bool
    on_stream: Bool
    stream: Unsigned


@in_header("entry")
class Launch(NamedTuple):
    """A kernel launch by a program's host code."""

    callee: Annotated[str, "Name"]
    kernel: Unsigned
    """The address of the function that is launched, or 0 if only `body` leads to it."""
    blocks: Int
    stream: Unsigned
    stack: Unsigned
    """An address below all that `main` has on its stack."""
    mode: Int
    """A `KernelMode`, or -1 if the program has set none."""
    cpu_debug: Bool
    tiling_key: Unsigned
    body: Unsigned
    """The address of a function that takes the closure, which holds the kernel's arguments."""
    closure: Unsigned
    closure_bytes: Unsigned
    addresses: Unsigned
    """The address of a word for each argument: its value if it is a pointer, and otherwise 0."""
    arguments: Unsigned
