"""Into L1, L0 and the tables, against plain loops that follow the documentation."""

from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from tests.isa.cube.rig import At, assert_same, finding, noise, run
from tests.kit import gm, sync

WIDTHS = st.sampled_from([asc.int8, asc.int16, asc.int32])
L0 = st.sampled_from(["L0A", "L0B"])
few, small = st.integers(0, 2), st.integers(0, 4)


def check(device, name, dst, src, params, model):
    """`model(dst, src)` edits arrays of elements; every other byte must stay as it was."""
    expected = noise()
    model(expected.view(dst), expected.view(src))
    assert_same(run(device, (name, dst, src, params)), expected)


@st.composite
def nd2nz(draw):
    dtype = draw(WIDTHS)
    count, rows, columns = draw(few), draw(st.integers(0, 20)), draw(st.integers(0, 70))
    row_pitch = draw(st.integers(1, 2))
    block_pitch = max(rows, 1) * row_pitch + draw(small)
    c0 = 32 // dtype.size
    matrix_pitch = (-(-columns // c0) * block_pitch + draw(small)) * c0
    source = draw(st.integers(0, 999)), draw(st.integers(1, 99))
    return dtype, asc.Nd2NzParams(
        count, rows, columns, *source, block_pitch, row_pitch, matrix_pitch
    )


def to_nz(p, c0, address):
    def model(dst, src):
        for i, r, c in product(
            range(p.nd_num), range(p.n_value), range(-p.d_value % c0 + p.d_value)
        ):
            block = c // c0 * p.dst_nz_c0_stride + r * p.dst_nz_n_stride
            value = src[i * p.src_nd_matrix_stride + address(r, c)] if c < p.d_value else 0
            dst[i * p.dst_nz_matrix_stride + block * c0 + c % c0] = value

    return model


@given(nd2nz())
@example((asc.int16, asc.Nd2NzParams(1, 16, 23, 0, 32, 16, 1, 0)))
@example((asc.int16, asc.Nd2NzParams(2, 8, 23, 384, 32, 37, 2, 320)))
@example((asc.int16, asc.Nd2NzParams(2, 20, 64, 7, 70, 20, 1, 1280)))
def test_rows_or_columns_become_fractals(a2, a5, case):
    dtype, p = case
    dst, src, c0 = At("L1", dtype, 64), At("GM", dtype, 12), 32 // dtype.size
    check(a2, "data_copy", dst, src, p, to_nz(p, c0, lambda r, c: r * p.src_d_value + c))
    by_columns = asc.Dn2NzParams(*vars(p).values())
    check(a5, "data_copy", dst, src, by_columns, to_nz(p, c0, lambda r, c: c * p.src_d_value + r))


def copy_fractal(dst, src, to, origin, transpose=False):
    size = 512 // dst.itemsize
    fractal = src[origin * size :][:size]
    dst[to * size :][:size] = fractal.reshape(16, 16).T.ravel() if transpose else fractal


@given(
    st.sampled_from([("L1", "L0A"), ("L1", "L0B"), ("GM", "L0A"), ("GM", "L0B"), ("GM", "L1")]),
    WIDTHS,
    st.builds(asc.LoadData2DParams, small, small, small, st.just(0), few, st.booleans()),
)
@example(("L1", "L0A"), asc.int32, asc.LoadData2DParams(1, 4, 2, 0, 2))
@example(("L1", "L0B"), asc.int16, asc.LoadData2DParams(1, 4, 2, 0, 1, True))
@example(("L1", "L0B"), asc.int4, asc.LoadData2DParams(1, 4, 2, 0, 1))
@example(("GM", "L1"), asc.int32, asc.LoadData2DParams(6, 4, 2, addr_mode=1))
@example(("GM", "L0A"), asc.int16, asc.LoadData2DParams(6, 4, 2, addr_mode=1))
def test_load_2d(a2, path, dtype, p):
    p.if_transpose &= dtype.size == 2 and path[0] == "L1"

    def model(dst, src):
        for i in range(p.repeat_times):
            origin = p.start_index + (-i if p.addr_mode and path[1] == "L1" else i) * p.src_stride
            copy_fractal(dst, src, i * (1 + p.dst_gap), origin, p.if_transpose)

    check(a2, "load_data", At(path[1], dtype, 512), At(path[0], dtype, 32), p, model)


@pytest.mark.parametrize(
    ("memory", "transpose", "targets", "origins"),
    [
        ("L0A", False, [0, 2, 4], [3, 6, 9]),
        ("L0B", False, [0, 2, 4], [3, 6, 9]),
        ("L0A", True, [0, 1, 2], [3, 6, 9]),
        ("L0B", True, [0, 2, 4], [0, 3, 6]),
    ],
)
def test_the_950_reads_load_2d_as_v2(a5, memory, transpose, targets, origins):
    def model(dst, src):
        for to, origin in zip(targets, origins):
            copy_fractal(dst, src, to, origin, transpose)

    p = asc.LoadData2DParams(1, 3, 3, 0, 1, transpose)
    check(a5, "load_data", At(memory, asc.half), At("L1", asc.half), p, model)


@given(L0, WIDTHS, few, few, few, few, few, st.booleans())
@example("L0A", asc.int16, 2, 2, 2, 3, 1, False)
@example("L0B", asc.int8, 1, 1, 1, 2, 1, True)
@example("L0B", asc.int32, 1, 1, 2, 1, 1, True)
def test_load_2d_v2(a5, memory, dtype, m_start, k_start, m_step, k_step, gap, transpose):
    c0 = 32 // dtype.size
    m_step *= 2 if transpose and c0 == 32 else 1
    k_step *= 2 if transpose and c0 == 8 else 1
    src_pitch = m_start + m_step + gap
    dst_pitch = (k_step * c0 // 16 if transpose else m_step) + gap

    def nz(row, column, pitch):
        return (column // c0 * pitch * 16 + row) * c0 + column % c0

    def model(dst, src):
        for r, c in product(range(m_step * 16), range(k_step * c0)):
            to = nz(c, r, dst_pitch) if transpose else nz(r, c, dst_pitch)
            dst[to] = src[nz(m_start * 16 + r, k_start * c0 + c, src_pitch)]

    p = asc.LoadData2DParamsV2(m_start, k_start, m_step, k_step, src_pitch, dst_pitch, transpose)
    check(a5, "load_data", At(memory, dtype), At("L1", dtype), p, model)


def test_a_backward_stride_may_be_the_negative_of_an_unsigned_number(a5):
    def model(dst, src):
        copy_fractal(dst, src, 0, 2)
        copy_fractal(dst, src, 1, 0)

    p = asc.LoadData2DParamsV2(2, 0, 1, 2, 2**32 - 2, 1)
    check(a5, "load_data", At("L0B", asc.int16), At("L1", asc.int16), p, model)


def transpose_squares(p, bits, first_fractal, src_frac_gap=0):
    c0 = 256 // bits
    side = max(16, c0)

    def place(row, column, first, gap):
        """A square's fractals lie below one another, or for 32 bits side by side."""
        fractal = first + (row // 16 + column // c0) * (1 + gap)
        return (fractal * 16 + row % 16) * c0 + column % c0

    def model(dst, src):
        for i, r, c in product(range(p.repeat_times), range(side), range(side)):
            to = place(c, r, i * (1 + p.dst_gap), p.dst_frac_gap)
            origin = place(r, c, first_fractal(i), src_frac_gap)
            if bits > 4:
                dst[to] = src[origin]
            else:
                nibble, shift = int(src[origin // 2]) >> origin % 2 * 4 & 15, to % 2 * 4
                dst.view(np.uint8)[to // 2] = int(dst[to // 2]) & 0xF0 >> shift | nibble << shift

    return model


@given(WIDTHS, few, few, few, st.booleans(), few)
@example(asc.int4, 1, 2, 2, True, 0)
@example(asc.int4, 0, 2, 1, False, 0)
@example(asc.int8, 1, 2, 2, True, 1)
@example(asc.int32, 1, 2, 2, False, 1)
def test_load_with_transpose(a2, a5, dtype, start, repeats, pitch, interleaved, src_frac_gap):
    bits = dtype.bitwidth
    square = {4: 4, 16: 1}.get(bits, 2)
    gaps = (0, 2) if interleaved else (square, 0)
    dst, src = At("L0B", dtype), At("L1", dtype, 32)
    p = asc.LoadData2dTransposeParams(start, repeats, pitch, *gaps)
    model = transpose_squares(p, bits, lambda i: (start + i * pitch) * square)
    check(a2, "load_data_with_transpose", dst, src, p, model)
    if bits > 4:
        p = asc.LoadData2dTransposeParamsV2(start, repeats, pitch, *gaps, src_frac_gap)
        model = transpose_squares(p, bits, lambda i: start + i * pitch, src_frac_gap)
        check(a5, "load_data_with_transpose", dst, src, p, model)


def test_unfolding_int4_counts_half_bytes(a2):
    def model(dst, src):
        for fractal in range(2):
            copy_fractal(dst, src, fractal, 2 + fractal)

    # A map of 32 pixels under a 1 by 1 filter: the window is its second 64 channels.
    p = asc.LoadData3DParamsV2([0] * 4, 1, 32, 128, k_extension=64, m_extension=32, k_start_pt=64)
    check(a2, "load_data", At("L0A", asc.int4), At("L1", asc.int4), p, model)


@pytest.mark.parametrize(
    ("memory", "unit", "dtype", "stored", "p"),
    [
        ("L1", 32, asc.half, 1.5, asc.InitConstValueParams(5, 3, 5, 1.5)),
        ("L0A", 512, asc.float32, -2, asc.InitConstValueParams(5, 2, 3, -2)),
        ("L0B", 512, asc.bfloat16, 0x3F80, asc.InitConstValueParams(1, 1, 0, 1)),
    ],
)
def test_fill(a2, memory, unit, dtype, stored, p):
    expected, dst, per_unit = noise(), At(memory, dtype), unit // dtype.size
    for i, j in product(range(p.repeat_times), range(p.block_num * per_unit)):
        expected.view(dst)[i * (p.block_num + p.dst_gap) * per_unit + j] = stored
    assert_same(run(a2, ("fill", dst, p)), expected)


@pytest.mark.parametrize(
    ("chip", "memory", "unit", "target", "source"),
    [
        ("a2", "BT", 64, asc.float32, asc.float32),
        ("a2", "BT", 64, asc.float32, asc.half),
        ("a5", "BT", 32, asc.int32, asc.int32),
        ("a2", "FB", 128, asc.uint64, asc.uint64),
        ("a5", "FB", 128, asc.uint64, asc.uint64),
    ],
)
def test_tables(request, chip, memory, unit, target, source):
    before, dst, src = noise(), At(memory, target, 128), At("L1", source, 64)
    before.view(src)[:500] = np.arange(500)
    expected, count = before.copy(), 2 * unit // source.size
    for burst, i in product(range(2), range(count)):
        value = expected.view(src)[burst * (count + 3 * 32 // source.size) + i]
        expected.view(dst)[burst * (count + 2 * unit // target.size) + i] = value
    device = request.getfixturevalue(chip)
    call = "data_copy", dst, src, asc.DataCopyParams(2, 2, 3, 2)
    assert_same(run(device, call, memory=before), expected)

    expected = before.copy()
    expected.view(dst)[:32] = np.arange(32)
    assert_same(run(device, ("data_copy", dst, src, 32), memory=before), expected)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def int4_offsets(x, y):
    source, target = (gm(address.reinterpret_cast(asc.int4)) for address in (x, y))
    staged = asc.LocalTensor(asc.int4, asc.TPosition.A1, 0, 192)
    asc.data_copy(staged[64], source[6], 64)  # Only the count of a copy is in bytes.
    sync("MTE2_MTE3")
    asc.data_copy(target, staged[128], staged[128].get_size() // 2)


def test_tensors_of_int4_count_half_bytes(a2):
    x, y = np.arange(67, dtype=np.int8), np.zeros(32, np.int8)
    a2.launch(int4_offsets, 1, x, y)
    np.testing.assert_array_equal(y, x[35:])


H, B, F = asc.half, asc.int8, asc.float32
PLAIN, FLIPPED = asc.LoadData2DParams(), asc.LoadData2DParams(if_transpose=True)
ODD = asc.LoadData2DParamsV2(0, 0, 1, 1, 1, 1, True)
SQUARE = asc.LoadData2dTransposeParams()


@pytest.mark.parametrize(
    ("chip", "call", "kind", "words"),
    [
        ("a2", ("load_data", At("L0A", B), At("L1", B), FLIPPED), "parameter", "16 bits"),
        ("a2", ("load_data", At("L0C", H), At("L1", H), PLAIN), "parameter", "L0A or L0B"),
        ("a2", ("load_data", At("L0A", H, 32), At("L1", H), PLAIN), "misaligned", "512"),
        ("a2", ("load_data", At("L0A", H), At("L1", H, 2**19 - 32), PLAIN), "out-of-bounds", "L1"),
        ("a2", ("load_data", At("L0A", H), At("L1", H), ODD), "parameter", "has no"),
        (
            "a5",
            ("data_copy", At("L1", H), At("GM", H), asc.Dn2NzParams(), True),
            "unsupported",
            "C0",
        ),
        ("a5", ("load_data", At("L0A", H), At("GM", H), PLAIN), "parameter", "GM to L0A"),
        ("a5", ("load_data", At("L0A", B), At("L1", B), ODD), "parameter", "m_step must be even"),
        ("a5", ("load_data", At("L0A", F), At("L1", F), ODD), "parameter", "k_step must be even"),
        ("a5", ("load_data_with_transpose", At("L0A", H), At("L1", H), SQUARE), "parameter", "L0A"),
        ("a5", ("fill", At("L0A", H), asc.InitConstValueParams(1, 1)), "parameter", "in L1"),
        ("a2", ("fill", At("L1", B), asc.InitConstValueParams(1, 1)), "parameter", "16 or 32"),
        ("a2", ("data_copy", At("BT", F), At("GM", F), 16), "parameter", "must be in L1"),
        ("a2", ("data_copy", At("BT", F), At("L1", F), 512), "out-of-bounds", "BT"),
        ("a2", ("data_copy", At("BT", F), At("L1", F), 24), "parameter", "only 16"),
        (
            "a2",
            ("data_copy", At("L1", H), At("GM", H), asc.Nd2NzParams(1, 1, 16, 0, 65552, 1, 1, 0)),
            "parameter",
            "src_d_value",
        ),
        (
            "a2",
            ("data_copy", At("L1", H), At("GM", H), asc.Nd2NzParams(1, 20, 32, 0, 32, 16, 1, 0)),
            "parameter",
            "overlaps itself",
        ),
    ],
)
def test_refusals(request, chip, call, kind, words):
    found = finding(request.getfixturevalue(chip), call)
    assert found.kind == kind
    assert words in found.message


def test_a_load_from_gm_ignores_if_transpose(a2):
    with pytest.warns(mcore.KernelWarning, match="ignores if_transpose"):
        check(
            a2, "load_data", At("L0A", H), At("GM", H), FLIPPED, lambda *t: copy_fractal(*t, 0, 0)
        )


def test_a_transposing_load_ignores_addr_mode(a2):
    p = asc.LoadData2dTransposeParams(4, 2, 1, addr_mode=1)
    model = transpose_squares(p, 16, lambda i: 4 + i)
    with pytest.warns(mcore.KernelWarning, match="ignores addr_mode"):
        check(a2, "load_data_with_transpose", At("L0B", H), At("L1", H), p, model)
