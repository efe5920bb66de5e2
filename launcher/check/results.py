"""What `check` has learnt of one subject, and the verdict that follows from it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mcore.findings import Finding
from mcore.runtime.coverage import Coverage

VERDICTS = {
    "unsupported": "It needs something that mcore lacks",
    "build-error": "The source does not build",
    "refused": "Its tiling or shape inference refused every case",
    "not-launched": "No kernel of its own makes the result",
    "wrong": "A result differs from the reference",
    "findings": "Some finding is an error",
    "timeout": "A case hangs, or did not finish even shrunk",
    "bad-reference": "Its reference fails, or a case table cannot be read or is needed",
    "unchecked": "It ran clean without a comparison, or it has no case to run",
    "pass": "Every case that ran matches and has no error",
}
"""The first that applies is given."""


class Failure(NamedTuple):
    verdict: str
    report: str
    """Its first line can stand alone."""
    case: str | None = None
    command: str | None = None
    file: str | None = None
    line: int | None = None

    @property
    def summary(self) -> str:
        return self.report.partition("\n")[0]


class Skip(NamedTuple):
    case: str
    reason: str
    refused: bool = False


class Shrink(NamedTuple):
    case: str
    to: str
    reason: str


@dataclass
class Result:
    path: str
    kind: str
    name: str | None = None
    chip: str | None = None
    reference: str | None = None
    cases: int = 0
    """Those that ran."""
    matched: int = 0
    """Those with an output that was found to be right, and none that was wrong."""
    failed: int = 0
    failures: list[Failure] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    shrunk: list[Shrink] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    seconds: float = 0.0

    @property
    def cause(self) -> Failure | None:
        """The failure that gives the verdict."""
        failures = list(self.failures)
        refusals = [skip for skip in self.skipped if skip.refused]
        if refusals and not (self.cases or self.failed):
            failures.append(Failure("refused", refusals[0].reason, refusals[0].case))
        return min(failures, key=lambda each: list(VERDICTS).index(each.verdict), default=None)

    @property
    def verdict(self) -> str:
        return self.cause.verdict if self.cause else "pass" if self.matched else "unchecked"

    @property
    def ok(self) -> bool:
        return self.cause is None

    def as_json(self) -> dict[str, Any]:
        lists = {
            name: [each._asdict() for each in getattr(self, name)]
            for name in ("failures", "shrunk")
        }
        return {
            "path": self.path,
            "verdict": self.verdict,
            "reason": self.cause and self.cause.report,
            **vars(self),
            **lists,
            "findings": [finding.as_json() for finding in self.findings],
            "skipped": len(self.skipped),
            "skipped_cases": [skip._asdict() for skip in self.skipped],
        }
