"""The old contents of the GM that a block overwrites, so that its launch can run again."""

from array import array

MAX_SPAN = 1 << 16
"""A store that reaches across more bytes is never kept."""


class UndoLog:
    """Keeps a store's bytes if `len(data) * span < budget`, where `span` is its length in GM.

    So flags and counters, on which control flow depends, are kept by the million, while a kernel
    that streams tiles pays for the first few only. A store tests that for itself, to spare a call.
    """

    __slots__ = ("accesses", "budget", "data")

    def __init__(self, budget: float = 0) -> None:
        self.budget = budget
        self.data = bytearray()
        self.accesses = array("q")
        """The position of each kept store among the block's GM accesses."""

    def keep(self, access: int, old: bytes) -> None:
        """Call this before the store is stamped: the earliest stamp then has the first contents."""
        self.accesses.append(access)
        self.data += old
