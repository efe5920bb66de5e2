"""The two instructions whose forms belong to several units, with those forms ranked.

A call takes the first form that accepts its arguments, and C++ declares them in this order too.
"""

from mcore.asc.routines import layout_copies
from mcore.dispatch.operation import operation
from mcore.isa.cube import fixpipe, load_2d, load_3d
from mcore.isa.dma import data_copy as bursts
from mcore.isa.dma import nd2nz, nddma

__all__ = ["data_copy", "load_data"]

data_copy = operation(
    "data_copy",
    bursts.copy_count,
    bursts.copy_bursts,
    layout_copies.copy_enhanced,
    nd2nz.copy_nd_to_nz,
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
    load_3d.load_3d_v2,
    load_3d.load_3d_v2_pro,
    load_3d.load_3d_v1,
)
