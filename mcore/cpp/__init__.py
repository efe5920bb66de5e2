"""Ascend C kernels and programs, built with g++ and run on the same cores as Python kernels."""

from mcore.cpp.build import BuildError
from mcore.cpp.kernel import CppKernel, load
from mcore.cpp.program import Program

__all__ = ["BuildError", "CppKernel", "Program", "load"]
