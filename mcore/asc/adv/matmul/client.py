"""The Matmul object, which turns a kernel's calls into requests."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from operator import index as as_index
from typing import Any, NamedTuple, TypeGuard

from mcore.asc.adv.matmul.batches import Batch
from mcore.asc.adv.matmul.blocks import Blocks
from mcore.asc.adv.matmul.engine import Engine, order
from mcore.asc.adv.matmul.link import connect, serve, whole_blocks
from mcore.asc.adv.matmul.requests import Place, Product, Request
from mcore.asc.adv.matmul.result_queue import Result, ResultQueue
from mcore.asc.adv.matmul.rules import check_batch, check_unwaited, report_finished
from mcore.asc.adv.matmul.settings import Settings
from mcore.asc.adv.tilers.cube_tiling import TCubeTiling
from mcore.asc.frontend.kernel import Return
from mcore.asc.tpipe.pipe import TPipe
from mcore.asc.tpipe.workspace import set_sys_workspace
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.core.spins import REGISTERING, Stuck
from mcore.findings import Fault
from mcore.grid import AIC
from mcore.isa.sync.cross_core import cross_core_set_flag, cross_core_wait_flag
from mcore.numerics.fractals import padded
from mcore.operands.enums import HardEvent, PipeID
from mcore.operands.matmul_enums import CubeFormat, LayoutMode, MatmulPolicy
from mcore.operands.scalars import typed
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor, Tensor

__all__ = ["Matmul", "register_matmul"]

_READY = 9
"""In dual-master mode, the cross-core flag by which the vector cores let a product start."""
_registered: BlockLocal[list["Matmul"]] = BlockLocal(list)


class MatrixOffset(NamedTuple):
    offset: int
    row: int
    col: int
    height: int
    width: int


def _in_ub(tensor: Tensor | None) -> TypeGuard[LocalTensor]:
    return isinstance(tensor, LocalTensor) and tensor.memory == "UB"


def register_matmul(
    pipe: TPipe, workspace: GlobalAddress, matmul: "Matmul", tiling: TCubeTiling | None = None
) -> None:
    """Connect a Matmul to the cube core. `workspace` has at least 16 MiB.

    In a mixed kernel the cube core stays in this call, serving its vector cores, and never runs the
    statements after it. With `matmul_cube_only` or `enable_mix_dual_master` it runs them, and does
    its own multiplying.
    """
    core = running.core
    if core.options.rehearsal:
        raise Stuck(REGISTERING)
    set_sys_workspace(workspace)
    _registered.get().append(matmul)
    alone = core.grid.cubes and (core.options.cube_only or not core.options.mixed)
    if not alone and matmul.attach(workspace, len(_registered.get()) - 1):
        serve()
        raise Return
    matmul.registered = True
    matmul.init(tiling)


class Matmul(Settings):
    """C = A x B + bias, for one core's share of the matrices."""

    _current: tuple[Product, int] | None = None
    """The block that `iterate` has reached."""
    _ahead = False
    """Whether the cube core runs ahead of that."""
    _done_flag: int | None = None
    """In dual-master mode, the cross-core flag by which the cube core ends a product."""
    _queue: ResultQueue | None = None
    """On a vector core that has a link."""

    def attach(self, workspace: GlobalAddress, number: int) -> bool:
        """Join the cores of a mixed kernel. Returns whether this one has only to serve."""
        core = running.core
        if not core.options.mixed:
            other = "vector cores" if core.kind == AIC else "a cube core"
            fix = "make the kernel type MIX_AIC_1_2, or in C++ define ASCENDC_CUBE_ONLY"
            raise Fault("parameter", f"Matmul needs {other}, and the launch has none", help=fix)
        self.registered = True
        if self._config.enable_mix_dual_master:
            self._done_flag = number
        elif core.kind != AIC:
            self.link = connect(workspace)
            queue = self._queue = ResultQueue(self.link)
            self.link.pending.append(lambda: bool(self._awaited or queue.tickets))
        return not self.link and self._done_flag is None

    @cached_property
    def _awaited(self) -> deque[int]:
        """The numbers of the messages whose ends the cube core is to announce."""
        return deque()

    def _target(self, tensor: Tensor) -> Place:
        """Where the cube core writes what is meant for `tensor`."""
        if isinstance(tensor, GlobalTensor):
            return tensor.get_phy_addr()
        if isinstance(tensor, LocalTensor) and tensor.memory == "L1":
            return tensor
        if not (self.link and _in_ub(tensor)):
            raise Fault("unsupported", f"results in {tensor.memory} are not emulated on this core")
        return self.link.area((self, "c"), whole_blocks(tensor) * tensor.dtype.size, tensor.dtype)

    def _send(self, *requests: Request) -> int:
        if self.link:
            return self.link.send(requests, self._joint)
        for request in requests:
            Engine.get().run(request)
        return 0

    @property
    def _joint(self) -> bool:
        """Whether the vector cores share both factors, so that one product serves them both."""
        shared = self._types["a"].ib_share and self._types["b"].ib_share
        return bool(self.link and shared and self._policy != MatmulPolicy.SPLIT_M)

    def _finish(
        self, ticket: int, tensor: Tensor | None, source: Place, sync: bool, awaited: Any = False
    ) -> None:
        """Wait for what was sent, and bring it to `tensor` if that is in UB."""
        if not self.link:
            return
        if sync or awaited or _in_ub(tensor):
            self._awaited.append(ticket)
        if sync or _in_ub(tensor):
            self.wait_iterate_all()
        if _in_ub(tensor) and isinstance(source, GlobalAddress):
            self.link.fetch(tensor, source, whole_blocks(tensor))
            order(HardEvent.MTE2_V)

    def wait_iterate_all(self) -> None:
        """Wait for this object's oldest product that was started with `wait_iterate_all=True`."""
        if self._done_flag is not None and self._passive:
            cross_core_wait_flag(self._done_flag)
        elif self.link:
            if not self._awaited:
                raise Fault(
                    "deadlock",
                    "Matmul is waited for, but no product is to announce its end",
                    help="start one with sync false, and wait_iterate_all or wait_iterate_batch",
                )
            self.link.wait(self._awaited.popleft())

    wait_iterate_batch = wait_iterate_all

    def end(self) -> None:
        """Give up a block that was computed and not fetched, and the event ids that are held."""
        if self._current and self.link and not self._ahead:
            self._send(Request(self._current[0], range(0), None, None))
        elif not self.link:
            Engine.rest()
        self._next_block, self._current = 0, None

    def iterate_all(
        self,
        tensor: Tensor,
        en_atomic: int = 0,
        sync: bool = True,
        en_sequential_write: bool | None = None,
        wait_iterate_all: bool | None = None,
        fake_msg: bool | None = None,
    ) -> None:
        """Compute the core's whole share. `en_atomic` 1, 2 or 3 adds, or keeps the max or min.

        On a vector core `en_sequential_write` stores the blocks one after another, and `fake_msg`
        computes nothing: it stands for the call that a core with a shared matrix has no need of.
        """
        if self._config.is_partial_output:
            raise Fault("parameter", "iterate_all cannot give partial outputs", help="use iterate")
        if self._done_flag is None:
            if self._passive:
                return
            self._check_start("iterate_all", tensor, sync)
            if fake_msg and self.link:
                self._unsent.operands.clear()
                self._finish(0, None, self._target(tensor), sync, wait_iterate_all)
            else:
                self._compute_share(tensor, en_atomic, sync, en_sequential_write, wait_iterate_all)
        elif self._passive:
            cross_core_set_flag(_READY, 2, PipeID.PIPE_MTE3)
            if sync:
                self.wait_iterate_all()
        else:
            cross_core_wait_flag(_READY)
            self._compute_share(tensor, en_atomic, sync, False, False)
            if sync or wait_iterate_all:
                cross_core_set_flag(self._done_flag, 2, PipeID.PIPE_FIX)
            self.end()

    def _check_start(self, call: str, tensor: Tensor, sync: bool) -> None:
        self._check_served(call)
        if self.link and not sync and _in_ub(tensor):
            check_unwaited(call, "never brings C to UB", "make sync true, or put C in GM")

    def _compute_share(
        self, tensor: Tensor, atomic: int, sync: bool, in_sequence: Any, awaited: Any
    ) -> None:
        if self._finished:
            report_finished("iterate_all")
        product, self._finished = self._product(), True
        walk = product.walk
        if isinstance(tensor, LocalTensor) and tensor.memory == "L0C":
            for number in range(walk.blocks):
                self._send(self._block_in_l0c(product, number, False, tensor))
                tensor = tensor[padded(walk.block(number).m) * padded(walk.block(number).n)]
            return
        target = self._target(tensor)
        output = self._output(target, atomic, bool(in_sequence and self.link))
        output = output._replace(stride=walk.base[0] * walk.base[1])
        ticket = self._send(Request(product, range(walk.blocks), False, output))
        self._finish(ticket, tensor, target, sync, awaited)

    def _block_in_l0c(self, product: Product, number: int, accumulate: bool, sums: Any) -> Request:
        """A block that stays in L0C: in the kernel's own tensor, if it gives one."""
        if sums is not None and (self.link or sums.memory != "L0C"):
            raise Fault("parameter", "local_c_matrix must be in L0C, and on the cube core")
        flagged = sums is not None and self._config.en_unit_flag
        return Request(product, range(number, number + 1), accumulate, None, sums, flagged)

    def iterate(
        self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: Any = None
    ) -> Blocks:
        """A loop over the base blocks of the share, each of which `get_tensor_c` can then fetch.

        `en_partial_sum` adds to the sums that the last step left. With `sync` false and a
        workspace, the cube core runs ahead and stores the blocks there. On a cube core the sums
        may go to the kernel's own `local_c_matrix` in L0C.
        """
        return Blocks(lambda: self.step(en_partial_sum, sync, local_c_matrix))

    def step(self, en_partial_sum: bool, sync: bool, local_c_matrix: Any = None) -> bool:
        """One turn of `iterate`. Returns False once there are no more blocks."""
        if self._joint or self._done_flag is not None:
            mode = "A and B both shared" if self._joint else "enable_mix_dual_master"
            raise Fault("parameter", f"a Matmul with {mode} cannot iterate", help="use iterate_all")
        number = self._next_block
        if self._finished and not self._passive:
            report_finished("iterate")
            return False
        if number >= self._walk().blocks:
            self._next_block, self._finished = 0, True
            return False
        self._next_block += 1
        if self._passive:
            return True
        if not number:
            self._check_served("iterate")
            if self.link and not sync and self._workspace is None:
                check_unwaited("iterate", "has nowhere to store C", "call set_workspace first")
        if en_partial_sum:
            self.disable_bias()
        product = self._product()
        self._current = product, number
        self._ahead = not sync and self._workspace is not None and self.link is not None
        if not self._ahead:
            self._send(self._block_in_l0c(product, number, bool(en_partial_sum), local_c_matrix))
        elif not number:
            self._run_ahead(product)
        return True

    def _run_ahead(self, product: Product) -> None:
        assert self._queue
        start, size = self._results(), product.walk.base[0] * product.walk.base[1]
        self._queue.clear()
        for number in range(product.walk.blocks):
            output = self._output(start + number * size, 0, dense=True)
            request = Request(product, range(number, number + 1), False, output)
            self._queue.results.append(Result([request], start + number * size, size))
        self._queue.send()

    def _results(self) -> GlobalAddress:
        if self._workspace is None:
            raise Fault("parameter", "the results have nowhere to wait", help="call set_workspace")
        return self._workspace

    @property
    def waiting_size(self) -> int:
        """The elements of the oldest result that waits in the workspace, or 0."""
        return self._queue.results[0].size if self._queue and self._queue.results else 0

    def _take(self, tensor: Any) -> GlobalTensor:
        """The oldest result that waits in the workspace, which is also copied to a tensor in UB."""
        if not (self._queue and self.waiting_size) or isinstance(tensor, GlobalTensor):
            message = "no result waits in the workspace, or it is asked for in GM"
            raise Fault("parameter", message, help="use set_workspace, and sync=False throughout")
        return self._queue.take(tensor)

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
        if self._passive:
            return None
        self._check_served("get_tensor_c")
        if self.waiting_size or tensor is None:
            result = self._take(tensor)
            self.wait_get_tensor_c()
            return result
        if self._current is None:
            raise Fault("parameter", "get_tensor_c finds no result", help="call iterate first")
        (product, number), target = self._current, self._target(tensor)
        output = self._output(target, en_atomic, bool(en_sequential_write))
        self._current = None
        ticket = self._send(Request(product, range(number, number + 1), None, output))
        self._finish(ticket, optional_tensor or tensor, target, sync)
        return None

    def get_offset_c(self) -> MatrixOffset:
        """Where the present block lies in the core's share of C."""
        if self._current is None:
            raise Fault("parameter", "get_offset_c finds no block", help="call iterate first")
        row, column, m, n, _ = self._current[0].walk.block(self._current[1])
        return MatrixOffset(*map(typed, (row * self._kc + column, row, column, m, n)))

    def _batch(self, batch_a: int, batch_b: int, dense: bool, *strides: int) -> Batch:
        layouts = [self._types[role].layout for role in "abc"]
        by_columns = any(each.format == CubeFormat.COLUMN_MAJOR for each in self._types.values())
        if by_columns or self._policy == MatmulPolicy.WITH_SCALE:
            raise Fault("unsupported", "a batch with scales or by columns is not emulated")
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
        if self._passive:
            return
        if not self.link and (not batch_a or isinstance(batch_a, bool)):
            en_partial_sum, en_atomic = en_partial_sum or bool(batch_a), en_atomic or batch_b
            batch_a, batch_b = self._batch_sizes if any(self._batch_sizes) else self._tiled_batch()
        if en_partial_sum:
            raise Fault("unsupported", "iterate_batch with en_partial_sum is not emulated")
        strides, target = (matrix_stride_a, matrix_stride_b, matrix_stride_c), self._target(tensor)
        batch = self._batch(batch_a, batch_b, en_sequential_write, *strides)
        self._check_start("iterate_batch", tensor, sync)
        check_batch(self._config, product := self._product(), batch.sizes)
        requests = batch.requests(product, self._output(target, en_atomic, False))
        self._finish(self._send(*requests), tensor, target, sync, wait_iterate_batch)

    def _tiled_batch(self) -> Sequence[int]:
        tiling = self._ready()
        sizes = tiling.a_layout_info_b, tiling.b_layout_info_b
        normal = self._types["a"].layout == LayoutMode.NORMAL and min(sizes) > 0
        return sizes if normal else [tiling.batch_num] * 2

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
        en_partial_sum: bool = False,
        en_atomic: int = 0,
    ) -> None:
        """Do `batch_loop` batches, one after another, into the workspace."""
        if en_partial_sum:
            raise Fault("unsupported", "iterate_n_batch with en_partial_sum is not emulated")
        strides = matrix_stride_a, matrix_stride_b, matrix_stride_c
        batch = self._batch(batch_a, batch_b, en_sequential_write, *strides)
        product, output = self._product(), self._output(self._results(), en_atomic, False)
        self._check_served("iterate_n_batch")
        check_batch(self._config, product, batch.sizes)
        batches = [batch.requests(product, output, loop) for loop in range(batch_loop)]
        if not (queue := self._queue):
            self._send(*chain(*batches))
            return
        queue.clear()
        for requests in batches:
            first: Any = requests[0].output
            size = len(requests) * product.walk.shape[0] * product.walk.shape[1]
            queue.results.append(Result(requests, first.c.start, size))
        queue.send(batch_loop, self._joint)
        if batch_loop and (sync or wait_iterate_batch):
            self._finish(queue.tickets[-1], None, self._results(), sync, wait_iterate_batch)
            queue.clear()

    def get_batch_tensor_c(self, *args: Any, **kwargs: Any) -> GlobalTensor | None:
        """The next batch of `iterate_n_batch`, in the workspace or copied to a tensor in UB.

        After the tensor, if any, come `batch_a`, `batch_b`, `en_sequential_write` and `sync=False`.
        """
        tensor = kwargs.get("tensor", args[0] if args else None)
        result = self._take(tensor if isinstance(tensor, Tensor) else None)
        self.wait_get_tensor_c()
        return result
