"""Where tasks run: on this machine's threads or on Dask's, each of which drives one job."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from launcher import jobs
from mcore.chip import MIB
from mcore.runtime.system.limits import available_memory

TASKS_PER_JOB = 4
_JOB_BYTES = 1200 * MIB
"""A job with a warm process for every core of two chips."""
_CONNECT_SECONDS = 10


class Runner(NamedTuple):
    submit: Callable[..., Future[Any]]
    """Takes a function and its arguments, and calls it with the campaign's name before those."""
    window: int
    """How many tasks to keep under way."""


def usable_jobs() -> int:
    """What this process's CPUs and memory allow, within its container's limits."""
    cpus = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cpus = min(cpus, math.ceil(quota / period))
    return max(min(cpus, available_memory() // _JOB_BYTES), 1)


@contextmanager
def executor(count: int | None, scheduler: str | None) -> Iterator[Runner]:
    """A runner for `count` jobs at once. None of its processes outlives the block."""
    campaign = os.urandom(8).hex()
    with _cluster(count, scheduler, campaign) if scheduler else _local(count, campaign) as runner:
        yield runner


@contextmanager
def _local(count: int | None, campaign: str) -> Iterator[Runner]:
    count = count or usable_jobs()
    with ThreadPoolExecutor(count) as threads:
        try:
            yield Runner(
                lambda task, *arguments: threads.submit(task, campaign, *arguments),
                TASKS_PER_JOB * count,
            )
        finally:
            jobs.end(campaign)


@contextmanager
def _cluster(count: int | None, scheduler: str, campaign: str) -> Iterator[Runner]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ImportError("--scheduler needs Dask: pip install 'mcore-emulator[cluster]'") from None
    with Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        try:
            client.run(exec, f"import {jobs.__name__}")
        except ImportError as error:
            raise ImportError(f"a worker of {scheduler} lacks mcore: {error}") from None
        window = count or TASKS_PER_JOB * sum(client.nthreads().values())
        try:
            yield Runner(
                lambda task, *arguments: client.submit(task, campaign, *arguments, pure=False),
                window,
            )
        except (CancelledError, KilledWorker, OSError) as error:
            raise ConnectionAbortedError(f"lost the cluster at {scheduler}") from error
        finally:
            with suppress(Exception):  # Jobs that cannot be reached end by themselves.
                client.run(jobs.end, campaign, on_error="ignore")
