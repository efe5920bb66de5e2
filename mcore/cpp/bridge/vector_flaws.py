"""The words for each `Flaw` of a vector function."""

from mcore.cpp.protocol.vector_unit import Flaw
from mcore.findings import Finding

_BARRIER = "put LocalMemBar<MemType::{}, MemType::{}>() between the two"

FINDINGS = {
    Flaw.BLANK: Finding(
        "uninitialised",
        "lanes of a register that were never written reach GM or the scalar unit",
        help="fill the register with Duplicate first, or mask those lanes off",
    ),
    Flaw.LOAD_OUTSIDE: Finding(
        "out-of-bounds",
        "a load runs past its buffer in UB, and those lanes reach GM or the scalar unit",
        help="mask those lanes off, or make the buffer larger",
    ),
    Flaw.OUTSIDE_UB: Finding(
        "out-of-bounds",
        "a register is stored outside UB",
        help="mask the last lanes off with UpdateMask, or make the buffer larger",
    ),
    Flaw.SCALAR_OUTSIDE: Finding(
        "out-of-bounds",
        "a vector function reads a scalar outside its buffer in UB",
        help="make the buffer larger, or the index smaller",
    ),
    Flaw.MISALIGNED: Finding(
        "misaligned",
        "a register is loaded or stored at an address that its mode does not allow",
        help="round offsets up, or use LoadUnAlign and StoreUnAlign",
    ),
    Flaw.LOAD_AFTER_STORE: Finding(
        "pipe-race",
        "a vector function loads what it has stored, and the load may overtake the store",
        help=_BARRIER.format("VEC_STORE", "VEC_LOAD"),
    ),
    Flaw.LOAD_LONG_AFTER_STORE: Finding(
        "pipe-race",
        "a vector function loads what it has stored, and only their distance keeps them in order",
        help=_BARRIER.format("VEC_STORE", "VEC_LOAD"),
        severity="warning",
    ),
    Flaw.STORE_AFTER_STORE: Finding(
        "pipe-race",
        "a vector function stores two registers to the same bytes, and either may come last",
        help=_BARRIER.format("VEC_STORE", "VEC_STORE"),
        severity="warning",
    ),
    Flaw.STORE_AFTER_LOAD: Finding(
        "pipe-race",
        "a vector function overwrites what it has loaded, and the store may overtake the load",
        help=_BARRIER.format("VEC_LOAD", "VEC_STORE"),
        severity="warning",
    ),
    Flaw.SCALAR_AFTER_LOAD: Finding(
        "pipe-race",
        "a scalar overwrites what its vector function has loaded, and may overtake the load",
        help=_BARRIER.format("VEC_LOAD", "SCALAR_STORE"),
        severity="warning",
    ),
    Flaw.STORE_AFTER_SCALAR: Finding(
        "pipe-race",
        "a vector function overwrites a scalar that it has read, and may overtake the read",
        help=_BARRIER.format("SCALAR_LOAD", "VEC_STORE"),
        severity="warning",
    ),
    Flaw.SCALAR_RACE: Finding(
        "pipe-race",
        "a vector function reaches the same bytes by a register and by a scalar, in either order",
        help="put a LocalMemBar between the two, such as one from VEC_STORE to SCALAR_LOAD",
    ),
    Flaw.SCALAR_UNWRITTEN: Finding(
        "uninitialised",
        "values that were never initialised are read",
        help="write those bytes of UB before the vector function reads them",
    ),
    Flaw.UNDEFINED_INDEX: Finding(
        "out-of-bounds",
        "an enabled lane of a scatter has an undefined index, so it may write anywhere",
        help="mask off the lanes that have no index",
    ),
    Flaw.UNDEFINED_COUNT: Finding(
        "uninitialised",
        "a Squeeze counts lanes of its mask that are undefined, so the AR register is too",
        help="compare only the lanes that hold data, under a mask from UpdateMask",
    ),
    Flaw.UNPRIMED: Finding(
        "state",
        "an unaligned load takes its first bytes from a register that does not hold them",
        help="call LoadUnAlignPre with this address first, and again after every jump",
        severity="error",
    ),
    Flaw.UNFLUSHED: Finding(
        "state",
        "the last bytes of an unaligned store stay in their register, and never reach UB",
        help="call StoreUnAlignPost with the address at which the store ended, before any jump",
        severity="error",
    ),
    Flaw.UNCLEARED: Finding(
        "state",
        "a store adds the AR register to its address, but AR holds what an earlier kernel left",
        help="call ClearSpr<SpecialPurposeReg::AR>() first",
        severity="error",
    ),
    Flaw.UNSQUEEZED: Finding(
        "state",
        "a store by the AR register has no count",
        help="put one Squeeze with GatherMaskMode::STORE_REG before each such store",
        severity="error",
    ),
}
ACTIONS = {
    Flaw.BLANK: ("store",),
    Flaw.LOAD_OUTSIDE: ("load",),
    Flaw.STORE_AFTER_SCALAR: ("load", "store"),
    Flaw.LOAD_AFTER_STORE: ("store", "load"),
    Flaw.LOAD_LONG_AFTER_STORE: ("store", "load"),
    Flaw.STORE_AFTER_STORE: ("store", "store"),
    Flaw.STORE_AFTER_LOAD: ("load", "store"),
    Flaw.SCALAR_AFTER_LOAD: ("load", "store"),
    Flaw.UNFLUSHED: ("next", "store"),
}
"""What the sites of a flaw do, the other one first."""
PLACELESS = Flaw.BLANK, Flaw.UNDEFINED_INDEX, Flaw.UNCLEARED, Flaw.UNSQUEEZED
"""The flaws that concern no particular bytes of UB."""
