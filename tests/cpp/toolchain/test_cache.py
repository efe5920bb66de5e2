import os

import pytest

from mcore.cpp.toolchain import cache


def test_the_cache_keeps_what_was_used_last_and_what_is_not_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("MCORE_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_ENTRIES", 3)
    a, b, c, d = (cache.entry("library", name) for name in "abcd")
    notes, backup = tmp_path / "library-notes", tmp_path / f"{a.name}.bak"
    abandoned = tmp_path / f"{d.name}.partial-killed"
    for age, path in enumerate([c, b, a, abandoned, notes, backup]):
        (path / "contents").mkdir(parents=True)
        os.utime(path, (100 - age, 100 - age))
    cache.provide(a, pytest.fail)
    cache.provide(d, lambda work: (work / "contents").mkdir())
    assert {path.parent for path in tmp_path.glob("*/*")} == {a, c, d, notes, backup}
