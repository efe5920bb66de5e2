"""The warning for a mode that a kernel leaves on."""

from sys import _getframe

from mcore.core.block_local import BlockLocal
from mcore.core.core import Core
from mcore.findings import Site, Stack

_turned_on = BlockLocal(dict[str, Stack])
"""Where each mode was last turned on."""


def must_undo(core: Core, register: str, mode: str, undo: str) -> None:
    """Warn, at the line that called this function's caller, if `register` is on at the end."""
    must_undo_at(core, core.stack_at(_getframe(2)), register, mode, undo)


def must_undo_at(core: Core, stack: Stack, register: str, mode: str, undo: str) -> None:
    """Warn at `stack` if `register` is on at the end."""
    turned_on = _turned_on.get()

    def check() -> None:
        if getattr(core.registers, register):
            core.report(
                "state",
                f"{mode} is still on when the kernel ends",
                sites=(Site(turned_on[register]),),
                detail="it stays on for every later instruction on this core",
                help=f"call {undo} as soon as it is no longer needed",
            )

    if register not in turned_on:
        core.at_end.append(check)
    turned_on[register] = stack
