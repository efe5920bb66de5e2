"""The unfolding `load_data`, against a plain loop over elements written from the manual."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import mcore.asc as asc
from mcore.asc import TPosition
from mcore.core.core import running
from mcore.dispatch.plan_cache import peek
from tests.kit import findings, gm, kinds, sync

L0_BYTES = 64 * 1024
UNTOUCHED = -1
"""What an integer that no instruction wrote holds."""
INTEGERS = {1: np.int8, 2: np.int16, 4: np.int32}


@dataclass
class Call:
    """Calls a function of the language with a name, in the kernel."""

    name: str
    args: tuple


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def unfold(image, out, side: asc.ConstExpr, setup, load, at: asc.ConstExpr[int] = 0):
    """Put the image at the start of L1, run the calls, load from `at`, and copy out all of L0."""
    l1 = asc.LocalTensor(image.dtype, TPosition.A1)
    l0 = asc.LocalTensor(image.dtype, TPosition[side])
    asc.data_copy(l1, gm(image), (image.argument.end - image.address) // image.dtype.size)
    sync("MTE2_MTE1")
    for call in setup:
        getattr(asc, call.name)(*call.args)
    getattr(asc, load.name)(l0, l1[at], *load.args)
    region = l0.region([L0_BYTES // image.dtype.size])
    region.view(running.core.gm, out.address)[...] = peek(region)


def run(device, image, params, *config, side="A2", setup=(), name="load_data", at=0):
    """The bytes of L0 after the load, as elements, and the findings."""
    if device.chip.arch == 3510 and not any("repeat" in call.name for call in setup):
        setup = [Call("set_load_data_repeat", (asc.LoadDataRepeatParam(),)), *setup]
    out = device.empty(L0_BYTES // image.itemsize, image.dtype)
    flat = np.pad(image.ravel(), (0, -image.size % (32 // image.itemsize)))
    load = Call(name, (params, *config))
    return out, findings(device, unfold, 1, flat, out, side, setup, load, at)


def patch_matrix(pixels, p):
    """`pixels` is [H, W, channels]."""
    height, width, channels = pixels.shape
    c0, (left, right, top, bottom) = 32 // pixels.itemsize, p.pad_list
    taps_h, taps_w = p.filter_h + 256 * p.filter_size_h, p.filter_w + 256 * p.filter_size_w
    out_h = (height + top + bottom - (taps_h - 1) * p.dilation_filter_h - 1) // p.stride_h + 1
    out_w = (width + left + right - (taps_w - 1) * p.dilation_filter_w - 1) // p.stride_w + 1
    rows = []
    for ho, wo in product(range(out_h), range(out_w)):
        row = []
        for first, kh, kw in product(range(0, channels, c0), range(taps_h), range(taps_w)):
            h = ho * p.stride_h + kh * p.dilation_filter_h - top
            w = wo * p.stride_w + kw * p.dilation_filter_w - left
            inside = 0 <= h < height and 0 <= w < width
            for c in range(first, min(first + c0, channels)):
                row.append(pixels[h, w, c] if inside else p.pad_value)
        rows.append(row)
    return np.array(rows, pixels.dtype)


def in_l1(pixels):
    """NC1HWC0, with a last slice of fewer channels packed."""
    c0 = 32 // pixels.itemsize
    return np.concatenate([pixels[..., c : c + c0].ravel() for c in range(0, pixels.shape[2], c0)])


def read_back(l0, rows, columns, zz, pitch=None):
    """A matrix from its fractals: ZZ, or else NZ with `pitch` fractals between blocks."""
    c0 = 32 // l0.itemsize
    matrix = np.empty((rows, columns), l0.dtype)
    for r, c in product(range(rows), range(columns)):
        if zz:
            fractal = r // 16 * -(-columns // c0) + c // c0
        else:
            fractal = c // c0 * (pitch or -(-rows // 16)) + r // 16
        matrix[r, c] = l0[fractal * 16 * c0 + r % 16 * c0 + c % c0]
    return matrix


def random_pixels(height, width, channels, size=2):
    return np.random.default_rng(0).integers(0, 100, (height, width, channels), INTEGERS[size])


@st.composite
def loads(draw, arch, plain):
    """A `plain` load has a 1x1 filter and no pads, as the loads of a matrix product do."""
    size = draw(st.sampled_from([2, 2, 4, 1]))
    c0, small = 32 // size, st.integers(1, 1 if plain else 3)
    side = st.integers(6 if plain else 1, 8)
    channels = draw(st.integers(0, 2)) * c0 + draw(st.sampled_from([0, 0, 4, c0 // 2])) or c0
    pixels = random_pixels(draw(side), draw(side), channels, size)
    p = asc.LoadData3DParamsV2(
        [draw(st.integers(0, 0 if plain else 3)) for _ in range(4)],
        *pixels.shape,
        pad_value=draw(st.sampled_from([0, 0, -7])),
    )
    for name in ("stride", "filter", "dilation_filter"):
        setattr(p, f"{name}_h", draw(small))
        setattr(p, f"{name}_w", draw(small))
    matrix = patch_matrix(pixels, p)
    assume(matrix.size)

    def window(length, grain, start_grain):
        start = draw(st.integers(0, (length - 1) // start_grain)) * start_grain
        return start, min(draw(st.integers(1, 4)) * grain, length - start)

    p.m_start_pt, p.m_extension = window(matrix.shape[0], 7 if arch == 3510 else 16, 1)
    p.k_start_pt, p.k_extension = window(matrix.shape[1], c0, c0)
    transposes = size > 1 or arch == 3510
    side = draw(st.sampled_from(["A2", "B2"])) if transposes else "A2"
    p.en_transpose = transposes and (draw(st.booleans()) or (side == "B2" and arch == 3510))
    return pixels, p, side, matrix[p.m_start_pt :, p.k_start_pt :][: p.m_extension, : p.k_extension]


@pytest.mark.parametrize("chip", ["a2", "a5"])
@pytest.mark.parametrize("plain", [False, True])
@settings(max_examples=60)
@given(data=st.data())
def test_any_window_matches_the_plain_loop(request, chip, plain, data):
    device = request.getfixturevalue(chip)
    pixels, p, side, window = data.draw(loads(device.chip.arch, plain))
    l0, found = run(device, in_l1(pixels), p, side=side)
    assert not found
    zz, (rows, columns) = side == "A2" and chip == "a2", window.shape
    if p.en_transpose or side == "B2":
        # The window is filled up to 16 rows before it is turned.
        got = read_back(l0, columns, rows + -rows % 16, zz)[:, :rows].T
    else:
        got = read_back(l0, rows, columns, zz)
    np.testing.assert_array_equal(got, window)
    c0 = 32 // pixels.itemsize
    most = (rows + -rows % max(16, c0)) * (columns + -columns % max(16, c0))
    assert (l0[most:] == UNTOUCHED).all()


def params_for(pixels, rows, columns, **fields):
    return asc.LoadData3DParamsV2((0, 0, 0, 0), *pixels.shape, columns, rows, **fields)


def test_the_manuals_four_channel_example_has_rows_of_36(a2):
    """Each row holds the four channels of pixel 00, then of 01, and so on through the filter."""
    pixels = np.arange(4 * 4 * 4, dtype=np.int16).reshape(4, 4, 4)
    l0, found = run(a2, pixels, params_for(pixels, 4, 36, filter_h=3, filter_w=3))
    matrix = read_back(l0, 4, 48, zz=True)
    assert not found
    assert matrix[0, :36].tolist() == [*range(12), *range(16, 28), *range(32, 44)]
    assert matrix[1, :36].tolist() == [*range(4, 16), *range(20, 32), *range(36, 48)]
    assert not matrix[:, 36:].any()


def test_a_filter_can_be_wider_than_255(a2):
    pixels = random_pixels(1, 270, 16)
    p = params_for(pixels, 11, 64, k_start_pt=256 * 16, filter_w=4, filter_size_w=True)
    l0, _ = run(a2, pixels, p)
    assert (read_back(l0, 11, 64, zz=True) == patch_matrix(pixels, p)[:, 256 * 16 :]).all()


def test_turning_half_a_fractal_of_floats_leaves_the_other_half(a2):
    pixels = random_pixels(1, 16, 24, size=4)
    for side in ("A2", "B2"):
        l0, _ = run(a2, in_l1(pixels), params_for(pixels, 16, 24, en_transpose=True), side=side)
        matrix = read_back(l0, 32, 16, zz=side == "A2")
        assert (matrix[:24] == pixels[0].T).all() and (matrix[24:] == UNTOUCHED).all()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("along_k", [0, 1])
def test_repeats_are_written_as_one_matrix(a2, a5, along_k, transposed):
    """The manual's figures: three repeats, two fractals apart, of 32-bit elements."""
    pixels = random_pixels(8, 10, 40, size=4)
    p = params_for(pixels, 16, 8, en_transpose=transposed)
    matrix = patch_matrix(pixels, p)
    if along_k:
        expected = np.hstack([matrix[:16, k : k + 8] for k in (0, 16, 32)])
    else:
        expected = np.vstack([matrix[m : m + 16, :8] for m in (0, 32, 64)])
    expected = expected.T if transposed else expected
    repeat = Call("set_load_data_repeat", (asc.LoadDataRepeatParam(2, 3, along_k),))
    l0, found = run(a2, in_l1(pixels), p, setup=[repeat])
    assert not found and (read_back(l0, *expected.shape, zz=True) == expected).all()
    strided = asc.LoadDataRepeatParamWithStride(2, 3, along_k, dst_stride=5)
    setup = [Call("set_load_data_repeat_with_stride", (strided,))]
    l0, found = run(a5, in_l1(pixels), p, setup=setup, name="load_data_with_stride")
    assert not found and (read_back(l0, *expected.shape, zz=False, pitch=5) == expected).all()


@pytest.mark.parametrize("form", ["v2", "right", "pro"])
def test_registers_override_the_parameters(a2, form):
    pixels = random_pixels(5, 6, 32)
    p = params_for(pixels, 16, 48, k_start_pt=16, m_start_pt=3, pad_value=9, filter_h=2, filter_w=3)
    p.pad_list, p.stride_h, p.dilation_filter_w = (1, 2, 3, 0), 2, 2
    expected = patch_matrix(pixels, p)[3:19, 16:64]
    setup = [
        Call("set_fmatrix", (5, 6, p.pad_list, asc.FmatrixMode(form == "right"))),
        Call("set_load_data_padding_value", (9,)),
    ]
    p.l1_h, p.pad_list, p.pad_value, p.f_matrix_ctrl = 1, (0, 0, 0, 0), 0, form == "right"
    args = p, asc.IsResetLoad3dConfig(False, False)
    if form == "pro":
        extents, filter = 3 << 48 | 16 << 32 | 16 << 16 | 48, 0x01_02_02_03_02_01
        args = (asc.LoadData3DParamsV2Pro(32, ext_config=extents, filter_config=filter),)
    l0, found = run(a2, in_l1(pixels), *args, setup=setup)
    assert not found and (read_back(l0, 16, 48, zz=True) == expected).all()


@pytest.mark.parametrize("value", [-2.5, np.float16(-2.5), 0xC100])
def test_a_padding_value_is_a_number_or_bits(a2, value):
    p = asc.LoadData3DParamsV2((15, 0, 0, 0), 1, 1, 16, 16, 16)
    setup = [Call("set_load_data_padding_value", (value,))]
    l0, _ = run(a2, np.ones(16, np.float16), p, asc.IsResetLoad3dConfig(True, False), setup=setup)
    assert l0[:256].tolist() == [-2.5] * 240 + [1] * 16


def test_reads_wrap_round_at_the_boundary(a2):
    image = np.arange(1024, dtype=np.int16)
    setup = [Call("set_load_data_boundary", (1024,))]
    l0, found = run(
        a2, image, asc.LoadData3DParamsV2((0,) * 4, 1, 16, 16, 16, 16), setup=setup, at=384
    )
    assert not found and l0[:256].tolist() == [*range(384, 512), *range(128)]


@pytest.mark.parametrize(
    "field", ["l1_h", "l1_w", "channel_size", "k_extension", "m_extension", "filter_w"]
)
def test_a_zero_loads_nothing(a2, field):
    pixels = random_pixels(4, 4, 16)
    p = params_for(pixels, 16, 16)
    setattr(p, field, 0)
    l0, found = run(a2, pixels, p)
    assert not found and (l0 == UNTOUCHED).all()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"stride_h": 64}, "stride_h is 64"),
        ({"dilation_filter_w": 0}, "dilation_filter_w is 0"),
        ({"l1_w": 40000}, "l1_w is 40000"),
        ({"channel_size": 18}, "channel_size is 18"),
        ({"k_start_pt": 8}, "k_start_pt is 8"),
        ({"k_start_pt": 32}, "the patch matrix is 64 by 32"),
        ({"m_start_pt": 64}, "the patch matrix is 64 by 32"),
        ({"k_extension": 8}, "k_extension is 8"),
        ({"m_extension": 17}, "m_extension is 17"),
        ({"filter_h": 9}, "larger than the padded feature map"),
        ({"pad_list": (1, 1)}, "left, right, top and bottom"),
        ({"f_matrix_ctrl": True}, "unset register"),
        ({"en_small_k": True}, "en_small_k"),
    ],
)
def test_a_parameter_that_the_chip_refuses_is_named(a2, fields, words):
    pixels = random_pixels(8, 8, 32)
    p = params_for(pixels, 16, 16)
    vars(p).update(fields)
    (finding,) = run(a2, pixels, p)[1]
    assert finding.kind == "parameter" and words in finding.message


def test_what_a_chip_lacks_is_refused(a2, a5):
    pixels = random_pixels(1, 32, 32, size=1)
    p, boundary = params_for(pixels, 32, 32), Call("set_load_data_boundary", (0,))
    pitchless = Call("set_load_data_repeat_with_stride", (asc.LoadDataRepeatParamWithStride(),))
    wide = random_pixels(1, 16, 32)
    for found in (
        run(a2, pixels, asc.LoadData3DParamsV1())[1],
        run(a5, pixels, asc.LoadData3DParamsV1())[1],
        run(a2, pixels, p, side="B2")[1],
        run(a2, pixels, p, name="load_data_with_stride")[1],
        run(a5, pixels, p, setup=[boundary])[1],
        run(a5, wide, params_for(wide, 16, 32), setup=[pitchless], name="load_data_with_stride")[1],
        findings(
            a5, unfold, 1, pixels, a5.empty(L0_BYTES, "i1"), "A2", [], Call("load_data", (p,))
        ),
    ):
        assert kinds(found) == [("parameter", "error")]


def test_addresses_are_checked(a2):
    pixels = random_pixels(1, 16, 16)
    assert kinds(run(a2, pixels, params_for(pixels, 16, 16), at=4)[1]) == [("misaligned", "error")]
    past_l1 = run(a2, pixels, params_for(pixels, 16, 16), at=(512 * 1024 - 256) // 2)[1]
    too_large = run(a2, pixels, params_for(pixels, 65520, 65520))[1]
    assert kinds(past_l1) == kinds(too_large) == [("out-of-bounds", "error")]


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def every_other_pixel(
    x, y, hole: asc.ConstExpr[int], late: asc.ConstExpr, rows: asc.ConstExpr, pad
):
    """Multiply the even pixels of a row of 32. One pixel is fetched late, or else never."""
    l1, left, right = (asc.LocalTensor(asc.half, TPosition[side]) for side in ("A1", "A2", "B2"))
    sums = asc.LocalTensor(asc.float32, TPosition.CO1)
    for pixel in asc.static_range(32):
        if pixel != hole:
            asc.data_copy(l1[pixel * 16], gm(x), 16)
    sync("MTE2_MTE1")
    if late:
        asc.data_copy(l1[hole * 16], gm(x), 16)
    window = asc.LoadData3DParamsV2((2, 0, 0, 0), 1, 32, 16, 16, rows, stride_w=2, pad_value=pad)
    asc.load_data(left, l1, window)
    asc.fill(right, asc.InitConstValueParams(1, 1, 0, 1.0))
    sync("MTE1_M")
    asc.mmad(sums, left, right, asc.MmadParams(rows, 16, 16))
    sync("M_FIX")
    asc.fixpipe(gm(y), sums, asc.FixpipeParamsV220(16, rows, rows, 16))


@pytest.mark.parametrize("pad", [0.0, 1.0])
@pytest.mark.parametrize(
    ("hole", "late", "rows", "expected"),
    [
        (7, True, 16, []),
        (7, False, 16, []),
        (30, True, 16, []),
        (8, True, 16, ["pipe-race"]),
        (8, False, 16, ["uninitialised"]),
        (7, False, 32, []),
        (7, False, 48, ["uninitialised"]),
    ],
)
def test_only_the_pixels_in_the_window_count_as_read(a2, hole, late, rows, expected, pad):
    x, y = np.ones(16, np.float16), np.zeros((rows, 16), np.float32)
    found = findings(a2, every_other_pixel, 1, x, y, hole, late, rows, pad)
    assert [finding.kind for finding in found] == expected
