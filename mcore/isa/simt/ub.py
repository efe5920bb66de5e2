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


def reach(
    access: Access, reached: range, tensors: list[Allocation]
) -> tuple[range, Finding | None]:
    """Judge an access outside the bytes that its site has `reached`, and widen those.

    `tensors` are the buffers into which the kernel has taken a pointer. A pointer does not say
    which of them it came from, so a site may jump from one to another. One that walks there
    at a steady stride has most likely overrun the first.
    """
    end, dynamic = declared_bytes(), dynamic_array()
    buffers = [*tensors, *declared_arrays.get()["UB"]]
    around = [each for each in buffers if access.inside(each.start, each.end)]
    # On the chip, dynamic memory comes after all the arrays.
    leaves_dynamic = dynamic and dynamic.start in reached and access.offset >= dynamic.end
    finding, spans = None, [range(each.start, min(each.end, end)) for each in around]
    if leaves_dynamic or not access.inside(0, end):
        never_cache = running.core.chip.ub_bytes - MOST_CACHE
        message = f"{access.outside} the UB that its kernel has"
        detail = f"{access}, and the kernel's arrays and dynamic UB come to {end} bytes"
        fix = "declare a larger array, or give the launch more dynamic UB"
        if leaves_dynamic or not (around and access.inside(0, never_cache)):
            detail += "; the bytes beyond may be the threads' cache of GM"
            raise Fault("out-of-bounds", message, detail=detail, help=fix)
        finding = Finding("out-of-bounds", message, (), detail, fix, "warning")
        spans = [range(each.start, min(each.end, never_cache)) for each in around]
    elif not around:
        spans = [range(end)]
        if tensors or (buffers and 0 < len(reached) < end):
            finding = _past_buffer(access, buffers)
    else:
        finding = _into_neighbour(access, buffers)
    spans += [reached] * bool(reached)
    return range(min(each.start for each in spans), max(each.stop for each in spans)), finding


def _into_neighbour(access: Access, buffers: list[Allocation]) -> Finding | None:
    earlier = [access._replace(offset=access.offset - back * access.stride) for back in (1, 2)]
    left = [each for each in buffers if all(step.inside(each.start, each.end) for step in earlier)]
    if not left or any(access.inside(each.start, each.end) for each in left):
        return None
    finding = _past_buffer(access, left)
    return replace(finding, message=f"{finding.message}, and into the next", severity="warning")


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
