"""The cores of one launch: how they are numbered, and who signals whom."""

import re
from enum import Enum
from typing import NamedTuple

from mcore.chip import CUBE_L1, VECTOR_UBS

AIC, AIV = "AIC", "AIV"
MAX_BLOCKS = 65535

USER_FLAGS = 16
"""The cross-core flags that kernels can name. The Matmul library has more."""
TO_CUBE, TO_VECTOR = 3, 4
"""The Matmul library's modes: from one vector core to its cube core, and back. `TO_VECTOR + 1`
leads to the block's second vector core."""
PAIR_FLAGS = 2 * USER_FLAGS
"""The first flag of the 950's mode 4, which has those modes too. A vector core has 16 counters for
it, and a cube core 16 for each vector core."""
FLAGS = PAIR_FLAGS + 2 * USER_FLAGS


def name_flag(flag: int) -> str:
    """A kernel's cross-core flag in words, by the id under which its receiver waits for it."""
    words = f"{flag - PAIR_FLAGS} of mode 4" if flag >= PAIR_FLAGS else flag
    return f"cross-core flag {words}"


def is_library_flag(flag: int) -> bool:
    return USER_FLAGS <= flag < PAIR_FLAGS


class KernelType(Enum):
    """Which cores run each block of a kernel."""

    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


_CORES_PER_BLOCK = {
    KernelType.AIV_ONLY: (0, 1),
    KernelType.MIX_AIV_HARD_SYNC: (0, 1),
    KernelType.MIX_AIV_1_0: (0, 1),
    KernelType.AIC_ONLY: (1, 0),
    KernelType.MIX_AIC_HARD_SYNC: (1, 0),
    KernelType.MIX_AIC_1_0: (1, 0),
    KernelType.MIX_AIC_1_1: (1, 1),
    KernelType.MIX_AIC_1_2: (1, 2),
}


class CoreId(NamedTuple):
    """A core as its kernel sees it: "AIC" or "AIV", and the value of `get_block_idx`."""

    kind: str
    number: int

    def __str__(self) -> str:
        return f"{self.kind} {self.number}"

    @staticmethod
    def of(name: int | str) -> "CoreId":
        """The core called "AIC 0", "aiv3" or just 3, which leaves its kind open."""
        match = re.fullmatch(r"\s*(AIC|AIV|)[\s:]*(\d+)\s*", str(name).upper())
        if not match:
            raise ValueError(f"a core is named like 3, AIV3 or AIC0, not {name!r}")
        return CoreId(match[1], int(match[2]))

    def within(self, grid: "Grid") -> "CoreId":
        """This core in a launch. An open kind means a vector core, unless the launch has none."""
        return self._replace(kind=self.kind or (AIV if grid.vectors_per_block else AIC))


class Grid(NamedTuple):
    """`blocks` groups of cube and vector cores.

    An *actor* is one core's run of one block. Cube actors are numbered first, then vector actors.
    """

    blocks: int
    cubes_per_block: int
    vectors_per_block: int

    @classmethod
    def of(cls, kernel_type: KernelType, blocks: int) -> "Grid":
        return cls(blocks, *_CORES_PER_BLOCK[kernel_type])

    @property
    def cubes(self) -> int:
        return self.blocks * self.cubes_per_block

    @property
    def actors(self) -> int:
        return self.blocks * (self.cubes_per_block + self.vectors_per_block)

    @property
    def mixed(self) -> bool:
        return bool(self.cubes_per_block and self.vectors_per_block)

    def core(self, actor: int) -> CoreId:
        cubes = self.cubes
        return CoreId(AIC, actor) if actor < cubes else CoreId(AIV, actor - cubes)

    def holder(self, actor: int, memory: str) -> int:
        """The actor whose buffer `actor` reaches under that name."""
        cubes, ratio = self.cubes, self.vectors_per_block
        if memory == CUBE_L1:
            return (actor - cubes) // ratio
        return cubes + actor * ratio + VECTOR_UBS.index(memory) if memory in VECTOR_UBS else actor

    def route(self, actor: int, mode: int) -> tuple[range, range]:
        """The senders and receivers of a cross-core flag that `actor` sets in `mode`.

        Every receiver's counter gains one when every sender has set the flag once more.
        """
        cubes, ratio = self.cubes, self.vectors_per_block
        is_cube = actor < cubes
        if mode == 0:
            peers = range(cubes) if is_cube else range(cubes, self.actors)
            return peers, peers
        block = actor if is_cube else (actor - cubes) // ratio
        cube = range(block, block + self.cubes_per_block)
        vectors = range(cubes + block * ratio, cubes + (block + 1) * ratio)
        if mode == TO_CUBE:
            return range(actor, actor + 1), cube
        if mode >= TO_VECTOR:
            return cube, vectors[mode - TO_VECTOR :][:1]
        if mode == 1:
            return vectors, vectors
        return (cube, vectors) if is_cube else (vectors, cube)
