"""What a kernel tells a Matmul, and the product and the output that follow from it."""

from operator import index as as_index
from typing import Any

from mcore.asc.adv.matmul.config import (
    MatmulConfig,
    MatmulType,
    get_matmul_api_tiling,
    merged_tiling,
)
from mcore.asc.adv.matmul.link import Link
from mcore.asc.adv.matmul.requests import Constant, Matrix, Output, Place, Product, Source, Walk
from mcore.asc.adv.matmul.rules import (
    check_base,
    check_defined,
    check_depths,
    check_emulated,
    check_served,
    report_undeclared_transpose,
)
from mcore.asc.adv.matmul.unsent import UnsentSettings
from mcore.asc.adv.tilers.cube_tiling import MatmulApiStaticTiling, TCubeTiling
from mcore.asc.tpipe.pipe import TPipe
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.findings import Fault
from mcore.grid import AIC
from mcore.isa.cube.mmad import MX_STEP, MX_TYPES, accumulator
from mcore.isa.dma.bt_fb import bias_types
from mcore.numerics.formats import DataType, float8_e8m0fnu, int4, int8, uint16, uint64
from mcore.numerics.fractals import SIDE, padded
from mcore.operands.fields import within
from mcore.operands.matmul_enums import CubeFormat, IterateOrder, MatmulPolicy
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor, Tensor
from mcore.region import Array

_ATOMICS = None, "add", "max", "min"
_MAX_PITCH = 65535


class Settings:
    """The half of `Matmul` that issues no work for the cube."""

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | MatmulApiStaticTiling | None = None,
        matmul_policy: int = MatmulPolicy.DEFAULT,
    ) -> None:
        self._types = {"a": a, "b": b, "c": c, "bias": bias or c}
        self._static = None
        if isinstance(matmul_config, MatmulApiStaticTiling):
            self._static, matmul_config = matmul_config, matmul_config.cfg
        self._config: MatmulConfig = matmul_config or MatmulConfig()
        self.a_dtype, self.b_dtype, self.c_dtype = a.dtype, b.dtype, c.dtype
        check_emulated(self._config, self._types)
        self._policy = MatmulPolicy(matmul_policy)
        self.link: Link | None = None
        self.registered = False
        self._tiling: TCubeTiling | None = None
        self._operands: dict[str, tuple[Source, bool]] = {}
        self._undefined: dict[str, Array] = {}
        """Which elements were uninitialised, of the operands that came from UB."""
        self._from_ub: set[str] = set()
        self._via_ssbuf = False
        self._unsent = UnsentSettings()
        self._depths_checked = False
        self._finished = False
        """Whether the last product has run to its end. Only setting an operand starts another."""
        self._scales: int | Place | None = None
        self._mx_scales: dict[str, tuple[Place, bool]] = {}
        self._indices: GlobalAddress | None = None
        self._hf32: int | None = None
        self._workspace: GlobalAddress | None = None
        self._batch_sizes = 0, 0
        self._m = self._n = self._ka = self._kb = self._kc = 0
        self._next_block = 0

    @property
    def _passive(self) -> bool:
        """Whether this is a vector core that only steps through what its cube core runs too."""
        return self.link is None and running.core.kind != AIC

    def init(self, tiling: TCubeTiling | None, tpipe: TPipe | None = None) -> None:
        """Take a tiling. What a static tiling or the config fixes prevails, and may be enough."""
        config, static = self._config, self._static
        self.registered = self.registered or running.core.kind == AIC
        if tiling is None and not config.single_core_m:
            return
        if tiling is None:
            tiling = TCubeTiling()
            if not static or static.single_core_m == -1:
                a, b, c, bias = self._types.values()
                static = get_matmul_api_tiling(config, a, b, c, bias)
        merged = merged_tiling(tiling, config, static)
        self._tiling, self._depths_checked = merged, False
        self._shape = [merged.single_core_m, merged.single_core_n, merged.single_core_k]
        self._base = merged.base_m, merged.base_n, merged.base_k
        self._m, self._n, self._ka, self._kb = merged.m, merged.n, merged.k_a, merged.k_b
        self._kb, self._kc, self._next_block = self._kb or self._ka, self._n, 0

    def use_ssbuf(self) -> None:
        """As C++'s ENABLE_CV_COMM_VIA_SSBUF, which only the 950 heeds.

        An operand in UB then holds only the core's share, in rows of whole blocks.
        """
        self._via_ssbuf = running.core.arch.shared_buffers

    def _send_at_once(self, call: str) -> None:
        if self.link and running.core.arch.matmul_gm_messages:
            self._unsent.lose(call)

    def _check_served(self, call: str) -> None:
        if self.link:
            check_served(call, self._config, self._types["a"])

    def _change(self, what: str, call: str, is_new: bool) -> None:
        """A setting that waits in a vector core's message for the next product."""
        self._unsent.set_other(what, is_new)
        if is_new:
            self._check_served(call)

    def set_org_shape(
        self, org_m: int, org_n: int, org_ka: int, org_kb: int | None = None, org_kc: int | None = 0
    ) -> None:
        """The sizes of the whole matrices. `org_kc` is the width of C, if that is not `org_n`."""
        sizes = org_m, org_n, org_ka, org_kb or org_ka, org_kc or org_n
        if sizes != (self._m, self._n, self._ka, self._kb, self._kc):
            self._check_served("set_org_shape")
        self._m, self._n, self._ka, self._kb, self._kc = map(as_index, sizes)
        self._send_at_once("set_org_shape")

    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        """Change the size of this core's share. -1 leaves a size as it is."""
        self._ready()
        sizes = map(as_index, (tail_m, tail_n, tail_k))
        shape = [old if new == -1 else new for old, new in zip(self._shape, sizes)]
        self._change("the share", "set_tail", shape != self._shape)
        self._shape = shape

    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        self.set_tail(single_m, single_n, single_k)

    def _set(self, role: str, tensor: Tensor | float, transpose: bool) -> None:
        declared = self._types[role]
        self._undefined.pop(role, None)
        self._from_ub.discard(role)
        self._unsent.set_operand(role)
        self._finished = False
        if not isinstance(tensor, Tensor):
            if declared.dtype.size == 1:
                raise Fault("parameter", f"a number cannot stand for {role} in {declared.dtype}")
            self._operands[role] = Constant(float(tensor), declared.dtype), False
            self._next_block = 0
            return
        if tensor.dtype is not declared.dtype:
            raise Fault("parameter", f"{role} is {tensor.dtype}, and declared as {declared.dtype}")
        if transpose and not declared.is_trans:
            report_undeclared_transpose(role, declared, tensor.memory, self._config)
        if isinstance(tensor, GlobalTensor | LocalTensor) and tensor.dtype.bitwidth == 4:
            tensor = tensor.reinterpret_cast(int8)
        start: Source
        if isinstance(tensor, GlobalTensor):
            start = tensor.get_phy_addr()
        elif isinstance(tensor, LocalTensor) and tensor.memory == "UB" and self.link:
            start = self.link.stage((self, role), tensor)
            self._from_ub.add(role)
            self._undefined[role] = tensor.contents().undefined
        elif isinstance(tensor, LocalTensor) and tensor.memory == "L1":
            start = tensor
        else:
            raise Fault("unsupported", f"{role} in {tensor.memory} is not emulated on this core")
        by_columns = declared.format == CubeFormat.COLUMN_MAJOR
        self._operands[role] = start, bool(transpose) != by_columns
        if role != "bias":
            self._next_block = 0

    def _set_scales(self, role: str, tensor: Tensor, transpose: bool) -> None:
        if self._policy != MatmulPolicy.WITH_SCALE or tensor.dtype is not float8_e8m0fnu:
            raise Fault("parameter", f"scales need the policy WITH_SCALE, and are {float8_e8m0fnu}")
        start: Place
        if isinstance(tensor, GlobalTensor):
            start = tensor.get_phy_addr()
        elif isinstance(tensor, LocalTensor) and tensor.memory == "L1":
            if self._types[role].scale_format != CubeFormat.NZ:
                raise Fault("parameter", f"the scales of {role} are in L1, and not declared as NZ")
            start = tensor
        else:
            raise Fault("unsupported", f"scales of {role} in {tensor.memory} are not emulated")
        self._mx_scales[role] = start.reinterpret_cast(uint16), bool(transpose)

    def set_tensor_scale_a(self, tensor: Tensor, transpose: bool = False) -> None:
        """The scales of A are [m, k / 64, 2], or with `transpose` [k / 64, m, 2]."""
        self._set_scales("a", tensor, transpose)

    def set_tensor_scale_b(self, tensor: Tensor, transpose: bool = True) -> None:
        """The scales of B are [k / 64, n, 2], or with `transpose` [n, k / 64, 2]."""
        self._set_scales("b", tensor, transpose)

    def _scales_of(self, role: str, whole_side: int, whole_k: int) -> Matrix:
        if role not in self._mx_scales:
            raise Fault("parameter", f"the Matmul is used before set_tensor_scale_{role}")
        start, transposed = self._mx_scales[role]
        if self._types[role].scale_format == CubeFormat.NZ:
            k = self._shape[2] if isinstance(start, LocalTensor) else whole_k
            return Matrix(start, -(-k // MX_STEP), nz=True)
        k_down = transposed == (role == "a")
        return Matrix(start, whole_side if k_down else -(-whole_k // MX_STEP), False, k_down)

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
        self._unsent.drop_operand("bias")

    def set_quant_scalar(self, quant_scalar: int) -> None:
        """One scale word for all of C."""
        scale = uint64.convert(as_index(quant_scalar))
        self._change("the scale", "set_quant_scalar", scale != self._scales)
        self._scales = scale

    def set_quant_vector(self, quant_vector: GlobalTensor | LocalTensor) -> None:
        """A 64-bit scale word for each column of C, in GM, or on a cube core in L1."""
        self._change("the scale", "set_quant_vector", True)
        if isinstance(quant_vector, GlobalTensor):
            self._scales = quant_vector.get_phy_addr().reinterpret_cast(uint64)
        elif quant_vector.memory == "L1" and not self.link:
            self._scales = quant_vector.reinterpret_cast(uint64)
        else:
            message = f"scales in {quant_vector.memory} are not emulated on this core"
            raise Fault("unsupported", message)

    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        self._hf32 = as_index(trans_mode) if enable_hf32 else None
        self._send_at_once("set_hf32")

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

    def set_sparse_index(self, index_global: GlobalTensor) -> None:
        """The 2-bit indices of a sparse B: n rows of k / 8 bytes, in NZ with 8 bytes to a block."""
        self._indices = index_global.get_phy_addr()

    def _ready(self) -> TCubeTiling:
        if self._tiling is None or not self.registered:
            fix = "call register_matmul with a tiling, or register_matmul and then init"
            raise Fault("parameter", "the Matmul is used before it is set up", help=fix)
        return self._tiling

    def _sums(self) -> DataType:
        scalable = any(self.a_dtype in family for family in MX_TYPES)
        scaled = self._policy == MatmulPolicy.WITH_SCALE
        if not scalable if scaled else self.a_dtype in MX_TYPES[1]:
            message = (
                f"{self.a_dtype} cannot be multiplied {'with' if scaled else 'without'} scales"
            )
            raise Fault("parameter", message)
        if not (sums := accumulator(self.a_dtype, self.b_dtype)):
            message = f"Matmul cannot multiply {self.a_dtype} by {self.b_dtype}"
            raise Fault("parameter", message, help="make both a float type, int8 or int4")
        return sums

    def _packing(self, role: str) -> int:
        return 2 if self._types[role].sparse or self._types[role].dtype.bitwidth == 4 else 1

    def _matrix(self, role: str, start: Any, rows: int, columns: int, k_down: bool) -> Matrix:
        format, packing = self._types[role].format, self._packing(role)
        nz = format == CubeFormat.NZ
        if (rows if nz else columns) < 1 and not isinstance(start, Constant):
            fix = "fill in m, n, k_a and k_b of the tiling, or call set_org_shape"
            raise Fault("parameter", f"the whole of {role} is {rows} by {columns}", help=fix)
        if nz:
            # The library fills up the rows of A and B to whole fractals, but not those of C.
            whole = role != "c" or self._config.is_enable_channel_split
            return Matrix(start, padded(rows) if whole else rows, True, k_down, packing)
        unchecked = running.core.arch.matmul_pitch_limit and not self._config.intrinsics_check
        if columns > _MAX_PITCH and role != "c" and unchecked and self._shape[k_down * 2] > 1:
            message = f"rows of {columns} elements need intrinsics_check in the MatmulConfig"
            running.core.report("parameter", message)
        if format == CubeFormat.ND_ALIGN:
            columns = padded(columns, BLOCK // start.dtype.size)
        if columns % packing:
            raise Fault("parameter", f"the rows of {role} have {columns} elements, an odd number")
        return Matrix(start, columns // packing, False, k_down, packing)

    def _factor(self, role: str, side: int, whole_side: int, whole_k: int) -> Matrix:
        """A or B, of which the core's share has `side` rows or columns."""
        if role not in self._operands:
            raise Fault("parameter", f"the Matmul is used before set_tensor_{role}")
        start, transposed = self._operands[role]
        k_down, packing = transposed == (role == "a"), self._packing(role)
        if k_down and (self._types[role].sparse or (role == "a" and self.a_dtype is int4)):
            rule = "a sparse B must be" if role == "b" else "an A of int4 cannot be"
            raise Fault("parameter", f"{rule} transposed")
        if isinstance(start, LocalTensor):
            # In L1 the library expects only the core's share, as NZ, whatever the type says.
            unit = max(SIDE, packing * BLOCK // start.dtype.size) if k_down else SIDE
            pitch = padded(self._shape[2] if k_down else side, unit)
            return Matrix(start, pitch, True, k_down, packing)
        shape = (whole_k, whole_side) if k_down else (whole_side, whole_k)
        if role in self._from_ub and self._via_ssbuf:
            rows, columns = (self._shape[2], side) if k_down else (side, self._shape[2])
            shape = rows, padded(columns, packing * BLOCK // start.dtype.size)
        return self._matrix(role, start, *shape, k_down)

    def _walk(self) -> Walk:
        tiling, config = self._ready(), self._config
        check_base(self._base, self.a_dtype.size, [*map(self._packing, "ab")])
        if min(self._shape) < 1:
            raise Fault("parameter", f"the core's share of the product is {self._shape}")
        fixed = config.iterate_order != IterateOrder.UNDEF
        n_first = (config if fixed else tiling).iterate_order == IterateOrder.ORDER_N
        band = max(tiling.step_m if n_first else tiling.step_n, 1)
        return Walk(tuple(self._shape), self._base, n_first, band, config.is_partial_output)

    def _begin(self) -> None:
        """A vector core sends what it has set. If that has no bias, the last one is dropped."""
        if self.link and self._unsent.operands and "bias" not in self._unsent.operands:
            self.disable_bias()
        self._unsent.send()

    def _product(self) -> Product:
        walk, (m, n, _) = self._walk(), self._shape
        self._sums()
        self._begin()
        indices = None
        if self._types["b"].sparse:
            if self._indices is None:
                raise Fault("parameter", "the Matmul is used before set_sparse_index")
            indices = Matrix(self._indices, padded(self._n), nz=True)
        a, b = self._factor("a", m, self._m, self._ka), self._factor("b", n, self._n, self._kb)
        bias: Any = self._operands.get("bias", [None])[0]
        dtypes, scales = (self.a_dtype, self.b_dtype), None
        if self._policy == MatmulPolicy.WITH_SCALE:
            scales = (
                self._scales_of("a", self._m, self._ka),
                self._scales_of("b", self._n, self._kb),
            )
        product = Product(a, b, bias, dtypes, walk, self._hf32, self._policy, indices, scales)
        if not self._depths_checked:
            self._depths_checked = True
            check_depths(self._ready(), product, self._types)
        while self._undefined:
            check_defined(product, *self._undefined.popitem())
        return product

    def _output(self, start: Place, atomic: int | None, dense: bool) -> Output:
        within("en_atomic", atomic or 0, 0, len(_ATOMICS) - 1)
        if start.dtype is not self.c_dtype:
            raise Fault("parameter", f"c is {start.dtype}, and declared as {self.c_dtype}")
        in_rows = dense and self._types["c"].format in (CubeFormat.ND, CubeFormat.ND_ALIGN)
        if self._policy == MatmulPolicy.SPLIT_M and not (
            in_rows and self._next_block and self.link
        ):
            raise Fault(
                "unsupported", "the policy SPLIT_M is emulated only for single blocks in dense rows"
            )
        by_columns = self._types["c"].format == CubeFormat.COLUMN_MAJOR
        if by_columns:
            c = Matrix(start, 0 if dense else self._m)
        elif dense:
            c = Matrix(start, 0, self._types["c"].format == CubeFormat.NZ)
        else:
            c = self._matrix("c", start, self._m, self._kc, False)
        return Output(
            c,
            _ATOMICS[atomic or 0],
            self._scales,
            self._types["c"].format == CubeFormat.ND_ALIGN,
            self._config.is_enable_channel_split,
            self._config.enable_relu,
            by_columns=by_columns,
            half=running.core.index % 2 if self._policy == MatmulPolicy.SPLIT_M else None,
        )
