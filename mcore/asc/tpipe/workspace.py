"""GM that belongs to the libraries: the system workspace and communication contexts."""

from operator import index as as_index

from mcore.chip import MIB
from mcore.core.block_local import BlockLocal
from mcore.core.memory import Argument
from mcore.numerics.formats import uint8
from mcore.operands.fields import U32, Template, within
from mcore.operands.tensors import GlobalAddress

__all__ = [
    "get_hccl_context",
    "get_sys_workspace",
    "get_user_workspace",
    "set_hccl_context",
    "set_sys_workspace",
]

SYSTEM_BYTES = 16 * MIB
_LAID_OUT = "lay_out_workspace"

_addresses = BlockLocal(dict[tuple[str, int], GlobalAddress])
"""By the name of the function that set each, and its index."""


def _recalled(setter: str, index: int = 0) -> GlobalAddress:
    null = GlobalAddress(Argument(f"a null pointer, for want of {setter}", 0, 0), 0, uint8)
    return _addresses.get().get((setter, index), null).reinterpret_cast(uint8)


def set_sys_workspace(workspace: GlobalAddress) -> None:
    """Give the libraries the first 16 MiB of `workspace`."""
    if (_LAID_OUT, 0) not in _addresses.get():
        _addresses.get()["set_sys_workspace", 0] = workspace


def get_sys_workspace() -> GlobalAddress:
    return _recalled("set_sys_workspace")


def lay_out_workspace(system: GlobalAddress, user: GlobalAddress) -> None:
    """Fix both parts, as the code that the toolkit puts before an operator's kernel does."""
    _addresses.get().update({("set_sys_workspace", 0): system, (_LAID_OUT, 0): user})


def move_workspace(workspace: GlobalAddress) -> None:
    """C++'s `SetSysWorkspaceForce`, which overrules the toolkit."""
    if (_LAID_OUT, 0) in _addresses.get():
        lay_out_workspace(workspace, workspace.reinterpret_cast(uint8) + SYSTEM_BYTES)
    set_sys_workspace(workspace)


def get_user_workspace(workspace: GlobalAddress) -> GlobalAddress:
    """The part of the workspace that follows the system's."""
    if (_LAID_OUT, 0) in _addresses.get():
        return _recalled(_LAID_OUT)
    return workspace.reinterpret_cast(uint8) + SYSTEM_BYTES


def set_hccl_context(index: Template[U32], context: GlobalAddress) -> None:
    """Remember the address of communication domain 0 or 1."""
    within("index", index, 0, 1)
    _addresses.get()["set_hccl_context", as_index(index)] = context


def get_hccl_context(index: Template[U32]) -> GlobalAddress:
    within("index", index, 0, 1)
    return _recalled("set_hccl_context", as_index(index))
