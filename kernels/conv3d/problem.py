"""One convolution: its sizes, what follows from them, and the hardware's limits on them."""

from dataclasses import dataclass
from math import lcm
from typing import NamedTuple

from kernels.fractals import fractals

C0 = 16
"""Channels in a 32-byte block of a 16-bit type. A fractal is 16 such blocks."""

_LIMITS = {"stride": 63, "dilation": 255, "before": 255, "after": 255, "taps": 511}
_NAMES = {"before": "padding", "after": "padding", "taps": "kernel size"}
MAX_K = 65535
"""Columns of the patch matrix that one `load_data` can address."""


class Axis(NamedTuple):
    """How the kernel slides along the depth, the height or the width."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    def reach(self, outputs: int) -> int:
        """Inputs, padding included, that this many neighbouring outputs span."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        return (self.before + self.size + self.after - self.reach(1)) // self.stride + 1


@dataclass(frozen=True)
class Problem:
    batch: int
    cin: int
    cout: int
    groups: int
    depth: Axis
    height: Axis
    width: Axis
    bias: bool

    def __post_init__(self) -> None:
        if self.groups < 1 or self.cin % self.groups or self.cout % self.groups:
            raise ValueError(
                f"groups is {self.groups}, which must divide both the {self.cin} input channels "
                f"and the {self.cout} output channels"
            )
        for name, axis in (("D", self.depth), ("H", self.height), ("W", self.width)):
            if min(axis.stride, axis.dilation) < 1 or min(axis.before, axis.after) < 0:
                raise ValueError(
                    f"along {name}, stride and dilation must be positive and padding not negative"
                )
            # The kernel loops over depth itself, so only H and W meet the fields of img2col.
            for field, limit in _LIMITS.items() if name != "D" else ():
                if getattr(axis, field) > limit:
                    raise ValueError(
                        f"the {_NAMES.get(field, field)} along {name} is {getattr(axis, field)}, "
                        f"beyond the hardware's limit of {limit}"
                    )
            if axis.outputs < 1:
                raise ValueError(
                    f"along {name} the kernel spans {axis.reach(1)} inputs, but with padding "
                    f"there are only {axis.before + axis.size + axis.after}"
                )
        if self.slice_k > MAX_K:
            raise ValueError(
                f"kH * kW * {C0} is {self.slice_k}, beyond the hardware's limit of {MAX_K}"
            )

    @property
    def slice_k(self) -> int:
        """The part of K that comes from one slice of C0 channels in one input plane."""
        return self.height.taps * self.width.taps * C0

    def k_length(self, cin: int) -> int:
        """K of a product over `cin` input channels."""
        return self.depth.taps * fractals(cin) * self.slice_k

    @property
    def output_shape(self) -> tuple[int, int, int, int, int]:
        return self.batch, self.cout, self.depth.outputs, self.height.outputs, self.width.outputs

    @property
    def pointwise(self) -> bool:
        """Whether each output depends on the input at its own position alone, in one group."""
        axes = self.depth, self.height, self.width
        plain = all(a.taps == a.stride == 1 and a.before == a.after == 0 for a in axes)
        return plain and self.groups == 1

    @property
    def groups_per_merge(self) -> int:
        """The fewest groups whose input and output channels both fill whole blocks."""
        cin, cout = self.cin // self.groups, self.cout // self.groups
        return min(lcm(lcm(cin, C0) // cin, lcm(cout, C0) // cout), self.groups)
