import numpy as np
import pytest

import mcore
import mcore.asc as asc
from tests.kit import gm

SCALE = asc.ConstExpr(3)
ELEMENT = asc.ConstExpr(asc.int16)


@asc.jit
def halves(typed, constant: asc.ConstExpr[int], *, bias=0):
    return typed // 2 + bias, constant // 2


class Counter:
    @asc.jit
    def twice(self, n):
        return 2 * n


@asc.jit
def semantics(out, n, wide, k: asc.ConstExpr[int]):
    values = [
        *halves(-7, -7),
        *halves(constant=n, typed=k, bias=10),
        n.dtype.sizeof(),
        wide.dtype.sizeof(),
        isinstance(k, int),
        SCALE * ELEMENT.sizeof(),
        asc.ConstExpr(5) // -2,
        Counter().twice(4).ceildiv(3),
        asc.property(asc.DEFAULT_C0_SIZE),
        asc.property(asc.ONE_BLK_SIZE).dtype.sizeof(),
        asc.property(asc.TOTAL_L1_SIZE),
        asc.property(asc.TOTAL_L0C_SIZE),
        sum(i * 0.5 for i in asc.static_range(5)),
    ]
    asc.inline("// nothing to run")
    for i, value in enumerate(values):
        gm(out).set_value(i, value)


def test_typed_and_constant_values_follow_their_own_arithmetic(a2):
    out = np.zeros(15, np.int32)
    a2.launch(semantics, 1, out, -3, np.int64(1), asc.ConstExpr(-5), opt_level=2)
    assert out.tolist() == [-3, -4, 8, -2, 4, 8, 1, 6, -3, 3, 32, 2, 524160, 131072, 5]


def test_on_the_host_a_jit_function_is_plain_python():
    assert halves(-7, -7) == (-4, -4)
    with pytest.raises(RuntimeError, match=r"kernel\[blocks\]"):
        asc.jit(lambda: asc.get_block_idx())()


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda x: None, {"fast": True}, "unknown jit option fast"),
        (lambda debug: None, {}, "name of an option"),
        (lambda *xs: None, {}, "name each"),
        (len, {}, "decorates a function"),
    ],
)
def test_a_bad_decoration_names_its_cause(function, options, cause):
    with pytest.raises(TypeError, match=cause):
        asc.jit(function, **options)


def test_a_generator_is_no_kernel(a2):
    with pytest.raises(TypeError, match="a launch would not run it"):
        a2.launch(asc.jit(lambda: (yield)), 1)


def test_a_parameter_may_be_called_timeout(a2):
    @asc.jit
    def kernel(out, *, timeout=1):
        gm(out).set_value(0, timeout)

    with a2.current():
        kernel[1](out := np.zeros(1, np.int32), timeout=500, opt_level=2)
    assert out[0] == 500


@asc.jit
def failing(what: asc.ConstExpr[str]):
    if what == "inline":
        asc.inline("AscendC::Trap();")
    asc.static_assert(what != "assert", "tiles are too small")
    asc.trap()


@pytest.mark.parametrize(
    ("what", "kind", "text"),
    [("inline", "unsupported", "Trap"), ("assert", "crash", "too small"), ("", "crash", "trap")],
)
def test_a_kernel_that_cannot_go_on_says_why(a2, what, kind, text):
    with pytest.raises(mcore.KernelError, match=text) as caught:
        a2.launch(failing, 1, what)
    assert [finding.kind for finding in caught.value.findings] == [kind]


@asc.jit
def add_tile(x, y, at):
    a, b = asc.LocalTensorAuto(x.dtype, (8, 1024)), asc.LocalTensorAuto(x.dtype, 8192)
    asc.data_copy(a, gm(x + at), 8192)
    asc.data_copy(b, gm(y + at), 8192)
    asc.add(a, a, b, 8192)
    asc.data_copy(gm(y + at), a, 8192)


@asc.jit
def unsynchronised(x, y):
    pair = [asc.LocalTensorAuto(asc.int32, 8) for _ in asc.static_range(2)]
    own = asc.TBuf()
    asc.TPipe().init_buffer(own, 32)
    assert [t.get_phy_addr() for t in (*pair, own.get(asc.int32))] == [0, 32, 64]
    for i in range(8):  # Eight tiles of their own would not fit UB.
        add_tile(x, y, i * 8192)


def test_automatic_tensors_are_allocated_by_site_and_order_the_core(a2):
    x, y = np.arange(1 << 16, dtype=np.float32), np.ones(1 << 16, np.float32)
    a2.launch(unsynchronised, 1, x, y)
    assert (y == x + 1).all()
    with pytest.raises(mcore.KernelError, match="pipe-race"):
        a2.launch(unsynchronised, 1, x, y, insert_sync=False)
