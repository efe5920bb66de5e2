"""Chips as data: core counts, clocks and buffer sizes."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from mcore.arch import A2, A5, Arch

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

BLOCK = 32
"""Bytes in a block, the unit of DMA and vector addressing."""

EVENT_IDS = 8
"""The ids of each flag between two pipes."""

CACHE_LINE = 64
"""Bytes in a line of the scalar unit's data cache."""

ALIGNMENT = {"GM": 1, "UB": 32, "L1": 32, "L0A": 512, "L0B": 512, "L0C": 64, "BT": 64, "FB": 64}
"""Bytes to which an operand's address is aligned, unless its instruction says otherwise."""

SPECIAL_REGISTERS = {"CMPMASK": 16} | dict.fromkeys(
    ["DEQSCALE", "ACC_VAL", "REDUCED", "RSVD_CNT", "VMS4_SR"], 8
)
"""The bytes of each register that holds data, and so is a memory like the buffers."""


VECTOR_UBS, CUBE_L1 = ("vector core 0's UB", "vector core 1's UB"), "the cube core's L1"
PARTNER_BUFFERS = {**dict.fromkeys(VECTOR_UBS, "UB"), CUBE_L1: "L1"}
"""The memories by which a core writes to another of its block, and what each is to that core."""
SCALE_BUFFERS = {"L0A": "L0A_MX", "L0B": "L0B_MX"}
"""Where the 950 keeps the scales of each operand."""


def format_bytes(count: float) -> str:
    """Such as "1.5 MiB"."""
    power = min(max(int(count).bit_length() - 1, 0) // 10, 3)
    return f"{count / 1024**power:,.{1 if power else 0}f} {('B', 'KiB', 'MiB', 'GiB')[power]}"


@dataclass(frozen=True)
class Chip:
    """One Ascend chip. The defaults describe the 910B1; `dataclasses.replace` makes variants."""

    name: str = "Ascend910B1"
    arch: Arch = A2
    """The generation of its cores."""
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
        object.__setattr__(self, "arch", Arch.of(self.arch))
        for name, value in vars(self).items():
            if name.endswith(("_cores", "_mhz", "_bytes", "_per_s")) and value < 1:
                raise ValueError(f"a chip's {name} must be positive, not {value!r}")

    @property
    def index_bytes(self) -> int:
        """The buffer that holds two bits of sparsity index for each byte of L0B."""
        return self.l0b_bytes // 4

    @property
    def l0a_mx_bytes(self) -> int:
        return self.l0a_bytes // 16

    @property
    def l0b_mx_bytes(self) -> int:
        return self.l0b_bytes // 16

    def capacity(self, memory: str) -> int:
        """Bytes in the memory of that name, such as "UB"."""
        memory = PARTNER_BUFFERS.get(memory, memory)
        return SPECIAL_REGISTERS.get(memory) or int(getattr(self, f"{memory.lower()}_bytes"))

    @staticmethod
    def of(chip: "str | Chip") -> "Chip":
        """The chip of that name, or the first of that family. See `chips_named`."""
        return chip if isinstance(chip, Chip) else chips_named(chip)[0]


def _variants(like: Chip, prefix: str, rows: str) -> list[Chip]:
    """A row has a name's endings, the cube cores, MHz, MiB of L2, GiB of GM and GB/s of HBM."""
    chips = []
    for row in rows.strip().splitlines():
        endings, *figures = row.split()
        cubes, mhz, l2, gm, hbm = map(int, figures)
        variant = replace(
            like,
            cube_cores=cubes,
            vector_cores=2 * cubes,
            clock_mhz=mhz,
            l2_bytes=l2 * MIB,
            gm_bytes=gm * GIB,
            hbm_gb_per_s=hbm,
        )
        chips += [replace(variant, name=prefix + ending) for ending in endings.split(",")]
    return chips


# The figures are those of CANN's platform files. Those give HBM's rate only relative to other
# chips of the 950 family, so it is scaled from the 1600 GB/s of the 950PR_9599.
_950 = Chip(arch=A5, ub_bytes=248 * KIB, l0c_bytes=256 * KIB, bt_bytes=4 * KIB, fb_bytes=6 * KIB)
_910B_ROWS = """
    1           24 1850 192  64 1600
    2,2C        24 1800 192  64 1600
    3           20 1800 192  64 1600
    4           20 1500  96  32  800
    4-1         20 1500 168  32  800
"""
_910_93_ROWS = """
    91,92       24 1850 192  64 1600
    81,82       24 1800 192  64 1600
    72          20 1800 192  64 1600
    62          20 1500 168  64 1600
    63          20 1500 168  32  800
"""
_950PR_ROWS = """
    99          36 1800 128 128 1600
    89          32 1650 128 128 1600
    8b          32 1650 112 112 1400
    79          28 1650 128 128 1600
    7b,7bx      28 1650 112 112 1400
    7c          28 1650 112  84 1400
    7d          28 1650  96  96 1200
    0z           4 1650  16  24  200
"""
_950DT_ROWS = """
    91,A1       36 1800 128 144 4100
    92,A2       36 1800 128  96 4100
    95          36 1800 128  96 3100
    96          36 1800 128  64 3100
    81,81x      32 1650 128 144 4100
    82,82x      32 1650 128  96 4100
    83          32 1650 112 126 3600
    84          32 1650 112  84 3600
    85          32 1650 128  96 3100
    86          32 1650 128  64 3100
    87          32 1650 112  84 2800
    88          32 1650 112  56 2800
    71          28 1650 128 144 4100
    72          28 1650 128  96 4100
    73          28 1650 112 126 3600
    74          28 1650 112  84 3600
    75          28 1650 128  96 3100
    76          28 1650 128  64 3100
    77          28 1650 112  84 2800
    78          28 1650 112  56 2800
    0x           8 1650  32  24 1000
    0y           8 1650  32  16  700
"""

CHIPS = {
    chip.name: chip
    for chip in (
        *_variants(Chip(), "Ascend910B", _910B_ROWS),
        *_variants(Chip(), "Ascend910_93", _910_93_ROWS),
        *_variants(_950, "Ascend950PR_95", _950PR_ROWS),
        *_variants(_950, "Ascend950DT_95", _950DT_ROWS),
    )
}

FAMILIES = {
    family: [chip for name, chip in CHIPS.items() if name.startswith(f"Ascend{family}")]
    for family in ("910B", "910_93", "950", "950PR", "950DT")
}
"""The chips whose names start alike. A family's name alone stands for its first chip."""

_PRODUCTS = {"A2": "910B", "A3": "910_93", "910C": "910_93", "A5": "950", "910_95": "950"}
_OTHER_GENERATIONS = {
    r"310p\d?": "2002",
    r"310b\d?": "3002",
    r"910(a|proa|prob|premiuma)": "1001",
}


def _plain(name: str) -> str:
    return re.sub(r"^(ascend|atlas)|[\s_-]", "", name.strip().lower())


_BY_NAME = {
    **{_plain(name): [chip] for name, chip in CHIPS.items()},
    **{_plain(family): chips for family, chips in FAMILIES.items()},
    **{_plain(product): FAMILIES[family] for product, family in _PRODUCTS.items()},
}


def chips_named(name: str) -> list[Chip]:
    """One chip, or a family's. Letter case, separators and a leading "Ascend" do not matter."""
    plain = _plain(str(name))
    if plain in _BY_NAME:
        return _BY_NAME[plain]
    for pattern, arch in _OTHER_GENERATIONS.items():
        if re.fullmatch(pattern, plain):
            raise ValueError(
                f"{name} is not emulated: its cores (architecture {arch}) have other instructions "
                "and buffers than those of the 910B, the 910_93 and the 950"
            )
    raise ValueError(
        f"unknown chip {name!r}; choose a family ({', '.join(FAMILIES)}) or one of mcore.CHIPS, "
        f"such as {', '.join(chips[0].name for chips in list(FAMILIES.values())[:3])}"
    )


def name_chips(names: Collection[str]) -> str:
    """The names in a few words, with a whole family under its own name."""
    left, words = dict.fromkeys(names), []
    for family, chips in FAMILIES.items():
        if all(chip.name in left for chip in chips):
            words.append(family)
            for chip in chips:
                del left[chip.name]
    return ", ".join([*words, *left])
