"""The results of `check` as text, as JUnit XML, as SARIF and as a page."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

import mcore
from launcher.check.results import VERDICTS, Result
from launcher.values import count
from mcore.runtime.coverage import Coverage

_SHOWN = 3
"""How many shrunk cases, and how many reasons for skipping one, the text lists."""
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def text(result: Result) -> str:
    return _NOT_XML.sub(
        "?", "\n".join([headline(result), *(indent(p, "  ") for p in _details(result))])
    )


def headline(result: Result) -> str:
    parts = [f"{count(result.cases, 'case')} ran" if result.cases else "no case ran"]
    parts += [
        f"{number:,} {what}"
        for number, what in (
            (result.matched, "matched"),
            (result.failed, "failed"),
            (len(result.shrunk), "shrunk"),
            (len(result.skipped), "skipped"),
        )
        if number
    ]
    if warnings := sum(finding.severity != "error" for finding in result.findings):
        parts.append(count(warnings, "warning"))
    if result.cases and result.ok and not result.reference:
        parts.append("no reference")
    return f"{result.verdict:14}{result.path}: {', '.join(parts)}"


def _remarks(result: Result) -> Iterator[str]:
    for shrink in result.shrunk[:_SHOWN]:
        yield f"shrunk {shrink.case} to {shrink.to}, as {shrink.reason}"
    reasons: dict[str, list[Any]] = {}
    for skip in result.skipped:
        reasons.setdefault(re.sub(r"\d+", "", skip.reason), []).append(skip)
    for first, *others in list(reasons.values())[:_SHOWN]:
        yield f"skipped {first.case}{f' and {len(others)} more' * bool(others)}: {first.reason}"
    if max(len(result.shrunk), len(reasons)) > _SHOWN:
        yield "--json lists every case that was shrunk or skipped"
    yield from (f"note: {remark}" for remark in result.remarks[: 2 * _SHOWN])
    if result.ok and (result.coverage.missed or result.coverage.missed_keys):
        yield str(result.coverage)


def _details(result: Result) -> Iterator[str]:
    yield from _remarks(result)
    reports = [failure.report for failure in result.failures]
    blocks = [str(finding) for finding in result.findings if str(finding) not in reports]
    failures = sorted(result.failures, key=lambda each: list(VERDICTS).index(each.verdict))
    for failure, later in zip(failures, [*failures[1:], None]):
        blocks.append(failure.report)
        if failure.command and not (later and later.command == failure.command):
            blocks.append(f"reproduce with:\n  {failure.command}")
    yield from (f"\n{block}" for block in blocks)
    yield from [""] * bool(blocks)


def totals(results: Sequence[Result], left: Sequence[str], seconds: float) -> str:
    tally = Counter(result.verdict for result in results)
    parts = [f"{tally[verdict]:,} {verdict}" for verdict in reversed(VERDICTS) if tally[verdict]]
    parts += [f"{len(left):,} not finished"] * bool(left)
    return f"{count(len(results) + len(left), 'operator')} in {seconds:.1f} s: {', '.join(parts)}"


def report(results: Sequence[Result], left: Sequence[str]) -> bytes:
    from mcore.report import Page, Section, Table

    rows, sections, coverage = [], [], Coverage()
    for result in results:
        counts = result.cases, result.matched, result.failed, len(result.skipped)
        reached = result.coverage.summary if result.coverage.lines else ""
        reason = result.cause.summary if result.cause else ""
        rows.append([result.verdict, result.path, *map(str, counts), reached, reason])
        findings, texts = set(map(str, result.findings)), list[str]()
        for failure in result.failures:
            texts += [failure.report] * (failure.report not in findings)
            texts += [f"reproduce with:\n  {failure.command}"] * bool(failure.command)
        notes = [*_remarks(result)]
        sections.append(Section(result.path, result.findings, [*dict.fromkeys(texts)], notes=notes))
        coverage.lines |= result.coverage.lines
        coverage.reached |= result.coverage.reached
    rows += [["not finished", path, *[""] * 6] for path in left]
    failed = [*(not result.ok for result in results), *[True] * len(left)]
    columns = "verdict", "operator", "cases", "matched", "failed", "skipped", "reached", "reason"
    compared = all(result.verdict == "pass" for result in results)
    return Page(
        "FAIL" if any(failed) else "PASS" if compared else "CLEAN",
        not any(failed),
        "mcore check",
        totals(results, left, sum(result.seconds for result in results)),
        sections=sections,
        table=Table(columns, rows, failed),
        coverage=coverage,
    ).html()


def junit(results: Sequence[Result], left: Sequence[str]) -> bytes:
    """A verdict that says nothing of the operator is an error, and any other bad one a failure."""
    from xml.etree import ElementTree as xml

    def add(parent: xml.Element, tag: str, text: str = "", **attributes: str) -> xml.Element:
        clean = {name: _NOT_XML.sub("?", value) for name, value in attributes.items()}
        element = xml.SubElement(parent, tag, clean)
        element.text = text or None
        return element

    root = xml.Element("testsuites")
    suite = add(
        root, "testsuite", name="mcore check", time=f"{sum(r.seconds for r in results):.3f}"
    )
    for result in results:
        test = add(
            suite, "testcase", classname="mcore", name=result.path, time=f"{result.seconds:.3f}"
        )
        if cause := result.cause:
            tag = "error" if cause.verdict in ("unsupported", "bad-reference") else "failure"
            add(test, tag, text(result), type=cause.verdict, message=cause.summary)
            continue
        if result.verdict == "unchecked":
            add(test, "skipped", message=" ".join(headline(result).split()))
        add(test, "system-out", text(result))
    for path in left:
        add(add(suite, "testcase", classname="mcore", name=path), "error", message="not finished")
    for name, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
        suite.set(name, str(len(suite.findall(f"testcase/{tag}"))))
    suite.set("tests", str(len(suite)))
    xml.indent(root)
    document: bytes = xml.tostring(root, "utf-8", xml_declaration=True)
    return document


def sarif(results: Sequence[Result], left: Sequence[str]) -> bytes:
    """A result for each finding, and for each failure that is not one."""
    entries = [entry for result in results for entry in _sarif_results(result)]
    rules = [
        {"id": rule, "shortDescription": {"text": VERDICTS.get(rule, f"A finding of kind {rule}")}}
        for rule in dict.fromkeys(entry["ruleId"] for entry in entries)
    ]
    run = {
        "tool": {"driver": {"name": "mcore", "version": mcore.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": not left}],
        "results": entries,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2).encode()


def _sarif_results(result: Result) -> Iterator[dict[str, Any]]:
    def entry(rule: str, level: str, message: str, places: list[tuple[Any, Any]]) -> dict[str, Any]:
        first, *others = [_location(*p) for p in places if p[0] and os.path.exists(p[0])] or [
            _location(result.path, None)
        ]
        related = [location | {"id": number} for number, location in enumerate(others, 1)]
        return {
            "ruleId": rule,
            "level": level,
            "message": {"text": message},
            "locations": [first],
            "relatedLocations": related,
        }

    reports = set(map(str, result.findings))
    for finding in result.findings:
        places = [(site.file, site.line) for site in finding.sites]
        yield entry(finding.kind, finding.severity, str(finding), places)
    for failure in result.failures or filter(None, [result.cause]):
        if failure.report not in reports:
            yield entry(failure.verdict, "error", failure.report, [(failure.file, failure.line)])


def _location(file: str, line: int | None) -> dict[str, Any]:
    """Code scanning wants paths from the top of the checkout, where the command is run."""
    from urllib.parse import quote

    path, here = Path(file).resolve(), Path.cwd()
    uri = quote(os.fsencode(path.relative_to(here))) if path.is_relative_to(here) else path.as_uri()
    region = {"region": {"startLine": line}} if line else {}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **region}}
