"""Each way to wait for a flag in GM, beside a look-alike that races.

Cores 0 and 1 each store some data and then a flag. Core 2 runs the idiom and then loads the data.
"""

import inspect
from pathlib import Path

import numpy as np
import pytest

import mcore
import mcore.asc as asc
import mcore.cpp
from tests.kit import findings, gm, kinds, sync, ub

CLEAN, RACE = set(), {("core-race", "error")}
GIVES_UP, STALE = {("core-race", "warning")}, {("cache-line", "error")}
IDIOMS = {}


def idiom(verdict):
    def register(function):
        IDIOMS[function.__name__] = function, verdict
        return function

    return register


def forget(tensor):
    asc.data_cache_clean_and_invalid(asc.CacheLine.SINGLE_CACHE_LINE, tensor)


def both(flags):
    forget(flags)
    return flags.get_value(0) + flags.get_value(8)


def past_the_cache(flags, core):
    return asc.read_gm_bypass_dcache(flags[core * 8 :].get_phy_addr())


def copied(flags):
    status = ub(asc.int32, 16, at=64)
    asc.data_copy(status, flags, 16)
    return status


@idiom(CLEAN)
def scalar(flags):
    for core in range(2):
        while flags.get_value(core * 8) == 0:
            forget(flags)


@idiom(RACE)
def scalar_that_always_breaks(flags):
    for core in range(2):
        while flags.get_value(core * 8) == 0:
            forget(flags)
            break


@idiom(CLEAN)
def bypassing(flags):
    for core in range(2):
        while past_the_cache(flags, core) == 0:
            pass


@idiom(RACE)
def bypassing_a_fixed_number_of_times(flags):
    turns = 0
    while True:
        past_the_cache(flags, 0) + past_the_cache(flags, 1)
        if (turns := turns + 1) == 13_000:
            break


@idiom(CLEAN)
def in_a_helper(flags):
    while both(flags) < 2:
        pass


@idiom(RACE)
def in_a_helper_that_is_also_called_once(flags):
    both(flags)
    while both(flags) < 2:
        pass


@idiom(CLEAN)
def primed(flags):
    total = both(flags)
    while total < 2:
        total = both(flags)


@idiom(RACE)
def primed_and_tried_once_more(flags):
    total = both(flags)
    if total < 2:
        total = both(flags)


@idiom(CLEAN)
def one_line_for_each_flag(flags):
    while True:
        first = past_the_cache(flags, 0)
        second = past_the_cache(flags, 1)
        if first and second:
            return


@idiom(RACE)
def one_line_that_is_never_tested(flags):
    while True:
        first = past_the_cache(flags, 0)
        past_the_cache(flags, 1)
        if first:
            return


@idiom(CLEAN)
def short_circuit(flags):
    while True:
        if not past_the_cache(flags, 1):
            continue
        if past_the_cache(flags, 0):
            return


@idiom(RACE)
def data_loaded_before_the_flag(flags):
    while True:
        past_the_cache(flags, 2)
        if both(flags) == 2:
            return


@idiom(CLEAN)
def by_copy(flags):
    while True:
        status = copied(flags)
        if status.get_value(0) + status.get_value(8) == 2:
            break


@idiom(RACE)
def by_copy_testing_the_first_flag(flags):
    while copied(flags).get_value(0) == 0:
        pass


@idiom(RACE)
def by_copy_testing_the_second_flag(flags):
    while copied(flags).get_value(8) == 0:
        pass


@idiom(CLEAN)
def by_copy_and_vector_work(flags):
    total = ub(asc.int32, 8, at=256)
    while True:
        status = copied(flags)
        sync("MTE2_V")
        asc.add(total, status, status[8:], 8)
        if total.get_value(0) == 2:
            break


@idiom(RACE)
def by_copy_with_a_limit_that_never_bites(flags):
    for _ in range(40):
        if copied(flags).get_value(0) > 5:
            break


@idiom(CLEAN)
def with_a_heartbeat(flags):
    while both(flags) < 2:
        asc.write_gm_bypass_dcache(flags[48:].get_phy_addr(), 1)


@idiom(RACE)
def with_a_store_whenever_it_is_set(flags):
    for _ in range(40):
        if both(flags) == 2:
            asc.write_gm_bypass_dcache(flags[48:].get_phy_addr(), 1)


@idiom(CLEAN)
def with_a_limit_out_of_reach(flags):
    for _ in range(10**9):
        if both(flags) == 2:
            break


@idiom(GIVES_UP)
def bounded(flags):
    for _ in range(1000):
        if both(flags) == 2:
            break


@idiom(GIVES_UP)
def bounded_and_then_trapping(flags):
    for _ in range(5000):
        if both(flags) == 2:
            return
    asc.trap()


@idiom(RACE)
def bounded_by_an_index(flags):
    for turn in range(1000):
        both(flags)
        if turn == 900:
            break


@idiom(STALE)
def never_invalidating(flags):
    while flags.get_value(0) + flags.get_value(8) < 2:
        pass


@idiom(STALE)
def invalidating_another_line(flags):
    while flags.get_value(0) + flags.get_value(8) < 2:
        forget(flags[16:])


for function, verdict in [IDIOMS["primed"], IDIOMS["scalar_that_always_breaks"]]:
    space = dict(globals(), idiom=lambda verdict: lambda same: same)
    exec(inspect.getsource(function), space)
    IDIOMS[f"{function.__name__}_without_source"] = space[function.__name__], verdict


@asc.jit
def meet(x, name: asc.ConstExpr[str]):
    flags, data, me = gm(x), gm(x)[16:], asc.get_block_idx()
    if me < 2:
        asc.duplicate(ub(asc.int32, 8), 1, 8)
        sync("V_MTE3")
        asc.data_copy(data[me * 8 :], ub(asc.int32, 8), 8)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(flags[me * 8 :], ub(asc.int32, 8), 8)
    else:
        IDIOMS[name][0](flags)
        asc.data_copy(ub(asc.int32, 16), data, 16)
        sync("MTE2_MTE3")
        asc.data_copy(gm(x)[32:], ub(asc.int32, 16), 16)


@pytest.fixture(scope="module")
def device():
    with mcore.Device(check="warn", timeout=60) as device:
        yield device


def assert_verdict(device, kernel, verdict, *args):
    """The findings are the same on each schedule, whether the array changes in place or not."""
    reports = set()
    for seed, make in (None, np.array), (1, device.array), (2, np.array):
        device.schedule, x = seed, make(np.zeros(64, np.int32))
        found = findings(device, kernel, 3, x, *args)
        assert set(kinds(found)) == verdict, "\n".join(map(str, found))
        assert (x[:32] == 1).all()
        assert verdict == RACE or (x[32:48] == 1).all()
        reports.add(tuple(finding.identity() for finding in found))
    assert len(reports) == 1


@pytest.mark.parametrize("name", IDIOMS)
def test_in_python(device, name):
    assert_verdict(device, meet, IDIOMS[name][1], name)


IN_CPP = {
    "GetValue": CLEAN,
    "GetValue with a guard on the index": RACE,
    "volatile pointer": CLEAN,
    "volatile pointer, a fixed number of times": RACE,
    "volatile pointer with no invalidate": STALE,
    "plain pointer in a helper": CLEAN,
    "plain pointer in a helper that is called once": RACE,
    "bypassing, in a do loop": CLEAN,
    "bypassing, in a do loop that runs once": RACE,
    "by copy": CLEAN,
    "by copy, one flag tested": RACE,
    "goto": CLEAN,
    "bounded": GIVES_UP,
    "bounded by an index": RACE,
}


@pytest.fixture(scope="module")
def in_cpp():
    return mcore.cpp.load(Path(__file__).with_name("polling_idioms.cpp"), chip="Ascend910B1")


@pytest.mark.parametrize("name", IN_CPP)
def test_in_cpp(device, in_cpp, name):
    assert_verdict(device, in_cpp, IN_CPP[name], list(IN_CPP).index(name))
