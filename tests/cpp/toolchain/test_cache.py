import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcore.cpp.toolchain import cache


def fill(work):
    (work / "contents").mkdir()
    (work / "contents/file").write_text("as built")


def test_the_cache_keeps_what_was_used_last_and_what_is_not_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("MCORE_CACHE", str(tmp_path))
    a, b, c, d = (cache.entry("library", name) for name in "abcd")
    notes, backup = tmp_path / "library-notes", tmp_path / f"{a.name}.bak"
    abandoned = tmp_path / f"{d.name}.partial-killed"
    for age, path in enumerate([c, b, a, abandoned, notes, backup]):
        cache.provide(path, fill)
        os.utime(path, (100 - age, 100 - age))
    monkeypatch.setattr(cache, "MAX_ENTRIES", 3)
    cache.provide(a, pytest.fail)
    cache.provide(d, fill)
    assert {path.parent for path in tmp_path.glob("*/*")} == {a, c, d, notes, backup}


@pytest.mark.parametrize(
    "damage",
    [os.unlink, lambda file: os.truncate(file, 2), lambda file: file.write_text("as bUilt")],
    ids=["deleted", "truncated", "altered"],
)
def test_a_damaged_entry_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("MCORE_CACHE", str(tmp_path))
    entry = cache.provide(cache.entry("library", "a"), fill)
    damage(entry / "contents/file")
    assert (cache.provide(entry, fill) / "contents/file").read_text() == "as built"
    assert list(tmp_path.iterdir()) == [entry]


def test_an_entry_that_many_want_at_once_is_made_once(tmp_path, monkeypatch):
    monkeypatch.setenv("MCORE_CACHE", str(tmp_path))
    entry, builds = cache.entry("runtime", "a"), []

    def slow(work):
        builds.append(work)
        time.sleep(0.05)
        fill(work)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(cache.provide, [entry] * 4, [slow] * 4)) == {entry}
    assert len(builds) == 1 and list(tmp_path.iterdir()) == [entry]
