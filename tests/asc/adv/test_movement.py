import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.asc.adv.references import adv, close, host, normal, room, wide
from tests.isa.vector.rig import BF16, Rig, draw, same
from tests.kit import gm


def exact(rig, checks):
    """Run the calls, and compare each (tensor, expected) in `checks` bit for bit."""
    rig.run()
    for out, expected in checks:
        same(rig[out][: expected.size], expected.ravel())


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_quant_works_in_float16(a2, dtype):
    x, (scales, offsets), rig = draw(dtype, (16, 64)) * 8, normal(dtype, 2, 64), Rig(a2)
    src, temp, checks = (
        rig.put(x),
        room(rig, host.get_ascend_quant_max_min_tmp_size([1024], 2).least),
        [],
    )
    for scale, offset in (1.7, 0.9), (scales, 0.9), (scales, offsets):
        expected = x.astype("f2") * np.float16(scale) + np.float16(offset)
        checks.append((rig.zeros(1024, "i1"), expected.round().clip(-128, 127).astype("i1")))
        given = [rig.put(each) if np.ndim(each) else each for each in (scale, offset)]
        rig.call("adv.quant", checks[-1][0], src, temp, *given)
    checks.append((rig.zeros(64, "i1"), checks[0][1][0] * (np.arange(64) < 32)))
    rig.call("adv.quant", checks[-1][0], src, 1.7, 0.9, 64, temp, config=adv.QuantConfig(32))
    exact(rig, checks)


def test_dequant(a2):
    x, scales, rig, checks = (normal("f8", 6, 24) * 999).astype("i4"), normal("f4", 24), Rig(a2), []
    temp = room(rig, host.get_ascend_dequant_max_min_tmp_size([6, 24], 4).least)
    words = np.stack([scales, scales * 0], 1).view("u8")
    for dtype, given, factor in [("f2", words, scales), ("f4", scales, scales), (BF16, 0.5, 0.5)]:
        expected = np.zeros((6, 24 if dtype == "f4" else 32), dtype)
        expected[:, :20] = (x.astype("f4") * factor)[:, :20]
        checks.append((rig.zeros(expected.size, dtype), expected))
        given = rig.put(given) if np.ndim(given) else given
        rig.call(
            "adv.dequant", checks[-1][0], rig.put(x), given, temp, adv.DequantParams(6, 24, 20)
        )
    checks.append((rig.zeros(144, "f4"), (x.astype("f4") * scales).ravel() * (np.arange(144) < 60)))
    rig.call("adv.dequant", checks[-1][0], rig.put(x), rig.put(scales), temp, 60)
    rig.run()
    for out, expected in checks:
        assert rig[out].tolist() == expected.ravel().tolist()


@pytest.mark.parametrize("dtype", ["f2", BF16])
def test_anti_quant(a2, dtype):
    x, rig, checks = (normal("f8", 64, 64) * 3).clip(-8, 7).astype("i1"), Rig(a2), []
    src, temp, (offsets, scales) = rig.put(x), room(rig, 1024), normal("f4", 2, 2, 64).astype(dtype)
    packed = rig.put((x[:, 0::2] & 15 | x[:, 1::2] << 4).view("u1"))._replace(dtype="int4")
    shift, factor = (each.repeat(32, 0) for each in wide(offsets, scales))
    for given, sides, transposed, expected in [
        ((src, rig.put(offsets), rig.put(scales)), (2, 64), False, (x + shift) * factor),
        ((packed, rig.put(scales)), (2, 64), False, x * factor),
        ((src, rig.put(offsets.T), rig.put(scales.T)), (64, 2), True, (x + shift.T) * factor.T),
        ((src, rig.put(scales[0])), (0, 0), True, x * factor[0][:, None]),
        ((src, 1.5, 0.25), (0, 0), False, (x + 1.5) / 4),
        ((packed, 0.25), (0, 0), False, x / 4),
    ]:
        checks.append((rig.zeros(x.size, dtype), expected))
        info = adv.AntiQuantShapeInfo(*sides, *sides)
        rig.call("adv.anti_quant", checks[-1][0], *given, temp, 64, info, transposed)
    rig.run()
    for out, expected in checks:
        close(rig[out], expected, 1.5)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_drop_out_and_select(a2, dtype):
    x, keep, rig, checks = normal(dtype, 3, 48), normal("f4", 3, 256) > 0, Rig(a2), []
    src, temp, used = rig.put(x), room(rig, 1024), keep[:, :48]
    bits = [np.packbits(each, 1, bitorder="little") for each in (used, keep)]
    for mask in keep[:, :64].view("u1"), used.view("u1"), *bits:
        checks.append(
            (rig.zeros(x.size, dtype), np.where(used, x * 2, x * 0 if len(checks) < 2 else 0))
        )
        info = adv.DropOutShapeInfo(3, 48, mask.shape[1])
        rig.call("adv.drop_out", checks[-1][0], src, rig.put(mask, keep=False), temp, 0.5, info)
    for mask, sources in (keep[:, :64].view("u1"), (src, 7.0)), (used.astype("i4"), (7.0, src)):
        checks.append((rig.zeros(x.size, dtype), np.where(used == (sources[1] is src), x, 7)))
        info = adv.SelectWithBytesMaskShapeInfo(3, 48, mask.shape[1])
        rig.call("adv.select", checks[-1][0], *sources, rig.put(mask, keep=False), temp, info)
    exact(rig, checks)


def test_select_discards_undefined_elements_only_where_its_mask_says(a2):
    for replaced, found in (slice(8, 32), []), (slice(9, 32), ["uninitialised"]):
        rig, mask = Rig(a2), np.zeros(32, "u1")
        mask[replaced] = 1
        src, out = rig.scratch(32, "f4"), rig.zeros(32, "f4")
        rig.call("duplicate", src, 1.0, 8)
        rig.call(
            "adv.select",
            out,
            src,
            0.0,
            rig.put(mask),
            room(rig, 1024),
            adv.SelectWithBytesMaskShapeInfo(1, 32, 32),
        )
        assert [each.split("[")[1].split("]")[0] for each in rig.findings()] == found


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("mode", adv.TopKMode)
def test_top_k(a2, dtype, mode):
    length, rig, checks = 32 if mode else 160, Rig(a2), []
    x, size = (normal(dtype, 3, length) * 4).round(), np.dtype(dtype).itemsize
    ids = np.arange(3 * length, dtype="i4").reshape(3, length) + 100
    for largest, given in (True, False), (False, True):
        order = np.array(
            [sorted(range(length), key=lambda i: -row[i] if largest else row[i])[:5] for row in x]
        )
        index = np.take_along_axis(ids if mode else ids[[0, 0, 0]], order, 1) if given else order
        index[1] = length - 1 if given and not mode else index[1]
        options = given, mode, largest
        temp = room(rig, host.get_top_k_max_min_tmp_size(length, 3, False, *options, size).least)
        tiling, info = (
            host.top_k_tiling_func(length, 3, 5, size, *options),
            adv.TopKInfo(3, length, length - 1),
        )
        for values in np.take_along_axis(x, order, 1), index.astype("i4"):
            padded = np.pad(values, [(0, 0), (0, 0 if mode else 32 // values.itemsize - 5)])
            checks.append((rig.put(np.zeros_like(padded)), padded))
        more = [rig.put(ids), rig.put(np.array([0, 1, 0], "u1"))] if given else [None, None]
        outs = [out for out, _ in checks[-2:]]
        rig.call(
            "adv.top_k",
            *outs,
            rig.put(x),
            *more,
            temp,
            5,
            tiling,
            info,
            largest,
            given,
            given,
            False,
            mode,
        )
    exact(rig, checks)


@asc.jit
def sort_values(x, index):
    pipe, buffers = asc.TPipe(), [asc.TBuf(asc.TPosition.VECCALC) for _ in range(4)]
    for buffer in buffers:
        pipe.init_buffer(buffer, 512)
    values, records, work = (buffer.get(x.dtype) for buffer in buffers[:3])
    ids, scores = buffers[3].get(asc.uint32), asc.LocalTensor(x.dtype)
    asc.data_copy(values, gm(x), 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.create_vec_index(ids.reinterpret_cast(asc.int32), 0, 64)
    asc.adv.concat(scores, values, work, 4)
    asc.sort(records, scores, ids, work, 2, True)
    asc.adv.extract(values, ids, records, 2)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm(x), values, 64)
    asc.data_copy(gm(index), ids, 64)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_concat_sort_extract(a2, dtype):
    x, index = draw(dtype, 64), np.zeros(64, "u4")
    expected = sorted(enumerate(x.tolist()), key=lambda pair: -pair[1])
    a2.launch(sort_values, 1, x, index)
    assert list(zip(index.tolist(), x.tolist())) == expected


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4"])
def test_broadcast(a2, dtype):
    rig, checks = Rig(a2), []
    for shape, to in (
        ([19, 1], [19, 32]),
        ([19, 1], [19, 5]),
        ([1, 32], [7, 32]),
        ([1], [50]),
        ([4, 8], [4, 8]),
    ):
        x = (normal("f8", *shape) * 30).astype(dtype)
        temp = room(rig, host.get_broadcast_max_min_tmp_size(shape, to, x.itemsize, False).least)
        checks.append((rig.zeros(np.prod(to), dtype), np.broadcast_to(x, to)))
        rig.call("adv.broadcast", checks[-1][0], rig.put(x), to, shape, temp)
    rows = rig.put(np.arange(96).astype(dtype))
    rig.call("adv.broadcast", rows, rows, [3, 32], [1, 32], temp := room(rig, 4096))
    exact(rig, [*checks, (rows, np.tile(np.arange(32).astype(dtype), 3))])
    for shape, to, words in (
        ([2, 16], [5, 16], "does not broadcast"),
        ([1, 5], [4, 5], "whole blocks"),
    ):
        rig.calls.clear()
        rig.call("adv.broad_cast", checks[0][0], checks[1][0], to, shape, temp)
        assert words in rig.error()


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_pad_and_un_pad(a2, dtype):
    x, rig, checks = normal(dtype, 5, 32), Rig(a2), []
    src, size, short = rig.put(x), x.itemsize, x[:, :27]
    nbytes = host.get_pad_max_min_tmp_size([5, 27], size).least
    temp, filled = room(rig, nbytes), x.copy()
    filled[:, 27:30] = 7
    for given, width, params, expected in [
        (rig.put(short), 27, (2, 3, 7), np.pad(short, [(0, 0), (2, 3)], constant_values=7)),
        (src, 32, (0, 3, 7), filled),
    ]:
        checks.append((rig.zeros(x.size, dtype), expected))
        tiling = host.pad_tiling_func([5, width], [5, 27], nbytes, size)
        rig.call("adv.pad", checks[-1][0], given, adv.PadParams(*params), temp, tiling)
    checks.append((rig.zeros(x.size, dtype), short))
    rig.call(
        "adv.un_pad",
        checks[-1][0],
        src,
        adv.UnPadParams(0, 5),
        temp,
        host.un_pad_tiling_func([5, 32], 0, size),
    )
    exact(rig, checks)


def padded_16(x, *axes):
    return np.pad(x, [(0, -n % 16 * (axis - x.ndim in axes)) for axis, n in enumerate(x.shape)])


def fractals(x):
    """Matrices in the last two axes, as NZ."""
    x = padded_16(x, -1)
    return np.stack([x[..., at : at + 16] for at in range(0, x.shape[-1], 16)], -3)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_transposes_of_attention(a2, dtype):
    heads, rig, checks = normal(dtype, 2, 3, 32, 24), Rig(a2), []
    swapped = heads.swapaxes(1, 2)
    merged = swapped.reshape(2, 32, 72)
    for kind, (x, expected) in enumerate(
        [
            (fractals(heads), padded_16(swapped, -1)),
            (fractals(heads), fractals(swapped)),
            (fractals(merged), fractals(heads)),
            (fractals(merged), padded_16(heads, -1)),
            (fractals(heads), padded_16(merged, -1)),
            (fractals(heads), fractals(merged)),
            (plain := normal(dtype, 32, 48), plain.T),
        ],
        1,
    ):
        shape, rig = plain.shape if kind == 7 else heads.shape, Rig(a2)
        nbytes = host.get_transpose_max_min_tmp_size(shape, x.itemsize, kind).least
        tiling = host.get_transpose_tiling_info(shape, nbytes, x.itemsize, kind)
        checks = [(rig.zeros(expected.size, dtype), expected)]
        rig.call("adv.transpose", checks[0][0], rig.put(x), room(rig, nbytes), kind, tiling)
        exact(rig, checks)


def test_trans_data_there_and_back(a2):
    x, formats = normal("f2", 5, 19, 2, 3, 3), asc.DataFormat
    planes = padded_16(x.reshape(5, 19, 2, 9), -1)
    by_sample, by_filter = (
        np.zeros((5, 2, 2, 3, 3, 16), "f2"),
        np.zeros((2, 2, 3, 3, 1, 16, 16), "f2"),
    )
    for (n, c, d, h, w), value in np.ndenumerate(x):
        by_sample[n, d, c // 16, h, w, c % 16] = by_filter[d, c // 16, h, w, 0, n, c % 16] = value
    for other, packed in (formats.NDC1HWC0, by_sample), (formats.FRACTAL_Z_3D, by_filter):
        rig, pair, shapes = Rig(a2), (formats.NCDHW, other), [list(x.shape), list(packed.shape)]
        temp = room(rig, host.get_trans_data_max_min_tmp_size(*shapes, asc.float16, pair).least)
        there, back = rig.zeros(packed.size, "f2"), rig.zeros(planes.size, "f2")
        rig.call(
            "adv.trans_data", there, rig.put(planes), temp, *shapes, adv.TransDataConfig(*pair)
        )
        rig.call(
            "adv.trans_data", back, there, temp, *shapes[::-1], adv.TransDataConfig(*pair[::-1])
        )
        exact(rig, [(there, packed), (back, planes)])


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_progressions_and_running_sums(a2, dtype):
    x, rig = normal(dtype, 5, 16), Rig(a2)
    src, outs, steps = rig.put(x), [rig.zeros(80, dtype) for _ in range(4)], rig.zeros(80, "i4")
    temp = room(rig, host.get_cum_sum_max_min_tmp_size([5, 16], x.itemsize, True, False).least)
    rig.call("adv.arange", outs[0], 1.5, 0.25, 80)
    rig.call("adv.arith_progression", steps, 7, -2, 80)
    rig.call("adv.cum_sum", outs[1], None, src, adv.CumSumInfo(5, 16), temp, adv.CumSumConfig())
    rig.call(
        "adv.cum_sum",
        *outs[2:],
        src,
        temp,
        adv.CumSumInfo(5, 16),
        adv.CumSumConfig(False, False, True),
    )
    rig.run()
    assert rig[steps].tolist() == list(range(7, -153, -2))
    (a,) = wide(x)
    for out, expected in zip(
        outs, (1.5 + np.arange(80) / 4, a @ np.tri(16).T, np.tri(5) @ a, a.sum(0))
    ):
        close(rig[out], expected)


@asc.jit
def constants(y, z, size: int):
    asc.TPipe()
    asc.adv.init_output(gm(y), size, 3)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.adv.init_global_memory(gm(z), size, -1.5)


@asc.jit(auto_sync=False)
def two_constants(y, z, second: int):
    asc.TPipe()
    asc.adv.init_output(gm(y), 64, 3)
    asc.adv.init_output(gm(z), 64, second)


def test_constants_in_a_row_race_only_if_they_differ(a2):
    y, z = np.zeros((2, 64), "i4")
    a2.launch(two_constants, 1, y, z, 3)
    assert y.tolist() == z.tolist() == [3] * 64
    with pytest.raises(mcore.KernelError, match="pipe-race"):
        a2.launch(two_constants, 1, y, z, 4)


def test_constants_in_gm(a2):
    y, z = np.zeros(40000, "i2"), np.zeros(40000, "f4")
    a2.launch(constants, 1, y, z, 39999)
    assert (y.tolist(), z.tolist()) == ([3] * 39999 + [0], [-1.5] * 39999 + [0])
