"""Which element types an instruction takes on each chip, written as short strings.

"f16 f32" lists types, and "f16>f32" a source and a destination that differ.
"""

from functools import cache
from typing import NamedTuple

from mcore.arch import Arch
from mcore.core.core import running
from mcore.findings import Fault
from mcore.numerics.formats import DataType

_KINDS = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "c": "complex"}
_SMALL_FLOATS = {"e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2", "hif8": "hifloat8"}
_SMALL_FLOATS |= {"e8m0": "float8_e8m0fnu", "e2m1": "float4_e2m1fn", "e1m2": "float4_e1m2"}


def named(short: str) -> DataType:
    kind = short.rstrip("0123456789")
    return DataType(_SMALL_FLOATS.get(short) or _KINDS[kind] + short[len(kind) :])


@cache
def pairs(text: str) -> tuple[tuple[DataType, DataType], ...]:
    """The (source, destination) types that a string lists."""
    return tuple((named(word.split(">")[0]), named(word.split(">")[-1])) for word in text.split())


class Types(NamedTuple):
    everywhere: str
    in_registers: str = ""
    """What a vector unit that computes in registers takes besides."""

    def on(self, arch: Arch) -> tuple[tuple[DataType, DataType], ...]:
        return pairs(self.everywhere) + pairs(self.in_registers if arch.register_vectors else "")

    def with_complex(self) -> "Types":
        return self._replace(in_registers=f"{self.in_registers} c32 c64")

    def check(self, name: str, dst: DataType, *sources: DataType) -> None:
        """Refuse types that the running chip lacks."""
        chip, src = running.core.chip, sources[0] if sources else dst
        if any(other is not src for other in sources):
            raise Fault("parameter", f"the sources of {name} differ in type: {sources}")
        if (src, dst) not in self.on(chip.arch):
            known = ", ".join(_describe(*pair) for pair in self.on(chip.arch))
            raise Fault(
                "parameter",
                f"{chip.name} has no {name}" + (f" for {_describe(src, dst)}" if known else ""),
                help=f"it takes {known}" if known else "only the 950 has it",
            )


FLOATS = Types("f16 f32")
MOVABLE = Types("f16 bf16 f32 i16 u16 i32 u32", "i8 u8 i64 u64 e4m3 e5m2 e8m0 hif8")
"""What the instructions that only move elements take."""


def count_form_only(name: str, *dtypes: DataType) -> None:
    """Refuse a mask form on lanes that the mask register does not fit."""
    widest = max(dtypes, key=DataType.sizeof)
    if widest.size in (1, 8) or widest.part:
        raise Fault("parameter", f"{name} takes {widest} only in its count form")


def _describe(src: DataType, dst: DataType) -> str:
    return src.name if src is dst else f"{src} to {dst}"
