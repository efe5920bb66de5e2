"""The instructions of the vector unit. All run on pipe V, on tensors in UB."""

from mcore.asc.vector.casts import *
from mcore.asc.vector.elementwise import *
from mcore.asc.vector.fills import *
from mcore.asc.vector.masks import *
from mcore.asc.vector.reductions import *
from mcore.asc.vector.strides import *
from mcore.asc.vector.totals import *
