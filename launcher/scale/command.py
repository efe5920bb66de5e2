"""Estimate how an operator scales with the core count on the chip, or rank its tunables."""

import argparse
import re
import sys
from collections.abc import Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from launcher import CLEAN, FAILED, console, files, options, problems, profiling, reporting, values
from launcher.options import Parser, converter
from launcher.scale import plots, study, tables
from launcher.scale.study import Outcome, Point
from launcher.tally import tally
from mcore import Chip, Device, Finding
from mcore.testing import Case, Operator

MAX_RUNS = 1000
_STDOUT = Path("-")


def _parser() -> Parser:
    parser = Parser("scale", description=__doc__, usage="mcore scale --op NAME [options]")
    add = parser.add_argument
    add(
        "--cores",
        action="extend",
        nargs="+",
        metavar="N,N",
        help="core counts; by default from 1 to all, or with --sweep only all",
    )
    add(
        "--sweep",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME=V,V",
        help="values of a tunable to try; a bare NAME tries all its choices",
    )
    add("--json", action="store_true", help="print one JSON object")
    path = converter(files.typed_path)
    add("--csv", type=path, nargs="?", const=_STDOUT, metavar="FILE", help="save or print CSV")
    add("--plot", type=path, metavar="FILE", help="draw a .png, .svg or .pdf; needs matplotlib")
    options.add_device_options(parser)
    profiling.add_options(parser, always=True)
    return parser


def main(argv: Sequence[str]) -> int:
    args = problems.parse(_parser(), argv)
    profiling.check(args)
    case, operator = problems.case(args), args.operator
    chip = Chip.of(args.chip or operator.chips[0])
    sweep = _sweep(operator, args.sweep)
    if both := sweep.keys() & args.given.keys():
        raise ValueError(f"{min(both)} is in both --set and --sweep; give it to one of them")
    counts = _counts(args, chip, bool(sweep))
    if (runs := len(counts) * prod(map(len, sweep.values()))) > MAX_RUNS:
        raise ValueError(f"that makes {runs:,} runs, and a study has at most {MAX_RUNS:,}")
    _check_files(args)

    options.mute_warnings()
    points = [Point(n, dict(zip(sweep, each))) for each in product(*sweep.values()) for n in counts]
    settings = profiling.settings(args, chip) | {"coverage": bool(args.report)}
    with (
        console.stdout_reserved(args.json or args.csv == _STDOUT),
        console.progress("run", args.op) as show,
        options.device(args, chip, **settings) as device,
    ):
        problem = operator.problem(case, args.seed, blank=not args.arithmetic)
        outcome = study.run(problem, device, points, show)
    fitting = [point for point in points if point.status != study.REFUSED]
    if not fitting and not sweep:
        raise ValueError(points[-1].detail)
    if sweep:
        points.sort(key=lambda point: point.rank or runs)
    elif not args.cores:
        points = fitting

    ok = bool(fitting) and all(point.status != study.FAILED for point in points)
    title = f"{args.op} on {chip.name}"
    with console.reader_may_leave():
        _show(args, title, chip, case, points, ok, outcome.findings)
    if args.csv and args.csv != _STDOUT:
        with files.replacing(args.csv) as file:
            file.write(tables.as_csv(points).encode())
    if args.plot and any(point.chip_us for point in points):
        plots.save(plots.of_study(title, points), args.plot)
    if args.report:
        _save_report(args, device, points, ok, outcome)
    return CLEAN if ok else FAILED


def _check_files(args: argparse.Namespace) -> None:
    if args.csv == _STDOUT and args.json:
        raise ValueError("--json has standard output to itself, so give --csv a file")
    if args.plot:
        plots.check(args.plot)
    csv = None if args.csv == _STDOUT else args.csv
    files.check_targets([("--csv", csv), ("--plot", args.plot), ("--report", args.report)])


def _show(
    args: argparse.Namespace,
    title: str,
    chip: Chip,
    case: Case,
    points: list[Point],
    ok: bool,
    findings: list[Finding],
) -> None:
    prints_csv = args.csv == _STDOUT
    if args.json:
        about = {"op": args.op, "chip": chip.name, "case": case, "warm_l2": args.warm_l2}
        rows = [vars(point) for point in points]
        console.print_json({"ok": ok, **about, "rows": rows, "findings": findings})
    else:
        for finding in findings:
            print(finding, end="\n\n", file=sys.stderr if prints_csv else sys.stdout)
        sys.stdout.write(
            tables.as_csv(points) if prints_csv else tables.as_text(title, points, args.warm_l2)
        )


def _save_report(
    args: argparse.Namespace, device: Device, points: list[Point], ok: bool, outcome: Outcome
) -> None:
    from mcore.report import Page, Section, Table

    title, (fastest, findings, compared) = f"{args.op} on {device.chip.name}", outcome
    runs = values.count(len(points), "run")
    failed = sum(point.status == study.FAILED for point in points)
    result = f"{failed} failed" if failed else tally(findings, device.check, ok)
    columns, *rows = tables.as_rows(points)
    label = next((point.label for point in points if point.rank == 1), "")
    page = Page(
        "FAIL" if not ok else "PASS" if compared else "CLEAN",
        ok,
        title,
        f"{runs}, {result}; {tables.caption(args.warm_l2)}",
        sections=[
            Section(findings=findings),
            Section("Runs without a time", texts=tables.troubles(points)),
        ],
        table=Table(columns, rows, [point.status == study.FAILED for point in points]),
        figure=plots.as_svg(plots.of_study(title, points)) if fastest else b"",
        launches=[(f"The fastest, {label}", profile) for profile in fastest],
        coverage=device.coverage,
    )
    reporting.save(page, args.report)


def _counts(args: argparse.Namespace, chip: Chip, sweeps: bool) -> list[int]:
    operator = args.operator
    if not args.cores:
        return [operator.cores(chip, None)] if sweeps else study.usual_counts(operator, chip)
    try:
        words = values.items(",".join(word.strip(", ") for word in args.cores))
        wanted = [values.core_count(word) for word in words]
        if not wanted:
            raise ValueError("give at least one count")
    except ValueError as error:
        raise ValueError(f"--cores: {error}") from None
    return sorted({operator.cores(chip, count) for count in wanted})


def _sweep(operator: Operator, words: Sequence[str]) -> dict[str, list[Any]]:
    sweep: dict[str, list[Any]] = {}
    if words and not operator.tunables:
        raise ValueError("--sweep tries tunables, and this operator has none")
    text = re.sub(r"\s*([=,])\s*", r"\1", " ".join(words))
    for pair in re.split(r"\s+(?=[^\d\s])|,(?=[\w-]+=)", text) if words else ():
        name, equals, given = pair.partition("=")
        name = values.choice(name, operator.tunables, "tunable")
        choices = operator.tunables[name]
        if texts := values.items(given):
            choices = [problems.setting(operator, name, each)[1] for each in texts]
        elif equals or isinstance(choices, type):
            raise ValueError(f"--sweep needs values for {name}, as in {name}=1024,4096")
        sweep[name] = list(dict.fromkeys([*sweep.get(name, ()), *choices]))
    return sweep
