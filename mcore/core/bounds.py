"""Where an operand may lie, and the findings when it does not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mcore.core import unwritten
from mcore.core.core import Core
from mcore.core.instruction import Issue
from mcore.core.memory import WHOLE_BUFFER, Allocation, Argument
from mcore.core.stack import resolve
from mcore.findings import Finding, Site
from mcore.region import Region
from mcore.trace import Step

_FAR = 1 << 24
"""No count or stride leads from a local buffer to a bare address this high."""
_CUBE_OPERANDS = "L0A", "L0B", "L0C"
"""Buffers that hold whole fractals, and of which no library takes a part unasked."""


def confine(core: Core, region: Region, written: bool, faults: list[Finding]) -> Region:
    """The part of a private region that lies in its buffer. What is wrong goes in `faults`."""
    memory, owner = region.memory, region.owner
    size = len(core.taped.buffers.reach(memory, region.hi))
    start, end = (owner.start, owner.end) if owner else (0, size)
    if 0 <= start <= region.lo < region.hi <= end <= size and not region.offset % region.align:
        return region
    verb = "write" if written else "read"
    if region.offset % region.align:
        faults.append(
            Finding(
                "misaligned",
                f"a {verb} of {memory} starts at an address that is not a multiple of "
                f"{region.align}",
                detail=f"byte {region.offset} of {memory}" + (f", in {owner}" if owner else ""),
                help=f"round offsets and buffer sizes up to {region.align} bytes",
            )
        )
    if region.lo == region.hi:
        return region if region.fits(core.taped.buffers.bytes[memory]) else region.clipped(0, size)
    if _spills(region, size):
        return region
    is_whole = owner and owner.label == WHOLE_BUFFER
    if is_whole and region.lo >= _FAR:
        faults.append(
            Finding(
                "out-of-bounds",
                f"a {verb} goes through a pointer that is not into {memory}",
                help="check the arguments' order, the offset's sign and the array's address space",
            )
        )
    elif owner and not is_whole and (region.lo < owner.start or region.hi > owner.end):
        faults.append(_past_buffer(region, verb))
    elif (region.lo < 0 or region.hi > size) and not (owner and owner.queue):
        # A queue's buffer that reaches this far has been reported as over capacity.
        faults.append(
            Finding(
                "out-of-bounds",
                f"a {verb} runs {_excess(region.lo, region.hi, 0, size)} of {memory}",
                detail=f"{_touched(region)}, which has {size}",
            )
        )
    return region.clipped(0, size) if region.lo < 0 or region.hi > size else region


def _touched(region: Region) -> str:
    return f"it touches bytes {region.lo}..{region.hi - 1} of {region.memory}"


def _past_buffer(region: Region, verb: str) -> Finding:
    owner = region.owner
    return Finding(
        "out-of-bounds",
        f"a {verb} runs {_excess(region.lo, region.hi, owner.start, owner.end)} of its buffer in "
        f"{region.memory}",
        detail=f"{_touched(region)}; {owner} holds bytes {owner.start}..{owner.end - 1}",
        help="make the buffer larger, or the count, offset or stride smaller",
    )


def _spills(region: Region, capacity: int) -> bool:
    """Whether a cube operand runs past the end of its tensor, but stays in L0."""
    owner = region.owner
    if region.memory not in _CUBE_OPERANDS or not owner:
        return False
    return bool(0 <= owner.start <= region.lo and owner.end < region.hi <= capacity)


def judging_spills(core: Core, issue: Issue, step: Step) -> Issue:
    """`issue`, with a finding for each operand that spills over its tensor in L0.

    Kernels often leave the padding of the last fractals out of a tensor's size. That only warns if
    no other tensor uses the bytes, which is known once the block has ended.
    """
    spills = [
        (region, verb)
        for verb, regions in (("write", step.writes), ("read", step.reads))
        for region in regions
        if region.memory in _CUBE_OPERANDS and _spills(region, core.chip.capacity(region.memory))
    ]

    def judge() -> None:
        used = [region for each in set(core.steps) for region in (*each.reads, *each.writes)]
        for region, verb in spills:
            finding = replace(_past_buffer(region, verb), sites=(step.site(),))
            excess = region.clipped(region.owner.end, region.hi)
            if not any(each.owner is not region.owner and each.overlap(excess) for each in used):
                detail = f"{finding.detail}, and no other tensor uses the rest"
                finding = replace(finding, detail=detail, severity="warning")
            core.record(finding)

    def issue_spilling(args: Sequence[Any]) -> None:
        if judge not in core.at_end:
            core.at_end.append(judge)
        issue(args)

    return issue_spilling if spills else issue


def past_argument(argument: Argument, address: int, region: Region, step: Step) -> Finding:
    """An access outside its argument. Real kernels read a little too much, so that only warns."""
    name, start, end = argument.name, argument.start, argument.end - argument.padding
    lo, hi = address + region.lo, address + region.hi
    verb = "write" if step.stores else "read"
    fix = "copy only what is left of the last tile, with data_copy_pad if that is not whole blocks"
    # No argument starts at 0: the name says what does. No overrun lies wholly before its argument.
    if not start:
        message = f"a {verb} goes through {name}"
        fix = "set the pointer, and give the kernel memory from aclrtMalloc, never the host's"
        return Finding("out-of-bounds", message, (step.site(verb),), help=fix)
    if stray := hi <= start:
        fix = "check the offset's sign, and that the pointer is into GM that is still allocated"
    return Finding(
        "out-of-bounds",
        f"a {verb} runs {_excess(lo, hi, start, end)} of argument {name}",
        (step.site(verb),),
        f"it touches bytes {lo - start}..{hi - start - 1} of {name}, which has {end - start}",
        fix,
        severity="error" if step.stores or stray else "warning",
    )


def use_after_free(allocation: Allocation, site: Site) -> Finding:
    return Finding(
        "queue",
        "a tensor is used after free_tensor gave its buffer back",
        (site, Site(resolve(allocation.freed_at), action="free", instruction="free_tensor")),
        allocation.label,
        "free the tensor after its last use",
    )


def undefined_data(core: Core, source: Region, step: Step) -> Finding:
    """The finding for a step that stores or reads undefined bytes of `source`."""
    if load := core.shadow.load_behind(source):
        return unwritten.finding(load, step.site("use"), stored=step.gm is not None)
    address = core.shadow.first_undefined(source)
    return Finding(
        "uninitialised",
        "values that were never initialised are " + ("stored to GM" if step.gm else "read"),
        (step.site("read"),),
        f"from byte {address} of {source.memory}" + (f", {source.owner}" if source.owner else ""),
        "these bytes were never written, or were computed from bytes that were not; fill the "
        "padding first, or leave it out",
    )


def _excess(lo: int, hi: int, start: int, end: int) -> str:
    return f"{hi - end} bytes past the end" if hi > end else f"{start - lo} bytes before the start"
