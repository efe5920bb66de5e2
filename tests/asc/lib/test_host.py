import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcore
from mcore.asc import adv
from mcore.asc.lib import host

GM, UB, ND = host.TPosition.GM, host.TPosition.VECCALC, host.CubeFormat.ND
TYPES = {1: host.DataType.DT_INT8, 2: host.DataType.DT_BF16, 4: host.DataType.DT_FLOAT}
SIZES = st.integers(1, 5000)


def tiler(shape, cores, size=2, c=GM):
    made = host.MultiCoreMatmulTiling(host.PlatformAscendCManager.get_instance("Ascend910B3"))
    made.set_a_type(GM, ND, TYPES[size], False)
    made.set_b_type(GM, ND, TYPES[size], False)
    made.set_c_type(c, ND, host.DataType.DT_FLOAT)
    made.set_org_shape(*shape)
    made.set_dim(cores)
    return made


def tiling_of(made):
    tiling = adv.TCubeTiling()
    assert made.get_tiling(tiling) == 0
    return tiling


@given(
    st.tuples(SIZES, SIZES, SIZES), st.integers(1, 48), st.sampled_from([1, 2, 4]), st.booleans()
)
def test_every_tiling_covers_the_matrix_and_fits_the_buffers(shape, cores, size, in_ub):
    made = tiler(shape, cores, size, UB if in_ub else GM)
    made.enable_bias(True)
    t = tiling_of(made)
    down, along = -(-t.m // t.single_core_m), -(-t.n // t.single_core_n)
    assert (t.m, t.n, t.single_core_k) == shape
    assert made.get_core_num() == (t.used_core_num, down, along)
    assert t.used_core_num == down * along <= cores
    assert t.base_m % 16 == t.base_n % 16 == t.base_k * size % 32 == 0
    assert t.base_m * t.base_n * 4 <= (96 if in_ub else 128) << 10
    assert max(t.base_m, t.base_n) * t.base_k * size <= 32 << 10
    assert t.base_n * 4 <= 1024


def test_shares_are_whole_blocks_where_they_can_be():
    made = tiler((1024, 640, 256), 2, c=UB)
    made.set_fix_split(256, 128)
    made.set_matmul_config_params(host.MatmulConfigParams(traverse=host.MatrixTraverse.FIRSTN))
    t = tiling_of(made)
    assert made.get_single_shape() == (512, 640, 256)
    assert (made.get_base_m(), t.base_n, t.iterate_order) == (256, 128, 1)


@pytest.mark.parametrize(
    ("shape", "share"),
    [
        ((32, 128, 128), (32, 128)),
        ((32, 128, 1024), (16, 16)),
        ((64, 256, 128), (16, 256)),
        ((32, 2048, 64), (16, 256)),
        ((128, 1024, 256), (16, 256)),
    ],
)
def test_tiny_products_and_long_rows_are_shared_as_by_cann(shape, share):
    made = tiling_of(tiler(shape, 32))
    assert (made.single_core_m, made.single_core_n) == share


def test_ranges_are_kept_and_a_batch_stays_on_one_core():
    made = tiler((960, 960, 64), 24)
    made.set_single_range(max_m=480, min_n=480)
    made.set_align_split(96, -1, -1)
    made.set_split_range(max_base_m=48, max_base_k=32)
    t = tiling_of(made)
    assert (t.single_core_m, t.single_core_n, t.base_m, t.base_k) == (96, 480, 48, 32)
    made = host.BatchMatmulTiling(host.get_ascendc_platform())
    made.set_shape(64, 64, 64)
    made.set_batch_info_for_normal(4, 2, 64, 64, 64)
    assert (tiling_of(made).batch_num, made.get_core_num()[0]) == (4, 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda made: made.set_fix_split(512, 512), "no base block"),
        (lambda made: made.set_single_range(16, 16), "cover the matrix"),
        (lambda made: made.set_org_shape(0, 1, 1), "above 0"),
        (lambda made: made.set_b_type(GM, ND, host.DataType.DT_INT64), "DT_BF16 by DT_INT64"),
    ],
)
def test_an_impossible_tiling_returns_minus_one_and_says_why(change, cause):
    made = tiler((512, 512, 512), 4)
    change(made)
    with pytest.warns(mcore.KernelWarning, match=cause):
        assert made.get_tiling(adv.TCubeTiling()) == -1


@pytest.mark.parametrize("sizes", [(20, 32, -1), (32, 0, -1), (32, 32, 8)])
def test_a_base_block_of_broken_fractals_is_refused(sizes):
    made = tiler((512, 512, 512), 4)
    with pytest.warns(mcore.KernelWarning, match="not multiples of"):
        assert made.set_fix_split(*sizes) == -1
    assert made.get_base_m() == -1


def test_one_cores_tiler_records_layouts_and_keeps_to_its_space():
    made = host.MatmulApiTiling(host.get_ascendc_platform())
    made.set_org_shape(1024, 1024, 512, 640)
    made.set_shape(256, 256, 512)
    made.set_traverse(host.MatrixTraverse.FIRSTN)
    made.set_buffer_space(l0_c_size=16 << 10)
    for first, setter in (1, made.set_a_layout), (2, made.set_b_layout), (3, made.set_c_layout):
        setter(first, 4, 5, 6, 7)
    t = tiling_of(made)
    assert (t.m, t.k_b, t.single_core_m, t.used_core_num, t.iterate_order) == (1024, 640, 256, 1, 1)
    assert (made.get_base_m(), made.get_base_n(), made.get_base_k()) == (64, 64, 256)
    assert (t.a_layout_info_b, t.b_layout_info_d, t.c_layout_info_s1) == (1, 7, 4)
