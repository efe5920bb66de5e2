"""Kernel types and the choice of platform."""

from mcore.grid import KernelType

__all__ = ["KernelType"]
