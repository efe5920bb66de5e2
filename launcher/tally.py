"""How a verdict speaks of the findings behind it."""

from collections.abc import Sequence

from launcher.values import count
from mcore.findings import Finding


def tally(findings: Sequence[Finding], check: str, ok: bool) -> str:
    """Such as "1 error, 2 warnings". `check` is the device's mode, and `ok` the verdict."""
    errors = sum(finding.severity == "error" for finding in findings)
    parts = [count(errors, "error")] if errors else []
    if errors and ok:
        parts[0] += " that --check warn lets pass"
    if warnings := len(findings) - errors:
        parts.append(count(warnings, "warning"))
    return ", ".join(parts) or ("not checked" if check == "off" else "no findings")
