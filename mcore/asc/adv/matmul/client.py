"""The Matmul object, which keeps a kernel's settings and turns its calls into requests."""

from collections import deque
from collections.abc import Callable, Iterator
from operator import index as as_index
from typing import Any, NamedTuple, NoReturn

from mcore.asc.adv.matmul.batches import Batch
from mcore.asc.adv.matmul.config import MatmulConfig, MatmulType
from mcore.asc.adv.matmul.engine import Engine, Matrix, Output, Product, Request, order, padded
from mcore.asc.adv.matmul.link import MAX_UNANSWERED, Link, connect, serve, whole_blocks
from mcore.asc.adv.matmul.tiling import TCubeTiling
from mcore.asc.enums import HardEvent
from mcore.asc.fields import within
from mcore.asc.kernel import Return
from mcore.asc.matmul_enums import CubeFormat, IterateOrder, LayoutMode
from mcore.asc.pipe import TPipe
from mcore.asc.scalars import typed
from mcore.asc.tensors import GlobalAddress, GlobalTensor, LocalTensor, Tensor
from mcore.asc.workspace import set_sys_workspace
from mcore.core.core import running
from mcore.core.formats import uint64
from mcore.findings import Fault
from mcore.grid import AIC

__all__ = ["Matmul", "register_matmul"]

_ATOMICS = None, "add", "max", "min"
_MAX_PITCH = 65535
_UNSUPPORTED = "is_partial_output", "is_enable_channel_split", "enable_mix_dual_master"
_UNSUPPORTED += "intra_block_part_sum", "batch_out_mode"  # type: ignore[assignment]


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


class Matmul:
    """C = A x B + bias, for one core's share of the matrices."""

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: int = 0,
    ) -> None:
        self._types = {"a": a, "b": b, "c": c, "bias": bias or c}
        self._config = config = matmul_config or MatmulConfig()
        self.a_dtype, self.b_dtype, self.c_dtype = a.dtype, b.dtype, c.dtype
        options = [name for name in _UNSUPPORTED if getattr(config, name)]
        if options or matmul_policy:
            raise Fault("unsupported", f"Matmul with {[*options, 'a policy'][0]} is not emulated")
        self.link: Link | None = None
        self.registered = False
        self._tiling: TCubeTiling | None = None
        self._operands: dict[str, tuple[GlobalAddress | LocalTensor, bool]] = {}
        self._scales: int | GlobalAddress | None = None
        self._hf32: int | None = None
        self._workspace: GlobalAddress | None = None
        self._batch_sizes = 0, 0
        self._next = 0
        self._current: tuple[Product, int] | None = None
        self._queued = deque[tuple[Request, GlobalAddress, int]]()
        self._tickets = deque[int]()

    def init(self, tiling: TCubeTiling, tpipe: TPipe | None = None) -> None:
        config, chip = self._config, running.core.chip
        self._tiling, self.registered = tiling, self.registered or running.core.kind == AIC
        self._shape, self._base = (
            [int(getattr(config, f"{fixed}_{x}") or getattr(tiling, f"{field}_{x}")) for x in "mnk"]
            for fixed, field in (("single_core", "single_core"), ("basic", "base"))
        )
        self.set_org_shape(tiling.m, tiling.n, tiling.k_a, tiling.k_b)
        if min(self._base) < 1:
            fix = "fill in base_m, base_n and base_k, or see that get_tiling returned 0"
            raise Fault("parameter", f"the tiling's base block is {self._base}", help=fix)
        (m, n), k = map(padded, self._base[:2]), self._base[2] * self.a_dtype.size
        for memory, size in ("L0A", m * k), ("L0B", n * k), ("L0C", m * n * 4):
            if size > chip.capacity(memory):
                message = f"a base block of {self._base} needs {size} bytes of {memory}"
                raise Fault("capacity", f"{message}, which has {chip.capacity(memory)}")

    def set_org_shape(
        self, org_m: int, org_n: int, org_ka: int, org_kb: int | None = None, org_kc: int | None = 0
    ) -> None:
        """The sizes of the whole matrices. `org_kc` is the width of C, if that is not `org_n`."""
        sizes = org_m, org_n, org_ka, org_kb or org_ka, org_kc or org_n
        self._m, self._n, self._ka, self._kb, self._kc = map(as_index, sizes)

    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """Change the size of this core's share. -1 leaves a size as it is."""
        self._ready()
        sizes = map(as_index, (tail_m, tail_n, tail_k))
        self._shape = [old if new == -1 else new for old, new in zip(self._shape, sizes)]

    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        self.set_tail(single_m, single_n, single_k)

    def _set(self, role: str, tensor: Tensor, transpose: bool) -> None:
        declared = self._types[role]
        if not isinstance(tensor, Tensor):
            raise Fault("unsupported", "a scalar operand of Matmul is not emulated")
        if tensor.dtype is not declared.dtype:
            raise Fault("parameter", f"{role} is {tensor.dtype}, and declared as {declared.dtype}")
        if transpose and not declared.is_trans:
            raise Fault("parameter", f"{role} is transposed, and its MatmulType lacks is_trans")
        start: GlobalAddress | LocalTensor
        if isinstance(tensor, GlobalTensor):
            start = tensor.get_phy_addr()
        elif isinstance(tensor, LocalTensor) and tensor.memory == "UB" and self.link:
            start = self.link.stage((self, role), tensor)
        elif isinstance(tensor, LocalTensor) and tensor.memory == "L1" and not self.link:
            if declared.format != CubeFormat.NZ or role == "bias":
                raise Fault("unsupported", f"{role} in L1 is emulated only as an NZ matrix")
            start = tensor
        else:
            raise Fault("unsupported", f"{role} in {tensor.memory} is not emulated on this core")
        self._operands[role], self._next = (start, bool(transpose)), 0

    def set_tensor_a(self, tensor: Any = None, transpose: bool = False, scalar: Any = None) -> None:
        """A is m by k, or with `transpose` k by m."""
        self._set("a", tensor, transpose)

    def set_tensor_b(self, tensor: Any = None, transpose: bool = False, scalar: Any = None) -> None:
        """B is k by n, or with `transpose` n by k."""
        self._set("b", tensor, transpose)

    def set_bias(self, tensor: Tensor) -> None:
        """A row of n, added to each row of C if the tiling's `is_bias` is set."""
        if not (self._ready().is_bias and self._config.enable_set_bias):
            fix = "call enable_bias(True) on the tiler"
            running.core.report("parameter", "set_bias needs is_bias in the tiling", help=fix)
        else:
            self._set("bias", tensor, False)

    def disable_bias(self) -> None:
        self._operands.pop("bias", None)

    def set_quant_scalar(self, quant_scalar: int) -> None:
        """One scale word for all of C."""
        self._scales = uint64.convert(as_index(quant_scalar))

    def set_quant_vector(self, quant_vector: GlobalTensor) -> None:
        """A 64-bit scale word for each column of C."""
        self._scales = quant_vector.get_phy_addr().reinterpret_cast(uint64)

    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        self._hf32 = as_index(trans_mode) if enable_hf32 else None

    def set_workspace(self, addr: GlobalTensor | GlobalAddress, size: int | None = None) -> None:
        """Where results wait that are made with `sync=False`, or by `iterate_n_batch`."""
        address = addr.get_phy_addr() if isinstance(addr, GlobalTensor) else addr
        self._workspace = address.reinterpret_cast(self.c_dtype)

    def set_batch_num(self, batch_a: int, batch_b: int) -> None:
        self._batch_sizes = as_index(batch_a), as_index(batch_b)

    def set_self_define_data(self, data_ptr: Any) -> None:
        """Only a callback would read it, and pyasc has no way to give one."""

    def set_user_def_info(self, tiling_ptr: GlobalAddress) -> None:
        """Only a callback would read it, and pyasc has no way to give one."""

    def set_sparse_index(self, index_global: GlobalTensor) -> NoReturn:
        raise Fault("unsupported", "a sparse Matmul is not emulated")

    def _ready(self) -> TCubeTiling:
        if self._tiling is None or not self.registered:
            fix = "call register_matmul with a tiling, or register_matmul and then init"
            raise Fault("parameter", "the Matmul is used before it is set up", help=fix)
        return self._tiling

    def _matrix(self, role: str, start: Any, rows: int, columns: int, k_down: bool) -> Matrix:
        if self._types[role].format == CubeFormat.NZ:
            return Matrix(start, padded(rows), True, k_down)
        unchecked = running.core.chip.arch == 2201 and not self._config.intrinsics_check
        if columns > _MAX_PITCH and role != "c" and unchecked:
            message = f"rows of {columns} elements need intrinsics_check in the MatmulConfig"
            running.core.report("parameter", message)
        return Matrix(start, columns, False, k_down)

    def _product(self) -> Product:
        tiling, operands = self._ready(), self._operands
        if missing := [role for role in "ab" if role not in operands]:
            raise Fault("parameter", f"the Matmul is used before set_tensor_{missing[0]}")
        if min(self._shape) < 1:
            raise Fault("parameter", f"the core's share of the product is {self._shape}")
        (a, a_turned), (b, b_turned) = operands["a"], operands["b"]
        a_shape, b_shape = (self._m, self._ka), (self._kb, self._n)
        bias: Any = operands.get("bias", [None])[0]
        return Product(
            self._matrix("a", a, *(a_shape[::-1] if a_turned else a_shape), a_turned),
            self._matrix("b", b, *(b_shape[::-1] if b_turned else b_shape), not b_turned),
            bias,
            tuple(self._shape),
            tuple(self._base),
            tiling.iterate_order == IterateOrder.ORDER_N,
            self._hf32,
        )

    def _output(self, start: GlobalAddress, atomic: int | None, dense: bool) -> Output:
        within("en_atomic", atomic or 0, 0, len(_ATOMICS) - 1)
        if start.dtype is not self.c_dtype:
            raise Fault("parameter", f"c is {start.dtype}, and declared as {self.c_dtype}")
        c = self._matrix("c", start, self._m, self._kc, False)
        return Output(c._replace(pitch=0) if dense else c, _ATOMICS[atomic or 0], self._scales)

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
            batch_a, batch_b = (
                self._batch_sizes
                if any(self._batch_sizes)
                else ((int(self._ready().batch_num),) * 2)
            )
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
