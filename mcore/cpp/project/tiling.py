"""What a tiling function decides for one case."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mcore.chip import Chip
from mcore.cpp.project.case import Case
from mcore.cpp.toolchain.layout import Layout
from mcore.findings import Site


@dataclass(frozen=True, eq=False)
class Tiling:
    blocks: int
    key: int
    workspace_bytes: int
    """What the tiling asked for, which includes the system's part."""
    data: bytes = field(repr=False)
    """The tiling data, as the kernel receives it."""
    case: Case = field(repr=False)
    """The tensors and attributes that it is for."""
    chip: Chip = field(repr=False)
    log: list[str] = field(repr=False)
    """The warnings and errors that the function logged, although it succeeded."""
    site: Callable[[str], Site] = field(repr=False)
    """Where the function set the "blocks", the "key", the "workspace" or the size of the "data"."""
    _layout: Callable[[], Layout | None] = field(repr=False)
    dynamic_ub_bytes: int = field(default=0, repr=False)
    """What it gave to `SetLocalMemorySize` or `SetDynUBufSize`, or 0."""

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The tiling data by name. For a plain struct, this builds the kernel that reads it."""
        layout = self._layout()
        return layout.unpack(self.data.ljust(layout.size, b"\0")) if layout else {}
