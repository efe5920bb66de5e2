"""What a kernel tells a Matmul, and the product and the output that follow from it."""

from operator import index as as_index
from typing import Any, NoReturn

import numpy as np

from mcore.asc.adv.matmul.config import MatmulConfig, MatmulType
from mcore.asc.adv.matmul.link import Link
from mcore.asc.adv.matmul.requests import Constant, Matrix, Output, Product, Source
from mcore.asc.adv.matmul.tiling import TCubeTiling
from mcore.asc.tpipe.pipe import TPipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.findings import Fault
from mcore.grid import AIC
from mcore.isa.cube.mmad import ACCUMULATORS
from mcore.isa.dma.bt_fb import bias_types
from mcore.numerics.formats import DataType, int4, uint64
from mcore.numerics.fractals import SIDE, padded
from mcore.operands.fields import within
from mcore.operands.matmul_enums import CubeFormat, IterateOrder
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor, Tensor
from mcore.region import Array

_ATOMICS = None, "add", "max", "min"
_MAX_PITCH = 65535
_UNSUPPORTED = (
    "batch_out_mode",
    "enable_mix_dual_master",
    "intra_block_part_sum",
    "is_enable_channel_split",
    "is_partial_output",
)


def _check_defined(product: Product, role: str, undefined: Array) -> None:
    """Report uninitialised elements of an operand from UB, if the product uses them."""
    (m, n, k), at = product.shape, np.flatnonzero(undefined)
    if role == "bias":
        used = at < n
    else:
        matrix, side = (product.a, m) if role == "a" else (product.b, n)
        rows, columns = (k, side) if matrix.k_down else (side, k)
        row, column = matrix.position(at)
        used = (row < rows) & (column < columns)
    if used.any():
        running.core.report(
            "uninitialised",
            f"Matmul reads values of {role} that were never initialised",
            detail=f"from element {at[used][0]} of the tensor in UB",
            help="fill the tensor first, or make the share smaller with set_tail",
            severity="warning",
        )


class Settings:
    """The half of `Matmul` that issues no work for the cube."""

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
        options += ["a policy"] * bool(matmul_policy) + ["int4"] * (a.dtype is int4)
        if options:
            raise Fault("unsupported", f"Matmul with {options[0]} is not emulated")
        self.link: Link | None = None
        self.registered = False
        self._tiling: TCubeTiling | None = None
        self._operands: dict[str, tuple[Source, bool]] = {}
        self._undefined: dict[str, Array] = {}
        """Which elements were uninitialised, of the operands that came from UB."""
        self._scales: int | GlobalAddress | None = None
        self._hf32: int | None = None
        self._workspace: GlobalAddress | None = None
        self._batch_sizes = 0, 0
        self._next = 0

    def init(self, tiling: TCubeTiling, tpipe: TPipe | None = None) -> None:
        config = self._config
        self._tiling, self.registered = tiling, self.registered or running.core.kind == AIC
        self._shape, self._base = (
            [int(getattr(config, f"{fixed}_{x}") or getattr(tiling, f"{field}_{x}")) for x in "mnk"]
            for fixed, field in (("single_core", "single_core"), ("basic", "base"))
        )
        self.set_org_shape(tiling.m, tiling.n, tiling.k_a, tiling.k_b)
        self._check_base()

    def _check_base(self) -> None:
        base, chip, size = self._base, running.core.chip, self.a_dtype.size
        if min(base) < 1:
            fix = "fill in base_m, base_n and base_k, or see that get_tiling returned 0"
            raise Fault("parameter", f"the tiling's base block is {base}", help=fix)
        for axis, side, unit in zip("mnk", base, (SIDE, SIDE, min(SIDE, BLOCK // size))):
            if side % unit:
                raise Fault("parameter", f"base_{axis} is {side}, and must be a multiple of {unit}")
        m, n, k = base
        for memory, needed in ("L0A", m * k * size), ("L0B", n * k * size), ("L0C", m * n * 4):
            if needed > chip.capacity(memory):
                message = f"a base block of {base} needs {needed} bytes of {memory}"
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

    def _set(self, role: str, tensor: Tensor | float, transpose: bool) -> None:
        declared = self._types[role]
        self._undefined.pop(role, None)
        if not isinstance(tensor, Tensor):
            if declared.dtype.size == 1:
                raise Fault("parameter", f"a number cannot stand for {role} in {declared.dtype}")
            self._operands[role], self._next = (Constant(float(tensor), declared.dtype), False), 0
            return
        if tensor.dtype is not declared.dtype:
            raise Fault("parameter", f"{role} is {tensor.dtype}, and declared as {declared.dtype}")
        if transpose and not declared.is_trans:
            raise Fault("parameter", f"{role} is transposed, and its MatmulType lacks is_trans")
        start: Source
        if isinstance(tensor, GlobalTensor):
            start = tensor.get_phy_addr()
        elif isinstance(tensor, LocalTensor) and tensor.memory == "UB" and self.link:
            start = self.link.stage((self, role), tensor)
            self._undefined[role] = tensor.contents().undefined
        elif isinstance(tensor, LocalTensor) and tensor.memory == "L1" and not self.link:
            if declared.format != CubeFormat.NZ or role == "bias":
                raise Fault("unsupported", f"{role} in L1 is emulated only as an NZ matrix")
            start = tensor
        else:
            raise Fault("unsupported", f"{role} in {tensor.memory} is not emulated on this core")
        self._operands[role], self._next = (start, bool(transpose)), 0

    def set_tensor_a(self, tensor: Any = None, transpose: bool = False, scalar: Any = None) -> None:
        """A is m by k, or with `transpose` k by m. A number stands for a row of that value."""
        self._set("a", tensor if scalar is None else scalar, transpose)

    def set_tensor_b(self, tensor: Any = None, transpose: bool = False, scalar: Any = None) -> None:
        """B is k by n, or with `transpose` n by k. A number stands for a column of that value."""
        self._set("b", tensor if scalar is None else scalar, transpose)

    def set_bias(self, tensor: Tensor) -> None:
        """A row of n, added to each row of C if the tiling's `is_bias` is set."""
        if not (self._ready().is_bias and self._config.enable_set_bias):
            fix = "call enable_bias(True) on the tiler"
            running.core.report("parameter", "set_bias needs is_bias in the tiling", help=fix)
            return
        allowed, room = bias_types(self._sums()), running.core.chip.bt_bytes
        if tensor.dtype not in allowed:
            message = f"the bias is {tensor.dtype}, and for {self.a_dtype} inputs it must be"
            raise Fault("parameter", f"{message} {' or '.join(map(str, allowed))}")
        if (needed := 4 * min(self._base[1], self._shape[1])) > room:
            message = f"the bias of a base block needs {needed} bytes of BT, which has {room}"
            raise Fault("capacity", message, help=f"make base_n at most {room // 4}")
        self._set("bias", tensor, False)

    def disable_bias(self) -> None:
        self._operands.pop("bias", None)
        self._undefined.pop("bias", None)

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
        raise Fault("unsupported", "a sparse Matmul is not emulated", help="use mmad_with_sparse")

    def _ready(self) -> TCubeTiling:
        if self._tiling is None or not self.registered:
            fix = "call register_matmul with a tiling, or register_matmul and then init"
            raise Fault("parameter", "the Matmul is used before it is set up", help=fix)
        return self._tiling

    def _sums(self) -> DataType:
        if self.b_dtype is not self.a_dtype or self.a_dtype not in ACCUMULATORS:
            message = f"Matmul cannot multiply {self.a_dtype} by {self.b_dtype}"
            raise Fault("parameter", message, help="make both float16, bfloat16, float32 or int8")
        return ACCUMULATORS[self.a_dtype]

    def _matrix(self, role: str, start: Any, rows: int, columns: int, k_down: bool) -> Matrix:
        nz = self._types[role].format == CubeFormat.NZ
        if (rows if nz else columns) < 1 and not isinstance(start, Constant):
            fix = "fill in m, n, k_a and k_b of the tiling, or call set_org_shape"
            raise Fault("parameter", f"the whole of {role} is {rows} by {columns}", help=fix)
        if nz:
            # The library fills up the rows of A and B to whole fractals, but not those of C.
            return Matrix(start, rows if role == "c" else padded(rows), True, k_down)
        unchecked = running.core.arch.matmul_pitch_limit and not self._config.intrinsics_check
        if columns > _MAX_PITCH and role != "c" and unchecked:
            message = f"rows of {columns} elements need intrinsics_check in the MatmulConfig"
            running.core.report("parameter", message)
        return Matrix(start, columns, False, k_down)

    def _product(self) -> Product:
        tiling, operands = self._ready(), self._operands
        if missing := [role for role in "ab" if role not in operands]:
            raise Fault("parameter", f"the Matmul is used before set_tensor_{missing[0]}")
        self._sums()
        if min(self._shape) < 1:
            raise Fault("parameter", f"the core's share of the product is {self._shape}")
        (a, a_turned), (b, b_turned) = operands["a"], operands["b"]
        a_shape, b_shape = (self._m, self._ka), (self._kb, self._n)
        bias: Any = operands.get("bias", [None])[0]
        product = Product(
            self._matrix("a", a, *(a_shape[::-1] if a_turned else a_shape), a_turned),
            self._matrix("b", b, *(b_shape[::-1] if b_turned else b_shape), not b_turned),
            bias,
            tuple(self._shape),
            tuple(self._base),
            tiling.iterate_order == IterateOrder.ORDER_N,
            self._hf32,
        )
        while self._undefined:
            _check_defined(product, *self._undefined.popitem())
        return product

    def _output(self, start: GlobalAddress, atomic: int | None, dense: bool) -> Output:
        within("en_atomic", atomic or 0, 0, len(_ATOMICS) - 1)
        if start.dtype is not self.c_dtype:
            raise Fault("parameter", f"c is {start.dtype}, and declared as {self.c_dtype}")
        c = self._matrix("c", start, self._m, self._kc, False)
        return Output(c._replace(pitch=0) if dense else c, _ATOMICS[atomic or 0], self._scales)
