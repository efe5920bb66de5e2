"""The modes of the convolution, any of which a caller may force."""

from dataclasses import dataclass
from typing import Any

OPERANDS = ("none", "input", "weight", "both")

CHOICES: dict[str, tuple[Any, ...]] = {
    "order": ("m_first", "n_first"),
    "l0_pingpong": OPERANDS,
    "bypass": (False, True),
    "full_load": OPERANDS,
    "bias_full_load": (False, True),
    "preload": OPERANDS,
    "group_opt": (False, True),
    "pointwise": (False, True),
}


def covers(mode: str | None, operand: str) -> bool | None:
    """Whether a mode that is one of `OPERANDS` applies to an operand; None if it is left open."""
    return None if mode is None else mode in (operand, "both")


@dataclass(frozen=True)
class Modes:
    """None leaves the choice to the tiler."""

    order: str | None = None
    """Which tiles come first: those along M, so that weights stay in L1, or those along N."""
    l0_pingpong: str | None = None
    """The operands that have two buffers in L0, so that one loads while the other multiplies."""
    bypass: bool | None = None
    """Whether weights go from GM straight to L0B."""
    full_load: str | None = None
    """The operands whose block in L1 spans all of K, and so can stay there for several tiles."""
    bias_full_load: bool | None = None
    """Whether L1 holds the core's whole bias, or one tile's."""
    preload: str | None = None
    """The operands whose next block along K is fetched before the present one is used."""
    group_opt: bool | None = None
    """Whether groups are merged until they fill whole blocks, or each is padded on its own."""
    pointwise: bool | None = None
    """Whether tensors stay NCDHW, which only a 1x1x1 convolution allows."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ValueError(f"{name} is one of {choices}, not {getattr(self, name)!r}")
        if self.bypass and self.pointwise:
            raise ValueError("bypass and pointwise exclude each other: only L1 can make fractals")
        for name in ("full_load", "preload"):
            if self.bypass and covers(getattr(self, name), "weight"):
                raise ValueError(f"bypass keeps the weight out of L1, so {name} cannot include it")
        for operand in ("input", "weight"):
            if covers(self.full_load, operand) and covers(self.preload, operand):
                raise ValueError(f"with full_load, the {operand} has no next block to preload")
