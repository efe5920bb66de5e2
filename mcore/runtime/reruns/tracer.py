"""Running a launch again and again, to follow a value back from core to core.

A core follows a value only as far as its loads. The host finds the store behind each of those, and
asks that store's core in the next run.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import isfinite
from time import monotonic_ns

import numpy as np

from mcore.check.accesses import Accesses
from mcore.core.provenance import Link, Query, Source
from mcore.core.unwritten import POISON_WORD, WORD
from mcore.findings import Site
from mcore.runtime.gm.rewind import Inputs
from mcore.runtime.launch import Launch
from mcore.runtime.report import stores_to
from mcore.runtime.workers.messages import Stop

_MAX_QUERIES = 6
"""The most values that one run follows."""


def links_behind(link: Link | None) -> list[Link]:
    """A link and all that lead to it, each once, depth first."""
    found: dict[Link, None] = {}
    waiting = [link] if link else []
    while waiting:
        if (link := waiting.pop()) not in found:
            found[link] = None
            waiting += [source.link for source in reversed(link.by_weight) if source.link]
    return list(found)


class Tracer:
    """Made before a launch runs. Each method leaves GM as it was then."""

    def __init__(self, launch: Launch, has_atomics: bool) -> None:
        self._launch, self._inputs = launch, Inputs(launch.arguments)
        options = launch.request.options._replace(journal=True, grants=False)
        self._request = launch.request.again(options=options)
        if has_atomics and not options.scheduled:  # Every run must take them in the same order.
            self._request = self._request._replace(
                options=options._replace(scheduled=True), schedule=0
            )
        self.repeats = True
        """Whether every element came out as it did before."""
        self.entering: list[Source] = []
        """The elements that were loaded as the launch found them."""

    def follow(self, root: Source, site: Site, stores: int, runs: int) -> int:
        """Give a link to an element that `site` stored. Returns how many of the runs are left."""
        query = self._root = Query(root.address, root.dtype, root.value, stores, or_later=True)
        asked = [(site.actor(self._launch.grid), query, root)]
        if site.action == "atomic":  # Another core may be the last in this order.
            accesses = self._run({})
            root.stamp = monotonic_ns()
            asked = [*self._stores_behind([root], accesses)]
        while asked and runs:
            runs -= 1
            queries = defaultdict(list)
            for actor, query, _ in asked:
                queries[actor].append(query)
            accesses = self._run(queries)
            answers = {o.actor: iter(o.links or ()) for o in self._launch.outcomes}
            for actor, _, source in asked:
                source.link = next(answers[actor], None)
            loads = [load for _, _, source in asked for load in _loads(source.link)]
            loads.sort(key=lambda load: isfinite(load.value))
            asked = [*self._stores_behind(loads, accesses)][:_MAX_QUERIES]
        return runs

    def _run(self, queries: dict[int, list[Query]]) -> Accesses:
        try:
            accesses = self._launch.record(self._request._replace(queries=queries)).accesses
            gm, (address, dtype, value, *_) = self._launch.arguments.arena.bytes, self._root
            self.repeats &= str(dtype.decode(dtype.codec.unpack_from(gm, address)[0])) == str(value)
            return accesses
        finally:
            self._inputs.restore()

    def _stores_behind(
        self, loads: list[Source], accesses: Accesses
    ) -> Iterator[tuple[int, Query, Source]]:
        for load in loads:
            at = load.address
            rows = stores_to(accesses, at)
            rows = rows[accesses.stamp[rows] < load.stamp]
            if len(rows):
                actor = int(accesses.actor[rows[accesses.stamp[rows].argmax()]])
                own = int(np.count_nonzero(accesses.actor[rows] == actor))
                yield actor, Query(at, load.dtype, load.value, own), load
            else:
                word = np.frombuffer(self._launch.arguments.arena.bytes, "<u4", 1, at - at % WORD)
                load.unwritten = bool(word[0] == POISON_WORD)
                self.entering.append(load)

    def stop_at(self, site: Site, report: str) -> None:
        """Open the debugger just before a link's instruction."""
        stop = Stop(site.actor(self._launch.grid), None, site.time, report)
        try:
            self._launch.execute(self._request._replace(stop=stop))
        finally:
            self._inputs.restore()


def _loads(link: Link | None) -> Iterator[Source]:
    for each in links_behind(link):
        yield from (source for source in each.sources if source.memory == "GM")
