"""A worker's side of replay: recording the tapes of some blocks, and playing them."""

import sys
from functools import partial
from operator import length_hint
from typing import Any, NamedTuple

from mcore.chip import Chip
from mcore.core.core import Options, running
from mcore.core.tape.batching import Batches
from mcore.core.tape.entries import GROUP_ALIGNMENT, GROUP_BITS
from mcore.core.tape.forwarding import Forwarding
from mcore.core.tape.playback import Action, calls_of
from mcore.core.tape.recording import Recording, RecordingCore
from mcore.findings import NOWHERE, Stack
from mcore.runtime.fabric.shared import SharedFabric
from mcore.runtime.gm.arena import protect
from mcore.runtime.workers import messages
from mcore.runtime.workers.messages import Outcome, Recorded, RecordTape
from mcore.runtime.workers.process import Interrupted

_BYTES_PER_CALL, _BYTES_PER_FORM = 200, 6000


class _Tape(NamedTuple):
    request: RecordTape
    actors: range
    core: RecordingCore
    calls: list[Action]
    stacks: list[Stack]
    """Where in the kernel each call comes from."""
    ends: list[int]
    """For each actor, the number of calls up to its last."""
    shifts: list[int]


class Player:
    def __init__(self, index: int, chip: Chip, gm: Any, fabric: SharedFabric) -> None:
        self._index, self._fabric = index, fabric
        self._new_core = partial(RecordingCore, chip, gm=gm, fabric=fabric)
        self._cores: dict[tuple[str, Options], RecordingCore] = {}
        self._tapes: dict[int, _Tape] = {}
        self._latest: tuple[RecordTape, RecordingCore, Recording] | None = None
        """The recording that the host may ask to have made into a tape."""

    @property
    def fresh(self) -> bool:
        """Whether the tapes are still as they were made."""
        return not any(core.stale for core in self._cores.values())

    def record(self, request: RecordTape) -> Recorded:
        launch, actors = request.launch, request.actors[self._index]
        key = launch.grid.core(actors[0]).kind, launch.options
        core = self._cores.get(key) or self._cores.setdefault(key, self._new_core(*key))
        core.start(recording := Recording(request.groups, request.signals, request.most_steps))
        running.core, self._latest, traces = core, None, {}
        self._join(request)
        protect(core.taped.gm, writable=False)
        try:
            for actor in actors:
                core.begin(launch.grid, actor, sys._getframe())
                running.active = True
                messages.inherited[launch.kernel].run(messages.decode(launch.arguments))
                core.end()
                running.active = False
                traces[actor] = core.trace(True).digest(), core.addresses.tobytes()
        except BaseException as error:
            running.active = False
            return Recorded(recording.refusal or f"{type(error).__name__}: {error}")
        finally:
            protect(core.taped.gm, writable=True)
            self._leave(request)
            del core.recording
        self._latest = request, core, recording
        size = _BYTES_PER_CALL * sum(map(len, recording.blocks))
        size += _BYTES_PER_FORM * len(recording.forms)
        steering, steered_flows = frozenset(recording.steering), recording.steered_flows
        return Recorded("", recording.digest(), traces, steering, steered_flows, size)

    def forget(self, numbers: tuple[int, ...]) -> None:
        self._latest = None
        for number in numbers:
            self._tapes.pop(number, None)

    def play(self, number: int, *starts: int) -> list[Outcome]:
        """Play a tape. Returns no outcomes, unless the host interrupts it to ask where it is."""
        tape = self._tapes.get(number) or self._tapes.setdefault(number, self._compile(number))
        self._latest = None
        tape.shifts[:] = [
            start - start % GROUP_ALIGNMENT - (group << GROUP_BITS)
            for group, start in enumerate(starts)
        ]
        self._join(tape.request)
        running.core, calls = tape.core, iter(tape.calls)
        try:
            running.active = True
            for call in calls:
                call()
            running.active = False
        except Interrupted:
            running.active = False
            return _whereabouts(tape, len(tape.calls) - length_hint(calls) - 1)
        self._leave(tape.request)
        return []

    def _compile(self, number: int) -> _Tape:
        assert self._latest and self._latest[0].number == number
        (request, core, recording), self._latest = self._latest, None
        written = {number for number, group in enumerate(request.groups) if group.written}
        batches, forwarded, ends = Batches(), Forwarding(written), []
        for block in recording.blocks:
            batches.extend(forwarded(block))
            ends.append(len(batches))
        entries = batches.entries()
        shifts: list[int] = []
        calls = calls_of(entries, core.taped, shifts)
        stacks = [entry.form.stack for entry in entries]
        return _Tape(request, request.actors[self._index], core, calls, stacks, ends, shifts)

    def _join(self, request: RecordTape) -> None:
        if request.signals:
            launch = request.launch
            self._fabric.join(self._index, launch.workers, launch.grid, launch.patience)

    def _leave(self, request: RecordTape) -> None:
        if request.signals:
            self._fabric.finish_block(last=True)


def _whereabouts(tape: _Tape, at: int) -> list[Outcome]:
    stack = next((each for each in reversed(tape.stacks[: at + 1]) if each != NOWHERE), NOWHERE)
    return [
        Outcome(actor, b"", b"", b"", [], None if end <= at else ("running", where))
        for actor, start, end in zip(tape.actors, [0, *tape.ends], tape.ends)
        for where in [stack if start <= at else NOWHERE]
    ]
