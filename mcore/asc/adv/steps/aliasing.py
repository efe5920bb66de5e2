"""Which overlaps of its tensors a routine survives. The order of its steps decides."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mcore.asc.adv.steps.footprint import Access
from mcore.asc.adv.steps.storage import Extent, Home
from mcore.asc.adv.steps.values import Part
from mcore.core.core import running
from mcore.core.instruction import elementwise
from mcore.numerics.strided_copy import assign
from mcore.region import Array


class Placed(NamedTuple):
    """A step with its addresses."""

    part: Part
    out: Access | None
    reads: list[Access]


def hulls(steps: Sequence[Placed], destroyed: Sequence[Extent]) -> dict[Home, tuple[int, int]]:
    """The bounds of all that the steps touch of each tensor."""
    found: dict[Home, tuple[int, int]] = {}
    accesses = dict.fromkeys([each for step in steps for each in (step.out, *step.reads) if each])
    spans: list[Access | Extent] = [*accesses, *destroyed]
    for each in spans:
        if each.home:
            lo, hi = found.get(each.home, (each.lo, each.hi))
            found[each.home] = min(lo, each.lo), max(hi, each.hi)
    return found


def overlaps(bounds: dict[Home, tuple[int, int]]) -> list[tuple[Home, Home]]:
    pairs = combinations(bounds.items(), 2)
    return [(a, b) for (a, (lo, hi)), (b, (start, end)) in pairs if lo < end and start < hi]


class _Writers:
    """Through which tensor each byte was last written."""

    def __init__(self, homes: Sequence[Home], end: int) -> None:
        self._numbers = {home: number for number, home in enumerate(homes, 1)}
        self._homes, self._marks = homes, bytearray(end)
        self._written: set[Access] = set()

    def _bytes(self, access: Access) -> Array:
        shape, strides = (*access.shape, access.dtype.itemsize), (*access.strides, 1)
        if access.dense:
            shape, strides = (access.hi - access.lo,), (1,)
        return np.ndarray(shape, np.uint8, self._marks, access.lo, strides)

    def write(self, access: Access) -> None:
        if access.home in self._numbers:
            self._bytes(access).fill(self._numbers[access.home])
            self._written.add(access)

    def intruder(self, access: Access) -> Home | None:
        """Another tensor, through which some of these bytes were last written."""
        if access.home in self._numbers:
            for home in {each.home for each in self._written if each.meets(access)} - {access.home}:
                if home and (self._bytes(access) == self._numbers[home]).any():
                    return home
        return None


def _runs_ahead(part: Part, out: Access, source: Access) -> bool:
    """Whether an element-wise step overwrites elements of a source before it has read them."""
    if part.flow is not elementwise or not (out.dense and source.dense and out.meets(source)):
        return False
    return out.lo > source.lo or out.hi > source.hi


def check(name: str, steps: Sequence[Placed], pairs: list[tuple[Home, Home]], end: int) -> None:
    """Report each tensor whose data the routine destroys through another that overlaps it."""
    writers = _Writers(list(dict.fromkeys(home for pair in pairs for home in pair)), end)
    harmed: dict[frozenset[Home], tuple[Home, Home]] = {}

    def harm(victim: Home | None, intruder: Home | None) -> None:
        if victim and intruder and victim is not intruder:
            harmed.setdefault(frozenset((victim, intruder)), (victim, intruder))

    for part, out, reads in steps:
        for source in reads:
            harm(source.home, writers.intruder(source))
            if out and _runs_ahead(part, out, source):
                harm(source.home, out.home)
        # A copy onto itself changes nothing.
        if out and not (part.op is assign and reads and reads[0][1:] == out[1:]):
            writers.write(out)
    for result in {
        s.out for s in steps if s.out and s.part.out and not s.part.out.storage.intermediate
    }:
        harm(result.home, writers.intruder(result))

    for victim, intruder in harmed.values():
        running.core.report(
            "parameter",
            f"{intruder.name} overlaps {victim.name}, which {name} overwrites while still in use",
            detail="some results may be wrong" if victim.at_risk else "",
            help="keep them apart",
            severity="warning" if victim.at_risk else "error",
        )
    for pair in pairs:
        temp, other = sorted(pair, key=lambda home: not home.is_temp)
        if temp.is_temp and frozenset(pair) not in harmed:
            running.core.report(
                "parameter",
                f"{temp.name} overlaps {other.name}, which {name} does not allow",
                detail="the order of its steps happens to leave the results right",
                help="keep them apart",
                severity="warning",
            )
