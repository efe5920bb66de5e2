"""Run an operator on emulated cores, and compare it with its reference."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from launcher import (
    CLEAN,
    COMMANDS,
    FAILED,
    console,
    files,
    operators,
    options,
    problems,
    profiling,
    reporting,
    values,
)
from launcher.op import inputs, summary
from launcher.options import Parser, converter
from mcore import Device
from mcore.grid import AIC, CoreId
from mcore.region import Array
from mcore.testing import Trial

_COMMANDS = "".join(f"\n  {name:8}{purpose}" for name, purpose in COMMANDS.items())
_EPILOG = f"""With --op, --help also shows that operator's attributes.
mcore --version prints the version.

other commands:{_COMMANDS}

exit status: 0 clean, 1 wrong result or error finding, 2 bad usage or input"""


def _parser() -> Parser:
    parser = Parser(description=__doc__, epilog=_EPILOG, usage="mcore --op NAME [options]")
    add = parser.add_argument
    add("--list", action="store_true", help="show the operators, or with --op its cases")
    add("--json", action="store_true", help="print one JSON object")
    add(
        "--cores",
        type=converter(values.core_count),
        metavar="N",
        help="blocks to launch, or the cores that a project's tiling is told of; by default, all",
    )
    add("--tiling-only", action="store_true", help="run and check a project's host code alone")
    add("--coverage", action="store_true", help="list the lines and tiling keys that never ran")
    add = parser.add_argument_group("data, as .npy or raw .bin").add_argument
    for name, purpose in (
        ("--input", "use in place of a random input"),
        ("--output", "save an output"),
        ("--golden", "compare with this in place of the reference"),
    ):
        add(name, action="extend", nargs="+", default=[], metavar="[NAME=]FILE", help=purpose)
    add("--rtol", type=converter(values.amount), help="relative tolerance")
    add("--atol", type=converter(values.amount), help="absolute tolerance")
    options.add_device_options(parser)
    profiling.add_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    args = problems.parse(_parser(), argv)
    if args.list:
        from launcher.op.listing import show, show_project

        if args.project:
            show_project(args.operator, args)
            return CLEAN
        show(dict(map(operators.load, [args.op] if args.op else operators.shipped())), args)
        return CLEAN
    profiling.check(args)
    if args.tiling_only and not args.project:
        raise ValueError("--tiling-only is for an operator project")
    options.mute_warnings()
    with console.stdout_reserved(args.json):
        problem: operators.AnyProblem
        if args.op and args.input:
            problem, sources = (inputs.for_project if args.project else inputs.from_files)(args)
        else:
            case, blank = problems.case(args), not args.arithmetic
            problem, sources = args.operator.problem(case, args.seed, blank), []
        chip = args.operator.chips[0]
        settings = profiling.settings(args, chip) | {"coverage": bool(args.coverage or args.report)}
        with options.device(args, chip, **settings) as device:
            with console.progress("core", args.op) as device.progress:
                trial = _run(args, problem, device, sources)
            facts = summary.facts(args, problem, trial, device)
    with console.reader_may_leave():
        _show(args, facts, trial)
    if args.report:
        reporting.save(summary.page(facts, trial), args.report)
    return CLEAN if trial.ok else FAILED


def _run(
    args: argparse.Namespace, problem: "operators.AnyProblem", device: Device, sources: list[Path]
) -> Trial:
    names = problem.outputs if args.output or args.golden else []
    outputs = files.assign("--output", args.output, names)
    goldens = files.assign("--golden", args.golden, names)
    contents = {name: files.read(path) for name, path in goldens.items()}
    targets = [*(("--output", path) for path in outputs.values()), ("--trace", args.trace)]
    targets.append(("--report", args.report))
    files.check_targets(targets, [*sources, *goldens.values()])
    if device.debug_core and args.cores and not args.project:
        _check_launched(device.debug_core, args.cores, args.operator.core_kind)
    problem.rtol, problem.atol = args.rtol, args.atol
    trial = problem.launch(device, args.cores)
    if not (trial.ok and trial.outputs) or problem.blank:
        return trial
    golden = {
        name: _golden(content, trial.outputs[name], goldens[name], name)
        for name, content in contents.items()
    }
    problem.compare(trial, golden)
    for name, path in outputs.items():
        files.write(path, trial.outputs[name])
    trial.explain(device, lambda: problem.launch(device, args.cores))
    return trial


def _check_launched(core: CoreId, blocks: int, core_kind: str) -> None:
    """A cube operator's block may have two vector cores."""
    per_block = 2 if core_kind == "cube" and core.kind != AIC else 1
    if core.number >= blocks * per_block:
        raise ValueError(
            f"--debug-core {str(core).strip()} is not among the cores of --cores {blocks}, "
            "which count from 0"
        )


def _golden(content: Array | bytes, actual: Array, path: Path, name: str) -> Array:
    golden = files.shaped(content, actual, path, name)
    if golden.shape != actual.shape:
        raise ValueError(
            f"{path} holds {files.describe(golden)}, but {name} is {files.describe(actual)}"
        )
    return golden


def _show(args: argparse.Namespace, facts: dict[str, Any], trial: Trial) -> None:
    timed = trial.reports if profiling.wanted(args) and trial.outputs else []
    if timed and args.trace:
        profiling.save_trace(args.trace, timed)
    elif args.trace:
        print(f"mcore: {args.trace} is not written: no run completed on the cores", file=sys.stderr)
    if args.json:
        console.print_json(facts | ({"profile": profiling.facts(timed)} if timed else {}))
    else:
        coverage = str(facts["coverage"]) if args.coverage else ""
        parts = summary.text(facts, trial), coverage, profiling.text(timed)
        print("\n\n".join(filter(None, parts)))
