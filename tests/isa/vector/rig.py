"""Runs a list of vector calls on one core, over an image of UB, through one shared kernel."""

import warnings
from operator import attrgetter
from typing import NamedTuple

import ml_dtypes
import numpy as np

import mcore
import mcore.asc as asc

BF16 = np.dtype(ml_dtypes.bfloat16)
FULL = (1 << 64) - 1


class Place(NamedTuple):
    """A tensor in the image. `nbytes` is what is left of its allocation."""

    dtype: str
    address: int
    nbytes: int

    def at(self, index):
        shift = index * np.dtype(self.dtype).itemsize
        return Place(self.dtype, self.address + shift, self.nbytes - shift)

    def view(self, dtype):
        return self._replace(dtype=np.dtype(dtype).name)


def _tensors(value):
    if isinstance(value, Place):
        dtype = asc.DataType(value.dtype)
        return asc.LocalTensor(
            dtype, asc.TPosition.VECCALC, value.address, value.nbytes * 8 // dtype.stored_bits
        )
    if isinstance(value, list):
        return [_tensors(item) for item in value]
    if isinstance(value, asc.MrgSortSrcList):
        return asc.MrgSortSrcList(*map(_tensors, vars(value).values()))
    return value


@asc.jit
def _run(image, results, size: asc.ConstExpr[int], program: asc.ConstExpr):
    gm, out, count = asc.GlobalTensor(), asc.GlobalTensor(), 0
    gm.set_global_buffer(image)
    out.set_global_buffer(results)
    ub = asc.LocalTensor(asc.uint8, asc.TPosition.VECCALC, 0, size)
    calls, blanks, kept = program
    for lo, hi in blanks:
        asc.data_copy(ub[lo:], gm[lo:], hi - lo)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for name, args, kwargs in calls:
        named = dict(zip(kwargs, map(_tensors, kwargs.values())))
        result = attrgetter(name)(asc)(*map(_tensors, args), **named)
        for value in () if result is None else result if isinstance(result, tuple) else (result,):
            asc.write_gm_bypass_dcache(results + count, value)
            count += 1
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for lo, hi in kept:
        asc.data_copy(gm[lo:], ub[lo:], hi - lo)


class Rig:
    """`put` places arrays, any other method records the `asc` call of that name, `run` runs them
    all, and indexing reads a tensor back."""

    def __init__(self, device):
        self.device = device
        self.image = bytearray()
        self.calls, self.loaded, self.kept = [], [], []

    def put(self, values, *, load=True, keep=True):
        """Without `load` the tensor starts uninitialised; without `keep` it is not read back."""
        start = len(self.image)
        self.image += values.tobytes() + bytes(-values.nbytes % 32)
        for wanted, spans in ((load, self.loaded), (keep, self.kept)):
            if wanted and spans and spans[-1][1] == start:
                spans[-1] = spans[-1][0], len(self.image)
            elif wanted:
                spans.append((start, len(self.image)))
        return Place(values.dtype.name, start, len(self.image) - start)

    def zeros(self, count, dtype="u1", **options):
        return self.put(np.zeros(count, dtype), **options)

    def scratch(self, count, dtype="u1"):
        return self.zeros(count, dtype, load=False, keep=False)

    def call(self, name, *args, **kwargs):
        self.calls.append((name, args, kwargs))

    def __getattr__(self, name):
        return lambda *args, **kwargs: self.call(name, *args, **kwargs)

    def __getitem__(self, place):
        count = place.nbytes // np.dtype(place.dtype).itemsize
        return np.frombuffer(self.image, place.dtype, count, place.address).copy()

    def run(self, **options):
        """Returns the numbers that the calls returned."""
        image, results = np.frombuffer(self.image, np.uint8).copy(), np.zeros(64, np.float64)
        program = self.calls, self.loaded, self.kept
        self.device.launch(_run, 1, image, results, len(image), program, **options)
        self.image, self.calls = bytearray(image), []
        return results.tolist()

    def findings(self, **options):
        """The severity, kind and message of each finding."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", mcore.KernelWarning)
            try:
                self.run(**options)
                found = [each.message.finding for each in caught]
            except mcore.KernelError as error:
                found = error.findings
        return [f"{each.severity}[{each.kind}]: {each.message}" for each in found]

    def error(self):
        """The kind and message of the only finding, which is an error."""
        try:
            self.run()
        except mcore.KernelError as error:
            (finding,) = error.findings
            return f"{finding.kind}: {finding.message}"
        raise AssertionError("the calls ran with no error")


class Tensors:
    """Operands for most calls: ones, a result, zero offsets, set bits and a work buffer."""

    def __init__(self, rig):
        self.a, self.out = rig.put(np.ones(8192, "f4")), rig.zeros(512, "f4")
        self.at, self.bits = rig.zeros(512, "u4"), rig.put(np.full(64, 255, "u1"))
        self.work = rig.scratch(512, "f4")


def start(device):
    rig = Rig(device)
    return rig, Tensors(rig)


def draw(dtype, count, seed=0):
    """Floats of moderate size and either sign, or integers over their whole range."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype, endpoint=True)
    return (rng.standard_normal(count) * 4).astype(dtype)


def enabled(mask, width):
    if isinstance(mask, int):
        return range(min(mask, width))
    return [lane for lane in range(width) if mask[lane // 64] >> lane % 64 & 1]


def index(repeat, lane, itemsize, blk_stride, rep_stride):
    """Where the documentation puts a lane of a repeat, in elements."""
    per_block = 32 // itemsize
    return (repeat * rep_stride + lane // per_block * blk_stride) * per_block + lane % per_block


def same(actual, expected):
    """Equal values, where any NaN equals any other."""
    actual = actual[: len(expected)]
    assert actual.dtype == expected.dtype
    if actual.dtype.kind not in "iu":
        actual, expected = actual.astype("f8"), expected.astype("f8")
    np.testing.assert_array_equal(actual, expected)
