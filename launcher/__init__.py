"""The command line, one folder for each command, beside what the commands share.

A folder's `command.py` has `main(argv) -> int`, and is imported only when the command is used. It
refuses bad input by raising `ValueError`, `TypeError`, `OSError` or `MemoryError`, which the entry
point prints as one line.
"""

COMMANDS = {
    "check": "give a verdict on each operator project under some paths",
    "run": "run an unmodified pyasc script or Ascend C program",
    "scale": "measure how an operator scales with the core count",
    "stress": "search shapes, core counts and schedules for a failure",
}
"""The commands by folder. With none of these first, the command is `op`."""

CLEAN, FAILED, USAGE, INTERRUPTED = 0, 1, 2, 130
