"""What `check` can judge. A new kind of subject is a row of `KINDS`, and a class like `Subject`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from launcher.check import solution_files
from launcher.projects.source import Source

if TYPE_CHECKING:
    from mcore import Chip, Device
    from mcore.testing import Trial

_NOT_SEARCHED = {"build", "build_out", "node_modules", "__pycache__"}


class NotLaunched(Exception):
    """A case's result is right, but owes nothing to the subject's kernels."""


class Settings(NamedTuple):
    source: Source
    """The subject's path, with the options for building it and for finding its reference."""
    directory: str
    """Where relative paths start."""
    budget: float
    seed: int
    cores: int | None
    invent: bool
    check: str
    timeout: float | None
    device: dict[str, Any]
    """More arguments of `Device`."""


class Case(Protocol):
    """One run of a subject. The methods of both say what went wrong by what they raise.

    That is `Unsupported` or `BuildError`, `Refused`, `BadReference`, `Skipped`, `NotLaunched` or
    `KernelError`.
    """

    @property
    def name(self) -> str: ...

    @property
    def elements(self) -> int:
        """The case's size, from which its time is estimated."""

    @property
    def guess(self) -> str:
        """What mcore guessed beyond sizes, if it invented the case. Otherwise empty."""

    def __str__(self) -> str:
        """The shapes or sizes, so that the verdict can say what a case was shrunk to."""

    def shrunk(self, elements: int) -> "Case | None":
        """A smaller case, of at most that many elements if there is one."""

    def build(self, device: "Device") -> None:
        """Build the kernel, and do whatever else should not count against the budget."""

    def run(self, device: "Device") -> "Trial":
        """Launch. A trial with neither a report nor an error has launched no kernel."""

    def compare(self, trial: "Trial") -> None:
        """Set the trial's `error` to a `Mismatch`, or name the right outputs in `compared`."""

    def command(self) -> str:
        """A command line that runs this case again."""


Watch = Callable[[], AbstractContextManager[object]]
"""Entered around each call of a reference, so that its crash or hang is blamed on it."""


class Subject(Protocol):
    """What gets a verdict. Its constructor takes the `Settings` and builds it, in its own job."""

    @property
    def name(self) -> str: ...

    @property
    def chip(self) -> "Chip": ...

    def load_reference(self, watch: Watch) -> str | None:
        """The reference's path, if there is one. If this raises, the cases still run."""

    def cases(self) -> Iterable[Case | tuple[str, ValueError]]:
        """Each case, or its name with the reason why it cannot run."""

    def build_kernel(self) -> None:
        """Called last, so that a kernel for which no case has run is still known to build."""


class Kind(NamedTuple):
    name: str
    claims: Callable[[Path], bool]
    """Whether a file or directory is a subject. It is asked of every one, so it imports nothing."""
    subject: str
    """The class, as "module:name"."""


def _is_project(path: Path) -> bool:
    return (path / "op_host").is_dir() and (path / "op_kernel").is_dir()


KINDS = [
    Kind("project", _is_project, "launcher.check.projects:ProjectSubject"),
    Kind("solution", solution_files.claims, "launcher.check.solutions:SolutionSubject"),
]


def find(paths: Sequence[str]) -> dict[str, Kind]:
    """The subjects at or under the paths, each once, by their paths as those were typed."""
    found: dict[Path, tuple[str, Kind]] = {}
    for typed in paths:
        (top := Path(typed).expanduser()).stat()
        if not (under := list(_search(top, set()))):
            raise ValueError(
                f"{typed} holds no operator project, which is a directory with op_host and "
                "op_kernel, and no benchmark solution"
            )
        for path, kind in under:
            found.setdefault(path.resolve(), (str(path), kind))
    return dict(found.values())


def _search(path: Path, seen: set[str]) -> Iterator[tuple[Path, Kind]]:
    if kind := next((kind for kind in KINDS if kind.claims(path)), None):
        yield path, kind
    elif path.is_dir() and (real := os.path.realpath(path)) not in seen:
        seen.add(real)
        for name in sorted(os.listdir(path)):
            if not name.startswith(".") and name not in _NOT_SEARCHED:
                yield from _search(path / name, seen)
