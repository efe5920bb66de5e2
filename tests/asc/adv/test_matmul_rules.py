"""Kernels whose numbers come out right here, and which the chip's library cannot run."""

from functools import partial

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore.asc import adv
from mcore.asc.lib import host
from tests.asc.adv.test_matmul import UB, draw, exact
from tests.asc.adv.test_matmul_modes import FLOAT, HALF, one_vector, run, tiling, whole

BATCHED = [each._replace(layout=asc.LayoutMode.NORMAL) for each in (HALF, HALF, FLOAT)]


def small():
    return draw((16, 16)), draw((16, 16)), np.zeros((16, 16), "f4"), tiling(16, 16, 16, [16] * 3)


def after(*calls):
    def body(mm, *tensors):
        for name, *args in calls:
            getattr(mm, name)(*args)
        whole(mm, *tensors)

    return body


def by_blocks(mm, a, b, c, extra, sync=True):
    mm.set_tensor_a(a)
    mm.set_tensor_b(b)
    for _ in mm.iterate(sync=sync):
        mm.get_tensor_c(c)


def to_ub_unwaited(mm, a, b, c, extra):
    mm.set_tensor_a(a)
    mm.set_tensor_b(b)
    mm.iterate_all(asc.LocalTensor(c.dtype, UB, 0, 256), sync=False)


def batches(mm, a, b, c, extra, count=1, loops=0):
    mm.set_tensor_a(a)
    mm.set_tensor_b(b)
    if loops:
        mm.set_workspace(c)
        mm.iterate_n_batch(loops, count, count, False)
    else:
        mm.iterate_batch(c, count, count, False)


TAIL, WHOLE = ("set_tail", 8), ("set_org_shape", 16, 16, 16)


@pytest.mark.parametrize(
    ("body", "options", "cause"),
    [
        (after(TAIL), {"enable_set_tail": False}, "ignores set_tail, since enable_set_tail"),
        (after(("set_org_shape", 32, 16, 16)), {"enable_set_org_shape": False}, "set_org_shape"),
        (by_blocks, {"enable_get_tensor_c": False}, "ignores get_tensor_c"),
        (by_blocks, {"iterate_mode": asc.IterateMode.ITERATE_MODE_ALL}, "ignores iterate, since"),
        (whole, {"types": BATCHED}, "ignores iterate_all, since the MatmulType of a has a layout"),
        (partial(batches, loops=1), {"types": BATCHED}, "is_n_batch is false"),
        (after(TAIL, WHOLE), {}, "set_org_shape came after the share was set"),
        (partial(by_blocks, sync=False), {}, "iterate with sync false has nowhere to store C"),
        (to_ub_unwaited, {}, "iterate_all with sync false never brings C to UB"),
    ],
)
def test_a_vector_cores_call_that_comes_to_nothing(a2, body, options, cause):
    with pytest.raises(mcore.KernelError, match=f"parameter.*{cause}"):
        one_vector(a2, *small(), body, **options)


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (after(("set_tail", 16), WHOLE), {"enable_set_tail": False, "enable_set_org_shape": False}),
        (after(TAIL, WHOLE, ("set_tail", 16)), {}),
        (whole, {"iterate_mode": asc.IterateMode.ITERATE_MODE_ALL}),
        (partial(batches, loops=1), {"types": BATCHED, "is_n_batch": True}),
    ],
)
def test_a_lost_call_that_changes_nothing_is_harmless(a2, body, options):
    a, b, c, tiled = small()
    assert (one_vector(a2, a, b, c, tiled, body, **options) == exact(a, b)).all()


def repeated(mm, a, b, c, extra, first, by_block):
    first(mm, a, b, c, extra)
    if not by_block:
        mm.iterate_all(c)
    for _ in mm.iterate() if by_block else ():
        mm.get_tensor_c(c)


@pytest.mark.parametrize(
    ("how", "first", "by_block"),
    [(run, whole, False), (run, by_blocks, True), (one_vector, by_blocks, False)],
)
def test_a_second_product_needs_an_operand_set_again(a2, how, first, by_block):
    with pytest.raises(mcore.KernelError, match="follows a finished product"):
        how(a2, *small(), partial(repeated, first=first, by_block=by_block))


@pytest.mark.parametrize(
    ("base", "fits", "overflows", "memory"),
    [
        ((128, 256, 64), {"depth_a1": 16, "depth_b1": 7}, {"depth_b1": 9}, "L1"),
        ((256, 16, 128), {"db_l0a": 1, "db_l0b": 2}, {"db_l0a": 2}, "L0A"),
        ((16, 256, 128), {"db_l0a": 2, "db_l0b": 1}, {"db_l0b": 2}, "L0B"),
        ((128, 256, 16), {"db_l0c": 1}, {"db_l0c": 2}, "L0C"),
    ],
)
def test_depths_that_overflow(a2, base, fits, overflows, memory):
    a, b, c, _ = small()
    assert (run(a2, a, b, c, tiling(16, 16, 16, base, **fits)) == exact(a, b)).all()
    with pytest.raises(mcore.KernelError, match=f"capacity.*bytes of {memory}"):
        run(a2, a, b, c, tiling(16, 16, 16, base, **fits | overflows))


def test_the_tiler_doubles_only_the_buffers_that_fit_twice():
    tiler, tiled = host.MatmulApiTiling(), adv.TCubeTiling()
    tiler.set_shape(256, 256, 256)
    tiler.set_fix_split(128, 256, 128)
    tiler.set_buffer_space(128 << 10)
    assert tiler.get_tiling(tiled) == 0
    assert (tiled.db_l0b, tiled.depth_b1, tiled.share_l1_size) == (1, 1, 96 << 10)


def test_a_batch_that_outgrows_l1_needs_its_mode(a2):
    a, b, c = draw((5, 16, 2048)), draw((5, 2048, 16)), np.zeros((5, 16, 16), "f4")
    arguments = a2, a, b, c, tiling(16, 16, 2048, (16, 16, 512)), partial(batches, count=5), BATCHED
    one_vector(*arguments, batch_mode=asc.BatchMode.BATCH_LARGE_THAN_L1)
    assert (c == exact(a, b)).all()
    with pytest.raises(mcore.KernelError, match="a batch of a and b needs 655360 bytes of L1"):
        one_vector(*arguments)


def test_a_batch_with_scales_for_columns_is_refused(a2):
    def scaled(mm, a, b, c, scales):
        mm.set_quant_vector(scales)
        batches(mm, a, b, c, None, count=2)

    a, c = draw((2, 32, 32), np.int8), np.zeros((2, 32, 32), "f2")
    types = [BATCHED[0]._replace(dtype=each) for each in (asc.int8, asc.int8, asc.float16)]
    with pytest.raises(mcore.KernelError, match=r"unsupported.*a scale for each column"):
        one_vector(a2, a, a, c, tiling(32, 32, 32, [32] * 3), scaled, types, np.zeros(64, "u8"))


def meets(mm, a, b, c, extra, flag, sync):
    mm.set_tensor_a(a)
    mm.set_tensor_b(b)
    mm.iterate_all(c, sync=sync, wait_iterate_all=not sync)
    asc.cross_core_set_flag(flag, 0, asc.PipeID.PIPE_MTE3)
    asc.cross_core_wait_flag(flag)
    if not sync:
        mm.wait_iterate_all()


def test_a_cross_core_flag_that_matmul_uses(a2):
    one_vector(a2, *small(), partial(meets, flag=2, sync=False))
    with pytest.warns(mcore.KernelWarning, match="flag 1, which its Matmul uses"):
        one_vector(a2, *small(), partial(meets, flag=1, sync=True))
    with pytest.raises(mcore.KernelError, match="flag 0, which its Matmul uses"):
        one_vector(a2, *small(), partial(meets, flag=0, sync=False))


def cleared_first(mm, a, b, c, extra):
    adv.fill(c, 256, 0.0)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    mm.set_tensor_a(a)
    mm.set_tensor_b(b)
    mm.iterate_all(c, en_atomic=1)


def test_only_a_vector_core_can_clear_c(a2):
    a, b, c, tiled = small()
    assert (one_vector(a2, a, b, c + 1, tiled, cleared_first) == exact(a, b)).all()
    with pytest.raises(mcore.KernelError, match="leaves GM as it is"):
        run(a2, a, b, c, tiled, cleared_first)


def test_a_transpose_that_the_type_does_not_declare(a2):
    (a, b, c, tiled), body = small(), partial(whole, transposed=True)
    with pytest.warns(mcore.KernelWarning, match="lacks is_trans"):
        assert (run(a2, a, b, c, tiled, body) == exact(a, b.T)).all()
    with pytest.raises(mcore.KernelError, match="lacks is_trans"):
        run(a2, a.astype("f4"), b.astype("f4"), c, tiled, body, [FLOAT] * 3)
