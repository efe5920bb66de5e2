"""How a strided slice is cut into copies.

`data_copy_pad` moves up to 4095 evenly spaced *bursts*, each into its own blocks of UB. A burst is
the slice's contiguous run: a whole row if the last stride is 1, and otherwise a single element.
A *segment* is the bursts of one instruction, and a *tile* is as many segments as a buffer holds.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mcore
import mcore.asc as asc
from kernels.host import Array, core_count
from kernels.movement import host
from kernels.movement.axes import Axis, Cut, dense_strides, merged_axes, positions

BUFFERS = 2
MAX_BURSTS = 4095
MAX_GAP_BYTES = (1 << 32) - 1
MAX_SEGMENTS = 16
"""In a tile. More would save few barriers, and leave MTE3 idle for longer."""


class Segment(NamedTuple):
    bursts: int
    burst_bytes: int
    src_gap_bytes: int = 0
    dst_gap_bytes: int = 0

    @property
    def ub_bytes(self) -> int:
        return int(self.bursts * asc.ceildiv(self.burst_bytes, host.BLOCK) * host.BLOCK)


@dataclass(frozen=True)
class Tiling:
    cores: int
    shape: tuple[int, ...]
    """The output's shape."""
    origin: int
    """The offset in the input of the first element taken."""
    loops: tuple[Axis, ...]
    """The loops over segments. The last runs along the axis that is cut into them."""
    main: Segment
    tail: Segment
    """The last segment along the cut axis."""
    tile_segments: int
    rounds: int
    """The tiles of the busiest core. Every core must pass the barrier this often."""

    def __str__(self) -> str:
        return (
            f"{positions(self.loops)} segments of {self.main.bursts} bursts of "
            f"{self.main.burst_bytes} bytes; {self.rounds} rounds of {self.tile_segments} segments"
        )


def plan(
    x: Array,
    begin: Sequence[int | None],
    end: Sequence[int | None],
    strides: Sequence[int],
    cores: int | None,
    chip: mcore.Chip,
    tile_bytes: int | None = None,
) -> Tiling:
    cores, size = core_count(cores, chip), host.element_bytes(x)
    capacity = host.buffer_bytes(tile_bytes, BUFFERS, chip)
    taken, pitches = _ranges(x.shape, begin, end, strides), dense_strides(x.shape)
    shape = tuple(map(len, taken))
    origin = sum(indices.start * pitch for indices, pitch in zip(taken, pitches))
    axes = merged_axes(shape, [indices.step * pitch for indices, pitch in zip(taken, pitches)])

    row = axes.pop() if axes[-1].src_stride == 1 else Axis(1, 1, 1)
    burst = Segment(1, row.length * size)
    # Gaps are unsigned, so bursts cannot follow an axis that runs backwards.
    forwards = [a for a in axes if 0 <= (a.src_stride - row.length) * size <= MAX_GAP_BYTES]
    if forwards and burst.ub_bytes <= capacity:
        # The longest axis needs the fewest instructions.
        along = max(reversed(forwards), key=lambda axis: axis.length)
        axes.remove(along)
        longest = min(capacity // burst.ub_bytes, MAX_BURSTS)
        cut = Cut.evenly(along, longest, positions(axes), cores)
        gaps = (along.src_stride - row.length) * size, (along.dst_stride - row.length) * size
        main, tail = (Segment(run, burst.burst_bytes, *gaps) for run in (cut.run, cut.tail))
    else:
        cut = Cut.evenly(row, capacity // size, positions(axes), cores)
        main, tail = (Segment(1, run * size) for run in (cut.run, cut.tail))

    loops = (*axes, cut.pieces)
    most = asc.ceildiv(positions(loops), cores)
    tile_segments = max(min(capacity // main.ub_bytes, MAX_SEGMENTS, most), 1)
    rounds = asc.ceildiv(most, tile_segments)
    return Tiling(cores, shape, origin, loops, main, tail, tile_segments, rounds)


def _ranges(
    shape: Sequence[int],
    begin: Sequence[int | None],
    end: Sequence[int | None],
    strides: Sequence[int],
) -> list[range]:
    """The indices taken along each axis, by Python's rules. Axes left out are taken whole."""
    begin = host.integers("begin", begin, or_none=True)
    end = host.integers("end", end, or_none=True)
    steps = host.integers("strides", strides)
    if not len(begin) == len(end) == len(steps) <= len(shape):
        raise ValueError(
            f"begin, end and strides have {len(begin)}, {len(end)} and {len(steps)} entries; "
            f"they need the same number, at most the {len(shape)} axes of x"
        )
    if 0 in steps:
        raise ValueError(f"strides {steps} has a 0")
    slices = [*map(slice, begin, end, steps), *[slice(None)] * (len(shape) - len(steps))]
    return [range(length)[each] for length, each in zip(shape, slices)]
