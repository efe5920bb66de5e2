"""What the machine, its container and `ulimit` leave to this process."""

import mmap
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mcore.chip import format_bytes

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_CONTROLLERS = {
    "": ("memory.max", "anon", "shmem"),
    "memory": ("memory.limit_in_bytes", "total_rss", "total_shmem"),
}
"""For cgroup v2 and v1: the file with the limit, and the rows of memory.stat that count against it
and cannot be dropped."""
_ULIMITS = {"-v": resource.RLIMIT_AS, "-d": resource.RLIMIT_DATA, "-f": resource.RLIMIT_FSIZE}


def available_memory() -> int:
    """Bytes that this process can still use, within the machine's and its container's limits."""
    import psutil

    machine = psutil.virtual_memory()
    return int(min([machine.available, *(limit - used for limit, used in _groups(machine.total))]))


def _groups(total: int) -> Iterator[tuple[int, int]]:
    """The limit and the use of each control group around this process that has less than `total`.

    A container may see its own group as the root, so some of the folders do not exist.
    """
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller not in _CONTROLLERS:
                continue
            (file, *rows), own = _CONTROLLERS[controller], Path(path.lstrip("/"))
            for folder in (_GROUPS / controller / each for each in (own, *own.parents)):
                with suppress(OSError, ValueError):  # v2 writes "max" for no limit.
                    if (limit := int((folder / file).read_text())) < total:
                        words = (folder / "memory.stat").read_text().split()
                        usage = dict(zip(words[::2], words[1::2]))
                        yield limit, sum(int(usage.get(row, 0)) for row in rows)


def ulimit(option: str) -> int | None:
    """In bytes, or None if there is none."""
    limit = resource.getrlimit(_ULIMITS[option])[0]
    return None if limit == resource.RLIM_INFINITY else limit


def free_addresses() -> int | None:
    """Bytes of address space that `ulimit -v` still allows."""
    if (limit := ulimit("-v")) is None:
        return None
    return limit - int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE


def in_force(*options: str) -> str:
    """A clause for each of these `ulimit`s that is set, or for "cgroup" the container's limit."""
    named = [
        f"ulimit {o} is {format_bytes(n)}" for o in options if o in _ULIMITS and (n := ulimit(o))
    ]
    if "cgroup" in options and (groups := list(_groups(1 << 60))):
        named.append(f"the container's memory limit is {format_bytes(min(groups)[0])}")
    return "".join(f"; {each}" for each in named)
