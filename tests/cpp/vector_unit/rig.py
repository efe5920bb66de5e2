"""One kernel that runs any of many lines of register-level code, since building is slow.

A line has registers `a`, `b` and `d` and the mask `m`, loaded from the test's arrays, and leaves
its results in `d` and `e`. `R(T, a)` takes a register as one of `T`, and `P(T, ab)` takes `a` and
`b` as a pair. `in(T)` points at this turn's `a` in UB, which `b` follows, and `out(T)` at two
registers' worth of 0x55.
"""

import ml_dtypes
import numpy as np

from mcore import cpp
from mcore.isa.reg.lanes import ELEMENTS

TURNS, WIDTH = 32, 256
NUMPY = {
    f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)
}
NUMPY |= {"f16": np.dtype("f2"), "f32": np.dtype("f4"), "bf16": np.dtype(ml_dtypes.bfloat16)}

_SOURCE = """
using namespace AscendC;
using namespace AscendC::Reg;
%s
#define R(T, x) ((RegTensor<T>&)x)
#define P(T, x) ((RegTensor<T, RegTraitNumTwo>&)x)
#define in(T) ((T*)from)
#define out(T) ((T*)(to + 512))

__simd_vf__ void Turn(uint8_t* from, uint8_t* to, int which)
{
    RegTensor<u8> ab[2], de[2], &a = ab[0], &b = ab[1], &d = de[0], &e = de[1];
    MaskReg m, all = CreateMask<u8>(), n;
    UnalignReg u;
    LoadAlign(a, from), LoadAlign(b, from + 256), LoadAlign(d, from + 512);
    LoadAlign(m, from + 768);
    Duplicate(e, 0x55), StoreAlign(to + 512, e, all), StoreAlign(to + 768, e, all);
    LocalMemBar<MemType::VEC_ALL, MemType::VEC_ALL>();
    switch (which) { %s }
    StoreAlign(to, d, all), StoreAlign(to + 256, e, all);
}

__global__ __vector__ void lines(GM_ADDR x, GM_ADDR y, int which, int saturation)
{
    constexpr int BYTES = %d * 1024;
    GlobalTensor<u8> from, to;
    from.SetGlobalBuffer(x), to.SetGlobalBuffer(y);
    LocalTensor<u8> loaded(TPosition::VECIN, 0, BYTES), made(TPosition::VECOUT, BYTES, BYTES);
    DataCopy(loaded, from, BYTES), PipeBarrier<PIPE_ALL>();
    SetCtrlSpr<60, 60>(saturation != 1), SetCtrlSpr<48, 48>(saturation != 2);
    for (int at = 0; at < BYTES; at += 1024) {
        Turn((u8*)loaded.GetPhyAddr(at), (u8*)made.GetPhyAddr(at), which);
    }
    PipeBarrier<PIPE_ALL>(), DataCopy(to, made, BYTES);
}
"""
BY_TRAIT, BY_REGISTER = 1, 2
"""Each cast's `SatMode` decides, or the control register makes floats saturate."""


class Lines:
    def __init__(self, directory, device, lines):
        self._device, self._numbers = device, {line: at for at, line in enumerate(lines)}
        names = "".join(f"using {short} = {name}; " for short, name in ELEMENTS.items())
        cases = "".join(f"case {at}: {{ {line}; }} break;\n" for line, at in self._numbers.items())
        (path := directory / "lines.cpp").write_text(_SOURCE % (names, cases, TURNS))
        self._kernel = cpp.load(path, chip=device.chip)

    def run(self, line, a, b=None, d=None, mask=None, saturation=0):
        """`d`, `e` and what is at `out`, as bytes with a row for each turn."""
        x, y = np.zeros((2, TURNS, 4, WIDTH), np.uint8)
        for plane, values in enumerate((a, b, d)):
            if values is not None:
                x[:, plane] = np.ascontiguousarray(values).view(np.uint8).reshape(TURNS, WIDTH)
        x[:, 3, :32] = 255 if mask is None else np.packbits(mask, axis=1, bitorder="little")
        self._device.launch(self._kernel, 1, x, y, self._numbers[line], saturation)
        return y[:, 0].copy(), y[:, 1].copy(), y[:, 2:].reshape(TURNS, -1).copy()


def noise(seed, dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, 256, (TURNS, WIDTH), np.uint8).view(dtype)


def random_mask(seed=9):
    """A bit for each byte. The first turn has none set, and the second all."""
    mask = noise(seed) > 80
    mask[0], mask[1] = False, True
    return mask


LINES = []
"""Those of all the tests, which add them as they are collected."""


def line(text):
    LINES.append(text)
    return text


def same(actual, expected, spacings=0):
    actual = actual.view(expected.dtype).reshape(expected.shape)
    if expected.dtype.kind in "iub":
        return np.testing.assert_array_equal(actual, expected)
    rtol = spacings * float(ml_dtypes.finfo(expected.dtype).eps)
    np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol=rtol, atol=0)


def numbers(seed, short):
    dtype = NUMPY[short]
    if dtype.kind in "iu":
        return noise(seed, dtype)
    values = np.random.default_rng(seed).uniform(0.3, 6, noise(0, dtype).shape)
    values[:, ::3] *= -1
    values[2, seed : 3 * seed + 3 : seed + 1] = np.nan
    return values.astype(dtype)
