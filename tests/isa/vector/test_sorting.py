import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcore.asc as asc
from tests.isa.vector.rig import Rig, draw

floats = st.sampled_from(["f2", "f4"])


def layout(dtype):
    return np.dtype({"names": ["score", "index"], "formats": [dtype, "u4"], "offsets": [0, 4]})


def pack(pairs, dtype):
    array = np.zeros(len(pairs) + 1, layout(dtype))
    array[:-1] = pairs
    return array.view(dtype)


def read(rig, place, count):
    return rig[place].view(layout(place.dtype))[:count].tolist()


def descending(pairs):
    return sorted(pairs, key=lambda pair: -pair[0])


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_sorts_are_descending_and_stable(a2, dtype):
    x, ids, rig = draw(dtype, 160).round(), draw("u4", 160), Rig(a2)
    scores, index, pairs = rig.put(x), rig.put(ids), list(zip(x.tolist(), ids.tolist()))
    runs, same_runs, whole = (rig.zeros(1280, "u1").view(dtype) for _ in range(3))
    work = rig.scratch(1280).view(dtype)
    rig.sort32(runs, scores, index, 5)
    rig.sort(same_runs, scores, index, work, 5)
    rig.sort(whole, scores, index, work, 5, True)
    rig.get_sort_len(160, asc.DataType(x.dtype.name))
    rig.get_sort_offset(3)
    assert rig.run()[:2] == [1280 / x.itemsize, 6]
    expected = [pair for at in range(0, 160, 32) for pair in descending(pairs[at : at + 32])]
    assert read(rig, runs, 160) == read(rig, same_runs, 160) == expected
    assert read(rig, whole, 160) == descending(pairs)


@given(
    floats,
    st.lists(st.lists(st.integers(-5, 5), max_size=9), min_size=2, max_size=4),
    st.booleans(),
    st.booleans(),
)
def test_mrg_sort_takes_the_best_head_each_time(a2, dtype, scores, presorted, suspend):
    lists = [
        [(score, 100 * i + j) for j, score in enumerate(each)] for i, each in enumerate(scores)
    ]
    lists = list(map(descending, lists)) if presorted else lists
    rig, lengths = Rig(a2), [*map(len, lists), 0, 0][:4]
    out, element = rig.zeros(320, "u1").view(dtype), asc.DataType(np.dtype(dtype).name)
    sources = asc.MrgSortSrcList(element, *(rig.put(pack(each, dtype)) for each in lists))
    rig.mrg_sort(out, sources, asc.MrgSort4Info(lengths, suspend, 2 ** len(lists) - 1))
    rig.get_mrg_sort_result()
    taken, expected = rig.run()[:4], []
    while (all if suspend else any)(lists):
        expected.append(max(filter(None, lists), key=lambda each: each[0][0]).pop(0))
    assert read(rig, out, 40) == expected + [(0, 0)] * (40 - len(expected))
    assert taken == [sum(index // 100 == i for _, index in expected) for i in range(4)]


def test_mrg_sort_repeats_over_adjacent_lists(a2):
    pairs, rig = list(zip(draw("f4", 24).tolist(), range(24))), Rig(a2)
    src = rig.put(pack([p for at in range(0, 24, 3) for p in descending(pairs[at : at + 3])], "f4"))
    out, lists = rig.zeros(48, "f4"), asc.MrgSortSrcList(asc.float32, *map(src.at, (0, 6, 12, 18)))
    rig.mrg_sort(out, lists, [3] * 4, [0] * 4, 15, 2)
    rig.run()
    assert read(rig, out, 24) == descending(pairs[:12]) + descending(pairs[12:])
    rig.mrg_sort(out, lists, [3, 3, 3, 2], [0] * 4, 15, 2)
    assert "four equal, adjacent lists" in rig.error()


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(
    ("padding", "kept", "warns"), [(-9, 56, False), (-9, 64, True), (9, 56, True), (None, 8, True)]
)
def test_unwritten_indices_matter_only_where_their_scores_put_them(
    a2, merged, padding, kept, warns
):
    rig = Rig(a2)
    scores = rig.put(np.linspace(-1, 1, 56, dtype="f4"))
    rig.put(np.full(8, padding or 0, "f4"), load=padding is not None, keep=False)
    index = rig.put(np.arange(56, dtype="u4"))
    rig.scratch(8, "u4")
    runs, whole, result = rig.scratch(128, "f4"), rig.scratch(128, "f4"), rig.zeros(2 * kept, "f4")
    scores, index = (each._replace(nbytes=256) for each in (scores, index))
    if merged:
        rig.sort32(runs, scores, index, 2)
        lists = asc.MrgSortSrcList(asc.float32, runs, runs.at(64))
        rig.mrg_sort(whole, lists, asc.MrgSort4Info([32, 32], False, 3))
    else:
        rig.sort(whole, scores, index, runs, 2, True)
    rig.data_copy(result, whole, 2 * kept)
    assert [each.startswith("warning[uninitialised]") for each in rig.findings()] == [True] * warns
    assert warns or read(rig, result, kept)[0] == (1, 55)
