"""Ascend C kernels and programs, built with g++ and run on the same cores as Python kernels."""

from mcore.cpp.host.program import Program
from mcore.cpp.kernel import CppKernel, load
from mcore.cpp.toolchain.build import BuildError

__all__ = ["BuildError", "CppKernel", "Program", "load"]
