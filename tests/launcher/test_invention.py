"""Invented cases, for an operator whose tiling takes none of the usual ones."""

import json
from pathlib import Path

import pytest

PICKY = Path(__file__).parents[1] / "testing/projects/picky"
pytestmark = pytest.mark.usefixtures("build_cache")


@pytest.fixture
def check(command, tmp_path):
    def result(body):
        (tmp_path / "golden.py").write_text(f"def reference(x, moduli, gates):\n    {body}")
        out = command("check", PICKY, "--reference", "golden.py", "--json").out
        return json.loads(out)["operators"][0]

    return result


def test_the_search_gets_past_each_check_of_the_tiling(check):
    result = check("return x % moduli[0]")
    assert (result["verdict"], result["matched"], result["remarks"]) == ("pass", 1, [])


def test_a_guess_that_hides_a_fault_is_not_the_one_that_runs(check):
    result = check("return x % moduli[0] * 3")  # It is right for a modulus of 1.
    assert result["verdict"] == "bad-reference" and "needs a case table" in result["reason"]


def test_a_match_does_not_count_if_the_guess_asks_for_no_work(check):
    result = check("assert moduli.tolist() == [1]; return x % moduli[0]")
    assert result["verdict"] == "unchecked" and result["cases"]
    assert result["remarks"][0].endswith("and all of y is then 0")


def test_a_search_that_fails_says_how_far_it_got(check):
    result = check("raise ValueError('never')")
    assert result["verdict"] == "unchecked"
    assert result["skipped_cases"][0]["reason"].endswith("golden.py:2: ValueError: never")


def test_a_run_without_a_case_shows_the_furthest_refusal(command):
    status, _, err = command("--op", PICKY, "--window", 3)
    assert status == 2 and "give one with --shape" in err and "GetSize() == 4" in err
