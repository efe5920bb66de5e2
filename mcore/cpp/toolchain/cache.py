"""The build cache: directories named by the hash of what went into them, shared by processes."""

import fcntl
import hashlib
import io
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MAX_ENTRIES = 2000
"""An entry takes about 200 KB on average. An operator project has some 20 of them."""

# MCORE_CACHE may name a directory that has other contents. A killed build leaves a partial one.
_KINDS = "host|include|library|manifest|object|runtime|text|toolkit"
_OURS = re.compile(rf"(?:{_KINDS})-[0-9a-f]{{24}}(?:\.partial-\w+)?")
_CHECKSUM = ".checksum"
_CHECKED_BYTES = 16 << 20
"""Of a precompiled header, which may take 500 MB, only so much and its length are checked."""


def root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("MCORE_CACHE") or Path(home, "mcore")).absolute()


def entry(kind: str, inputs: Iterable[str]) -> Path:
    """Where the product of `inputs` is kept, once it is made."""
    digest = hashlib.sha256("\0".join(inputs).encode(errors="surrogateescape")).hexdigest()
    return root() / f"{kind}-{digest[:24]}"


def is_whole(made: Path) -> bool:
    """Whether an entry exists and still has what was put in it. If so, it counts as used now."""
    try:
        whole = (made / _CHECKSUM).read_text("latin-1") == _checksum(made)
    except OSError:
        return False
    return touch(made) and whole


def touch(made: Path) -> bool:
    """Count an entry as used now. Gives whether it exists."""
    with suppress(OSError):  # The cache may be read-only.
        os.utime(made)
    return made.exists()


def _checksum(directory: str | Path) -> str:
    total = 0
    for each in sorted(os.scandir(directory), key=lambda each: each.name):
        if each.is_symlink():
            data = os.fsencode(os.readlink(each))
        elif each.is_dir():
            data = _checksum(each.path).encode()
        elif each.name != _CHECKSUM:
            with io.FileIO(each.path) as file:
                data = file.read(_CHECKED_BYTES) + str(each.stat().st_size).encode()
        else:
            continue
        total = zlib.crc32(data, zlib.crc32(os.fsencode(each.name), total))
    return f"{total:08x}"


def provide(wanted: Path, make: Callable[[Path], object]) -> Path:
    """`wanted`, which `make` fills if it is missing or damaged. It appears whole or not at all."""
    if is_whole(wanted):
        return wanted
    try:
        wanted.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=wanted.parent, prefix=f"{wanted.name}.partial-")
    except OSError as error:
        raise OSError(f"cannot use the build cache ({error}); set MCORE_CACHE") from None
    with scratch:
        with _locked(wanted):
            if not is_whole(wanted):
                _make(wanted, make, Path(scratch.name, "work"))
        _evict(wanted.parent, Path(scratch.name))
    return wanted


def _make(wanted: Path, make: Callable[[Path], object], work: Path) -> None:
    work.mkdir()
    make(work)
    (work / _CHECKSUM).write_text(_checksum(work))
    if not is_whole(wanted):
        with suppress(OSError):  # There is no damaged one.
            wanted.rename(work.with_name("damaged"))
        with suppress(OSError):  # Another process was quicker.
            work.rename(wanted)


@contextmanager
def _locked(wanted: Path) -> Iterator[None]:
    """Wait for any thread or process that is making this entry. The lock only saves work."""
    with open(lock := Path(f"{wanted}.partial-lock"), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
            fcntl.flock(file, fcntl.LOCK_UN)  # A child that was forked meanwhile shares the file.


def _evict(root: Path, trash: Path) -> None:
    """Move out the entries that were used longest ago, so that none is ever seen half deleted."""
    if len(os.listdir(root)) <= MAX_ENTRIES:
        return
    last_used = {}
    for path in root.iterdir():
        if _OURS.fullmatch(path.name) and path != trash:
            with suppress(OSError):  # Another process has evicted it.
                last_used[path] = path.stat().st_mtime_ns
    for path in sorted(last_used, key=last_used.__getitem__)[:-MAX_ENTRIES]:
        with suppress(OSError):
            path.rename(trash / path.name)
