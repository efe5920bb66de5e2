"""The one-bit flags between the pipes of a core: pairing, double sets and waits that never end."""

from collections import defaultdict

from mcore.arch import Pipe
from mcore.check.clocks import Clock, PipeClocks
from mcore.check.loop_skipping import Move
from mcore.findings import Finding
from mcore.trace import Step

_Key = tuple[Pipe, Pipe, int]


def _name(step: Step) -> str:
    return f"{step.pipe.name}_{step.target.name} id {step.flag}"


class Flags:
    """Pairs the k-th wait on each flag with its k-th set, in program order."""

    def __init__(self, clocks: PipeClocks) -> None:
        self.findings: list[Finding] = []
        self._clocks = clocks
        self._set: dict[_Key, list[tuple[Step, Clock]]] = defaultdict(list)
        self._stalled: dict[_Key, tuple[Step, int]] = {}
        self._late: dict[_Key, tuple[Step, Clock]] = {}
        self._doubled: set[_Key] = set()

    def set(self, step: Step) -> None:
        key = step.pipe, step.target, step.flag
        clock = self._clocks.finished(step.pipe)
        pending = self._set[key]
        if self._stalled and key in self._stalled:
            self._late.setdefault(key, (step, clock))
        elif pending:
            self._doubled.add(key)
            self.findings.append(
                Finding(
                    "flag",
                    f"flag {_name(step)} is set twice with no wait between",
                    (pending[-1][0].site("set"), step.site("set")),
                    help="a flag is one bit: wait for the first set, or use another event id",
                )
            )
        pending.append((step, clock))

    def wait(self, step: Step, time: int) -> None:
        key = step.pipe, step.target, step.flag
        clocks = self._clocks
        if pending := self._set[key]:
            clocks.learn(step.target, pending.pop(0)[1])
            return
        self._stalled.setdefault(key, (step, time))
        # Go on as if the wait were met, so that one fault gives one finding. Entering it in its
        # pipe's lane shows later whether the missing set itself depends on the stalled pipe.
        clocks.issued[step.target] = time
        clocks.learn(step.target, clocks.finished(step.pipe))
        clocks.barrier(step.target)

    def retime(self, move: Move) -> object:
        """A stall is only remembered for `finish`, so its times stay as they are."""
        shape: list[object] = [len(self.findings), len(self._stalled), len(self._late)]
        for pending in self._set.values():
            pending[:] = [(step, tuple(move(clock))) for step, clock in pending]
            shape += [step for step, _ in pending]
        return shape

    def finish(self, complete: bool) -> None:
        for key, (wait, time) in self._stalled.items():
            late = self._late.get(key)
            if late and wait.target != Pipe.S and late[1][wait.target] < time and self._set[key]:
                self.findings.append(
                    Finding(
                        "unsupported",
                        f"the wait for flag {_name(wait)} is issued before its set",
                        (wait.site("wait"), late[0].site("set")),
                        "instructions run in program order here, so none can overtake the wait",
                        "issue set_flag before wait_flag",
                        fatal=True,
                    )
                )
            elif late or complete:
                self.findings.append(
                    Finding(
                        "deadlock",
                        f"{wait.target.name} waits for ever for flag {_name(wait)}",
                        (wait.site("wait"),),
                        "nothing sets the flag before this wait",
                        "set the flag first; a flag carried round a loop needs a set before the "
                        "loop and a wait after it",
                        fatal=True,
                    )
                )
        for key, pending in self._set.items():
            if pending and complete and key not in self._stalled and key not in self._doubled:
                step = pending[0][0]
                self.findings.append(
                    Finding(
                        "flag",
                        f"flag {_name(step)} is still set when the kernel ends",
                        (step.site("set"),),
                        "it would satisfy a wait in the next kernel on this core",
                        "wait for it before the kernel ends",
                    )
                )
