"""CTRL, the control register. Its bits are kept with the modes that they stand for."""

from collections.abc import Callable

from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.findings import Fault
from mcore.isa.vector import saturation
from mcore.operands.fields import I64, U64

_HF32, _HF32_TIES, _INFINITIES, _COUNTER, _CASTS_WRAP = 46, 47, 48, 56, 59
"""Bits of the control register."""
_HARMLESS = 1 << 3 | 1 << 49 | 1 << 50 | 1 << 51 | 1 << 60
"""The bits that change no result, except in register-level code."""

_harmless_bits = BlockLocal(lambda: running.core.arch.register_vectors << 60)
control_watchers: BlockLocal[list[Callable[[int], None]]] = BlockLocal(list)
"""Functions that are called with each new value of the control register."""


def get_ctrl() -> I64:
    registers = running.core.registers
    bits = {
        _HF32: registers.hf32,
        _HF32_TIES: registers.hf32_ties_to_zero,
        _INFINITIES: not saturation.saturates(),
        _COUNTER: registers.counter_mode,
        _CASTS_WRAP: registers.casts_wrap,
    }
    return sum(on << bit for bit, on in bits.items()) | _harmless_bits.get()


def set_ctrl(word: U64) -> None:
    core, on = running.core, {bit for bit in range(64) if (word & ~_HARMLESS) >> bit & 1}
    if others := on - {_HF32, _HF32_TIES, _INFINITIES, _COUNTER, _CASTS_WRAP}:
        raise Fault("unsupported", f"bit {min(others)} of the control register is not emulated")
    _harmless_bits.set(word & _HARMLESS)
    saturation.set_saturation(_INFINITIES not in on)
    core.registers = core.registers.set(
        hf32=_HF32 in on,
        hf32_ties_to_zero=_HF32_TIES in on,
        counter_mode=_COUNTER in on,
        casts_wrap=_CASTS_WRAP in on,
    )
    for tell in control_watchers.get():
        tell(word)
