"""pdb in a core's process, driven through a real pseudo-terminal."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

pexpect = pytest.importorskip("pexpect")

ROOT = Path(__file__).parents[2]
ENV = {k: v for k, v in os.environ.items() if k != "PYTHONBREAKPOINT"} | {"TERM": "dumb"}
PROMPT = r"\(AIV (\d)\) $"


def program(kernel, **options):
    return ["-m", "tests.runtime.debuggee", kernel, json.dumps(options)]


@contextmanager
def terminal(arguments):
    child = pexpect.spawn(sys.executable, arguments, cwd=ROOT, env=ENV, encoding="utf8", timeout=60)
    child.delaybeforesend = child.ptyproc.delayafterclose = 0
    try:
        child.expect(PROMPT)
        yield child
    finally:
        child.close(force=True)


def say(child, command):
    child.sendline(command)
    child.expect(PROMPT)
    return child.before.partition("\n")[2].strip()


def leave(child, command="continue"):
    child.sendline(command)
    child.expect(pexpect.EOF)
    return child.before


def test_the_chosen_core_stops_steps_and_goes_on_with_no_time_out():
    with terminal(program("stops", debug_core=2, timeout=2)) as child:
        assert child.match[1] == "2" and "-> breakpoint()" in child.before
        assert say(child, "p tile").startswith(
            "LocalTensor(VECCALC, UB + 0 bytes, 64 x float32) [2.0"
        )
        assert "-> doubled(tile)" in say(child, "next")
        assert "doubled()" in say(child, "step")
        frames = [line for line in say(child, "where").splitlines() if ".py(" in line]
        assert len(frames) == 2 and "stops()" in frames[0] and "doubled()" in frames[1]
        assert "-> asc.add(" in say(child, "step")
        assert "--Return--" in say(child, "step")
        assert say(child, "print(np.asarray(tile).sum())") == "256.0"
        child.sendintr()
        child.expect(PROMPT)
        time.sleep(2.1)
        assert "-> asc.sync_all()" in say(child, "next")
        assert "-> sync(" in say(child, "next")
        assert "result [0.0, 2.0, 4.0]" in leave(child)


def test_other_cores_stand_still_at_the_prompt_and_quit_ends_the_launch():
    with terminal(program("others_count")) as child:
        look = "p gm(x).reinterpret_cast(asc.int32).numpy()[0]"
        say(child, "time.sleep(0.02)")
        before = say(child, look)
        say(child, "time.sleep(0.1)")
        assert say(child, look) == before != "np.int32(0)"
        assert "raised crash the launch was quit" in leave(child, "quit")


def test_only_the_first_core_to_reach_a_breakpoint_stops():
    with terminal(program("stops")) as child:
        assert say(child, "p block") == child.match[1]
        rest = leave(child)
        assert "result [0.0, 2.0, 4.0]" in rest and "AIV" not in rest


def test_a_race_stops_at_its_iteration_from_the_same_inputs():
    with terminal(program("pipe_race", pdb=True)) as child:
        assert "error[pipe-race]" in child.before and child.before.rstrip().endswith("# races")
        assert child.before.count("turn 0") == 3
        assert say(child, "p turn") == "3"
        assert say(child, "p gm(x).numpy()[128] in (2, 4, 8, 16, 32, 64)") == "True"
        assert "raised pipe-race" in leave(child)


@pytest.mark.parametrize(
    ("kernel", "kind", "turn"),
    [
        ("core_race", "core-race", "2"),
        ("early_wait", "core-race", "2"),
        ("overrun", "out-of-bounds", "3"),
        ("overflow", "crash", "5"),
        ("deadlock", "deadlock", "1"),
        ("leak", "queue", "8"),
    ],
)
def test_pdb_stops_at_the_first_error_in_the_kernels_frames(kernel, kind, turn):
    with terminal(program(kernel, pdb=True, trap_nan=True)) as child:
        assert f"error[{kind}]" in child.before
        say(child, "up")
        assert say(child, "p turn") == turn
        assert f"raised {kind}" in leave(child, "quit")


def test_pdb_stops_where_a_launch_timed_out():
    with terminal(program("spin", pdb=True, timeout=0.3)) as child:
        assert say(child, "p turn") == "4"
        assert "raised crash the launch timed out" in leave(child)


def test_the_launcher_has_the_flags():
    example = ["--op", "examples/strided_slice_published.py", "--case", "uneven_tiles"]
    with terminal(["-m", "launcher", *example, "--pdb", "--trap-nan"]) as child:
        assert "-> asc.sync_all()" in child.before
        leave(child)
        child.wait()
        assert child.exitstatus == 1


@pytest.mark.parametrize(
    ("variables", "output"),
    [({}, "raised crash the debugger has no terminal"), ({"PYTHONBREAKPOINT": "0"}, "result")],
)
def test_a_breakpoint_without_a_terminal(variables, output):
    command = [sys.executable, *program("stops")]
    text = subprocess.check_output(command, cwd=ROOT, env=ENV | variables, start_new_session=True)
    assert output in text.decode()


@pytest.mark.parametrize("core", [3, "AIC 0"])
def test_a_debug_core_outside_the_launch_is_named_once(core):
    command = [sys.executable, *program("stops", debug_core=core)]
    done = subprocess.run(command, cwd=ROOT, env=ENV, capture_output=True, text=True)
    assert done.stdout.startswith("result") and done.stderr.count("\n") == 1
    assert "breakpoint() is skipped" in done.stderr and "has only AIV 0-2" in done.stderr
