"""The options that the commands share: the parser itself, and those of the device."""

import argparse
import re
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from launcher import COMMANDS, values
from mcore import Chip, KernelWarning
from mcore.findings import CHECK_MODES
from mcore.grid import CoreId

if TYPE_CHECKING:  # `check` leaves all running to its jobs, and never imports numpy itself.
    from mcore import Device

_SWITCHES = {"auto_sync": True, "deterministic": False, "portable": False, "replay": True}


class Parser(argparse.ArgumentParser):
    """Raises `ValueError` for bad usage, and keeps the words of a converter's own."""

    def __init__(self, command: str = "", **options: Any) -> None:
        options = {"formatter_class": argparse.RawDescriptionHelpFormatter} | options
        super().__init__(f"mcore {command}".strip(), allow_abbrev=False, **options)
        # Else "--begin -1,0" would read as two options.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise ValueError(message.removeprefix("argument "))

    def unknown(self, word: str, others: Iterable[str] = (), advice: str = "") -> NoReturn:
        """Refuse a word, naming the option or the one of `others` that it most resembles."""
        from difflib import get_close_matches

        if word in COMMANDS:
            self.error(f"{word} is a command, so it comes first")
        known = {_letters(each): each for each in (*self._option_string_actions, *others)}
        close = get_close_matches(_letters(word), known, 1, 0.75)
        advice = f"did you mean {known[close[0]]}?" if close else advice or "see --help"
        self.error(f"unknown argument {word!r}; {advice}")


def _letters(option: str) -> str:
    return re.sub(r"^--set |=.*|[-_]", "", option.lower())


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
    add(
        "--chip",
        type=converter(Chip.of),
        help="the chip to emulate, such as 910B, 950 or Ascend910B3",
    )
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
    add(
        "--no-auto-sync",
        dest="auto_sync",
        action="store_false",
        help="kernels are built without the compiler's automatic ordering",
    )
    add(
        "--deterministic",
        action="store_true",
        help="also report results that depend on the order of atomics",
    )
    add(
        "--portable",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="warn of code that pyasc would refuse or run differently",
    )
    add(
        "--no-replay",
        dest="replay",
        action="store_false",
        help="run the kernel's code in every launch, also where one repeats another",
    )
    if not debugging:
        return
    from mcore.runtime.fabric.endless import MAX_STEPS

    add = parser.add_argument_group("debugging").add_argument
    add("--pdb", action="store_true", help="open the debugger at the first error or wrong value")
    add(
        "--max-steps",
        type=converter(values.positive),
        default=MAX_STEPS,
        metavar="N",
        help="instructions after which a launch is taken to be in an endless loop",
    )
    add("--trap-nan", action="store_true", help="stop where finite values become NaN or infinity")
    add(
        "--debug-core",
        type=converter(lambda text: str(CoreId.of(text))),
        metavar="CORE",
        help="the core that stops at breakpoint(): 3, AIC0",
    )


def add_job_options(parser: Parser, what: str) -> None:
    add, positive = parser.add_argument, converter(values.positive)
    add("--jobs", "-j", type=positive, metavar="N", help=f"{what} at once; by default, what fits")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def device(args: argparse.Namespace, chip: str | Chip = "Ascend910B1", **settings: Any) -> "Device":
    """The device that the options ask for. `chip` applies if they name none."""
    from mcore import Device

    debugging = {
        key: getattr(args, key)
        for key in ("schedule", "pdb", "trap_nan", "debug_core", "max_steps")
    }
    settings = debugging | dict(switches(args)) | settings
    return Device(args.chip or chip, args.check, args.timeout, **settings)


def switches(args: argparse.Namespace) -> tuple[tuple[str, bool], ...]:
    """The arguments of `Device` that switch a feature, where they are not its defaults."""
    return tuple((key, not usual) for key, usual in _SWITCHES.items() if vars(args)[key] != usual)


def mute_warnings() -> None:
    """For a command that prints the findings of its trials by itself."""
    warnings.simplefilter("ignore", KernelWarning)
