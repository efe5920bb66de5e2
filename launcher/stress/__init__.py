"""The stress command. A job imports this package too, and needs no Hypothesis."""

from collections.abc import Sequence


def main(argv: Sequence[str]) -> int:
    from launcher.stress import command

    return command.main(argv)
