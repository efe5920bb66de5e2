"""The kernel language, spelled as Huawei's pyasc: the names of `isa`, and the libraries over it."""

import importlib as _importlib
import typing as _typing

from mcore.asc.frontend.arrays import *
from mcore.asc.frontend.compile_time import *
from mcore.asc.frontend.kernel import *
from mcore.asc.frontend.structs import *
from mcore.asc.routines.data_movement import *
from mcore.asc.routines.layout_copies import *
from mcore.asc.routines.printing import *
from mcore.asc.routines.reduce import *
from mcore.asc.routines.tensor_lists import *
from mcore.asc.runtime.config import *
from mcore.asc.tpipe.allocators import *
from mcore.asc.tpipe.pipe import *
from mcore.asc.tpipe.queues import *
from mcore.asc.tpipe.workspace import *
from mcore.isa.cube.fill import *
from mcore.isa.cube.fixpipe import *
from mcore.isa.cube.fixpipe_params import *
from mcore.isa.cube.load_2d import *
from mcore.isa.cube.load_3d import *
from mcore.isa.cube.load_3d_params import *
from mcore.isa.cube.mmad import *
from mcore.isa.cube.mx import *
from mcore.isa.cube.sparse import *
from mcore.isa.dma.aipp import *
from mcore.isa.dma.atomic_mode import *
from mcore.isa.dma.data_copy import *
from mcore.isa.dma.data_copy_pad import *
from mcore.isa.dma.loop_mode import *
from mcore.isa.dma.nd2nz import *
from mcore.isa.dma.nddma import *
from mcore.isa.dma.partner_copies import *
from mcore.isa.reg.library import *
from mcore.isa.scalar.bit_ops import *
from mcore.isa.scalar.dcache import *
from mcore.isa.scalar.system import *
from mcore.isa.scalar.watchpoints import *
from mcore.isa.sync.cross_core import *
from mcore.isa.sync.flags import *
from mcore.isa.sync.through_gm import *
from mcore.isa.vector.bilinear import *
from mcore.isa.vector.casts import *
from mcore.isa.vector.comparisons import *
from mcore.isa.vector.dequant import *
from mcore.isa.vector.elementwise import *
from mcore.isa.vector.fills import *
from mcore.isa.vector.gather_mask import *
from mcore.isa.vector.gathers import *
from mcore.isa.vector.masks import *
from mcore.isa.vector.progressions import *
from mcore.isa.vector.reductions import *
from mcore.isa.vector.repeat_params import *
from mcore.isa.vector.selection import *
from mcore.isa.vector.sorting import *
from mcore.isa.vector.transposes import *
from mcore.operands import dtypes as dtypes
from mcore.operands.dtypes import *
from mcore.operands.enums import *
from mcore.operands.matmul_enums import *
from mcore.operands.scalars import *
from mcore.operands.shapes import *
from mcore.operands.tensors import *

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        """The larger packages load on first use."""
        if name in ("adv", "language", "lib"):
            return _importlib.import_module(f"{__name__}.{name}")
        if name in ("basic", "core", "fwk"):
            return getattr(__getattr__("language"), name)
        return _importlib.import_module(f"{__name__}.compat.pyasc_names").missing(__name__, name)
