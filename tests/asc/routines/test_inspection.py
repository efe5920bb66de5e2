"""Looking at tensors from inside a kernel, and trapping NaN."""

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import findings, gm, source, sync, ub


def show(x, path):
    tile = ub(x.dtype, 64)
    asc.data_copy(tile, gm(x), 16)
    print(tile[8], gm(x)[14], sep="\n")  # With no flag after the load, a real read would race.
    print(np.asarray(tile)[:2].tolist(), np.asarray(gm(x), np.int8).sum())
    asc.dump_tensor(tile[13], 7, 5, asc.ShapeInfo([2, 3]))
    asc.dump_acc_chk_point(gm(x), 8, 14, 3)
    tile.print(2)
    tile.to_file(path)
    asc.metrics_prof_start()
    asc.print_time_stamp(9)
    asc.metrics_prof_stop()


def divide(x, numerator):
    a, b = ub(x.dtype, 64), ub(x.dtype, 64, at=256)
    asc.data_copy(b, gm(x), 16)
    sync("MTE2_V")
    asc.duplicate(a, numerator, 64)
    asc.div(a, a, b, 64)
    asc.add(a, a, a, 64)


def narrow(x, value):
    wide = ub()
    asc.duplicate(wide, value, 64)
    asc.cast(ub(asc.bfloat16, at=256), wide, asc.RoundMode.CAST_RINT, 64)


@asc.jit
def kernel(x, body, argument):
    body(x, argument)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_show_their_values_without_a_finding(dtype, a2, capsys, tmp_path):
    x = a2.empty(16, dtype)
    x[:] = np.arange(16)
    assert not findings(a2, kernel, 1, x, show, str(tmp_path / "tile"))
    local, *lines = capsys.readouterr().out.replace("[AIV 0] ", "").splitlines()
    assert local.startswith(f"LocalTensor(VECCALC, UB + {8 * x.itemsize} bytes, 56 x {dtype}) [8.0")
    assert "15.0 -- --" in local and " ... " in local
    assert lines == [
        f"GlobalTensor(x + {14 * x.itemsize} bytes, 2 x {dtype}) [14.0 15.0]",
        "[0.0, 1.0] 120",
        f"DumpTensor: desc=7, data_type={dtype}, position=UB, dump_size=5",
        "[13.0, 14.0, 15.0]",
        "[--, --, -]",
        f"DumpTensor: desc=8, data_type={dtype}, position=GM, dump_size=3",
        "[14.0, 15.0, -]",
        "0000 : 0.0 1.0",
        "TimeStamp: desc_id=9, steps=1",
    ]
    assert (tmp_path / "tile").read_bytes()[: x.nbytes] == x.tobytes()


@pytest.fixture(scope="module")
def trap():
    with mcore.Device(trap_nan=True) as device:
        yield device


@pytest.mark.parametrize(
    ("dtype", "divisor", "numerator", "expected"),
    [
        ("f4", 0, 1.0, "div turns finite values into inf"),
        ("f2", 0, 0.0, "div turns finite values into nan"),
        ("f2", 1, -40000.0, "add turns finite values into -inf"),
        ("f4", 1, 1.0, None),
        ("f4", np.nan, 1.0, None),
        ("f4", 0, -np.inf, None),
    ],
)
def test_the_trap_blames_only_the_instruction_that_makes_the_value(
    trap, dtype, divisor, numerator, expected
):
    x = np.full(16, 8, dtype)
    x[5] = divisor
    found = findings(trap, kernel, 1, x, divide, numerator)
    assert [finding.message for finding in found] == ([expected] if expected else [])
    for finding in found:
        assert source(finding.sites[0]).startswith(f"asc.{expected.split()[0]}(")
        assert "1 of its results" in finding.detail and finding.detail.endswith("element 5")


def test_the_trap_knows_bfloat16(trap):
    assert not findings(trap, kernel, 1, None, narrow, 3.0e38)
    (finding,) = findings(trap, kernel, 1, None, narrow, 3.4e38)
    assert finding.message == "cast turns finite values into inf"
