"""`--list`: the operators, or one operator's cases."""

import argparse
from typing import TYPE_CHECKING, Any

from launcher.console import print_json
from launcher.problems import flag
from launcher.values import spell
from mcore.chip import name_chips
from mcore.testing import Operator

if TYPE_CHECKING:
    from mcore.testing.projects.project import Project


def show(operators: dict[str, Operator], args: argparse.Namespace) -> None:
    entries = {name: _entry(operator) for name, operator in operators.items()}
    if args.json:
        print_json({"ok": True, "operators": entries})
        return
    for name, entry in entries.items():
        rows = {
            "chips": name_chips(entry["chips"]),
            "attributes": ", ".join(map(flag, entry["attributes"])),
            "tunables": ", ".join(f"{key}={kind}" for key, kind in entry["tunables"].items()),
            "default": entry["default"],
        }
        print(name, *(f"  {label:12}{row}" for label, row in rows.items() if row), sep="\n")
        width = max(map(len, entry["cases"]))
        for case, settings in entry["cases"].items() if args.op else ():
            print(f"    {case:{width}} ", *(f"{k}={spell(v)}" for k, v in settings.items()))
    if not args.op:
        print("\n--op NAME --list shows an operator's cases.")


def show_project(project: "Project", args: argparse.Namespace) -> None:
    definition = project.definition
    entry: dict[str, Any] = {
        "chips": list(definition.chips),
        "inputs": [port.name for port in definition.inputs],
        "outputs": [port.name for port in definition.outputs],
        "attributes": [each.name for each in definition.attributes],
        "cases": {each.name: str(each.setup) for each in project.listed},
    }
    if args.json:
        print_json({"ok": True, "operators": {definition.name: entry}})
        return
    cases = entry.pop("cases")
    entry["attributes"] = map(flag, entry["attributes"])
    print(definition.name, *(f"  {key:12}{', '.join(row)}" for key, row in entry.items()), sep="\n")
    for name, case in cases.items():
        print(f"    {name:{max(map(len, cases))}}  {case}")


def _entry(operator: Operator) -> dict[str, Any]:
    return {
        "chips": list(operator.chips),
        "attributes": list(operator.attributes),
        "tunables": {
            name: kind.__name__.upper() if isinstance(kind, type) else "|".join(map(spell, kind))
            for name, kind in operator.tunables.items()
        },
        "default": operator.default,
        "cases": {name: operator.case(name) for name in operator.cases},
    }
