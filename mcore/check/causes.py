"""One missing flag is one finding, however many pairs of lines it leaves unordered.

A race is *implied* if the flags that earlier races lack would order it too. Each of those flags is
taken to stand just before the second access of its race.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from mcore.findings import Finding, Frame
from mcore.region import Array, Integers

_NAMED = 6


def implied(pipes: Integers, earlier: Integers, later: Integers) -> Array:
    """Which races are implied, given the times of their two accesses.

    `pipes` has one number for each core and pair of pipes.
    """
    result, flagged = np.ones(len(pipes), bool), dict[int, int]()
    order = np.lexsort((-earlier, later))
    columns = (column.tolist() for column in (order, pipes[order], earlier[order], later[order]))
    for race, pair, first, second in zip(*columns):
        if first >= flagged.get(pair, 0):
            result[race], flagged[pair] = False, second
    return result


def without_implied(findings: list[Finding]) -> list[Finding]:
    """The findings to show. A race that a comment accepts gets no flag, so then all are shown."""
    findings = _without_echoes(findings)
    if any(finding.kind == "pipe-race" and finding.accepted for finding in findings):
        return findings
    alike: dict[tuple[str, ...], set[Frame]] = defaultdict(set)
    for finding in findings:
        if finding.implied:
            alike[_pipes(finding)].update(site.frame for site in finding.sites)
    return [_naming(each, alike[_pipes(each)]) for each in findings if not each.implied]


def _without_echoes(findings: list[Finding]) -> list[Finding]:
    """Leave out the uses of unwritten GM that another finding explains.

    Whether an access that races finds its bytes still unwritten depends on the schedule. And a
    float atomic leaves poison as it is, for the next load of that argument to find again.
    """

    def action(finding: Finding) -> str:
        return finding.sites[0].action if finding.kind == "uninitialised" and finding.sites else ""

    def argument(finding: Finding) -> str:
        return finding.detail.partition(" of argument ")[2]

    racing = {site.stack[0] for f in findings if f.kind == "core-race" for site in f.sites}
    summed = {argument(each) for each in findings if action(each) == "atomic"}
    return [
        each
        for each in findings
        if not (action(each) in ("load", "atomic") and each.sites[0].stack[0] in racing)
        and not (action(each) == "load" and argument(each) in summed)
    ]


def _pipes(finding: Finding) -> tuple[str, ...]:
    return finding.kind, *(site.pipe for site in finding.sites)


def _naming(finding: Finding, lines: set[Frame]) -> Finding:
    """`finding`, with the other lines that race between the same two pipes."""
    others = sorted(lines - {site.frame for site in finding.sites})
    if not others:
        return finding
    named = ", ".join([*map(str, others[:_NAMED]), *["..."] * (len(others) > _NAMED)])
    return replace(finding, detail=f"{finding.detail}\nthese two pipes also race at {named}")
