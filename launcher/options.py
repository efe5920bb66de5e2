"""The options that the commands share: the operator, its case, and the device."""

import argparse
import re
import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from launcher import console, operators, values
from mcore import Chip, Device, KernelWarning
from mcore.runtime.device import CHECK_MODES
from mcore.testing import Case, Operator

_ATTRIBUTE = "attribute "


class Parser(argparse.ArgumentParser):
    """Raises `ValueError` for bad usage, and keeps the words of a converter's own."""

    def __init__(self, command: str = "", **options: Any) -> None:
        options = {"formatter_class": argparse.RawDescriptionHelpFormatter} | options
        super().__init__(f"mcore {command}".strip(), allow_abbrev=False, **options)
        # Else "--begin -1,0" would read as two options.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message.removeprefix("argument "))


def converter(convert: Callable[[str], Any]) -> Callable[[str], Any]:
    """For `type=`: argparse would put its own message in place of a `ValueError`'s."""

    def converted(text: str) -> Any:
        try:
            return convert(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return converted


def add_device_options(parser: Parser, debugging: bool = True) -> None:
    add = parser.add_argument_group("device").add_argument
    add("--chip", type=converter(Chip.of), help="the chip to emulate, such as Ascend910B1")
    add(
        "--check",
        type=converter(lambda text: values.choice(text, CHECK_MODES, "mode")),
        default="error",
        metavar="{error,warn,off}",
        help="whether findings fail the run, only show, or are not looked for",
    )
    add("--timeout", type=converter(values.seconds), metavar="SECONDS", help="limit on each launch")
    add(
        "--schedule",
        type=converter(values.natural),
        metavar="SEED",
        help="run one core at a time, in an order that the seed repeats",
    )
    if not debugging:
        return
    add = parser.add_argument_group("debugging").add_argument
    add("--pdb", action="store_true", help="open the debugger at the first error")
    add("--trap-nan", action="store_true", help="stop where finite values become NaN or infinity")
    add("--debug-core", metavar="CORE", help="the core that stops at breakpoint(): 3, AIC0")


def device(args: argparse.Namespace, chip: str | Chip = "Ascend910B1", **settings: Any) -> Device:
    """The device that the options ask for. `chip` applies if they name none."""
    debugging = {key: getattr(args, key) for key in ("schedule", "pdb", "trap_nan", "debug_core")}
    return Device(args.chip or chip, args.check, args.timeout, **debugging | settings)


def mute_warnings() -> None:
    """For a command that prints the findings of its trials by itself."""
    warnings.simplefilter("ignore", KernelWarning)


def parse_with_operator(
    parser: Parser, argv: Sequence[str], allow_all: bool = False
) -> argparse.Namespace:
    """Add `--op`, `--case`, `--set`, `--seed` and the operator's attributes, and parse.

    The result has `op`, its name; `operator`, or None unless `--op` names one; and `given`,
    the attributes and tunables that were typed.
    """
    first = Parser(add_help=False)
    first.add_argument("--op")
    spec = first.parse_known_args(argv)[0].op
    name, operator = spec, None
    if spec is not None and not (allow_all and spec.lower() == "all"):
        with console.stdout_reserved("--json" in argv):
            name, operator = operators.load(spec)
    add = parser.add_argument_group("problem").add_argument
    add("--op", metavar="NAME", help=f"{', '.join(operators.shipped())}, or the path of a .py file")
    add("--case", metavar="NAME", help="a named case to start from")
    add("--seed", type=converter(values.natural), default=0, help="for the random inputs")
    add("--set", action="extend", nargs="+", default=[], metavar="NAME=VALUE", help="a tunable")
    attributes = operator.attributes if operator else {}
    for key, sample in attributes.items():
        spellings = dict.fromkeys([flag(key), f"--{key}", flag(key).lower()])
        shown = f"such as {values.spell(sample)}".replace("%", "%%")
        nargs = "*" if isinstance(sample, bool) else "+"
        try:
            add(*spellings, dest=_ATTRIBUTE + key, nargs=nargs, metavar="VALUE", help=shown)
        except argparse.ArgumentError:
            continue  # The command has an option of that name, so only --set reaches this one.
    args, unknown = parser.parse_known_args(argv)
    args.op, args.operator, args.given = name, operator, {}
    if unknown:
        own = f"; {name} has {', '.join(map(flag, attributes))}" if operator else "; see --help"
        raise ValueError(f"unknown argument {unknown[0]!r}{own}")
    if name and not operator and (args.case or args.set):
        raise ValueError("--case and --set belong to one operator, not to all")
    if operator:
        for key in attributes:
            if (words := getattr(args, _ATTRIBUTE + key, None)) is not None:
                args.given[key] = setting(operator, key, " ".join(words or ["true"]))[1]
        for pair in re.split(r"[\s,]+(?=[\w-]+\s*=)", " ".join(args.set)) if args.set else ():
            key, equals, text = pair.partition("=")
            if not equals:
                raise ValueError(f"--set takes NAME=VALUE, not {pair!r}")
            args.given.update([setting(operator, key.strip(), text.strip())])
        if args.case is not None:
            args.case = values.choice(args.case, operator.cases, "case")
    return args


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
        return name, values.choice(text, kind, "value")
    except ValueError as error:
        raise ValueError(f"{flag(name) if name in kinds else name}: {error}") from None


def case(args: argparse.Namespace) -> dict[str, Any]:
    """The named or default case, changed by what was typed. For `Problem(args.operator, ...)`."""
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


def command_line(spec: str, operator: Operator, case: Case, **options: Any) -> str:
    """The command that runs a case. An option whose value is None is left out."""
    words, attributes = ["python", "-m", "launcher", "--op", spec], operator.attributes
    for key, value in operator.case(case).items():
        text = values.spell(value)
        words += [flag(key), text] if key in (*attributes, "cores") else ["--set", f"{key}={text}"]
    for key, value in options.items():
        words += [] if value is None else [flag(key), values.spell(value)]
    return shlex.join(words)
