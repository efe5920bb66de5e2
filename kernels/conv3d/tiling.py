"""How a convolution is cut into shares for the cores, blocks for L1 and tiles for L0.

Each output plane is one matrix product, of M = Ho * Wo positions by N output channels, summed over
K = kD * C1 * kH * kW * C0.
"""

from dataclasses import dataclass
from typing import NamedTuple

from kernels.conv3d.problem import Problem
from kernels.conv3d.split import Extents, used_cores
from kernels.fractals import ceil_div
from mcore import Arch

ELEMENT_BYTES, SUM_BYTES = 2, 4
L0C_BUFFERS = 2
BIAS_GRAIN = 32
"""The copy into BT moves multiples of this many 16-bit values."""
FRACTAL_BYTES = 512


class Staging(NamedTuple):
    """One operand's blocks in L1: `extent` along M or N, by `k`. Bypassing L1 takes no buffer."""

    extent: int
    k: int
    buffers: int
    buffer_bytes: int
    preload: bool = False


@dataclass(frozen=True)
class Tiling:
    arch: Arch
    problem: Problem
    """In pointwise mode, with all positions on the W axis."""
    pointwise: bool
    merged: int
    """Groups that are merged into one dense product."""
    work: Extents
    share: Extents
    m_l0: int
    n_l0: int
    k_l0: int
    l0_buffers: tuple[int, int]
    """For the input and for the weight."""
    input: Staging
    weight: Staging
    bias: Staging
    order: str

    @property
    def cores(self) -> int:
        """The cores that have work."""
        return used_cores(self.work, self.share)

    @property
    def bypass(self) -> bool:
        return not self.weight.buffers

    @property
    def stages_ones(self) -> bool:
        """Whether the ones that multiply a pointwise bias pass through L1, as L0 has no fill."""
        return self.pointwise and self.problem.bias and not self.arch.gm_to_l0

    @property
    def l1_bytes(self) -> int:
        staged = sum(s.buffers * s.buffer_bytes for s in (self.input, self.weight, self.bias))
        return staged + FRACTAL_BYTES * self.stages_ones

    def channels(self, group: int) -> tuple[int, int]:
        """The input and output channels of a merged group. The last may hold fewer groups."""
        p = self.problem
        count = min(self.merged, p.groups - group * self.merged)
        return count * p.cin // p.groups, count * p.cout // p.groups

    def __str__(self) -> str:
        def staged(name: str, s: Staging) -> str:
            if not s.buffers:
                return f"{name} bypasses L1"
            return f"{name} {s.buffers} x [{s.extent}, {s.k}] in L1" + " preloaded" * s.preload

        parts = " x ".join(map(str, map(ceil_div, self.work, self.share)))
        return (
            f"{'NCDHW' if self.pointwise else 'NDC1HWC0'}, batch x group x depth x N x M split "
            f"{parts}, tiles of M {self.m_l0} N {self.n_l0} K {self.k_l0} {self.order}, "
            f"{staged('input', self.input)}, {staged('weight', self.weight)}"
        )
