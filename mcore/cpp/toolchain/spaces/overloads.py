"""Overloads and specialisations that the chip's compiler tells apart by their address spaces."""

import re
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

from mcore.cpp.toolchain.outline import Outline, Span
from mcore.cpp.toolchain.spaces.qualifiers import QUALIFIER, erased

_BODY = re.compile(r"\)\s*(?P<const>const\s*)?(?:noexcept\s*)?(?:->[^;{}()]*)?\{")
_NAME = re.compile(r"(\w+|operator\s*(?:\(\s*\)|[^\w\s(]+))\s*(?:<[^;{}()]*>\s*)?$")
_KEYWORDS = {"if", "for", "while", "switch", "constexpr", "catch"}
_NAMED_POINTER = re.compile(r"(?P<type>[\w\s:]+)\*(?:\s|const\b|__restrict\w*)*+(?P<name>\w*)\s*")
_BUILT_IN = re.compile(r"\s*(?:const\s+)?(?:void|char|int|float|half|u?int\d+_t|bfloat16_t)\s*")
_EXPLICIT = re.compile(r"template\s*<\s*>")
_SPECIALISED = re.compile(r"\s*(?:struct|class)\s+(\w+)\s*<")
_ARGUMENTS_END = re.compile(r"\s*[(=]")
_REFUSAL = "__specialisation_on_an_address_space__ mcore_lacks; "


class _Definition(NamedTuple):
    """Where the parts of a function are."""

    start: int
    opening: int
    """Its round bracket."""
    parameters: list[Span]
    body: Span
    is_const: bool


def rewrite(outline: Outline) -> None:
    for namesakes in _overloaded(outline):
        alike = defaultdict(list)
        for each in namesakes:
            alike[_signature(outline, each)].append(each)
        for first, *others in alike.values():
            _separate(outline, first, others)
        _confirm_choice(
            outline, namesakes, [each for each, *others in alike.values() if not others]
        )


def _overloaded(outline: Outline) -> list[list[_Definition]]:
    """Functions with one name and one number of parameters, in one class or in none."""
    code, by_name = outline.code, defaultdict(list)
    for body in _BODY.finditer(code):
        opening = outline.partner.get(body.start(), 0)
        name = _NAME.search(code, max(code.rfind(";", 0, opening), opening - 120), opening)
        if name and name[1] not in _KEYWORDS:
            by_name[name[1]].append((opening, body))
    groups = defaultdict(list)
    for word, places in by_name.items():
        taken = " ".join(code[opening : body.start()] for opening, body in places)
        if len(places) == 1 or not ("*" in taken or QUALIFIER.search(taken)):
            continue
        for opening, body in places:
            scope = -1 if outline.in_namespace(opening) else outline.enclosing(opening)
            parameters, brace = outline.items(opening, body.start()), body.end() - 1
            span = Span(brace, outline.partner[brace] + 1)
            groups[word, scope, len(parameters)].append(
                _Definition(
                    outline.statement(opening), opening, parameters, span, bool(body["const"])
                )
            )
    return [each for each in groups.values() if len(each) > 1]


def _signature(outline: Outline, function: _Definition) -> object:
    """All that g++ sees of its declaration."""
    code = outline.code
    items = (erased(code[start:end].partition("=")[0]) for start, end in function.parameters)
    types = tuple(re.sub(r"(?<=[\w*&>]) \w+$", "", item) for item in items)
    head = erased(code[function.start : function.opening])
    return outline.enclosing(function.opening), head, types, function.is_const


def _separate(outline: Outline, first: _Definition, others: list[_Definition]) -> None:
    """Functions that differ only in address spaces would be defined twice.

    If their bodies are the same, one serves for all. Otherwise a call of them is ambiguous.
    """

    def spaces(function: _Definition) -> list[list[str]]:
        return [QUALIFIER.findall(outline.code, *each) for each in function.parameters]

    def text(function: _Definition) -> str:
        return erased(outline.words(function.opening, function.body.end))

    for number, other in enumerate(others):
        if spaces(other) == spaces(first):
            continue
        if text(other) == text(first):
            outline.replace(other.start, other.body.end)
        else:
            mark = f", ::mcore::ChosenByAddressSpace<{number}>* = nullptr"
            outline.insert(outline.partner[other.opening], mark)


def _confirm_choice(
    outline: Outline, namesakes: list[_Definition], distinct: list[_Definition]
) -> None:
    """g++ chooses by the other types, so each `distinct` body checks where its pointers lead."""
    code = outline.code
    for index in range(len(namesakes[0].parameters)):
        spaces = [QUALIFIER.findall(code, *each.parameters[index]) for each in namesakes]
        differ = any(a != b for a, b in combinations(spaces, 2))
        for function, own in zip(namesakes, spaces):
            pointer = _NAMED_POINTER.fullmatch(code, *function.parameters[index])
            is_specialisation = _EXPLICIT.match(code, function.start)
            if not (pointer and function in distinct and (differ or is_specialisation)):
                continue
            if own in (["gm"], ["ubuf"]):
                foreign = ["UB" if own == ["gm"] else "GM", "STACK"]
            elif own:  # A typedef can make a pointer into another buffer look like one into UB.
                foreign = ["GM", "STACK"]
            elif _BUILT_IN.fullmatch(pointer["type"]):
                written = {"GM": ["gm"], "UB": ["ubuf"]}
                foreign = [each for each in written if is_specialisation or written[each] in spaces]
            else:
                continue
            name = pointer["name"] or f"mcore_{index}"
            outline.insert(pointer.end(), "" if pointer["name"] else f" {name}")
            for space in foreign:
                check = f" ::mcore::refuse_space({name}, ::mcore::Space::{space});"
                outline.insert(function.body.start + 1, check)


def disable_specialisation(outline: Outline, start: int, at: int) -> None:
    """Deal with the template at `start`, if the qualifier `at` is in what it is specialised on.

    `Plain<__gm__ T>` would serve types with no address space too. If it says the same as its
    primary template, that serves instead. Otherwise it is refused.
    """
    code = outline.code
    parameters = code.find("<", start)
    head_end = outline.angle_end(parameters) + 1
    if not (found := _SPECIALISED.match(code, head_end)):
        if _specialises_on(outline, start, head_end, at):
            outline.insert(start, _REFUSAL)
        return
    end = outline.angle_end(found.end() - 1)
    if not found.end() <= at < end or QUALIFIER.search(code, found.end(), at):
        return

    def definition(after: int) -> str:
        return erased(outline.words(after, outline.partner.get(code.find("{", after), after)))

    names = [erased(code[a:b]).split()[-1] for a, b in outline.items(parameters, head_end - 1)]
    primary = re.compile(rf"(?:struct|class)\s+{found[1]}\s*(?=[{{:])").search(code, 0, start)
    is_general = erased(code[found.end() : end]) == " , ".join(names)
    if is_general and primary and definition(primary.end()) == definition(end + 1):
        outline.insert(found.start(), " requires(::mcore::probing) ")
    else:
        outline.insert(start, _REFUSAL)


def _specialises_on(outline: Outline, start: int, head_end: int, at: int) -> bool:
    """Whether `at` is among the arguments after a function's or a variable's name."""
    code = outline.code
    if not re.match(r"template\s*<", code[start:at]) or "=" in code[head_end:at]:
        return False
    ends = (
        outline.angle_end(each.start()) for each in re.compile("<").finditer(code, head_end, at)
    )
    return any(end > at and _ARGUMENTS_END.match(code, end + 1) for end in ends)
