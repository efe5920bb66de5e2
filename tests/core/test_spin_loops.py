"""Telling busy waits from other loops, in Ascend C as people lay it out."""

import pytest

from mcore.core.spin_loops import Waiting, copy_polls, waiting
from mcore.findings import Frame

CASES = {
    "v = LOAD;": Waiting.NO,
    "for (int i = 0; i < LOAD; ++i) {|    Work(i);|}": Waiting.NO,
    "while (i < LOAD) {|    Work(i);|    ++i;|}": Waiting.NO,
    "while (at < n)|{|    v = LOAD;|    at += tile; // next|}": Waiting.NO,
    "do {|    v = LOAD;|} while (0);": Waiting.NO,
    "do {|    v = LOAD;|    i++;|}|while (i < n);": Waiting.NO,
    "while (Busy()) {|    Work();|}|v = LOAD;": Waiting.NO,
    "for (;;)|{|    if (LOAD) {|        break;|    }|    Work();|}": Waiting.IF_FRESH,
    "while (i < n && LOAD != key) {|    ++i;|}": Waiting.IF_FRESH,
    "while (true) {|    x *= 2;|    if (x > LOAD) break;|}": Waiting.IF_FRESH,
    "while (at != 0) {|    at = Next(at) + LOAD;|}": Waiting.IF_FRESH,
    "while (!Ready(LOAD)) {}": Waiting.STALE_UNLESS_FRESH,
    "while (LOAD == 0) {}": Waiting.STALE,
    "while (LOAD == 0) {|    spins += 1;|}": Waiting.STALE,
    "for (;;)|{|    if (LOAD) {|        break;|    }|}": Waiting.STALE,
    "do {|    int v = LOAD;|} while (v == 0);": Waiting.STALE,
    "while (LOAD == 0) { Refresh(flag); }": Waiting.YES,
    "while (true) {|    if (LOAD) break;|    Sync<int>(flag);|}": Waiting.YES,
    "while (LOAD == 0) {|    Invalidate(flag);|    ++spins;|}": Waiting.YES,
    "do {|    dcci(flag);|    v = LOAD;|} while (v == 0);": Waiting.YES,
    "do {|    dcci(flag);|} while (LOAD == 0);": Waiting.YES,
    "while (done < n) {|    dcci(flag);|    if (LOAD) {|        done++;|    }|}": Waiting.YES,
    "while (sum < n) {|    sum = 0;|    dcci(flag);|    sum += LOAD;|}": Waiting.YES,
    "int v = LOAD;|while (v == 0) {|    v = Reload();|}": Waiting.YES,
}


COPIES = {
    "while (true) {|    COPY;|    if (LOAD) break;|}": True,
    "while (sum < n) {|    COPY;|    sum = 0;|    for (int i = 0; i < n; i++) {|"
    "        sum += ub.GetValue(i * 8);|    }|}": True,
    "do {|    COPY;|    ++spins;|} while (LOAD == 0);": True,
    "while (true) {|    src = gm[at];|    COPY;|    if (LOAD) break;|    at += 8;|}": False,
    "while (i < n) {|    COPY;|    Use(LOAD);|    ++i;|}": False,
    "for (int i = 0; i < n; ++i) {|    COPY;|    if (LOAD) break;|}": False,
    "while (Busy()) {|    COPY;|}": False,
}
HELPER = ["__aicore__ inline void Sync(Flag flag)", "{", "    DataCacheCleanAndInvalid(flag);", "}"]


def frame_at(word, code, directory):
    lines = [*HELPER, "void Run() {", *(f"    {line}" for line in code.split("|")), "}"]
    text = "\n".join(lines).replace("LOAD", "flag.GetValue(0)").replace("COPY", "DataCopy(ub, src)")
    (path := directory / "kernel.cpp").write_text(text)
    return Frame(str(path), next(n for n, line in enumerate(lines, 1) if word in line), "Run")


@pytest.mark.parametrize("code", CASES)
def test_loads(tmp_path, code):
    assert waiting((frame_at("LOAD", code, tmp_path),)) == CASES[code]


@pytest.mark.parametrize("code", COPIES)
def test_copies(tmp_path, code):
    assert copy_polls(frame_at("COPY", code, tmp_path)) == COPIES[code]
