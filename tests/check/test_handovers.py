"""Each way to order cores by scalar atomics, beside a look-alike that races."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.isa.scalar.atomics import atomic, atomic_cas, atomic_exch
from tests.kit import findings, gm, kinds, source, sync, ub

CORES, LOCK, OTHER, TOTAL, PARTS = 3, 0, 16, 32, 48
peek, poke = asc.read_gm_bypass_dcache, asc.write_gm_bypass_dcache
IDIOMS = {}


def idiom(total=None):
    """A correct idiom has the `total` that it leaves, and one that races has none."""

    def register(function):
        IDIOMS[function.__name__] = function, total
        return function

    return register


def increment(x):
    poke(x + TOTAL, peek(x + TOTAL) + 1)


def increment_by_copies(x, drain=True):
    tile = ub(asc.int32, 8)
    asc.data_copy(tile, gm(x + TOTAL).reinterpret_cast(asc.int32), 8)
    sync("MTE2_V")
    asc.adds(tile, tile, 1, 8)
    sync("V_MTE3")
    asc.data_copy(gm(x + TOTAL).reinterpret_cast(asc.int32), tile, 8)
    if drain:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def locked(x, section, lock=LOCK):
    while atomic_cas(x + lock, 0, 1):
        pass
    section(x)
    atomic_exch(x + lock, 0)


@idiom(2 * CORES)
def spin_lock(x, me):
    for _ in range(2):
        locked(x, increment)


@idiom()
def spin_lock_that_is_tried_once(x, me):
    atomic_cas(x, 0, 1)
    increment(x)
    atomic_exch(x, 0)


@idiom()
def two_locks_for_one_total(x, me):
    locked(x, increment, OTHER if me == 1 else LOCK)


@idiom()
def access_after_the_lock(x, me):
    for _ in range(2):
        locked(x, lambda x: poke(x + PARTS, me))
        increment(x)


@idiom()
def access_between_two_locked_sections(x, me):
    locked(x, lambda x: poke(x + PARTS, me))
    if me != 1:
        increment(x)
    locked(x, lambda x: poke(x + PARTS, me))


@idiom()
def store_before_and_load_after_many_locked_sections(x, me):
    if me == 0:
        poke(x + PARTS, 1)
    for _ in range(4):
        locked(x, increment)
    if me == 1:
        peek(x + PARTS)


@idiom()
def load_on_the_line_of_a_wait_for_the_lock(x, me):
    if me != 1:
        return locked(x, increment)
    while atomic_cas(x, 0, 1) or atomic_exch(x, 0) + peek(x + TOTAL) == 99:
        pass


@idiom(CORES)
def copies_under_a_lock(x, me):
    locked(x, increment_by_copies)


@idiom()
def copies_that_outlast_the_lock(x, me):
    locked(x, lambda x: increment_by_copies(x, drain=False))


@idiom(CORES)
def exchange_lock_with_a_plain_release(x, me):
    while atomic_exch(x, 1):
        pass
    increment(x)
    poke(x, 0)


@idiom()
def lock_that_is_cleared_with_no_barrier(x, me):
    if me == 1:
        poke(x, 0)
    locked(x, increment)


@idiom(CORES)
def look_before_each_exchange(x, me):
    while peek(x) or atomic_exch(x, 1):
        pass
    increment(x)
    atomic_exch(x, 0)


@idiom(CORES)
def ticket_lock(x, me):
    ticket = atomic("add", x, 1)
    while peek(x + OTHER) != ticket:
        pass
    increment(x)
    atomic("add", x + OTHER, 1)


def add_parts(x):
    poke(x + TOTAL, sum(peek(x + PARTS + core) for core in range(CORES)))


@idiom(CORES)
def last_to_arrive_adds_up(x, me):
    poke(x + PARTS + me, 1)
    if atomic("add", x, 1) == CORES - 1:
        add_parts(x)
        poke(x, 0)


@idiom()
def last_but_one_adds_up(x, me):
    poke(x + PARTS + me, 1)
    if atomic("add", x, 1) == CORES - 2:
        add_parts(x)


@idiom()
def highest_core_adds_up(x, me):
    poke(x + PARTS + me, 1)
    atomic("add", x, 1)
    if me == CORES - 1:
        add_parts(x)


@idiom(CORES)
def wait_by_adding_zero(x, me):
    poke(x + PARTS + me, 1)
    atomic("add", x, 1)
    if not me:
        while atomic("add", x, 0) < CORES:
            pass
        add_parts(x)


@idiom()
def counters_around_an_access(x, me):
    atomic("add", x, 1)
    increment(x)
    atomic("add", x, 1)


@idiom()
def queue_of_work_on_shared_bytes(x, me):
    while atomic("add", x, 1) < 5:
        increment(x)


@idiom()
def sum_and_maximum(x, me):
    atomic("add", x, 1)
    atomic("max", x, 2)


@asc.jit
def kernel(x, name: asc.ConstExpr[str]):
    IDIOMS[name][0](x, int(asc.get_block_idx()))


@pytest.mark.parametrize("name", IDIOMS)
def test_idiom(a5, name):
    x, total = np.zeros(64, np.uint32), IDIOMS[name][1]
    found = findings(a5, kernel, CORES, x, name)
    if total:
        assert not found and x[TOTAL] == total
    else:
        assert ("core-race", "error") in kinds(found)
        assert {finding.kind for finding in found} == {"core-race"}


@asc.jit
def impatient(x, tries):
    for _ in range(int(tries)):
        if not atomic_cas(x, 0, 1):
            break
    increment(x)
    atomic_exch(x, 0)


@pytest.mark.parametrize("tries", [4, 1000])
def test_a_wait_for_a_lock_that_gives_up_is_reported(a5, tries):
    found = findings(a5, impatient, 2, np.zeros(64, np.uint32), tries)
    assert any("gives up" in f.message and "atomic_cas" in source(f.sites[0]) for f in found)


@asc.jit
def never_released(x):
    while atomic_cas(x, 0, 1):
        pass


def test_a_lock_that_is_never_released_is_a_deadlock():
    with mcore.Device("950", max_steps=300_000) as device:
        (found,) = findings(device, never_released, 2, np.zeros(8, np.uint32))
    assert found.kind == "deadlock" and "atomic_cas" in source(found.sites[0])
