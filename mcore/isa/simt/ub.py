"""The part of UB that threads may use. What a kernel has not declared becomes their cache of GM."""

from dataclasses import replace
from typing import NamedTuple

from mcore.chip import BLOCK, KIB
from mcore.core.arrays import declared_arrays
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.core.memory import Allocation
from mcore.findings import Fault, Finding

LEAST_CACHE, MOST_CACHE = 32 * KIB, 128 * KIB
DYNAMIC = "of dynamic UB"
"""The name under which a launch's dynamic memory is placed among the arrays."""

dynamic_bytes = BlockLocal(lambda: -1)
"""The size that the launch or its tiling has given to dynamic UB, or -1 if it has given none."""


class Access(NamedTuple):
    offset: int
    size: int
    writes: bool
    stride: int = 0
    """How far each of its site's last two steps went, if they were equal."""

    def inside(self, start: int, end: int) -> bool:
        return start <= self.offset <= end - self.size

    def __str__(self) -> str:
        return f"it touches bytes {self.offset}..{self.offset + self.size - 1} of UB"

    @property
    def outside(self) -> str:
        return f"a thread {'writes' if self.writes else 'reads'} outside"


def dynamic_array() -> Allocation | None:
    return next((a for a in declared_arrays.get()["UB"] if a.label.endswith(DYNAMIC)), None)


def declared_bytes() -> int:
    """A kernel's arrays and dynamic UB together. With no size given, the most that it may have."""
    most, dynamic = running.core.chip.ub_bytes - LEAST_CACHE, max(dynamic_bytes.get(), 0)
    arrays = [each for each in declared_arrays.get()["UB"] if each is not dynamic_array()]
    static = sum(each.end - each.start for each in arrays)
    if static + dynamic > most:
        raise Fault(
            "capacity",
            f"a kernel with SIMT code has at most {most} bytes of UB, and this one takes "
            f"{static + dynamic}",
            detail=f"its arrays take {static} and the launch gives {dynamic} of dynamic UB; the "
            f"threads need {LEAST_CACHE} for their cache of GM",
            help="use smaller arrays, or give the launch less dynamic UB",
        )
    return most if dynamic_bytes.get() < 0 else static + dynamic + -dynamic % BLOCK


class Reach(NamedTuple):
    """The verdict on an access outside the bytes that its site has reached so far."""

    allowed: range
    finding: Finding | None = None
    overread: range = range(0)
    """For a load, the bytes that it has strayed into. Its finding is an error if they matter."""


def reach_from(buffer: Allocation, access: Access) -> Reach:
    """For a pointer that says which buffer it came from."""
    end, inside = declared_bytes(), access.inside(buffer.start, buffer.end)
    if inside and access.inside(0, end):
        return Reach(range(buffer.start, min(buffer.end, end)))
    ub_bytes = running.core.chip.ub_bytes
    if inside or not access.inside(0, end if access.writes else ub_bytes):
        return _past_declared(access, end, [buffer] * inside)
    finding = _past_buffer(access, [buffer])
    if access.writes:
        return Reach(range(end), finding)
    beyond = range(buffer.start) if access.offset < buffer.start else range(buffer.end, ub_bytes)
    return Reach(range(ub_bytes), finding, beyond)


def reach(access: Access, reached: range, tensors: list[Allocation]) -> Reach:
    """For any other pointer. `tensors` are the buffers into which the kernel has taken one.

    A site may jump from one buffer to another. One that walks there at a steady stride has overrun
    the first.
    """
    end, dynamic = declared_bytes(), dynamic_array()
    buffers = [*tensors, *declared_arrays.get()["UB"]]
    around = [each for each in buffers if access.inside(each.start, each.end)]
    # On the chip, dynamic memory comes after all the arrays.
    if dynamic and dynamic.start in reached and access.offset + access.size > dynamic.end:
        verdict = _past_declared(access, dynamic.end, [])
    elif not access.inside(0, end):
        verdict = _past_declared(access, end, around)
    elif around:
        verdict = Reach(range(_hull(around).start, min(_hull(around).stop, end)))
        if left := _walked_out_of(access, buffers):
            finding = _past_buffer(access, left)
            finding = replace(
                finding, detail=f"{finding.detail}; those bytes belong to {around[0]}"
            )
            verdict = Reach(verdict.allowed, finding, verdict.allowed)
    elif tensors or (buffers and 0 < len(reached) < end):
        ends = [each.end for each in buffers if each.end < access.offset + access.size]
        starts = [each.start for each in buffers if each.start > access.offset]
        gap = range(max(ends, default=0), min(starts, default=end))
        verdict = Reach(range(end), _past_buffer(access, buffers), gap)
    else:
        verdict = Reach(range(end))
    allowed = verdict.allowed
    if reached:
        allowed = range(min(allowed.start, reached.start), max(allowed.stop, reached.stop))
    return Reach(allowed, verdict.finding, range(0) if access.writes else verdict.overread)


def _past_declared(access: Access, end: int, around: list[Allocation]) -> Reach:
    """A tensor that the cache never reaches does no harm, though the launch has not declared it."""
    ub_bytes = running.core.chip.ub_bytes
    message = f"{access.outside} the UB that its kernel has"
    detail = f"{access}, and the kernel's arrays and dynamic UB come to {declared_bytes()} bytes"
    fix = "declare a larger array, or give the launch more dynamic UB"
    if around and access.inside(0, ub_bytes - MOST_CACHE):
        allowed = range(_hull(around).start, min(_hull(around).stop, ub_bytes - MOST_CACHE))
        return Reach(allowed, Finding("out-of-bounds", message, (), detail, fix, "warning"))
    detail += "; the bytes beyond may be the threads' cache of GM"
    if access.writes or around or not access.inside(0, ub_bytes):
        raise Fault("out-of-bounds", message, detail=detail, help=fix)
    finding = Finding("out-of-bounds", message, (), detail, fix, "warning")
    return Reach(range(ub_bytes), finding, range(end, ub_bytes))


def _hull(buffers: list[Allocation]) -> range:
    return range(min(each.start for each in buffers), max(each.end for each in buffers))


def _walked_out_of(access: Access, buffers: list[Allocation]) -> list[Allocation]:
    earlier = [access._replace(offset=access.offset - back * access.stride) for back in (1, 2)]
    left = [each for each in buffers if all(step.inside(each.start, each.end) for step in earlier)]
    return [] if any(access.inside(each.start, each.end) for each in left) else left


def _past_buffer(access: Access, buffers: list[Allocation]) -> Finding:
    before = [each for each in buffers if each.start <= access.offset]
    nearest = max(before, key=lambda each: each.end, default=buffers[0])
    return Finding(
        "out-of-bounds",
        f"{access.outside} its buffer in UB",
        detail=f"{access}; {nearest} holds bytes {nearest.start}..{nearest.end - 1}",
        help="make the buffer larger, or compare the thread's index with the size first",
        severity="error" if access.writes else "warning",
    )
