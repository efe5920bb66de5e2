"""What a device needs of a kernel, whichever language it is written in."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from mcore.findings import Finding
from mcore.grid import KernelType
from mcore.runtime.gm.arguments import Arguments


class Signature(NamedTuple):
    """A launch's arguments as its kernel sees them, for telling whether it repeats another."""

    constants: Hashable | dict[str, Any]
    """All but the arrays. The values of a dict are compared as they reach the cores."""
    addresses: Sequence[int]
    """Where each array starts."""
    order: Hashable = None
    """How the addresses compare, if the kernel's language can ask that."""


class BoundKernel(NamedTuple):
    """A kernel with its arguments bound and its options settled."""

    kernel: "Kernel"
    arguments: dict[str, Any]
    kernel_type: KernelType = KernelType.AIV_ONLY
    auto_sync: bool = True
    in_order: bool | None = False
    cube_only: bool = False
    explain: Callable[[Finding], Finding] = lambda finding: finding
    """Adds to a finding what only the host knows."""
    placed: Callable[[Arguments], None] | None = None
    """Called on the host once the arrays have their places in GM. It may change the values."""
    with_matmul: KernelType | None = None
    """The kernel's type instead, if a rehearsal shows that it registers a Matmul."""
    signature: Callable[[Arguments], Signature] | None = None
    """Called after `placed`. Without it, the launch is never replayed."""
    lines: Callable[[], frozenset[tuple[str, int]]] = frozenset
    """Gives the file and number of each line of the kernel that calls an instruction."""


class Kernel(Protocol):
    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> BoundKernel:
        """Runs on the host. Raises TypeError or ValueError if the call is not a valid one."""

    def run(self, arguments: dict[str, Any]) -> None:
        """Runs on each core, with every array among the arguments replaced by a `Pointer`."""

    def __depends_on__(self) -> tuple[object, ...]:
        """The objects that decide what `run` does. Workers are forked again when they change."""


class Defined(Protocol):
    """A kernel that workers can be made ready for before its first launch."""

    def prepare(self) -> list[object]:
        """Do on the host what workers should inherit, and return the classes of its arguments."""


defined: WeakKeyDictionary[Defined, None] = WeakKeyDictionary()
"""The kernels that exist, oldest first, so that workers can be ready for those not yet launched."""
