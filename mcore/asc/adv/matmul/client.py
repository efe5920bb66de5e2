"""The Matmul object, which turns a kernel's calls into requests."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from operator import index as as_index
from typing import Any, NamedTuple, NoReturn

from mcore.asc.adv.matmul.batches import Batch
from mcore.asc.adv.matmul.engine import Engine, order
from mcore.asc.adv.matmul.link import MAX_UNANSWERED, connect, serve, whole_blocks
from mcore.asc.adv.matmul.requests import Product, Request
from mcore.asc.adv.matmul.settings import Settings
from mcore.asc.adv.matmul.tiling import TCubeTiling
from mcore.asc.frontend.kernel import Return
from mcore.asc.tpipe.pipe import TPipe
from mcore.asc.tpipe.workspace import set_sys_workspace
from mcore.core.core import running
from mcore.core.spins import REGISTERING, Stuck
from mcore.findings import Fault
from mcore.grid import AIC
from mcore.operands.enums import HardEvent
from mcore.operands.matmul_enums import LayoutMode
from mcore.operands.scalars import typed
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor, Tensor

__all__ = ["Matmul", "register_matmul"]


class MatrixOffset(NamedTuple):
    offset: int
    row: int
    col: int
    height: int
    width: int


def register_matmul(
    pipe: TPipe, workspace: GlobalAddress, matmul: "Matmul", tiling: TCubeTiling | None = None
) -> None:
    """Connect a Matmul to the cube core. `workspace` has at least 16 MiB.

    In a mixed kernel the cube core stays in this call, serving its vector cores, and never runs the
    statements after it. With `matmul_cube_only` it runs them, and does its own multiplying.
    """
    core = running.core
    if core.options.rehearsal:
        raise Stuck(REGISTERING)
    set_sys_workspace(workspace)
    if core.options.mixed and not core.options.cube_only:
        if core.kind == AIC:
            serve()
            raise Return
        matmul.link = connect(workspace)
    elif not core.grid.cubes:
        fix = "leave kernel_type out, or make it MIX_AIC_1_2"
        raise Fault("parameter", "Matmul needs a cube core, and the launch has none", help=fix)
    matmul.registered = True
    if tiling is not None:
        matmul.init(tiling)


class Blocks:
    """What `iterate` returns. Loop over it, or test it to take a single step."""

    with_is_a_loop = True
    """Asked for by a jit function's `with`, as `frontend/rewriting.py` compiles it."""

    def __init__(self, step: Callable[[], bool]) -> None:
        self._step = step

    def __bool__(self) -> bool:
        return self._step()

    def __iter__(self) -> Iterator[Any]:
        return (typed(count) for count, _ in enumerate(iter(self._step, False)))

    def __enter__(self) -> NoReturn:
        raise Fault(
            "unsupported",
            "with ... iterate() is a loop only as one statement of a jit function that has source",
            help="write: for count in matmul.iterate()",
        )

    def __exit__(self, *_: object) -> None:
        pass


class Matmul(Settings):
    """C = A x B + bias, for one core's share of the matrices."""

    _current: tuple[Product, int] | None = None
    """The block that `iterate` has reached."""

    @cached_property
    def _queued(self) -> deque[tuple[Request, GlobalAddress, int]]:
        """The results that are yet to be taken from the workspace, with their places and sizes."""
        return deque()

    @cached_property
    def _tickets(self) -> deque[int]:
        """The numbers of those whose requests have been sent."""
        return deque()

    def _target(self, tensor: Tensor) -> GlobalAddress:
        """Where the cube core writes what is meant for `tensor`."""
        if isinstance(tensor, GlobalTensor):
            return tensor.get_phy_addr()
        if not (isinstance(tensor, LocalTensor) and tensor.memory == "UB" and self.link):
            raise Fault("unsupported", f"results in {tensor.memory} are not emulated on this core")
        return self.link.area((self, "c"), whole_blocks(tensor) * tensor.dtype.size, tensor.dtype)

    def _send(self, request: Request) -> int:
        if self.link:
            return self.link.send(request)
        if running.core.kind == AIC:
            Engine.get().run(request)
        return 0

    def _finish(self, tensor: Tensor | None, source: GlobalAddress, sync: bool) -> None:
        """Wait for what was sent, and bring it to `tensor` if that is in UB."""
        if sync or isinstance(tensor, LocalTensor):
            self.wait_iterate_all()
        if self.link and isinstance(tensor, LocalTensor):
            self.link.fetch(tensor, source, whole_blocks(tensor))
            order(HardEvent.MTE2_V)

    def wait_iterate_all(self) -> None:
        """Wait for what was started with `sync=False`."""
        if self.link:
            self.link.wait(self.link.sent)

    wait_iterate_batch = wait_iterate_all

    def end(self) -> None:
        """Give up a block that was computed and not fetched."""
        if self._current:
            self._send(Request(self._current[0], range(0), None, None))
        self._next, self._current = 0, None

    def iterate_all(
        self,
        tensor: Tensor,
        en_atomic: int = 0,
        sync: bool = True,
        en_sequential_write: bool | None = None,
        wait_iterate_all: bool | None = None,
        fake_msg: bool | None = None,
    ) -> None:
        """Compute the core's whole share. `en_atomic` 1, 2 or 3 adds, or keeps the max or min."""
        product, target = self._product(), self._target(tensor)
        if en_sequential_write and product.blocks > 1:
            raise Fault("unsupported", "en_sequential_write of several blocks is not emulated")
        if not fake_msg:
            output = self._output(target, en_atomic, bool(en_sequential_write))
            self._send(Request(product, range(product.blocks), False, output))
            self._finish(tensor, target, sync)

    def iterate(
        self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: Any = None
    ) -> Blocks:
        """A loop over the base blocks of the share, each of which `get_tensor_c` can then fetch.

        `en_partial_sum` adds to the sums that the last step left. With `sync` false and a
        workspace, the cube core runs ahead and stores the blocks there.
        """
        if local_c_matrix is not None:
            raise Fault("unsupported", "iterate into the kernel's own L0C tensor is not emulated")
        ahead = not sync and self._workspace is not None and self.link is not None
        if ahead and not self._next and not self._queued:
            self._run_ahead()

        def step() -> bool:
            product, number = self._product(), self._next
            if number >= product.blocks:
                self._next = 0
                return False
            self._current, self._next = (product, number), number + 1
            if not ahead:
                self._send(Request(product, range(number, number + 1), bool(en_partial_sum), None))
            return True

        return Blocks(step)

    def _run_ahead(self) -> None:
        product, start = self._product(), self._results()
        size = product.base[0] * product.base[1]
        for number in range(product.blocks):
            output = self._output(start + number * size, 0, dense=True)
            request = Request(product, range(number, number + 1), False, output)
            self._queued.append((request, start + number * size, size))
        self._top_up()

    def _results(self) -> GlobalAddress:
        if self._workspace is None:
            raise Fault("parameter", "the results have nowhere to wait", help="call set_workspace")
        return self._workspace

    def _top_up(self) -> None:
        while len(self._tickets) < min(len(self._queued), MAX_UNANSWERED):
            self._tickets.append(self._send(self._queued[len(self._tickets)][0]))

    def _take(self, tensor: Tensor | None) -> GlobalTensor:
        """The oldest result that waits in the workspace, which is also copied to a tensor in UB."""
        if not (self._queued and self.link) or isinstance(tensor, GlobalTensor):
            message = "no result waits in the workspace, or it is asked for in GM"
            raise Fault("parameter", message, help="use set_workspace, and sync=False throughout")
        _, address, size = self._queued.popleft()
        self.link.wait(self._tickets.popleft())
        self._top_up()
        if isinstance(tensor, LocalTensor):
            self.link.fetch(tensor, address, min(whole_blocks(tensor), size))
        result = GlobalTensor()
        result.set_global_buffer(address, size)
        return result

    def async_get_tensor_c(self, c: LocalTensor) -> None:
        """Start to copy the next block to UB. `wait_get_tensor_c` orders vector work after it."""
        self._take(c)

    def wait_get_tensor_c(self) -> None:
        order(HardEvent.MTE2_V)

    def get_tensor_c(
        self,
        tensor: Tensor | None = None,
        en_atomic: int = 0,
        en_sequential_write: bool = False,
        sync: bool = True,
        optional_tensor: LocalTensor | None = None,
    ) -> GlobalTensor | None:
        """Store the block at its place in C, or with `en_sequential_write` densely at the start.

        A block in UB is ready for vector instructions. With no tensor, the result is the block in
        the workspace.
        """
        if self._queued or tensor is None:
            result = self._take(tensor)
            self.wait_get_tensor_c()
            return result
        if self._current is None:
            raise Fault("parameter", "get_tensor_c finds no result", help="call iterate first")
        (product, number), target = self._current, self._target(tensor)
        output = self._output(target, en_atomic, bool(en_sequential_write))
        self._current = None
        self._send(Request(product, range(number, number + 1), None, output))
        self._finish(optional_tensor or tensor, target, sync)
        return None

    def get_offset_c(self) -> MatrixOffset:
        """Where the present block lies in the core's share of C."""
        if self._current is None:
            raise Fault("parameter", "get_offset_c finds no block", help="call iterate first")
        row, column, m, n = self._current[0].block(self._current[1])
        return MatrixOffset(*map(typed, (row * self._kc + column, row, column, m, n)))

    def _batch(self, batch_a: int, batch_b: int, dense: bool, *strides: int) -> Batch:
        layouts = [self._types[role].layout for role in "abc"]
        if LayoutMode.NONE in layouts[:2]:
            raise Fault("parameter", "a batch needs a layout in the MatmulType of a and of b")
        sizes = as_index(batch_a), as_index(batch_b)
        bias_each = self._config.is_bias_batch
        return Batch(self._ready(), layouts, sizes, [*map(as_index, strides)], dense, bias_each)

    def iterate_batch(
        self,
        tensor: Tensor,
        batch_a: int = 0,
        batch_b: int = 0,
        en_sequential_write: bool = False,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        en_partial_sum: bool | None = None,
        en_atomic: int | None = None,
        sync: bool = True,
        wait_iterate_batch: bool | None = None,
    ) -> None:
        """Multiply `batch_a` matrices by `batch_b`, repeating each of the fewer.

        On a cube core the sizes come from `set_batch_num`, and `en_partial_sum` and `en_atomic`
        may stand in their places.
        """
        if not self.link and (not batch_a or isinstance(batch_a, bool)):
            en_partial_sum, en_atomic = en_partial_sum or bool(batch_a), en_atomic or batch_b
            given = any(self._batch_sizes)
            batch_a, batch_b = self._batch_sizes if given else [int(self._ready().batch_num)] * 2
        if en_partial_sum:
            raise Fault("unsupported", "iterate_batch with en_partial_sum is not emulated")
        strides, target = (matrix_stride_a, matrix_stride_b, matrix_stride_c), self._target(tensor)
        batch = self._batch(batch_a, batch_b, en_sequential_write, *strides)
        for request in batch.requests(self._product(), self._output(target, en_atomic, False)):
            self._send(request)
        self._finish(tensor, target, sync)

    def iterate_n_batch(
        self,
        batch_loop: int,
        batch_a: int,
        batch_b: int,
        en_sequential_write: bool,
        matrix_stride_a: int = 0,
        matrix_stride_b: int = 0,
        matrix_stride_c: int = 0,
        sync: bool = True,
        wait_iterate_batch: bool = False,
    ) -> None:
        """Do `batch_loop` batches, one after another, into the workspace."""
        strides = matrix_stride_a, matrix_stride_b, matrix_stride_c
        batch = self._batch(batch_a, batch_b, en_sequential_write, *strides)
        product, output = self._product(), self._output(self._results(), 0, False)
        self._queued.clear()
        self._tickets.clear()
        for loop in range(batch_loop):
            requests = batch.requests(product, output, loop)
            self._tickets.append(max(map(self._send, requests)))
            first: Any = requests[0].output
            size = len(requests) * product.shape[0] * product.shape[1]
            self._queued.append((requests[0], first.c.start, size))
        if sync:
            self.wait_iterate_all()
            self._queued.clear()
            self._tickets.clear()

    def get_batch_tensor_c(self, *args: Any, **kwargs: Any) -> GlobalTensor | None:
        """The next batch of `iterate_n_batch`, in the workspace or copied to a tensor in UB.

        After the tensor, if any, come `batch_a`, `batch_b`, `en_sequential_write` and `sync=False`.
        """
        tensor = kwargs.get("tensor", args[0] if args else None)
        result = self._take(tensor if isinstance(tensor, Tensor) else None)
        self.wait_get_tensor_c()
        return result
