import numpy as np
import pytest

from tests.asc.adv.references import adv, close, host, normal, room, wide
from tests.isa.vector.rig import Rig

TYPES = [("f2", "f2"), ("f2", "f4"), ("f4", "f4")]
SHAPES = [(3, 32, 20), (21, 208, 200), (2, 720, 707)]


def blocks(column, dtype):
    """Each value of `column`, repeated to fill a block."""
    return np.ravel(column).repeat(32 // np.dtype(dtype).itemsize).astype(dtype)


def parts(x):
    """The maximum of each row, the powers, and their sum."""
    largest = x.astype(float).max(1, keepdims=True)
    powers = np.exp(x - largest)
    return largest, powers, powers.sum(1, keepdims=True)


def padded(dtype, rows, columns, used, seed=0):
    x = normal(dtype, rows, columns, seed=seed)
    x[:, used:] = 9
    return x


def statistics(rig, count, rows, dtype):
    """`count` tensors for sums or maxima, each with one block for each row."""
    return [rig.zeros(32 * rows).view(dtype) for _ in range(count)]


@pytest.mark.parametrize(("dtype", "stats_dtype"), TYPES)
@pytest.mark.parametrize("fractals", [False, True])
def test_three_softmaxes_ignore_padding(a2, a5, dtype, stats_dtype, fractals):
    for device, (rows, columns, used) in zip((a2, a2, a2, a5), [*SHAPES, SHAPES[1]]):
        x, rig, size = padded(dtype, rows, columns, used), Rig(device), np.dtype(dtype).itemsize
        order = np.arange(x.size).reshape(rows, -1, 16).swapaxes(0, int(fractals)).ravel()
        nbytes = 4 * host.get_softmax_min_tmp_size(x.shape, size, False)
        temp, tiling = room(rig, nbytes), host.softmax_tiling_func(x.shape, size, nbytes)
        tile, again, logs = (rig.put(x.ravel()[order]) for _ in range(3))
        sums, maxima, *others = statistics(rig, 4, rows, stats_dtype)
        shape = adv.SoftMaxShapeInfo(rows, columns, rows, used)
        rig.call(
            "adv.softmax", tile, sums, maxima, tile, temp, tiling, False, False, fractals, shape
        )
        rig.call(
            "adv.simple_softmax",
            again,
            sums,
            maxima,
            again,
            temp,
            tiling,
            shape,
            False,
            False,
            fractals,
        )
        rig.call(
            "adv.log_softmax",
            logs,
            *others,
            logs,
            temp,
            adv.LogSoftMaxTiling(),
            shape,
            False,
            fractals,
        )
        rig.run()
        largest, powers, total = parts(x[:, :used])
        for out, expected in (
            (tile, powers / total),
            (again, powers / total),
            (logs, np.log10(powers / total)),
        ):
            close(rig[out][np.argsort(order)].reshape(x.shape)[:, :used], expected, scale=1e-3)
        close(rig[maxima], blocks(largest, stats_dtype))
        close(rig[sums], blocks(total, stats_dtype))


def test_softmax_tiles_anew_for_another_shape_and_stops_at_the_original_rows(a2):
    x, rig = normal("f4", 4, 8), Rig(a2)
    out, shape = rig.zeros(32, "f4"), adv.SoftMaxShapeInfo(4, 8, 2, 8)
    rig.call(
        "adv.softmax",
        out,
        rig.put(x),
        room(rig, 288),
        adv.SoftmaxTiling(),
        softmax_shape_info=shape,
    )
    rig.run()
    _, powers, total = parts(x[:2])
    close(rig[out], [*np.ravel(powers / total), *[0] * 16])


def test_rules_of_softmax(a2):
    for columns, nbytes, tiling, basic, words in [
        (64, 256, adv.SoftmaxTiling(), False, "at least 288 bytes"),
        (60, 512, adv.SoftmaxTiling(), False, "not whole blocks"),
        (72, 512, adv.SoftmaxTiling(), True, "not basic blocks"),
        (64, 512, host.softmax_tiling_func([8, 64], 4, 512), False, "split_m of 0"),
        (64, 512, host.softmax_tiling_func([8, 64], 4, 4352), False, "at least 2048 bytes"),
        (64, 2048, host.softmax_tiling_func([8, 64], 4, 2048), True, "leaves out"),
    ]:
        rig, shape = Rig(a2), adv.SoftMaxShapeInfo(8, columns, 8, columns)
        tile, stats = rig.zeros(8 * 72, "f4"), statistics(rig, 2, 8, "f4")
        rig.call(
            "adv.softmax", tile, *stats, tile, room(rig, nbytes), tiling, False, basic, False, shape
        )
        assert words in rig.error()


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_gradients(a2, dtype):
    for rows, columns, used in SHAPES:
        y, slope = (padded(dtype, rows, columns, used, seed) for seed in range(2))
        rig, shape = Rig(a2), adv.SoftMaxShapeInfo(rows, columns, rows, used)
        nbytes = 2 * host.get_softmax_grad_min_tmp_size(y.shape, y.itemsize, False, False)
        given = rig.put(slope), rig.put(y), room(rig, nbytes)
        tiling = host.softmax_grad_tiling_func(y.shape, y.itemsize, nbytes)
        out, fronts = rig.put(y), statistics(rig, 2, rows, dtype)
        rig.call("adv.softmax_grad", out, *given, tiling, False, shape)
        rig.call("adv.softmax_grad", fronts[0], *given, tiling, True, shape)
        rig.call("adv.softmax_grad_front", fronts[1], *given, adv.SoftmaxTiling(), shape)
        rig.run()
        a, b = wide(y, slope)
        total = (a * b)[:, :used].sum(1, keepdims=True)
        close(rig[out], (b - total) * a, scale=200)
        for front in fronts:
            close(rig[front], blocks(total, dtype), scale=30)


@pytest.mark.parametrize(("dtype", "stats_dtype"), TYPES)
@pytest.mark.parametrize("mode", ["blocks", "basic", "columns", "v1"])
def test_two_parts_of_a_row_add_up(a2, dtype, stats_dtype, mode):
    x, rig = normal(dtype, 16, 256), Rig(a2)
    sizes, basic = ([16, 128], x.itemsize, np.dtype(stats_dtype).itemsize), mode == "basic"
    nbytes = host.get_softmax_flash_v2_min_tmp_size(*sizes, True, basic, mode == "columns")
    tiling = host.softmax_flash_v2_tiling_func(*sizes, nbytes, is_update=True, is_basic_block=basic)
    if mode == "v1":
        nbytes = 3 * host.get_softmax_flash_min_tmp_size([16, 128], 2, True, False)
        tiling = host.softmax_flash_tiling_func([16, 128], 2, nbytes, is_update=True)
    temp, shape = room(rig, nbytes), adv.SoftMaxShapeInfo(16, 128, 16, 128)
    sums, maxima, factors = *statistics(rig, 2, 16, stats_dtype), *statistics(rig, 1, 16, dtype)
    tiles = [rig.put(part.copy()) for part in np.hsplit(x, 2)]
    for update, tile in zip((False, True), tiles):
        given = tile, sums, maxima, tile, factors, sums, maxima, temp, tiling
        if mode == "v1":
            rig.call("adv.softmax_flash", *given, update, shape)
        else:
            config = adv.SoftmaxConfig(mode=adv.SoftmaxMode(mode == "columns"))
            rig.call("adv.softmax_flash_v2", *given, shape, update, False, basic, False, config)
    rig.run()
    largest, powers, total = parts(x)
    spread = (lambda column, _: column) if mode == "columns" else blocks
    first, _, earlier = parts(x[:, :128])
    factor, divisor = np.exp(first - largest), total if mode == "v1" else 1
    close(rig[maxima], spread(largest, stats_dtype))
    close(rig[sums], spread(total, stats_dtype))
    close(rig[factors], spread(factor * earlier / total if mode == "v1" else factor, dtype))
    close(rig[tiles[1]], powers[:, 128:] / divisor, scale=1e-3)


def test_flash_v3_gives_the_softmax_of_scores_before_their_shift(a2):
    # A part of 512 scores is shifted by alpha times its mean, and the routine restores that.
    scores, rig, alpha = normal("f8", 8, 1024) + 2, Rig(a2), 0.5
    pieces = [(p - alpha * p.mean(1, keepdims=True)).astype("f2") for p in np.hsplit(scores, 2)]
    sizes = [8, 512], 2, 4
    nbytes = 3 * host.get_softmax_flash_v3_max_min_tmp_size(*sizes, is_update=True).least
    temp, tiling = (
        room(rig, nbytes),
        host.softmax_flash_v3_tiling_func(*sizes, nbytes, is_update=True),
    )
    before, after, factors = (
        statistics(rig, 3, 8, "f4"),
        statistics(rig, 3, 8, "f4"),
        rig.zeros(128, "f2"),
    )
    tiles = [rig.put(piece) for piece in pieces]
    for part, (tile, outs) in enumerate(zip(tiles, (before, after))):
        params = adv.SoftMaxParams(8, 512, 8, 512, part + 1, 8, alpha)
        rig.call(
            "adv.softmax_flash_v3",
            tile,
            *outs,
            tile,
            factors,
            *before,
            temp,
            tiling,
            params,
            bool(part),
        )
    rig.run()
    first, second = (rig[tile].reshape(8, 512).astype(float) for tile in tiles)
    whole = np.hstack([first * rig[factors][::16, None], second])
    # Within a part, each eighth is moved by its own mean's distance from the part's.
    means = [piece.astype(float).reshape(8, 8, 8, 8).mean((2, 3)) for piece in pieces]
    moved = np.hstack([(m - m.mean(1, keepdims=True)).repeat(64, 1) for m in means])
    _, powers, total = parts(scores + moved * alpha / (1 - alpha))
    np.testing.assert_allclose(whole / rig[after[1]][::8, None], powers / total, 0.01)
    close(rig[after[0]], blocks(np.hstack(pieces).astype(float).mean(1), "f4"))


def test_rows_with_a_given_maximum_are_replaced(a2):
    rig, shape = Rig(a2), adv.SoftMaxShapeInfo(3, 16, 3, 16)
    out, maxima = rig.put(np.ones(48, "f4")), rig.put(blocks([1, -np.inf, 2], "f4"))
    rig.call("adv.adjust_softmax_res", out, maxima, 0xFF800000, 7.0, shape)
    rig.call("adv.adjust_softmax_res", out, maxima, 0, 8.0, shape)
    assert rig.run()[:2] == [1, 0]
    assert rig[out].tolist() == [1] * 16 + [7] * 16 + [1] * 16


@pytest.mark.parametrize("in_place", [False, True])
def test_a_full_buffer_leaves_the_stored_powers_alone(a2, in_place):
    x, rig, shape = normal("f4", 32, 256), Rig(a2), adv.SoftMaxShapeInfo(32, 256, 32, 256)
    src, (total, largest) = rig.put(x.ravel()), statistics(rig, 2, 32, "f4")
    dst, temp = src if in_place else rig.put(x.ravel()), room(rig, 32 << 10)
    operands = dst, total, largest, src, None, None, None, temp, adv.SoftmaxTiling(), shape
    rig.call("adv.softmax_flash_v2", *operands, is_basic_block=True)
    rig.run()
    close(rig[dst], parts(x)[1])
