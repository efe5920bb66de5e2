"""UB bank conflicts, from the addresses of a vector instruction's operands."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mcore.arch import Arch, Pipe
from mcore.chip import BLOCK
from mcore.region import Region
from mcore.trace import Kind, Step

_REPEAT_BYTES = 256
_READ_GROUPS = 16
_SAMPLED_REPEATS = 16
"""Bank groups recur every 16 blocks, so the conflicts of strided operands do every 16 repeats."""
_KEPT = 20_000
_known: dict[object, float] = {}


def conflict_cycles(step: Step, arch: Arch) -> float:
    """What bank conflicts add to a step's cycles."""
    if step.kind is not Kind.WORK or step.pipe is not Pipe.V or step.passes:
        return 0.0
    key = arch, len(step.reads), *[region.identity() for region in step.reads + step.writes]
    if key not in _known:
        if len(_known) > _KEPT:
            _known.clear()
        _known[key] = bank_cycles(step.reads, step.writes, arch)
    return max(_known[key] - step.cycles, 0)


def bank_cycles(reads: Sequence[Region], writes: Sequence[Region], arch: Arch) -> float:
    """The cycles that UB needs to serve the operands.

    A bank group serves one read and one write in a cycle, and a bank only one of the two. A
    destination that lines up bank for bank with a source does not collide, because its write slips
    by one repeat.
    """
    sources, targets = (
        [r for r in each if r.memory == "UB" and r.size] for each in (reads, writes)
    )
    sizes = [region.size * region.dtype.itemsize for region in sources + targets]
    if not sizes:
        return 0
    repeats = -(-max(sizes) // _REPEAT_BYTES)
    sampled, span, cycles = min(repeats, _SAMPLED_REPEATS), arch.ub_bank_blocks, 0.0
    blocks = [_blocks(region, repeats, sampled) for region in sources + targets]
    for operands in zip(*blocks):
        read, written = operands[: len(sources)], set().union(*operands[len(sources) :])
        banks = [{(b // span, b % _READ_GROUPS) for b in each} for each in (written, *read)]
        held_up = set().union(*[banks[0] & each for each in banks[1:] if each != banks[0]])
        cycles += max(
            1 + len(held_up) / max(len(banks[0]), 1),
            _crowding(set().union(*read), _READ_GROUPS),
            _crowding(written, arch.ub_write_groups),
        )
    return cycles * repeats / sampled


def _blocks(region: Region, repeats: int, sampled: int) -> list[set[int]]:
    """The blocks that an operand touches in each of the first repeats."""
    edges = np.arange(sampled + 1) * region.size // repeats
    position = np.unravel_index(np.arange(edges[-1]), region.shape or (1,))
    if region.index is None:
        address = region.offset + np.dot(region.strides or (0,), position)
    else:
        address = region.offset + region.index[position]
    block = address // BLOCK
    if region.mask is not None:
        block[~region.mask[position]] = -1
    listed, cuts = block.tolist(), edges.tolist()
    return [set(listed[lo:hi]) - {-1} for lo, hi in pairwise(cuts)]


def _crowding(blocks: set[int], groups: int) -> int:
    """The most blocks that fall in one bank group."""
    return max(Counter([block % groups for block in blocks]).values(), default=0)
