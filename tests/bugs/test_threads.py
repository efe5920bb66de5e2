"""The bugs of threads.cpp: each is found with its lines and threads, and its cure is clean."""

from pathlib import Path

import numpy as np
import pytest

from mcore import cpp
from tests.kit import findings, kinds

SOURCE = Path(__file__).with_name("threads.cpp")
SIZE = 512

# A row has the finding's kind and severity, the number of blocks, and some of the finding's words.
BUGS = {
    "no_barrier_after_filling": "thread-race error 1 thread 63 of block 0 and thread 64",
    "no_barrier_before_the_next_tile": "thread-race error 1 of the array shared; by thread",
    "shift_in_place": "thread-race error 1 4..7 of argument y; by thread 0 of block 0 and thread 1",
    "all_read_and_the_last_writes": "thread-race error 1 thread 0 of block 0 and thread 127",
    "the_last_reads_after_strided_stores": "thread-race error 1 by thread 40 of block 0",
    "a_tile_waits_in_place_of_its_block": "thread-race error 1 thread 0 of block 0 and thread 32",
    "histogram_without_atomics": "thread-race error 1 thread 0 of block 0 and thread 4",
    "volatile_is_no_barrier": "thread-race error 1 reads bytes of GM that another writes",
    "total_read_too_early": "thread-race error 1 and thread 127",
    "a_fence_is_no_barrier": "thread-race error 1 and thread 127",
    "count_by_exchange": "thread-race error 1 that another writes",
    "look_before_adding": "thread-race error 2 that another writes",
    "a_byte_of_anothers_word": "thread-race error 1 14..14 of argument y; by thread 3",
    "all_raise_one_flag": "thread-race warning 1 the write changes nothing",
    "flag_without_a_fence": "thread-race error 1 thread 127 of block 0 and thread 0",
    "return_before_a_barrier": "deadlock error 1 thread 100 and 27 more returned",
    "a_barrier_in_each_branch": "deadlock warning 1 thread 64 and 63 more went to the other",
    "wait_for_a_flag_that_nobody_sets": "deadlock error 2 thread 0 of block 0",
    "probing_a_full_table": "deadlock error 1 thread 0 of block 0",
    "store_past_the_threads_own_array": "out-of-bounds error 1 a store lies outside its C++ array",
    "store_past_the_tail": "out-of-bounds error 1 in thread 112 of block 0",
    "load_past_the_tail": "out-of-bounds error 1 of argument x, and its value reaches GM",
    "unused_load_past_the_tail": "out-of-bounds warning 1 in thread 112 of block 0",
    "decision_by_a_load_past_the_tail": "out-of-bounds error 1 in thread 112 of block 0",
    "last_vector_past_the_tail": "out-of-bounds warning 1 bytes 2048..2051 of x",
    "neighbour_past_a_shared_array": "out-of-bounds error 1 in thread 127 of block 0",
    "overrun_in_a_later_call": "out-of-bounds error 1 in thread 72 of block 0",
    "jump_into_another_buffer": "out-of-bounds error 1 bytes 1000..1003 of UB",
    "overread_copied_out": "out-of-bounds error 1 reaches GM or the scalar unit",
    "wide_atomic_on_ub": "parameter error 1 work only on GM",
    "store_into_the_cache": "out-of-bounds error 1 in thread 64 of block 0",
    "tile_larger_than_its_buffer": "out-of-bounds error 1 holds bytes 0..799",
    "store_into_the_next_buffer": "out-of-bounds error 1 in thread 96 of block 0",
    "shared_counter_never_cleared": "uninitialised warning 1 the array count",
    "sum_into_unwritten_gm": "uninitialised warning 1 in thread 0 of block 0",
    "odd_address": "misaligned error 1 2..5 of argument y",
    "blocks_ignore_their_index": "core-race error 2 write the same bytes",
    "blocks_repeat_the_same_work": "core-race warning 2 the same values",
    "last_block_sums_without_a_fence": "core-race error 2 that another writes",
    "copy_out_without_a_flag": "pipe-race error 1 V_MTE3",
    "atomics_overtake_the_clearing": "core-race error 2 0..31 of argument y",
    "more_threads_than_the_bound": "parameter error 1 built for 1024 threads is started with 2048",
    "result_in_a_local_variable": "parameter error 1 in thread 0 of block 0",
}


@pytest.fixture(scope="module")
def kernel(build_cache):
    return cpp.load(SOURCE, chip="950")


def launch(device, kernel, name, fixed=False, blocks=1):
    x, y = np.arange(SIZE, dtype=np.int32), np.zeros(SIZE, np.int32)
    letters = {"letters": list(name.encode().ljust(48, b"\0"))}
    return findings(device, kernel, blocks, x, y, device.empty(SIZE, np.int32), letters, fixed), y


@pytest.mark.parametrize("name", BUGS)
def test_bug(a5, kernel, name):
    kind, severity, blocks, words = BUGS[name].split(maxsplit=3)
    lines = SOURCE.read_text().splitlines()
    marked = {number for number, line in enumerate(lines, 1) if line.endswith(f"// {name}")}
    found, _ = launch(a5, kernel, name, False, int(blocks))
    assert any(
        kinds([each]) == [(kind, severity)]
        and {site.line for site in each.sites} == marked
        and words in str(each)
        for each in found
    ), "\n".join(map(str, found))
    assert severity == "error" or all(each.severity == "warning" for each in found)
    assert list(map(str, launch(a5, kernel, name, True, int(blocks))[0])) == []


def test_an_overread_that_stays_in_ub_only_warns(a5, kernel):
    found, _ = launch(a5, kernel, "overread_left_in_ub")
    assert kinds(found) == [("out-of-bounds", "warning")]


def test_judging_an_overread_leaves_the_results_alone(a5, kernel):
    _, y = launch(a5, kernel, "unused_load_past_the_tail")
    assert y[:129].tolist() == [*range(400, SIZE), *[-1] * 16, 0]
