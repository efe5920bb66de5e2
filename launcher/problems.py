"""The options that choose a problem: an operator, a case, and its attributes and tunables."""

import argparse
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from launcher import console, operators, values
from launcher.options import Parser, converter
from launcher.projects import source
from mcore.testing import Case, Operator

_ATTRIBUTE = "attribute "
"""Starts an attribute's name among the parsed options, so that it cannot clash with another."""


def parse(parser: Parser, argv: Sequence[str], allow_all: bool = False) -> argparse.Namespace:
    """Add `--op`, `--case`, `--set`, `--seed` and the operator's attributes, and parse.

    The result has `op`, its name; `operator`, or None unless `--op` names one; and `given`,
    the attributes and tunables that were typed. `project` is the `Source` of an operator project.
    """
    spec = _spec(argv)
    if spec is not None and source.is_project(spec):
        return _parse_project(parser, spec, argv)
    name, operator = _named_operator(spec, argv, allow_all)
    parser.set_defaults(project=None)
    _add_options(parser)
    _add_attributes(parser, operator.attributes if operator else {})
    args, unknown = parser.parse_known_args(argv)
    if unknown and operator:
        tunables = [f"--set {tunable}=VALUE" for tunable in operator.tunables]
        attributes = ", ".join(map(flag, operator.attributes))
        parser.unknown(unknown[0], tunables, f"{name} has {attributes}")
    if unknown:
        parser.unknown(unknown[0])
    if name and not operator and (args.case or args.set):
        raise ValueError("--case and --set belong to one operator, not to all")
    args.op, args.operator, args.given = name, operator, _given(args, operator) if operator else {}
    if operator and args.case is not None:
        args.case = values.choice(args.case, operator.cases, "case")
    return args


def _parse_project(parser: Parser, spec: str, argv: Sequence[str]) -> argparse.Namespace:
    from launcher.projects import case_options

    with console.stdout_reserved("--json" in argv):
        project = (where := source.read(spec, argv)).open()
    _add_options(parser)
    case_options.add_options(parser)
    attributes = {each.name: each for each in project.definition.attributes}
    samples = {name: False if a.kind == "bool" else a.default for name, a in attributes.items()}
    _add_attributes(parser, samples)
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        listed = ", ".join(map(flag, attributes)) or "no attributes"
        parser.unknown(unknown[0], advice=f"{project.definition.name} has {listed}")
    args.op, args.operator, args.project = spec, project, where
    args.given = dict(
        case_options.attribute(attributes, *pair) for pair in _texts(args, attributes)
    )
    return args


def _spec(argv: Sequence[str]) -> str | None:
    """`--op` is read first, since the operator decides what other options there are."""
    parser = Parser(add_help=False)
    parser.add_argument("--op")
    spec: str | None = parser.parse_known_args(argv)[0].op
    return spec


def _named_operator(
    spec: str | None, argv: Sequence[str], allow_all: bool
) -> tuple[str | None, Operator | None]:
    if spec is None or (allow_all and spec.lower() == "all"):
        return spec, None
    with console.stdout_reserved("--json" in argv):
        return operators.load(spec)


def _add_options(parser: Parser) -> None:
    add = parser.add_argument_group("problem").add_argument
    shipped = ", ".join(operators.shipped())
    add("--op", metavar="NAME", help=f"{shipped}, a .py file, or an operator project's directory")
    add("--case", metavar="NAME", help="a named case to start from")
    add("--seed", type=converter(values.natural), default=0, help="for the random inputs")
    add("--set", action="extend", nargs="+", default=[], metavar="NAME=VALUE", help="a tunable")


def _add_attributes(parser: Parser, attributes: Case) -> None:
    add = parser.add_argument_group("attributes").add_argument
    for key, sample in attributes.items():
        spellings = dict.fromkeys([flag(key), f"--{key}", flag(key).lower()])
        shown = f"such as {values.spell(sample)}".replace("%", "%%")
        nargs = "*" if isinstance(sample, bool) else "+"
        # If the command has an option of that name, only --set reaches the attribute.
        with suppress(argparse.ArgumentError):
            add(*spellings, dest=_ATTRIBUTE + key, nargs=nargs, metavar="VALUE", help=shown)


def _given(args: argparse.Namespace, operator: Operator) -> dict[str, Any]:
    return dict(setting(operator, *pair) for pair in _texts(args, operator.attributes))


def _texts(args: argparse.Namespace, attributes: Iterable[str]) -> list[tuple[str, str]]:
    """Each name that was given a value, by its own option or by `--set`."""
    texts = [
        (key, " ".join(words or ["true"]))
        for key in attributes
        if (words := getattr(args, _ATTRIBUTE + key, None)) is not None
    ]
    for pair in re.split(r"[\s,]+(?=[\w-]+\s*=)", " ".join(args.set)) if args.set else ():
        key, equals, text = pair.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, not {pair!r}")
        texts.append((key.strip(), text.strip()))
    return texts


def setting(operator: Operator, name: str, text: str) -> tuple[str, Any]:
    """The proper name and the value of a tunable or an attribute."""
    kinds = {key: type(sample) for key, sample in operator.attributes.items()}
    settings: Mapping[str, Any] = {**operator.tunables, **kinds}
    if name not in settings:
        name = values.choice(name, settings, "setting")
    kind = settings[name]
    try:
        if isinstance(kind, type):
            return name, values.typed(name, text, kind)
        if all(isinstance(each, bool) for each in kind):
            text = values.spell(values.switch(text))
        return name, values.choice(text, kind, "value")
    except ValueError as error:
        raise ValueError(f"{flag(name) if name in kinds else name}: {error}") from None


def case(args: argparse.Namespace) -> dict[str, Any]:
    """The named or default case, changed by what was typed. For `args.operator.problem`."""
    if args.project:
        from launcher.projects import case_options

        return {
            "setup": case_options.setup(args),
            "tiling_only": getattr(args, "tiling_only", False),
        }
    if args.operator is None:
        raise ValueError(f"give --op with one of {', '.join(operators.shipped())}, or a .py file")
    operator: Operator = args.operator
    named = operator.case(args.case)
    typed: dict[str, Any] = named | args.given
    if operator.fit and not args.case and typed.get("shape") != named.get("shape"):
        return typed | operator.case(operator.call(operator.fit, typed)) | dict(args.given)
    return typed


def flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def command_line(
    spec: str | source.Source, operator: "operators.AnyOperator", case: Case, **options: Any
) -> str:
    """The command for a case. An option that is None is left out, and a bool is a switch."""
    words = [
        "python",
        "-m",
        "launcher",
        *(["--op", spec] if isinstance(spec, str) else spec.words()),
    ]
    if isinstance(operator, Operator):
        flags = {*operator.attributes, "cores"}
        for key, value in operator.case(case).items():
            text = values.spell(value)
            words += [flag(key), text] if key in flags else ["--set", f"{key}={text}"]
    else:
        from launcher.projects import reproduce

        words += reproduce.words(operator, case["setup"])
        options = {key: case.get(key) or None for key in ("cores", "tiling_only")} | options
    for key, value in options.items():
        if isinstance(value, bool):
            words.append(flag(key if value else f"no_{key}"))
        elif value is not None:
            words += flag(key), values.spell(value)
    return shlex.join(words)
