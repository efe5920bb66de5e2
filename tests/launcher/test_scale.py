import csv
import json
from pathlib import Path

import pytest

MATMUL = "scale", "--op", "matmul", "--shape", "64,64,512"


def test_a_users_operator_on_several_core_counts(command, scale_op):
    words = "--cores", "4,1", "--cores", 2, "--shape", "64,64", "--json", "--csv", "out.csv"
    status, out, _ = command("scale", "--op", scale_op, *words)
    rows = json.loads(out)["rows"]
    assert status == 0 and [(r["cores"], r["status"]) for r in rows] == [
        (n, "ok") for n in (1, 2, 4)
    ]
    assert rows[0]["chip_us"] > rows[1]["chip_us"] > rows[2]["chip_us"]
    assert (
        rows[2]["speedup"] == rows[0]["chip_us"] / rows[2]["chip_us"] == 4 * rows[2]["efficiency"]
    )
    assert all(r["host_seconds"] > 0 and r["host_cpu_seconds"] > 0 and r["limit"] for r in rows)
    assert rows[2]["host_bytes"] > 1 << 20
    saved = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [float(row["chip_us"]) for row in saved] == [row["chip_us"] for row in rows]


def test_the_default_counts_are_those_that_the_operator_allows(command, scale_op):
    text = Path(scale_op).read_text().replace("if x.size % TILE", "if cores > 2")
    Path("few.py").write_text(text)
    status, out, _ = command("scale", "--op", "few.py", "--csv")
    assert status == 0 and [row["cores"] for row in csv.DictReader(out.splitlines())] == ["1", "2"]


def test_every_run_is_verified(command, scale_op):
    words = "--cores", 2, "--sweep", "bug=none,skip,race"
    status, out, _ = command("scale", "--op", scale_op, *words)
    table = [line.split() for line in out.splitlines()[3:6]]
    assert status == 1 and [row[-1] for row in table] == ["ok", "failed", "failed"]
    assert "error[pipe-race]" in out


def test_findings_that_do_not_fail_a_run_are_shown(command, scale_op):
    words = "scale", "--op", scale_op, "--cores", 2, "--sweep", "bug=none,race", "--check", "warn"
    status, out, _ = command(*words)
    assert status == 0 and out.startswith("error[pipe-race]")
    facts = json.loads(command(*words, "--json").out)
    assert {row["tunables"]["bug"]: row["status"] for row in facts["rows"]} == {
        "none": "ok",
        "race": "has errors",
    }
    assert {finding["kind"] for finding in facts["findings"]} == {"pipe-race"}


def test_a_sweep_ranks_tilings_and_shows_one_that_does_not_fit(command):
    words = "--cores", 1, "--sweep", "tile_k=4096, 16, 64", "tile-m=128", "--json"
    status, out, _ = command(*MATMUL, "--shape", "128,256,1024", *words, "--no-arithmetic")
    rows = [(r["rank"], r["tunables"]["tile_k"], r["status"]) for r in json.loads(out)["rows"]]
    assert rows == [(1, 64, "unverified"), (2, 16, "unverified"), (None, 4096, "does not fit")]
    assert status == 0


@pytest.mark.parametrize("words", [("--cores", "1,2"), ("--cores", 1, "--sweep", "tile_k=32,64")])
def test_plots(command, words):
    pytest.importorskip("matplotlib")
    assert command(*MATMUL, *words, "--plot", "out.SVG").status == 0
    assert "Chip time in microseconds" in Path("out.SVG").read_text()


def test_text_in_a_csv_is_no_formula(command, scale_op):
    Path("odd.py").write_text(Path(scale_op).read_text().replace('"chatter", "spin"', '"=1+1",'))
    out = command("scale", "--op", "odd.py", "--cores", 1, "--sweep", "bug==1+1", "--csv").out
    assert out.splitlines()[1].startswith("'=1+1,1,ok")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--cores", "1,25"), "1 to 24"),
        (("--cores", "two"), "--cores"),
        (("--sweep", "tile_k"), "needs values"),
        (("--sweep", "tiles=1"), "tunable"),
        (("--sweep", "tile_k=a"), "tile_k"),
        (("--set", "tile_k=4096", "--shape", "128,256,1024"), "L0A"),
        (("--set", "tile_k=16", "--sweep", "tile_k=32,64"), "both --set and --sweep"),
        (("--no-arithmetic", "--trap-nan"), "takes no --trap-nan"),
        (("--csv", "out.svg", "--plot", "out.svg"), "would overwrite"),
        (("--plot", "out.doc"), ".png"),
        (("--csv", "missing/out.csv"), "no directory"),
        (("--csv", "--json"), "give --csv a file"),
    ],
)
def test_bad_usage(command, words, cause):
    status, _, err = command(*MATMUL, *words)
    assert status == 2 and err.count("\n") == 1 and cause in err, err


def test_profile_and_trace_of_one_run(command, scale_op):
    words = "--op", scale_op, "--cores", 2
    assert "profile" not in json.loads(command(*words, "--json").out)
    out = command(*words, "--trace", "t.json").out
    assert "estimated chip time" in out and "ms on this host" in out and "Limited by" in out
    assert json.loads(Path("t.json").read_text())["traceEvents"]
    facts = json.loads(command(*words, "--no-arithmetic", "--json").out)
    assert f"{facts['profile']['time_us']:,.2f} us" in out and facts["compared_with"] is None
    assert command(*words, "--no-arithmetic", "--output", "y.npy").status == 2
