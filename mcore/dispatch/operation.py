"""Instructions as a kernel calls them.

An instruction is written as one *planner* for each overload: a function from the arguments and the
core's registers to what should be issued. A planner runs once for each call site and distinct
arguments, so it may take its time. GM addresses and an `Operand` may vary without a new plan, and
a planner must not look at them.
"""

from collections.abc import Sequence
from itertools import repeat
from sys import _getframe
from typing import Any, Protocol, cast

import numpy as np

from mcore.core.core import running
from mcore.dispatch import overloads
from mcore.dispatch.plan_cache import CallSite, Item, Planned, Planner, find
from mcore.operands.fields import Operand, exact_key
from mcore.operands.scalars import Int32, Scalar
from mcore.operands.tensors import GlobalTensor, GlobalView, LocalTensor, View

__all__ = ["Item", "Operation", "Planned", "Planner", "instruction", "operation"]

_KEY = repeat("key")
_SEQUENCES = list, tuple
_NUMBERS = float, Scalar, int, np.generic, complex
_FLOATS = {float, np.float16, np.float32, np.float64}


class _AnyOperand:
    """Stands in a call's path for its scalar operand, whose value needs no plan of its own."""

    key = Operand


_ANY_OPERAND = _AnyOperand()
_KEYED = {LocalTensor, GlobalTensor, GlobalView, _AnyOperand}
"""Types whose `key` is never a float."""


class Operation(Protocol):
    """An instruction as a kernel calls it, with a planner for each of its forms."""

    __name__: str
    overloads: list[Planner]

    def __call__(self, *args: Any, **kwargs: Any) -> None: ...

    def overload(self, planner: Planner) -> Planner:
        """Add a form in the module that made the instruction, ranked after those above it.

        A call takes the first form whose annotations accept its arguments. Forms from several
        modules are listed in one call of `operation`, so that no import order can rank them.
        """


def instruction(planner: Planner) -> Operation:
    """Make an instruction from the planner of its first form, and name it after that."""
    return operation(planner.__name__, planner)


def operation(name: str, *planners: Planner) -> Operation:
    """Make an instruction from the planners of its forms, in the order in which they are tried."""
    forms: list[Planner] = []
    operand_at, operand_name = -1, ""
    before_operand: Any = None  # The annotation of an extra parameter that some forms have there.
    lists_at: set[int] = set()  # Where calls have had a list, such as a bit mask.
    places: dict[int, Any] = {}  # Where forms have the operand, and what they have before it.
    takes_floats = False
    rewrites = False  # Whether an operand, a list or a float needs a stand-in in a call's path.

    def call(*args: Any, **kwargs: Any) -> None:
        nonlocal rewrites
        core = running.core
        frame = _getframe(1)
        if frame is not core.frame:
            core.enter(frame)
        site: Any = frame.f_lasti
        path: Any = args
        at = operand_at
        if kwargs:
            site = site, *kwargs
            path = args = *args, *kwargs.values()
        if rewrites:
            if kwargs and operand_name in kwargs:
                at = len(args) - len(kwargs) + site.index(operand_name) - 1
            elif before_operand and at < len(args) - len(kwargs):
                at += overloads.accepts(before_operand, args[at])
            path = [*map(exact_key, args)] if takes_floats else [*args]
            if 0 <= at < len(args) and isinstance(args[at], _NUMBERS):
                path[at] = _ANY_OPERAND
            for position in lists_at:
                if position < len(args) and type(items := args[position]) is list:
                    path[position] = tuple(map(getattr, items, _KEY, items))
        # Plans form a tree with a level for each argument, which is quicker than hashing them all.
        # An argument's `key`, if it has one, stands for all that a planner may see of it.
        # A float is marked, since 64.0 equals 64 and yet is no count.
        try:
            found = core.plans[call, site, len(args), core.registers]
            for arg in path:
                # CPython caches one type at each `.key`, so common types get a line of their own.
                if (kind := type(arg)) is View:
                    found = found[arg.key]
                elif kind is int:
                    found = found[arg]
                elif kind is Int32:  # noqa: SIM114
                    found = found[arg.key]
                elif kind in _KEYED:
                    found = found[arg.key]
                else:
                    key = getattr(arg, "key", arg)
                    found = found[(float, key) if type(key) in _FLOATS else key]
        except (KeyError, TypeError):
            found = None
        if found is None:
            if list in map(type, args):
                lists_at.update(i for i, arg in enumerate(args) if type(arg) is list)
                rewrites = True
            marked = [(float, key) if type(key) in _FLOATS else key for key in _frozen(path)]
            keys = (call, site, len(args), core.registers), *marked
            found = find(core, CallSite(name, forms, keys, tuple(kwargs), at), args)
        found(args)

    def add(planner: Planner) -> Planner:
        nonlocal operand_at, operand_name, before_operand, takes_floats, rewrites
        for position, parameter in enumerate(names := overloads.parameters(planner)):
            annotation = planner.__annotations__[parameter]
            takes_floats = takes_floats or _has_float(annotation)
            if annotation is Operand:
                places.setdefault(position, planner.__annotations__[[*names][position - 1]])
                operand_at, operand_name = min(places), parameter
                before_operand = places.get(operand_at + 1)
                assert max(places) <= operand_at + 1, "an Operand has one place, or the next"
        rewrites = rewrites or takes_floats or operand_at >= 0
        forms.append(planner)
        text = f"{overloads.signature(name, planner)}\n    {planner.__doc__ or ''}".rstrip()
        call.__doc__ = f"{call.__doc__}\n\n{text}" if call.__doc__ else text
        return planner

    def overload(planner: Planner) -> Planner:
        assert planner.__module__ == forms[0].__module__, f"{name} has its forms in one module"
        return add(planner)

    call.__name__ = call.__qualname__ = name
    vars(call).update(overloads=forms, overload=overload)
    for planner in planners:
        add(planner)
    return cast(Operation, call)


def _has_float(annotation: Any) -> bool:
    return annotation is float or any(map(_has_float, getattr(annotation, "__args__", ())))


def _frozen(values: Sequence[Any]) -> tuple[Any, ...]:
    """The keys of `values`, with lists and nested records turned into tuples that can be hashed."""
    # A record's key starts with its class, which must stay for the key to be found as it is.
    keys = []
    for value in values:
        key = value if isinstance(value, type) else getattr(value, "key", value)
        keys.append(_frozen(key) if isinstance(key, _SEQUENCES) else key)
    return tuple(keys)
