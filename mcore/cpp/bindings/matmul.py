"""Python's end of include/mcore/matmul.h, and of Matmul's tilers in host/matmul_tilers.h."""

from typing import Any, NoReturn

import numpy as np

from mcore.asc.adv.matmul.client import Matmul
from mcore.asc.adv.matmul.config import MatmulConfig, MatmulType
from mcore.asc.adv.tilers.cube_tiling import MatmulApiStaticTiling, TCubeTiling
from mcore.asc.lib import host
from mcore.findings import Fault
from mcore.numerics.formats import DataType
from mcore.operands.enums import TPosition
from mcore.operands.matmul_enums import CubeFormat, LayoutMode
from mcore.operands.tensors import GlobalAddress

_LAYOUTS = "NONE", "BSNGD", "SBNGD", "BNGS1S2", "NORMAL"
"""In C++'s order, which is not pyasc's."""


def operand(
    position: TPosition,
    format: int,
    dtype: DataType,
    is_trans: bool,
    layout: int,
    ib_share: bool,
    sparse: bool,
    scale_format: int,
) -> MatmulType:
    named, own, scales = LayoutMode[_LAYOUTS[layout]], CubeFormat(format), CubeFormat(scale_format)
    return MatmulType(position, own, dtype, is_trans, named, ib_share, sparse, scales)


def made(
    a: MatmulType,
    b: MatmulType,
    c: MatmulType,
    bias: MatmulType,
    fixed: TCubeTiling,
    policy: int,
    has_callback: bool,
    is_client: bool,
    **config: Any,
) -> Matmul:
    if has_callback or policy < 0:
        own = "a MatmulCallBackFunc" if has_callback else "a policy"
        raise Fault(
            "unsupported",
            f"Matmul with {own} of the kernel's own is not emulated",
            help="run it with --bare and Huawei's own headers, whose library can call it",
        )
    fields = {name: getattr(fixed, name) for name in fixed.struct_fields}
    static = MatmulApiStaticTiling(MatmulConfig(**config), **fields)
    matmul = Matmul(a, b, c, bias, static, policy)
    matmul.registered = not is_client
    return matmul


def offset_c(matmul: Matmul, field: int) -> int:
    return int(matmul.get_offset_c()[field])


def waiting_size(matmul: Matmul) -> int:
    return matmul.waiting_size


def waiting(matmul: Matmul) -> GlobalAddress:
    result: Any = matmul.get_tensor_c()
    address: GlobalAddress = result.get_phy_addr()
    return address


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def tiled(calls: str) -> list[int]:
    """The tiling after some calls, each a name and integers. The first names the tiler's class."""
    (kind, *sizes), *rest = (call.split() for call in calls.split(";")[1:])
    tiler, tiling = getattr(host, kind)(host.PlatformInfo(*map(int, sizes))), TCubeTiling()
    tiler.refuse = _refuse
    for name, *words in rest:
        getattr(tiler, name)(*[tiling] if name == "get_tiling" else map(int, words))
    words = np.frombuffer(tiling.pack(), np.uint32).tolist()
    return [*words]
