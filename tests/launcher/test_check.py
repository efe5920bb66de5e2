"""`mcore check`: each verdict, the budget, and the files for CI."""

import csv
import json
import shlex
import shutil
import signal
import time
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from launcher.check import subjects

ROOT = Path(__file__).parents[2]
SCALE = ROOT / "tests/testing/projects/scale"
RIGHT = "def reference(x, factor): return x * factor"
TASK = """
import torch

batch_size, dim = 4096, 393216


class Model(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        return x * self.factor + %s


def get_inputs():
    return [torch.rand(batch_size, dim)]


def get_init_inputs():
    return [1.5]
"""
pytestmark = pytest.mark.usefixtures("build_cache")


def row(fault="none", shape=(3, 1001), enabled=1, dtype="float32"):
    return [(shape,), dtype, {"fault": fault}, enabled]


def project(path, rows=(), golden=RIGHT):
    """Links share the builds of the one real project."""
    (path / "tests/st").mkdir(parents=True)
    for folder in "op_host", "op_kernel":
        (path / folder).symlink_to(SCALE / folder)
    if golden:
        (path / "tests/assets").mkdir()
        (path / "tests/assets/golden.py").write_text(golden)
    if rows:
        with (path / "tests/st/cases.csv").open("w", newline="") as file:
            header = "input_shapes", "input_dtypes", "attributes", "is_enabled"
            csv.writer(file).writerows([header, *rows])
    return path


def broken(path, text):
    shutil.copytree(SCALE, path)
    with (path / "op_host/scale.cpp").open("a") as file:
        file.write(text)


@pytest.fixture
def check(command):
    def run(*words):
        status, out, _ = command("check", *words, "--cores", 2, "--json")
        facts = json.loads(out)
        assert facts["ok"] == (status == 0)
        return status, {Path(each["path"]).name: each for each in facts["operators"]}

    return run


def test_every_verdict_in_one_run(check, command, tmp_path):
    top = tmp_path / "ops"
    project(top / "pass", [row(), row("refuse"), row(enabled=0), row(dtype="int8")])
    project(top / "refused", [row("refuse"), row(enabled=0)])
    project(top / "wrong <&>", [row(), row("tail"), row("race")])
    project(top / "findings", [row("race")], "import not_installed")
    project(top / "timeout", [row("hang", (1,))])
    project(top / "bad-reference", [row()], "import os\ndef reference(x): os.abort()")
    project(top / "unchecked", [row()], None)
    broken(top / "build-error", "int broken = ;")
    broken(top / "unsupported", '#include "atvoss/elewise/elewise_tiling.h"\nElewiseBaseTiling t;')
    status, results = check("ops", "ops/pass", "--timeout", 2, "--junit", "j.xml", "--sarif", "s")
    assert status == 1 and len(results) == 9
    assert {name: each["verdict"] for name, each in results.items()} == {
        name: name.split()[0] for name in results
    }
    assert [results["pass"][key] for key in ("cases", "matched", "skipped")] == [1, 1, 3]
    assert "not this one" in results["refused"]["reason"]
    assert "the reference ended with SIGABRT" in results["bad-reference"]["reason"]
    wrong = results["wrong <&>"]
    assert (wrong["cases"], wrong["failed"], wrong["findings"][0]["kind"]) == (3, 2, "pipe-race")
    for failure in wrong["failures"]:
        again = command(*shlex.split(failure["command"])[3:])
        assert again.status == 1 and failure["report"].splitlines()[0] in again.out

    suite = ElementTree.parse("j.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == [*"9521"]
    assert suite.find("testcase[@name='ops/wrong <&>']/failure").get("type") == "wrong"
    places = {
        each["ruleId"]: each["locations"][0]["physicalLocation"]
        for each in json.loads(Path("s").read_text())["runs"][0]["results"]
    }
    assert places["build-error"]["artifactLocation"]["uri"] == "ops/build-error/op_host/scale.cpp"
    lines = (SCALE / "op_kernel/scale.cpp").read_text().splitlines()
    assert lines[places["pipe-race"]["region"]["startLine"] - 1].endswith("// line: muls")


def test_nothing_compared_is_never_a_pass(check, tmp_path):
    project(tmp_path / "disabled", [row(enabled=0)])
    project(tmp_path / "empty", [row(shape=(0, 4))])
    project(tmp_path / "nan", [row()], "def reference(x): return x * float('nan')")
    project(tmp_path / "bare", golden=None)
    project(tmp_path / "damaged", [row(), ["((3,", "", "", ""]])
    project(tmp_path / "invented")
    verdicts = {name: (each["verdict"], each["cases"]) for name, each in check(".")[1].items()}
    assert verdicts == {
        "disabled": ("unchecked", 0),
        "empty": ("unchecked", 0),
        "nan": ("wrong", 1),
        "bare": ("unchecked", 0),
        "damaged": ("bad-reference", 1),
        "invented": ("pass", 4),
    }


def test_refused_rows_of_another_generation_give_way_to_invented_ones(check, tmp_path):
    tables = {"none": [row("refuse"), row(dtype="int8")], "some": [row("refuse"), row()]}
    tables["racy"] = [row("race")]
    for name, rows in tables.items():
        folder = project(tmp_path / name, rows) / "tests/st"
        (folder / "arch35").mkdir()
        (folder / "cases.csv").rename(folder / "arch35/cases.csv")
    results = check(".")[1]
    verdicts = {name: (each["verdict"], each["cases"]) for name, each in results.items()}
    assert verdicts == {"none": ("pass", 4), "some": ("pass", 1), "racy": ("findings", 1)}
    assert "another generation" in results["racy"]["remarks"][0] and not results["some"]["remarks"]


def test_the_budget_shrinks_a_case_and_says_to_what(check, tmp_path):
    project(tmp_path / "huge", [row(shape=(100_003, 65_536))])
    project(tmp_path / "slow", [row("slow", (64, 1024))])
    results = check(".", "--budget", 1)[1]
    (huge,), (slow,) = results["huge"]["shrunk"], results["slow"]["shrunk"]
    assert results["huge"]["verdict"] == "pass" and results["slow"]["matched"] == 1
    assert huge["to"].startswith("x float32[113,") and "too large" in huge["reason"]
    assert slow["to"].startswith("x float32[64,64]") and "did not finish" in slow["reason"]


def test_an_operator_without_cases_must_build_beside_one_that_passes(check, tmp_path):
    other = """
struct Other : OpDef {
    explicit Other(const char* name) : OpDef(name) {
        Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT}).Format({ge::FORMAT_ND});
        AICore().SetTiling(Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Other);
"""
    broken(tmp_path / "two", f"namespace ops {{{other}}}")
    (tmp_path / "two/op_kernel/other.cpp").write_text("int broken = ;")
    (tmp_path / "cases.csv").write_text('op_name,input_shapes\nscale,"((8,),)"')
    (tmp_path / "golden.py").write_text('__golden__ = {"kernel": {"scale": lambda x: 2 * x}}')
    result = check("two", "--table", "cases.csv", "--reference", "golden.py")[1]["two"]
    assert (result["verdict"], result["matched"]) == ("build-error", 1)


def test_a_task_from_a_directory_of_references(check, command, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "tasks/math").mkdir(parents=True)
    (tmp_path / "tasks/math/scale.py").write_text(TASK % "(x > 0.5) / 100")
    project(tmp_path / "op")
    result = check("op", "--reference", "tasks", "--budget", 2)[1]["op"]
    assert result["verdict"] == "wrong" and "batch_size=64, dim=" in result["shrunk"][0]["to"]
    (tmp_path / "tasks/math/scale.py").write_text(TASK % 0)
    status, out, _ = command(*shlex.split(result["failures"][0]["command"])[3:])
    assert status == 0 and "factor 1.5" in out and "x float32[64," in out


def test_a_pass_with_the_checks_off_says_so(command, tmp_path):
    project(tmp_path / "op", [row("race")])
    status, out, _ = command("check", "op", "--cores", 2, "--check", "off")
    assert status == 0 and "races and overruns were not looked for" in out


def test_the_example(command):
    status, out, _ = command("check", ROOT / "examples")
    assert status == 0 and out.startswith("pass ") and "3 cases ran, 3 matched" in out


def test_a_cluster(check, tmp_path):
    distributed = pytest.importorskip("distributed")
    project(tmp_path / "wrong", [row("tail")])
    options = {"n_workers": 1, "processes": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        host="127.0.0.1", protocol="tcp", silence_logs=50, **options
    ) as cluster:
        results = check(".", "--scheduler", cluster.scheduler_address)[1]
    assert results["wrong"]["verdict"] == "wrong"


def test_ctrl_c_is_not_ok_and_leaves_no_process(start, tmp_path):
    golden = "import time\nopen('started', 'w')\ntime.sleep(600)"
    project(tmp_path / "op", [row()], golden)
    process = start("check", "op", "--json")
    while not (tmp_path / "started").exists():
        assert process.poll() is None
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    facts = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, facts["ok"], facts["unfinished"]) == (130, False, ["op"])
    assert not psutil.wait_procs(children, timeout=20)[1]


HOST_ONLY = """
import mcore
from mcore.testing import Trial


class Subject:
    name, chip, elements = "sum", mcore.Chip(), 1

    def __init__(self, settings): pass
    def build_kernel(self): pass
    def load_reference(self, watch): return "the task"
    def cases(self): return [self]
    def build(self, device): pass
    def run(self, device): return Trial(1)
    def compare(self, trial): trial.compared.append("y")
    def command(self): return ""
"""


def test_another_kind_of_subject_that_launches_nothing(check, tmp_path, monkeypatch):
    (tmp_path / "host_only.py").write_text(HOST_ONLY)
    (tmp_path / "answer.txt").touch()
    kind = subjects.Kind("answer", lambda path: path.suffix == ".txt", "host_only:Subject")
    monkeypatch.setattr(subjects, "KINDS", [*subjects.KINDS, kind])
    monkeypatch.setattr("launcher.jobs._PATH", f"{ROOT}:{tmp_path}")
    assert check(".")[1]["answer.txt"]["verdict"] == "not-launched"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give the directories"),
        (["."], "holds no operator project"),
        (["missing"], "No such file"),
        ([SCALE, "--reference", "missing.py"], "there is no"),
        ([SCALE, "--junit", "missing/j.xml"], "no directory"),
        ([SCALE, "--budgt", "1"], "did you mean --budget"),
    ],
)
def test_bad_usage(command, words, message):
    status, _, err = command("check", *words)
    assert status == 2 and message in err
