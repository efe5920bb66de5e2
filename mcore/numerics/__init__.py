"""Arithmetic and layouts in pure numpy: formats, rounding, fractals, img2col, reduction trees.

Nothing here knows of a core, a pipe or a kernel.
"""
