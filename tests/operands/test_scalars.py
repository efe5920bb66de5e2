"""Typed scalars against numpy's fixed-width arithmetic and C's division."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcore.asc as asc
from tests.kit import findings, gm


@settings(max_examples=300)
@given(st.sampled_from(["int8", "int32", "int64", "uint16", "uint32"]), st.data())
def test_integers_wrap_and_truncate(name, data):
    limits, dtype = np.iinfo(name), asc.DataType(name)
    a, b = (data.draw(st.integers(limits.min, limits.max)) for _ in "ab")
    for function in (operator.add, operator.sub, operator.mul, operator.xor, operator.lt):
        expected = function(np.array([a], name), np.array([b], name))[0].item()
        assert function(asc.number(a, dtype), b) == expected
        assert function(a, asc.number(b, dtype)) == expected
    if b not in (0, -1):
        quotient = math.trunc(Fraction(a, b))
        assert asc.number(a, dtype) // b == asc.number(a, dtype) / b == quotient
        assert a % asc.number(b, dtype) == a - quotient * b


@settings(max_examples=200)
@given(st.sampled_from([16, 32]), st.data())
def test_floats_round_after_every_operation(bits, data):
    a, b = (data.draw(st.floats(width=bits)) for _ in "ab")
    name = f"float{bits}"
    for function in (operator.add, operator.mul, operator.truediv):
        with np.errstate(all="ignore"):
            expected = function(np.array(a, name), np.array(b, name))
        np.testing.assert_equal(float(function(asc.number(a, asc.DataType(name)), b)), expected)


@asc.jit
def halve(n: int):
    return n // 2


@asc.jit
def evaluate(out, expression: asc.ConstExpr, n):
    gm(out).set_value(0, expression(n, next(iter(range(-7, 0)))))


@pytest.mark.parametrize(
    ("expression", "n", "value", "warns"),
    [
        (lambda n, i: 1.0 / n, 4, 0, True),
        (lambda n, i: 1.0 / n.cast(asc.float32), 4, 0.25, False),
        (lambda n, i: n * 0.5, 4, 0, True),
        (lambda n, i: n * 2.0, 4, 8, False),
        (lambda n, i: n * n, 1 << 16, 0, True),
        (lambda n, i: n * n, np.int64(1 << 16), 1 << 32, False),
        (lambda n, i: n, 1 << 32, 0, True),
        (lambda n, i: n * n, asc.ConstExpr(1 << 16), 1 << 32, False),
        (lambda n, i: n - 1, np.uint8(0), 255, False),
        (lambda n, i: i // 2, 0, -3, False),
        (lambda n, i: halve(-7), 0, -3, False),
        (lambda n, i: n.ceildiv(4), 9, 3, False),
        (lambda n, i: 2**n, 3, 8, False),
        (lambda n, i: 2**n, -2, 0, True),
        (lambda n, i: (i < n).cast(asc.int32) * -3 // 2, 9, -1, False),
    ],
)
def test_a_changed_value_is_warned_of(a2, expression, n, value, warns):
    out = np.zeros(1)
    found = findings(a2, evaluate, 1, out, expression, n)
    assert (out[0], [f.kind for f in found]) == (value, ["scalar"] * warns)
