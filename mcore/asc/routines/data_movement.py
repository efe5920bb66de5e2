"""The two instructions whose forms belong to several units, with those forms ranked.

A call takes the first form that accepts its arguments, and C++ declares them in this order too.
"""

from mcore.asc.routines import layout_copies, ub_to_l1
from mcore.dispatch.operation import Planned, operation
from mcore.isa.cube import fixpipe, load_2d, load_3d, mx
from mcore.isa.dma import data_copy as bursts
from mcore.isa.dma import nd2nz, nddma
from mcore.isa.dma.served_copies import is_served, served_copy
from mcore.operands.tensors import LocalTensor, Tensor

__all__ = ["data_copy", "load_data"]


def copy_fractals(dst: LocalTensor, src: Tensor, intri_params: nd2nz.Nd2NzParams) -> Planned:
    if is_served(dst, src):
        return served_copy(intri_params)
    if isinstance(src, LocalTensor) and (src.memory, dst.memory) == ("UB", "L1"):
        return ub_to_l1.copy_rows_to_l1(dst, src, intri_params)
    return nd2nz.copy_nd_to_nz(dst, src, intri_params)


copy_fractals.__doc__ = f"{nd2nz.copy_nd_to_nz.__doc__}\n    {ub_to_l1.copy_rows_to_l1.__doc__}"

data_copy = operation(
    "data_copy",
    bursts.copy_count,
    bursts.copy_bursts,
    layout_copies.copy_enhanced,
    copy_fractals,
    nd2nz.copy_dn_to_nz,
    layout_copies.store_nz_as_nd,
    layout_copies.load_slice,
    layout_copies.store_slice,
    nddma.load_loops,
    fixpipe.copy_results,
)

load_data = operation(
    "load_data",
    load_2d.load_2d,
    load_2d.load_2d_v2,
    mx.load_with_scales,
    load_3d.load_3d_v2,
    load_3d.load_3d_v2_pro,
    load_3d.load_3d_v1,
)
