"""The kernel language, spelled as Huawei's pyasc."""

from mcore.asc.copies import *
from mcore.asc.cross_core import *
from mcore.asc.cube.fixpipe_params import *
from mcore.asc.cube.loads import *
from mcore.asc.cube.multiply import *
from mcore.asc.cube.results import *
from mcore.asc.cube.staging import *
from mcore.asc.dtypes import *
from mcore.asc.elementwise import *
from mcore.asc.enums import *
from mcore.asc.flags import *
from mcore.asc.kernel import *
from mcore.asc.modes import *
from mcore.asc.nddma import *
from mcore.asc.output import *
from mcore.asc.padded_copies import *
from mcore.asc.pipe import *
from mcore.asc.queues import *
from mcore.asc.runtime.config import *
from mcore.asc.scalar_memory import *
from mcore.asc.scalars import *
from mcore.asc.system import *
from mcore.asc.tensors import *
