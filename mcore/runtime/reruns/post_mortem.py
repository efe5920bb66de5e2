"""Running a failed launch again, to open the debugger at its first error.

A race is known only once a launch is over and the kernel's frames are gone. Under a seeded schedule
or in a probe, and from the same GM, a second run passes through the same states.
"""

import os
from bisect import bisect_left
from contextlib import suppress
from functools import partial

from mcore.check.summary import summarise
from mcore.findings import Finding, KernelError, Site
from mcore.runtime.gm.rewind import Inputs
from mcore.runtime.launch import Launch
from mcore.runtime.reruns.inquiry import Inquiry
from mcore.runtime.workers import messages
from mcore.runtime.workers.debugger import TERMINAL
from mcore.runtime.workers.messages import Stop
from mcore.trace import Trace


def has_terminal() -> bool:
    try:
        os.close(os.open(TERMINAL, os.O_RDWR))
    except OSError:
        return False
    return True


class PostMortem:
    """Saves a launch's inputs before it runs. Called with its error, it reruns the launch."""

    def __init__(self, launch: Launch, inquiry: Inquiry) -> None:
        self._launch, self._inquiry, self._inputs = launch, inquiry, Inputs(launch.arguments)

    def __call__(self, error: KernelError) -> None:
        finding = next(each for each in error.findings if each.severity == "error")
        if not finding.sites:
            return
        if not has_terminal():
            return error.add_note("the debugger has no terminal to use")
        # Of two accesses that race, the second is the one that should have waited.
        site = finding.sites[-1 if finding.kind.endswith(("race", "line")) else 0]
        actor = site.actor(self._launch.grid)
        request = self._inquiry.request_behind(finding)
        with suppress(KernelError):
            if request is not self._launch.latest and not site.time:
                self._rerun(request.again())  # `_time` needs that run's traces.
            time = self._time(finding, site, actor)
            self._rerun(request.again(stop=Stop(actor, finding.identity(), time, str(finding))))

    def _rerun(self, request: messages.Request) -> None:
        self._inputs.restore()
        self._launch.execute(request)

    def _time(self, finding: Finding, site: Site, actor: int) -> int:
        """How many steps the core has taken at the finding; 0 if the core itself reports it."""
        outcome = next((each for each in self._launch.outcomes if each.actor == actor), None)
        if site.time or not outcome or (outcome.stopped and finding.fatal):
            return site.time
        if finding.identity() in [each.identity() for each in outcome.findings]:
            return 0
        return self._launch.ask(partial(_first_time, finding, site), [outcome])[outcome.digest]


def _first_time(finding: Finding, site: Site, trace: Trace) -> int:
    """The length of the trace's shortest prefix with the finding, or else the site's last time."""

    def found(time: int) -> bool:
        start = trace._replace(steps=trace.steps[:time], complete=False)
        return finding.identity() in [each.identity() for each in summarise(start).findings]

    if found(len(trace.steps)):
        return bisect_left(range(len(trace.steps)), True, key=found)
    return max((t for t, step in enumerate(trace.steps, 1) if step.stack == site.stack), default=0)
