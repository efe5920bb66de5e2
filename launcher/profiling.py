"""The options that ask for an estimate of the chip's time, and what they print and save."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mcore
from launcher import files, reporting
from launcher.options import Parser, converter

if TYPE_CHECKING:
    from mcore import Chip, Report

_NEED_VALUES = "input", "output", "golden", "rtol", "atol", "trap_nan"


def add_options(parser: Parser, always: bool = False) -> None:
    """A command that `always` profiles has no `--profile` or `--trace`."""
    reporting.add_option(parser)
    add = parser.add_argument_group("the chip's time").add_argument
    if always:
        parser.set_defaults(profile=True, trace=None)
    else:
        add("--profile", action="store_true", help="estimate it, and say what limits it")
        add(
            "--trace",
            type=converter(files.typed_path),
            metavar="FILE",
            help="save a timeline for Perfetto",
        )
    add("--warm-l2", action="store_true", help="start with L2 as a repeated launch finds it")
    add(
        "--no-arithmetic",
        action="store_false",
        dest="arithmetic",
        help="only time the kernel, which is quick at any size; nothing is computed or verified",
    )


def check(args: argparse.Namespace) -> None:
    """Refuse the options that need the values which `--no-arithmetic` leaves out."""
    for name in () if args.arithmetic else _NEED_VALUES:
        if (value := getattr(args, name, None)) is not False and value not in (None, []):
            option = name.replace("_", "-")
            raise ValueError(f"--no-arithmetic computes no values, so it takes no --{option}")


def wanted(args: argparse.Namespace) -> bool:
    return bool(args.profile or args.trace or args.warm_l2 or not args.arithmetic)


def settings(args: argparse.Namespace, chip: "str | Chip") -> dict[str, Any]:
    """The keywords for a device. `chip` applies if the options name none."""
    if not (wanted(args) or args.report):
        return {}
    timing = replace(mcore.Timing.of(args.chip or chip), warm_l2=args.warm_l2)
    return {"profile": timing, "arithmetic": args.arithmetic}


def time_us(reports: Sequence["Report"]) -> float:
    """Of launches that run back to back."""
    return sum(report.profile.time_us for report in reports)


def facts(reports: Sequence["Report"]) -> dict[str, Any]:
    return {"time_us": time_us(reports), "launches": [r.profile.as_json() for r in reports]}


def text(reports: Sequence["Report"]) -> str:
    parts = [str(report.profile) for report in reports]
    if len(parts) > 1:
        parts.append(f"estimated chip time {time_us(reports):,.2f} us for {len(parts)} launches")
    return "\n\n".join(parts)


def save_trace(path: Path, reports: Sequence["Report"]) -> None:
    from mcore.timing.chrome import write_trace

    with files.replacing(path) as file:
        omitted = write_trace(file, [report.profile for report in reports])
    if omitted:
        print(f"mcore: the timeline is too large for {path}: {omitted}", file=sys.stderr)
