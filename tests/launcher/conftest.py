import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest

from launcher.__main__ import main

HERE = Path(__file__).parent


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*words):
        with warnings.catch_warnings():
            return Result(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture
def start(tmp_path):
    """Starts the command line as a process of its own."""
    processes = []

    def popen(*words, path=(), **options):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([*path, str(HERE.parents[1])])}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        argv = [sys.executable, "-m", "launcher", *map(str, words)]
        processes.append(subprocess.Popen(argv, cwd=tmp_path, env=environment, **options))
        return processes[-1]

    yield popen
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def scale_op():
    return str(HERE / "scale_op.py")
