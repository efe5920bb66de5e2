"""Instructions as a kernel calls them.

An instruction is written as one *planner* for each overload: a function from the arguments and the
core's registers to what should be issued. A planner runs once for each call site and distinct
arguments, so it may take its time. GM addresses and an `Operand` may vary without a new plan, and
a planner must not look at them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import repeat
from sys import _getframe
from typing import Any, Protocol, cast

import numpy as np

from mcore.asc import overloads
from mcore.asc.fields import Operand, T
from mcore.asc.relocation import Model, pattern
from mcore.asc.scalars import Scalar
from mcore.asc.tensors import GlobalTensor
from mcore.core import bounds
from mcore.core.core import Core, running
from mcore.core.instruction import Instruction, Issue
from mcore.core.issue import plan
from mcore.core.registers import Registers
from mcore.core.unknown import refuse
from mcore.findings import Fault, Finding, Site, Stack
from mcore.grid import AIC
from mcore.region import Array, Region
from mcore.trace import Step

Item = Instruction | Step | Registers
Planned = Item | list[Item] | None
"""What a planner returns: work, a synchronisation, new registers, several in turn, or nothing."""

Planner = Callable[..., Planned]

OPERATIONS: dict[str, "Operation"] = {}
"""Every instruction, by name."""

_KEY = repeat("key")
_NUMBERS = float, Scalar, int, np.generic


class Operation(Protocol):
    __name__: str
    overloads: list[Planner]

    def __call__(self, *args: Any, **kwargs: Any) -> None: ...

    def overload(self, planner: Planner) -> Planner:
        """Add a form. The first whose annotations accept a call's arguments is the one used."""


def instruction(planner: Planner) -> Operation:
    """Make an instruction from the planner of its first form, and name it after that."""
    return operation(planner.__name__, planner)


def operation(name: str, *planners: Planner) -> Operation:
    forms: list[Planner] = []
    operand_at, operand_name = -1, ""
    lists_at: set[int] = set()  # Where calls have had a list, such as a bit mask.

    def call(*args: Any, **kwargs: Any) -> None:
        core = running.core
        frame = _getframe(1)
        if frame is not core.frame:
            core.enter(frame)
        site: Any = frame.f_lasti
        at = operand_at
        if kwargs:
            site = site, *kwargs
            if operand_name in kwargs:
                at = len(args) + site.index(operand_name) - 1
            args += tuple(kwargs.values())
        path: Any = args
        if lists_at or at >= 0:
            path = [*args]
            if 0 <= at < len(args) and isinstance(args[at], _NUMBERS):
                path[at] = Operand
            for position in lists_at:
                if position < len(args) and type(items := args[position]) is list:
                    path[position] = tuple(map(getattr, items, _KEY, items))
        # Plans form a tree with a level for each argument, which is quicker than hashing them all.
        # An argument's `key`, if it has one, stands for all that a planner may see of it.
        try:
            found = core.plans[call, site, len(args), core.registers]
            for arg in path:
                found = found[getattr(arg, "key", arg)]
        except (KeyError, TypeError):
            found = None
        if found is None:
            lists_at.update(i for i, arg in enumerate(args) if type(arg) is list)
            keys = (call, site, len(args), core.registers), *_frozen(path)
            found = _lookup(core, keys, name, forms, args, tuple(kwargs), at)
        found(args)

    def overload(planner: Planner) -> Planner:
        nonlocal operand_at, operand_name
        for position, parameter in enumerate(overloads.parameters(planner)):
            if planner.__annotations__[parameter] is Operand:
                assert operand_at in (-1, position), "an Operand has one place in every form"
                operand_at, operand_name = position, parameter
        forms.append(planner)
        text = f"{overloads.signature(name, planner)}\n    {planner.__doc__ or ''}".rstrip()
        call.__doc__ = f"{call.__doc__}\n\n{text}" if call.__doc__ else text
        return planner

    call.__name__ = call.__qualname__ = name
    vars(call).update(overloads=forms, overload=overload)
    for planner in planners:
        overload(planner)
    OPERATIONS[name] = cast(Operation, call)
    return OPERATIONS[name]


def _frozen(values: Sequence[Any]) -> tuple[Any, ...]:
    """A key that holds lists or nested records, in a form that can be hashed."""
    # A record's key starts with its class, which must stay for the key to be found as it is.
    keys = [value if isinstance(value, type) else getattr(value, "key", value) for value in values]
    return tuple([_frozen(key) if isinstance(key, list | tuple) else key for key in keys])


def _lookup(
    core: Core,
    keys: tuple[Any, ...],
    name: str,
    forms: list[Planner],
    args: Sequence[Any],
    keywords: tuple[str, ...],
    operand_at: int,
) -> Issue:
    plans, (*branches, key) = core.plans, keys
    try:
        for branch in branches:
            plans = plans.setdefault(branch, {})
        issue: Issue | None = plans.get(key)
    except TypeError:
        issue = None  # No form takes such an argument, and `choose` will say so.
    if issue is not None:
        return issue
    core.planned += 1
    try:
        models = core.plans.setdefault(Model, {})
        model, stack = models.get(like := pattern(keys), (None, None))
    except TypeError:
        model = None
    if model and (items := model.moved(args)) is not None:
        plans[key] = issue = _compile(core, name, stack, lambda: items, args, operand_at)
        return issue

    def planner() -> Planned:
        form, arguments = overloads.choose(name, forms, args, keywords)
        model = Model(keys, args)
        model.items = _items(model.observe(lambda: form(**arguments)))
        if not (premises or core.collected):
            models[like] = model, stack
        return model.items

    core.state[watched] = premises = list[tuple[Callable[[], object], object]]()
    stack = core.stack()
    planned = _compile(core, name, stack, planner, args, operand_at)

    def issue_or_replan(args: Sequence[Any]) -> None:
        for read, value in premises:
            if read() != value:
                del plans[key]
                return _lookup(core, keys, name, forms, args, keywords, operand_at)(args)
        planned(args)

    plans[key] = issue_or_replan if premises else planned
    return planned


def watched(read: Callable[[], T]) -> T:
    """`read()`, for a planner that depends on it. The plan is made again when the value changes."""
    value = read()
    running.core.state.setdefault(watched, []).append((read, value))
    return value


def peek(region: Region) -> Array:
    """The data in a strided private region, `watched`, for a planner whose addresses follow it."""
    if not running.core.options.arithmetic:
        refuse()
    inside = bounds.confine(running.core, region, False, [])
    if not inside.strided:
        raise Fault("out-of-bounds", f"an operand runs past the end of {region.memory}")
    data = watched(region.view(running.core.buffers.bytes[region.memory]).tobytes)
    return np.frombuffer(data, region.dtype).reshape(region.shape)


def perform(name: str, planner: Callable[[], Planned], *tensors: GlobalTensor) -> None:
    """Plan and issue once, for a function that is more than an instruction, such as one with a
    result. `tensors` are the GM tensors that the plan uses."""
    core = running.core
    core.planned += 1
    _compile(core, name, core.stack(), planner, tensors, -1)(tensors)


def _items(planned: Planned) -> list[Item]:
    return planned if isinstance(planned, list) else [] if planned is None else [planned]


def _compile(
    core: Core,
    name: str,
    stack: Stack,
    planner: Callable[[], Planned],
    args: Sequence[Any],
    operand_at: int,
) -> Issue:
    issues = []
    core.collected = findings = list[Finding]()
    try:
        items = _items(planner())
        if _belong(core, name, items):
            issues = [_issuer(core, name, stack, item, args, operand_at) for item in items]
    except Fault as fault:
        # With no analysis nothing would tell the user that the instruction was skipped.
        findings.append(replace(fault.finding, fatal=fault.finding.fatal or not core.options.check))
    finally:
        core.collected = None
    if len(issues) == 1 and not findings:
        return issues[0]
    site = Site(stack, instruction=name)
    findings = [replace(finding, sites=finding.sites or (site,)) for finding in findings]

    def issue_each(args: Sequence[Any]) -> None:
        for finding in findings:
            core.record(finding)
        for issue in issues:
            issue(args)

    return issue_each


def _belong(core: Core, name: str, items: list[Item]) -> bool:
    """In a mixed kernel each kind of core skips the other's instructions."""
    foreign = False
    for item in items:
        if isinstance(item, Instruction):
            foreign |= item.pipe not in core.pipes
            for region in (*item.reads, *item.writes):
                foreign |= region.memory not in core.memories
    if not foreign:
        return True
    if core.options.mixed:
        return False
    needs, kernel_type = ("vector", "AIV_ONLY") if core.kind == AIC else ("cube", "AIC_ONLY")
    raise Fault(
        "parameter",
        f"this {name} needs a {needs} core, and the launch has none, so the chip would skip it",
        help=f"give the kernel kernel_type=KernelType.{kernel_type}, or a mixed type",
    )


def _issuer(
    core: Core, name: str, stack: Stack, item: Item, args: Sequence[Any], operand_at: int
) -> Issue:
    if isinstance(item, Registers):
        return lambda args: setattr(core, "registers", item)
    if isinstance(item, Step):
        step, announce = item.at(name, stack), core.steps.append
        return lambda args: announce(step)
    owners = [region.owner for region in (*item.reads, *item.writes) if region.memory == "GM"]
    assert len(owners) <= 1, "an instruction has at most one region in GM"
    gm_at = next(i for i, arg in enumerate(args) if arg is owners[0]) if owners else -1
    return plan(core, item, name, stack, gm_at, operand_at)
