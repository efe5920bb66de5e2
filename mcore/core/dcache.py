"""The state of the scalar unit's data cache."""

from mcore.chip import CACHE_LINE


class DCache:
    """What a core must know of its scalar cache to tell a poll from an ordinary load."""

    def __init__(self) -> None:
        self.polled: dict[int, set[int]] = {}
        """For each line that was invalidated, the addresses polled since."""
        self.emptied = False
        """Whether the whole cache was ever invalidated."""
        self.seen: dict[int, object] = {}
        """The value last polled at each address, since the core last did anything else."""
        self.polls = 0
        """How many polls in a row have found nothing new."""
        self.accesses = 0
        """The number of GM accesses when the last poll or flush was made."""

    def renews(self, address: int) -> bool:
        """Whether the line was invalidated since the address was last polled."""
        line = address // CACHE_LINE
        polled = self.polled.setdefault(line, set()) if self.emptied else self.polled.get(line)
        if polled is None or address in polled:
            return False
        polled.add(address)
        return True
