"""What a page shows, and its rendering. Jinja escapes every text that goes into it."""

import os
import time
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

import mcore
from mcore.chip import format_bytes
from mcore.findings import Finding, Frame, name_cores
from mcore.report import memory_map, timeline
from mcore.report.sources import Sources, style
from mcore.runtime.coverage import Coverage
from mcore.timing.profile import Profile

_MAX_LAUNCHES = 8
_MAX_FINDINGS = 200


@dataclass
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    failed: Sequence[bool]
    """For each row."""


@dataclass
class Section:
    """What was found in one run, or in one of several operators."""

    title: str = ""
    findings: Sequence[Finding] = ()
    texts: Sequence[str] = ()
    """Mismatches and other failures, as the terminal shows them."""
    trail: Mapping[str, Any] | None = None
    """`Trail.as_json()`."""
    notes: Sequence[str] = ()


@dataclass
class Page:
    verdict: str
    """A word, such as PASS."""
    ok: bool
    title: str
    headline: str
    facts: Mapping[str, str] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    table: Table | None = None
    figure: bytes = b""
    """In SVG."""
    launches: Sequence[tuple[str, Profile]] = ()
    """Each one's name and profile. Launches that repeat one another may share a profile."""
    coverage: Coverage | None = None

    @property
    def tone(self) -> str:
        """The verdict's colour. It is green only for a compared result with no error."""
        if not self.ok:
            return "error"
        if any(f.severity == "error" for section in self.sections for f in section.findings):
            return "warning"
        return "good" if self.verdict == "PASS" else "neutral"

    def html(self) -> bytes:
        sources, repeats = Sources(self.coverage), Counter(p for _, p in self.launches)
        names = {profile: name for name, profile in reversed(self.launches)}
        longest = sorted(repeats, key=lambda profile: -profile.time_us * repeats[profile])
        shown = [profile for profile in repeats if profile in longest[:_MAX_LAUNCHES]]
        for finding in (each for section in self.sections for each in section.findings):
            sources.add_finding(finding)
        for profile in shown:
            sources.add_profile(profile, repeats[profile])
        timelines = timeline.of_launches(shown, sources)
        launches = [
            (names[profile], repeats[profile], profile, memory_map.of(profile), drawn)
            for profile, drawn in zip(shown, timelines)
        ]
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        templates.filters.update(bytes=format_bytes, cores=name_cores, basename=os.path.basename)
        templates.globals.update(Frame=Frame)
        text = templates.get_template("page.html").render(
            page=self,
            launches=launches,
            hidden_launches=len(repeats) - len(shown),
            max_findings=_MAX_FINDINGS,
            sources=sources,
            figure=b64encode(self.figure).decode(),
            highlighting=style(),
            bokeh_scripts=timeline.bokeh_scripts,
            nonce=os.urandom(12).hex(),
            made=time.strftime("%Y-%m-%d at %H:%M:%S %Z"),
            version=mcore.__version__,
        )
        return text.encode(errors="replace")
