"""Choosing among an instruction's overloads, and fitting arguments to their C types."""

from collections.abc import Callable, Sequence
from copy import copy
from enum import Enum
from functools import cache
from numbers import Complex
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import numpy as np

from mcore.arch import Arch
from mcore.core.core import running
from mcore.core.dry_run import UNKNOWN, refuse
from mcore.numerics.formats import DataType
from mcore.operands.fields import Operand, Record
from mcore.operands.scalars import Scalar
from mcore.operands.tensors import Tensor

_SHOWN_AS: dict[type, str] = {Operand: "number", type(None): "None"}


def plain(value: Any) -> Any:
    """The Python number in a typed or numpy scalar; any other value unchanged."""
    if isinstance(value, Scalar):
        return value.key
    return value.item() if isinstance(value, np.generic) else value


@cache
def _parts(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(annotation), get_args(annotation)


def _split(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """A type's origin and arguments."""
    if hasattr(annotation, "__metadata__"):
        return Annotated, (annotation.__origin__, *annotation.__metadata__)
    if type(annotation) is type:
        return None, ()
    try:
        return _parts(annotation)
    except TypeError:
        return get_origin(annotation), get_args(annotation)


def accepts(annotation: Any, value: Any) -> bool:
    """Whether `value` may be passed for a parameter with this annotation."""
    if type(value) is annotation:
        return True
    origin, parts = _split(annotation)
    if origin is Annotated:
        return accepts(parts[0], value) and all(note(value) for note in parts[1:] if callable(note))
    if origin in (Union, UnionType):
        return any(accepts(part, value) for part in parts)
    if origin is not None:
        return isinstance(value, list | tuple) and all(accepts(parts[0], item) for item in value)
    if annotation in (Operand, float):
        return isinstance(plain(value), Complex)
    if annotation is bool:
        return plain(value) in (0, 1) and not isinstance(value, Enum)
    if annotation is int and value is UNKNOWN:
        refuse()
    if annotation is Any:
        return True
    if issubclass(annotation, Enum) and type(plain(value)) is int:
        return plain(value) in annotation._value2member_map_
    return isinstance(plain(value), annotation)


def fit(annotation: Any, value: Any, name: str, idle: bool = False) -> Any:
    """`value`, which `annotation` accepts, as plain Python that fits its field.

    An `idle` field has no effect on this call.
    """
    if isinstance(value, Tensor):
        return value
    origin, parts = _split(annotation)
    if origin is Annotated:
        value, width = fit(parts[0], value, name), _width(annotation, running.core.arch)
        return value if width is None else _wrap(value, width, name, idle)
    if origin in (Union, UnionType):
        return fit(next(part for part in parts if accepts(part, value)), value, name)
    if origin is not None:
        return [fit(parts[0], item, f"{name}[{i}]") for i, item in enumerate(value)]
    if annotation is Operand:
        return Operand()
    if isinstance(value, Record):
        kind: type = type(value)
        value = copy(value)
        for field, in_range in _fields(kind, running.core.arch):
            given = getattr(value, field.name)
            if given is field.default or (type(given) is int and given in in_range):
                continue
            if not accepts(field.type, given):
                # A record's key cannot tell 64.0 from 64, and pyasc's records take both.
                whole = isinstance(plain(given), float) and plain(given).is_integer()
                if not (whole and accepts(field.type, int(given))):
                    raise TypeError(f"{type(value).__name__}.{field.name} cannot be {given!r}")
                given = int(given)
            idle = field.name in value.idle_fields()
            setattr(value, field.name, fit(field.type, given, field.name, idle))
        return value
    if annotation in (int, bool) or (isinstance(annotation, type) and issubclass(annotation, Enum)):
        return annotation(plain(value))
    return plain(value)


def _width(annotation: Any, arch: Arch) -> str | None:
    """The C type of an integer's annotation."""
    width = None
    for note in getattr(annotation, "__metadata__", ()):
        if isinstance(note, dict):
            width = note.get(arch, width)
        elif isinstance(note, str) and note.endswith("_t"):
            width = note
    return width


@cache
def _signed_range(width: str | None) -> range:
    return range(1 << DataType(width[:-2]).bitwidth - 1 if width else 0)


def sure_to_fit(annotation: Any, arch: Arch) -> range:
    """Integers that fit a parameter or field with this annotation."""
    return _signed_range(_width(annotation, arch))


@cache
def _fields(record: Any, arch: Arch) -> list[tuple[Any, range]]:
    return [(each, sure_to_fit(each.type, arch)) for each in record.__dataclass_fields__.values()]


def _wrap(value: int, width: str, name: str, idle: bool) -> int:
    """`value` as C converts it to the type `width`, with a finding if that changes it."""
    wrapped: int = DataType(width.removesuffix("_t")).convert(value)
    # A mask word of all ones is commonly written as -1.
    is_mask = width == "uint64_t" and -(1 << 63) <= value < 0
    # So is a backward stride as the negative of a uint32_t.
    is_backwards = width == "int32_t" and name.endswith("stride") and 0 < 2**32 - value < 2**16
    if wrapped != value and not (is_mask or is_backwards):
        running.core.report(
            "parameter",
            f"{name} is {value}, which does not fit its {width} field and becomes {wrapped}",
            detail="this call does not use it" if idle else "",
            help="split the work over several instructions, or use a form with wider fields",
            severity="warning" if idle else "error",
        )
    return wrapped


def parameters(function: Callable[..., Any]) -> tuple[str, ...]:
    return tuple([name for name in function.__annotations__ if name != "return"])


def choose(
    name: str,
    overloads: Sequence[Callable[..., Any]],
    args: Sequence[Any],
    keywords: Sequence[str],
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The first overload that takes the call, and its arguments. `keywords` name the last few."""
    positional = len(args) - len(keywords)
    for overload in overloads:
        names = parameters(overload)
        given = dict(zip((*names[:positional], *keywords), args))
        required = names[: len(names) - len(overload.__defaults__ or ())]
        if positional > len(names) or len(given) < len(args):
            continue
        if not set(required) <= given.keys() <= set(names):
            continue
        types = overload.__annotations__
        if all(accepts(types[each], value) for each, value in given.items()):
            return overload, {each: fit(types[each], value, each) for each, value in given.items()}
    labels = [""] * positional + [f"{keyword}=" for keyword in keywords]
    got = ", ".join(f"{label}{type(plain(value)).__name__}" for label, value in zip(labels, args))
    forms = "".join(f"\n  {signature(name, overload)}" for overload in overloads)
    raise TypeError(f"no form of {name} takes ({got}); its forms are:{forms}")


def signature(name: str, overload: Callable[..., Any]) -> str:
    names, defaults = parameters(overload), overload.__defaults__ or ()
    texts = [f"{each}: {_describe(overload.__annotations__[each])}" for each in names]
    for position, default in enumerate(defaults, len(names) - len(defaults)):
        texts[position] += f" = {default.name if isinstance(default, Enum) else default!r}"
    return f"{name}({', '.join(texts)})"


def _describe(annotation: Any) -> str:
    """A type as help shows it. Importing `asc` describes every parameter, so this must be quick."""
    if isinstance(annotation, type):
        return _SHOWN_AS.get(annotation, annotation.__name__)
    parts = annotation.__args__
    if hasattr(annotation, "__metadata__"):
        return _describe(parts[0])
    if get_origin(annotation) in (Union, UnionType):
        return " | ".join(map(_describe, parts))
    return f"list[{_describe(parts[0])}]"
