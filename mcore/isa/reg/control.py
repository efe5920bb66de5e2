"""The 950's control register. Register-level code reads its own copy, in C++."""

from mcore.core.core import running
from mcore.findings import Fault
from mcore.isa.vector.saturation import saturates, set_saturation

_INFINITIES, _CASTS_WRAP = 48, 59
_EMULATED = 1 << _INFINITIES | 1 << 50 | 1 << _CASTS_WRAP | 1 << 60


def set_control(word: int) -> None:
    if others := word & ~_EMULATED:
        raise Fault("unsupported", f"bit {others.bit_length() - 1} of CTRL is not emulated")
    if saturates() == bool(word >> _INFINITIES & 1):
        set_saturation(not saturates())
    core = running.core
    core.registers = core.registers.set(casts_wrap=bool(word >> _CASTS_WRAP & 1))
