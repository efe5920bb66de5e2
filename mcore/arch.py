"""The generations of the AI Core, each as a record of what it can do.

Code asks an `Arch` for a feature. Tables that hold a figure for each generation are keyed by `A2`
and `A5`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self


class Pipe(IntEnum):
    """The instruction queues of a core. They run side by side, unordered unless synchronised."""

    S = 0
    V = 1
    M = 2
    MTE1 = 3
    MTE2 = 4
    MTE3 = 5
    FIX = 6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Arch(int):
    """One generation. As an integer it is the value of `__NPU_ARCH__`."""

    number: int
    name: str
    """What its chips are commonly called."""
    core_version: int
    """The core's design, such as 220: `__CCE_AICORE__`, and the digits of `__DAV_C220_VEC__`."""
    project_macros: tuple[str, ...] = ()
    """What the toolkit's build of an operator project defines besides."""

    malloc_padding_bytes: int = 0
    """What `aclrtMalloc` adds to a size, after rounding it up to whole blocks."""
    l2_rate: int
    ddr_rate: int
    """The bytes for each cycle from L2 and from HBM, as the platform tells a tiling function."""

    # Copies
    copy_pipes: Mapping[tuple[str, str], Pipe]
    """The pipe that copies from one memory to another, for each path that is emulated."""
    shared_buffers: bool = False
    """A cube core can write to the UB of its vector cores, and they to its L1."""
    loop_mode: bool = False
    """Registers put two more loops around the copies between GM and UB."""
    nd_dma: bool = False
    """A load from GM can run through five loops."""
    compact_copies: bool = False
    """`data_copy_pad` can pack its bursts, step backwards in GM and load L1."""
    dn_to_nz: bool = False
    """Column-major matrices can be loaded as fractals."""
    byte_nz_to_nd: bool = False
    """The library copies NZ matrices of 8-bit elements out of UB."""

    # The cube and its feeders
    zz_l0a: bool = False
    """L0A holds its fractals row by row, and not column by column."""
    gm_to_l0: bool = False
    """L0A and L0B can be loaded from GM and filled with a constant."""
    load_2d_v2: bool = False
    """Loads from L1 walk two axes of fractals. The library translates the older forms."""
    load_3d_pitch: bool = False
    """An img2col load takes its repeats and its pitch from a register, and transposes bytes."""
    load_3d_any_rows: bool = False
    """An img2col window may end within a fractal of rows anywhere in the patch matrix."""
    load_3d_boundary: bool = False
    """An img2col load can wrap round in L1."""
    int4_cube: bool = False
    small_float_cube: bool = False
    """The cube multiplies floats of 8 and 4 bits, also with a scale for each 32 of them."""
    sparse_cube: bool = False
    gemv_switch: bool = False
    """`mmad` can be told to treat a single row as a matrix."""
    hf32_mantissa_bits: int
    float32_mmad_cycles: int
    """Cycles for one pair of float32 fractals. Every other type, and HF32, takes one."""
    bias_unit_bytes: int
    """What the length of a copy to BT counts."""
    bfloat16_bias: bool = False
    """A copy to BT widens bfloat16, as it does float16."""
    scales_alignment: int
    """Bytes to which scale words in L1 are aligned, for their copy to FB."""
    staged_scales: int = 256
    """The scales that the library's `fixpipe` copies to FB at once. More go in halves of that."""
    fixpipe_v2: bool = False
    """The fixpipe counts its source pitch in rows, converts and lays out more, and reaches UB."""
    dequant_shift: bool = False
    """A scale word can shift integer sums right before it scales them."""

    # The vector unit
    register_vectors: bool = False
    """The vector unit computes in registers, and the calls on tensors are library loops over them.

    Such calls keep their order, need no work buffer, and set the mask register only if given bits.
    """
    simt: bool = False
    """The vector unit also runs threads, which reach GM through a cache that lies in UB."""
    fused_multiply_add: bool = False
    """A multiply-add rounds once, and not after the product too."""
    flushes_denormals: bool = False
    """Division and the transcendental functions flush subnormal numbers to zero."""
    estimates_reciprocals: bool = False
    """`reciprocal` and `rsqrt` give 8 bits of mantissa, and are not made from a division."""
    rounding_shift: bool = False
    """A shift to the right can round to nearest."""
    ub_write_groups: int
    """The groups of banks that can each take a write in one cycle."""
    ub_bank_blocks: int
    """Blocks after which the addresses of a group move on to its next bank."""

    # Synchronisation and the libraries
    queue_mutexes: bool = False
    """A vector core's queues guard their buffers with mutexes, which use up no event ids."""
    pool_reset_keeps_start: bool = False
    """After its `reset`, a `TBufPool` gives out its own memory again, and not that from byte 0."""
    pipe_waits: bool = False
    """A cross-core wait can stall a single pipe, and a flag can go to a single vector core."""
    ub_message_bytes: int = 0
    l1_message_bytes: int = 0
    """The tops of UB and L1, where the Matmul library writes messages to other cores."""
    matmul_gm_messages: bool = False
    """A vector core's Matmul sends its messages through GM, and some calls at once."""
    matmul_pitch_limit: bool = False
    """The Matmul library loads rows of more than 65535 elements only if told to check for them."""

    def __new__(cls, *, number: int, **features: Any) -> Self:
        return super().__new__(cls, number)

    def __reduce__(self) -> tuple[object, ...]:
        return Arch.of, (self.number,)

    @staticmethod
    def of(number: int) -> "Arch":
        """The generation with that `__NPU_ARCH__`."""
        for arch in ARCHS:
            if arch == number:
                return arch
        raise ValueError(f"a chip's arch is {' or '.join(map(str, ARCHS))}, not {number!r}")


_COPY_PIPES = {
    ("GM", "UB"): Pipe.MTE2,
    ("UB", "GM"): Pipe.MTE3,
    ("UB", "UB"): Pipe.V,
    ("GM", "L1"): Pipe.MTE2,
}

A2 = Arch(
    number=2201,
    name="910B",
    core_version=220,
    l2_rate=110,
    ddr_rate=32,
    malloc_padding_bytes=32,
    copy_pipes={**_COPY_PIPES, ("L1", "GM"): Pipe.MTE3},
    zz_l0a=True,
    gm_to_l0=True,
    load_3d_boundary=True,
    int4_cube=True,
    sparse_cube=True,
    hf32_mantissa_bits=11,
    float32_mmad_cycles=2,
    bias_unit_bytes=64,
    scales_alignment=32,
    dequant_shift=True,
    estimates_reciprocals=True,
    rounding_shift=True,
    ub_write_groups=16,
    ub_bank_blocks=2048,
    ub_message_bytes=128,
    l1_message_bytes=128,
    matmul_gm_messages=True,
    matmul_pitch_limit=True,
)
"""The cores of the Atlas A2 and A3 products: the 910B and the 910_93."""

A5 = Arch(
    number=3510,
    name="950",
    core_version=310,
    project_macros=("__DAV_C310__",),
    l2_rate=100,
    ddr_rate=31,
    copy_pipes={**_COPY_PIPES, ("UB", "L1"): Pipe.MTE3, ("L1", "UB"): Pipe.MTE1},
    shared_buffers=True,
    loop_mode=True,
    nd_dma=True,
    compact_copies=True,
    dn_to_nz=True,
    byte_nz_to_nd=True,
    load_2d_v2=True,
    load_3d_pitch=True,
    load_3d_any_rows=True,
    small_float_cube=True,
    gemv_switch=True,
    hf32_mantissa_bits=10,
    float32_mmad_cycles=8,
    bias_unit_bytes=32,
    bfloat16_bias=True,
    scales_alignment=64,
    staged_scales=1024,
    fixpipe_v2=True,
    register_vectors=True,
    simt=True,
    fused_multiply_add=True,
    flushes_denormals=True,
    ub_write_groups=8,
    ub_bank_blocks=8192,
    queue_mutexes=True,
    pool_reset_keeps_start=True,
    pipe_waits=True,
)
"""The cores of the 950PR and the 950DT."""

ARCHS = A2, A5
