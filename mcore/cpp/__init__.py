"""Ascend C kernels and programs, built with g++ and run on the same cores as Python kernels."""

from mcore.cpp.kernel import CppKernel, load
from mcore.cpp.program import Program
from mcore.cpp.project.operator import CppOperator, load_operator
from mcore.cpp.project.tensor_spec import Refused, TensorSpec
from mcore.cpp.project.tiling import Tiling
from mcore.cpp.toolchain.build import BuildError, Unsupported

__all__ = [
    "BuildError",
    "CppKernel",
    "CppOperator",
    "Program",
    "Refused",
    "TensorSpec",
    "Tiling",
    "Unsupported",
    "load",
    "load_operator",
]
