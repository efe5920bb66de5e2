"""Making the plan for a call that a core has not seen before."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mcore.core import bounds
from mcore.core.core import Core, Guard, running
from mcore.core.dry_run import refuse
from mcore.core.instruction import Instruction, Issue
from mcore.core.issue import plan
from mcore.core.registers import Registers
from mcore.dispatch import overloads
from mcore.dispatch.relocation import PlanTemplate, SelfMoving, pattern
from mcore.dispatch.resizing import Resizers
from mcore.findings import Fault, Finding, Site, Stack
from mcore.grid import AIC
from mcore.operands.fields import T
from mcore.operands.tensors import LocalTensor
from mcore.region import Array, Region
from mcore.trace import Step

Item = Instruction | Step | Registers | Issue
"""An `Issue` is called with each call's arguments, for what a plan cannot settle once."""
Planned = Item | list[Item] | None
"""What a planner returns: work, a synchronisation, new registers, several in turn, or nothing."""

Planner = Callable[..., Planned]


class CallSite(NamedTuple):
    """A call of an instruction, apart from its arguments."""

    name: str
    forms: list[Planner]
    keys: tuple[Any, ...]
    """The call's path in the tree of plans: first its site, and then a key for each argument."""
    keywords: tuple[str, ...]
    operand_at: int


class _Site(NamedTuple):
    """What a core keeps of a call site, to make further plans quickly."""

    stack: Stack
    templates: dict[object, PlanTemplate]
    resizers: Resizers


def find(core: Core, call: CallSite, args: Sequence[Any]) -> Issue:
    """The call's plan, which is made and kept if there is none yet."""
    plans, (site, *path) = core.plans, call.keys
    try:
        hash(call.keys)
    except TypeError:
        overloads.choose(call.name, call.forms, args, call.keywords)  # Names the bad argument.
        raise
    key = site
    for following in path:
        plans, key = plans.setdefault(key, {}), following
    issue: Issue | None = plans.get(key)
    if issue is not None:
        return issue
    guards: list[Guard] = []
    planned = _plan(core, call, args, guards)

    def issue_or_replan(args: Sequence[Any]) -> None:
        for read, value in guards:
            if read() != value:
                del plans[key]
                return find(core, call, args)(args)
        planned(args)

    plans[key] = issue_or_replan if guards else planned
    return planned


def _plan(core: Core, call: CallSite, args: Sequence[Any], guards: list[Guard]) -> Issue:
    """Make a plan: from an earlier one of the same site if that fits, and else by the planner."""
    core.planned += 1
    name, forms, keys, keywords, operand_at = call
    known: _Site | None = core.plans.get((_Site, keys[0]))
    if known is None:
        known = core.plans[_Site, keys[0]] = _Site(core.stack(), {}, Resizers())
    (stack, templates, resizers), like = known, pattern(keys)
    if instruction := resizers.resized(like, args):
        return _issuer(core, name, stack, instruction, args, operand_at)
    if like in templates and (items := templates[like].moved(args)) is not None:
        guards += templates[like].guards
        return _compile(core, name, stack, lambda: items, args, operand_at)

    core.guards = guards

    def planner() -> list[Item]:
        form, arguments = overloads.choose(name, forms, args, keywords)
        template = PlanTemplate(keys, args)
        planned = template.observe(partial(form, **arguments))
        template.items = (
            planned if isinstance(planned, list) else [] if planned is None else [planned]
        )
        if not core.collected and (not guards or isinstance(planned, SelfMoving)):
            templates[like], template.guards = template, guards
            if not guards and _has_units(core, template.items):
                resizers.add(form, arguments, template, like, core.arch)
        return template.items

    return _compile(core, name, stack, planner, args, operand_at)


def guarded(read: Callable[[], T]) -> T:
    """`read()`, for a planner that depends on it. The plan is made again when the value changes."""
    value = read()
    running.core.guards.append((read, value))
    return value


def live_view(region: Region) -> Array:
    """A view of a strided private region, for a planner whose addresses follow its data."""
    core = running.core
    if not core.options.arithmetic:
        refuse()
    if not bounds.confine(core, region, False, []).strided:
        raise Fault("out-of-bounds", f"an operand runs past the end of {region.memory}")
    return region.view(core.buffers.bytes[region.memory])


def live_bytes(view: Array) -> bytes:
    """What a `live_view` holds, once all earlier instructions are carried out."""
    running.core.catch_up("an instruction that is steered by data", "UB")
    return view.tobytes()


def peek(region: Region) -> Array:
    """A copy of a private region's data. The plan is made again when that data changes."""
    data = guarded(partial(live_bytes, live_view(region)))
    return np.frombuffer(data, region.dtype).reshape(region.shape)


def _compile(
    core: Core,
    name: str,
    stack: Stack,
    planner: Callable[[], list[Item]],
    args: Sequence[Any],
    operand_at: int,
) -> Issue:
    """One function that issues all the planner's items, and records its findings each time."""
    issues = []
    findings: list[Finding] = []
    core.collected = findings
    try:
        items = planner()
        if _runs_here(core, name, items):
            core.new_sites.add(stack)
            issues = [_issuer(core, name, stack, item, args, operand_at) for item in items]
    except Fault as fault:
        core.new_sites.add(stack)
        # With no analysis nothing would tell the user that the instruction was skipped.
        findings.append(replace(fault.finding, fatal=fault.finding.fatal or not core.options.check))
        if core.options.check and args and isinstance(args[0], LocalTensor):
            issues = [partial(_define_destination, core)]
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


def _define_destination(core: Core, args: Sequence[Any]) -> None:
    """Count a skipped instruction's destination as written, so that its fault is one finding."""
    span = args[0].key
    end = span.address + span.nbytes if span.nbytes else span.allocation.end
    end = min(end, len(core.buffers.reach(span.memory, end)))
    if 0 <= span.address < end:
        size = [end - span.address]
        core.shadow.define(Region(span.memory, span.address, size, None, np.dtype(np.uint8)))


def _has_units(core: Core, items: list[Item]) -> bool:
    """Whether this kind of core has the items' pipes and memories."""
    foreign = False
    for item in items:
        if isinstance(item, Instruction):
            foreign |= item.pipe not in core.pipes
            for region in (*item.reads, *item.writes):
                foreign |= region.memory not in core.memories
    return not foreign


def _runs_here(core: Core, name: str, items: list[Item]) -> bool:
    """Whether this core runs the items. In a mixed kernel, each kind skips the other's."""
    if _has_units(core, items):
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
    if callable(item):
        return item
    if isinstance(item, Registers):
        return lambda args: setattr(core, "registers", item)
    if isinstance(item, Step):
        return core.announcer(item.at(name, stack))
    owners = [region.owner for region in (*item.reads, *item.writes) if region.memory == "GM"]
    assert len(owners) <= 1, "an instruction has at most one region in GM"
    gm_at = next(i for i, arg in enumerate(args) if arg is owners[0]) if owners else -1
    return plan(core, item, name, stack, gm_at, operand_at)
