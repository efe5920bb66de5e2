"""Which device a thread gets."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import mcore


def test_a_thread_is_inside_the_block_that_started_it():
    def in_a_grandchild():
        with ThreadPoolExecutor(1) as threads:
            return threads.submit(mcore.current_device).result()

    with mcore.Device("950") as device, ThreadPoolExecutor(1) as threads:
        assert threads.submit(mcore.current_device).result() is device
        assert threads.submit(in_a_grandchild).result() is device


def test_a_thread_does_not_get_the_device_of_its_sibling():
    entered, done = threading.Event(), threading.Event()

    def hold():
        with mcore.Device("950"):
            entered.set()
            done.wait(60)

    with ThreadPoolExecutor(2) as threads:
        threads.submit(hold)
        entered.wait(60)
        found = threads.submit(mcore.current_device).result()
        done.set()
    assert found is mcore.current_device()


def test_a_thread_that_outlives_its_block_is_refused_another_chip():
    def on_its_own(device):
        with device.current():
            return mcore.current_device()

    with ThreadPoolExecutor(1) as threads:
        with mcore.Device("950") as device:
            threads.submit(int).result()
        with pytest.raises(RuntimeError, match=r"Ascend950PR_9599, which has ended"):
            threads.submit(mcore.current_device).result()
        assert threads.submit(on_its_own, device).result() is device


def test_an_older_thread_is_told_that_it_is_outside_the_block():
    with ThreadPoolExecutor(1) as threads:
        default = threads.submit(mcore.current_device).result()
        with mcore.Device("950"), pytest.warns(RuntimeWarning, match="started outside"):
            assert threads.submit(mcore.current_device).result() is default
