"""The checker: from traces to findings. It reads steps and regions, and knows no instruction.

`summary` makes one pass over a core's trace, for the faults within that core. `gm` then checks what
the cores did to each other. Only `shadow`, which follows uninitialised data, runs with the kernel.
"""
