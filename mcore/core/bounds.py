"""Where an operand may lie, and the findings when it does not."""

from mcore.core.core import Core
from mcore.core.memory import Allocation, Argument
from mcore.core.stack import resolve
from mcore.findings import Finding, Site
from mcore.region import Region
from mcore.trace import Step


def confine(core: Core, region: Region, written: bool, faults: list[Finding]) -> Region:
    """The part of a private region that lies in its buffer. What is wrong goes in `faults`."""
    memory, owner = region.memory, region.owner
    size = len(core.buffers.reach(memory, region.hi))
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
        return region if region.fits(core.buffers.bytes[memory]) else region.clipped(0, size)
    touched = f"it touches bytes {region.lo}..{region.hi - 1} of {memory}"
    if owner and (region.lo < owner.start or region.hi > owner.end):
        faults.append(
            Finding(
                "out-of-bounds",
                f"a {verb} runs {_excess(region.lo, region.hi, owner.start, owner.end)} of its "
                f"buffer in {memory}",
                detail=f"{touched}; {owner} holds bytes {owner.start}..{owner.end - 1}",
                help="make the buffer larger, or the count, offset or stride smaller",
            )
        )
    elif (region.lo < 0 or region.hi > size) and not (owner and owner.queue):
        # A queue's buffer that reaches this far has been reported as over capacity.
        faults.append(
            Finding(
                "out-of-bounds",
                f"a {verb} runs {_excess(region.lo, region.hi, 0, size)} of {memory}",
                detail=f"{touched}, which has {size}",
            )
        )
    return region.clipped(0, size) if region.lo < 0 or region.hi > size else region


def past_argument(argument: Argument, address: int, region: Region, step: Step) -> Finding:
    """An access outside its argument. Real kernels read a little too much, so that only warns."""
    name, start, end = argument
    lo, hi = address + region.lo, address + region.hi
    verb = "write" if step.stores else "read"
    fix = "copy only what is left of the last tile, with data_copy_pad if that is not whole blocks"
    # No argument starts at 0, and no overrun lies wholly before its argument.
    stray = not start or hi <= start
    if stray:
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


def undefined_data(source: Region, address: int, step: Step) -> Finding:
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
