"""The mode registers: settings that stay until changed, and that instructions read at issue."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from mcore.numerics.formats import DataType

ALL_LANES = (1 << 128) - 1

Loops = tuple[tuple[int, int], tuple[int, int], tuple[int, int]]
"""Two loops, outer first: their counts, destination pitches and source pitches in bytes."""


class FeatureMap(NamedTuple):
    """The sides of an image in L1, and its pads."""

    height: int
    width: int
    left: int
    right: int
    top: int
    bottom: int


@dataclass(frozen=True, eq=False)
class Registers:
    """One state of the mode registers. Equal states are one object, so plans look them up fast."""

    atomic: str | None = None
    """How writes to GM combine with what is there: "add", "max", "min", or not at all."""
    atomic_type: DataType | None = None
    store_atomic: tuple[int, int] = (0, 0)
    """The type and the operation of the scalar unit's atomic store."""
    mask: int = ALL_LANES
    """Bit i enables lane i of every repeat; in counter mode, the number of elements."""
    mask_source: str = ""
    """The call that set the mask, if a finding may need to name it."""
    counter_mode: bool = False
    deq_form: str | None = None
    """What DEQSCALE holds: a float16 ("scale"), or a word ("scale, offset, sign_mode")."""
    deq_table: int | None = None
    """Where in UB `cast_deq` finds a scale word for each lane of a block."""
    pad_value: int | None = None
    """The bits that `data_copy_pad` pads with when its parameters give no value."""
    pad_type: DataType | None = None
    load_loops: Loops | None = None
    """The 950's loops around every copy from GM to UB."""
    store_loops: Loops | None = None
    casts_wrap: bool = False
    """Whether a cast to integers keeps the low bits of a result, and does not saturate it."""
    hf32: bool = False
    hf32_ties_to_zero: bool = False
    fixpipe_batch: tuple[int, int, int] | None = None
    """Matrices that leave L0C together, and their pitches in rows there and in elements after."""
    scale_word: int = 0
    scales_address: int | None = None
    """Where in FB the scale words for each column start."""
    nz_layout: int | None = None
    """How the 950's C API lays out a copy to fractals: a count and three pitches, 16 bits each."""
    left_map: FeatureMap | None = None
    right_map: FeatureMap | None = None
    map_padding: bytes | float = bytes(4)
    """What lies outside a feature map: four bytes, or a number to convert to the map's type."""
    map_boundary: int = 0
    window_repeat: tuple[int, int, int] | None = None
    """How many windows an unfolding load takes, their pitch in fractals, and 1 if along K."""
    window_pitch: int = 0
    """The 950's pitch, in fractals, between the blocks of columns that such a load writes."""

    def set(self, **changes: Any) -> "Registers":
        return _changed(self, *changes.items())

    def with_mask(self, bits: int, source: str = "") -> "Registers":
        return self.set(mask=bits, mask_source=source)

    def unmasked(self) -> "Registers":
        """These registers with every lane enabled, and counter mode off."""
        return self.set(mask=ALL_LANES, mask_source="", counter_mode=False)

    @property
    def kernel_mask(self) -> bool:
        """Whether lanes that the kernel itself switched off are still off."""
        partial = self.mask != ALL_LANES and not self.counter_mode
        return partial and self.mask_source == "set_vector_mask"


@cache
def _changed(old: Registers, *changes: tuple[str, Any]) -> Registers:
    new = replace(old, **dict(changes))
    return _STATES.setdefault(tuple(vars(new).values()), new)


def forget_states() -> None:
    _changed.cache_clear()
    _STATES.clear()
    _STATES[tuple(vars(RESET).values())] = RESET


RESET = Registers()
_STATES: dict[tuple[Any, ...], Registers] = {}
forget_states()
