"""Running under `ulimit` and in a container."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from mcore.chip import GIB, MIB
from mcore.runtime.system import limits

SCRIPT = """
import numpy as np, mcore, mcore.asc as asc
from tests.kit import gm

@asc.jit
def kernel(y):
    gm(y).set_value(16 * asc.get_block_idx(), 7)

kernel[2](y := np.zeros(8 << 20, np.int32))
print(y.sum())
mcore.Device().empty(1 << 30, np.uint8)
"""


def test_a_launch_works_under_ulimits_and_too_much_names_the_limit():
    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    done = subprocess.run(
        [sys.executable, "-B", "-c", SCRIPT],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=confine,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "14\n"
    assert done.stderr.endswith("no free range of 1,024 MiB; ulimit -v is 1.0 GiB\n")


@pytest.mark.parametrize(
    ("own", "folder", "file", "rows"),
    [
        ("4:memory:/jobs/7", "memory/jobs", "memory.limit_in_bytes", "total_rss total_shmem"),
        ("4:memory:/docker/unseen", "memory", "memory.limit_in_bytes", "total_rss total_shmem"),
        ("0::/user/session", "user", "memory.max", "anon shmem"),
    ],
)
def test_a_control_group_bounds_the_memory(tmp_path, monkeypatch, own, folder, file, rows):
    (tmp_path / "own").write_text(f"5:cpu:/\n{own}\n")
    (group := tmp_path / folder).mkdir(parents=True)
    (group / file).write_text(f"{100 * MIB}\n")
    (group / "memory.stat").write_text("".join(f"{row} {MIB}\n" for row in ["file", *rows.split()]))
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    assert limits.available_memory() == 98 * MIB
    assert limits.in_force("cgroup") == "; the container's memory limit is 100.0 MiB"
