"""Launching a kernel again with some of its synchronisation taken out."""

import pickle
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count
from unittest.mock import patch

import numpy as np

from mcore.arch import Pipe
from mcore.core.core import running
from mcore.grid import AIV, Grid
from mcore.trace import Kind
from tests.check import oracle
from tests.kit import findings

_OPS = {
    Kind.WORK: "work",
    Kind.SET: "set",
    Kind.WAIT: "wait",
    Kind.BARRIER: "barrier",
    Kind.DRAIN: "drain",
    Kind.CROSS_SET: "cross_set",
    Kind.CROSS_WAIT: "cross_wait",
}


@dataclass(eq=False)
class Mutable:
    """A kernel that skips the steps in `removed`, each given as (actor, position in its trace)."""

    kernel: object

    def __depends_on__(self):
        return (self.kernel,)

    def bind(self, args, kwargs):
        extra = {name: kwargs.pop(name) for name in ("removed", "log")}
        call = self.kernel.bind(args, kwargs)
        return call._replace(kernel=self, arguments=call.arguments | extra)

    def run(self, arguments):
        core, log = running.core, arguments.pop("log")
        removed = {at for actor, at in arguments.pop("removed") if actor == core.actor}

        def unless_removed(signal):
            return lambda *args: len(core.steps) - 1 in removed or signal(*args)

        # Flags inside a core exist only in its trace, but those between cores really block.
        signals = {
            name: unless_removed(getattr(core.fabric, name)) for name in ("set_flag", "wait_flag")
        }
        try:
            with patch.multiple(core.fabric, **signals):
                self.kernel.run(arguments)
                core.end()
        finally:
            core.steps[:] = [step for at, step in enumerate(core.steps) if at not in removed]
        if log:
            record = core.rules, core.steps, list(core.addresses)
            (log / str(core.actor)).write_bytes(pickle.dumps(record))


@dataclass(frozen=True)
class Mutation:
    removed: frozenset
    balanced: bool
    """Whether every wait that is left still has its set, and the reverse."""
    site: tuple


class Subject:
    """One launch of an operator, with the traces that it leaves when nothing is removed."""

    def __init__(self, operator, case, device, cores, log, mutables):
        with patch.object(device, "launch", wraps=device.launch) as launch:
            operator.check(case, device=device, cores=cores)
        kernel, self._blocks, *self._args = launch.call_args.args
        self._device, self._kernel = device, mutables.setdefault(kernel, Mutable(kernel))
        self._grid = Grid.of(kernel.bind(tuple(self._args), {}).kernel_type, self._blocks)
        assert not self.findings(frozenset(), log)
        actors = range(self._grid.actors)
        records = [pickle.loads((log / str(actor)).read_bytes()) for actor in actors]
        self._rules, self._traces, self._addresses = zip(*records)
        self._programs = self._translate()

    def findings(self, removed, log=None):
        options = {"removed": removed, "log": log}
        return findings(self._device, self._kernel, self._blocks, *self._args, **options)

    def _steps(self):
        for actor, trace in enumerate(self._traces):
            for at, step in enumerate(trace):
                yield (actor, at), step

    def _senders(self):
        """Who sets each cross-core flag of each actor."""
        senders = {}
        for (actor, _), step in self._steps():
            if step.kind == Kind.CROSS_SET:
                sources, receivers = self._grid.route(actor, step.mode)
                senders |= {(receiver, step.flag): sources for receiver in receivers}
        return senders

    def _exchanges(self):
        """For each set and wait, all those that belong with it: the k-th of each on one flag."""
        senders, seen, members, result = self._senders(), defaultdict(count), defaultdict(set), {}
        for (actor, at), step in self._steps():
            if step.kind in (Kind.SET, Kind.WAIT):
                flag = actor, step.pipe, step.target, step.flag
            elif step.kind == Kind.CROSS_SET:
                flag = self._grid.route(actor, step.mode)[0], step.flag
            elif step.kind == Kind.CROSS_WAIT:
                flag = senders[actor, step.flag], step.flag
            else:
                continue
            result[actor, at] = members[flag, next(seen[actor, step.kind, flag])]
            result[actor, at].add((actor, at))
        return result

    def mutations(self, singly=False):
        """Each source site's steps, alone and with their partners. `singly`, each execution's."""
        exchanges, sites, mutations = self._exchanges(), defaultdict(set), {}
        executions = Counter()
        for place, step in self._steps():
            if step.kind == Kind.WORK:
                continue
            site = step.stack, step.name, step.kind.name, step.pipe.name, step.target.name
            executions[place[0], site] += 1
            execution = executions[place[0], site] * singly
            sites[site, execution].add(place)
            # `sync_all` is several steps, and also goes as one.
            if step.name == "sync_all":
                sites[site[:2], execution].add(place)
        for (site, _), places in sites.items():
            paired = places.union(*(exchanges.get(place, ()) for place in places))
            for removed in (places, paired):
                mutations.setdefault(frozenset(removed), (removed == paired, site))
        return [Mutation(removed, *rest) for removed, rest in mutations.items()]

    def _translate(self):
        """The traces in the oracle's terms.

        Memory is cut wherever some access starts or ends, and each piece stands for its bytes.
        """
        runs, edges, senders = {}, defaultdict(set), self._senders()
        addresses = [iter(each) for each in self._addresses]
        for place, step in self._steps():
            base = next(addresses[place[0]]) if step.gm else 0
            for region in step.reads + step.writes:
                starts, lengths = region.runs()
                starts = starts + (base if region.memory == "GM" else 0)
                runs[place, region] = list(zip(starts.tolist(), (starts + lengths).tolist()))
                edges[region.memory].update(np.ravel(runs[place, region]).tolist())
        rank = {memory: {at: i for i, at in enumerate(sorted(e))} for memory, e in edges.items()}

        def pieces(place, regions):
            return frozenset(
                (region.memory, piece)
                for region in regions
                for lo, hi in runs[place, region]
                for piece in range(rank[region.memory][lo], rank[region.memory][hi])
            )

        programs = [[] for _ in self._traces]
        for place, step in self._steps():
            local = step.kind in (Kind.SET, Kind.WAIT)
            programs[place[0]].append(
                oracle.Op(
                    _OPS[step.kind],
                    (step.target if step.kind == Kind.WAIT else step.pipe).name,
                    (step.pipe, step.target, step.flag) if local else step.flag,
                    pieces(place, step.reads),
                    pieces(place, step.writes),
                    line=place[1],
                    senders=senders[place[0], step.flag] if step.kind == Kind.CROSS_WAIT else (),
                )
            )
        return programs

    def races(self, removed):
        """The races that brute force finds in what is left of the traces."""
        programs = [
            [op for op in program if (actor, op.line) not in removed]
            for actor, program in enumerate(self._programs)
        ]
        rules = self._rules[-1]
        in_order = rules.arch == 3510 and self._grid.core(len(programs) - 1).kind == AIV
        return [
            (first, second)
            for first, second, _ in oracle.races(
                programs, vector_in_order=in_order, auto_sync=rules.auto_sync
            )
            # The cube itself keeps large sums into the same bytes in order.
            if not (
                first.op.pipe == second.op.pipe == Pipe.M.name
                and self._traces[second.core][second.op.line].chained
            )
        ]
