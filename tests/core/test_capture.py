"""Two stores have equal digests exactly if they agree on each byte that both write."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mcore.core.capture import Comparison
from mcore.region import Region


@st.composite
def stores(draw):
    dtype = np.dtype(draw(st.sampled_from(["u1", "u2"])))
    rows, columns = draw(st.integers(1, 3)), draw(st.integers(1, 4))
    pitch = (columns + draw(st.integers(0, 2))) * dtype.itemsize
    region = Region(
        "GM", draw(st.sampled_from([0, 2])), (rows, columns), (pitch, dtype.itemsize), dtype
    )
    if draw(st.booleans()):
        region = region.clipped(2, 20)
    return region, draw(st.integers(0, 3)) * 2


def written(region, address):
    canvas = np.zeros(64, np.uint8)
    region.store(canvas, np.full(region.shape, -1).astype(region.dtype), address)
    return canvas != 0


@settings(max_examples=300)
@given(stores(), stores(), st.integers(0, 24))
def test_digests_cover_the_shared_bytes_and_no_others(first, second, flipped):
    shared = written(*first) & written(*second)
    assume(shared.any())
    images = np.arange(64, dtype=np.uint8) * np.ones((2, 1), np.uint8)
    images[1, flipped] = 255
    digests = []
    for (region, address), other, image in zip((first, second), (second, first), images):
        values, comparison = np.zeros(region.shape, region.dtype), Comparison([other])
        region.load(image, values, address)
        comparison.store(region, address, values)
        digests += comparison.digests
    assert (digests[0] != digests[1]) == shared[flipped]
