"""`--op`, `scale` and `stress` on an operator project."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

SCALE = Path(__file__).parents[1] / "testing/projects/scale"


@pytest.fixture
def scale(command, build_cache, tmp_path):
    reference = tmp_path / "ref.py"
    reference.write_text(
        "def reference(x, bias, factor): return x * factor + (0 if bias is None else bias)"
    )

    def run(words, first=(), checked=True):
        return command(*first, "--op", SCALE, *["--reference", reference] * checked, *words.split())

    return run


def test_shapes_types_and_attributes(scale):
    status, out, _ = scale("--shape x=4x2048 bias=4,2048 --dtype fp16 --factor -4 --cores 3 --json")
    facts = json.loads(out)
    assert (status, facts["compared_with"], facts["blocks"]) == (0, "the reference", 3)
    assert facts["inputs"] == {"x": "float16[4,2048]", "bias": "float16[4,2048]"}
    assert facts["attributes"]["factor"] == -4 and "perBlock=2731" in facts["tiling"]


def test_a_shape_without_a_name_serves_every_input(scale):
    assert "x float32[2,8]; bias float32[2,8]" in scale("--shape 2 8").out
    assert "x float32[2,8]; factor" in scale("--shape 2,8 bias=none").out


def test_without_a_reference_it_does_not_say_pass(scale):
    status, out, _ = scale("--cores 2 --profile", checked=False)
    assert status == 0 and out.startswith("UNCHECKED") and "estimated chip time" in out
    status, out, _ = scale("--cores 2 --cases 1 --jobs 1 --no-extremes", ["stress"], checked=False)
    assert status == 0 and out.startswith("UNCHECKED") and "no kernel's result compared" in out


def test_files(scale):
    np.save("x.npy", x := np.arange(6, dtype=np.float32).reshape(2, 3))
    np.save("twice.npy", 2 * x)
    status, out, _ = scale("--input x.npy --output y.npy --golden twice.npy", checked=False)
    assert status == 0 and "matches the golden data" in out and (np.load("y.npy") == 2 * x).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--shape x=8 bias=9", "scale.cpp:13: not this one"),
        ("--shape 8 --dtype int8", "as (float32, float32) or (float16, float16), not (int8, int8)"),
        ("--shape z=8", "choose from x, bias, y"),
        ("--shape bias=8", "--shape x="),
        ("--shape x=8 x=9", "twice"),
        ("--factr 2", "did you mean --factor"),
        ("--factor much", "factor takes float"),
        ("--cores 49", "1 to 48"),
        ("--case big", "no case table"),
        ("--size n=1", "task"),
    ],
)
def test_bad_input(scale, words, message):
    status, _, err = scale(words)
    assert status == 2 and message in err


def test_scale_tells_the_tiling_of_each_core_count(scale):
    rows = json.loads(scale("--shape x=64,4096 --cores 1,4 --json", ["scale"]).out)["rows"]
    assert [row["status"] for row in rows] == ["ok", "ok"] and rows[1]["speedup"] > 2


def stress(scale, command, words):
    """The failure, after its command has been seen to repeat it."""
    status, out, _ = scale(f"{words} --jobs 1 --json", ["stress"])
    failure = json.loads(out)["operators"][0]["failure"]
    again = command(*shlex.split(failure["command"])[3:])
    assert status == again.status == 1 and failure["report"].splitlines()[0] in again.out
    return failure


def test_stress_shrinks_a_dropped_tail(scale, command):
    failure = stress(scale, command, "--shape x=4096 bias=4096 --fault tail --cores 2")
    x, bias = failure["case"]["setup"]["inputs"].values()
    assert x == bias == [{"shape": [1025], "dtype": "float32"}]


@pytest.mark.parametrize(
    ("fault", "report"),
    [("empty", "// line: divide"), ("narrow", "total overflows 32 bits")],
)
def test_stress_runs_the_tiling_alone_on_extremes(scale, command, fault, report):
    failure = stress(scale, command, f"--fault {fault} --cases 1 --cores 2")
    assert report in failure["report"] and "--tiling-only" in failure["command"]


def test_stress_passes_a_sound_operator(scale):
    status, out, _ = scale("--cases 20 --cores 3 --jobs 1 --json", ["stress"])
    (facts,) = json.loads(out)["operators"]
    assert (status, facts["compared"]) == (0, 20) and facts["extremes"] > 10


def test_stress_does_not_pass_when_nothing_ran(scale):
    status, _, err = scale("--shape 8 --fault refuse --cases 3 --jobs 1", ["stress"])
    assert status == 2 and "not this one" in err
