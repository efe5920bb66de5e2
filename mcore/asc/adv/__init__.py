"""The high-level library, built from the instructions of `asc`."""

from mcore.asc.adv.matmul import *
