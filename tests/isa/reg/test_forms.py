"""The 950's further forms of calls on tensors, from C++."""

import math

import numpy as np
import pytest

from mcore import cpp

COUNT = 64
TINY = np.float32(2**-140)
FORMS = {
    "Subs(d, 2.0f, a, 64)": lambda a, b: 2 - a,
    "Divs(d, a, b[3], 64)": lambda a, b: a / b[3],
    "Subs<BinaryDefaultType, true, FIRST>(d, a[5], b, 64)": lambda a, b: a[5] - b,
    "Duplicate(d, a[1], 64)": lambda a, b: a[1],
    "Select(d, b, 7.0f, a, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64)": lambda a, b: np.where(
        np.unpackbits(b.view("u1"), count=COUNT, bitorder="little"), 7, a
    ),
    "Truncate<float, RoundMode::CAST_FLOOR>(d, a, 64)": lambda a, b: np.floor(a),
    "Duplicate(d, 0x1p-140f, 64), PipeBarrier<PIPE_V>(), Div<float, KEEPS>(d, d, b, 64)": (
        lambda a, b: TINY / b
    ),
    "Erf<float, false, PRECISE>(d, a, 64)": lambda a, b: [*map(math.erf, a)],
    "Power<float, false, DOUBLE>(d, 2.0f, a, 64)": lambda a, b: 2 ** a.astype(float),
    "GetBroadcastTilingInfo<float>(3, to, from, false, how), Broadcast(d, a, to, from, &how)": (
        lambda a, b: np.broadcast_to(a[:8].reshape(2, 1, 4), (2, 8, 4)).ravel()
    ),
}
SOURCE = """
using namespace AscendC;
constexpr BinaryConfig FIRST = {0};
constexpr DivConfig KEEPS = {DivAlgo::PRECISION_0ULP_FTZ_FALSE};
constexpr ErfConfig PRECISE = {ErfAlgo::SUBSECTION_POLYNOMIAL_APPROXIMATION};
constexpr PowerConfig DOUBLE = {PowerAlgo::DOUBLE_FLOAT_TECH};
__global__ __vector__ void forms(GM_ADDR x, GM_ADDR y, int which) {
    GlobalTensor<float> in, out;
    in.SetGlobalBuffer((float*)x), out.SetGlobalBuffer((float*)y);
    LocalTensor<float> a(TPosition::VECIN, 0, 128), b = a[64], d(TPosition::VECOUT, 512, 64);
    uint32_t to[] = {2, 8, 4}, from[] = {2, 1, 4};
    BroadcastTiling how;
    DataCopy(a, in, 128), PipeBarrier<PIPE_ALL>();
    switch (which) { %s }
    PipeBarrier<PIPE_ALL>(), DataCopy(out, d, 64);
}"""


@pytest.fixture(scope="module")
def kernel(a5, build_cache, tmp_path_factory):
    path = tmp_path_factory.mktemp("forms") / "forms.cpp"
    path.write_text(SOURCE % "".join(f"case {at}: {x}; break;\n" for at, x in enumerate(FORMS)))
    return cpp.load(path, chip=a5.chip)


@pytest.mark.parametrize("form", FORMS)
def test_a_form_computes_what_numpy_does(a5, kernel, form):
    x = np.random.default_rng(0).uniform(-3, 3, (2, COUNT)).astype(np.float32)
    y = np.zeros(COUNT, np.float32)
    a5.launch(kernel, 1, x, y, list(FORMS).index(form))
    np.testing.assert_array_equal(y, np.float32(FORMS[form](*x)))
