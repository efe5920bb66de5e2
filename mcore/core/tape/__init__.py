"""Tapes: the arithmetic of a block, kept so that a repeated launch need not run the kernel."""
