"""Transpose, broadcast_to and strided_slice against numpy, bit for bit."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernels.broadcast_to import OPERATOR as BROADCAST
from kernels.broadcast_to import broadcast_to
from kernels.strided_slice import OPERATOR as SLICE
from kernels.strided_slice import strided_slice
from kernels.transpose import OPERATOR as TRANSPOSE
from kernels.transpose import transpose
from mcore import Chip, Device

OPERATORS = {"transpose": TRANSPOSE, "broadcast_to": BROADCAST, "strided_slice": SLICE}
A5 = Chip.of("Ascend950PR_9599")


@pytest.mark.parametrize(
    ("name", "case"), [(name, case) for name, op in OPERATORS.items() for case in op.cases]
)
def test_named_case(name, case, a2, a5):
    OPERATORS[name].check(case, cores=7, device=a2 if name == "strided_slice" else a5)


@pytest.mark.parametrize("name", OPERATORS)
@given(data=st.data(), cores=st.integers(1, 72))
def test_random_case_on_any_number_of_cores(name, a5, data, cores):
    OPERATORS[name].check(data.draw(OPERATORS[name].strategy()), cores=cores, device=a5)


@pytest.mark.parametrize("u_repeats", [False, True])
@pytest.mark.parametrize(
    ("block_axis", "double_mode"),
    [(a, b) for a in "ABU" for b in ("none", "B", "U") if a != b],
)
def test_every_split_of_a_broadcast_writes_each_byte_once(block_axis, double_mode, u_repeats, a5):
    x = np.arange(2 * 70, dtype=np.int16).reshape(2, 1, 70)
    to = (2, 3, 70)
    if u_repeats:
        x, to = x[:, 0, :1], (3, 2, 70)
    split = {"tile_bytes": 32, "block_axis": block_axis, "double_mode": double_mode}
    tiling = BROADCAST.tiling(x, to, 11, A5, **split)
    assert tiling.shares > 1 and (tiling.parts > 1) == (double_mode != "none")
    assert tiling.u.tail <= tiling.u.run and (tiling.u.axis.src_stride == 0) == u_repeats
    with a5.recording() as reports:
        y = broadcast_to(x, to, cores=11, device=a5, **split)
    np.testing.assert_array_equal(y, np.broadcast_to(x, to))
    assert sum(work.bytes_written for work in reports[0].work) == y.nbytes


def test_a_broadcast_splits_a_second_loop_when_the_first_leaves_cores_idle():
    tiling = BROADCAST.tiling(np.empty((4, 1, 1000), "f4"), (4, 3, 1000), 64, A5)
    assert tiling.parts > 1 and tiling.shares * tiling.parts >= 18


def test_transpose_merges_axes_and_has_a_tail_tile(a5):
    x = np.arange(2 * 3 * 101, dtype=np.float32).reshape(2, 1, 3, 101)
    tiling = TRANSPOSE.tiling(x, (-1, 0, 1, 2), 4, A5)
    assert [tiling.cut.axis.length, *(axis.length for axis in tiling.inner)] == [101, 6]
    assert (tiling.cut.run, tiling.cut.tail) == (26, 23)
    y = transpose(x, (-1, 0, 1, 2), cores=4, device=a5)
    np.testing.assert_array_equal(y, x.transpose(3, 0, 1, 2))


@pytest.mark.parametrize(
    ("shape", "perm", "dtype"),
    [
        ((53, 37), (1, 0), "i2"),
        ((3, 301, 3), (0, 2, 1), "i1"),
        ((5, 7, 3, 11, 2, 9), (5, 3, 1, 4, 2, 0), "f4"),
        ((41, 7, 3), (1, 0, 2), "i8"),
    ],
)
def test_transpose_takes_several_rows_where_one_would_read_short_runs(shape, perm, dtype, a5):
    x = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    assert TRANSPOSE.tiling(x, perm, 3, A5, tile_bytes=256).rows.run > 1
    with a5.recording() as reports:
        y = transpose(x, perm, cores=3, device=a5, tile_bytes=256)
    np.testing.assert_array_equal(y, x.transpose(perm))
    assert sum(work.bytes_written for work in reports[0].work) == y.nbytes


@pytest.mark.parametrize("cores", [24, 48, 72])
def test_a_broadcast_makes_no_extra_turn_for_a_few_tiles(cores):
    tiling = BROADCAST.tiling(np.empty((2048, 1, 128), "f2"), (2048, 16, 128), cores, A5)
    assert tiling.u.pieces.length <= max(cores, 48)


def test_every_core_gets_as_many_tiles():
    tiling = TRANSPOSE.tiling(np.empty((4096, 1000), "f4"), (0, 1), 24, A5)
    assert tiling.cut.pieces.length % 24 == 0


def test_slice_bursts_run_down_a_column():
    x = np.empty((25200, 85), "f4")
    tiling = SLICE.tiling(x, (0, 4), (25200, 5), (1, 1), 24, Chip())
    assert tiling.main == (1050, 4, 84 * 4, 0) and tiling.rounds == 1


@pytest.mark.parametrize(
    ("shape", "dtype", "index", "cores"),
    [
        ((3, 1361), "f4", np.s_[:, :], 2),
        ((41, 1361), "f4", np.s_[:, ::2], 5),
        ((1, 10), "f2", np.s_[:, ::3], 2),
        ((2, 60000), "i8", np.s_[:, 1:], 3),
        ((20000,), "u1", np.s_[1::2,], 1),
        ((5, 6, 7), "i2", np.s_[::-1, -100:100, 5:1:-2], 3),
        ((5, 6, 7), "i2", np.s_[-2:,], 3),
        ((5, 6), "f4", np.s_[4:2, :], 3),
        ((0, 6), "f4", np.s_[::-1, :], 3),
        ((2,) * 10, "i1", (np.s_[::-1], np.s_[:]) * 5, 3),
    ],
)
def test_slice_follows_pythons_rules(shape, dtype, index, cores, a2):
    x = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    begin, end, strides = zip(*[(each.start, each.stop, each.step or 1) for each in index])
    y = strided_slice(x, begin, end, strides, cores=cores, device=a2)
    np.testing.assert_array_equal(y, x[index], strict=True)


@pytest.mark.parametrize(
    "x",
    [
        np.arange(24.0).reshape(4, 6)[::2, 1:],
        np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)),
        np.broadcast_to(np.complex64(1 + 2j), (2, 3)),
        np.empty((0, 3), bool),
    ],
    ids=["strided", "fortran_big_endian", "read_only_complex", "empty"],
)
def test_any_array_of_a_supported_element_size(x, a5):
    np.testing.assert_array_equal(transpose(x, (1, 0), cores=2, device=a5), x.T, strict=True)
    y = broadcast_to(x, (2, *x.shape), cores=2, device=a5)
    np.testing.assert_array_equal(y, np.stack([x, x]))


def test_a_chip_with_a_huge_ub_gets_tiles_that_nddma_can_count():
    x = np.arange(3 << 20).astype(np.uint8)
    with Device(replace(A5, ub_bytes=8 << 20)) as device:
        np.testing.assert_array_equal(transpose(x, (0,), cores=1, device=device), x)


def test_a_scalar_broadcasts(a5):
    assert broadcast_to(np.float32(3), (), cores=2, device=a5).shape == ()
    assert broadcast_to(np.float32(3), (2,), cores=2, device=a5).tolist() == [3, 3]


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("function", "args", "options", "message"),
    [
        (transpose, (X, (0, 0)), {}, "does not name each of the 2 axes"),
        (transpose, (X, (0, 2)), {}, "does not name each of the 2 axes"),
        (transpose, (X, (0.0, 1)), {}, "perm is a sequence of integers"),
        (transpose, (np.zeros((1,) * 9), range(9)), {}, "1 to 8 axes"),
        (transpose, (X.astype("c16"), (1, 0)), {}, "complex128"),
        (transpose, (X.astype(object), (1, 0)), {}, "object"),
        (transpose, (X, (1, 0)), {"cores": 73}, "1 to 72"),
        (transpose, (X, (1, 0)), {"cores": 0}, "1 to 72"),
        (transpose, (X, (1, 0)), {"tile_bytes": 1 << 20}, "tile_bytes"),
        (broadcast_to, (X, (2, 4)), {}, r"\(2, 3\) cannot be broadcast to \(2, 4\)"),
        (broadcast_to, (X, (3,)), {}, "cannot be broadcast"),
        (broadcast_to, (X, (-1, 2, 3)), {}, "cannot be broadcast"),
        (broadcast_to, (X, (2, 3)), {"block_axis": "U", "double_mode": "U"}, "both split"),
        (broadcast_to, (X, (1 << 40, 2, 3)), {}, "do not fit"),
        (strided_slice, (X, (0, 0), (2, 3), (1, 0)), {}, "has a 0"),
        (strided_slice, (X, (0,), (2, 3), (1, 1)), {}, "1, 2 and 2 entries"),
        (strided_slice, (X, (0,) * 3, (1,) * 3, (1,) * 3), {}, "at most the 2 axes"),
    ],
)
def test_bad_input_names_its_cause(function, args, options, message, a5):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        function(*args, device=a5, **options)


def test_a_chip_without_nddma_is_refused_naming_one_with_it(a2):
    with pytest.raises(ValueError, match="Ascend910B1 lacks; use Ascend950PR_9599"):
        transpose(X, (1, 0), device=a2)
