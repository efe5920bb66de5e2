"""Telling busy waits from other loops, in Ascend C as people lay it out."""

import pytest

from mcore.core.loops import Waiting, waiting
from mcore.findings import Frame

CASES = {
    "v = LOAD;": Waiting.NO,
    "for (int i = 0; i < LOAD; ++i) {|    Work(i);|}": Waiting.NO,
    "while (i < LOAD) {|    Work(i);|    ++i;|}": Waiting.NO,
    "while (at < n)|{|    v = LOAD;|    at += tile; // next|}": Waiting.NO,
    "while (Busy()) {|    Work();|}|v = LOAD;": Waiting.NO,
    "for (;;)|{|    if (LOAD) {|        break;|    }|}": Waiting.IF_FRESH,
    "while (LOAD == 0) {}": Waiting.STALE,
    "while (LOAD == 0) {|    Invalidate(flag);|    ++spins;|}": Waiting.YES,
    "do {|    dcci(flag);|    v = LOAD;|} while (v == 0);": Waiting.YES,
    "do {|    dcci(flag);|} while (LOAD == 0);": Waiting.YES,
    "while (done < n) {|    dcci(flag);|    if (LOAD) {|        done++;|    }|}": Waiting.YES,
    "while (sum < n) {|    sum = 0;|    dcci(flag);|    sum += LOAD;|}": Waiting.YES,
    "int v = LOAD;|while (v == 0) {|    v = Reload();|}": Waiting.YES,
}


@pytest.mark.parametrize("code", CASES)
def test_loops(tmp_path, code):
    lines = ["void Run() {", *(f"    {line}" for line in code.split("|")), "}"]
    (path := tmp_path / "kernel.cpp").write_text("\n".join(lines))
    line = next(number for number, text in enumerate(lines, 1) if "LOAD" in text)
    assert waiting((Frame(str(path), line, "Run"),)) == CASES[code]
