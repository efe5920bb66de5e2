import re
import subprocess
import sys
from pathlib import Path

import mcore


def test_the_version_is_printed_without_loading_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "launcher", "--version"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"mcore {mcore.__version__}\n")
    assert re.fullmatch(r"\d+\.\d+\.\d+", mcore.__version__)
    assert "launcher" in done.stderr and "numpy" not in done.stderr
