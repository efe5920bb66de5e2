"""The text of C++ sources, as findings quote it and search it for `mcore: ignore` comments."""

import json
import linecache
from collections.abc import Iterable
from pathlib import Path

from mcore.findings import read_source


class SourceLines:
    """The files of some builds as they are now. `linecache` alone would keep an older text of a
    file that has been edited since, and none at all of one with a comment in GBK.
    """

    def __init__(self, directories: Iterable[Path]) -> None:
        tables = (json.loads((each / "lines.json").read_text()) for each in set(directories))
        files = {frame[0] for table in tables for _, frame in table if frame}
        self._entries = {f: (0, None, lines, f) for f in files if (lines := read_source(f))}

    def install(self) -> None:
        linecache.cache.update(self._entries)
