"""Option values as people type them, and back into text."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

_WORDS = {"true": True, "false": False, "none": None}
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True)
_SWITCHES |= dict.fromkeys(("false", "no", "off", "0"), False)
_SECONDS = {"ms": 1e-3, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}


def plain(text: str) -> str:
    """Without the full-width digits and punctuation of a Chinese input method."""
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()


def choice(text: str, choices: Iterable[Any], what: str, otherwise: str = "") -> Any:
    """The choice that `text` names, whatever its letter case, hyphens and underscores."""

    def key(value: Any) -> str:
        return re.sub(r"(?<=\w)[-_]", "", plain(spell(value))).lower()

    options = {key(option): option for option in choices}
    if key(text) not in options:
        listed = ", ".join(map(spell, options.values()))
        raise ValueError(f"unknown {what} {text!r}; choose from {listed}{otherwise}")
    return options[key(text)]


def integer(text: str) -> int:
    try:
        return int(plain(text))
    except ValueError:
        raise ValueError(f"{text!r} is not a whole number") from None


def natural(text: str) -> int:
    if (number := integer(text)) < 0:
        raise ValueError(f"{number} is negative")
    return number


def positive(text: str) -> int:
    if (number := integer(text)) < 1:
        raise ValueError(f"it must be at least 1, not {number}")
    return number


def core_count(text: str) -> int | None:
    """None stands for all."""
    return None if text.strip().lower() in ("all", "max") else integer(text)


def switch(text: str) -> bool:
    return _SWITCHES[choice(text, _SWITCHES, "value")]


def real(text: str) -> float:
    try:
        return float(plain(text))
    except ValueError:
        raise ValueError(f"{text!r} is not a number") from None


def amount(text: str) -> float:
    if not 0 <= (number := real(text)) < math.inf:
        raise ValueError(f"{text!r} is not a finite number of zero or more")
    return number


def seconds(text: str) -> float:
    """A time such as 30, 30s, 500ms, 5m or 1h."""
    parts = re.fullmatch(r"(.*[\d.])\s*([a-z]*)", plain(text).lower())
    if not parts or parts[2] not in _SECONDS:
        raise ValueError(f"{text!r} is not a time such as 30, 30s, 5m or 1h")
    if not (number := amount(parts[1])):
        raise ValueError("it must be more than zero")
    return number * _SECONDS[parts[2]]


def items(text: str) -> list[str]:
    """The parts of "2,3,4", "2 3 4", "2x3x4", "(2, 3, 4)" or "torch.Size([2, 3, 4])"."""
    inner = plain(text).removeprefix("torch.Size").strip("()[]{} ").removesuffix(",")
    separator = r"\s*[,;\N{IDEOGRAPHIC COMMA}]\s*|(?<=\d)\s*[xX*\N{MULTIPLICATION SIGN}]\s*|\s+"
    return re.split(separator, inner) if inner else []


def dtype(text: str) -> str:
    """numpy's name for a type, as numpy, torch, C++ or CANN spell it."""
    from mcore.testing.draw import type_named

    return type_named(plain(text))


def literal(text: str) -> Any:
    """A value of a type that only the text can tell."""
    for convert in integer, real:
        with suppress(ValueError):
            return convert(text)
    with suppress(ValueError):
        return _sequence(text)
    return _WORDS.get(text.strip().lower(), text)


def _sequence(text: str) -> tuple[Any, ...]:
    """Numbers, of which some may be "none". A lone None is spelled "none,"."""
    parts = items(text)
    return tuple(None if p.lower() == "none" and p != text else _number(p) for p in parts)


def _number(text: str) -> float:
    return real(text) if "." in text else integer(text)


def typed(name: str, text: str, kind: type) -> Any:
    """The value of an attribute or a tunable whose other values have the type `kind`."""
    if name.endswith("dtype"):
        return dtype(text)
    if kind is bool:
        return switch(text)
    if name.endswith("shape"):
        return tuple(map(natural, items(text)))
    if kind is not str and text.strip().lower() == "none":
        return None
    if kind is tuple:
        return _sequence(text)
    readers: dict[type, Callable[[str], Any]] = {int: integer, float: real, str: str}
    return readers.get(kind, literal)(text)


def spell(value: Any) -> str:
    """The text that gives `value` back."""
    if isinstance(value, tuple | list):
        return "none," if [*value] == [None] else ",".join(map(spell, value)) or "()"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return str(getattr(value, "name", value))


def count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{'' if number == 1 else plural}"
