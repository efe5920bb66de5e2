"""`mmad` against plain loops over the documented layouts, and its rules of order."""

from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from tests.isa.cube.rig import At, assert_same, finding, noise, run
from tests.kit import gm

H, F = asc.half, asc.float32
A, B, C = At("L0A", H), At("L0B", H), At("L0C", F)


def up(count, size):
    return -(-count // size)


def put(memory, at, index, value):
    if at.dtype is asc.int4:
        byte, shift = at.address + index // 2, index % 2 * 4
        memory[at.memory][byte] = (
            int(memory[at.memory][byte]) & 0xF0 >> shift | (value & 15) << shift
        )
    else:
        memory.view(at)[index] = at.dtype.encode(value)


def lay_out(memory, at, matrix, layout, k_multiple=1):
    """Write a matrix whose rows run along k. Its padding keeps the noise."""
    (rows, k), c0 = matrix.shape, 256 // at.dtype.bitwidth
    k1 = up(k, max(c0, k_multiple)) * max(c0, k_multiple) // c0
    for r, c in product(range(rows), range(k)):
        fractal = r // 16 * k1 + c // c0 if layout == "ZZ" else c // c0 * up(rows, 16) + r // 16
        index = c if layout == "ND" else (fractal * 16 + r % 16) * c0 + c % c0
        put(memory, at, index, matrix[r, c].item())


def result(memory, at, m, n):
    values = memory.view(at)
    rows = [
        [values[(c // 16 * up(m, 16) * 16 + r) * 16 + c % 16] for c in range(n)] for r in range(m)
    ]
    return np.array(rows)


def small_integers(*shapes):
    """Exact in every type, so the order of the sum cannot matter."""
    rng = np.random.default_rng(1)
    return [rng.integers(-8, 8, shape) for shape in shapes]


side = st.integers(1, 40)


@given(
    st.booleans(),
    st.sampled_from([H, asc.bfloat16, F, asc.int8]),
    st.tuples(side, side, st.integers(1, 70)),
    st.sampled_from(["zero", "sum", "is_bias", "bias", "table"]),
    st.booleans(),
)
@example(False, H, (30, 40, 70), "zero", False)
@example(False, H, (1, 32, 256), "bias", False)
@example(True, H, (1, 50, 70), "sum", False)
@example(True, H, (1, 50, 70), "zero", True)
@example(False, F, (20, 20, 36), "zero", True)
@example(False, F, (20, 20, 36), "table", False)
@example(False, asc.int4, (20, 33, 130), "sum", False)
@example(False, asc.int8, (3, 3, 1030), "bias", False)
def test_product(a2, a5, on_950, dtype, shape, start, special):
    m, n, k = shape
    total = F if dtype.is_float() else asc.int32
    fm, weights, dst = At("L0A", dtype, 512), At("L0B", dtype, 1024), At("L0C", total, 2048)
    bias = At("BT", total, 64 if start == "bias" else 0)
    p = asc.MmadParams(m, n, k, cmatrix_source=start == "table", is_bias=start == "is_bias")
    p.cmatrix_init_val = start in ("zero", "is_bias")
    p.disable_gemv, p.k_direction_align = special and on_950, special and not on_950

    memory = noise()
    a, b, row, old = small_integers((m, k), (n, k), 64, 4096)
    layout = "ND" if m == 1 and not p.disable_gemv else "NZ" if on_950 else "ZZ"
    lay_out(memory, fm, a, layout, 16 if p.k_direction_align else 1)
    lay_out(memory, weights, b, "NZ")
    memory.view(bias)[:64], memory.view(dst)[:4096] = row, old
    expected = a @ b.T
    if start != "zero":
        expected += row[:n] if start in ("bias", "table") else result(memory, dst, m, n).astype(int)

    operands = dst, fm, weights, *[bias] * (start == "bias")
    after = run(a5 if on_950 else a2, ("mmad", *operands, p), memory=memory)
    np.testing.assert_array_equal(result(after, dst, m, n), expected)
    fractals = slice(0, up(m, 16) * up(n, 16) * 256)
    memory.view(dst)[fractals] = after.view(dst)[fractals]
    assert_same(after, memory)


def test_an_int4_product_takes_its_bias_from_the_start_of_the_table(a2):
    memory, dst, table = noise(), At("L0C", asc.int32), At("BT", asc.int32)
    memory["L0A"][:], memory.view(table)[:32] = 0, np.arange(32)
    operands = At("L0A", asc.int4), At("L0B", asc.int4), table._replace(address=64)
    call = "mmad", dst, *operands, asc.MmadParams(2, 16, 64, cmatrix_init_val=False)
    with pytest.warns(mcore.KernelWarning, match="start of BT"):
        assert (result(run(a2, call, memory=memory), dst, 2, 16) == np.arange(16)).all()


def test_sums_in_turn_and_over_each_other(a2):
    """Each shape gives the same bytes of L0C another meaning."""
    memory, (a, b) = noise(), small_integers((48, 16), (48, 16))
    lay_out(memory, A, a, "ZZ")
    lay_out(memory, B, b, "NZ")
    memory.view(C)[:] = 1
    expected, calls = memory.view(C).copy(), []
    steps = [(0, 32, 48), (16, 16, 16), (0, 32, 48), (16, 16, 16), (0, 48, 32), (5, 32, 16)] * 2
    for turn, (fractal, m, n) in enumerate(steps):
        fresh, dst = turn in (0, 7), C._replace(address=fractal * 1024)
        calls.append(("mmad", dst, A, B, asc.MmadParams(m, n, 16, cmatrix_init_val=fresh)))
        for r, c in product(range(m), range(n)):
            at = fractal * 256 + (c // 16 * m + r) * 16 + c % 16
            expected[at] = a[r] @ b[c] + (0 if fresh else expected[at])
    np.testing.assert_array_equal(run(a2, *calls, memory=memory).view(C), expected)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def summed_thrice(x, y, address: asc.ConstExpr[int], looks: asc.ConstExpr[bool]):
    a, b, c = (asc.LocalTensor(t, asc.TPosition[p]) for t, p in ((H, "A2"), (H, "B2"), (F, "CO1")))
    for operand in a, b:
        asc.load_data(operand, gm(x), asc.LoadData2DParams(0, 2, 1))
    for step in asc.static_range(3):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.mmad(c[address], a, b, asc.MmadParams(16, 32, 16, cmatrix_init_val=step == 0))
        if looks:
            c.numpy()
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.fixpipe(gm(y), c[address], asc.FixpipeParamsV220(32, 16, 16, 32))


def test_looking_at_a_sum_or_overrunning_l0c_changes_no_bit_of_it(a2):
    x = np.random.default_rng(0).standard_normal((32, 16)).astype(np.float16)
    plain, seen, trapped, cut = np.zeros((4, 16, 32), np.float32)
    a2.launch(summed_thrice, 1, x, plain, 0, False)
    np.testing.assert_allclose(plain, 3 * (x[:16].astype(float) @ x.T), atol=1e-4)
    a2.launch(summed_thrice, 1, x, seen, 0, True)
    with mcore.Device(trap_nan=True) as device:
        device.launch(summed_thrice, 1, x, trapped, 0, False)
    with mcore.Device(check="off") as device:
        device.launch(summed_thrice, 1, x, cut, device.chip.l0c_bytes // 4 - 256, False)
    assert (seen == plain).all() and (trapped == plain).all()
    assert (cut[:, :16] == plain[:, :16]).all()


def test_integer_sums_saturate(a2):
    memory, dst = noise(), At("L0C", asc.int32)
    fm, weights = At("L0A", asc.int8), At("L0B", asc.int8)
    lay_out(memory, fm, np.array([[127], [-127], [1]]), "ZZ")
    lay_out(memory, weights, np.array([[127]]), "NZ")
    memory.view(dst)[[0, 16, 32]] = 2**31 - 5, -(2**31) + 5, 2**30 + 1
    call = "mmad", dst, fm, weights, asc.MmadParams(3, 1, 1, cmatrix_init_val=False)
    sums = result(run(a2, call, memory=memory), dst, 3, 1).ravel()
    assert sums.tolist() == [2**31 - 1, -(2**31), 2**30 + 128]


@pytest.mark.parametrize(("chip", "bits"), [("a2", 11), ("a5", 10)])
@pytest.mark.parametrize(
    ("modes", "rounded"),
    [
        ([], [0.5, 1.5, 0.75, 1.25]),
        ([("set_hf32_mode", True)], [0, 2, 1, 1]),
        ([("set_hf32_mode", asc.HF32Mode.ENABLE), ("set_hf32_trans_mode", True)], [0, 1, 1, 1]),
        ([("set_hf32_mode", True), ("set_hf32_mode", False)], [0.5, 1.5, 0.75, 1.25]),
    ],
)
def test_hf32_rounds_inputs(request, chip, bits, modes, rounded):
    memory, fm, weights = noise(), At("L0A", F), At("L0B", F)
    lay_out(memory, fm, -1 - np.array([[0.5], [1.5], [0.75], [1.25]]) / 2**bits, "ZZ")
    lay_out(memory, weights, np.array([[-1.0]]), "NZ")
    call = "mmad", C, fm, weights, asc.MmadParams(4, 1, 1)
    after = run(request.getfixturevalue(chip), *modes, call, memory=memory)
    assert ((result(after, C, 4, 1).ravel() - 1) * 2**bits).tolist() == rounded


def test_sparse_product(a2):
    m, n, k = 20, 40, 128
    a, pairs = (15 * values for values in small_integers((m, k), (n, k // 2)))
    indices = np.random.default_rng(2).integers(0, 3, pairs.shape)
    indices[0, :4] = 1, 2, 0, 1
    memory, dst = noise(), At("L0C", asc.int32)
    fm, weights = At("L0A", asc.int8), At("L0B", asc.int8, 1024)
    staged, idx = At("L1", asc.int8), At("L1", asc.uint8, 8192)
    lay_out(memory, fm, a, "ZZ")
    lay_out(memory, staged._replace(address=512), pairs, "NZ")
    expected = np.zeros((m, n), int)
    for column, j in product(range(n), range(k // 2)):
        byte = 128 + (j // 32 * 48 + column) * 8 + j % 32 // 4
        kept = int(memory.view(idx)[byte]) & ~(3 << j % 4 * 2)
        memory.view(idx)[byte] = kept | int(indices[column, j]) << j % 4 * 2
        expected[:, column] += a[:, j // 2 * 4 + j % 2 + indices[column, j]] * pairs[column, j]
    assert memory.view(idx)[128] == 0b01_00_10_01

    load = "load_data_with_sparse", weights, staged, idx, asc.LoadData2DParams(1, 6)
    multiply = "mmad_with_sparse", dst, fm, weights, asc.MmadParams(m, n, k, is_bias=True)
    after = run(a2, load, multiply, memory=memory)
    np.testing.assert_array_equal(result(after, dst, m, n), expected)
    store = "fixpipe", At("GM", asc.int32), dst, asc.FixpipeParamsV220(n, m, 32, n)
    assert finding(a2, multiply, store).kind == "uninitialised"


def ragged(m, n, k, stored_m, stored_n):
    """A product of 10 by 10 by 10 loaded elements, in buffers that start uninitialised."""
    gm, a1, b1 = At("GM", H), At("L1", H), At("L1", H, 512)
    square = asc.Nd2NzParams(1, 10, 10, 0, 10, 16, 1, 0)
    return [
        ("data_copy", a1, gm, square),
        ("data_copy", b1, gm, square),
        ("load_data", A, a1, asc.LoadData2DParams()),
        ("load_data", B, b1, asc.LoadData2DParams(if_transpose=True)),
        ("mmad", C, A, B, asc.MmadParams(m, n, k)),
        ("fixpipe", At("GM", F, 4096), C, asc.FixpipeParamsV220(stored_n, stored_m, 16, 16)),
    ]


def test_padding_that_does_not_reach_gm_is_silent(a2):
    memory = noise()
    memory.view(At("GM", H))[:100] = 1
    after = run(a2, *ragged(16, 16, 10, 10, 10), memory=memory, filled=())
    assert (after.view(At("GM", F, 4096))[:160].reshape(10, 16)[:, :10] == 10).all()


@pytest.mark.parametrize("sizes", [(10, 10, 11, 10, 10), (16, 10, 10, 11, 10)])
def test_padding_that_reaches_gm_is_reported(a2, sizes):
    assert finding(a2, *ragged(*sizes), filled=()).kind == "uninitialised"


def test_a_sum_needs_a_start(a2):
    add = "mmad", C, A, B, asc.MmadParams(16, 16, 16, cmatrix_init_val=False)
    store = "fixpipe", At("GM", F), C, asc.FixpipeParamsV220(16, 16, 16, 16)
    assert finding(a2, add, store, filled=("L0A", "L0B")).kind == "uninitialised"


def test_only_small_sums_need_a_barrier(a2):
    def twice(m, n, *between):
        step = "mmad", C, A, B, asc.MmadParams(m, n, 16, cmatrix_init_val=False)
        return step, *between, step

    run(a2, *twice(32, 80), fenced=False)
    run(a2, *twice(48, 48, ("pipe_barrier", asc.PipeID.PIPE_M)), fenced=False)
    for m, n in (48, 48), (31, 80):
        assert finding(a2, *twice(m, n), fenced=False).kind == "pipe-race"


@pytest.mark.parametrize(
    ("operands", "p", "kind", "words"),
    [
        ((At("L0C", H), A, B), {}, "parameter", "float16 by float16 into float16"),
        ((C, A, At("L0B", F)), {}, "parameter", "float16 by float32"),
        ((C, B, A), {}, "parameter", "fm must be in L0A"),
        ((C, A, B, At("BT", H)), {}, "parameter", "the bias is float16"),
        ((At("L0C", F, 512), A, B), {}, "misaligned", "1024"),
        ((C, A, B), {"k": 4096}, "parameter", "k is 4096"),
        ((C, A, B), {"m": 256, "n": 256}, "out-of-bounds", "262144 bytes of L0C"),
        ((C, A, B), {"unit_flag": 1}, "parameter", "unit_flag"),
        ((C, A, B), {"disable_gemv": True}, "parameter", "GEMV"),
    ],
)
def test_refusals(a2, operands, p, kind, words):
    found = finding(a2, ("mmad", *operands, asc.MmadParams(**{"m": 16, "n": 16, "k": 16} | p)))
    assert found.kind == kind
    assert words in found.message
