"""The text of C++ sources, as findings quote it and search it for `mcore: ignore` comments."""

import json
import linecache
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


class SourceLines:
    """The files of some builds as they are now. `linecache` alone would keep an older text of a
    file that has been edited since, and none at all of one with a comment in GBK.
    """

    def __init__(self, directories: Iterable[Path]) -> None:
        tables = (json.loads((each / "lines.json").read_text()) for each in set(directories))
        self._entries = {}
        for file in {frame[0] for table in tables for _, frame in table if frame}:
            with suppress(OSError), open(file, encoding="utf-8-sig", errors="replace") as lines:
                self._entries[file] = 0, None, list(lines), file

    def install(self) -> None:
        linecache.cache.update(self._entries)
