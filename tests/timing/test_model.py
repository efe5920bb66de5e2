"""Times worked out by hand, with the round figures of the `timed` device."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import mcore
import mcore.asc as asc
from tests.kit import gm, source, sync, ub
from tests.timing.conftest import ROUND

N = 1024
"""A tile of float32 is 4096 bytes: 64 ns through a port, 41 ns of HBM, 16 repeats."""
LOAD, STORE = 64 + 300, 64 + 50
X = np.zeros(256 * N, np.float32)


def ns(profile):
    return (profile.time_us - profile.launch_us) * 1000


def run(device, kernel, blocks, *args, **options):
    return device.launch(kernel, blocks, X, *args, **options).profile


@asc.jit
def loads(x, tiles: int, passes: int, wait: int, cached: int, stride: int):
    x_gm = gm(x)
    if not cached:
        x_gm.set_l2_cache_hint(asc.CacheMode.CACHE_MODE_DISABLE)
    for _ in range(passes):
        for i in range(tiles):
            asc.data_copy(ub(count=N), x_gm[(asc.get_block_idx() * stride + i) * N], N)
            if wait:
                asc.pipe_barrier(asc.PipeID.PIPE_MTE2)


def test_queued_loads_pay_their_latency_once(timed):
    assert ns(run(timed, loads, 1, 10, 1, True, True, 0)) == approx(10 * LOAD)
    assert ns(run(timed, loads, 1, 10, 1, False, True, 0)) == approx(10 * 64 + 300)


def test_cores_share_hbm(timed):
    profile = run(timed, loads, 4, 60, 1, False, True, 60)
    assert ns(profile) == approx(4 * 60 * 4096 / 100 + 300)
    assert profile.limit == "HBM" and profile.bytes == (240 * 4096, 0, 240 * 4096, 0)
    wide = profile.under(replace(profile.timing, hbm_efficiency=1e6, l2_bytes_per_cycle=32))
    assert ns(wide) == approx(4 * 60 * 4096 / 32 + 300) and wide.limit == "L2"


@pytest.mark.parametrize(
    ("tiles", "cached", "hit_rate"), [(32, True, 0.75), (128, True, 0), (32, False, 0)]
)
def test_l2_keeps_what_fits(timed, tiles, cached, hit_rate):
    assert run(timed, loads, 1, tiles, 4, False, cached, 0).l2_hit_rate == approx(hit_rate)


def test_l2_starts_as_stated(timed):
    cold = run(timed, loads, 1, 10, 1, True, True, 0)
    warm = cold.under(replace(cold.timing, warm_l2=True))
    assert ns(warm) == approx(10 * (64 + 100)) and warm.bytes.hbm_read == 0
    assert "L2 empty" in str(cold) and "L2 warm" in str(warm)


def test_where_an_array_lies_in_gm_changes_nothing(timed, dry):
    x = timed.array(X)
    first = timed.launch(stores, 1, x, 256).profile
    with pytest.warns(mcore.KernelWarning, match="uninitialised"):
        assert run(dry, stores, 1, 256).as_json() == first.as_json()


def test_cores_take_turns_at_one_address(timed):
    def delay(stride):
        free = run(timed, loads, 4, 10, 1, True, False, stride)
        free = free.under(replace(free.timing, hbm_efficiency=1e6))
        return ns(free.under(replace(free.timing, turn_ns=7))) - ns(free)

    assert (delay(0), delay(10)) == approx((10 * 3 * 7, 0))


def test_blocks_beyond_the_cores_run_in_rounds():
    chip = replace(mcore.Chip(), vector_cores=2)
    with mcore.Device(chip, "off", profile=True) as device:
        one, three = (run(device, loads, blocks, 8, 1, True, True, 8) for blocks in (2, 5))
    assert ns(three) == approx(3 * ns(one), rel=0.02)
    assert three.imbalance == approx(3 / 2.5 - 1, abs=0.01)


@asc.jit
def bursts(x, length: int, offset: int):
    params = asc.DataCopyExtParams(16384 // length, length, 1024 - length, 0)
    asc.data_copy_pad(ub(count=4 * N), gm(x)[offset], params, asc.DataCopyPadExtParams(x.dtype))


def test_short_and_misaligned_bursts_need_more_requests(timed):
    def time(length, offset):
        profile = run(timed, bursts, 1, length, offset)
        return ns(profile.under(replace(profile.timing, vector_requests=10, hbm_efficiency=1e6)))

    assert (time(512, 0), time(128, 0)) == approx((32 * 300 / 10, 128 * 300 / 10))
    assert time(512, 8) == approx(64 * 300 / 10)


@asc.jit
def rows_apart(x, pitch: int):
    asc.data_copy(ub(count=N), gm(x), asc.DataCopyParams(8, 16, pitch // 32 - 16, 0))


@pytest.mark.parametrize(("pitch", "pages"), [(512, 1), (2048, 4), (8192, 8)])
def test_scattered_bursts_open_more_pages_of_hbm(timed, pitch, pages):
    profile = run(timed, rows_apart, 1, pitch)
    slow = replace(profile.timing, hbm_efficiency=0.01, page_cost=100)
    assert ns(profile.under(slow)) == approx(4096 + 100 * pages + 300)
    assert ns(profile.under(replace(slow, warm_l2=True))) == approx(64 + 100)


@asc.jit
def stores(x, tiles: int):
    for i in range(tiles):
        asc.data_copy(gm(x)[i * N], ub(count=N), N)


def test_stores_reach_hbm_only_when_evicted(timed):
    assert run(timed, stores, 1, 60).bytes.hbm_written == 0
    assert run(timed, stores, 1, 256).bytes.hbm_written == approx(192 * 4096, rel=0.05)


@asc.jit
def stream(x, buffers: int, steps: int):
    pipe, queue = asc.TPipe(), asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(queue, buffers, 4 * N)
    for i in range(20):
        tile = queue.alloc_tensor(asc.float32)
        asc.data_copy(tile, gm(x)[i * N], N)
        queue.enque(tile)
        tile = queue.deque(asc.float32)
        for _ in range(steps):
            asc.muls(tile, tile, 2.0, N)
        queue.free_tensor(tile)


def test_a_second_buffer_overlaps_the_pipes(timed):
    """Auto-sync makes each `muls` of a tile wait for the one before: each takes 16 + 20 cycles."""
    single, double = (run(timed, stream, 1, buffers, 12) for buffers in (1, 2))
    assert ns(single) == approx(20 * (LOAD + 12 * 36)) and single.limit == "overlap"
    assert ns(double) == approx(LOAD + 20 * 12 * 36 - 19 * 20) and double.limit == "vector"
    assert single.busy_us == {"AIV": approx({"V": 20 * 12 * 0.036, "MTE2": 20 * LOAD / 1000})}
    assert (single.peak_bytes, double.peak_bytes) == ({"UB": 4096}, {"UB": 8192})


def test_without_auto_sync_vector_instructions_run_back_to_back(timed):
    assert ns(run(timed, stream, 1, 1, 12, auto_sync=False)) == approx(20 * (LOAD + 12 * 16 + 20))


def test_the_critical_path_names_lines_and_adds_up(timed):
    profile = run(timed, stream, 1, 2, 12)
    path = [(source(site), site.pipe, time * 1000) for site, time in profile.critical_path]
    assert path == [
        ("asc.muls(tile, tile, 2.0, N)", "V", approx(20 * 12 * 36 - 19 * 20)),
        ("asc.data_copy(tile, gm(x)[i * N], N)", "MTE2", approx(LOAD)),
    ]
    for timing in mcore.Timing(), replace(profile.timing, issue_cycles=50):
        other = profile.under(timing)
        assert sum(time for _, time in other.critical_path) * 1000 == approx(ns(other))
    assert other.limit == "scalar"


@asc.jit
def adds(x, second: int, target: int, block_stride: int):
    strides = asc.BinaryRepeatParams(block_stride, 1, 1, 8 * block_stride, 8, 8)
    asc.add(ub(count=0, at=target), ub(count=0), ub(count=0, at=second), 64, 16, strides)


@pytest.mark.parametrize(
    ("second", "target", "block_stride", "cycles"),
    [
        (0x10100, 0x20000, 1, 1),
        (0x10000, 0x20000, 1, 2),
        (0, 0x20000, 1, 1),
        (0x10100, 0x4000, 1, 1),
        (0x10100, 0x4020, 1, 1 + 7 / 8),
        (0x10100, 0x20000, 8, 4),
        (0x10100, 0x20000, 16, 8),
    ],
)
def test_bank_conflicts(timed, second, target, block_stride, cycles):
    assert ns(run(timed, adds, 1, second, target, block_stride)) == approx(16 * cycles + 20)


@asc.jit
def scalars(x):
    tile = ub(count=N)
    asc.data_copy(tile, gm(x), N)
    for i in range(50):
        tile.set_value(i, tile.get_value(i) + 1)
    asc.data_copy(gm(x), tile, N)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for i in range(32):
        gm(x).get_value(i)


def test_the_scalar_unit_waits_and_is_waited_for(timed):
    """The 32 loads from GM fill two lines of the scalar cache from L2."""
    assert ns(run(timed, scalars, 1)) == approx(LOAD + 100 * 10 + STORE + 32 * 10 + 2 * 100)


@asc.jit
def uneven(x, soft: int):
    for _ in range(100 if asc.get_block_idx() == 0 else 10):
        asc.muls(ub(count=N), ub(count=N), 2.0, N)
    if soft:
        asc.sync_all(gm(x).reinterpret_cast(asc.int32), ub(count=N))
    else:
        asc.sync_all()
    for _ in range(20 if asc.get_block_idx() == 2 else 0):
        asc.muls(ub(count=N), ub(count=N), 2.0, N)


def test_a_barrier_waits_for_the_slowest_core(timed):
    profile = run(timed, uneven, 3, False)
    assert ns(profile) == approx(100 * 36 + 500 + 20 * 36) and profile.limit == "imbalance"
    assert sum(time for _, time in profile.critical_path) * 1000 == approx(ns(profile))


def test_polling_does_not_make_the_estimate_depend_on_the_host(timed):
    profiles = [timed.launch(uneven, 3, X.copy(), True).profile for _ in range(4)]
    assert len({profile.time_us for profile in profiles}) == 1
    assert "polling" in profiles[0].notes[0]


@asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2)
def hand_over(x, unit_flag: int):
    if asc.ascend_is_aiv():
        asc.cross_core_wait_flag(1)
        asc.data_copy(ub(count=N), gm(x)[asc.get_block_idx() // 2 * 2 * N + N], N)
        return
    a, b = (asc.LocalTensor(asc.float16, asc.TPosition[name]) for name in ("A2", "B2"))
    c = asc.LocalTensor(asc.float32, asc.TPosition.CO1)
    for i in range(2):
        asc.mmad(c, a, b, asc.MmadParams(32, 32, 64, unit_flag=3 * unit_flag))
        if not unit_flag:
            sync("M_FIX")
        result = asc.FixpipeParamsV220(32, 32, 32, 32, unit_flag=3 * unit_flag)
        asc.fixpipe(gm(x)[(asc.get_block_idx() * 2 + i) * N], c, result)
        if not unit_flag:
            sync("FIX_M")
    asc.cross_core_set_flag(1, 2, asc.PipeID.PIPE_FIX)


def test_a_cube_core_hands_a_tile_over_through_l2(timed):
    """Each `mmad` takes 16 cycles. With unit flags, FIX need not wait for it to end."""
    flags, streamed = (run(timed, hand_over, 2, unit_flag) for unit_flag in (0, 1))
    assert ns(flags) == approx(2 * (16 + STORE) + 500 + 64 + 100) and flags.l2_hit_rate == 1
    assert ns(streamed) == approx(ns(flags) - 2 * 16)


@asc.jit
def nothing(x):
    pass


def test_each_core_starts_cold_once(timed):
    chip = replace(timed.chip, vector_cores=2)
    with mcore.Device(chip, profile=replace(ROUND, launch_ns=500, cold_start_ns=300)) as device:
        one, two, six = (run(device, nothing, blocks) for blocks in (1, 2, 6))
    assert (two.time_us - one.time_us, six.time_us - two.time_us) == approx((0.3, 0))
    assert two.time_us - two.under(replace(two.timing, warm_l2=True)).time_us == approx(0.6)
    assert six.verdict.endswith("most of that is the cold start of 2 cores.")


@asc.jit
def doubles(x, by_count: int, step: int):
    tile = ub(count=16 * 64)
    for i in range(16):
        part = tile[64 * i * step :]
        if by_count:
            asc.muls(part, part, 2.0, 64)
        else:
            asc.muls(part, part, 2.0, 64, 1, asc.UnaryRepeatParams())


def test_a_count_form_pays_for_counter_mode(timed):
    def time(by_count):
        profile = run(timed, doubles, 1, by_count, 0, auto_sync=False)
        return ns(profile.under(replace(profile.timing, counter_mode_cycles=7)))

    assert (time(False), time(True)) == approx((16 + 20, 16 * (1 + 7) + 20))


def test_auto_sync_orders_calls_on_one_buffer_even_where_their_bytes_differ(timed):
    assert [ns(run(timed, doubles, 1, True, step)) for step in (0, 1)] == approx([16 * 21] * 2)


@asc.jit
def fills_l1(x, offset: int):
    tile = asc.LocalTensor(asc.float32, asc.TPosition.A1)
    asc.data_copy(tile, gm(x)[offset], asc.DataCopyParams(64, 16, 16, 0))


def test_a_misaligned_load_into_l1_moves_more_pieces(timed):
    """A burst of one line becomes two, and then three more if it starts inside a sector."""

    def time(offset):
        profile = run(timed, fills_l1, 1, offset, kernel_type=asc.KernelType.AIC_ONLY)
        return ns(profile.under(replace(profile.timing, refetch=1, hbm_efficiency=1e6))) - 300

    assert [time(offset) / time(0) for offset in (32, 8)] == approx([2, 5])


def test_a_warm_empty_kernel_takes_a_microsecond_or_two():
    with mcore.Device(profile=mcore.Timing(warm_l2=True)) as device:
        one, eight = (run(device, nothing, blocks) for blocks in (1, 8))
    assert 1 < one.time_us < eight.time_us < 2 and eight.limit == "launch"
    assert "launch" in str(eight) and eight.as_json()["bytes"]["read"] == 0


def test_a_profile_must_be_asked_for(a2):
    with pytest.raises(AttributeError, match="profile=True"):
        run(a2, nothing, 1)
    with pytest.raises(TypeError, match="Timing"):
        mcore.Device(profile="yes")
    with pytest.raises(ValueError, match="hbm_efficiency must be positive"):
        mcore.Timing(hbm_efficiency=0)
