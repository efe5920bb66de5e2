"""Which of a kernel's instructions, and which of its tiling keys, some launch has reached.

A core plans each call site once, so it learns what was reached at no cost to the instructions.
"""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from mcore.findings import Frame

Line = tuple[str, int]
"""A file and a line of it."""

_SHOWN = 10


@dataclass
class Coverage:
    lines: set[Line] = field(default_factory=set)
    """The lines that call an instruction, in the kernels that were launched."""
    reached: set[Line] = field(default_factory=set)
    """The lines from which an instruction was called, and their callers."""
    keys: set[int] = field(default_factory=set)
    """The tiling keys that an operator project's kernel has, for the types that were run."""
    reached_keys: set[int] = field(default_factory=set)

    def update(self, other: "Coverage") -> None:
        for name, values in vars(other).items():
            getattr(self, name).update(values)

    @property
    def missed(self) -> list[Line]:
        return sorted(self.lines - self.reached)

    @property
    def missed_keys(self) -> list[int]:
        return sorted(self.keys - self.reached_keys)

    @property
    def summary(self) -> str:
        parts = [f"{len(self.lines & self.reached)} of {len(self.lines)} lines with instructions"]
        if len(self.keys) > 1:
            parts.append(f"{len(self.keys & self.reached_keys)} of {len(self.keys)} tiling keys")
        return " and ".join(parts)

    def gaps(self) -> list[tuple[Frame, int]]:
        """The first and last line of each stretch that has instructions, and none that ran."""
        ran = sorted(self.lines | self.reached)
        stretches = groupby(ran, lambda line: (line[0], line in self.reached))
        missed = ([*lines] for (_, reached), lines in stretches if not reached)
        return [(Frame(*lines[0], ""), lines[-1][1]) for lines in missed]

    def as_json(self) -> dict[str, Any]:
        return {
            "lines": len(self.lines),
            "missed_lines": [{"file": file, "line": line} for file, line in self.missed],
            "keys": len(self.keys),
            "missed_keys": self.missed_keys,
        }

    def __str__(self) -> str:
        gaps, keys = self.gaps(), self.missed_keys
        rows = [
            f"{first}{f'-{last}' * (last > first.line)}   {first.source}" for first, last in gaps
        ]
        rows = [f"never ran: {row}".rstrip() for row in rows[:_SHOWN]]
        rows += [f"and {len(gaps) - _SHOWN} more stretches"] * (len(gaps) > _SHOWN)
        if keys:
            more = f" and {len(keys) - _SHOWN} more" * (len(keys) > _SHOWN)
            rows.append(f"keys never chosen: {', '.join(map(str, keys[:_SHOWN]))}{more}")
        return "\n  ".join([f"reached {self.summary}", *rows])
