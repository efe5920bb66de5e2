"""What a run of an operator reports, as data and as text."""

import argparse
import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from launcher import files
from launcher.tally import tally
from launcher.values import count, spell
from mcore import Device
from mcore.chip import format_bytes
from mcore.findings import name_cores
from mcore.grid import CoreId
from mcore.testing import Mismatch, Trial

if TYPE_CHECKING:
    from launcher.operators import AnyProblem
    from mcore.report import Page

_WORK = "instructions", "bytes_read", "bytes_written"


def facts(
    args: argparse.Namespace, problem: "AnyProblem", trial: Trial, device: Device
) -> dict[str, Any]:
    """The object that `--json` prints."""
    pids = [pid for report in trial.reports for pid in report.pids]
    inputs = {name: array for name, array in problem.inputs.items() if array is not None}
    case, described, attributes = (_of_project if args.project else _of_operator)(args, problem)
    compared = not args.project or trial.compared or isinstance(trial.error, Mismatch)
    standard = "the golden data" if args.golden else "the reference"
    return {
        "ok": trial.ok,
        "op": args.op,
        "case": case,
        "chip": device.chip.name,
        "check": device.check,
        "cores": trial.cores,
        "blocks": trial.blocks or trial.cores,
        "pids": list(dict.fromkeys(pids)) or device.pids,
        "seed": args.seed,
        "inputs": described,
        "attributes": attributes,
        "outputs": {name: files.describe(array) for name, array in trial.outputs.items()},
        "compared_with": standard if compared and not problem.blank else None,
        "tiling_only": args.tiling_only,
        "computed": not problem.blank,
        "remarks": list(dict.fromkeys(trial.remarks)),
        "mismatch": str(trial.error) if isinstance(trial.error, Mismatch) else None,
        "trail": trail.as_json() if (trail := getattr(trial.error, "trail", None)) else None,
        "findings": [finding.as_json() for finding in trial.findings],
        "coverage": device.coverage,
        "tiling": problem.tiling(device.chip, trial.cores),
        "work": [{"core": str(core)} | work for core, work in _work(trial).items()],
        "host_seconds": trial.seconds,
        "host_bytes": _resident_bytes(),
        "gm_bytes": sum(array.nbytes for array in (*inputs.values(), *trial.outputs.values())),
    }


_Described = tuple[str | None, dict[str, str], dict[str, Any]]
"""The case's name, each input's type and shape, and the attributes."""


def _of_operator(args: argparse.Namespace, problem: Any) -> _Described:
    operator = args.operator
    used = {*inspect.signature(operator.run).parameters, *operator.tunables} - {"cores"}
    changed = args.input or args.given.keys() - operator.tunables.keys()
    return (
        None if changed else args.case or operator.default,
        {name: files.describe(x) for name, x in problem.inputs.items() if x is not None},
        {key: value for key, value in problem.case.items() if key in used},
    )


def _of_project(args: argparse.Namespace, problem: Any) -> _Described:
    from mcore.testing.projects.setups import flattened

    setup, definition = problem.case["setup"], args.operator.definition
    tensors = flattened(definition.inputs, setup.inputs.values())
    changed = args.input or args.given or args.shape or args.dtype
    return (
        None if changed else setup.name or None,
        {name: str(tensor) for name, tensor in tensors.items()},
        {
            each.name: setup.attributes.get(each.name, each.default)
            for each in definition.attributes
        },
    )


def _work(trial: Trial) -> dict[CoreId, dict[str, int]]:
    totals: dict[CoreId, dict[str, int]] = {}
    for work in (work for report in trial.reports for work in report.work):
        total = totals.setdefault(work.core, dict.fromkeys(_WORK, 0))
        for key in _WORK:
            total[key] += getattr(work, key)
    return totals


def _resident_bytes() -> int:
    """Importing psutil for this would slow every run."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def text(facts: dict[str, Any], trial: Trial) -> str:
    lines = [f"{_word(facts, trial)} {facts['op']}: {_verdict(facts, trial)}"]
    lines += [f"  {label:8}{row}" for label, row in _rows(facts, trial).items()]
    details = [*map(str, trial.findings), *([facts["mismatch"]] if facts["mismatch"] else [])]
    return "\n\n".join([*details, "\n".join(lines)])


def page(facts: dict[str, Any], trial: Trial) -> "Page":
    from mcore.report import Page, Section

    mismatch = trial.error.args[:1] if isinstance(trial.error, Mismatch) else ()
    several = len(trial.reports) > 1
    return Page(
        _word(facts, trial),
        trial.ok,
        facts["op"],
        _verdict(facts, trial),
        _rows(facts, trial),
        [Section("", trial.findings, mismatch, facts["trail"])],
        launches=[
            (f"Launch {number}" if several else "The launch", report.profile)
            for number, report in enumerate(trial.reports, 1)
        ],
        coverage=facts["coverage"],
    )


def _word(facts: dict[str, Any], trial: Trial) -> str:
    if not trial.ok:
        return "FAIL"
    checked = facts["tiling_only"] or (facts["compared_with"] and trial.reports)
    return "PASS" if checked else "UNCHECKED"


def _rows(facts: dict[str, Any], trial: Trial) -> dict[str, str]:
    problem = [f"{name} {shape}" for name, shape in facts["inputs"].items()]
    problem += [f"{key} {spell(value)}" for key, value in facts["attributes"].items()]
    processes = f" in {count(len(facts['pids']), 'process', 'es')}" if facts["pids"] else ""
    blocks = max((report.blocks for report in trial.reports), default=facts["blocks"])
    rows = {
        "case": facts["case"],
        "input": "; ".join(problem),
        "output": "; ".join(f"{name} {shape}" for name, shape in facts["outputs"].items()),
        "chip": f"{facts['chip']}, {count(blocks, 'block')}{processes}",
        "tiling": facts["tiling"],
        **_work_rows(_work(trial)),
        "note": "; ".join(facts["remarks"]),
        "time": f"{facts['host_seconds'] * 1e3:,.1f} ms on this host",
        "memory": f"{format_bytes(facts['gm_bytes'])} of inputs and outputs, "
        f"{format_bytes(facts['host_bytes'])} in the host process",
    }
    if facts["tiling_only"]:
        del rows["time"], rows["memory"]
    return {label: row for label, row in rows.items() if row}


def _verdict(facts: dict[str, Any], trial: Trial) -> str:
    parts = [tally(trial.findings, facts["check"], trial.ok)]
    if trial.outputs and not trial.reports:
        parts = ["but it launched nothing on the current device"]
    result = f"{'differs from' if facts['mismatch'] else 'matches'} {facts['compared_with']}"
    if not facts["compared_with"]:
        result = "nothing compared with a reference" if facts["computed"] else "nothing computed"
    if facts["tiling_only"]:
        parts.insert(0, "the tiling alone")
    return ", ".join([result, *parts] if trial.outputs else parts)


def _work_rows(work: dict[CoreId, dict[str, int]]) -> dict[str, str]:
    rows = {}
    for kind in sorted({core.kind for core in work}):
        cores = {core: total for core, total in work.items() if core.kind == kind}
        idle = [c for c, total in cores.items() if not total["bytes_read"] + total["bytes_written"]]
        busy = [total for core, total in cores.items() if core not in idle]
        parts = []
        if busy:
            instructions, read, written = ([total[key] for total in busy] for key in _WORK)
            parts.append(
                f"{_span(instructions, '{:,}'.format)} instructions, "
                f"{_span(read, format_bytes)} read, {_span(written, format_bytes)} written"
            )
        parts += [f"{name_cores(idle)} idle"] if idle else []
        rows[f"per {kind}"] = "; ".join(parts)
    return rows


def _span(numbers: Sequence[int], show: Callable[[int], str]) -> str:
    return " to ".join(dict.fromkeys(map(show, (min(numbers), max(numbers)))))
