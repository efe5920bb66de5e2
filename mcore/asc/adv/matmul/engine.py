"""The cube core's half of a Matmul: GM to L1 to L0, `mmad`, and out through the fixpipe."""

from mcore.asc.adv.matmul.requests import Constant, Matrix, Output, Product, Request, Source
from mcore.asc.routines.data_movement import data_copy
from mcore.asc.tpipe.pipe import Allocator, get_tpipe_ptr
from mcore.asc.tpipe.queues import TBuf, TQue
from mcore.chip import BLOCK, KIB
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.dispatch.operation import OPERATIONS, Planned, instruction
from mcore.findings import Fault
from mcore.isa.cube.fill import InitConstValueParams, fill
from mcore.isa.cube.fixpipe import fixpipe
from mcore.isa.cube.fixpipe_params import CFG_NZ, CFG_ROW_MAJOR, FixpipeParamsV220, QuantModes
from mcore.isa.cube.load_2d import load_matrix
from mcore.isa.cube.mmad import ACCUMULATORS, MmadParams, chained, mmad
from mcore.isa.dma.data_copy import DataCopyParams
from mcore.isa.dma.nd2nz import Nd2NzParams, copy_nd_to_nz
from mcore.isa.sync.flags import pipe_barrier, set_flag, wait_flag
from mcore.numerics.formats import DataType, uint32, uint64
from mcore.numerics.fractals import SIDE, padded
from mcore.operands.enums import HardEvent, PipeID, TPosition
from mcore.operands.spans import memory_of
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor

_L1_TILE_BYTES = 64 * KIB


def tensor_at(address: Source, offset: int = 0) -> GlobalTensor:
    assert isinstance(address, GlobalAddress)
    tensor = GlobalTensor()
    tensor.set_global_buffer(address + offset)
    return tensor


def order(event: HardEvent) -> None:
    """Make the event's second pipe wait for its first, as the library does."""
    id = get_tpipe_ptr().fetch_event_id(event)
    set_flag(event, id)
    wait_flag(event, id)


def _staged_rows(rows: int) -> int:
    """The rows in each column of blocks in L1. A single row, such as a bias, stays dense."""
    return padded(rows, BLOCK) if rows > 1 else 1


def _nz_offset(matrix: Matrix, row: int, column: int, width: int) -> int:
    """Where an element is, in fractals of `width` columns. It must be the first of its row."""
    if column % width:
        raise Fault(
            "parameter",
            f"a base block starts at column {column} of an NZ matrix, inside a fractal of {width}",
            help=f"make base_m or base_n a multiple of {width}",
        )
    return column * matrix.pitch + row * width


@instruction
def matmul_load(
    dst: LocalTensor, src: GlobalTensor, rows: int, columns: int, pitch: int
) -> Planned:
    """ND to NZ with any pitch, which the library achieves by a loop where it must."""
    params = Nd2NzParams(1, rows, columns, 0, pitch, _staged_rows(rows), 1)
    return copy_nd_to_nz(dst, src, params)


@matmul_load.overload
def to_l0(
    dst: LocalTensor, src: LocalTensor, rows: int, k: int, pitch: int, k_down: bool
) -> Planned:
    """An NZ tile of L1 as an operand of `mmad`, which the library does by one 3D load."""
    return [*load_matrix(dst, src, 0, pitch * BLOCK, rows, k, k_down)]


del OPERATIONS["matmul_load"]  # It is no part of the language.


class _Operand:
    """The path of A or B. The tile in L1 stays there for as long as blocks go on using it."""

    def __init__(self, engine: Allocator, l1: TPosition, l0: TPosition) -> None:
        self._l1, self._l0 = TQue(l1, 1), TQue(l0, 1)
        self.l0_bytes = running.core.chip.capacity(memory_of(l0)) // 2
        engine.init_buffer(self._l1, 2, _L1_TILE_BYTES)
        engine.init_buffer(self._l0, 2, self.l0_bytes)
        self._held: tuple[object, LocalTensor, int] | None = None

    def release(self) -> None:
        if self._held:
            self._l1.free_tensor(self._held[1])
        self._held = None

    def _tile(self, matrix: Matrix, *window: int) -> tuple[LocalTensor, int]:
        """A window of the matrix in L1, and the rows in each column of its blocks."""
        row, column, rows, columns = window
        start, dtype = matrix.start, matrix.start.dtype
        c0 = BLOCK // dtype.size
        nz_offset = _nz_offset(matrix, row, column, c0) if matrix.nz else 0
        if isinstance(start, LocalTensor):
            return start[nz_offset], matrix.pitch
        key = matrix.identity, window
        if not (self._held and self._held[0] == key):
            self.release()
            tile, pitch = self._l1.alloc_tensor(dtype), _staged_rows(rows)
            if isinstance(start, Constant):
                fill(tile, InitConstValueParams(-(-columns // c0), pitch, 0, start.value))
            elif matrix.nz:
                bursts = DataCopyParams(-(-columns // c0), rows, matrix.pitch - rows, pitch - rows)
                data_copy(tile, tensor_at(start, nz_offset), bursts)
            else:
                source = tensor_at(start, row * matrix.pitch + column)
                matmul_load(tile, source, rows, columns, matrix.pitch)
            self._l1.enque(tile)
            self._held = key, self._l1.deque(dtype), pitch
        return self._held[1:]

    def load(
        self, matrix: Matrix, first: int, rows: int, at: int, step: int, k: int
    ) -> LocalTensor:
        """Rows from `first` on, and `step` of the `k` columns from `at` on, in L0."""
        dtype = matrix.start.dtype
        unit = padded(step, BLOCK)
        span = max(_L1_TILE_BYTES // (padded(rows, BLOCK) * dtype.size * unit), 1) * step
        start, inside = at - at % span, at % span
        depth = min(span, k - start)
        if matrix.k_down:
            tile, pitch = self._tile(matrix, start, first, depth, rows)
            source = tile[inside * BLOCK // dtype.size]
        else:
            tile, pitch = self._tile(matrix, first, start, rows, depth)
            source = tile[inside * pitch]
        operand = self._l0.alloc_tensor(dtype)
        matmul_load(operand, source, rows, min(step, k - at), pitch, matrix.k_down)
        self._l0.enque(operand)
        return self._l0.deque(dtype)

    def free(self, operand: LocalTensor) -> None:
        self._l0.free_tensor(operand)


_engine: "BlockLocal[Engine | None]" = BlockLocal(lambda: None)


class Engine(Allocator):
    """What all Matmul objects of a cube core share: some of L1, and all of L0 and BT."""

    def __init__(self) -> None:
        super().__init__()
        chip, pipe = running.core.chip, get_tpipe_ptr()
        self._a = _Operand(self, TPosition.A1, TPosition.A2)
        self._b = _Operand(self, TPosition.B1, TPosition.B2)
        self._bias_l1, self._bias_bt = TQue(TPosition.C1, 1), TQue(TPosition.C2, 1)
        self.init_buffer(self._bias_l1, 1, chip.bt_bytes)
        self.init_buffer(self._bias_bt, 1, chip.bt_bytes)
        self._scales, self._results = TBuf(TPosition.C1), TQue(TPosition.CO1, 1)
        self.init_buffer(self._scales, chip.l0c_bytes // (4 * SIDE) * uint64.size)
        self._sums: LocalTensor | None = None
        self._last: object = None
        self._summed: object = None
        pipe.pools.append(self)

    @staticmethod
    def get() -> "Engine":
        engine = _engine.get() or Engine()
        _engine.set(engine)
        return engine

    def reserve(self, position: TPosition, size: int, buffers: int = 0) -> int:
        return get_tpipe_ptr().reserve(position, size) if memory_of(position) == "L1" else 0

    def reset(self) -> None:
        self._a.release()
        self._b.release()
        self._drop_sums()
        _engine.set(None)
        super().reset()

    def _drop_sums(self) -> None:
        if self._sums:
            self._results.free_tensor(self._sums)
        self._sums = self._summed = None

    def run(self, request: Request, client: int = 0) -> None:
        product, core = request.product, running.core
        registers = core.registers
        if request.accumulate is not None:
            if not request.blocks.start or self._last != (client, request.blocks.start):
                self._a.release()
                self._b.release()
            self._last = client, request.blocks.stop
        hf32 = {"hf32": product.hf32 is not None, "hf32_ties_to_zero": bool(product.hf32)}
        operands = product.a.identity, product.b.identity
        for number in request.blocks:
            if request.accumulate is not None:
                core.registers = registers.set(**hf32)
                self._multiply(product, product.block(number), request.accumulate)
                self._summed = operands, number
            if output := request.output:
                if self._summed != (operands, number):
                    message = "another Matmul has overwritten the result in L0C"
                    raise Fault("parameter", message, help="call get_tensor_c before using it")
                core.registers = registers
                if output.atomic:
                    dtype = output.c.start.dtype
                    core.registers = registers.set(atomic=output.atomic, atomic_type=dtype)
                self._store(output, product.block(number))
        core.registers = registers

    def _multiply(self, product: Product, block: tuple[int, ...], accumulate: bool) -> None:
        (row, column, m, n), k, dtype = block, product.shape[2], product.a.start.dtype
        if not accumulate:
            self._drop_sums()
            self._sums = self._new_sums(product, ACCUMULATORS[dtype])
        if self._sums is None:
            raise Fault("parameter", "en_partial_sum finds no earlier sums in L0C to add to")
        unit = max(SIDE, BLOCK // dtype.size)
        room = min(self._a.l0_bytes // padded(m), self._b.l0_bytes // padded(n)) // dtype.size
        step = min(padded(product.base[2], unit), room - room % unit)
        if not step:
            raise Fault("unsupported", f"a base block of {m} by {n} is too long to be emulated")
        for at in range(0, k, step):
            a = self._a.load(product.a, row, m, at, step, k)
            b = self._b.load(product.b, column, n, at, step, k)
            # With a single row, mmad would read A as a vector.
            params = MmadParams(max(m, 2), n, min(step, k - at), cmatrix_init_val=False)
            if at or accumulate:
                mmad(self._sums, a, b, params)
            elif product.bias:
                bias = self._load_bias(tensor_at(product.bias, column), n, self._sums.dtype)
                mmad(self._sums, a, b, bias, params)
                self._bias_bt.free_tensor(bias)
            else:
                params.cmatrix_init_val = True
                mmad(self._sums, a, b, params)
            if not chained(m, n):
                pipe_barrier(PipeID.PIPE_M)
            self._a.free(a)
            self._b.free(b)

    def _new_sums(self, product: Product, dtype: DataType) -> LocalTensor:
        capacity, queue = running.core.chip.l0c_bytes, self._results
        count = 2 if padded(product.base[0]) * padded(product.base[1]) * 8 <= capacity else 1
        if len(queue.buffers) != count:
            self.init_buffer(queue, count, capacity // count)
        return queue.alloc_tensor(dtype)

    def _load_bias(self, source: GlobalTensor, n: int, dtype: DataType) -> LocalTensor:
        row = self._bias_l1.alloc_tensor(source.dtype)
        matmul_load(row, source, 1, n, n)
        self._bias_l1.enque(row)
        row, table = self._bias_l1.deque(source.dtype), self._bias_bt.alloc_tensor(dtype)
        data_copy(table, row, padded(n, 2 * BLOCK // source.dtype.size))
        self._bias_l1.free_tensor(row)
        self._bias_bt.enque(table)
        return self._bias_bt.deque(dtype)

    def _store(self, output: Output, block: tuple[int, ...]) -> None:
        (row, column, m, n), c, scales = block, output.c, output.scales
        assert self._sums is not None
        self._results.enque(self._sums)
        sums, dtype = self._results.deque(self._sums.dtype), c.start.dtype
        params = FixpipeParamsV220(n, m, padded(m), c.pitch or n, _mode(sums.dtype, dtype, scales))
        offset = row * c.pitch + column
        if c.nz:
            width = max(SIDE, BLOCK // dtype.size)
            params.n_size = padded(n)
            params.dst_stride = (c.pitch or m) * width * dtype.size // BLOCK
            offset = _nz_offset(c, row, column, width) if c.pitch else 0
        target = tensor_at(c.start, offset if c.pitch else 0)
        layout = CFG_NZ if c.nz else CFG_ROW_MAJOR
        if isinstance(scales, GlobalAddress):
            order(HardEvent.FIX_MTE2)
            words = tensor_at(scales, column).reinterpret_cast(uint32)
            matmul_load(self._scales.get(uint32), words, 1, 2 * n, 2 * n)
            order(HardEvent.MTE2_FIX)
            fixpipe(target, sums, self._scales.get(uint64), params, layout)
        else:
            params.deq_scalar = scales or 0
            fixpipe(target, sums, params, layout)
        self._drop_sums()


_MODES = {
    ("float32", "float16"): "F322F16",
    ("float32", "bfloat16"): "F322BF16",
    ("float32", "int8"): "QF322B8_PRE",
    ("float32", "uint8"): "QF322B8_PRE",
    ("int32", "float16"): "DEQF16",
    ("int32", "bfloat16"): "QS322BF16_PRE",
    ("int32", "int8"): "REQ8",
    ("int32", "uint8"): "REQ8",
}


def _mode(sums: DataType, result: DataType, scales: object) -> QuantModes:
    if result is not sums and (sums.name, result.name) not in _MODES:
        others = ", ".join(to for source, to in _MODES if source == sums.name)
        fix = f"make c one of {sums}, {others}"
        raise Fault("parameter", f"Matmul cannot store {sums} sums as {result}", help=fix)
    mode = QuantModes[_MODES.get((sums.name, result.name), "NoQuant")]
    if mode < QuantModes.DEQF16:
        if scales is None:
            return mode
        kind = "unsupported" if running.core.arch.fixpipe_v2 else "parameter"
        raise Fault(kind, f"Matmul does not scale {sums} sums on their way to {result}")
    if scales is None:
        fix = "call set_quant_scalar or set_quant_vector"
        raise Fault("parameter", f"{sums} sums need a scale to become {result}", help=fix)
    return QuantModes[f"V{mode.name}"] if isinstance(scales, GlobalAddress) else mode
