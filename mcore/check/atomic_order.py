"""Results that depend on the order in which atomics land. It is checked only on request."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from mcore.check import races
from mcore.check.accesses import Accesses
from mcore.check.race_reports import NamedBytes, where
from mcore.findings import Finding
from mcore.trace import Step


def _order_matters(step: Step) -> bool:
    """Integer sums, maxima and minima are the same in any order. Float sums round differently."""
    operation, _, dtype = step.atomic.partition(" ")
    return operation not in ("", "max", "min") and (operation != "add" or "float" in dtype)


def check(accesses: Accesses, arguments: Sequence[NamedBytes]) -> Iterator[Finding]:
    """A finding for each pair of lines whose atomics reach the same bytes in no fixed order."""
    if not any(map(_order_matters, accesses.steps)):
        return
    # Such a pair is exactly one that would race if its atomics were plain stores.
    plain = copy(accesses)
    plain.hands_over = False
    plain.steps = [replace(s, atomic="") if _order_matters(s) else s for s in accesses.steps]
    suspects = races.suspects(plain, np.zeros(1, np.int64))
    if not suspects:
        return
    pairs = races.find(plain, suspects).pairs
    operation = accesses.each(lambda step: step.atomic if _order_matters(step) else "")[pairs]
    pairs = pairs[(operation[:, 0] == operation[:, 1]) & (operation[:, 0] != "")]
    in_a_chain = (np.bincount(pairs.ravel()) > 1)[pairs].any(axis=1)
    steps = np.sort(accesses.step[pairs], axis=1) @ [len(accesses.steps), 1]
    for key in np.unique(steps):
        group = pairs[steps == key]
        example, step = group[0], accesses.step_of(group[0, 0])
        detail = where(accesses.lo[example].max(), accesses.hi[example].min() - 1, arguments)
        # 0 + a + b equals 0 + b + a, and what the bytes held before is no longer known.
        two_terms = step.atomic.startswith("add") and not in_a_chain[steps == key].any()
        if two_terms:
            detail += "; there are only two terms, so the sum is fixed if the bytes held zero"
        yield Finding(
            "nondeterministic",
            f"the result of atomic {step.atomic} depends on an order that nothing fixes",
            tuple(accesses.site(row) for row in example),
            detail,
            "within a core, put a barrier of the storing pipe between them; between cores, store "
            "each core's part in a workspace and combine the parts after a sync_all",
            "warning" if two_terms else "error",
            tuple(map(accesses.grid.core, np.unique(accesses.actor[group]).tolist())),
            len(group),
        )
