"""Describing an operator to the tools, and comparing its results with a reference."""

from mcore.testing.compare import Mismatch, assert_close
from mcore.testing.draw import Draw
from mcore.testing.operator import Case, Operator
from mcore.testing.problem import Problem, Trial

__all__ = ["Case", "Draw", "Mismatch", "Operator", "Problem", "Trial", "assert_close"]
