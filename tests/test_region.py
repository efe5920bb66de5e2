"""Regions against sets of bytes."""

from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mcore.region import Region


@st.composite
def regions(draw):
    """A region, and its bytes by a plain loop."""
    size, offset = draw(st.sampled_from([1, 2, 4])), draw(st.integers(100, 140))
    shape = draw(st.lists(st.integers(0, 4), min_size=1, max_size=3))
    strides = [draw(st.integers(-8, 24)) for _ in shape]
    mask = None
    if draw(st.booleans()):
        mask = np.array([draw(st.booleans()) for _ in range(shape[-1])], bool)
    touched = {
        offset + int(np.dot(at, strides)) + byte
        for at in product(*map(range, shape))
        if mask is None or mask[at[-1]]
        for byte in range(size)
    }
    return Region("UB", offset, shape, strides, np.dtype(f"u{size}"), mask=mask), touched


@settings(max_examples=300)
@given(regions(), regions())
def test_runs_bounds_and_overlap_are_exact(first, second):
    (region, touched), (other, theirs) = first, second
    runs = [range(start, start + length) for start, length in zip(*region.runs())]
    assert [byte for run in runs for byte in run] == sorted(touched)
    if touched:
        assert (region.lo, region.hi) == (min(touched), max(touched) + 1)
        assert region.dense == (len(runs) == 1)
    shared = touched & theirs
    assert region.overlap(other) == ((min(shared), max(shared)) if shared else None)


@given(regions(), st.integers(-40, 40), st.booleans())
def test_a_moved_region_equals_one_made_there(drawn, shift, knows_its_runs):
    region, touched = drawn
    if knows_its_runs:
        region.runs()
    moved, made = region.moved(shift, None), region.replace(offset=region.offset + shift)
    runs = [range(start, start + length) for start, length in zip(*moved.runs())]
    assert [byte - shift for run in runs for byte in run] == sorted(touched)
    assert (moved.lo, moved.hi, moved.identity()) == (made.lo, made.hi, made.identity())
