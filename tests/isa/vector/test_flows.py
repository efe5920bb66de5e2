"""Undefined values reach the results that depend on them, and no others."""

import warnings

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.isa.vector.rig import Rig

STILL = asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0)
TILE = asc.adv.SoftMaxShapeInfo(2, 128, 2, 128)
ROW, TILING = asc.adv.CumSumInfo(1, 256), asc.adv.SoftmaxTiling()


def offsets(rig, *values):
    return rig.put(np.resize(np.array(values, "u4"), 256))


# Each call reads float16 of which only the first 128 are defined. Then that many elements of its
# result are defined, and the next is not.
CALLS = {
    "exp": (128, lambda r, d, s: r.exp(d, s, 256)),
    "accumulate": (0, lambda r, d, s: r.add(d, s, d, 128, 2, STILL)),
    "brcb": (256, lambda r, d, s: r.brcb(d, s.at(112), 3, asc.BrcbRepeatParams())),
    "pair": (64, lambda r, d, s: r.pair_reduce_sum(d, s, 2, 128, 1, 1, 8)),
    "block": (8, lambda r, d, s: r.block_reduce_max(d, s, 2, 128, 1, 1, 8)),
    "whole": (2, lambda r, d, s: r.whole_reduce_min(d, s, 100, 2, 1, 1, 8)),
    "total": (0, lambda r, d, s: r.reduce_sum(d, s, s, 129)),
    "gather": (2, lambda r, d, s: r.gather(d, s, offsets(r, 0, 254, 256), 0, 3)),
    "gatherb": (
        16,
        lambda r, d, s: r.gatherb(
            d.view("u2"), s.view("u2"), offsets(r, 0, 256), 1, asc.GatherRepeatParams()
        ),
    ),
    "gather_mask": (
        64,
        lambda r, d, s: r.gather_mask(d, s, 2, False, 0, asc.GatherMaskParams(1, 2, 8)),
    ),
    "bilinear": (
        16,
        lambda r, d, s: r.bilinear_interpolation(
            d, s, offsets(r, 0, 256), s, 128, 1, False, 1, 128, 1, r.scratch((8 + 256) * 32)
        ),
    ),
    "transpose": (8, lambda r, d, s: r.transpose(d, s)),
    "5hd": (
        8,
        lambda r, d, s: r.trans_data_to_5hd(
            *([t.at(16 * i) for i in range(16)] for t in (d, s)), asc.TransDataTo5HDParams()
        ),
    ),
    "sort32": (128, lambda r, d, s: r.sort32(d, s.at(96), offsets(r, 0), 2)),
    "mrg_sort": (
        0,
        lambda r, d, s: r.mrg_sort(
            d, asc.MrgSortSrcList(asc.half, s, s.at(128)), asc.MrgSort4Info([2, 2], False, 3)
        ),
    ),
    "extract": (32, lambda r, d, s: r.call("adv.extract", d, r.scratch(128, "u4"), s, 2)),
    "cum_sum": (
        128,
        lambda r, d, s: r.call("adv.cum_sum", d, r.scratch(256, "f2"), s, r.scratch(32 << 10), ROW),
    ),
    "softmax": (
        128,
        lambda r, d, s: r.call(
            "adv.softmax", d, s, r.scratch(4096), TILING, softmax_shape_info=TILE
        ),
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_flow(a2, name):
    defined, call = CALLS[name]
    for count in (defined, defined + 1):
        rig = Rig(a2)
        src, dst, out = rig.scratch(256, "f2"), rig.scratch(512, "f2"), rig.zeros(512, "f2")
        rig.duplicate(src, 1, 128)
        rig.duplicate(dst, 0, 512)
        call(rig, dst, src)
        rig.adds(out, dst, 0, count)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", mcore.KernelWarning)
            rig.run()
        kinds = [each.message.finding.kind for each in caught]
        assert kinds == ["uninitialised"] * (count - defined)
