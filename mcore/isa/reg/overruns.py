"""Stores of registers that leave their buffer in UB.

Huawei's own examples store whole registers past their last buffer, where nothing else lies. So such
a store is an error only if other code uses those bytes, which is known once the block has ended.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mcore.check.intervals import union
from mcore.core.arrays import declared_arrays
from mcore.core.block_local import BlockLocal
from mcore.core.core import running
from mcore.core.memory import Allocation
from mcore.findings import Finding, Site
from mcore.isa.reg.functions import region_of

_Store = tuple[Site, Allocation]


def _first_of_block() -> dict[_Store, set[tuple[int, int]]]:
    running.core.at_end.append(_judge)
    return defaultdict(set)


_overruns = BlockLocal(_first_of_block)


def note(site: Site, buffer: Allocation, start: int, end: int) -> None:
    """A store has written these bytes, of which some lie outside `buffer`."""
    before, after = (start, min(end, buffer.start)), (max(start, buffer.end), end)
    _overruns.get()[site, buffer].update(each for each in (before, after) if each[0] < each[1])


def _judge() -> None:
    core, steps = running.core, set(running.core.steps)
    reads = [region for step in steps for region in step.reads if region.memory == "UB"]
    writes = [region for step in steps for region in step.writes if region.memory == "UB"]
    owners = {region.owner for region in reads + writes if region.owner}
    buffers = sorted(
        {*owners, *declared_arrays.get()["UB"]}, key=lambda each: (each.start, str(each))
    )
    for (site, buffer), spans in _overruns.get().items():
        starts, ends = union(*np.array(sorted(spans)).T)
        finding = Finding(
            "out-of-bounds",
            "a store runs past its buffer in UB",
            (site,),
            f"bytes {starts[0]}..{ends[-1] - 1} of UB; {buffer} holds bytes "
            f"{buffer.start}..{buffer.end - 1}",
            "mask the last lanes off with UpdateMask, or make the buffer larger",
        )
        # What encloses the buffer, as all of UB does for a bare pointer, is no neighbour of it.
        neighbours = [
            each
            for each in buffers
            if (each.start > buffer.start or each.end < buffer.end)
            and np.any((starts < each.end) & (each.start < ends))
        ]
        rows = np.c_[ends - starts, np.append(starts[1:], ends[-1]) - starts, np.ones_like(starts)]
        outside = region_of("UB", None, int(starts[0]), rows.ravel().tolist())
        if neighbours:
            fate, severity = f"it overwrites {neighbours[0]}", "error"
        elif any(region.overlap(outside) for region in reads):
            fate, severity = "other code reads those bytes", "error"
        else:
            fate, severity = "nothing else uses those bytes", "warning"
        core.record(replace(finding, detail=f"{finding.detail}; {fate}", severity=severity))
