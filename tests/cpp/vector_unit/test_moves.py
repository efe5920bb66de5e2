"""Loads, stores, masks, moves and reductions of registers, each against numpy.

A case is a line of C++, and what it must leave in `d` (0), `e` (1) or at `out` (2).
"""

import numpy as np
import pytest

from tests.cpp.vector_unit.rig import TURNS, line, noise, numbers, random_mask, same


def zipped(a, b):
    return np.stack([a, b], -1).reshape(TURNS, -1)


def sides(*parts):
    return np.concatenate(parts, axis=1)


def padded(values, size, fill=0):
    rows = np.ascontiguousarray(values).view(np.uint8)
    return sides(rows, np.full((TURNS, size - rows.shape[1]), fill, np.uint8))


def stored(values, enabled=True, at=0):
    filler = np.frombuffer(b"\x55" * values.itemsize, values.dtype)
    chosen = np.where(enabled, values, filler).copy().view(np.uint8)
    return {2: padded(sides(np.full((TURNS, at), 0x55, np.uint8), chosen), 512, 0x55)}


def bits(mask):
    return np.packbits(mask, axis=1, bitorder="little")


def spaced(lanes, size):
    """A mask with these bits for lanes of that size."""
    mask = np.zeros((TURNS, 256), bool)
    mask[:, ::size] = lanes
    return mask


def tree(values, group):
    for _ in range(group.bit_length() - 1):
        values = values[:, ::2] + values[:, 1::2]
    return values


def squeezed(values, enabled):
    return np.take_along_axis(values * enabled, np.argsort(~enabled, axis=1, kind="stable"), 1)


def extreme(values, enabled, largest, neutral):
    values = np.where(enabled, values, neutral).astype(values.dtype)
    at = (np.argmax if largest else np.argmin)(values, axis=1)[:, None]
    index = at.astype(f"u{values.itemsize}").view(values.dtype)
    return padded(sides(np.take_along_axis(values, at, 1), index), 256)


def pair(values):
    words = np.ascontiguousarray(values).view("u4")
    return {0: words[:, ::2], 1: words[:, 1::2]}


def scattered(values, index, enabled):
    result = np.full((TURNS, 128), 0x55555555, "u4")
    np.put_along_axis(result, index, np.where(enabled, values, 0x55555555), 1)
    return result


def take(values, index):
    return np.take_along_axis(values, index.astype(int), 1)


M, A, B, D = random_mask(), noise(1), noise(2), noise(3)
A16, A32, A64, B16, B32, B64 = (each.view(f"u{size}") for each in (A, B) for size in (2, 4, 8))
M16, M32, AB = M[:, ::2], M[:, ::4], sides(A, B)
PAIR, LANE = zipped(A32, B32).view("i8"), np.arange(256) + np.zeros((TURNS, 1), int)
HALVES, FLOATS = (np.nan_to_num(numbers(1, short)) for short in ("f16", "f32"))
COUNTS = np.array([np.bincount(row[on], minlength=256) for row, on in zip(A, M)])
CARRIED = A32.astype("u8") + ~B32 + M32
BITS = np.unpackbits(AB, axis=1, bitorder="little")
WIDE = A32.view("i4").astype("i8") * B32.view("i4")
SPREAD = (127 - 2 * LANE[:, :64]).astype("u4")
SHOW = ", StoreAlign(out(u8), n)"
FALLING = (
    "Arange<i32, IndexOrder::DECREASE_ORDER>(R(i32, b), 0), Muls(R(i32, b), R(i32, b), "
    "2, all), Adds(R(i32, b), R(i32, b), 1, all), "
)
UPDATE = "PostLiteral::POST_MODE_UPDATE"


def load(mode, result):
    return f"LoadAlign<u8, LoadDist::DIST_{mode}>(d, in(u8))", {0: result}


def store(mode, result):
    return f"StoreAlign<u8, StoreDist::DIST_{mode}>(out(u8), a, m)", result


OTHERS = [
    load("BRC_B8", A[:, :1].repeat(256, 1)),
    load("BRC_B16", A16[:, :1].repeat(128, 1)),
    load("BRC_B32", A32[:, :1].repeat(64, 1)),
    load("BLK", np.tile(A[:, :32], 8)),
    load("US_B8", A[:, :128].repeat(2, 1)),
    load("US_B16", A16[:, :64].repeat(2, 1)),
    load("DS_B8", AB[:, ::2]),
    load("DS_B16", AB.view("u2")[:, ::2]),
    load("UNPACK_B8", A[:, :128].astype("u2")),
    load("UNPACK_B16", A16[:, :64].astype("u4")),
    load("UNPACK_B32", A32[:, :32].astype("u8")),
    load("UNPACK4_B8", A[:, :64].astype("u4")),
    load("E2B_B16", A16[:, :8].repeat(16, 1)),
    load("E2B_B32", A32[:, :8].repeat(8, 1)),
    *(
        (
            f"DataCopy<u8, LoadDist::DIST_DINTLV_B{8 * n}>(d, e, in(u8))",
            {0: AB.view(f"u{n}")[:, ::2], 1: AB.view(f"u{n}")[:, 1::2]},
        )
        for n in (1, 2, 4)
    ),
    store("NORM", stored(A, M)),
    store("NORM_B16", stored(A16, M16)),
    store("NORM_B32", stored(A32, M32)),
    store("FIRST_ELEMENT_B8", stored(A[:, :1])),
    store("FIRST_ELEMENT_B16", stored(A16[:, :1])),
    store("FIRST_ELEMENT_B32", stored(A32[:, :1])),
    store("PACK_B16", stored(A[:, ::2], M16)),
    store("PACK_B32", stored(A16[:, ::2], M32)),
    store("PACK_B64", stored(A32[:, ::2], M[:, ::8])),
    store("PACK4_B32", stored(A[:, ::4], M32)),
    *(
        (
            f"StoreAlign<u8, StoreDist::DIST_INTLV_B{8 * n}>(out(u8), a, b, m)",
            stored(zipped(A.view(f"u{n}"), B.view(f"u{n}"))),
        )
        for n in (1, 2, 4)
    ),
    (
        f"u16* p = in(u16); LoadAlign<u16, {UPDATE}>(R(u16, d), p, 16), LoadAlign(R(u16, e), p)",
        {0: A, 1: AB[:, 32:288]},
    ),
    ("LoadAlign(R(u32, d), in(u32), CreateAddrReg<u32>(1, 8, 2, 16))", {0: AB[:, 160:416]}),
    (
        "LoadAlign<u32, DataCopyMode::DATA_BLOCK_COPY>(R(u32, d), in(u32), 2, m)",
        {0: (AB.reshape(-1, 8, 64)[..., :32] * M32.reshape(-1, 8, 8).any(-1)[..., None])},
    ),
    (
        "StoreAlign<u8, DataCopyMode::DATA_BLOCK_COPY>(out(u8), a, 2, m)",
        stored(
            np.tile(A.reshape(-1, 8, 32), 2).reshape(TURNS, -1),
            np.pad(M.reshape(-1, 8, 32), [(0, 0), (0, 0), (0, 32)]).reshape(TURNS, -1),
        ),
    ),
    (
        "u8* p = in(u8) + 5; LoadUnAlignPre(u, p), LoadUnAlign(d, u, p, 70), LoadUnAlign(e, u, p)",
        {0: AB[:, 5:261], 1: AB[:, 75:331]},
    ),
    (
        "u8* p = out(u8) + 3; StoreUnAlign(p, a, u, 7), StoreUnAlign(p, b, u, 250), "
        "StoreUnAlignPost(p, u, 0)",
        stored(sides(A[:, :7], B[:, :250]), at=3),
    ),
    (
        "Load(d, in(u8) + 9), Store(out(u16) + 1, R(u16, a), 5)",
        {0: AB[:, 9:265]} | stored(A16[:, :5], at=2),
    ),
    (
        "ShiftRights(R(u32, b), R(u32, b), 25, all), Gather(R(u32, d), in(u32), R(u32, b), m)",
        {0: take(AB.view("u4"), B32 >> 25) * M32},
    ),
    (
        "ShiftRights(R(u16, b), R(u16, b), 7, all), Gather(R(u16, d), in(u8), R(u16, b), m)",
        {0: take(AB, B16 >> 7).astype("u2") * M16},
    ),
    (
        "ShiftRights(R(u32, b), R(u32, b), 26, all), Gather(P(u64, de), in(u64), R(u32, b), m)",
        pair(take(AB.view("u8"), B32 >> 26) * M32),
    ),
    (
        "Arange<i32, IndexOrder::DECREASE_ORDER>(R(i32, b), -56), Muls(R(i32, b), "
        "R(i32, b), 32, all), "
        "GatherB(d, in(u8), R(u32, b), all)",
        {0: A.reshape(-1, 8, 32)[:, ::-1]},
    ),
    (FALLING + "Scatter(out(u32), R(u32, a), R(u32, b), m)", {2: scattered(A32, SPREAD, M32)}),
    (
        "ClearSpr<SpecialPurposeReg::AR>(); for (int i : {0, 1}) Squeeze<u8, "
        "Reg::GatherMaskMode::STORE_REG>"
        "(d, a, m), StoreUnAlign(out(u8), d, u); StoreUnAlignPost(out(u8), u)",
        {0: squeezed(A, M)}
        | stored(squeezed(sides(A, A), sides(M, M)), np.arange(512) < 2 * M.sum(1)[:, None]),
    ),
    ("n = CreateMask<u16, MaskPattern::VL3>()" + SHOW, stored(bits(spaced(LANE[:, :128] < 3, 2)))),
    (
        "n = CreateMask<u32, MaskPattern::M3>()" + SHOW,
        stored(bits(spaced(LANE[:, :64] % 3 == 0, 4))),
    ),
    ("n = CreateMask<u64, MaskPattern::H>()" + SHOW, stored(bits(spaced(LANE[:, :32] < 16, 8)))),
    (
        "u32 left = 70; n = UpdateMask<f32>(left), n = UpdateMask<f32>(left)" + SHOW,
        stored(bits(spaced(LANE[:, :64] < 6, 4))),
    ),
    (
        "SetVectorMask<f16>(1, 6), n = MoveMask<f16>(), ResetMask()" + SHOW,
        stored(bits(np.isin(LANE // 2, [1, 2, 64]))),
    ),
    (
        "LoadAlign<u8, MaskDist::DIST_US>(n, in(u8))" + SHOW,
        stored(bits(BITS[:, :128].repeat(2, 1))),
    ),
    ("LoadAlign<u8, MaskDist::DIST_DS>(n, in(u8))" + SHOW, stored(bits(BITS[:, :512:2]))),
    ("StoreAlign<u8, MaskDist::DIST_PACK>(out(u8), m)", stored(bits(M16))),
    (
        "u32* p = out(u32) + 2; StoreUnAlign(p, m, u), StoreUnAlignPost(p, u, 0)",
        stored(bits(M32), at=8),
    ),
    (
        "MaskGenWithRegTensor<u32, 2>(n, R(u32, a))" + SHOW,
        stored(bits(BITS[:, 128:192].repeat(4, 1))),
    ),
    ("LoadAlign(n, in(u8)), MaskNot(n, n, m)" + SHOW, stored(~A[:, :32] & bits(M))),
    ("LoadAlign(n, in(u8)), Select(n, n, all, m)" + SHOW, stored(A[:, :32] | ~bits(M))),
    ("Pack<HighLowPart::HIGHEST>(n, m)" + SHOW, stored(bits(sides(M16 & False, M16)))),
    ("MaskUnPack(n, m)" + SHOW, stored(bits(spaced(M[:, :128], 2)))),
    (
        "Interleave<u16>(n, m, m, m)" + SHOW,
        stored(bits(M.view("u2")[:, :64].repeat(2, 1).view(bool))),
    ),
    (
        "Duplicate(R(u16, d), R(u16, a), m), Duplicate(R(f32, e), 2)",
        {0: A16[:, :1] * M16, 1: FLOATS * 0 + 2},
    ),
    (
        "Move(R(u32, d), R(u32, a), m), Select(R(u16, e), R(u16, a), R(u16, b), m)",
        {0: np.where(M32, A32, D.view("u4")), 1: np.where(M16, A16, B16)},
    ),
    (
        "Arange(R(f16, d), 3), Arange(R(i8, e), 100)",
        {0: (LANE[:, :128] + 3).astype("f2"), 1: (LANE + 100).astype("i1")},
    ),
    (
        "Interleave(R(u16, d), R(u16, e), R(u16, a), R(u16, b))",
        dict(enumerate(np.split(zipped(A16, B16), 2, 1))),
    ),
    (
        "DeInterleave(R(u64, d), R(u64, e), R(u64, a), R(u64, b))",
        {0: AB.view("u8")[:, ::2], 1: AB.view("u8")[:, 1::2]},
    ),
    (
        "Pack(R(u16, d), R(u32, a)), UnPack<i16, i8, HighLowPart::HIGHEST>(R(i16, e), R(i8, a))",
        {0: padded(A16[:, ::2], 256), 1: A.view("i1")[:, 128:].astype("i2")},
    ),
    (
        "Gather(R(u16, d), R(u16, a), R(u16, b)), Unsqueeze(R(u32, e), m)",
        {0: take(A16, B16 % 128), 1: (M32.cumsum(1) - M32).astype("u4")},
    ),
    ("Mull(R(i32, d), R(i32, e), R(i32, a), R(i32, b), m)", pair(WIDE * M32)),
    (
        "SubC(n, R(u32, d), R(u32, a), R(u32, b), m, all)" + SHOW,
        {0: CARRIED.astype("u4")} | stored(bits(spaced(CARRIED >> 32, 4))),
    ),
    (
        "Histograms<u8, u16, HistogramsBinType::BIN1, HistogramsType::ACCUMULATE>(R(u16, d), a, m)",
        {0: (D.view("u2") + COUNTS.cumsum(1)[:, 128:]).astype("u2")},
    ),
    (
        "ReduceSum(R(i32, d), R(i16, a), m), ReduceMin(R(u32, e), R(u32, a), m)",
        {
            0: padded(tree(A.view("i2").astype("i4") * M16, 128), 256),
            1: extreme(A32, M32, False, 2**32 - 1),
        },
    ),
    (
        "ReduceDataBlock<ReduceType::MAX>(R(i16, d), R(i16, a), all)",
        {0: padded(A.view("i2").reshape(-1, 8, 16).max(-1), 256)},
    ),
    (
        "LoadAlign(P(u64, de), in(u64)), StoreAlign(out(i64), P(i64, ab), m)",
        pair(AB) | stored(PAIR, M32),
    ),
    ("Muls(P(i64, de), P(i64, ab), -5000000000, m)", pair(PAIR * -5000000000 * M32)),
    (
        "Compares<i64, CMPMODE::GT>(n, P(i64, ab), 7, m)" + SHOW,
        stored(bits(spaced((PAIR > 7) & M32, 4))),
    ),
    ("Arange(P(i64, de), 1l << 40)", pair(LANE[:, :64] + (1 << 40))),
    (
        "Reduce<ReduceType::MAX>(P(i64, de), P(i64, ab), all)",
        pair(padded(PAIR.max(1)[:, None], 512)),
    ),
    ("Cast<i64, i32>(P(i64, de), R(i32, a), m)", pair(A32.view("i4").astype("i8") * M32)),
    ("Cast<f32, i64>(R(f32, d), P(i64, ab), all)", {0: PAIR.astype("f4")}),
]
NUMBERS = FLOATS.view("c8")
ON_FLOATS = [
    (
        "Reduce(R(f16, d), R(f16, a), m), PairReduceElem(R(f16, e), R(f16, a), all)",
        HALVES,
        {
            0: padded(tree(HALVES * M16, 128) + np.float16(0), 256).view("f2"),
            1: padded(tree(HALVES, 2), 256).view("f2"),
        },
    ),
    (
        "ReduceSumWithDataBlock(R(f32, d), R(f32, a), m), ReduceMax(R(f32, e), R(f32, a), m)",
        FLOATS,
        {0: padded(tree(FLOATS * M32, 8), 256).view("f4"), 1: extreme(FLOATS, M32, True, -np.inf)},
    ),
    (
        "Truncate<f32, RoundMode::CAST_FLOOR>(R(f32, d), R(f32, a), all)",
        FLOATS,
        {0: np.floor(FLOATS)},
    ),
    (
        "Truncate<f16, RoundMode::CAST_CEIL>(R(f16, d), R(f16, a), all)",
        HALVES,
        {0: np.ceil(HALVES)},
    ),
    (
        "Duplicate(R(f16, b), 1), ExpSub<f32, f16, RegLayout::ONE>(R(f32, d), R(f16, a), "
        "R(f16, b), all)",
        HALVES,
        {0: np.exp(HALVES[:, 1::2].astype("f8") - 1).astype("f4")},
    ),
    (
        "MulsCast(R(f16, d), R(f32, a), 4.f, all)",
        FLOATS,
        {0: zipped(np.nextafter(4 * FLOATS, 8 * FLOATS), 0 * FLOATS).astype("f2")},
    ),
    (
        "Adds(R(c64, b), R(c64, a), c64(1, 0), all), Div(R(c64, d), R(c64, a), R(c64, b), all), "
        "Abs(R(f32, e), R(c64, a), all)",
        FLOATS,
        {
            0: (NUMBERS.astype("c16") / (NUMBERS + 1)).astype("c8").view("f4"),
            1: padded(abs(NUMBERS), 256).view("f4"),
        },
    ),
]
OTHER_CASES = {line(text): (A, results) for text, results in OTHERS}
OTHER_CASES |= {line(text): (a, results) for text, a, results in ON_FLOATS}


@pytest.mark.parametrize("text", OTHER_CASES)
def test_a_line_does_what_numpy_does(run, text):
    a, results = OTHER_CASES[text]
    actual = run(text, a, B, D, M)
    for which, expected in results.items():
        same(actual[which], expected, 2 if "Exp" in text or "c64" in text else 0)
