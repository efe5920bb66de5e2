"""Search shapes, tunables, core counts and schedules for a failure, and shrink it."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from textwrap import indent
from typing import Any

from launcher import (
    CLEAN,
    FAILED,
    INTERRUPTED,
    USAGE,
    console,
    operators,
    options,
    problems,
    values,
)
from launcher.executors import executor
from launcher.options import Parser, converter
from launcher.projects import case_options
from launcher.stress.attempts import Target
from launcher.stress.projects import ProjectSearch
from launcher.stress.search import Found, Search, campaign
from launcher.values import count
from mcore import Chip

_CASES = 200
_TIMEOUT = 30.0


def _parser() -> Parser:
    usage = "mcore stress --op NAME|all|FILE.py|DIR [options]"
    epilog = "A case, attribute or tunable that is given stays fixed while the rest varies."
    parser = Parser("stress", description=__doc__, usage=usage, epilog=epilog)
    add, positive = parser.add_argument, converter(values.positive)
    add("--cases", type=positive, metavar="N", help=f"in all; {_CASES} an operator by default")
    add("--seconds", type=converter(values.seconds), metavar="TIME", help="such as 90, 10m or 1h")
    add(
        "--cores",
        type=converter(values.core_count),
        default=argparse.SUPPRESS,
        metavar="N",
        help="only this core count, or all",
    )
    add(
        "--no-extremes",
        action="store_false",
        dest="extremes",
        help="do not run a project's tiling on empty and huge shapes",
    )
    options.add_job_options(parser, "cases")
    add("--json", action="store_true", help="print one JSON object")
    options.add_device_options(parser, debugging=False)
    parser.set_defaults(timeout=_TIMEOUT)
    return parser


def main(argv: Sequence[str]) -> int:
    args = problems.parse(_parser(), argv, allow_all=True)
    with console.stdout_reserved(args.json):
        started, interrupted, lost = time.monotonic(), False, None
        searches = _searches(args)
        total = args.cases or (None if args.seconds else _CASES * len(searches))
        try:
            with (
                executor(args.jobs, args.scheduler) as runner,
                console.progress("case", "stress") as show,
            ):
                campaign(searches, runner, args.seed, total, args.seconds, show)
                for search in searches:
                    if args.extremes and isinstance(search, ProjectSearch) and not search.failure:
                        search.try_extremes(runner)
        except KeyboardInterrupt:
            interrupted = True
        except ConnectionAbortedError as error:
            interrupted, lost = True, str(error)
            print(f"mcore: error: {lost}", file=sys.stderr)
    for search in searches:
        first = search.first_failure
        if args.given and search.cases == 1 and first and first.verdict.kind == "refusal":
            reason = first.verdict.report.splitlines()[-1].partition(": ")[2]
            raise ValueError(f"{search.target.op} refuses its first case as given: {reason}")
        if args.project and search.refused == search.cases > 0:
            raise ValueError(
                f"all {search.cases:,} cases were skipped; the first: {search.refusal}"
            )
    failed = any(search.failure for search in searches)
    facts = {
        "ok": not (failed or lost),
        "error": lost,
        "interrupted": interrupted,
        "seed": args.seed,
        "cases": sum(search.cases for search in searches),
        "seconds": time.monotonic() - started,
        "operators": [_facts(search) for search in searches],
    }
    if args.json:
        console.print_json(facts)
    else:
        print(_text(facts))
    return FAILED if failed else USAGE if lost else INTERRUPTED if interrupted else CLEAN


def _searches(args: argparse.Namespace) -> list[Search]:
    if args.op is None:
        raise ValueError(f"give --op with all, {', '.join(operators.shipped())}, or a .py file")
    if args.project:
        return [_project_search(args)]
    from launcher.stress.operators import OperatorSearch  # It needs Hypothesis.

    chosen = {args.op: args.operator}
    if args.operator is None:
        chosen = dict(map(operators.load, operators.shipped()))
        chosen = {k: op for k, op in chosen.items() if not args.chip or op.runs_on(args.chip)}
    searches: list[Search] = []
    for name, operator in chosen.items():
        chip = args.chip or Chip.of(operator.chips[0])
        cores = operator.cores(chip, getattr(args, "cores", None))
        case = problems.case(args) if args.case or "shape" in args.given else None
        fixed = args.given | ({"cores": cores} if "cores" in args else {})
        target = _target(args, name, chip)
        searches.append(OperatorSearch(target, operator, case, fixed, args.schedule))
    return searches


def _target(args: argparse.Namespace, name: str, chip: Chip) -> Target:
    switches = options.switches(args)
    return Target(name, os.getcwd(), chip, args.check, args.timeout, switches, args.project)


def _project_search(args: argparse.Namespace) -> Search:
    project, chip = args.operator, args.operator.op.chip
    cores = project.cores(chip, args.cores) if "cores" in args else None
    target, bases = _target(args, args.op, chip), case_options.bases(args)
    return ProjectSearch(target, project, bases, bool(args.dtype), cores, args.schedule)


def _facts(search: Search) -> dict[str, Any]:
    def shown(found: Found) -> dict[str, Any]:
        example, verdict = found
        target = search.target
        command = problems.command_line(
            target.project or target.op,
            search.operator,
            example.case,
            chip=target.chip
            if not target.project and target.chip.name != search.operator.chips[0]
            else None,
            check=target.check if target.check != "error" else None,
            timeout=f"{target.timeout:g}" if verdict.kind == "crash" else None,
            seed=None if example.case.get("tiling_only") else example.seed,
            schedule=example.schedule,
            **dict(target.switches),
        )
        return {
            "case": example.case,
            "seed": example.seed,
            "schedule": example.schedule,
            "kind": verdict.kind,
            "report": verdict.report,
            "findings": [finding.as_json() for finding in verdict.findings],
            "command": command,
        }

    return {
        "op": search.target.op,
        "chip": search.target.chip.name,
        "cases": search.cases,
        "refused": search.refused,
        "compared": search.compared,
        "extremes": search.extremes,
        "is_project": bool(search.target.project),
        "untried": sorted(search.untried),
        "coverage": search.coverage,
        "failure": search.failure and shown(search.failure),
        "shrunk_from": search.first_failure and shown(search.first_failure)["command"],
        "warnings": [shown(found) for found in search.warnings.values()],
    }


def _text(facts: dict[str, Any]) -> str:
    details, lines = [], []
    for each in facts["operators"]:
        failure, warnings = each["failure"], each["warnings"]
        for found in [*warnings, *([failure] if failure else [])]:
            details.append(f"{found['report']}\n\nreproduce with:\n  {found['command']}")
        where = "on an extreme shape" if each["extremes"] else f"in case {each['cases']:,}"
        outcome = f"{failure['kind']} {where}" if failure else ""
        parts = [outcome or count(each["cases"], "case")]
        parts += [count(len(warnings), "warning")] if warnings else []
        if each["refused"]:
            why = "" if each["is_project"] else " for their tunables"
            parts.append(f"{each['refused']:,} refused{why}")
        if each["extremes"] and not failure:
            parts.append(f"{count(each['extremes'], 'extreme shape')} for the tiling alone")
        if each["cases"] > each["refused"] and not (each["compared"] or failure):
            parts.append("no kernel's result compared")
        if each["untried"] and each["cases"] and not failure:
            parts.append(f"{', '.join(each['untried'])} never varied")
        lines.append(f"{_word(each)} {each['op']} on {each['chip']}: {', '.join(parts)}")
        if each["coverage"].lines and not failure:
            lines.append(indent(str(each["coverage"]), "  "))
    lines.append(
        f"{'interrupted after ' if facts['interrupted'] else ''}{count(facts['cases'], 'case')} "
        f"in {facts['seconds']:.1f} s, {facts['cases'] / facts['seconds']:.0f} a second, "
        f"seed {facts['seed']}"
    )
    return "\n\n".join([*details, "\n".join(lines)])


def _word(search: dict[str, Any]) -> str:
    if search["failure"]:
        return "FAIL"
    if search["cases"] == search["refused"]:
        return "NONE"
    return "PASS" if search["compared"] else "UNCHECKED"
