"""The runtime under load, and under faults injected at random moments. `-m soak` runs more."""

import gc
import mmap
import os
import random
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest

import mcore
import mcore.asc as asc
from mcore.asc.runtime.config import KernelType
from tests.kit import gm, sync, ub


def sizes(quick, long):
    return pytest.mark.parametrize("size", [quick, pytest.param(long, marks=pytest.mark.soak)])


@asc.jit
def shift(x, rounds, every):
    """Barriers, and now and then a rotation of `x` that goes wrong if a core slips through one."""
    me, cores, tile = asc.get_block_idx(), asc.get_block_num(), ub(asc.int32, 8)
    for step in range(rounds):
        if step % every == 0:
            asc.data_copy(tile, gm(x)[(me + 1) % cores * 8 :], 8)
        elif step % every == 1:
            asc.data_copy(gm(x)[me * 8 :], tile, 8)
        asc.sync_all()


def rows(cores):
    return np.repeat(np.arange(cores, dtype=np.int32), 8).reshape(cores, 8)


@sizes(2000, 20_000)
def test_barrier_rounds_on_72_processes(a5, size):
    x = rows(72)
    assert len(set(a5.launch(shift, 72, x, size, 20).pids)) == 72
    assert (x == np.roll(rows(72), -size // 20, axis=0)).all()


@asc.jit
def accumulate(total, rounds):
    tile = ub(asc.int32, 4096)
    asc.duplicate(tile, asc.get_block_idx() + 1, 4096)
    sync("V_MTE3")
    asc.set_atomic_add(asc.int32)
    for _ in range(rounds):
        asc.data_copy(gm(total), tile, 4096)
    asc.set_atomic_none()


@sizes(300, 5000)
def test_contended_atomics_lose_nothing(a2, size):
    total = np.zeros(4096, np.int32)
    a2.launch(accumulate, 24, total, size)
    assert (total == size * sum(range(25))).all()


@asc.jit(kernel_type=KernelType.MIX_AIC_1_2)
def ring(source, slots, sink, rounds):
    """Vector cores pass rows to their cube core through three slots, against credits."""
    pipes, me = asc.PipeID, asc.get_block_idx()
    if asc.ascend_is_aic():
        tile = asc.LocalTensor(asc.int32, asc.TPosition.A1, 0, 16)
        for step in range(rounds + 3):
            if step >= 3:
                asc.cross_core_wait_flag(0)
                asc.data_copy(tile, gm(slots)[(me * 3 + step % 3) * 16 :], 16)
                sync("MTE2_MTE3")
                asc.data_copy(gm(sink)[(me * rounds + step - 3) * 16 :], tile, 16)
                sync("MTE3_MTE2")
            asc.cross_core_set_flag(1, 2, pipes.PIPE_MTE2)
        return
    tile, block, half = ub(asc.int32, 8), me // 2, me % 2 * 8
    for step in range(rounds + 3):
        asc.cross_core_wait_flag(1)
        if step < rounds:
            asc.data_copy(tile, gm(source)[(block * rounds + step) * 16 + half :], 8)
            sync("MTE2_MTE3")
            asc.data_copy(gm(slots)[(block * 3 + step % 3) * 16 + half :], tile, 8)
            sync("MTE3_MTE2")
            asc.cross_core_set_flag(0, 2, pipes.PIPE_MTE3)


@sizes(100, 3000)
def test_flag_rings(a2, size):
    source = np.arange(8 * size * 16, dtype=np.int32)
    sink = np.zeros_like(source)
    a2.launch(ring, 8, source, np.zeros((8, 3, 16), np.int32), sink, size)
    assert (sink == source).all()


@sizes(5, 100)
def test_several_devices_at_once(size):
    def work(cores):
        x = rows(cores)
        with mcore.Device():
            for _ in range(size):
                shift[cores](x, 10, 2)
        return (x == np.roll(rows(cores), -5 * size, axis=0)).all()

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, [3, 7, 8, 11]))


@contextmanager
def later(seconds, action):
    timer = threading.Timer(seconds, action)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def signal_a_core(device, rng, number):
    def send():
        while not (pids := device.pids):
            time.sleep(0.001)
        with suppress(ProcessLookupError):
            os.kill(rng.choice(pids), number)

    return later(rng.uniform(0, 0.05), send)


@contextmanager
def few_descriptors(device, rng):
    device.close()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/proc/self/fd")))
    fillers = [os.open(os.devnull, os.O_RDONLY) for _ in range(highest)]
    resource.setrlimit(resource.RLIMIT_NOFILE, (fillers[-1] + rng.randrange(1, 12), limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        for descriptor in fillers:
            os.close(descriptor)


def starve_a_core(device, rng):
    def limit():
        while not (pids := device.pids):
            time.sleep(0.001)
        with suppress(ProcessLookupError):
            resource.prlimit(rng.choice(pids), resource.RLIMIT_AS, (1 << 20, 1 << 20))

    return later(rng.uniform(0, 0.05), limit)


@asc.jit
def endless(x):
    while True:
        shift(x, 4, 2)
        mmap.mmap(-1, 1 << 16).close()


FAULTS = {
    "killed": (lambda *a: signal_a_core(*a, signal.SIGKILL), mcore.KernelError, "SIGKILL"),
    "stopped": (lambda *a: signal_a_core(*a, signal.SIGSTOP), mcore.KernelError, "stopped"),
    "interrupted": (
        lambda _, rng: later(rng.uniform(0.002, 0.05), lambda: os.kill(os.getpid(), signal.SIGINT)),
        KeyboardInterrupt,
        None,
    ),
    "descriptors": (few_descriptors, OSError, "Too many open files"),
    "memory": (
        starve_a_core,
        mcore.KernelError,
        "MemoryError|allocate memory|exited with 1|killed",
    ),
}


@sizes(3, 100)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_ends_in_a_clear_error_and_leaves_nothing(fault, size):
    inject, error, words = FAULTS[fault]
    host, rng = psutil.Process(), random.Random(fault)
    with mcore.Device() as device:
        device.launch(shift, 1, rows(1), 2, 2)
    gc.collect()
    children, descriptors = set(host.children()), host.num_fds()
    for _ in range(size):
        with mcore.Device(timeout=60) as device:
            x = rows(6)
            if rng.random() < 0.5:
                with suppress(mcore.KernelError):
                    device.launch(endless, 6, None)
            with pytest.raises(error, match=words), inject(device, rng):
                device.launch(endless, 6, x)
            assert (x == rows(6)).all()
            device.launch(shift, 6, x, 2, 2)
            assert (x == np.roll(rows(6), -1, axis=0)).all()
    gc.collect()
    assert set(host.children()) <= children
    assert host.num_fds() <= descriptors
