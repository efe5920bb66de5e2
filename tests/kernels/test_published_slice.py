"""The faults of examples/strided_slice_published.py, each at its line."""

import pytest

import mcore
from examples.strided_slice_published import OPERATOR
from tests.kit import source


def test_it_is_right_when_the_tiles_are_even(a2):
    OPERATOR.check("even_tiles", device=a2)


@pytest.mark.parametrize(
    ("case", "kind", "words", "line"),
    [
        ("uneven_tiles", "deadlock", "AIV 1 had finished", "asc.sync_all()"),
        ("narrow_elements", "capacity", "218240 bytes of UB", "pipe.init_buffer("),
    ],
)
def test_errors(case, kind, words, line, a2):
    with pytest.raises(mcore.KernelError) as caught:
        OPERATOR.check(case, device=a2)
    finding = caught.value.findings[0]
    assert finding.kind == kind and words in str(finding)
    assert source(finding.sites[0]).startswith(line)


def test_a_short_tile_reads_67_rows_too_many_but_stores_none_of_them(a2):
    with pytest.warns(mcore.KernelWarning, match="past the end of argument x") as caught:
        OPERATOR.check("short_tile", device=a2)
    assert [warning.message.finding.count for warning in caught] == [67]
