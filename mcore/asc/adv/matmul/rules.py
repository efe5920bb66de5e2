"""The types, tilings and calls that a Matmul cannot take. Each is a finding."""

from collections.abc import Mapping, Sequence

import numpy as np

from mcore.asc.adv.matmul.config import MatmulConfig, MatmulType
from mcore.asc.adv.matmul.requests import Product
from mcore.asc.adv.tilers.cube_tiling import TCubeTiling
from mcore.chip import BLOCK
from mcore.core.core import running
from mcore.findings import Fault
from mcore.numerics.fractals import SIDE, padded
from mcore.operands.matmul_enums import BatchMode, CubeFormat, IterateMode, LayoutMode
from mcore.operands.tensors import LocalTensor
from mcore.region import Array

_UNSUPPORTED = "batch_out_mode", "intra_block_part_sum"
_INPUT_FORMATS = CubeFormat.ND, CubeFormat.NZ, CubeFormat.SCALAR, CubeFormat.VECTOR
_RESULT_FORMATS = CubeFormat.ND, CubeFormat.NZ, CubeFormat.ND_ALIGN
_OPTION_OF = {
    "set_tail": "enable_set_tail",
    "set_org_shape": "enable_set_org_shape",
    "set_quant_scalar": "enable_quant_vector",
    "set_quant_vector": "enable_quant_vector",
    "get_tensor_c": "enable_get_tensor_c",
    "iterate_n_batch": "is_n_batch",
}
_MODES_OF = {
    "iterate": IterateMode.ITERATE_MODE_NORMAL,
    "iterate_all": IterateMode.ITERATE_MODE_NORMAL | IterateMode.ITERATE_MODE_ALL,
    "iterate_batch": IterateMode.ITERATE_MODE_BATCH,
    "iterate_n_batch": IterateMode.ITERATE_MODE_N_BATCH,
}


def check_emulated(config: MatmulConfig, types: Mapping[str, MatmulType]) -> None:
    lacks = [name for name in _UNSUPPORTED if getattr(config, name)]
    for role, formats in ("a", _INPUT_FORMATS), ("b", _INPUT_FORMATS), ("c", _RESULT_FORMATS):
        format = types[role].format
        by_columns = format == CubeFormat.COLUMN_MAJOR and running.core.arch.dn_to_nz
        if format not in formats and not by_columns:
            lacks.append(f"{role} in the format {CubeFormat(format).name}")
    if lacks:
        raise Fault("unsupported", f"Matmul with {lacks[0]} is not emulated")


def check_served(call: str, config: MatmulConfig, a: MatmulType) -> None:
    """A cube core ignores a vector core's call if the object's type has compiled it out."""
    if call in _OPTION_OF and not getattr(config, _OPTION_OF[call]):
        cause = f"{_OPTION_OF[call]} is false in the MatmulConfig"
    elif call in _MODES_OF and not config.iterate_mode & _MODES_OF[call]:
        cause = "the iterate_mode of the MatmulConfig leaves it out"
    elif call in ("iterate", "iterate_all") and a.layout != LayoutMode.NONE:
        cause = "the MatmulType of a has a layout, which is for batches"
    else:
        return
    running.core.report("parameter", f"the cube core ignores {call}, since {cause}")


def check_unwaited(call: str, lack: str, fix: str) -> None:
    """For a call with `sync` false, whose result only the 950 has a way to deliver."""
    if running.core.arch.matmul_gm_messages:
        running.core.report("parameter", f"{call} with sync false {lack}", help=fix)


def report_undeclared_transpose(
    role: str, declared: MatmulType, memory: str, config: MatmulConfig
) -> None:
    """The library goes by the call only for 16-bit rows in GM. Others it lays out by the type."""
    message = f"{role} is transposed, and its MatmulType lacks is_trans"
    plain = declared.dtype.size == 2 and declared.format == CubeFormat.ND and memory == "GM"
    if not plain or config.enable_static_pad_zeros:
        raise Fault("parameter", message)
    fix = "declare it: the chip accepts this operand, but Huawei's CPU mode does not"
    running.core.report("parameter", message, help=fix, severity="warning")


def report_finished(call: str) -> None:
    running.core.report(
        "parameter",
        f"{call} follows a finished product, and the library has no blocks left to compute",
        help="call set_tensor_a or set_tensor_b before each product, even with the same tensor",
    )


def check_defined(product: Product, role: str, undefined: Array) -> None:
    """Report uninitialised elements of an operand from UB, if the product uses them."""
    (m, n, k), at = product.walk.shape, np.flatnonzero(undefined)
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


def _fits(what: str, memory: str, needed: int, fix: str) -> None:
    if needed > (room := running.core.chip.capacity(memory)):
        message = f"{what} {needed} bytes of {memory}, which has {room}"
        running.core.report("capacity", message, help=fix)


def check_base(sides: Sequence[int], size: int, packings: Sequence[int]) -> None:
    """A base block is whole fractals, and fits in L0. A stored element has `size` bytes."""
    base, chip = [*sides], running.core.chip
    if min(base) < 1:
        fix = "fill in base_m, base_n and base_k, or see that get_tiling returned 0"
        raise Fault("parameter", f"the tiling's base block is {base}", help=fix)
    for axis, side, unit in zip("mnk", base, (SIDE, SIDE, min(SIDE, BLOCK // size))):
        if side % unit:
            raise Fault("parameter", f"base_{axis} is {side}, and must be a multiple of {unit}")
    m, n, k = base
    a, b = (side * k * size // packing for packing, side in zip(packings, base))
    for memory, needed in ("L0A", a), ("L0B", b), ("L0C", m * n * 4):
        if needed > chip.capacity(memory):
            message = f"a base block of {base} needs {needed} bytes of {memory}"
            raise Fault("capacity", f"{message}, which has {chip.capacity(memory)}")


def check_depths(tiling: TCubeTiling, product: Product, types: Mapping[str, MatmulType]) -> None:
    """The library gives L1 and L0 as many base blocks as the tiling's depths say."""
    m, n, k = product.walk.base
    a, b = (side * k * x.start.dtype.size // x.packing for x, side in zip(product[:2], (m, n)))
    if tiling.db_l0a == tiling.db_l0b == 2:
        fix = "make base_k smaller, or db_l0a and db_l0b 1"
        _fits("with db_l0a of 2, the base blocks of a need", "L0A", 2 * a, fix)
        _fits("with db_l0b of 2, the base blocks of b need", "L0B", 2 * b, fix)
    if tiling.db_l0c == 2:
        fix = "make base_m or base_n smaller, or db_l0c 1"
        _fits("with db_l0c of 2, the base blocks of c need", "L0C", 2 * m * n * 4, fix)
    if types["a"].layout == LayoutMode.NONE:
        depths = tiling.depth_a1, tiling.depth_b1
        bias = product.bias.dtype.size * n if product.bias else 0
        bias *= not isinstance(product.bias, LocalTensor)
        _fits(
            f"with depth_a1 of {depths[0]} and depth_b1 of {depths[1]}, the base blocks need",
            "L1",
            _loaded(product, (a * depths[0], b * depths[1])) + bias,
            "make the depths and their steps smaller",
        )


def check_batch(config: MatmulConfig, product: Product, sizes: Sequence[int]) -> None:
    """Unless its config says otherwise, the library loads a whole batch to L1."""
    if config.batch_mode != BatchMode.BATCH_LESS_THAN_L1:
        return
    (m, n, k), needs = product.walk.shape, []
    for matrix, side, count in zip(product[:2], (m, n), sizes):
        rows, columns = (k, side) if matrix.k_down else (side, k)
        row_bytes = columns * matrix.start.dtype.size // matrix.packing
        needs.append(count * padded(rows) * padded(row_bytes, BLOCK))
    fix = "use smaller batches, or the NORMAL layout with another batch_mode in the MatmulConfig"
    _fits("a batch of a and b needs", "L1", _loaded(product, needs), fix)


def _loaded(product: Product, needs: Sequence[int]) -> int:
    """The sum of A's and B's bytes, without a factor that the kernel has put in L1 itself."""
    return sum(n for x, n in zip(product[:2], needs) if not isinstance(x.start, LocalTensor))
