import json
import shlex
import signal
import threading
import time

import psutil
import pytest

RARE = """
import dataclasses, os, pathlib, runpy

base = runpy.run_path({scale_op!r})


def run(x, factor, cores):
    with open({log!r}, "a") as log:
        print(os.getpid(), x.shape, x.dtype, cores, file=log)
    if x.shape[0] >= {rows} and x.dtype == "float16":
        {fault}
    return base["scale"](x, factor, min(cores, 2))


OPERATOR = dataclasses.replace(base["OPERATOR"], run=run, tunables={{}})
"""


@pytest.fixture
def rare(tmp_path, scale_op):
    """Writes an operator that logs each call, and goes wrong for large float16 inputs."""
    log = tmp_path / "calls.log"

    def write(fault="pass", rows=30):
        log.write_text("")
        text = RARE.format(scale_op=scale_op, log=str(log), rows=rows, fault=fault)
        (tmp_path / "rare_op.py").write_text(text)
        return tmp_path / "rare_op.py"

    write.calls = lambda: [line.split(" ", 1) for line in log.read_text().splitlines()]
    return write


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_deadlock_is_shrunk_to_a_command_that_reproduces_it(command, scale_op):
    status, out, _ = command("stress", "--op", scale_op, "--set", "bug=barrier", "--jobs", 1)
    assert status == 1 and "error[deadlock]" in out
    words = shlex.split(out.partition("reproduce with:\n")[2].splitlines()[0])
    assert "--shape 1,64 --dtype float32 --factor -2.0 --cores 3" in " ".join(words)
    status, out, _ = command(*words[3:])
    assert status == 1 and "error[deadlock]" in out


def test_host_code_that_dies_is_a_failure(command, rare):
    op = rare("os._exit(7)", rows=1)
    status, out, _ = command("stress", "--op", op, "--case", "halves", "--cores", 1, "--jobs", 1)
    assert status == 1 and "the host process ended with status 7" in out


def test_cases_are_shared_between_the_shipped_operators(command):
    status, out, _ = command("stress", "--op", "all", "--cases", 20, "--cores", 2, "--json")
    facts = json.loads(out)
    counts = [each["cases"] for each in facts["operators"]]
    assert (status, facts["ok"], sum(counts)) == (0, True, 20)
    assert len(counts) >= 5 and max(counts) - min(counts) <= 1


def test_seconds_ends_a_campaign(command, scale_op):
    fixed = "--cores", 2, "--set", "bug=none"
    status, out, _ = command("stress", "--op", scale_op, "--seconds", 1, *fixed, "-j", 1)
    assert status == 0 and "PASS" in out


def test_ctrl_c_keeps_the_results_and_leaves_no_process(start, rare):
    process = start("stress", "--op", rare(), "--seconds", "1h", "--jobs", 1, "--json")
    until(lambda: len(rare.calls()) > 80)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=60)
    facts = json.loads(out)
    assert (process.returncode, err) == (130, "") and facts["interrupted"] and facts["cases"] > 0
    until(lambda: all(gone(child.pid) for child in children))


def test_a_cluster_gives_the_same_results_even_if_it_loses_a_worker(command, rare):
    distributed = pytest.importorskip("distributed")

    def campaign(*words):
        status, out, _ = command("stress", "--op", op, "--seed", 5, "--json", *words)
        assert status == 1
        return json.loads(out)["operators"]

    op = rare("factor += 1")
    local = campaign("--jobs", 2)
    assert local[0]["failure"]["case"] == {
        "shape": [30, 64], "dtype": "float16", "factor": -2.0, "cores": 1
    }  # fmt: skip
    op, lost = rare("factor += 1"), []

    def lose_a_worker():
        until(lambda: rare.calls())
        lost.append(psutil.Process(int(rare.calls()[0][0])).parent())
        lost[0].kill()

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(host="127.0.0.1", silence_logs=50, **options) as cluster:
        killer = threading.Thread(target=lose_a_worker)
        killer.start()
        remote = campaign("--scheduler", cluster.scheduler_address)
        killer.join()
        assert lost and remote == local
        until(lambda: all(gone(pid) for pid, _ in rare.calls()))


def test_all_cores_stay_fixed(command, rare):
    assert command("stress", "--op", rare(), "--cores", "all", "--cases", 4, "-j", 1).status == 0
    assert [call.split()[-1] for _, call in rare.calls()] == ["48"] * 4


def test_a_short_campaign_is_the_start_of_a_longer_one(command, rare):
    runs = []
    for cases in 3, 9:
        command("stress", "--op", rare(), "--cases", cases, "-j", 1)
        runs.append([call for _, call in rare.calls()])
    assert len(runs[1]) == 9 and runs[0] == runs[1][:3]


TUNED = """
import dataclasses, runpy

base = runpy.run_path({scale_op!r})


def run(x, factor, bug="none", wide=False, rows=1):
    if wide:
        raise ValueError("no room for a wide tile")
    return base["scale"](x, factor, 1, bug)


tunables = dict(bug={bugs}, wide=bool, rows=int)
OPERATOR = dataclasses.replace(base["OPERATOR"], run=run, tunables=tunables)
"""


def test_tunables_are_drawn_and_those_that_cannot_be_are_named(command, scale_op, tmp_path):
    def stress(name, bugs):
        (tmp_path / name).write_text(TUNED.format(scale_op=scale_op, bugs=bugs))
        return command("stress", "--op", name, "--cases", 40, "-j", 1, "--no-auto-sync")

    status, out, _ = stress("racy_op.py", ["none", "race"])
    assert status == 1 and "error[pipe-race]" in out
    assert "--set bug=race --seed" in out and "--no-auto-sync" in out and "wide" not in out
    status, out, _ = stress("sound_op.py", ["none"])
    assert status == 0 and "refused for their tunables, rows never varied" in out
