"""Checks of the flags between the pipes of a core: double sets, leaks, endless waits."""

from mcore.arch import Pipe
from mcore.check.clocks import Clock, PipeClocks
from mcore.check.loop_skipping import Move
from mcore.check.pairing import Flag, PipeFlags, flag_of
from mcore.findings import Finding
from mcore.trace import FIRST_MUTEX, Step


def _name(step: Step) -> str:
    return f"{step.pipe.name}_{step.target.name} id {step.flag}"


class FlagChecker:
    """Passes each set's clock to the pipe that waits for it, and reports what does not pair."""

    def __init__(self, clocks: PipeClocks, steps: list[Step]) -> None:
        self.findings: list[Finding] = []
        self._clocks = clocks
        self._flags: PipeFlags[Clock] = PipeFlags(steps)
        self._stalled: dict[Flag, tuple[Step, int]] = {}
        """For each flag, the first wait that found no set, and its time."""
        self._set_after_stall: dict[Flag, tuple[Step, Clock]] = {}
        self._doubled: dict[tuple[Step, Step], bool] = {}
        """Each two sets of a flag with no wait between, and whether they hang the core."""

    def set(self, step: Step, time: int) -> None:
        if self._flags.is_set(step) and step.flag < FIRST_MUTEX:
            # The second set counts as work of its pipe, so clocks show what depends on it.
            self._clocks.issued[step.pipe] = time
        clock = self._clocks.finished(step.pipe)
        previous = self._flags.set(step, clock)
        if self._stalled and flag_of(step) in self._stalled:
            self._set_after_stall.setdefault(flag_of(step), (step, clock))
        elif previous:
            self._doubled.setdefault((previous, step), step.pipe is Pipe.S)

    def wait(self, step: Step, time: int) -> None:
        clocks = self._clocks
        if self._doubled and len(sets := self._flags.pending[flag_of(step)]) > 1:
            (first, _), (second, done) = sets[:2]
            if clocks.known[step.target][step.pipe] >= done[step.pipe]:
                self._doubled[first, second] = True
        if clock := self._flags.wait(step):
            clocks.learn(step.target, clock)
            return
        self._stalled.setdefault(flag_of(step), (step, time))
        # Go on as if the wait were met, so that one fault gives one finding. The wait counts as
        # work of its pipe, so a later set's clock shows whether that set depends on the wait.
        clocks.issued[step.target] = time
        clocks.learn(step.target, clocks.finished(step.pipe))
        clocks.barrier(step.target)

    def retime(self, move: Move) -> object:
        """See `Pass.retime`. Only `finish` looks at a stall's times, so they stay as they are."""
        pending = self._flags.retime(lambda clock: tuple(move(clock)))
        return [*self._doubled.values()], len(self._stalled), len(self._set_after_stall), pending

    def _report_doubled(self, complete: bool) -> None:
        """Huawei's manual calls a second set undefined, and knows a hang if a barrier follows it.

        Its own operators set, set, wait and wait. So that is a warning, as long as each set gets
        its wait and the first wait does not depend on the second set.
        """
        for (first, second), hangs in self._doubled.items():
            unpaired = complete and self._flags.pending[flag_of(first)]
            if hangs:
                detail = "the wait for the first set comes only after the second, which can hang"
            elif unpaired:
                detail = "it is also set more often than it is waited for"
            else:
                detail = (
                    "the chip's manual leaves that undefined, though such kernels are in use; "
                    "here the first wait pairs with the first set"
                )
            self.findings.append(
                Finding(
                    "flag",
                    f"flag {_name(second)} is set twice with no wait between",
                    (first.site("set"), second.site("set")),
                    detail,
                    "wait for the first set, or take another id with alloc_event_id; "
                    "fetch_event_id gives the same id each time",
                    "error" if hangs or unpaired else "warning",
                )
            )

    def finish(self, complete: bool) -> None:
        """Report the waits that found no set, and the sets that found no wait."""
        self._report_doubled(complete)
        doubled = [flag_of(first) for first, _ in self._doubled]
        for flag, (wait, time) in self._stalled.items():
            later, pending = self._set_after_stall.get(flag), self._flags.pending[flag]
            if later and wait.target != Pipe.S and later[1][wait.target] < time and pending:
                self.findings.append(
                    Finding(
                        "unsupported",
                        f"the wait for flag {_name(wait)} is issued before its set",
                        (wait.site("wait"), later[0].site("set")),
                        "instructions run in program order here, so none can overtake the wait",
                        "issue set_flag before wait_flag",
                        fatal=True,
                    )
                )
            elif later or complete:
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
        for flag, pending in self._flags.pending.items():
            if flag[2] >= FIRST_MUTEX:
                continue
            if pending and complete and flag not in self._stalled and flag not in doubled:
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
