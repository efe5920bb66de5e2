"""The old contents of the GM that a block overwrites, so that its launch can run again."""

from typing import Any

import numpy as np

CHUNK = 256
"""A scalar store keeps all the aligned bytes around it, so that its neighbours need not."""
STAMPED = np.dtype([("stamp", np.int64), ("address", np.int64), ("old", f"V{CHUNK}")])
"""A chunk, and the host's clock between reading it and the store."""
_MAX_SPAN = 1 << 16
"""A copy that reaches across more bytes is never kept."""


class UndoLog:
    """Keeps what every scalar store overwrites, and a copy's bytes if it spans at most `room`.

    `room` is the budget divided by the bytes kept so far. So flags and counters, on which control
    flow depends, are kept by the thousand, while a kernel that streams tiles pays for the first few
    only. Stores test `room` and `chunks` themselves, to spare a call. With no budget, `room` is 0.
    """

    __slots__ = ("_budget", "_copied", "chunks", "entries", "room", "stamped")

    def __init__(self, budget: int = 0) -> None:
        self._budget, self._copied = budget, 0
        self.room = _MAX_SPAN if budget else 0
        self.chunks: set[int] = set()
        self.entries: list[tuple[int, int, bytes]] = []
        """A store's position among the block's GM accesses, an address, and the old bytes there.

        They are read before the store is stamped, so the earliest stamp has the first contents.
        """
        self.stamped = b""
        """The old bytes under the stores that C++ makes by itself, as rows of `STAMPED`."""

    def keep_copy(self, access: int, gm: Any, lo: int, hi: int) -> None:
        self.entries.append((access, lo, gm[lo:hi]))
        self._copied += hi - lo
        self.room = max(min(self._budget // (self._copied + 1), _MAX_SPAN), 1)

    def keep_scalar(self, access: int, gm: Any, address: int) -> None:
        self.chunks.add(chunk := address // CHUNK)
        self.entries.append((access, chunk * CHUNK, gm[chunk * CHUNK : (chunk + 1) * CHUNK]))
