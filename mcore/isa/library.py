"""What the chip's library puts around an instruction: barriers, flags and scratch space."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcore.arch import Pipe
from mcore.chip import EVENT_IDS
from mcore.core.block_local import BlockLocal
from mcore.core.core import Core, running
from mcore.core.instruction import Instruction, Issue
from mcore.dispatch.relocation import PINNED
from mcore.findings import Finding, Site
from mcore.operands.enums import PIPES_OF, HardEvent
from mcore.region import Region
from mcore.trace import Kind, Step

SCRATCH_START = 184 << 10
SCRATCH_BYTES = 8 << 10
"""The top of the 910B's UB, which some calls overwrite although nothing reserves it."""

VECTOR_BARRIER = Step(Kind.BARRIER, Pipe.V)

free_event_id = BlockLocal[Callable[[HardEvent], int]](lambda: lambda event: EVENT_IDS)
"""The id that the library takes for a flag. Without a `TPipe` it is one that no kernel can hold."""


def handoff(name: str, *events: HardEvent) -> Issue:
    """Flags that the call `name` sets and at once waits for, each with the lowest free id."""
    core, stack = running.core, running.core.stack()
    known: dict[tuple[HardEvent, int], list[Step]] = {}

    def place(event: HardEvent, id: int) -> list[Step]:
        source, target = PIPES_OF[event]
        steps = [Step(kind, source, target=target, flag=id) for kind in (Kind.SET, Kind.WAIT)]
        return known.setdefault((event, id), [step.at(name, stack) for step in steps])

    def issue(args: Sequence[Any]) -> None:
        free = free_event_id.get()
        for event in events:
            key = event, free(event)
            for step in known.get(key) or place(*key):
                core.emit(step)

    return issue


def destroying(instruction: Instruction, *regions: Region) -> Instruction:
    """The instruction, with regions in which the library leaves data of its own."""
    return instruction._replace(clobbers=[*instruction.clobbers, *regions], poisons=True)


def pass_footprint(reads: Sequence[Region] = (), lost: Sequence[Region] = ()) -> Instruction:
    """A pass on V whose arithmetic is done by another instruction of the call.

    It tells the checker what the library reads and overwrites on this side of a barrier.
    """
    return Instruction(Pipe.V, [], reads, no_data, no_data, clobbers=lost, poisons=bool(lost))


def in_passes(last: Instruction) -> list[Instruction | Step]:
    """A call whose first pass leads from its sources to its clobbers, and a later one to `dst`.

    The barrier between them orders the write after all earlier vector work.
    """
    return [pass_footprint(last.reads, last.clobbers)._replace(poisons=False), VECTOR_BARRIER, last]


def departs_from_request(message: str, help: str) -> None:
    """Warn that the library does something else than a call asks, and that this run does so too."""
    running.core.report("parameter", message, help=help, severity="warning")


def no_data(*operands: object) -> None:
    """The arithmetic, or the flow, of an instruction that passes no data on."""


def scratch(name: str, nbytes: int) -> tuple[Issue, Region]:
    """The start of the library's scratch space, and the check to issue before it is overwritten."""
    core, site = running.core, Site(running.core.stack(), "V", "write", name)
    region = Region("UB", SCRATCH_START, [nbytes], None, np.dtype(np.uint8), mark=PINNED)

    def check(args: Sequence[Any]) -> None:
        if core.options.check and core.shadow.bytes["UB"].find(0, region.lo, region.hi) >= 0:
            core.observe(_LostData(core, region, site))

    return check, region


class _LostData:
    """Watches bytes of the kernel's that the library overwrites, until the kernel does so too."""

    def __init__(self, core: Core, region: Region, site: Site) -> None:
        self._core, self._site = core, site
        self._lost = region.replace(mask=core.shadow.arrays["UB"][region.lo : region.hi] == 0)

    def __call__(self, step: Step) -> None:
        core, lost = self._core, self._lost
        shift = core.offsets[-1] if step.kind is Kind.SCALAR else 0
        for region in step.reads:
            if region.hi + shift > lost.lo and (shared := lost.overlap(region.moved(shift, None))):
                core.unobserve(self)
                return core.record(self._finding(step, *shared))
        for region in step.writes:
            if region.mark != PINNED and region.memory == "UB" and region.hi + shift > lost.lo:
                self._rewritten(region.moved(shift, None))

    def _rewritten(self, region: Region) -> None:
        kept, (starts, lengths) = np.array(self._lost.mask), region.runs()
        for start, length in zip(starts - SCRATCH_START, lengths):
            kept[max(start, 0) : max(start + length, 0)] = False
        self._lost = self._lost.replace(mask=kept)
        if not kept.any():
            self._core.unobserve(self)

    def _finding(self, step: Step, first: int, last: int) -> Finding:
        return Finding(
            "capacity",
            f"data is read after {self._site.instruction} has overwritten it",
            (step.site("read"), self._site),
            f"bytes {first}..{last} of UB are scratch space of the chip's library",
            f"keep the top {SCRATCH_BYTES >> 10} KiB of UB free, from byte {SCRATCH_START}",
        )
