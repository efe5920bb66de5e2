"""The cube core's half of a Matmul: `mmad` on each block, and out through the fixpipe."""

from typing import Any

from mcore.asc.adv.matmul.operands import Operand, matmul_load, nz_offset, tensor_at
from mcore.asc.adv.matmul.requests import Block, L1Copy, Output, Place, Product, Request
from mcore.asc.routines.data_movement import data_copy
from mcore.asc.tpipe.pipe import Allocator, get_tpipe_ptr
from mcore.asc.tpipe.queues import TBuf, TQue
from mcore.chip import BLOCK
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault
from mcore.isa.cube.fixpipe import fixpipe
from mcore.isa.cube.fixpipe_params import (
    CFG_COLUMN_MAJOR,
    CFG_NZ,
    CFG_ROW_MAJOR,
    FixpipeParamsArch3510,
    FixpipeParamsV220,
    Nz2DnParams,
    QuantModes,
)
from mcore.isa.cube.mmad import MX_STEP, MmadParams, accumulator, chained, mmad, plan_product
from mcore.isa.cube.sparse import mmad_with_sparse
from mcore.isa.sync.flags import pipe_barrier, set_flag, wait_flag
from mcore.numerics.formats import DataType, float32, uint32, uint64
from mcore.numerics.fractals import SIDE, padded
from mcore.operands.enums import HardEvent, PipeID, TPosition
from mcore.operands.spans import memory_of
from mcore.operands.tensors import GlobalAddress, LocalTensor

_MORE_TO_COME, _LAST = 2, 3
"""The unit flags of a block's `mmad`s."""


def order(event: HardEvent) -> None:
    """Make the event's second pipe wait for its first, as the library does."""
    id = get_tpipe_ptr().fetch_event_id(event)
    set_flag(event, id)
    wait_flag(event, id)


@instruction
def matmul_scaled(dst: LocalTensor, a: LocalTensor, b: LocalTensor, params: MmadParams) -> Planned:
    """`mmad_mx` for any k, which the library achieves by filling up its operands with zeros."""
    return plan_product(dst, a, b, params, scaled=True)


_engine: "BlockLocal[Engine | None]" = BlockLocal(lambda: None)


class Engine(Allocator):
    """What all Matmul objects of a cube core share: L0, BT, and the L1 that they come to need."""

    def __init__(self) -> None:
        super().__init__()
        self._a = Operand(self, TPosition.A1, TPosition.A2)
        self._b = Operand(self, TPosition.B1, TPosition.B2)
        self._bias_l1, self._bias_bt = TQue(TPosition.C1, 1), TQue(TPosition.C2, 1)
        self.init_buffer(self._bias_bt, 1, running.core.chip.bt_bytes)
        self._scales, self._results = TBuf(TPosition.C1), TQue(TPosition.CO1, 1)
        self._sums: LocalTensor | None = None
        self._resumes_at: object = None
        """The client and the block for which the tiles in L1 are kept."""
        self._summed: object = None
        """The operands and the number of the block whose sums are in L0C."""
        self._copied: dict[int, object] = {}
        """By address in L1, the source and the parameters of a vector core's last copy to there."""
        get_tpipe_ptr().pools.append(self)

    @staticmethod
    def get() -> "Engine":
        engine = _engine.get() or Engine()
        _engine.set(engine)
        return engine

    @staticmethod
    def rest() -> None:
        """Give back the event ids that idle buffers hold, as the library's `End` does."""
        if engine := _engine.get():
            engine._release()
            for queue in engine.queues:
                queue.free_all_event()

    def reserve(self, position: TPosition, size: int, buffers: int = 0) -> int:
        return get_tpipe_ptr().reserve(position, size) if memory_of(position) == "L1" else 0

    def leave_l1(self, start: int) -> None:
        """Keep out of L1 from `start` on, where a vector core has its TSCM buffers."""
        free = get_tpipe_ptr().free_bytes("L1")
        if start < free[0]:
            raise Fault(
                "unsupported",
                "a TSCM buffer needs L1 that mcore's Matmul has already taken for its tiles",
                help="make all TSCM buffers before the first product",
            )
        free[1] = min(free[1], start)

    def load_l1(self, request: L1Copy) -> None:
        address, source = request.dst.key.address, (request.src.address, request.params.key)
        if self._copied.get(address) == source:
            # Both vector cores may load a buffer that they share. Equal loads need no order.
            pipe_barrier(PipeID.PIPE_MTE2)
        self._copied[address] = source
        data_copy(request.dst, tensor_at(request.src), request.params)
        order(HardEvent.MTE2_MTE1)

    def release_queues(self) -> None:
        self._release()
        self._drop_sums()
        _engine.set(None)
        super().release_queues()

    def _release(self) -> None:
        self._a.release()
        self._b.release()

    def _drop_sums(self) -> None:
        if self._sums:
            self._results.free_tensor(self._sums)
        self._sums = self._summed = None

    def run(self, request: Request, client: int = 0) -> None:
        product, core = request.product, running.core
        registers = core.registers
        if request.accumulate is not None:
            if not request.blocks.start or self._resumes_at != (client, request.blocks.start):
                self._release()
            self._resumes_at = client, request.blocks.stop
        hf32 = {"hf32": product.hf32 is not None, "hf32_ties_to_zero": bool(product.hf32)}
        operands = product.a.identity, product.b.identity
        for number in request.blocks:
            block = product.walk.block(number)
            if product.skips(block):
                continue
            if request.accumulate is not None:
                core.registers = registers.set(**hf32)
                self._multiply(request, block)
                self._summed = operands, number
            if output := request.output:
                if self._summed != (operands, number):
                    message = "another Matmul has overwritten the result in L0C"
                    raise Fault("parameter", message, help="call get_tensor_c before using it")
                core.registers = registers
                if output.atomic:
                    dtype = output.c.start.dtype
                    core.registers = registers.set(atomic=output.atomic, atomic_type=dtype)
                self._store(output, block, number * output.stride)
        core.registers = registers

    def _k_per_mmad(self, product: Product, block: Block) -> int:
        """How much of k one `mmad` takes: base_k, if two such steps fit in L0A and L0B."""
        a, b = product.a, product.b
        unit = MX_STEP if product.scales else max(SIDE, BLOCK // a.start.dtype.size) * b.packing
        sharers = 2 - isinstance(b.start, LocalTensor)
        room = min(self._a.longest_step(a, block.m, sharers), self._b.longest_step(b, block.n, 1))
        if step := min(padded(product.walk.base[2], unit), room - room % unit):
            return step
        message = f"a base block of {block.m} by {block.n} is too long to be emulated"
        raise Fault("unsupported", message)

    def _multiply(self, request: Request, block: Block) -> None:
        product, sums, (row, column, m, n, ks) = request.product, request.sums, block
        dtypes, indices, scales = product.dtypes, product.indices, product.scales or (None, None)
        if not (sums or request.accumulate):
            self._drop_sums()
            self._sums = self._new_sums(product, accumulator(*dtypes) or float32)
        if not (sums := sums or self._sums):
            raise Fault("parameter", "en_partial_sum finds no earlier sums in L0C to add to")
        step, multiply = self._k_per_mmad(product, block), mmad_with_sparse if indices else mmad
        multiply = matmul_scaled if product.scales else multiply
        for at in ks[::step]:
            a = self._a.load(product.a, row, m, at, step, ks.stop, None, scales[0])
            b = self._b.load(product.b, column, n, at, step, ks.stop, indices, scales[1])
            pair = (
                (a, b)
                if a.dtype is dtypes[0]
                else [*map(LocalTensor.reinterpret_cast, (a, b), dtypes)]
            )
            # With a single row, mmad would read A as a vector.
            params = MmadParams(max(m, 2), n, min(step, ks.stop - at), cmatrix_init_val=False)
            if request.unit_flag:
                params.unit_flag = _MORE_TO_COME if at + step < ks.stop else _LAST
            if at > ks.start or request.accumulate:
                multiply(sums, *pair, params)
            elif product.bias and not at:
                bias = self._load_bias(product.bias, column, n, sums.dtype)
                params.cmatrix_source = True
                multiply(sums, *pair, params)
                self._bias_bt.free_tensor(bias)
            else:
                params.cmatrix_init_val = True
                multiply(sums, *pair, params)
            if not chained(m, n):
                pipe_barrier(PipeID.PIPE_M)
            self._a.free(a)
            self._b.free(b)

    def _new_sums(self, product: Product, dtype: DataType) -> LocalTensor:
        capacity, queue, base = running.core.chip.l0c_bytes, self._results, product.walk.base
        count = 2 if padded(base[0]) * padded(base[1]) * 8 <= capacity else 1
        if len(queue.buffers) != count:
            self.init_buffer(queue, count, capacity // count)
        return queue.alloc_tensor(dtype)

    def _load_bias(self, bias: Place, column: int, n: int, dtype: DataType) -> LocalTensor:
        """`n` elements at the start of BT."""
        queue = self._bias_l1
        if isinstance(bias, LocalTensor):
            row = bias[column]
        else:
            if not queue.buffers:
                self.init_buffer(queue, 1, running.core.chip.bt_bytes)
            row = queue.alloc_tensor(bias.dtype)
            matmul_load(row, tensor_at(bias, column), 1, n, n)
            queue.enque(row)
            row = queue.deque(bias.dtype)
        table = self._bias_bt.alloc_tensor(dtype)
        data_copy(table, row, padded(n, 2 * BLOCK // bias.dtype.size))
        if not isinstance(bias, LocalTensor):
            queue.free_tensor(row)
        self._bias_bt.enque(table)
        return self._bias_bt.deque(dtype)

    def _load_scales(self, scales: Place, column: int, n: int) -> LocalTensor:
        if isinstance(scales, LocalTensor):
            return scales[column]
        if not self._scales.buffers:
            self.init_buffer(self._scales, running.core.chip.l0c_bytes // (4 * SIDE) * uint64.size)
        order(HardEvent.FIX_MTE2)
        words = tensor_at(scales, column).reinterpret_cast(uint32)
        matmul_load(self._scales.get(uint32), words, 1, 2 * n, 2 * n)
        order(HardEvent.MTE2_FIX)
        return self._scales.get(uint64)

    def _store(self, output: Output, block: Block, dense_offset: int) -> None:
        (row, column, m, n, _), c, scales = block, output.c, output.scales
        assert self._sums is not None
        self._results.enque(self._sums)
        sums, dtype = self._results.deque(self._sums.dtype), c.start.dtype
        params: FixpipeParamsV220 | FixpipeParamsArch3510
        params = FixpipeParamsV220(n, m, padded(m), c.pitch or n, _mode(sums.dtype, dtype, scales))
        params.relu_en, offset, c0 = output.relu, row * c.pitch + column, BLOCK // dtype.size
        if output.half is not None:
            rows = range(m)[output.half * (half := -(-m // 2)) :][:half]
            sums, params.m_size = sums[rows.start * SIDE], len(rows)
        if output.whole_blocks:
            params.n_size = padded(n, c0)
            params.dst_stride = c.pitch or params.n_size
        if c.nz:
            width, params.n_size = max(SIDE, c0), padded(n)
            if output.channel_split:
                width, params.n_size, params.m_size = c0, padded(n, c0), padded(m)
                params.is_channel_split = True
            params.dst_stride = (c.pitch or padded(m)) * width * dtype.size // BLOCK
            offset = nz_offset(c, row, column, width) if c.pitch else 0
        offset, layout = offset if c.pitch else dense_offset, CFG_NZ if c.nz else CFG_ROW_MAJOR
        if output.by_columns:
            params = FixpipeParamsArch3510(n, m, padded(m), c.pitch or m, params.quant_pre)
            params.relu_en, params.params = output.relu, Nz2DnParams(src_nz_c0_stride=1)
            offset, layout = column * c.pitch + row if c.pitch else offset, CFG_COLUMN_MAJOR
        start: Any = c.start
        target = tensor_at(start, offset) if isinstance(start, GlobalAddress) else start[offset]
        if scales is None or isinstance(scales, int):
            params.deq_scalar = scales or 0
            fixpipe(target, sums, params, layout)
        else:
            fixpipe(target, sums, self._load_scales(scales, column, n), params, layout)
        self._drop_sums()


_MODES = {
    ("float32", "float16"): "F322F16",
    ("float32", "bfloat16"): "F322BF16",
    ("float32", "int8"): "QF322B8_PRE",
    ("float32", "uint8"): "QF322B8_PRE",
    ("float32", "float8_e4m3fn"): "QF322FP8_PRE",
    ("float32", "hifloat8"): "QF322HIF8_PRE",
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
    return mode if isinstance(scales, int) else QuantModes[f"V{mode.name}"]
