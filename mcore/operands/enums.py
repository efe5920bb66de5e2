"""The enumerations of memory and synchronisation, with pyasc's names and values."""

from enum import IntEnum

from mcore.arch import Pipe

__all__ = [
    "CacheLine",
    "CacheMode",
    "CacheRwMode",
    "DcciDst",
    "HardEvent",
    "MemDsbT",
    "PipeID",
    "TPosition",
]


class TPosition(IntEnum):
    """A logical place for a tensor. `MEMORY_OF` gives the physical buffer."""

    GM = 0
    A1 = 1
    A2 = 2
    B1 = 3
    B2 = 4
    C1 = 5
    C2 = 6
    CO1 = 7
    CO2 = 8
    VECIN = 9
    VECOUT = 10
    VECCALC = 11
    LCM = 11
    MAX = 12
    TSCM = 13
    C2PIPE2GM = 14


MEMORY_OF = {
    TPosition[position]: memory
    for memory, positions in {
        "GM": "GM CO2",
        "UB": "VECIN VECOUT VECCALC",
        "L1": "A1 B1 C1 TSCM",
        "L0A": "A2",
        "L0B": "B2",
        "L0C": "CO1",
        "BT": "C2",
        "FB": "C2PIPE2GM",
    }.items()
    for position in positions.split()
}


class PipeID(IntEnum):
    PIPE_S = 0
    PIPE_V = 1
    PIPE_M = 2
    PIPE_MTE1 = 3
    PIPE_MTE2 = 4
    PIPE_MTE3 = 5
    PIPE_ALL = 6
    PIPE_MTE4 = 7
    PIPE_MTE5 = 8
    PIPE_V2 = 9
    PIPE_FIX = 10


PIPE_OF = {PipeID[f"PIPE_{pipe.name}"]: pipe for pipe in Pipe}


class HardEvent(IntEnum):
    """`A_B` is a flag that pipe A sets and pipe B waits for."""

    MTE2_MTE1 = 0
    MTE1_MTE2 = 1
    MTE1_M = 2
    M_MTE1 = 3
    MTE2_V = 4
    V_MTE2 = 5
    MTE3_V = 6
    V_MTE3 = 7
    M_V = 8
    V_M = 9
    V_V = 10
    MTE3_MTE1 = 11
    MTE1_MTE3 = 12
    MTE1_V = 13
    MTE2_M = 14
    M_MTE2 = 15
    V_MTE1 = 16
    M_FIX = 17
    FIX_M = 18
    MTE3_MTE2 = 19
    MTE2_MTE3 = 20
    S_V = 21
    V_S = 22
    S_MTE2 = 23
    MTE2_S = 24
    S_MTE3 = 25
    MTE3_S = 26
    MTE2_FIX = 27
    FIX_MTE2 = 28
    FIX_S = 29
    M_S = 30
    FIX_MTE3 = 31
    MTE1_FIX = 32
    FIX_MTE1 = 33
    FIX_FIX = 34


PIPES_OF = {event: tuple(Pipe[name] for name in event.name.split("_")) for event in HardEvent}


class CacheLine(IntEnum):
    SINGLE_CACHE_LINE = 0
    ENTIRE_DATA_CACHE = 1


class DcciDst(IntEnum):
    CACHELINE_ALL = 0
    CACHELINE_UB = 1
    CACHELINE_OUT = 2
    CACHELINE_ATOMIC = 3


class CacheMode(IntEnum):
    CACHE_MODE_NORMAL = 0
    CACHE_MODE_DISABLE = 1
    CACHE_MODE_LAST = 2
    CACHE_MODE_PERSISTENT = 4


class CacheRwMode(IntEnum):
    READ = 1
    WRITE = 2
    RW = 3


class MemDsbT(IntEnum):
    ALL = 0
    DDR = 1
    UB = 2
    SEQ = 3
