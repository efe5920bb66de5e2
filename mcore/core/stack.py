"""Source positions of a running kernel."""

import os
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType

from mcore.core.memory import Spot
from mcore.findings import NOWHERE, Frame, Stack

_LIBRARY = os.path.dirname(os.path.dirname(__file__)) + os.sep
WRAPPER_FILE = _LIBRARY + "<wrapper>"
"""The file name of generated functions that make one call each, and so tell nothing of its site."""


def outwards(frame: FrameType | None, root: FrameType | None) -> Iterator[tuple[FrameType, int]]:
    """Frames and their current lines, from `frame` out to just inside `root`."""
    while frame is not None and frame is not root:
        yield frame, frame.f_lineno
        frame = frame.f_back


def is_library(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_LIBRARY)


def is_library_file(file: str) -> bool:
    return file.startswith(_LIBRARY)


def kernel_stack(frames: Iterable[tuple[FrameType, int]]) -> Stack:
    """The user's frames among `frames`."""
    user = [(frame.f_code, line) for frame, line in frames if not is_library(frame)]
    return tuple([Frame(code.co_filename, line, code.co_name) for code, line in user]) or NOWHERE


def resolve(spot: Spot | None) -> Stack:
    if spot is None:
        return NOWHERE
    if not isinstance(spot[0], CodeType):
        return spot
    code, offset = spot
    line = next((line for _, end, line in code.co_lines() if offset < end), None)
    return (Frame(code.co_filename, line or code.co_firstlineno, code.co_name),)
