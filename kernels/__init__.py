"""Operators written as kernels, each with its tiling and a numpy reference."""
