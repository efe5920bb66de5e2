"""The instructions of the vector unit. All run on pipe V, on tensors in UB."""

from mcore.asc.vector.casts import *
from mcore.asc.vector.comparisons import *
from mcore.asc.vector.dequant import *
from mcore.asc.vector.elementwise import *
from mcore.asc.vector.fills import *
from mcore.asc.vector.gathers import *
from mcore.asc.vector.masks import *
from mcore.asc.vector.packing import *
from mcore.asc.vector.reductions import *
from mcore.asc.vector.selection import *
from mcore.asc.vector.sorting import *
from mcore.asc.vector.strides import *
from mcore.asc.vector.totals import *
from mcore.asc.vector.transposes import *
