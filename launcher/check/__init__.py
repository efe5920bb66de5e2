"""The check command. Its own process only hands out subjects and prints their results."""

from collections.abc import Sequence


def main(argv: Sequence[str]) -> int:
    from launcher.check import command

    return command.main(argv)
