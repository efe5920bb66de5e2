"""The kernel language, spelled as Huawei's pyasc."""

import importlib as _importlib
import typing as _typing

from mcore.asc.allocators import *
from mcore.asc.arrays import *
from mcore.asc.atomic_mode import *
from mcore.asc.compile_time import *
from mcore.asc.copies import *
from mcore.asc.cross_core import *
from mcore.asc.cube.fixpipe_params import *
from mcore.asc.cube.img2col import *
from mcore.asc.cube.img2col_params import *
from mcore.asc.cube.loads import *
from mcore.asc.cube.multiply import *
from mcore.asc.cube.results import *
from mcore.asc.cube.sparse import *
from mcore.asc.cube.staging import *
from mcore.asc.dtypes import *
from mcore.asc.enums import *
from mcore.asc.flags import *
from mcore.asc.images import *
from mcore.asc.kernel import *
from mcore.asc.layout_copies import *
from mcore.asc.loop_mode import *
from mcore.asc.matmul_enums import *
from mcore.asc.nddma import *
from mcore.asc.output import *
from mcore.asc.padded_copies import *
from mcore.asc.pipe import *
from mcore.asc.queues import *
from mcore.asc.runtime.config import *
from mcore.asc.scalar_memory import *
from mcore.asc.scalar_ops import *
from mcore.asc.scalars import *
from mcore.asc.shapes import *
from mcore.asc.structs import *
from mcore.asc.system import *
from mcore.asc.tensor_lists import *
from mcore.asc.tensors import *
from mcore.asc.vector import *
from mcore.asc.watchpoints import *
from mcore.asc.workspace import *

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        """The larger packages load on first use."""
        if name in ("adv", "language", "lib"):
            return _importlib.import_module(f"{__name__}.{name}")
        if name in ("basic", "core", "fwk"):
            return getattr(__getattr__("language"), name)
        return _importlib.import_module(f"{__name__}.pyasc_names").missing(__name__, name)
