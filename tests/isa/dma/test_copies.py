"""Every copy between GM and UB against a plain loop written from the manual or the library."""

import itertools
import random
from math import prod

import numpy as np
import pytest

import mcore.asc as asc
from tests.kit import findings, gm, kinds, ub

BYTES = 1 << 14
SOURCE, BEFORE = (np.random.default_rng(seed).bytes(BYTES) for seed in (0, 1))
TYPES = [asc.int8, asc.float16, asc.float32, asc.int64]
Ext, PadExt = asc.DataCopyExtParams, asc.DataCopyPadExtParams
IN, OUT = asc.DataCopyMVType.OUT_TO_UB, asc.DataCopyMVType.UB_TO_OUT


@asc.jit
def kernel(source, target, dtype, stores, calls):
    """Make `calls` with a tensor that holds SOURCE and one that holds BEFORE, left in `target`."""
    local = ub(asc.uint8, BYTES)
    asc.data_copy(local, gm(source if stores else target), BYTES)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    pair = (gm(target), local) if stores else (local, gm(source))
    dst, src = (tensor.reinterpret_cast(dtype) for tensor in pair)
    for name, *args in calls:
        if name == "shapes":
            dst.set_shape_info(asc.ShapeInfo(args[0]))
            src.set_shape_info(asc.ShapeInfo(args[1]))
        else:
            CALLS[name](*((dst, src) if name in ("copy", "pad") else ()), *args)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    if not stores:
        asc.data_copy(gm(target), local, BYTES)


CALLS = {
    "copy": asc.data_copy,
    "pad": asc.data_copy_pad,
    "value": lambda value, dtype: asc.set_pad_value(asc.number(value, dtype)),
    "loop": asc.set_loop_mode_para,
    "once": asc.reset_loop_mode_para,
    "image": lambda *settings: asc.set_aipp_functions(asc.GlobalTensor(), *settings),
    "dci": asc.nd_dma_dci,
}


def run(device, dtype, *calls, stores=False):
    source, target = (np.frombuffer(data, np.uint8).copy() for data in (SOURCE, BEFORE))
    return findings(device, kernel, 1, source, target, dtype, stores, calls), target.tobytes()


def check(device, dtype, pieces, *calls, stores=False, expect=()):
    """`pieces` are the (address, bytes) that the calls should write, in a model of plain loops."""
    model = bytearray(BEFORE)
    for address, data in pieces:
        model[address : address + len(data)] = data
    found, result = run(device, dtype, *calls, stores=stores)
    assert kinds(found) == list(expect), (calls, found)
    assert result == model, calls


def source(address, length):
    return SOURCE[address : address + length]


def element(value, dtype):
    return np.array(value, dtype.storage).tobytes()


def whole_blocks(length):
    return -(-length // 32) * 32


def draws(count=12):
    """Seeded (randint, dtype) pairs."""
    return [(random.Random(seed).randint, TYPES[seed % 4]) for seed in range(count)]


@pytest.mark.parametrize("stores", [False, True])
def test_whole_blocks(a2, stores):
    for rand, dtype in draws():
        count, length, src_gap, dst_gap = rand(0, 9), rand(0, 5), rand(0, 3), rand(0, 3)
        pieces = [
            (32 * i * (length + dst_gap), source(32 * i * (length + src_gap), 32 * length))
            for i in range(count)
        ]
        params = asc.DataCopyParams(count, length, src_gap, dst_gap)
        check(a2, dtype, pieces, ("copy", params), stores=stores)


@pytest.mark.parametrize("stores", [False, True])
def test_enhanced_params_change_nothing_between_gm_and_ub(a2, stores):
    enhanced = asc.DataCopyEnhancedParams(
        asc.BlockMode.BLOCK_MODE_MATRIX, asc.DeqScale.DEQ8, 3, 0, True, asc.pad_t.PAD_MODE2, 7
    )
    call = "copy", asc.DataCopyParams(1, 2), enhanced
    check(a2, asc.int8, [(0, source(0, 64))], call, stores=stores)


def test_image_settings_leave_other_copies_alone(a2):
    settings = asc.AippParams(
        asc.int8,
        padding_params=asc.AippPaddingParams(1, 7),
        swap_params=asc.AippSwapParams(is_swap_rb=True),
        single_line_params=asc.AippSingleLineParams(True),
        dtc_params=asc.AippDataTypeConvParams(1, 2, 3),
        c_padding_params=asc.AippChannelPaddingParams(1, 7),
        csc_params=asc.AippColorSpaceConvParams(True),
    )
    calls = ("image", asc.AippInputFormat.RGB888_U8, settings), ("copy", 64)
    check(a2, asc.int8, [(0, source(0, 64))], *calls)


def test_a_count_is_rounded_down_with_a_warning(a2):
    check(a2, asc.float16, [(0, source(0, 64))], ("copy", 47), expect=[("parameter", "warning")])


def test_a_count_of_int4_is_one_of_bytes_and_a_count_of_float4_is_not(a2, a5):
    check(a2, asc.int4, [(0, source(0, 128))], ("copy", 128))
    check(a5, asc.float4_e2m1fn, [(0, source(0, 64))], ("copy", 128))


def padded_load(dtype, count, length, src_gap, dst_gap, left, right, value, repeats_first):
    pieces, address = [], 0
    for i in range(count):
        data = source(i * (length + src_gap), length)
        filler = data[: min(dtype.size, 4)] if repeats_first else element(value, dtype)
        row = filler * left + data + filler * right
        while len(row) % 32:
            row += filler
        pieces.append((address, row))
        address += len(row) + 32 * dst_gap
    return pieces


@pytest.mark.parametrize("form", ["ext", "short", "register"])
@pytest.mark.parametrize("chip", ["a2", "a5"])
def test_padded_loads(chip, form, request):
    for rand, dtype in draws(24):
        length = rand(1, 20) * dtype.size
        src_gap = rand(-length, 9) if (chip, form) == ("a5", "ext") else rand(0, 9)
        bursts = 300 if length < 8 else rand(1, 6), length, src_gap, rand(0, 1) * (length >= 8)
        pads = [rand(0, 1) * rand(0, 32 // dtype.size) * (length >= 8) for _ in "lr"]
        value = 0 if dtype.size == 8 else -3
        bits = int.from_bytes(element(value, dtype), "little")
        calls = {
            "ext": [("pad", Ext(*bursts), PadExt(dtype, True, *pads, value))],
            "short": [
                ("pad", asc.DataCopyParams(*bursts), asc.DataCopyPadParams(True, *pads, bits))
            ],
            "register": [
                ("value", value, dtype),
                ("pad", Ext(*bursts), PadExt(dtype, False, *pads)),
            ],
        }[form]
        repeats_first = not any(pads) and (chip == "a2" or form == "register")
        pieces = padded_load(dtype, *bursts, *pads, value, repeats_first)
        check(request.getfixturevalue(chip), dtype, pieces, *calls)


def test_a_64_bit_burst_repeats_its_first_word(a2):
    call = "pad", Ext(1, 8), PadExt(asc.int64, False, 0, 0)
    check(a2, asc.int64, [(0, source(0, 8) + source(0, 4) * 6)], call)


def test_padding_with_no_value_is_uninitialised(a2):
    pieces = [(4, source(0, 12)), (36, source(12, 12))]
    call = "pad", Ext(2, 12), PadExt(asc.float32, False, 1, 0)
    check(a2, asc.float32, pieces, call, expect=[("uninitialised", "warning")])


def test_the_pad_register_holds_bits_and_a_padding_value_replaces_them(a2):
    half, one = asc.float16, source(0, 2)
    unpadded = "pad", Ext(1, 2), PadExt(half, False, 0, 15)
    warning = [("scalar", "warning")]
    check(a2, half, [(0, one + bytes(30))], ("value", 1, asc.float32), unpadded, expect=warning)
    calls = ("value", 1, half), ("pad", Ext(1, 2), PadExt(half, True, 0, 15, 2)), unpadded
    check(a2, half, [(0, one + element(2, half) * 15)], *calls)


@pytest.mark.parametrize("record", [Ext, asc.DataCopyParams])
def test_padded_stores(a2, record):
    for rand, dtype in draws():
        count, length = rand(0, 9), rand(0, 20) * dtype.size
        src_gap, dst_gap = rand(0, 2), rand(0, 9)
        pieces = [
            (i * (length + dst_gap), source(i * (whole_blocks(length) + 32 * src_gap), length))
            for i in range(count)
        ]
        check(a2, dtype, pieces, ("pad", record(count, length, src_gap, dst_gap)), stores=True)


@pytest.mark.parametrize("stores", [False, True])
@pytest.mark.parametrize("mode", asc.PaddingMode)
def test_compact_mode_and_loop_mode(a5, mode, stores):
    for rand, dtype in draws(8):
        count, length, gm_gap = rand(1, 4), rand(1, 9) * dtype.size, rand(0, 5)
        ub_pitch = length if mode == asc.PaddingMode.Compact else whole_blocks(length)
        sizes, ub_steps, gm_steps = (rand(1, 3), rand(1, 3)), (512, 2048), (rand(400, 500), 1777)
        pieces = []
        for outer, inner in itertools.product(range(sizes[1]), range(sizes[0])):
            in_ub, in_gm = (inner * steps[0] + outer * steps[1] for steps in (ub_steps, gm_steps))
            if not stores:
                pieces.append((in_ub, bytes(whole_blocks(count * ub_pitch))))
            for i in range(count):
                ends = in_ub + i * ub_pitch, in_gm + i * (length + gm_gap)
                pieces.append((ends[stores], source(ends[not stores], length)))
        if stores:
            loops = asc.LoopModeParams(*sizes, *itertools.chain(*zip(ub_steps, gm_steps)))
            copy = "pad", Ext(count, length, 0, gm_gap), mode
        else:
            loops = asc.LoopModeParams(*sizes, *itertools.chain(*zip(gm_steps, ub_steps)))
            copy = "pad", Ext(count, length, gm_gap, 0), PadExt(dtype, True), mode
        way = OUT if stores else IN
        check(a5, dtype, pieces, ("loop", loops, way), copy, ("once", way), stores=stores)


def test_loop_mode_repeats_plain_copies_and_warns_if_left_on(a5):
    loops = "loop", asc.LoopModeParams(2, 1, 7, 64), IN
    pieces = [(0, source(0, 32)), (64, source(7, 32))]
    check(a5, asc.int8, pieces, loops, ("copy", 32), expect=[("state", "warning")])


@pytest.mark.parametrize("padding", ["none", "constant", "nearest", "config"])
def test_nddma(a5, padding):
    for seed, (rand, dtype) in enumerate(draws(30)):
        if dtype.size == 8 and padding != "none":
            continue
        rank = rand(1, 5)
        sizes = [rand(1, [400, 25, 6, 3, 2][rank - 1]) for _ in range(rank)]
        lefts, rights = ([rand(0, 1) * (padding != "none") for _ in sizes] for _ in "lr")
        info = asc.NdDmaLoopInfo([rand(0, 1) * rand(1, 4) for _ in sizes], [0] * rank, sizes)
        info.loop_lp_size, info.loop_rp_size = lefts, rights
        config = asc.NdDmaConfig(padding == "nearest")
        if padding == "config":
            config.loop_lp_size, config.loop_rp_size, lefts, rights = 1, 0, [1] * rank, [0] * rank
        spans, pitch = [sum(each) for each in zip(lefts, sizes, rights)], 1
        for axis in random.Random(seed).sample(range(rank), rank):
            info.loop_dst_stride[axis] = pitch
            pitch = pitch * spans[axis] + rand(0, 1)
        pieces = []
        for at in itertools.product(*map(range, spans)):
            inside = [min(max(i - left, 0), n - 1) for i, left, n in zip(at, lefts, sizes)]
            data = source(np.dot(inside, info.loop_src_stride) * dtype.size, dtype.size)
            if padding != "nearest" and inside != [i - left for i, left in zip(at, lefts)]:
                data = element(7, dtype)
            pieces.append((np.dot(at, info.loop_dst_stride) * dtype.size, data))
        check(a5, dtype, pieces, ("dci",), ("copy", asc.NdDmaParams(dtype, info, 7), config))


def test_nddma_ignores_the_strides_of_loops_that_run_once_and_copies_its_loop_info(a5):
    info = asc.MultiCopyLoopInfo([2, 1 << 50], [1, 1 << 30], [3, 1])
    params = asc.MultiCopyParams(asc.int8, info)
    info.loop_size[0] = 9
    check(a5, asc.int8, [(0, SOURCE[0:6:2])], ("copy", params))


def slice_starts(axes, run):
    """The first element of each burst of a slice, row by row."""
    ranges = [
        range(axis.start_index, axis.end_index + 1, axis.stride + (1 if i else run))
        for i, axis in enumerate(axes)
    ]
    pitches = [prod(axis.shape_value for axis in axes[:i]) for i in range(len(axes))]
    return [np.dot(at[::-1], pitches) for at in itertools.product(*ranges[::-1])]


@pytest.mark.parametrize("stores", [False, True])
def test_slices(a2, stores):
    for rand, dtype in draws():
        c0, blocks, counts = 32 // dtype.size, rand(1, 2), [rand(1, 2) for _ in range(rand(1, 3))]
        sides = []
        for unit in (1, c0):
            start, gap = rand(0, 2) * unit, rand(0, 2) * unit
            end = start + counts[0] * (blocks * c0 + gap) - gap
            axes = [asc.SliceInfo(start, end - 1, gap, blocks, end + rand(0, 1) * unit)]
            for count in counts[1:] if unit == 1 else counts[:0:-1]:
                start, gap = rand(0, 1), rand(0, 1)
                end = start + count * (1 + gap) - gap
                axes.append(asc.SliceInfo(start, end - 1, gap, 1, end + rand(0, 1)))
            sides.append(axes)
        dst_axes, src_axes = sides if stores else sides[::-1]
        starts = zip(*(slice_starts(axes, blocks * c0) for axes in (dst_axes, src_axes)))
        pieces = [(to * dtype.size, source(at * dtype.size, 32 * blocks)) for to, at in starts]
        check(a2, dtype, pieces, ("copy", dst_axes, src_axes, len(counts)), stores=stores)


def test_a_slice_may_take_its_shape_from_the_tensors(a2):
    axes = [asc.SliceInfo(0, 31, 0, 1), asc.SliceInfo(0, 1, 0, 1)]
    for width in (40, 50):
        calls = ("shapes", [32, 2], [width, 2]), ("copy", axes, axes, 2)
        check(a2, asc.int8, [(0, source(0, 32) + source(width, 32))], *calls)


@pytest.mark.parametrize("dtype", [asc.float16, asc.float32])
def test_nz_to_nd(a2, dtype):
    for rand, _ in draws(6):
        count, rows, columns, size = rand(1, 2), rand(1, 20), 16 * rand(1, 3), dtype.size
        params = asc.Nz2NdParamsFull(count, rows, columns, 5, rows + rand(0, 3), columns + 3, 1100)
        pieces = [
            (
                (m * 1100 + r * params.dst_d_stride + c) * size,
                source(
                    (m * 5 * 256 + (c // 16 * params.src_n_stride + r) * 16 + c % 16) * size, size
                ),
            )
            for m, r, c in np.ndindex(count, rows, columns)
        ]
        check(a2, dtype, pieces, ("copy", params), stores=True)


@pytest.mark.parametrize(
    ("chip", "dtype", "strip"),
    [
        ("a2", asc.int8, 32),
        ("a2", asc.float16, 16),
        ("a2", asc.int32, 8),
        ("a2", asc.float32, 16),
        ("a5", asc.float16, 16),
        ("a5", asc.float32, 8),
    ],
)
@pytest.mark.parametrize(("rows", "columns", "pitch"), [(5, 64, 70), (5, 43, 50), (300, 5, 5)])
def test_nd_to_nz_into_ub_pads_a_strip_with_its_first_element(
    chip, dtype, strip, rows, columns, pitch, request
):
    size, pieces = dtype.size, []
    rows = min(rows, BYTES // (strip * size))
    for row, column in itertools.product(range(rows), range(0, columns, strip)):
        data = source((row * pitch + column) * size, min(strip, columns - column) * size)
        filler = data[:size] * (-len(data) % 32 // size)
        pieces.append((column // strip * 11 * 32 + row * strip * size, data + filler))
    params = asc.Nd2NzParams(1, rows, columns, 0, pitch, 11, strip * size // 32, 0)
    check(request.getfixturevalue(chip), dtype, pieces, ("copy", params))


@pytest.mark.parametrize("chip", ["a2", "a5"])
@pytest.mark.parametrize(
    ("fields", "places"),
    [
        ((2, 2, 16, 48, 16, 1, 1, 96), [(96, 48), (112, 64)]),
        ((1, 2, 16, 0, 16, 1, 2, 0), [(0, 0), (16, 16)]),
        ((1, 2, 16, 0, 16, 1, 64, 0), [(0, 0), (32, 16)]),
        ((1, 1, 32, 0, 32, 4098, 1, 0), [(0, 0), (32, 16)]),
        (
            (1, 257, 16, 0, 20, 1, 1, 0),
            [(16 * i, 20 * i) for i in range(255)] + [(4080, 4080), (4096, 4100)],
        ),
    ],
    ids=["matrices", "short row stride", "long row stride", "far strip", "many rows"],
)
def test_nd_to_nz_into_ub_misplaces_rows_as_the_library_does(chip, fields, places, request):
    pieces = [(2 * to, source(2 * at, 32)) for to, at in places]
    call, warning = ("copy", asc.Nd2NzParams(*fields)), [("parameter", "warning")]
    check(request.getfixturevalue(chip), asc.float16, pieces, call, expect=warning)


F32, PAD = asc.float32, PadExt(asc.float32)


def nddma(*lists, dtype=F32, value=0):
    return "copy", asc.NdDmaParams(dtype, asc.NdDmaLoopInfo(*lists), value)


@pytest.mark.parametrize(
    ("chip", "dtype", "call", "words"),
    [
        ("a2", F32, ("copy", asc.DataCopyParams(4096, 1)), "block_count is 4096"),
        ("a2", F32, ("pad", Ext(4096, 4), PAD), "block_count is 4096"),
        ("a2", F32, ("pad", Ext(1, 6), PAD), "not a whole number of float32"),
        ("a2", F32, ("pad", Ext(1, 1 << 21), PAD), "block_len is 2097152"),
        ("a2", F32, ("pad", Ext(2, 4, -4), PAD), "does not fit its uint32_t field"),
        ("a2", F32, ("pad", Ext(1, 4), PadExt(F32, True, 9)), "left_padding is 9"),
        ("a2", F32, ("pad", Ext(1, 4), PadExt(asc.int8)), "pad_params is for int8"),
        ("a2", asc.int64, ("pad", Ext(1, 8), PadExt(asc.int64, True, 0, 1, 5)), "padded with 0"),
        ("a2", F32, ("pad", Ext(1, 4), PAD, asc.PaddingMode.Compact), "no compact mode"),
        ("a2", F32, ("pad", Ext(513, 4), PAD), "32 bytes past the end of its buffer"),
        ("a2", F32, nddma([1], [1], [1]), "no multi-dimensional data_copy"),
        ("a2", F32, ("loop", asc.LoopModeParams(), IN), "no loop mode"),
        ("a2", F32, ("copy", [asc.SliceInfo(0, 8, 0, 1)], [asc.SliceInfo()]), "whole runs of 8"),
        ("a2", F32, ("copy", [asc.SliceInfo(0, 16, 1, 1)], [asc.SliceInfo()]), "not every burst"),
        ("a2", asc.int8, ("copy", *([asc.SliceInfo(0, n, 0, 1)] for n in (31, 63))), "differ"),
        ("a2", F32, ("copy", asc.Nd2NzParams(1, 2, 16, 0, 16, 4, 1)), "in UB needs 2"),
        ("a5", F32, ("copy", asc.Nd2NzParams(1, 2, 16, 0, 4, 4, 1)), "src_d_value is 4"),
        ("a5", F32, ("copy", asc.Nd2NzParams(1, 3, 16, 0, 16, 2, 1)), "overlaps itself"),
        ("a5", F32, ("pad", Ext(2, 4, -5), PAD), "src_stride is -5"),
        ("a5", F32, ("pad", Ext(2, 4, 0, 1 << 16), PAD), "dst_stride is 65536"),
        ("a5", F32, ("loop", asc.LoopModeParams(2, 1, 0, 16), IN), "not a multiple of 32"),
        ("a5", F32, nddma([1] * 6, [1] * 6, [1] * 6), "number of loops is 6"),
        ("a5", F32, nddma([1], [1, 4], [4, 4]), "loop_src_stride has 1 entries"),
        ("a5", F32, nddma([1], [1 << 20], [2]), "loop_dst_stride[0] is 1048576"),
        ("a5", F32, nddma([1, 3], [2, 3], [3, 2]), "the loops inside it span 5"),
        ("a5", F32, nddma([1, 3], [2, 1], [3, 3]), "overlaps itself"),
        ("a5", asc.int64, nddma([1], [1], [1], [1], dtype=asc.int64, value=1), "constant 0"),
    ],
)
def test_what_the_chip_cannot_do_is_an_error(chip, dtype, call, words, request):
    found, _ = run(request.getfixturevalue(chip), dtype, call)
    assert found[0].severity == "error" and words in found[0].message


@pytest.mark.parametrize(
    ("chip", "gaps"), [("a2", [-4]), ("a5", [-64]), ("a5", [0, (1 << 59) - 1]), ("a5", [0, -1])]
)
def test_the_gap_after_an_only_burst_may_be_out_of_range(chip, gaps, request):
    found, result = run(request.getfixturevalue(chip), F32, ("pad", Ext(1, 32, *gaps), PAD))
    assert (kinds(found), result[:32]) == ([("parameter", "warning")], SOURCE[:32])
