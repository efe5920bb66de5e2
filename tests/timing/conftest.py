from dataclasses import replace

import pytest

import mcore

CHIP = replace(mcore.Chip(), clock_mhz=1000, hbm_gb_per_s=100, l2_bytes=256 * 1024)
"""A cycle is a nanosecond, and HBM moves 100 bytes in it."""

ROUND = mcore.Timing(
    launch_ns=1000,
    dispatch_ns=0,
    cold_start_ns=0,
    issue_cycles=0,
    scalar_cycles=10,
    scalar_store_cycles=10,
    scalar_latency_cycles=0,
    flag_cycles=0,
    signal_ns=500,
    vector_latency_cycles=20,
    counter_mode_cycles=0,
    cube_issue_cycles=0,
    cube_latency_cycles=0,
    transfer_cycles=0,
    ub_load_bytes_per_cycle=64,
    store_bytes_per_cycle=64,
    fixpipe_bytes_per_cycle=64,
    vector_requests=1e6,
    cube_requests=1e6,
    hit_ns=100,
    ub_hit_ns=100,
    miss_ns=300,
    store_ns=50,
    turn_ns=0,
    narrow_turn_ns=0,
    l2_bytes_per_cycle=1e9,
    hbm_efficiency=1,
    page_cost=0,
    turnaround=0,
    refetch=1,
)


@pytest.fixture(scope="package")
def timed():
    """A device whose round figures let a test work out the time by hand."""
    device = mcore.Device(CHIP, "off", 120, profile=ROUND)
    yield device
    device.close()


@pytest.fixture(scope="package")
def dry():
    device = mcore.Device(CHIP, timeout=120, profile=ROUND, arithmetic=False)
    yield device
    device.close()
