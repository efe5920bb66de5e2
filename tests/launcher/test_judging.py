"""How the outcomes of a subject's cases become its verdict, on cases that only report them."""

import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

import mcore.asc as asc
from launcher.check import judging
from launcher.check.subjects import Settings
from mcore import Chip, Finding, KernelError
from mcore.cpp.project.definition import Attribute, Definition, Port
from mcore.testing import Mismatch, Trial
from mcore.testing.projects import invention
from mcore.testing.projects.setups import Setup, Tensor
from tests.kit import gm, ub

LIMIT = 0.05


@dataclass
class Case:
    elements: int = 1024
    hangs_above: int = 1024
    seconds: float = 1e-6
    start_up: float = 0
    right: bool = True
    guess: str = ""
    name: str = "case"
    finds: str = ""

    def shrunk(self, elements):
        return replace(self, elements=max(elements, 1))

    def build(self, device):
        pass

    def run(self, device):
        trial = Trial(1)
        findings = [Finding(self.finds, "it is found")] if self.finds else []
        trial.reports = [SimpleNamespace(findings=findings, seconds=self.seconds + self.start_up)]
        if self.elements > self.hangs_above:
            time.sleep(LIMIT)
            trial.error = KernelError([Finding("deadlock", "it did not finish", cut_short=True)])
        else:
            self.start_up = 0
        return trial

    def compare(self, trial):
        if self.right:
            trial.compared.append("y")
        else:
            trial.error = Mismatch("y differs")

    def command(self):
        return f"run {self.elements}"


@pytest.fixture
def judged(monkeypatch):
    def result(*cases, budget=60):
        subject = SimpleNamespace(name="op", chip=Chip(), cases=lambda: cases)
        subject.load_reference, subject.build_kernel = lambda watch: "golden.py", lambda: None
        monkeypatch.setattr(judging, "resolve_name", lambda name: lambda settings: subject)
        monkeypatch.setattr(judging._Judging, "_watch", lambda self: nullcontext())
        source = SimpleNamespace(path="op")
        work = judging._Judging("", Settings(source, ".", budget, 0, 1, False, "error", LIMIT, {}))
        work.run("")
        return work.result

    return result


@pytest.mark.parametrize("start_up", [0, LIMIT / 10])
def test_a_hang_does_not_pass_because_a_smaller_case_does(judged, start_up):
    result = judged(Case(hangs_above=500, start_up=start_up))
    assert (result.verdict, result.matched, result.cause.command) == ("timeout", 1, "run 1024")


def test_a_case_that_is_only_slow_passes_when_shrunk(judged):
    result = judged(Case(hangs_above=500, seconds=LIMIT / 10))
    assert result.verdict == "pass" and "did not finish" in result.shrunk[0].reason


@pytest.mark.parametrize(("budget", "last"), [(60, "run 1"), (LIMIT, "run 64")])
def test_past_the_budget_a_case_is_shrunk_only_once(judged, budget, last):
    assert judged(Case(hangs_above=0), budget=budget).cause.command == last


GUESS = Case(right=False, guess="mcore guessed")


@pytest.mark.parametrize(
    ("cases", "verdict"),
    [
        ([GUESS, GUESS], "bad-reference"),
        ([GUESS, replace(GUESS, right=True)], "wrong"),
        ([GUESS, replace(GUESS, guess="")], "wrong"),
    ],
)
def test_guesses_alone_do_not_show_that_an_operator_is_wrong(judged, cases, verdict):
    result = judged(*cases)
    assert result.verdict == verdict and "y differs" in result.cause.report


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        (replace(GUESS, finds="out-of-bounds"), "bad-reference"),
        (replace(GUESS, finds="pipe-race"), "findings"),
        (replace(GUESS, finds="out-of-bounds", right=True), "findings"),
    ],
)
def test_an_overrun_on_a_guess_that_does_not_match_may_be_the_guess(judged, case, verdict):
    result = judged(case)
    assert result.verdict == verdict and [each.kind for each in result.findings] == [case.finds]


@pytest.mark.parametrize(
    ("shapes", "outputs", "default", "guess"),
    [
        ([(4, 8), (4, 8)], "y", 1, ""),
        ([(2, 4, 8)], "y", 1, ""),
        ([(4, 8)], "yz", 1, "mcore left out b"),
        ([(4, 8), (8,)], "y", None, "mcore guessed the value of axis"),
        ([(2, 4, 8), (2, 4, 8)], "y", 1, "mcore guessed what the axes of a, b mean"),
    ],
)
def test_what_an_invented_case_guesses(shapes, outputs, default, guess):
    ports = (Port("a"), Port("b", "optional")), tuple(map(Port, outputs))
    attributes = (Attribute("axis", "int", default),)
    definition = Definition("Op", *ports, attributes, (), (), {}, False, False, False)
    setup = Setup({name: (Tensor(shape),) for name, shape in zip("ab", shapes)})
    assert invention.guess(definition, setup) == guess


@pytest.mark.parametrize(("last", "is_guess"), [((4, 8), False), ((8,), True)])
def test_the_shapes_of_many_unlike_inputs_are_a_guess(last, is_guess):
    ports = tuple(map(Port, "abcd")), (Port("y"),)
    definition = Definition("Op", *ports, (), (), (), {}, False, False, False)
    setup = Setup({name: (Tensor(last if name == "d" else (4, 8)),) for name in "abcd"})
    assert invention.guess(definition, setup) == "mcore guessed the shapes of a, b, c, d" * is_guess


@asc.jit
def load_starts(a, b, counts):
    for source, count in zip((a, b), counts):
        if count == 1:
            gm(source).get_value(0)
        elif count:
            asc.data_copy(ub(asc.float32, count), gm(source), count)
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@pytest.mark.parametrize(
    ("size", "counts", "is_guess"),
    [
        (64, (64, 1), True),
        (64, (64, 8), True),
        (64, (64, 16), False),
        (64, (64, 0), False),
        (64, (1, 64), False),
        (1, (64, 1), False),
    ],
)
def test_an_invented_tensor_that_is_read_as_a_number_is_a_guess(a2, size, counts, is_guess):
    inputs = {"x": np.zeros(64, np.float32), "alpha": np.ones(size, np.float32)}
    with a2.recording() as reports:
        a2.launch(load_starts, 1, *inputs.values(), counts)
    guess = "mcore guessed the size of alpha, of which the kernel reads only the start"
    assert invention.guess_at_scalars(inputs, reports) == guess * is_guess


def test_a_solution_of_zeros_does_not_pass_for_a_wide_softmax():
    torch = pytest.importorskip("torch")
    from launcher.check.solutions import _compared

    expected, remarks = torch.linspace(0, 1, 50_000).softmax(0), []
    assert _compared("y", expected * 1.00001, expected, remarks) == ["y"]
    with pytest.raises(Mismatch, match="below the absolute tolerance"):
        _compared("y", expected * 0, expected, remarks)
    nan = expected * torch.nan
    assert _compared("y", nan, nan, remarks) == [] and "only NaN" in remarks[0]
