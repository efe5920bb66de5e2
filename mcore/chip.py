"""Chips as data: core counts, clocks and buffer sizes."""

from dataclasses import dataclass, replace

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

BLOCK = 32
"""Bytes in a block, the unit of DMA and vector addressing."""

CACHE_LINE = 64
"""Bytes in a line of the scalar unit's data cache."""

ALIGNMENT = {"GM": 1, "UB": 32, "L1": 32, "L0A": 512, "L0B": 512, "L0C": 64, "BT": 64, "FB": 64}
"""Bytes to which an operand's address is aligned, unless its instruction says otherwise."""


def format_bytes(count: float) -> str:
    """Such as "1.5 MiB"."""
    power = min(max(int(count).bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**power:,.{1 if power else 0}f} {('B', 'KiB', 'MiB', 'GiB')[power]}"


@dataclass(frozen=True)
class Chip:
    """One Ascend chip. The defaults describe the 910B1; `dataclasses.replace` makes variants."""

    name: str = "Ascend910B1"
    arch: int = 2201
    """The instruction set: 2201 for the 910B family, 3510 for the 950."""
    cube_cores: int = 24
    vector_cores: int = 48
    clock_mhz: int = 1850
    gm_bytes: int = 64 * GIB
    hbm_gb_per_s: int = 1600
    l2_bytes: int = 192 * MIB
    ub_bytes: int = 192 * KIB
    l1_bytes: int = 512 * KIB
    l0a_bytes: int = 64 * KIB
    l0b_bytes: int = 64 * KIB
    l0c_bytes: int = 128 * KIB
    bt_bytes: int = 1 * KIB
    fb_bytes: int = 7 * KIB

    def __post_init__(self) -> None:
        if self.arch not in (2201, 3510):
            raise ValueError(f"a chip's arch is 2201 or 3510, not {self.arch!r}")
        for name, value in vars(self).items():
            if name.endswith(("_cores", "_mhz", "_bytes", "_per_s")) and value < 1:
                raise ValueError(f"a chip's {name} must be positive, not {value!r}")

    @property
    def index_bytes(self) -> int:
        """The buffer that holds two bits of sparsity index for each byte of L0B."""
        return self.l0b_bytes // 4

    def capacity(self, memory: str) -> int:
        """Bytes in the memory of that name, such as "UB"."""
        size: int = getattr(self, f"{memory.lower()}_bytes")
        return size

    @staticmethod
    def of(chip: "str | Chip") -> "Chip":
        """The chip of that name, in any letter case and with or without "Ascend"."""
        if isinstance(chip, Chip):
            return chip
        for name, known in CHIPS.items():
            if str(chip).strip().lower().removeprefix("ascend") == name[len("Ascend") :].lower():
                return known
        raise ValueError(f"unknown chip {chip!r}; choose from {', '.join(CHIPS)}")


_910B3 = Chip("Ascend910B3", cube_cores=20, vector_cores=40, clock_mhz=1800)

CHIPS = {
    chip.name: chip
    for chip in (
        Chip(),
        Chip("Ascend910B2", clock_mhz=1800),
        _910B3,
        replace(
            _910B3,
            name="Ascend910B4",
            clock_mhz=1500,
            l2_bytes=96 * MIB,
            gm_bytes=32 * GIB,
            hbm_gb_per_s=800,
        ),
        Chip(
            "Ascend950PR_9599",
            arch=3510,
            cube_cores=36,
            vector_cores=72,
            clock_mhz=1800,
            gm_bytes=128 * GIB,
            l2_bytes=128 * MIB,
            ub_bytes=248 * KIB,
            l0c_bytes=256 * KIB,
            bt_bytes=4 * KIB,
            fb_bytes=6 * KIB,
        ),
    )
}
