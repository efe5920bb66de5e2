"""The data that a case's inputs get, and the small floats that only have codes."""

import numpy as np
import pytest

from mcore import Chip
from mcore.cpp.project.definition import Definition, Port
from mcore.cpp.project.tensor_spec import stored
from mcore.testing import Draw, Mismatch
from mcore.testing.projects import coded_types, results
from mcore.testing.projects.golden import Golden
from mcore.testing.projects.input_data import contents
from mcore.testing.projects.setups import Setup, Tensor
from mcore.testing.projects.tolerances import Tolerance


def drawn(dtype, *limits, size=4000):
    return contents("x", Tensor((size,), dtype, limits=limits), Draw())


@pytest.mark.parametrize(
    ("limits", "low", "high"), [((), 1 / 8, 128), ((-2, 2), 1 / 8, 2), ((4, 16), 4, 16)]
)
def test_scales_are_positive(limits, low, high):
    scales = drawn("float8_e8m0fnu", *limits).astype(np.float32)
    assert low <= scales.min() < scales.max() <= high


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_whole_range_has_values_of_every_size(dtype):
    x = drawn(dtype, -np.inf, np.inf).astype(np.float64)
    assert 0.4 < (abs(x) < 1).mean() < 0.6 and 0.4 < (x < 0).mean() < 0.6
    assert np.isinf(x).sum() == 2 and (abs(x) > 1e4).sum() > 50


@pytest.mark.parametrize(
    ("dtype", "kit_name"),
    [
        ("hifloat8", "hifloat8"),
        ("float4_e1m2", "float4_e1m2"),
        ("float4_e2m1fn", "float4_e2m1"),
        ("float8_e8m0fnu", "float8_e8m0"),
    ],
)
def test_a_golden_has_the_kits_small_floats(tmp_path, dtype, kit_name):
    en_dtypes = pytest.importorskip("en_dtypes")

    def golden(x, input_dtypes):
        assert x.dtype == getattr(en_dtypes, kit_name) and input_dtypes == (kit_name,)
        return x

    ports = (Port("x"),), (Port("y"),)
    definition = Definition("Copy", *ports, (), (), (), {}, False, False, False)
    functions = {"golden": golden, "input": lambda x: np.maximum(x.astype(np.float32), 1)}
    reference = Golden(tmp_path / "golden.py", definition, Chip.of("950"), functions)
    setup = Setup({"x": (Tensor((99,), dtype),)})
    inputs = reference.inputs(setup, {"x": drawn(dtype, 0.5, 1.75, size=99)}, 0)
    (expected,) = reference.outputs(setup, inputs)
    assert 1 == expected.astype(np.float32).min() < expected.astype(np.float32).max()

    wanted = results.Wanted(expected, Tolerance(0, 0), False, True, dtype)
    assert results.compare_one("y", inputs["x"], wanted) == 0
    inputs["x"].view(np.uint8)[7] ^= 1
    with pytest.raises(Mismatch, match="1 of 99"):
        results.compare_one("y", inputs["x"], wanted)


def test_codes_of_four_bits_are_packed_for_a_launch():
    codes = np.uint8([[1, 2, 3]])
    packed = stored(coded_types.for_launch(codes, "float4_e1m2"))
    assert packed.tolist() == [0x21, 0x03]
    assert coded_types.from_launch(packed, "float4_e1m2", (1, 3)).tolist() == [[1, 2, 3]]
