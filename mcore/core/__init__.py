"""One emulated core: its buffers and registers, and the issue of instructions.

`issue` checks an instruction's bounds, announces its step and runs its arithmetic. This package
defines no instruction: those are in `mcore.isa`.
"""
