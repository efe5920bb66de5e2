"""One emulated core: its buffers, its registers, and the execution of instructions."""
