"""Operator projects: a definition, a tiling function and a kernel, run as the toolkit runs them."""
