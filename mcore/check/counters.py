"""Cross-core flags whose counters are not back at zero when the kernel ends."""

from collections import Counter
from collections.abc import Iterator, Sequence

from mcore.check.accesses import Log
from mcore.findings import Finding
from mcore.grid import Grid, name_flag
from mcore.trace import Kind


def unpaired(grid: Grid, logs: Sequence[Log]) -> Iterator[Finding]:
    """Cross-core sets that no wait has used up when the kernel ends."""
    delivered: Counter[tuple[int, int]] = Counter()
    last_sender: dict[tuple[int, int], tuple[int, int]] = {}
    rounds: dict[tuple[int, int, range], int] = {}
    for actor, log in enumerate(logs):
        for (flag, mode), count in log.summary.cross_sets.items():
            senders, receivers = grid.route(actor, mode)
            if (flag, mode, senders) not in rounds:
                full = min(
                    logs[sender].summary.cross_sets.get((flag, mode), 0) for sender in senders
                )
                rounds[flag, mode, senders] = full
                for receiver in receivers:
                    delivered[receiver, flag] += full
                    last_sender[receiver, flag] = actor, mode
            if extra := count - rounds[flag, mode, senders]:
                detail = f"{extra} of its {count} sets are not matched by the other senders"
                yield _leak(grid, logs, actor, flag, mode, detail)
    for (receiver, flag), count in delivered.items():
        if left := count - logs[receiver].summary.cross_waits.get(flag, 0):
            actor, mode = last_sender[receiver, flag]
            detail = f"{grid.core(receiver)} ends with {left} of {count} sets not waited for"
            yield _leak(grid, logs, actor, flag, mode, detail)


def _leak(grid: Grid, logs: Sequence[Log], actor: int, flag: int, mode: int, why: str) -> Finding:
    steps = (signal.step for signal in reversed(logs[actor].summary.signals))
    step = next(s for s in steps if (s.kind, s.flag, s.mode) == (Kind.CROSS_SET, flag, mode))
    return Finding(
        "flag",
        f"{name_flag(flag)} is still set when the kernel ends",
        (step.site("set"),),
        why,
        "balance sets and waits on every core, idle ones included",
    ).on(grid.core(actor))
