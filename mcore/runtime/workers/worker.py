"""What the process of one emulated core does: it runs its blocks of each launch."""

import io
import pickle
import signal
import sys
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from mcore.chip import Chip
from mcore.core.capture import Comparison
from mcore.core.core import Core, Options, running
from mcore.core.spins import Stuck
from mcore.core.undo import UndoLog
from mcore.findings import Site
from mcore.grid import AIV
from mcore.runtime.fabric.endless import FOLDED_PER_STEP, PUBLISH_SECONDS
from mcore.runtime.fabric.probe import Prober
from mcore.runtime.fabric.rehearsal import Alone, Stores
from mcore.runtime.fabric.schedule import Turns
from mcore.runtime.fabric.shared import SharedFabric
from mcore.runtime.fabric.withholding import Withholding
from mcore.runtime.freshness.snapshot import Snapshot
from mcore.runtime.workers import failures, messages
from mcore.runtime.workers.debugger import Debugger
from mcore.runtime.workers.messages import Ask, AskUndo, Forget, Outcome, RecordTape, Request
from mcore.runtime.workers.process import INTERRUPT, Interrupted
from mcore.trace import Trace

if TYPE_CHECKING:
    from mcore.runtime.workers.player import Player


class _Output(io.TextIOBase):
    """A standard stream that hands whole lines to the host."""

    def __init__(self, worker: "Worker", stream: str) -> None:
        self._worker, self._stream = worker, stream
        self.partial: list[str] = []
        """What has been written of the unfinished line."""

    def write(self, text: str) -> int:
        if running.active:
            running.core.end_recording("output")
        lines, newline, rest = text.rpartition("\n")
        if newline:
            lines, self.partial = "".join([*self.partial, lines]), []
        if rest:
            self.partial.append(rest)
        if newline and running.active and not self._worker.debugger.silent:
            core = running.core
            self._worker.send(("print", self._stream, str(core.grid.core(core.actor)), lines))
            if core.options.scheduled:
                # The host reads its workers in any order, and the next core may print too.
                self._worker.ask("flush")
        return len(text)


class Worker:
    """One core's server of the host's requests. The host makes it, and it runs in the fork."""

    _connection: Any

    def __init__(
        self, index: int, chip: Chip, gm: Any, fabric: SharedFabric, snapshots: dict[int, Snapshot]
    ) -> None:
        self._index, self._chip, self._gm = index, chip, gm
        self._fabric, self._snapshots = fabric, snapshots
        self._turns, self._withholding = Turns(fabric), Withholding(fabric)
        self._alone = Alone(fabric)
        self.debugger = Debugger(self.ask)
        self._cores: dict[tuple[str, Options], Core] = {}
        self._traces: dict[bytes, Trace] = {}
        self._undo_logs: dict[int, UndoLog] = {}
        self._latest: tuple[Trace | None, bytes] = None, b""
        self._interrupted = self._sending = False
        self._streams = _Output(self, "stdout"), _Output(self, "stderr")

    def serve(self, connection: Any) -> None:
        self._connection = connection
        signal.signal(INTERRUPT, self._interrupt)
        signal.signal(signal.SIGVTALRM, self._publish)
        signal.setitimer(signal.ITIMER_VIRTUAL, PUBLISH_SECONDS, PUBLISH_SECONDS)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        sys.stdout, sys.stderr = self._streams
        sys.breakpointhook = self.debugger.breakpoint
        np.seterr(all="ignore")
        messages.inherited.update({key: s.objects[key] for key, s in self._snapshots.items()})
        decode = lru_cache(1)(messages.decode)  # A program often repeats its last launch.
        while True:
            try:
                message = connection.recv_bytes()
            except EOFError:
                return
            if message.startswith(messages.PLAY):
                self.send(("answer", self._player.play(*memoryview(message).cast("q")[1:])))
            elif isinstance(request := decode(message), Ask):
                self.send(("answer", [request.function(self._trace(d)) for d in request.digests]))
            elif isinstance(request, AskUndo):
                self.send(("answer", self._undo_logs))
            elif isinstance(request, RecordTape):
                recorded = self._player.record(request)
                fresh = self._player.fresh and self._fresh(request.launch)
                self.send(("answer", (recorded, fresh)))
            elif isinstance(request, Forget):
                if "_player" in vars(self):
                    self._player.forget(request.numbers)
                self.send(("answer", None))
            else:
                outcomes = [tuple(outcome) for outcome in self._launch(request)]
                self.send(("answer", (outcomes, self._fresh(request))))

    @cached_property
    def _player(self) -> "Player":
        from mcore.runtime.workers.player import Player  # Most programs repeat no launch.

        return Player(self._index, self._chip, self._gm, self._fabric)

    def _fresh(self, launch: Request) -> bool:
        """A kernel that changes its own globals leaves this process unlike a fresh fork."""
        holds = all(self._snapshots[key].holds() for key in launch.depends_on)
        return holds and not self.debugger.session

    def send(self, message: tuple[Any, ...]) -> None:
        self._sending = True
        self._connection.send_bytes(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
        self._sending = False
        if self._interrupted:
            self._interrupt()

    def ask(self, *message: object) -> Any:
        """Send a message, and wait for the host's reply."""
        self.send(message)
        return messages.decode(self._connection.recv_bytes())

    def _interrupt(self, *_: object) -> None:
        self._interrupted = True
        if running.active and not self._sending:
            raise Interrupted("running")

    def _trace(self, digest: bytes) -> Trace:
        if digest in self._traces:
            return self._traces[digest]
        trace = self._traces[digest.removesuffix(messages.IN_ORDER)]
        return trace._replace(rules=trace.rules._replace(in_order=True))

    def _publish(self, *_: object) -> None:
        if running.active:
            core = running.core
            folded = core.folded // FOLDED_PER_STEP
            self._fabric_of(core.options).publish(
                len(core.steps) + folded, len(core.addresses) + len(core.offsets) + folded
            )

    def _launch(self, launch: Request) -> list[Outcome]:
        self._traces.clear()
        self._undo_logs.clear()
        self.debugger.launch = launch
        fabric = self._fabric_of(launch.options)
        fabric.join(self._index, launch.workers, launch.grid, launch.patience)
        if launch.schedule is not None:
            self._turns.seed(launch.schedule)
        actors, outcomes = range(self._index, launch.grid.actors, launch.workers), []
        if launch.options.rehearsal:
            first = launch.grid.cubes if launch.options.rehearsal == AIV else 0
            actors = range(first, first + 1)
        for actor in actors:
            outcome = self._run(launch, actor)
            outcomes.append(outcome)
            failed = not (outcome.digest and self._traces[outcome.digest].complete)
            if failed and launch.probe:
                self._withholding.end()
            elif failed and not (outcome.stopped or launch.options.rehearsal):
                self.send(("failed",))
            fabric.finish_block(last=failed or actor == actors[-1])
            if failed:
                break
        return outcomes

    def _fabric_of(self, options: Options) -> SharedFabric:
        if options.rehearsal:
            return self._alone
        if options.probed:
            return self._withholding
        return self._turns if options.scheduled else self._fabric

    def _run(self, launch: Request, actor: int) -> Outcome:
        key = launch.grid.core(actor).kind, launch.options
        if key not in self._cores:
            self._cores[key] = Core(self._chip, *key, self._gm, self._fabric_of(launch.options))
        core = running.core = self._cores[key]
        core.begin(launch.grid, actor, sys._getframe())
        core.unwritten.begin(launch.unwritten)
        core.known.begin(launch.known)
        core.contested = launch.contested
        if launch.stop:
            core.observe(self.debugger.on_step)
            core.on_finding = self.debugger.on_finding
        if launch.options.scheduled:
            core.observe(self._turns.on_step)
        if prober := launch.probe and Prober(core, self._withholding, launch.probe):
            core.observe(prober.on_step)
        if stores := launch.options.rehearsal and Stores(core):
            core.observe(stores.on_step)
        provenance = None
        if launch.queries and actor in launch.queries:
            from mcore.core.provenance import Provenance

            provenance = Provenance(core, launch.queries[actor])
        chosen = launch.capture.get(actor, {}) if launch.capture else {}
        core.captured = {access: Comparison(others) for access, others in chosen.items()}
        core.undo = self._undo_logs[actor] = UndoLog(launch.undo_budget)
        stopped, complete, inherited = None, False, sys.exception()
        running.active = True
        try:
            if self._interrupted:
                raise Interrupted("not started")
            if launch.options.scheduled:
                self._turns.await_turn()
            messages.inherited[launch.kernel].run(messages.decode(launch.arguments))
            core.end()
            complete = True
        except BaseException as error:
            core.collected = None
            if self.debugger.pending:
                self._interrupted = False
                self.debugger.after_exception(error)
            stack = core.foreign_stack or failures.stack_of(error)
            if isinstance(error, Stuck | Interrupted):
                stopped = str(error), stack
            else:
                finding = failures.raised(error, inherited)
                core.record(replace(finding, sites=(Site(stack), *finding.sites), fatal=True))
        finally:
            if self.debugger.session:
                sys.settrace(None)
            for stream in self._streams:
                if stream.partial:
                    stream.write("\n")
            running.active = False
            if stores:
                stores.undo()
        if self._interrupted and not complete:
            # The host only wants to know where the core was, and its logs may be huge.
            fatal = [finding for finding, _ in core.findings.values() if finding.fatal]
            return Outcome(actor, b"", b"", b"", fatal, stopped)
        looks = prober.log() if prober else b""
        trace = core.trace(complete)
        if trace != self._latest[0]:
            self._latest = trace, trace.digest()
        digest = self._latest[1]
        self._traces.setdefault(digest, trace)
        return Outcome(
            actor,
            digest,
            core.addresses.tobytes(),
            core.stamps.tobytes(),
            [replace(finding, count=count) for finding, count in core.findings.values()],
            stopped,
            {access: each.digests for access, each in core.captured.items()} or None,
            looks,
            prober.verdicts if prober else None,
            core.made_auto,
            provenance.links if provenance else None,
            _newly_reached(core) if launch.coverage else None,
            bytes(core.posted),
        )


def _newly_reached(core: Core) -> set[tuple[str, int]]:
    stacks, core.new_sites = core.new_sites, set()
    return {(frame.file, frame.line) for stack in stacks for frame in stack}
