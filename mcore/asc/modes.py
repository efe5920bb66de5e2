"""The warning for a mode that a kernel leaves on."""

from sys import _getframe

from mcore.core.core import Core
from mcore.findings import Site


def must_undo(core: Core, register: str, mode: str, undo: str) -> None:
    """Warn, at the line that called this function's caller, if `register` is on at the end."""
    stack = core.stack_at(_getframe(2))

    def check() -> None:
        if getattr(core.registers, register):
            core.report(
                "state",
                f"{mode} is still on when the kernel ends",
                sites=(Site(core.state[must_undo, register]),),
                detail="it stays on for every later instruction on this core",
                help=f"call {undo} as soon as it is no longer needed",
            )

    if (must_undo, register) not in core.state:
        core.at_end.append(check)
    core.state[must_undo, register] = stack
