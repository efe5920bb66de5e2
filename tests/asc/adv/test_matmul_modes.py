"""Matmul's other types, formats, policies and ways to share a cube core."""

from functools import partial

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.asc import adv
from mcore.asc.lib import host
from tests.asc.adv.test_matmul import GM, ND, NZ, UB, draw, exact, fractal
from tests.kit import gm

HALF, FLOAT = (adv.MatmulType(GM, ND, each) for each in (asc.float16, asc.float32))
SHARED = HALF._replace(ib_share=True)


@asc.jit
def kernel(a, b, c, extra, workspace, tiling, body: asc.ConstExpr, made: asc.ConstExpr):
    mm = made()
    adv.register_matmul(asc.TPipe(), workspace, mm, tiling)
    a, b = a.reinterpret_cast(mm.a_dtype), b.reinterpret_cast(mm.b_dtype)
    body(mm, gm(a), gm(b), gm(c), gm(extra))


def whole(mm, a, b, c, extra, transposed=False):
    mm.set_tensor_a(a)
    mm.set_tensor_b(b, transposed)
    mm.iterate_all(c)


def tiling(m, n, k, base, **fields):
    sizes = {
        "m": m,
        "n": n,
        "k_a": k,
        "k_b": k,
        "single_core_m": m,
        "single_core_n": n,
        "single_core_k": k,
    }
    return adv.TCubeTiling(**sizes, **dict(zip(["base_m", "base_n", "base_k"], base)), **fields)


def run(device, a, b, c, tiled, body=whole, types=(HALF, HALF, FLOAT), extra=None, **options):
    """On one cube core, unless a `kernel_type` is given. Other options are those of the config."""
    kind, policy = options.pop("kernel_type", asc.KernelType.AIC_ONLY), options.pop("policy", 0)
    made = partial(adv.Matmul, *types, None, adv.MatmulConfig(**options), policy)
    arguments = a, b, c, a if extra is None else extra, device.empty(16 << 20, np.uint8)
    device.launch(kernel, 1, *arguments, tiled, body, made, kernel_type=kind)
    return c


one_vector = partial(run, kernel_type=asc.KernelType.MIX_AIC_1_1)
two_vectors = partial(run, kernel_type=asc.KernelType.MIX_AIC_1_2)


def packed(values):
    return (values[:, ::2] & 15 | values[:, 1::2] << 4).copy()


@pytest.mark.parametrize("transposed", [False, True])
def test_int4(a2, transposed):
    a, b, c = draw((40, 330), np.int8), draw((330, 150), np.int8), np.zeros((40, 150), np.int32)
    small = adv.MatmulType(GM, ND, asc.int4, True)
    types, body = (
        (small, small, FLOAT._replace(dtype=asc.int32)),
        partial(whole, transposed=transposed),
    )
    run(
        a2,
        packed(a),
        packed(b.T if transposed else b),
        c,
        tiling(40, 150, 330, (32, 64, 128)),
        body,
        types,
    )
    assert (c == exact(a, b)).all()


def with_indices(mm, a, b, c, indices):
    mm.set_sparse_index(indices)
    whole(mm, a, b, c, None, transposed=True)


def test_a_sparse_b(a2):
    a, kept, b = draw((24, 256), np.int8), draw((48, 128), np.int8), np.zeros((48, 256), np.int8)
    rng, indices = np.random.default_rng(1), np.zeros((48, 128), np.uint8)
    for row, group in np.ndindex(48, 64):
        places = np.sort(rng.choice(4, 2, replace=False))
        b[row, 4 * group + places] = kept[row, 2 * group :][:2]
        indices[row, 2 * group :][:2] = places - [0, 1]
    table = fractal(sum(indices[:, i::4] << 2 * i for i in range(4)), 8)
    plain = adv.MatmulType(GM, ND, asc.int8)
    types = plain, plain._replace(is_trans=True, sparse=True), plain._replace(dtype=asc.int32)
    c, tiled = np.zeros((24, 48), np.int32), tiling(24, 48, 256, (16, 32, 128))
    assert (run(a2, a, kept, c, tiled, with_indices, types, table) == exact(a, b.T)).all()


@pytest.mark.parametrize(("policy", "keep"), [("UPPER", np.triu), ("LOWER", np.tril)])
def test_a_triangle_of_blocks(a2, policy, keep):
    a, b, c = draw((48, 16)), draw((16, 96)), np.full((48, 96), 999, np.float32)
    run(
        a2, a, b, c, tiling(48, 96, 16, (16, 32, 16)), policy=asc.MatmulPolicy[f"{policy}_TRIANGLE"]
    )
    assert (
        c == np.where(np.kron(keep(np.ones((3, 3))), np.ones((16, 32))), exact(a, b), 999)
    ).all()


def in_sequence(mm, a, b, c, extra):
    mm.set_tensor_a(a)
    mm.set_tensor_b(b)
    for number in mm.iterate():
        mm.get_tensor_c(c[number * 256], en_sequential_write=True)


def all_in_sequence(mm, a, b, c, extra):
    mm.set_tensor_a(a)
    mm.set_tensor_b(b)
    mm.iterate_all(c, en_sequential_write=True)


@pytest.mark.parametrize(
    ("body", "fields", "order"),
    [
        (in_sequence, {"step_n": 2}, "00 01 10 11 02 12"),
        (all_in_sequence, {"step_m": 2}, "00 10 01 11 02 12"),
        (in_sequence, {"iterate_order": 1}, "00 01 02 10 11 12"),
    ],
)
def test_the_order_of_blocks(a2, body, fields, order):
    a, b, c = draw((32, 16)), draw((16, 48)), np.zeros((6, 16, 16), np.float32)
    one_vector(a2, a, b, c, tiling(32, 48, 16, (16, 16, 16), **fields), body)
    blocks = exact(a, b).reshape(2, 16, 3, 16)
    assert (c == [blocks[int(i), :, int(j)] for i, j in order.split()]).all()


def test_partial_outputs(a2):
    a, b, c = draw((16, 40)), draw((40, 16)), np.zeros((3, 16, 16), np.float32)
    run(a2, a, b, c, tiling(16, 16, 40, (16, 16, 16)), in_sequence, is_partial_output=True)
    assert (c == [exact(a[:, at : at + 16], b[at : at + 16]) for at in (0, 16, 32)]).all()


def test_aligned_rows_and_split_channels(a2):
    a, b, tiled = draw((32, 16)), draw((16, 21)), tiling(32, 21, 16, (16, 16, 16))
    wide, c = np.pad(exact(a, b), [(0, 0), (0, 3)]), np.ones((32, 24), np.float32)
    run(a2, a, b, c, tiled, types=(HALF, HALF, FLOAT._replace(format=asc.CubeFormat.ND_ALIGN)))
    assert (c == wide).all()
    types, c = (HALF, HALF, FLOAT._replace(format=NZ)), np.ones((3, 32, 8), np.float32)
    assert (
        run(a2, a, b, c, tiled, types=types, is_enable_channel_split=True) == fractal(wide, 8)
    ).all()


def into_l0c(mm, a, b, c, extra, flagged):
    sums = asc.LocalTensor(asc.float32, asc.TPosition.CO1, 4096, 512)
    mm.set_tensor_a(a)
    mm.set_tensor_b(b)
    assert mm.iterate(local_c_matrix=sums)
    if not flagged:
        asc.set_flag(asc.HardEvent.M_FIX)
        asc.wait_flag(asc.HardEvent.M_FIX)
    asc.fixpipe(c, sums, asc.FixpipeParamsV220(16, 32, 32, 16, unit_flag=3 * flagged))


@pytest.mark.parametrize("flagged", [False, True])
def test_sums_in_the_kernels_own_l0c(a2, flagged):
    a, b, c = draw((32, 48)), draw((48, 16)), np.zeros((32, 16), np.float32)
    body = partial(into_l0c, flagged=flagged)
    run(a2, a, b, c, tiling(32, 16, 48, (32, 16, 16)), body, en_unit_flag=flagged)
    assert (c == exact(a, b)).all()


def crowded(mm, a, b, c, extra):
    asc.get_tpipe_ptr().init_buffer(asc.TBuf(asc.TPosition.A1), 448 << 10)
    whole(mm, a, b, c, extra)


def test_the_engine_keeps_to_the_l1_that_the_kernel_leaves(a2):
    a, b, c = draw((128, 320)), draw((320, 128)), np.zeros((128, 128), np.float32)
    assert (run(a2, a, b, c, tiling(128, 128, 320, (128, 128, 128)), crowded) == exact(a, b)).all()


def biased_once(mm, a, b, c, bias):
    mm.set_bias(bias)
    for again in 0, 1:
        mm.set_tensor_a(a)
        mm.set_tensor_b(b)
        mm.iterate_all(c, again)


@pytest.mark.parametrize(("how", "biases"), [(run, 2), (one_vector, 1)])
def test_a_vector_cores_bias_serves_one_product(a2, how, biases):
    a, bias, c = draw((16, 16)), draw(16, np.float32), np.zeros((16, 16), np.float32)
    how(a2, a, a, c, tiling(16, 16, 16, (16, 16, 16), is_bias=1), biased_once, extra=bias)
    assert (c == 2 * exact(a, a) + biases * bias).all()


def shaped_late(mm, a, b, c, extra):
    mm.set_tensor_a(a)
    mm.set_org_shape(16, 16, 16)
    mm.set_tensor_b(b)
    mm.iterate_all(c)


def waits(mm, a, b, c, extra, announced, count):
    for offset in 0, 256:
        mm.set_tensor_a(a)
        mm.set_tensor_b(b)
        mm.iterate_all(c[offset], sync=False, wait_iterate_all=announced)
    for _ in range(count):
        mm.wait_iterate_all()
    asc.data_copy(asc.LocalTensor(c.dtype, UB, 0, 8), c[256], 8)


@pytest.mark.parametrize(
    ("wrong", "finding"),
    [
        (shaped_late, "parameter.*set_org_shape came after a was set"),
        (partial(waits, announced=True, count=1), "core-race"),
        (partial(waits, announced=False, count=1), "deadlock.*no product is to announce its end"),
    ],
)
def test_what_only_a_vector_core_can_get_wrong(a2, wrong, finding):
    arguments = draw((16, 16)), draw((16, 16)), np.zeros(512, "f4"), tiling(16, 16, 16, [16] * 3)
    one_vector(a2, *arguments, partial(waits, announced=True, count=2))
    with pytest.raises(mcore.KernelError, match=finding):
        one_vector(a2, *arguments, wrong)


def together(mm, a, b, c, extra, both=True):
    """Each vector core writes half of A, and reads C."""
    local, half = asc.LocalTensor(a.dtype, UB, 0, 128), asc.get_sub_block_idx() * 128
    asc.duplicate(local, 1.0, 128)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(a[half], local, 128)
    if both or not half:
        mm.set_tensor_a(a)
        mm.set_tensor_b(b)
        mm.iterate_all(c, en_atomic=1)
        asc.data_copy(asc.LocalTensor(c.dtype, UB, 512, 8), c, 8)


@pytest.mark.parametrize("dual", [False, True])
def test_shared_factors_make_one_product_for_both_vector_cores(a2, dual):
    a, b, c = np.zeros((16, 16), "f2"), draw((16, 16)), np.zeros((16, 16), "f4")
    arguments = a2, a, b, c, tiling(16, 16, 16, [16] * 3)
    shared = partial(two_vectors, types=(SHARED, SHARED, FLOAT), enable_mix_dual_master=dual)
    assert (shared(*arguments, together) == b.sum(0)).all()
    with pytest.raises(mcore.KernelError, match="deadlock"):
        shared(*arguments, partial(together, both=False))


def batch(mm, a, b, c, extra):
    mm.set_tensor_a(a)
    mm.set_tensor_b(b)
    mm.iterate_batch(c, 4, 4, False)


def test_a_c_without_groups_takes_the_sum_of_each(a2):
    a, b, c = draw((4, 16, 16)), draw((4, 16, 16)), np.ones((2, 16, 16), "f4")
    types = [each._replace(layout=asc.LayoutMode.BNGS1S2) for each in (HALF, HALF, FLOAT)]
    groups = {f"{x}_layout_info_g": g for x, g in zip("abc", (2, 2, 1))}
    one_vector(a2, a, b, c, tiling(16, 16, 16, [16] * 3, **groups), batch, types)
    assert (c == 1 + exact(a, b).reshape(2, 2, 16, 16).sum(1)).all()


def test_a_shape_in_the_config_needs_no_tiling(a2):
    a, b, c = draw((32, 48)), draw((48, 16)), np.zeros((32, 16), "f4")
    shape = adv.MatmulShapeParams(32, 16, 48, 16, 16, 16)
    assert (run(a2, a, b, c, None, **shape._asdict()) == exact(a, b)).all()


def test_the_tiler_splits_k_among_idle_cores():
    tiler, tiled = host.MultiCoreMatmulTiling(), adv.TCubeTiling()
    tiler.set_shape(32, 16, 960)
    tiler.set_dim(9)
    tiler.enable_multi_core_split_k(True)
    assert tiler.get_tiling(tiled) == 0
    assert (tiled.single_core_m, tiled.single_core_k, tiled.used_core_num) == (32, 160, 6)
