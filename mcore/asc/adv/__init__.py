"""The high-level library, built from the instructions of `asc`."""

import functools as _functools

from mcore.asc.adv.conversions import *
from mcore.asc.adv.generators import *
from mcore.asc.adv.maths import *
from mcore.asc.adv.matmul import *
from mcore.asc.adv.normalisation import *
from mcore.asc.adv.softmaxes import *
from mcore.asc.compat import pyasc_names as _pyasc_names

__getattr__ = _functools.partial(_pyasc_names.missing, __name__)
