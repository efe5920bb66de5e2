from dataclasses import dataclass, field, replace

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from mcore.asc import adv
from mcore.asc.lib import host
from tests.kit import gm

GM, UB = asc.TPosition.GM, asc.TPosition.VECCALC
ND, NZ = asc.CubeFormat.ND, asc.CubeFormat.NZ
RNG = np.random.default_rng(0)


@dataclass
class Plan:
    """What the one kernel of these tests does."""

    how: str = "all"
    transposed: tuple = (False, False)
    formats: tuple = (ND, ND, ND)
    layouts: tuple = (asc.LayoutMode.NONE,) * 3
    hf32: bool = False
    options: dict = field(default_factory=dict)


@asc.jit
def multiply(a, b, c, extra, tiling, workspace, plan: asc.ConstExpr):
    pipe, core = asc.TPipe(), asc.get_block_idx()
    types = zip(plan.formats, (a.dtype, b.dtype, c.dtype), (*plan.transposed, False), plan.layouts)
    mm = adv.Matmul(
        *[adv.MatmulType(GM, *each) for each in types],
        adv.MatmulType(GM, ND, extra.dtype),
        adv.MatmulConfig(is_n_batch="loops" in plan.options),
    )
    adv.register_matmul(pipe, workspace, mm)
    mm.init(tiling)
    if core >= tiling.used_core_num:
        if plan.how == "barrier":
            asc.sync_all()
        return
    along, down = divmod(core, tiling.m.ceildiv(tiling.single_core_m))
    row, column = down * tiling.single_core_m, along * tiling.single_core_n
    m, n = min(tiling.single_core_m, tiling.m - row), min(tiling.single_core_n, tiling.n - column)
    mm.set_hf32(plan.hf32)
    mm.set_single_shape(m, n, tiling.k_a)
    mm.set_tensor_a(gm(a + row * (1 if plan.transposed[0] else tiling.k_a)), plan.transposed[0])
    mm.set_tensor_b(gm(b + column * (tiling.k_b if plan.transposed[1] else 1)), plan.transposed[1])
    result = gm(c + row * tiling.n + column)
    if tiling.is_bias:
        mm.set_bias(gm(extra + column))
    elif extra.dtype is asc.uint64:
        mm.set_quant_vector(gm(extra + column))
    HOW[plan.how](mm, result, a, tiling, workspace, **plan.options)
    mm.end()


def whole(mm, c, a, tiling, workspace, scale=None, ones=False, **options):
    if ones:
        mm.set_tensor_a(1)
        mm.disable_bias()
    if scale:
        mm.set_quant_scalar(scale)
    mm.iterate_all(c, **options)


@asc.jit
def by_blocks(mm, c, a, tiling, workspace, sync: asc.ConstExpr = True):
    queue = asc.TQue(asc.TPosition.VECOUT, 1)
    asc.get_tpipe_ptr().init_buffer(queue, 2, tiling.base_m * tiling.base_n * 4)
    if not sync:
        mm.set_workspace(asc.get_user_workspace(workspace) + asc.get_block_idx() * (1 << 16))
    with mm.iterate(sync=sync):
        at, block = mm.get_offset_c(), queue.alloc_tensor(c.dtype)
        if sync or at.row:
            mm.get_tensor_c(block, en_sequential_write=True, sync=sync)
        else:
            mm.async_get_tensor_c(block)
            mm.wait_get_tensor_c()
        asc.muls(block, block, 2.0, at.height * at.width)
        queue.enque(block)
        rows = asc.DataCopyParams(at.height, at.width // 8, 0, (tiling.n - at.width) // 8)
        asc.data_copy(c[at.offset], queue.deque(c.dtype), rows)
        queue.free_tensor(block)
        if not sync:  # No trip to the cube core orders this store before the next load.
            asc.set_flag(asc.HardEvent.MTE3_MTE2)
            asc.wait_flag(asc.HardEvent.MTE3_MTE2)


def twice_from_ub(mm, c, a, tiling, workspace):
    count, buffer = tiling.m * tiling.k_a, asc.TBuf()
    asc.get_tpipe_ptr().init_buffer(buffer, count * 2)
    local = buffer.get(a.dtype)
    asc.data_copy(local, gm(a), count)
    for again in False, True:
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.adds(local, local, 1, count)
        mm.set_tensor_a(local)
        assert mm.iterate(en_partial_sum=again)
    mm.get_tensor_c(c)


def part_from_ub(mm, c, a, tiling, workspace, filled):
    """A's first elements, in a larger tensor. The share is two rows."""
    local = asc.LocalTensor(a.dtype, UB, 0, 1024)
    asc.data_copy(local, gm(a), filled)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    mm.set_tensor_a(local)
    mm.set_tail(2)
    mm.iterate_all(c)


def from_l1(mm, c, a, tiling, workspace):
    count, queue = tiling.m * tiling.k_a, asc.TQue(asc.TPosition.A1, 1)
    asc.get_tpipe_ptr().init_buffer(queue, 1, count * 2)
    asc.data_copy(local := queue.alloc_tensor(a.dtype), gm(a), count)
    queue.enque(local)
    mm.set_tensor_a(queue.deque(a.dtype))
    for _ in mm.iterate():
        mm.get_tensor_c(c)
    queue.free_tensor(local)


def around_a_barrier(mm, c, a, tiling, workspace):
    row = asc.get_block_idx() % tiling.m.ceildiv(tiling.single_core_m) * tiling.single_core_m
    for turn in range(4):
        if turn == 3:
            asc.sync_all()
        mm.set_tensor_a(gm(a + row * tiling.k_a))
        mm.iterate_all(c, en_atomic=1)


def peek(mm, c, *_, wait):
    mm.iterate_all(c, sync=False, wait_iterate_all=True)
    if wait:
        mm.wait_iterate_all()
    asc.data_copy(asc.LocalTensor(c.dtype, UB, 0, 8), c, 8)


def batch(mm, c, *_, sizes, loops=0):
    if loops:
        mm.set_workspace(c)
        mm.iterate_n_batch(loops, *sizes, False, sync=False)
        starts = [mm.get_batch_tensor_c(*sizes, sync=False).address for _ in range(loops)]
        assert starts[0] == c.address < starts[1]
    elif asc.ascend_is_aic():
        mm.set_batch_num(*sizes)
        mm.iterate_batch(c, False, 0, False)
    else:
        mm.iterate_batch(c, *sizes, False, sync=False, wait_iterate_batch=True)
        mm.wait_iterate_batch()


HOW = {
    "all": whole,
    "blocks": by_blocks,
    "l1": from_l1,
    "ub": twice_from_ub,
    "part": part_from_ub,
    "barrier": around_a_barrier,
    "peek": peek,
    "batch": batch,
}
HOST_TYPES = {1: host.DataType.DT_INT8, 2: host.DataType.DT_FLOAT16, 4: host.DataType.DT_FLOAT}
NOTHING = np.zeros(1, np.float32)


def draw(shape, dtype=np.float16):
    return RNG.integers(-4, 5, shape).astype(dtype)


def tiled(
    m, n, k, size=2, cores=1, base=(), bias=False, transposed=(False, False), c=None, **fields
):
    tiler, tiling = host.MultiCoreMatmulTiling(host.get_ascendc_platform()), adv.TCubeTiling()
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, HOST_TYPES[size], transposed[0])
    tiler.set_b_type(host.TPosition.GM, host.CubeFormat.ND, HOST_TYPES[size], transposed[1])
    tiler.set_c_type(
        host.TPosition.GM, host.CubeFormat.ND, HOST_TYPES[np.dtype(c or "f4").itemsize]
    )
    tiler.set_shape(m, n, k)
    tiler.set_dim(cores)
    tiler.set_fix_split(*base)
    tiler.enable_bias(bias)
    assert tiler.get_tiling(tiling) == 0
    for name, value in fields.items():
        setattr(tiling, name, value)
    return tiling


def run(device, a, b, c, tiling, plan=None, extra=NOTHING, cube_only=False, workspace=17 << 20):
    blocks = tiling.used_core_num if cube_only else -(-tiling.used_core_num // 2)
    arguments = a, b, c, extra, tiling, device.empty(workspace, np.uint8), plan or Plan()
    return c, device.launch(multiply, blocks, *arguments, matmul_cube_only=cube_only)


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


@pytest.mark.parametrize("chip", ["a2", "a5"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, ml_dtypes.bfloat16])
@pytest.mark.parametrize("transposed", [(False, False), (True, True)])
def test_tails_and_transposes_on_several_cores(request, chip, dtype, transposed):
    (m, n, k), sums = (81, 101, 75), np.int32 if dtype is np.int8 else np.float32
    a, b, bias = draw((m, k), dtype), draw((k, n), dtype), draw(n, sums)
    tiling = tiled(m, n, k, a.itemsize, 3 - transposed[0], (48, 48, 32), bias=True)
    stored = [x.T.copy() if turn else x for x, turn in zip((a, b), transposed)]
    c, device = np.zeros((m, n), sums), request.getfixturevalue(chip)
    _, report = run(
        device, *stored, c, tiling, Plan(transposed=transposed), bias, cube_only=transposed[0]
    )
    assert (c == exact(a, b) + bias).all()
    assert len(report.pids) == (tiling.used_core_num if transposed[0] else 3 * report.blocks)


@pytest.mark.soak
@settings(max_examples=300)
@given(
    shape=st.tuples(*[st.integers(1, 700)] * 3),
    dtype=st.sampled_from([np.float16, np.float32, np.int8]),
    cores=st.integers(1, 5),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_any_shape_with_the_tilers_own_tiling(a2, a5, shape, dtype, cores, flags):
    (m, n, k), sums = shape, np.int32 if dtype is np.int8 else np.float32
    *transposed, biased, cube_only, on_950 = flags
    a, b, bias = draw((m, k), dtype), draw((k, n), dtype), draw(n, sums) * biased
    stored = [x.T.copy() if turn else x for x, turn in zip((a, b), transposed)]
    tiling, c = tiled(m, n, k, a.itemsize, cores, bias=biased), np.zeros((m, n), sums)
    run(a5 if on_950 else a2, *stored, c, tiling, Plan(transposed=transposed), bias, cube_only)
    assert (c == exact(a, b) + bias).all()


@pytest.mark.parametrize("shape", [(1, 40, 1), (130, 272, 1100), (256, 128, 64)])
def test_a_single_row_a_long_k_and_a_full_l0c(a2, shape):
    m, n, k = shape
    a, b = draw((m, k)), draw((k, n))
    c, _ = run(a2, a, b, np.zeros((m, n), np.float32), tiled(m, n, k), cube_only=True)
    assert (c == exact(a, b)).all()


@pytest.mark.parametrize(("sync", "order"), [(True, 0), (True, 1), (False, 0)])
def test_a_with_block_loops_over_results_in_ub(a2, sync, order):
    a, b = draw((160, 32)), draw((32, 56))
    tiling = tiled(160, 56, 32, cores=2, base=(16, 32), iterate_order=order)
    plan = Plan("blocks", options={"sync": sync})
    c, _ = run(a2, a, b, np.zeros((160, 56), np.float32), tiling, plan)
    assert (c == 2 * exact(a, b)).all()


def test_partial_sums_of_operands_from_ub(a2):
    a, b = draw((32, 48)), draw((48, 16))
    c, _ = run(a2, a, b, np.zeros((32, 16), np.float16), tiled(32, 16, 48), Plan("ub"))
    assert (c == exact(a + 1, b) + exact(a + 2, b)).all()


@pytest.mark.parametrize(("layout", "needed"), [(ND, 64), (NZ, 288)])
def test_only_the_used_part_of_an_operand_in_ub_must_be_initialised(a2, layout, needed):
    a, b, c = draw((16, 32)), draw((32, 16)), np.zeros((2, 16), np.float32)
    stored, plan = fractal(a) if layout == NZ else a, Plan("part", formats=(layout, ND, ND))
    run(a2, stored, b, c, tiled(16, 16, 32), replace(plan, options={"filled": needed}))
    assert (c == exact(a[:2], b)).all()
    with pytest.raises(mcore.KernelWarning, match=f"(?s)values of a .* element {needed - 16} "):
        run(a2, stored, b, c, tiled(16, 16, 32), replace(plan, options={"filled": needed - 16}))


def test_a_vector_core_at_a_barrier_does_not_hold_up_the_other(a2):
    a, b = draw((16, 16)), draw((16, 16))
    c, _ = run(a2, a, b, np.ones((16, 16), np.float32), tiled(16, 16, 16), Plan("barrier"))
    assert (c == 1 + 4 * exact(a, b)).all()


def test_the_cube_core_serves_in_one_order_under_every_schedule():
    a, b = draw((64, 32)), draw((32, 32))
    tiling, times = tiled(64, 32, 32, cores=2, base=(16, 16)), set()
    with mcore.Device(profile=True) as device:
        for device.schedule in None, 0, 1, 2, 3:
            c, report = run(device, a, b, np.zeros((64, 32), np.float32), tiling, Plan("blocks"))
            assert (c == 2 * exact(a, b)).all()
            times.add(report.profile.time_us)
    assert len(times) == 1


def test_reading_c_before_the_wait_is_a_race_at_the_kernels_line(a2):
    arguments = draw((16, 16)), draw((16, 16)), np.zeros((16, 16), np.float32), tiled(16, 16, 16)
    run(a2, *arguments, Plan("peek", options={"wait": True}))
    with pytest.raises(mcore.KernelError) as caught:
        run(a2, *arguments, Plan("peek", options={"wait": False}))
    (race,) = caught.value.findings
    (store,) = (site for site in race.sites if site.core_kind == "AIC")
    assert (race.kind, store.pipe) == ("core-race", "FIX")
    assert "iterate_all(c, sync=False" in store.stack[0].source


def test_scales_and_hf32(a2):
    a, b, c = draw((20, 64), np.int8), draw((64, 40), np.int8), np.zeros((20, 40), np.float16)
    scales, tiling = 2.0 ** draw(40, np.float32), tiled(20, 40, 64, 1, base=(16, 32))
    run(a2, a, b, c, tiling, extra=scales.view(np.uint32).astype(np.uint64))
    assert (c == exact(a, b) * scales).all()
    run(a2, a, b, c, tiling, Plan(options={"scale": 0x3F000000}))
    assert (c == exact(a, b) / 2).all()
    fine, ones = np.full((16, 16), 1 + 2**-15, np.float32), np.eye(16, dtype=np.float32)
    for hf32 in False, True:
        c, _ = run(a2, fine, ones, ones * 0, tiled(16, 16, 16, 4), Plan(hf32=hf32))
        assert (c == (1 if hf32 else fine)).all()


def test_a_scalar_operand_sums_the_columns(a2):
    b, plan = draw((70, 24)), Plan(options={"ones": True})
    c, _ = run(a2, b[0], b, np.zeros((1, 24), np.float32), tiled(1, 24, 70, bias=True), plan, b[1])
    assert (c == b.sum(0)).all()


def fractal(x, width=16):
    """NZ, of a matrix or of each in a batch."""
    return x.reshape(*x.shape[:-1], -1, width).swapaxes(-2, -3).copy()


def test_the_tiler_keeps_fractals_of_bytes_whole(a2):
    a, b, c = draw((160, 32), np.int8), draw((32, 480), np.int8), np.zeros((160, 480), np.int32)
    stored = fractal(a.T, 32), fractal(b, 32)
    plan = Plan(transposed=(True, False), formats=(NZ, NZ, ND))
    run(a2, *stored, c, tiled(160, 480, 32, 1, transposed=plan.transposed), plan)
    assert (c == exact(a, b)).all()
    with pytest.raises(mcore.KernelError, match="column 48 of an NZ matrix"):
        run(a2, *stored, c, tiled(160, 480, 32, 1, base=(32, 48)), plan)


def test_a_batch_of_nz_results_has_whole_groups_of_columns_and_no_spare_rows(a2):
    a, b, c = draw((2, 17, 16)), draw((2, 16, 20)), np.ones((2, 2, 17, 16), np.float32)
    layouts = (asc.LayoutMode.NORMAL,) * 3
    plan = Plan("batch", formats=(ND, ND, NZ), layouts=layouts, options={"sizes": (2, 2)})
    run(a2, a, b, c, tiled(17, 20, 16), plan)
    assert (c == fractal(np.pad(exact(a, b), [(0, 0), (0, 0), (0, 12)]))).all()


@pytest.mark.parametrize("how", ["all", "l1"])
def test_fractal_operands(a2, how):
    a, b, c = draw((48, 64)), draw((64, 32)), np.zeros((2, 48, 16), np.float32)
    tiling = tiled(48, 32, 64, base=(32, 16, 32))
    run(a2, fractal(a), fractal(b), c, tiling, Plan(how, formats=(NZ,) * 3), cube_only=how == "l1")
    assert (c == fractal(exact(a, b))).all()


@pytest.mark.parametrize(
    ("layout", "axes", "options", "cube_only"),
    [
        ("NORMAL", (0, 1, 2), {"sizes": (4, 2)}, False),
        ("BNGS1S2", (0, 1, 2), {"sizes": (2, 1), "loops": 2}, False),
        ("BSNGD", (1, 0, 2), {"sizes": (4, 2)}, True),
        ("SBNGD", (1, 0, 2), {"sizes": (4, 2)}, False),
    ],
)
def test_batches_in_each_layout_repeat_the_fewer_matrices(a2, layout, axes, options, cube_only):
    a, b, bias = draw((4, 20, 32)), draw((2, 32, 24)), draw((4, 1, 24), np.float32)
    heads = {"a": (1, 2, 2), "b": (1, 2, 1), "c": (1, 2, 2)}
    info = {f"{x}_layout_info_{y}": v for x, each in heads.items() for y, v in zip("bng", each)}
    plan = Plan("batch", layouts=(asc.LayoutMode[layout],) * 3, options=options)
    stored = [x.transpose(axes).copy() for x in (a, b, np.zeros((4, 20, 24), np.float32))]
    c, _ = run(a2, *stored, tiled(20, 24, 32, bias=True, **info), plan, bias, cube_only)
    assert (c.transpose(axes) == exact(a, b.repeat(2, 0)) + bias).all()


@pytest.mark.parametrize(
    ("fields", "options", "kind", "cause"),
    [
        ({"base_m": 512, "base_n": 128}, {}, "capacity", "bytes of L0C"),
        ({"base_k": 0}, {}, "parameter", "base block"),
        ({"base_m": 20}, {}, "parameter", "base_m is 20"),
        ({"k_b": -1}, {"plan": Plan(transposed=(False, True))}, "parameter", "of b is 16 by -1"),
        ({"is_bias": 1}, {"extra": np.ones(16, np.int32)}, "parameter", "the bias is int32"),
        ({"k_a": 32}, {}, "out-of-bounds", "argument a"),
        ({}, {"workspace": 1 << 20}, "out-of-bounds", "16 MiB"),
        ({}, {"extra": np.ones(16, np.uint64)}, "parameter", "does not scale"),
    ],
)
def test_mistakes_are_named(a2, fields, options, kind, cause):
    a, c = draw((16, 16)), np.zeros((16, 16), np.float32)
    with pytest.raises((mcore.KernelError, mcore.KernelWarning), match=rf"(?s){kind}.*{cause}"):
        run(a2, a, a, c, tiled(16, 16, 16, **fields), **options)


@pytest.mark.parametrize(
    ("types", "cause"),
    [("f2 f4 f4", "multiply float16 by float32"), ("i1 i1 f4", "store int32 sums as float32")],
)
def test_types_that_do_not_go_together_are_named(a2, types, cause):
    with pytest.raises(mcore.KernelError, match=cause):
        run(a2, *[draw((32, 32), dtype) for dtype in types.split()], tiled(32, 32, 32))


def test_the_bias_of_a_base_block_must_fit_bt(a2):
    a, b, bias = draw((16, 16)), draw((16, 272)), draw(272, np.float32)
    c = np.zeros((16, 272), np.float32)
    with pytest.raises(mcore.KernelError, match=r"(?s)needs 1088 bytes of BT.*base_n at most 256"):
        run(a2, a, b, c, tiled(16, 272, 16, bias=True, base_n=272), extra=bias)
    run(a2, a, b, c, tiled(16, 272, 16, bias=True, base_n=256), extra=bias)
    assert (c == exact(a, b) + bias).all()


def test_a_number_cannot_stand_for_an_8_bit_matrix(a2):
    a, c = draw((32, 32), np.int8), np.zeros((32, 32), np.int32)
    with pytest.raises(mcore.KernelError, match="a number cannot stand for a in int8"):
        run(a2, a, a, c, tiled(32, 32, 32, size=1), Plan(options={"ones": True}))


def test_configs_set_the_fields_that_their_parameters_name():
    shape = adv.MatmulShapeParams(64, 32, 16, 16, 32, 16)
    config = adv.get_mm_config(
        asc.MatmulConfigMode.CONFIG_MDL,
        shape,
        adv.MatmulQuantParams(True),
        adv.MatmulBatchParams(True),
        adv.MatmulFuncParams(intrinsics_limit=True),
    )
    assert (config.is_per_tensor, config.is_n_batch, config.is_bias_batch) == (True, True, False)
    tiling = adv.get_matmul_api_tiling(config, *[adv.MatmulType(GM, ND, asc.half)] * 4)
    assert (tiling.single_core_m, tiling.base_n, tiling.m) == (64, 32, 64)
    made = [
        adv.get_normal_config(True),
        adv.get_mdl_config(True),
        adv.get_special_mdl_config(True),
        adv.get_ib_share_norm_config(True),
        adv.get_basic_config(16, 16, 16, True),
        adv.get_special_basic_config(*[16] * 8, True),
    ]
    assert all(each.intrinsics_check for each in (config, *made))
