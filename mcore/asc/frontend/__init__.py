"""Turning a Python function into a kernel: `jit`, typed arguments and compile-time values."""
