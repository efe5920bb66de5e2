"""Estimate how an operator scales with the core count on the chip, or rank its tunables."""

import argparse
import csv
import io
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from itertools import product
from math import prod
from typing import Any

from launcher import CLEAN, FAILED, console, files, options, plots, profiling, study, values
from launcher.options import Parser
from launcher.study import Point
from mcore import Chip, Device
from mcore.chip import format_bytes
from mcore.testing import Operator, Problem

MAX_RUNS = 1000

_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rank": ("rank", str),
    "cores": ("cores", str),
    "chip_us": ("chip us", "{:,.2f}".format),
    "speedup": ("speed-up", "{:.2f}".format),
    "efficiency": ("efficiency", "{:.0%}".format),
    "limit": ("limit", str),
    "host_seconds": ("host wall s", "{:.3f}".format),
    "host_cpu_seconds": ("host CPU s", "{:.2f}".format),
    "host_bytes": ("host memory", format_bytes),
    "status": ("result", str),
}


def _parser() -> Parser:
    parser = Parser("scale", description=__doc__, usage="mcore scale --op NAME [options]")
    add = parser.add_argument
    add(
        "--cores",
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
    path = profiling.output_path
    add("--csv", type=path, nargs="?", const=path("-"), metavar="FILE", help="save or print CSV")
    add("--plot", type=path, metavar="FILE", help="draw a .png, .svg or .pdf; needs matplotlib")
    options.add_device_options(parser)
    profiling.add_options(parser, always=True)
    return parser


def main(argv: Sequence[str]) -> int:
    args = options.parse_with_operator(_parser(), argv)
    case, operator = options.case(args), args.operator
    chip = Chip.of(args.chip or operator.chips[0])
    sweep = _sweep(operator, args.sweep)
    counts = _counts(args, chip, bool(sweep))
    if (runs := len(counts) * prod(map(len, sweep.values()))) > MAX_RUNS:
        raise ValueError(f"that makes {runs:,} runs, and a study has at most {MAX_RUNS:,}")
    prints_csv = str(args.csv) == "-"
    if prints_csv and args.json:
        raise ValueError("--json has standard output to itself, so give --csv a file")
    if args.plot:
        plots.check(args.plot)
    for path in filter(None, (args.plot, None if prints_csv else args.csv)):
        files.check_writable(path)

    def make_device() -> Device:
        return options.device(args, chip, **profiling.settings(args, chip))

    options.mute_warnings()
    points = [Point(n, dict(zip(sweep, each))) for each in product(*sweep.values()) for n in counts]
    with console.stdout_reserved(args.json or prints_csv), console.progress("run", args.op) as show:
        problem = Problem(operator, case, args.seed, blank=not args.arithmetic)
        study.run(problem, make_device, points, show)
    fitting = [point for point in points if point.status != study.REFUSED]
    if not fitting and not sweep:
        raise ValueError(points[-1].detail)
    if sweep:
        points.sort(key=lambda point: point.rank or runs)
    elif not args.cores:
        points = fitting

    ok = bool(fitting) and all(point.status != study.FAILED for point in points)
    title = f"{args.op} on {chip.name}"
    if args.json:
        about = {"op": args.op, "chip": chip.name, "case": case, "warm_l2": args.warm_l2}
        console.print_json({"ok": ok, **about, "rows": [vars(point) for point in points]})
    else:
        sys.stdout.write(_csv(points) if prints_csv else _text(title, points, args.warm_l2))
    if args.csv and not prints_csv:
        with files.replacing(args.csv) as file:
            file.write(_csv(points).encode())
    if args.plot and any(point.chip_us for point in points):
        plots.save(plots.of_study(title, points), args.plot)
    return CLEAN if ok else FAILED


def _counts(args: argparse.Namespace, chip: Chip, sweeps: bool) -> list[int]:
    operator: Operator = args.operator
    if not args.cores:
        return [operator.cores(chip, None)] if sweeps else study.usual_counts(operator, chip)
    try:
        words = values.items(",".join(word.strip(", ") for word in args.cores))
        wanted = [None if w.lower() in ("all", "max") else values.integer(w) for w in words]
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
            choices = [options.setting(operator, name, each)[1] for each in texts]
        elif equals or isinstance(choices, type):
            raise ValueError(f"--sweep needs values for {name}, as in {name}=1024,4096")
        sweep[name] = list(dict.fromkeys([*sweep.get(name, ()), *choices]))
    return sweep


def _text(title: str, points: Sequence[Point], warm_l2: bool) -> str:
    tunables = list(points[0].tunables)
    hidden = set() if tunables else {"rank"}
    if len({point.cores for point in points}) == 1:
        hidden |= {"speedup", "efficiency"}
    columns = [
        [label, *("" if (value := vars(point)[key]) is None else show(value) for point in points)]
        for key, (label, show) in _COLUMNS.items()
        if key not in hidden
    ]
    columns[1:1] = [[name, *(values.spell(p.tunables[name]) for p in points)] for name in tunables]
    widths = [max(map(len, column)) for column in columns]
    start = "warm" if warm_l2 else "empty"
    lines = [f"{title}: the chip's time is estimated, with L2 {start}; the host's is measured", ""]
    lines += ["  ".join(map(str.rjust, row, widths)) for row in zip(*columns)]
    best = [point for point in points if point.rank == 1]
    remarks = [f"fastest, {point.label}: {point.detail}" for point in best]
    troubles = {point.detail: point for point in reversed(points) if not point.chip_us}
    remarks += [f"{p.status}, {p.label}: {p.detail}" for p in reversed(troubles.values())]
    return "\n".join([*lines, "", *remarks, ""])


def _csv(points: Sequence[Point]) -> str:
    names = [each.name for each in fields(Point) if each.name != "tunables"]
    rows = [[*points[0].tunables, *names]]
    rows += [[*p.tunables.values(), *(vars(p)[name] for name in names)] for p in points]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(_cell, row) for row in rows])
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, tuple | bool):
        value = values.spell(value)
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[-+=@]", value) else value
