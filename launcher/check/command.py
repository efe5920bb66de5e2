"""Give one verdict for each operator project or benchmark solution under the paths."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from pathlib import Path
from queue import Empty, SimpleQueue

from launcher import CLEAN, FAILED, INTERRUPTED, USAGE, console, jobs, options, reporting, values
from launcher.check import formats, subjects
from launcher.check.results import VERDICTS, Failure, Result
from launcher.check.subjects import Kind, Settings
from launcher.executors import Runner, executor
from launcher.options import Parser, converter
from launcher.projects import source

_BUDGET = 60.0
_TICK_SECONDS = 0.25
_FILES = {"junit": formats.junit, "sarif": formats.sarif, "report": formats.report}


def _parser() -> Parser:
    verdicts = "".join(f"\n  {verdict:15}{meaning}" for verdict, meaning in VERDICTS.items())
    epilog = f"verdicts:{verdicts}\n\nexit status: 0 if every verdict is pass or unchecked"
    parser = Parser(
        "check", description=__doc__, usage="mcore check PATH... [options]", epilog=epilog
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a project or solution, or a directory to search")
    add(
        "--budget",
        type=converter(values.seconds),
        default=_BUDGET,
        metavar="TIME",
        help=f"for the cases of each operator, without its builds; {_BUDGET:g} s by default",
    )
    add("--invent", action="store_true", help="invent cases even where there is no reference")
    add("--seed", type=converter(values.natural), default=0, help="for the random inputs")
    add("--cores", type=converter(values.positive), metavar="N", help="what the tiling is told of")
    options.add_job_options(parser, "operators")
    add("--json", action="store_true", help="print one JSON object")
    add("--junit", type=Path, metavar="FILE", help="save JUnit XML, with a test for each operator")
    add("--sarif", type=Path, metavar="FILE", help="save SARIF, with each finding at its line")
    reporting.add_option(parser)
    source.add_options(parser)
    options.add_device_options(parser, debugging=False)
    return parser


def main(argv: Sequence[str]) -> int:
    parser = _parser()
    args, unknown = parser.parse_known_intermixed_args(argv)
    if unknown:
        parser.unknown(unknown[0])
    if not args.paths:
        raise ValueError("give the directories to check, as in: check .")
    found = subjects.find(args.paths)
    targets = {name: path.expanduser() for name in _FILES if (path := getattr(args, name))}
    if targets:
        from launcher import files

        used = [Path(path).expanduser() for path in filter(None, [args.reference, *args.tables])]
        files.check_targets([(f"--{name}", path) for name, path in targets.items()], used)

    started, stopped, results = time.monotonic(), "", list[Result]()
    try:
        with (
            executor(args.jobs, args.scheduler) as runner,
            console.progress("operator", "check") as show,
        ):
            for result in _results(runner, found, args, show):
                results.append(result)
                if not args.json:
                    with console.reader_may_leave() if targets else nullcontext():
                        console.print_above_bar(formats.text(result))
    except KeyboardInterrupt:
        stopped = "interrupted"
    except ConnectionAbortedError as error:
        stopped = str(error)
        print(f"mcore: error: {error}", file=sys.stderr)
    results.sort(key=lambda result: list(found).index(result.path))
    left = [path for path in found if path not in {result.path for result in results}]
    ok, seconds = all(result.ok for result in results), time.monotonic() - started
    with console.reader_may_leave():
        if args.json:
            facts = {"ok": ok and not left, "error": stopped or None, "seconds": seconds}
            console.print_json(facts | {"operators": results, "unfinished": left})
        else:
            print(formats.totals(results, left, seconds))
    for name, path in targets.items():
        with files.replacing(path) as file:
            file.write(_FILES[name](results, left))
    if not ok:
        return FAILED
    if not left:
        return CLEAN
    return INTERRUPTED if stopped == "interrupted" else USAGE


def _settings(path: str, args: argparse.Namespace) -> Settings:
    schedule = {} if args.schedule is None else {"schedule": args.schedule}
    return Settings(
        source=source.of(path, args),
        directory=os.getcwd(),
        budget=args.budget,
        seed=args.seed,
        cores=args.cores,
        invent=args.invent,
        check=args.check,
        timeout=args.timeout,
        device=dict(options.switches(args)) | schedule,
    )


def _results(
    runner: Runner, found: dict[str, Kind], args: argparse.Namespace, show: Callable[..., None]
) -> Iterator[Result]:
    """In the order in which they finish."""
    waiting, done = list(found.items())[::-1], SimpleQueue[Future[Result]]()
    pending: set[Future[Result]] = set()
    while waiting or pending:
        while waiting and len(pending) < runner.window:
            path, kind = waiting.pop()
            future = runner.submit(judge, kind.name, kind.subject, _settings(path, args))
            pending.add(future)
            future.add_done_callback(done.put)
        try:
            future = done.get(timeout=_TICK_SECONDS)
        except Empty:
            busy = [f"{Path(r.path).name}: {case or what}" for r, _, what, case in jobs.notes()]
            show(len(found) - len(waiting) - len(pending), len(found), "; ".join(busy))
        else:
            pending.remove(future)
            yield future.result()


def judge(campaign: str, kind: str, subject: str, settings: Settings) -> Result:
    """Each subject gets a new process, so that none can leave anything behind for the next."""
    started, function = time.monotonic(), "launcher.check.judging:judge"
    result = Result(settings.source.path, kind)
    try:
        result = jobs.call(
            campaign, function, kind, subject, settings, patience=jobs.BUILD_SECONDS, keep=False
        )
    except jobs.Lost as lost:
        result, verdict, what, case = lost.note or (result, "unsupported", "mcore itself", None)
        verdict = "timeout" if lost.hung and verdict != "bad-reference" else verdict
        result.failures.append(Failure(verdict, f"{what} {lost}", case))
    result.seconds = time.monotonic() - started
    return result
