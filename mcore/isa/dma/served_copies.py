"""A vector core's copies to L1 that its cube core carries out for it.

A vector core has no path from GM to L1, and on the 910B none from UB either. The library sends such
a copy to the cube core as a Matmul's message, and data from UB goes through the workspace.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any, Protocol

from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.dispatch.operation import Planned
from mcore.findings import Fault
from mcore.grid import AIC, AIV
from mcore.operands.tensors import Tensor


class CubeServer(Protocol):
    def load_l1(self, dst: Any, src: Any, params: Any, store_params: Any) -> None:
        """Have the cube core run `data_copy(dst, src, params)`.

        A source in UB is first stored, by `data_copy_pad` if there are `store_params`.
        """


cube_server: BlockLocal[CubeServer | None] = BlockLocal(lambda: None)
"""On a vector core, for as long as a Matmul is registered."""


def is_served(dst: Tensor, src: Tensor) -> bool:
    """Whether this core leaves a `data_copy` to its cube core."""
    core = running.core
    if dst.memory != "L1":
        return False
    if src.memory == "UB":
        return not core.arch.shared_buffers
    return src.memory == "GM" and core.kind == AIV and core.options.mixed


def served_copy(params: Any, store_params: Any = None) -> Planned:
    """The plan of such a copy. With no Matmul, a copy from GM is skipped like all cube work."""
    if running.core.kind == AIC and running.core.options.mixed:
        return None
    params, store_params = copy(params), copy(store_params)

    def ask(args: Sequence[Any]) -> None:
        tensors = {arg.memory: arg for arg in args if isinstance(arg, Tensor)}
        if server := cube_server.get():
            server.load_l1(tensors["L1"], tensors.get("UB") or tensors["GM"], params, store_params)
        elif "UB" in tensors:
            raise Fault(
                "parameter",
                "this copy from UB to L1 needs a Matmul, whose cube core carries it out",
                help="call register_matmul first, in a mixed kernel",
            )

    return ask
