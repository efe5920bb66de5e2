"""Out of L0C, against plain loops that follow the documentation."""

import struct
from itertools import product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from tests.isa.cube.rig import At, assert_same, finding, noise, run

Q, F, I32 = asc.QuantModes, asc.float32, asc.int32
CONVERSIONS = [
    (Q.NoQuant, F, F),
    (Q.NoQuant, I32, I32),
    (Q.F322F16, F, asc.half),
    (Q.F322BF16, F, asc.bfloat16),
    (Q.DEQF16, I32, asc.half),
    (Q.VDEQF16, I32, asc.half),
    (Q.QF322B8_PRE, F, asc.int8),
    (Q.VQF322B8_PRE, F, asc.uint8),
    (Q.REQ8, I32, asc.uint8),
    (Q.VREQ8, I32, asc.int8),
]
ON_950 = [(Q.QS322BF16_PRE, I32, asc.bfloat16), (Q.VQF322F32_PRE, F, F)]
SCALES = At("L1", asc.uint64, 32768)


def word(scale, offset=0, signed=False, shift=0):
    bits = int.from_bytes(struct.pack("<f", scale), "little")
    return bits | (shift and shift + 15) << 32 | (offset & 511) << 37 | signed << 46


def converted(value, mode, dtype, relu, scale_word, arch):
    value = max(value, 0) if relu else value
    if mode < Q.DEQF16:
        return dtype.encode(value)
    if isinstance(value, int) and arch == 2201 and scale_word >> 36 & 1:
        value = min(max(value >> (scale_word >> 32 & 15) + 1, -32768), 32767)
    (scale,) = struct.unpack("<f", struct.pack("<I", scale_word & 0xFFFFE000))
    value = F.convert(F.convert(value) * scale)
    if dtype.is_float():
        return dtype.encode(value)
    offset = (scale_word >> 37 & 255) - (scale_word >> 37 & 256)
    value = round(min(max(value, -256), 255)) + offset
    return min(max(value, -128), 127) if scale_word >> 46 & 1 else min(max(value, 0), 255)


def prepared(source, target):
    """Memory with results in L0C and scale words in L1."""
    memory, rng = noise(), np.random.default_rng(3)
    memory.view(At("L0C", source))[:] = rng.normal(0, 150, 16384)
    memory.view(SCALES)[:320] = [
        word(rng.uniform(0.1, 2), int(rng.integers(-60, 60)), target is asc.int8, i % 3)
        for i in range(320)
    ]
    return memory


def expect(memory, dst, src, p, arch, place, matrices=((0, 0),), row_pitch=1):
    """`place(row, column)` is an element's index in its matrix; `matrices` are pairs of starts."""
    expected, mode = memory.copy(), p.quant_pre
    out, values, words = expected.view(dst), memory.view(src).tolist(), memory.view(SCALES).tolist()
    for (origin, to), r, c in product(matrices, range(p.m_size), range(p.n_size)):
        value = values[origin + (c // 16 * p.src_stride + r * row_pitch) * 16 + c % 16]
        scale_word = words[c] if mode.name[0] == "V" else p.deq_scalar
        out[to + place(r, c)] = converted(value, mode, dst.dtype, p.relu_en, scale_word, arch)
    return expected


def fixpipe(dst, src, p, config):
    return "fixpipe", dst, src, *[SCALES] * (p.quant_pre.name[0] == "V"), p, config


def as_data_copy(dst, src, p, row_major):
    """The same transfer on the 910B, through registers."""
    table = At("FB", asc.uint64, 256)
    copy = asc.DataCopyCO12DstParams(
        p.n_size, p.m_size, p.dst_stride, p.src_stride, p.quant_pre, int(p.relu_en)
    )
    copy.channel_split, copy.nz2nd_en = p.is_channel_split, row_major
    return [
        ("data_copy", table, SCALES, 64),
        ("set_fix_pipe_config", table),
        ("set_fix_pipe_pre_quant_flag", p.deq_scalar),
        ("set_fixpipe_nz2nd_flag", p.nd_num, p.src_nd_stride, p.dst_nd_stride),
        ("data_copy", dst, src, copy),
    ]


def check(device, calls, memory, expected):
    after = run(device, *calls, memory=memory)
    assert_same(after, expected | {"FB": after["FB"]})


sizes = st.tuples(st.integers(0, 24), st.integers(0, 50), st.integers(0, 3))


@pytest.mark.parametrize(("mode", "source", "target"), CONVERSIONS)
@pytest.mark.parametrize(("n", "relu"), [(32, False), (21, True)])
def test_row_major(a2, mode, source, target, n, relu):
    memory, dst, src = prepared(source, target), At("GM", target, 12), At("L0C", source, 1024)
    scale = word(0.7, -3, target is asc.int8, 2)
    p = asc.FixpipeParamsV220(n, 19, 48, 37, mode, scale, 2, 7, 800, relu)
    expected = expect(memory, dst, src, p, 2201, lambda r, c: r * 37 + c, [(0, 0), (7 * 256, 800)])
    check(a2, [fixpipe(dst, src, p, asc.CFG_ROW_MAJOR)], memory, expected)
    check(a2, as_data_copy(dst, src, p, True), memory, expected)
    scales_in_fb = as_data_copy(dst, src, p, True)[:2]
    check(a2, [*scales_in_fb, ("fixpipe", dst, src, p)], memory, expected)


def test_the_950_counts_the_older_records_matrix_pitch_in_rows(a5):
    memory, dst, src = prepared(F, F), At("GM", F), At("L0C", F)
    p = asc.FixpipeParamsV220(16, 3, 16, 16, nd_num=2, src_nd_stride=20, dst_nd_stride=64)
    expected = expect(memory, dst, src, p, 3510, lambda r, c: r * 16 + c, [(0, 0), (20 * 16, 64)])
    check(a5, [fixpipe(dst, src, p, asc.CFG_ROW_MAJOR)], memory, expected)


@given(st.sampled_from(CONVERSIONS), sizes, st.booleans(), st.booleans())
@example(CONVERSIONS[2], (24, 48, 16), False, False)
@example(CONVERSIONS[9], (32, 48, 0), True, False)
@example(CONVERSIONS[8], (5, 16, 0), False, False)
@example(CONVERSIONS[0], (20, 24, 0), False, True)
def test_nz(a2, conversion, size, to_l1, split):
    (mode, source, target), (m, n, spare) = conversion, size
    split &= target is F
    width = 8 if split else 32 if target.size == 1 else 16
    n -= n % min(width, 16)
    pitch = (m + spare + 1) * width

    def place(r, c):
        first = c - c % width
        return c // width * pitch + r * min(width, n - first) + c - first

    memory, src = prepared(source, target), At("L0C", source)
    dst = At("L1" if to_l1 and target.size < 4 else "GM", target, 64)
    p = asc.FixpipeParamsV220(n, m, 64, pitch * target.size // 32, mode, is_channel_split=split)
    p.deq_scalar = word(1.3, 5, target is asc.int8)
    expected = expect(memory, dst, src, p, 2201, place)
    check(a2, [fixpipe(dst, src, p, asc.FixpipeConfig.cfg_nz())], memory, expected)
    check(a2, as_data_copy(dst, src, p, False), memory, expected)


def test_data_copy_counts_an_nz_stride_in_blocks_on_the_950_too(a5):
    memory, src, dst = prepared(F, F), At("L0C", F), At("GM", F, 64)
    p = asc.FixpipeParamsV220(32, 16, 64, 40)
    expected = expect(memory, dst, src, p, 3510, lambda r, c: c // 16 * 320 + r * 16 + c % 16)
    check(a5, as_data_copy(dst, src, p, False)[-1:], memory, expected)


@given(st.sampled_from(CONVERSIONS + ON_950), sizes, st.sampled_from(asc.CO2Layout))
@example(ON_950[0], (20, 32, 1), asc.CO2Layout.COLUMN_MAJOR)
@example(ON_950[1], (20, 33, 0), asc.CO2Layout.ROW_MAJOR)
@example(CONVERSIONS[0], (24, 48, 0), asc.CO2Layout.NZ)
def test_the_950_counts_elements(a5, conversion, size, layout):
    (mode, source, target), (m, n, spare) = conversion, size
    memory, dst, src = prepared(source, target), At("GM", target), At("L0C", source)
    p = asc.FixpipeParamsArch3510(n, m, 80, 80, mode, word(0.7, 9, target is asc.int8, 3))
    matrices, row_pitch = [(0, 0), (320 * 16, 4100)], 1
    if layout == asc.CO2Layout.NZ:
        width = max(16, 32 // target.size)
        p.n_size, p.dst_stride, matrices = n - n % width, 40 * width, [(0, 0)]
        steps = width, lambda c: c // width * p.dst_stride + c % width
    elif layout == asc.CO2Layout.ROW_MAJOR:
        p.params, steps = asc.Nz2NdParams(2, 320, 4100), (80, lambda c: c)
    else:
        row_pitch = 1 + spare % 2
        p.params, steps = asc.Nz2DnParams(2, 320, 4100, row_pitch), (1, lambda c: 80 * c)
    expected = expect(
        memory, dst, src, p, 3510, lambda r, c: r * steps[0] + steps[1](c), matrices, row_pitch
    )
    check(a5, [fixpipe(dst, src, p, asc.FixpipeConfig(layout))], memory, expected)


def test_a_scale_has_ten_mantissa_bits_and_bytes_saturate(a2):
    memory, src, dst = noise(), At("L0C", F), At("GM", asc.int8)
    memory.view(src)[:6] = 0.5, 1.5, 2.5, 126.5, 300, -300
    p = asc.FixpipeParamsV220(6, 1, 16, 6, Q.QF322B8_PRE, word(1 + 2**-11, 0, True))
    after = run(a2, ("fixpipe", dst, src, p), memory=memory)
    assert after.view(dst)[:6].tolist() == [0, 2, 2, 126, 127, -128]


def test_int16_results_are_shifted_and_saturate(a2):
    memory, src, dst = noise(), At("L0C", I32), At("GM", asc.int16)
    memory.view(src)[:4] = 17, -17, 1 << 20, -(1 << 20)
    settings = ("set_quant_pre_0", 2 << 32), ("set_fixpipe_nz2nd_flag", 1, 0, 0)
    fields = int.from_bytes(
        struct.pack("10Q", 0, 4, 1, 4, 16, 0, Q.SHIFTS322S16, 0, 0, 1), "little"
    )
    after = run(a2, *settings, ("copy_matrix_cc_to_gm_0", dst, src, fields), memory=memory)
    assert after.view(dst)[:4].tolist() == [2, -3, 32767, -32768]
    p = asc.FixpipeParamsV220(4, 1, 16, 4, Q.SHIFTS322S16)
    for call in ("fixpipe", dst, src, p), as_data_copy(dst, src, p, True)[-1]:
        assert "stores nothing" in finding(a2, *settings, call).message


def test_atomic_results_add_up(a2):
    memory, src, dst = noise(), At("L0C", F), At("GM", asc.half)
    memory.view(src)[:256], memory.view(dst)[:300] = np.arange(256), 1
    store = "fixpipe", dst, src, asc.FixpipeParamsV220(10, 16, 16, 16, Q.F322F16)
    calls = ("set_atomic_add", asc.half), store, store, ("set_atomic_none",)
    expected = [1 + 2 * i * (i < 256 and i % 16 < 10) for i in range(300)]
    assert run(a2, *calls, memory=memory).view(dst)[:300].tolist() == expected


def test_scales_need_to_be_written_and_waited_for(a2):
    p = asc.FixpipeParamsV220(16, 16, 16, 16, Q.VDEQF16)
    store = fixpipe(At("GM", asc.half), At("L0C", I32), p, asc.CFG_ROW_MAJOR)
    assert finding(a2, store, filled=("L0C",)).kind == "uninitialised"
    load = "data_copy", SCALES, At("GM", asc.uint64, 4096), 16
    assert finding(a2, load, store, fenced=False).kind == "pipe-race"


def test_scales_pass_through_fb_in_parts(a2):
    memory, dst, src = prepared(I32, asc.half), At("GM", asc.half), At("L0C", I32)
    p = asc.FixpipeParamsV220(300, 2, 16, 310, Q.VDEQF16)
    store = fixpipe(dst, src, p, asc.CFG_ROW_MAJOR)
    expected = expect(memory, dst, src, p, 2201, lambda r, c: r * 310 + c)
    table, words = expected.view(At("FB", asc.uint64)), memory.view(SCALES)
    table[:128], table[:48] = words[128:256], words[256:304]
    assert_same(run(a2, store, memory=memory, fenced=False), expected)


def test_later_parts_of_nz_bytes_land_at_twice_their_distance(a2):
    memory, dst, src = prepared(I32, asc.int8), At("GM", asc.int8), At("L0C", I32)
    p = asc.FixpipeParamsV220(288, 1, 16, 1, Q.VREQ8)
    expected = expect(memory, dst, src, p, 2201, lambda r, c: c + c // 128 * 128)
    with pytest.warns(mcore.KernelWarning, match="from column 128 on at twice their distance"):
        check(a2, [fixpipe(dst, src, p, asc.CFG_NZ)], memory, expected)


def test_scales_are_staged_before_the_librarys_barrier(a2):
    p, table = asc.FixpipeParamsV220(16, 16, 16, 16, Q.VDEQF16), At("FB", asc.uint64)
    store = fixpipe(At("GM", asc.half), At("L0C", I32), p, asc.CFG_ROW_MAJOR)
    own_copy = "data_copy", table, SCALES._replace(address=0), 16
    assert finding(a2, own_copy, store, fenced=False).kind == "pipe-race"
    run(a2, store, own_copy, fenced=False)


def test_no_barrier_follows_any_part_of_a_result(a2):
    tensors = At("L1", asc.int8), At("L0C", I32)
    staged = fixpipe(*tensors, asc.FixpipeParamsV220(48, 16, 16, 16, Q.VREQ8), asc.CFG_NZ)
    first_fractal = fixpipe(*tensors, asc.FixpipeParamsV220(32, 16, 16, 16, Q.REQ8), asc.CFG_NZ)
    assert finding(a2, staged, first_fractal, fenced=False).kind == "pipe-race"


def test_an_empty_fixpipe_still_sets_its_registers(a2):
    memory, dst, src = prepared(F, F), At("GM", F), At("L0C", F)
    empty = asc.FixpipeParamsV220(0, 0, 16, 16, nd_num=2, src_nd_stride=1, dst_nd_stride=64)
    p = asc.FixpipeParamsV220(16, 1, 16, 16)
    expected = expect(memory, dst, src, p, 2201, lambda r, c: c, [(0, 0), (256, 64)])
    check(a2, [("fixpipe", dst, src, empty), as_data_copy(dst, src, p, True)[-1]], memory, expected)


@pytest.mark.parametrize(
    ("chip", "dst", "changes", "config", "kind", "words"),
    [
        ("a2", At("GM", asc.half), {}, asc.CFG_ROW_MAJOR, "parameter", "NoQuant"),
        ("a2", At("GM", F), {"n_size": 20}, asc.CFG_NZ, "parameter", "multiple of 16"),
        ("a2", At("GM", F), {"dst_stride": 0}, asc.CFG_NZ, "parameter", "dst_stride"),
        ("a2", At("GM", F), {"dst_stride": 15}, asc.CFG_ROW_MAJOR, "parameter", "overlaps itself"),
        ("a2", At("GM", F), {"is_channel_split": True}, asc.CFG_ROW_MAJOR, "parameter", "split"),
        ("a2", At("GM", F), {"quant_pre": Q.QF322F32_PRE}, asc.CFG_NZ, "parameter", "has no"),
        ("a2", At("GM", F), {"quant_pre": Q.VREQ8}, asc.CFG_NZ, "parameter", "cbuf_workspace"),
        ("a2", At("GM", F), {}, asc.CFG_COLUMN_MAJOR, "parameter", "column-major"),
        ("a2", At("GM", F, 65000), {}, asc.CFG_ROW_MAJOR, "out-of-bounds", "past the end"),
        ("a2", At("L1", F), {}, asc.CFG_NZ, "parameter", "L0C to L1"),
        ("a2", At("UB", F), {}, asc.CFG_NZ, "parameter", "L0C to UB"),
        ("a5", At("UB", F), {}, asc.CFG_NZ, "parameter", "needs a vector core"),
    ],
)
def test_refusals(request, chip, dst, changes, config, kind, words):
    sizes = {"n_size": 16, "m_size": 16, "src_stride": 16, "dst_stride": 32}
    call = "fixpipe", dst, At("L0C", F), asc.FixpipeParamsV220(**sizes | changes), config
    found = finding(request.getfixturevalue(chip), call)
    assert found.kind == kind
    assert words in found.message
