import io
import json
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.timing import chrome
from tests.kit import gm, sync, ub


@asc.jit
def double(x):
    for i in range(3):
        tile, place = ub(at=256 * i), gm(x)[(3 * asc.get_block_idx() + i) * 64]
        asc.data_copy(tile, place, 64)
        sync("MTE2_V")
        asc.muls(tile, tile, 2.0, 64)  # a "quoted" \ comment
        sync("V_MTE3")
        asc.data_copy(place, tile, 64)
    asc.sync_all()


@pytest.fixture(scope="module")
def profile(timed):
    return timed.launch(double, 2, np.zeros(6 * 64, np.float32)).profile.under(mcore.Timing())


def nanoseconds(event):
    return round(event["ts"] * 1000), round((event["ts"] + event.get("dur", 0)) * 1000)


def test_a_track_for_each_pipe_and_arrows_from_set_to_wait(profile, tmp_path):
    profile.write_trace(tmp_path / "trace.json")
    by_phase, tracks = defaultdict(list), defaultdict(list)
    for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]:
        by_phase[event["ph"]].append(event)
    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in by_phase["M"]}

    def track(event):
        return names[event["pid"], None], names[event["pid"], event["tid"]]

    for event in by_phase["X"]:
        tracks[track(event)].append(event)
    assert set(tracks) == {(f"AIV {n}", p) for n in (0, 1) for p in ("S", "V", "MTE2", "MTE3")}
    for events in tracks.values():
        assert all(a[1] <= b[0] for a, b in pairwise(map(nanoseconds, events)))
    assert max(nanoseconds(e)[1] for e in by_phase["X"]) == pytest.approx(
        profile.time_us * 1000, abs=2
    )
    work = [e["args"]["source"] for e in tracks["AIV 1", "V"] if e["name"] == "muls"]
    assert work == [r'asc.muls(tile, tile, 2.0, 64)  # a "quoted" \ comment'] * 3

    def around(end):
        spans = [(e["name"], *nanoseconds(e)) for e in tracks[track(end)]]
        return [name for name, lo, hi in spans if lo <= nanoseconds(end)[0] <= hi]

    arrows = list(zip(by_phase["s"], by_phase["f"], strict=True))
    assert all(a["id"] == b["id"] and a["ts"] <= b["ts"] and around(a) for a, b in arrows)
    assert all("wait" in around(b) for _, b in arrows)
    pipes = [(track(a)[1], track(b)[1]) for a, b in arrows]
    assert pipes.count(("MTE2", "V")) == pipes.count(("V", "MTE3")) == 6


def test_a_timeline_too_large_says_what_it_leaves_out(profile, monkeypatch):
    monkeypatch.setattr(chrome, "MAX_NODES", 15)
    file = io.BytesIO()
    omitted = chrome.write_trace(file, [profile])
    trace = json.loads(file.getvalue())
    assert "only the first is shown" in omitted and "% of its" in trace["otherData"]["omitted"]
    assert len({event["pid"] for event in trace["traceEvents"]}) == 1
