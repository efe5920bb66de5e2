import linecache
import warnings

import ml_dtypes
import numpy as np

import mcore
import mcore.asc as asc

LIMIT = 4


@asc.jit
def scaled(value, factor: asc.ConstExpr[int]):
    if factor == 0:
        return 0
    return value * factor


@asc.jit
def quoted(value: "int"):  # -> annotations
    return value


@asc.jit
def unportable(x: asc.GlobalAddress, n: int, k: asc.ConstExpr[int]):  # no remark
    total = scaled(n, 2) + scaled(n, 2) + quoted(n)
    total += scaled(n, 3)  # -> ConstExpr arguments of the first call
    for i in range(n):
        inner = i
        if i > 1:
            break  # -> break
    total += inner  # -> inner here
    for i in range(n, 0, -1):  # -> never runs
        total += i
    for j in [1, 2]:  # -> anything but range
        total += j
    for j in asc.static_range(k):
        unrolled = j**2
    total += unrolled + len([k, LIMIT])
    total = min(total, n)  # -> built-in min
    total = n**2  # -> ** and ~
    if 0 < n < 9:  # -> chained comparison
        total = asc.bfloat16.sizeof()  # -> asc.bfloat16, which it lacks
    assert x.dtype.sizeof() == 2 and k > 0
    assert n > 0  # -> assert of a run-time value
    if k > 9:
        return
    if asc.get_block_idx() > n:
        return  # -> return inside
    _ = [asc.adv.TCubeTiling, asc.KernelType]  # -> asc.KernelType, which it lacks


def test_each_marked_line_is_reported_and_no_other():
    lines = enumerate(linecache.getlines(__file__), 1)
    marks = {n: text.partition("# " + "-> ")[2].strip() for n, text in lines if "# " + "->" in text}
    x = np.zeros(1, ml_dtypes.bfloat16)
    marks[unportable.__wrapped__.__code__.co_firstlineno] = "bfloat16"
    with mcore.Device(portable=True) as device, warnings.catch_warnings(action="ignore"):
        findings = device.launch(unportable, 2, x, 3, 2).findings
        device.portable = False
        assert device.launch(unportable, 2, x, 3, 2).findings == []
    found = {finding.sites[0].line: finding.message for finding in findings}
    assert {finding.kind for finding in findings} == {"portability"}
    assert sorted(found) == sorted(marks)
    assert [marks[line] for line in marks if marks[line] not in found[line]] == []
