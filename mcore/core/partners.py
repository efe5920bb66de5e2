"""The 950's writes from one core of a block into a buffer of another.

Buffers stay private to their processes. The writer has a memory of its own for each partner's
buffer, so bounds, shadow bytes and hazards treat such a write as any other. Its bytes are then
posted, and the partner takes in what has come whenever it has waited for a cross-core flag. Unless
the two race, which `check/shared_buffers.py` reports, that is the same as sharing the buffer.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from mcore.chip import CUBE_L1, VECTOR_UBS
from mcore.core.core import Core
from mcore.core.instruction import Issue
from mcore.findings import Fault
from mcore.grid import AIV
from mcore.region import Region

_DEFINED, _UNDEFINED = 1, 2
"""The marks of posted bytes: their shadow, plus one."""


def posting(core: Core, issue: Issue, writes: Sequence[Region]) -> Issue:
    """`issue`, followed by the posting of its writes, which are all in partners' buffers."""

    def issue_and_post(args: Sequence[Any]) -> None:
        issue(args)
        for region in writes:
            _post(core, region)

    return issue_and_post


def _post(core: Core, region: Region) -> None:
    memory, raw = region.memory, np.dtype(f"u{region.dtype.itemsize}")
    if memory == VECTOR_UBS[1] and core.grid.vectors_per_block < 2:
        message = "a write goes to the second vector core, and this kernel's blocks have only one"
        raise Fault("parameter", message, help="use the kernel type MIX_AIC_1_2")
    values, marks = np.zeros(region.shape, raw), np.zeros(region.shape, raw)
    region.load(core.buffers.bytes[memory], values)
    if core.options.check:
        region.load(core.shadow.bytes[memory], marks)
        if memory == CUBE_L1:
            core.posted += blake2b(values.tobytes(), digest_size=8).digest()
    marks.view(np.uint8)[...] += _DEFINED
    if region.lo < region.hi and not core.options.rehearsal:
        core.fabric.inboxes.post(core.grid.holder(core.actor, memory), region, values, marks)


def take_in(core: Core) -> None:
    """Apply the writes that partners have posted to this core."""
    if core.taping or core.options.rehearsal or not (post := core.fabric.inboxes.take(core.actor)):
        return
    (lo, image, marks), memory = post, "UB" if core.kind == AIV else "L1"
    run, sent = slice(lo, lo + len(image)), marks != 0
    np.copyto(np.frombuffer(core.buffers.reach(memory, run.stop), np.uint8)[run], image, where=sent)
    if core.options.check:
        core.shadow.overwrite(memory, run, marks == _UNDEFINED, sent)
    if core.options.journal:
        from mcore.core.journal import note_arrival

        note_arrival(
            core,
            Region(memory, lo, sent.shape, None, image.dtype, mask=None if sent.all() else sent),
        )
