"""The data that a run without arithmetic still has: small integer inputs, such as lengths.

They are known in GM until some core stores to them, and in UB from their load until a later write.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from mcore.core.dry_run import UNKNOWN
from mcore.core.instruction import Issue
from mcore.region import Region
from mcore.trace import Kind, Step

if TYPE_CHECKING:
    from mcore.core.core import Core


class Input(NamedTuple):
    """An argument whose values are in GM."""

    start: int
    end: int
    stored_at: int
    """The address of a byte of GM, which a core sets when it stores to the argument."""


class KnownData:
    """What one core knows."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._inputs: Sequence[Input] = ()
        self._in_ub: set[tuple[int, int]] = set()

    def begin(self, inputs: Sequence[Input]) -> None:
        self._inputs = inputs
        self._in_ub.clear()
        if inputs:
            self._core.observe(self._on_step)

    def _on_step(self, step: Step) -> None:
        core = self._core
        for region in step.writes:
            if region.memory == "GM":
                lo, hi = core.addresses[-1] + region.lo, core.addresses[-1] + region.hi
                for start, end, stored_at in self._inputs:
                    if start < hi and lo < end:
                        core.gm[stored_at] = 1
            elif self._in_ub and region.memory == "UB":
                base = core.offsets[-1] if step.kind == Kind.SCALAR else 0
                lo, hi = base + region.lo, base + region.hi
                self._in_ub = {run for run in self._in_ub if run[1] <= lo or hi <= run[0]}

    def _in_gm(self, address: int) -> bool:
        gm = self._core.gm
        return any(start <= address < end and not gm[at] for start, end, at in self._inputs)

    def from_gm(self, get: Callable[[Any, int], Any]) -> Callable[[Any, int], Any]:
        """A scalar load that is announced as usual, but may not know its value."""

        def load(argument: Any, address: int) -> Any:
            value = get(argument, address)
            return value if self._in_gm(address) else UNKNOWN

        return load

    def from_ub(self, get: Callable[[int], Any], size: int) -> Callable[[int], Any]:
        def load(address: int) -> Any:
            value = get(address)
            return value if any(lo <= address <= hi - size for lo, hi in self._in_ub) else UNKNOWN

        return load

    def loading(
        self, issue: Issue, gm_at: int, target: Region, execute: Callable[[int], None]
    ) -> Issue:
        """`issue`, a copy from GM to `target` in UB, which `execute` makes if it is of an input."""

        def issue_load(args: Sequence[Any]) -> None:
            issue(args)
            if self._inputs and self._in_gm(address := args[gm_at].address):
                execute(address)
                starts, lengths = target.runs()
                self._in_ub.update(zip(starts.tolist(), (starts + lengths).tolist()))

        return issue_load
