"""Matmul: a kernel describes a product, and a cube core multiplies it block by block."""

from mcore.asc.adv.matmul.client import *
from mcore.asc.adv.matmul.config import *
from mcore.asc.adv.tilers.cube_tiling import *
