"""Scalar accesses that C++ makes by itself, against the same ones made through Python."""

import random
import warnings
from pathlib import Path

import numpy as np
import pytest

import mcore
import mcore.asc as asc
from mcore import cpp
from mcore.runtime.reruns.inquiry import Inquiry
from tests.kit import kinds, source

LOOP, COPY_IN, COPY_OUT, VECTOR, BARRIER, FLUSH, SYNC, FREE = range(8)
PUBLISH, POLL, CRASH, MATHS, WATCH = range(8, 13)
X, Y, W, TABLE, TILE, NOWHERE = range(6)
TENSOR, POINTER, SLICE, BRACKETS, PIECES, BYTE = range(6)
PART, UB_ELEMENTS, CORES, STEPS = 1024, 1024, 3, 18
SIZE = CORES * PART + 64
FLAG = SIZE - 1
INPUT = np.random.default_rng(0).integers(0, 1 << 20, SIZE, np.int32)


class ThroughPython(mcore.Device):
    def _request(self, *args):
        request = super()._request(*args)
        return request._replace(options=request.options._replace(grants=False))


@pytest.fixture(scope="module")
def kernel():
    return cpp.load(Path(__file__).with_name("scalars.cpp"))


@pytest.fixture(scope="module")
def devices():
    options = {"check": "warn", "profile": True, "max_steps": 100_000}
    with mcore.Device(**options) as granting, ThroughPython(**options) as general:
        yield granting, general


def walk(buffer=NOWHERE, start=0, apart=0, stride=1, way=TENSOR):
    return {"buffer": buffer, "way": way, "start": start, "apart": apart, "stride": stride}


def step(code, loads=None, stores=None, count=0, turns=1, value=0, cores=-1):
    walks = {"from": loads or walk(), "to": stores or walk()}
    return {"code": code, "cores": cores, "count": count, "turns": turns, "value": value} | walks


def launch(device, kernel, cores, steps, x=INPUT, y=None, w=None, **options):
    """The findings, and the report unless one was fatal."""
    program = {"length": len(steps), "steps": steps + [step(BARRIER)] * (STEPS - len(steps))}
    y = np.zeros(SIZE, np.int32) if y is None else y
    w = device.empty(SIZE, np.int32) if w is None else w
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mcore.KernelWarning)
        try:
            report = device.launch(kernel, cores, x, y, w, program, **options)
        except mcore.KernelError as error:
            return error.findings, None
    return report.findings, report


class RandomProgram:
    """Loops, copies and flushes that are right, around one planted fault or its harmless twin."""

    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.cores = draw.choice([1, 2, 3, 3])
        self.in_place, self.workspace, self.auto_sync = (draw.random() < 0.5 for _ in range(3))
        plants = [self.overrun, self.sharing, self.sharing, self.coinciding, self.unordered]
        plants += [self.uninitialised, self.unwritten, self.freed, self.watched, self.exchange]
        self.filled = [TABLE, TILE]
        planted = plants[seed % len(plants)]()
        self.steps = [step(VECTOR, None, walk(each), UB_ELEMENTS) for each in self.filled]
        before, after = (draw.choice([self.loop] * 4 + [self.copy, self.flush])() for _ in range(2))
        self.steps += [step(BARRIER), *before, step(BARRIER), *planted, *after]
        if self.cores == 1 and draw.random() < 0.2:
            self.steps += [self.loop()[0] | {"code": CRASH}]

    def count(self):
        return self.random.choice([12, 20, 40, 100, 300])

    def walk(self, buffers, count, **changes):
        """It stays in the core's own part of its buffer."""
        draw = self.random
        buffer, stride = draw.choice(buffers), draw.choice([1, 1, 2, 3, -1, 0])
        reach = (count - 1) * abs(stride or 1) + 2
        start = draw.randrange(PART - reach) + (reach - 2) * (stride < 0)
        return walk(buffer, start, PART * (buffer <= W), stride, draw.randrange(6)) | changes

    def loop(self, sources=(X, X, Y, TABLE, NOWHERE), targets=(Y, Y, W, TABLE, NOWHERE), count=0):
        draw, count = self.random, count or self.count()
        loads, stores = self.walk(sources, count), self.walk(targets, count)
        return [step(LOOP, loads, stores, count, draw.choice([1, 1, 3]), draw.randrange(2))]

    def copy(self):
        draw = self.random
        count, local = 8 * draw.randint(1, 64), walk(TABLE, 8 * draw.randrange(64))
        if draw.random() < 0.5:
            return [step(COPY_IN, walk(X, 8 * draw.randrange(64), PART), local, count)]
        return [step(COPY_OUT, local, walk(Y, 8 * draw.randrange(64), PART), count)]

    def flush(self):
        line = walk(Y, self.random.randrange(PART), PART)
        return [step(FLUSH, None, line, value=self.random.randrange(2))]

    def overrun(self):
        (loop,), side = self.loop((X, TILE), (Y, TILE)), self.random.choice(["from", "to"])
        end = SIZE if loop[side]["buffer"] <= W else UB_ELEMENTS
        loop[side] |= {"start": end - loop["count"] + 3, "apart": 0, "stride": 1}
        if self.cores > 1 and side == "to":  # A raw one would end the launch at a chance moment.
            loop[side]["way"] = self.random.choice([TENSOR, SLICE, BYTE])
        return [loop]

    def sharing(self):
        """The cores' parts overlap, end within a line or interleave."""
        (loop,), self.cores = self.loop((X, Y, NOWHERE), (Y,)), CORES
        count = loop["count"]
        apart, stride = self.random.choice([(count // 2, 1), (count, 1), (1, CORES), (count, 0)])
        for side in "from", "to":
            loop[side] |= {"start": 0, "apart": apart, "stride": stride}
        return [loop]

    def coinciding(self):
        (loop,), self.cores = self.loop((X, NOWHERE), (Y,), self.random.choice([12, 40])), 2
        loop["to"] |= {"apart": 0, "way": self.random.choice([TENSOR, SLICE, BYTE])}
        return [loop | {"turns": 1, "value": self.random.choice([0, 0, 1])}]

    def unordered(self):
        self.auto_sync = False
        steps = [*self.copy(), *self.loop((Y, TABLE), (Y, TABLE), 300), *self.flush(), *self.copy()]
        return steps[self.random.randrange(2) :]

    def uninitialised(self):
        """One instruction is issued before and after a loop defines more of its source."""
        self.filled, count = [TABLE], self.count() + 16
        add = step(VECTOR, walk(TILE), walk(TABLE), count + 8)
        first = step(LOOP, None, self.walk([TILE], 1, start=0, stride=1), 12)
        loads = self.walk([TABLE, TABLE, TILE], 1, start=0, stride=1)
        return [
            first,
            add,
            add,
            add,
            first | {"count": count},
            add,
            step(LOOP, loads, None, count + 3),
        ]

    def unwritten(self):
        stores = self.walk([W], 1, start=0, stride=self.random.choice([1, 2]), way=TENSOR)
        return [
            step(LOOP, None, stores, 30),
            step(LOOP, self.walk([W], 1, start=0, stride=1), None, 40),
        ]

    def freed(self):
        (loop,) = self.loop((TILE,), (TILE, Y))
        for side in "from", "to":
            loop[side]["way"] = self.random.choice([TENSOR, SLICE, BYTE])
        return [loop | {"code": FREE}] * 3

    def watched(self):
        loop = step(LOOP, *(self.walk([TABLE], 1, start=0, stride=1) for _ in range(2)), 100)
        return [loop, step(WATCH, value=1), loop, step(WATCH), loop]

    def exchange(self):
        """Core 0 stores, and the others load that after a barrier or a poll."""
        draw, way, self.cores = self.random, self.random.choice([TENSOR, POINTER]), CORES
        stores = step(LOOP, walk(X), walk(Y, way=way), 200, cores=1)
        loads = step(LOOP, walk(Y, stride=draw.choice([0, 1, 5])), None, 40, cores=6)
        if draw.random() < 0.4:
            return [stores, step(draw.choice([BARRIER, FLUSH]), value=1), step(SYNC), loads]
        poll = step(POLL, walk(Y, FLAG, way=way), None, draw.choice([1, 30]), cores=6)
        poll["value"] = draw.choice([0, 1, 1])
        return [stores, step(PUBLISH, None, walk(Y, FLAG), cores=1), poll, loads]

    def run(self, device, kernel):
        y = np.zeros(SIZE, np.int32)
        y = device.array(y) if self.in_place else y
        w = device.workspace(4 * SIZE) if self.workspace else None
        return *launch(
            device, kernel, self.cores, self.steps, y=y, w=w, auto_sync=self.auto_sync
        ), y


def compare(devices, kernel, seed):
    """Returns the kinds of finding, and "folded" if any access to GM was."""
    program = RandomProgram(seed)
    (found, report, y), (expected, reference, right) = (program.run(d, kernel) for d in devices)
    assert [str(each) for each in found] == [str(each) for each in expected], seed
    seen = {each.kind for each in found}
    if report is None:
        return seen
    assert not reference.accesses.any_folded
    if "core-race" not in seen:
        assert y.tolist() == right.tolist(), seed
    assert np.array_equal(report.stored("y"), reference.stored("y")), seed
    assert report.profile.as_json() == reference.profile.as_json(), seed
    if not any(each["code"] == POLL for each in program.steps):
        assert report.work == reference.work, seed
    return seen | {"folded" if report.accesses.any_folded else "single"}


def test_random_programs_give_the_same_results_findings_and_time(devices, kernel):
    seen = set().union(*(compare(devices, kernel, seed) for seed in range(60)))
    faults = {"out-of-bounds", "core-race", "pipe-race", "cache-line", "uninitialised", "queue"}
    assert seen >= faults | {"crash", "folded"}


@pytest.mark.soak
def test_many_more_random_programs(devices, kernel):
    for seed in range(60, 3000):
        compare(devices, kernel, seed)


def places(found):
    return {(each.kind, frozenset(site.stack for site in each.sites)) for each in found}


def test_folded_rows_show_the_races_where_a_launch_cannot_be_repeated(devices, kernel, monkeypatch):
    monkeypatch.setattr(Inquiry, "_unfolded", lambda self, first: first)
    fill = [step(VECTOR, None, walk(TABLE), UB_ELEMENTS), step(BARRIER)]
    fill += [step(COPY_OUT, walk(TABLE), walk(Y, 304), 8, cores=1)]
    for steps in (
        [step(LOOP, None, walk(Y, 0, 100), 100)],
        [step(LOOP, None, walk(Y, 0, 64, 2), 100, value=1)],
        [step(LOOP, None, walk(Y, 0, 1, 2), 500)],
        [*fill, step(LOOP, None, walk(Y, 0, 0, 16), 60, cores=2)],
    ):
        found, expected = (launch(device, kernel, 2, steps)[0] for device in devices)
        assert places(found) >= places(expected) != set()
        assert places(found) - places(expected) <= {
            ("cache-line", at) for _, at in places(expected)
        }


@pytest.mark.parametrize("ordered", [True, False])
def test_a_scatter_over_a_fill_needs_its_barrier(devices, kernel, ordered):
    steps = [step(VECTOR, None, walk(TABLE), UB_ELEMENTS), step(BARRIER)]
    steps += [step(COPY_OUT, walk(TABLE), walk(Y, 0, PART), PART), *[step(BARRIER)] * ordered]
    steps += [step(LOOP, walk(X), walk(Y, 0, PART, 0), 1000)]
    found, expected = (launch(each, kernel, 2, steps, auto_sync=False)[0] for each in devices)
    assert list(map(str, found)) == list(map(str, expected))
    assert kinds(found) == [("pipe-race", "error")] * (not ordered)


def test_cores_that_interleave_stores_are_told_without_a_row_for_each(devices, kernel):
    y, steps = np.zeros(3 << 16, np.int32), [step(LOOP, None, walk(Y, 0, 1, 3), 1 << 16, value=1)]
    (finding,), report = launch(devices[0], kernel, 3, steps, y=y)
    assert (finding.kind, len(finding.cores)) == ("cache-line", 3)
    assert "SetValue" in source(finding.sites[0])
    assert y.tolist() == [1, 2, 3] * (1 << 16)
    assert len(report.accesses.address) < 100


@pytest.mark.parametrize(
    ("count", "stride"), [(4_300_000, 1), (17_000, 1024)], ids=["long", "too wide for the bitmaps"]
)
def test_a_long_loop_takes_a_few_rows(a2, kernel, count, stride):
    y = np.zeros(count * stride, np.int32)
    steps = [step(LOOP, None, walk(Y, 0, 0, stride, BYTE), count, value=1)]
    found, report = launch(a2, kernel, 1, steps, y=y)
    assert found == [] and len(report.accesses.address) < 20
    assert (y[::stride] == 256).all() and np.count_nonzero(y) == count
    assert report.work[0].bytes_written == count


def test_a_loop_gives_each_chunk_of_a_workspace_its_poison_first(devices, kernel):
    steps = [step(LOOP, None, walk(W, stride=1024), 100, value=1)]
    steps += [step(LOOP, walk(W, stride=1024), None, 200)]
    (finding,), _ = launch(devices[0], kernel, 1, steps, w=devices[0].workspace(1 << 20))
    assert (finding.kind, finding.count) == ("uninitialised", 100)


def test_a_rerun_finds_what_granted_stores_overwrote_in_place(devices, kernel):
    """The flag is one of many stores. Were it left set, the wait would look like a mere race."""
    steps = [step(LOOP, None, walk(Y), 200, value=1, cores=1), step(FLUSH, value=1, cores=1)]
    steps += [step(POLL, walk(Y, 199), None, 1, value=1, cores=2)]
    y = devices[0].array(np.zeros(SIZE, np.int32))
    assert launch(devices[0], kernel, 2, steps, y=y)[0] == []


@pytest.mark.parametrize("flushes", [0, 1])
@pytest.mark.parametrize("count", [1, 30, 300])
def test_a_wait_that_nothing_ends_is_a_deadlock(devices, kernel, flushes, count):
    steps = [step(LOOP, walk(X), None, 1000), step(POLL, walk(Y, FLAG), None, count, value=flushes)]
    (found, _), (expected, _) = (launch(device, kernel, 2, steps) for device in devices)
    assert kinds(found) == [("deadlock", "error")]
    assert list(map(str, found)) == list(map(str, expected))


def test_an_endless_loop_meets_the_limit_on_steps(kernel):
    steps = [step(LOOP, None, walk(TABLE), 1000, 2_000_000)] * STEPS
    with mcore.Device(max_steps=1000) as device:
        (finding,), _ = launch(device, kernel, 1, steps)
    assert finding.kind == "crash" and "loads and stores" in finding.message


def test_every_use_of_freed_gm_is_counted(a2, tmp_path):
    (tmp_path / "freed.asc").write_text(
        """#include "acl/acl.h"
        __global__ __vector__ void fill(__gm__ int* y) { for (int i = 0; i < 100; ++i) y[i] = i; }
        int main() {
            int* y;
            aclrtMalloc((void**)&y, 400, ACL_MEM_MALLOC_HUGE_FIRST);
            aclrtFree(y);
            fill<<<1, nullptr, nullptr>>>(y);
        }"""
    )
    with pytest.raises(mcore.KernelError, match="used after the program freed it") as caught:
        cpp.Program(tmp_path / "freed.asc", device=a2).run()
    assert caught.value.findings[0].count == 100


def test_scalar_functions_agree_with_pythons_and_copies_keep_every_bit(a2, kernel):
    special = [0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.49999997, 65504, 65520, 1e-8, 2**31, -(2**31)]
    values = np.array([*special, 3e9, -3e9, np.inf, -np.inf, np.nan], np.float32)
    x = np.r_[
        values.view(np.int32), -1, INPUT[:100] * 2039, (INPUT[:100] / 7).astype("f4").view("i4")
    ]
    x, y = x.astype(np.int32), np.zeros(10 * len(x), np.int32)
    x[20:24] = 0x7C01_FD55  # Two signalling NaNs of half.
    assert launch(a2, kernel, 1, [step(MATHS, count=len(x))], x=x, y=y)[0] == []
    assert y[9 * len(x) :].tolist() == x.tolist()
    modes = [asc.RoundMode[f"CAST_{name}"] for name in ("RINT", "FLOOR", "CEIL", "ROUND")]
    for i, (value, results) in enumerate(zip(x.view(np.float32), y[: 9 * len(x)].reshape(-1, 9))):
        bits = (int(x[i]) << i % 33) % (1 << 64)
        with np.errstate(all="ignore"):
            assert results[:4].tolist() == [asc.scalar_cast(value, asc.int32, m) for m in modes]
            odd = float(asc.scalar_cast(value, asc.half, asc.RoundMode.CAST_ODD))
        np.testing.assert_equal(results[4:5].view(np.float16)[0], odd)
        assert results[5:].tolist() == [
            *(
                100 * f(bits, 0) + f(bits, 1)
                for f in (asc.scalar_get_count_of_value, asc.scalar_get_sff_value)
            ),
            asc.scalar_count_leading_zero(bits),
            asc.count_bits_cnt_same_as_sign_bit(bits),
        ]
    (finding,), _ = launch(a2, kernel, 1, [step(MATHS)])
    assert finding.message == "scalar_cast cannot make int32 by CAST_ODD"
