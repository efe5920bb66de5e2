"""Shrinking keeps what kernels assume of sizes."""

from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcore.testing.projects import sizes

TASK = """
import torch

batch = 4 * 1024
height, width = 512, 512
kernel = 7
image = (height, width)


class Model(torch.nn.Module):
    def __init__(self, channels, kernel):
        super().__init__()
        self.conv = torch.nn.Conv2d(channels, 8, kernel)

    def forward(self, x):
        return self.conv(x)


def get_inputs():
    return [torch.rand(batch, 48, *image)]


def get_init_inputs():
    return [48, kernel]
"""


@given(st.integers(256, 10**9))
def test_halving_keeps_the_remainder(size):
    half = sizes.halved(size)
    assert half % 64 == size % 64 and abs(half - size / 2) <= 64


def test_the_batch_goes_first():
    def cost(new):
        return prod(new.get(size, size) for size in (4096, 8192))

    assert sizes.shrunk([4096, 8192], {4096}, cost, 1 << 20) == {4096: 128}
    assert sizes.shrunk([4096, 8192], {4096}, cost, 1 << 16) == {4096: 64, 8192: 1024}


def test_a_task_shrinks_without_taking_its_memory(tmp_path):
    pytest.importorskip("torch")
    from mcore.testing.projects.tasks import Task

    (file := tmp_path / "conv.py").write_text(TASK)
    task = Task(file)
    assert task.elements({}) > 5e10
    chosen = task.shrunk(1 << 24)
    assert task.spelt(chosen) == ["batch=64", "height=64", "width=64"]
    smallest = task.instance(task.shrunk(1))
    (x,) = smallest.groups[0]
    assert smallest.arguments["kernel"] == 7 and x.shape[2:] == (8, 8)
    assert smallest.model(x).shape == (2, 8, 2, 2)
