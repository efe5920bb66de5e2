import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

THREADS = """
from concurrent.futures import ThreadPoolExecutor
from mcore.asc.compat import imports

imports.install()
older = ThreadPoolExecutor(1)
older.submit(int).result()
import torch

def total():
    on_npu = torch.ones(2, device="npu:0") + torch.ones(2).to(torch.device("npu"))
    return int(on_npu.sum())

older.submit(torch.npu.set_device, 0).result()
print(total(), older.submit(total).result(), ThreadPoolExecutor().submit(total).result())
"""


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_npu_means_the_cpu_in_every_thread():
    command, root = [sys.executable, "-c", THREADS], Path(__file__).parents[3]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "4 4 4\n"), done.stderr
