"""Where a source asks about types, and whether an address space can get there."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from mcore.cpp.toolchain.outline import Outline, Span
from mcore.cpp.toolchain.spaces.qualifiers import QUALIFIER, aliases

_OURS = str(Path(__file__).parents[2])
_TRAIT = re.compile(
    r"\b(?P<name>is_\w+|IsSame(?:Type)?|SupportType|same_as|integral|floating_point)\s*<"
)
"""The traits of the C++ library and of mcore. Others rest on these, or on specialisations."""
_HEAD = re.compile(r"template\s*<(?<!\wtemplate<)")
_CLASS = re.compile(r"\s*(?:requires\([^()]*\)\s*)?(?:struct|class)\s+(?P<name>\w+)\s*(?P<next><)?")
_VARIABLE = re.compile(r"[\w\s]*\bconstexpr\b[\w\s:]*?\b(?P<name>\w+)\s*<[^;(){}]*>\s*=")
_DECLARED = re.compile(r"[^;{}()<=]*?\b(\w+)\s*(?:[<({;=]|:(?!:))")
_VALUE = re.compile(r"\s*(?:::\s*value\b|\(\s*\))")
_SCOPES = re.compile(r"(?:\w*\s*::\s*)*$")
_IN_ANGLES = re.compile(r"(?<!_cast)<[^<>;(){}]*$")
_ELEMENT_ALIAS = re.compile(r"(?:using\s+\w+\s*=|typedef\b)[^;*{]*;")
_FUNCTION = re.compile(r"[^;{]*?(?<!__attribute__)(?<!\()\((?!\()")
_PARAMETER = re.compile(
    r"[(,]\s*(?:const\s+)?(\w+)\b(?:\s+const\b)?\s*(?:\w+\s*(?=\[))?"
    r"([*&[]?)(?!\s*(?:__\w+__\s*\*|[*<:]))"
)
"""The type's name, and a sign if it is a pointer, a reference or an array."""
_POINTEE = re.compile(r"\b[Rr]emove_?[Pp]ointer|\bdecltype\s*\((?:\s*\*|[^();]*(?:\[|->))")
"""What takes the type of an element, and so its address space, from a pointer."""


class Question(NamedTuple):
    """One use of a trait."""

    whole: Span
    brackets: Span
    is_value: bool


def may_meet_a_space(outline: Outline) -> bool:
    """Whether the source asks about types, and an address space can get into a template argument.

    That only spares a source the probe, which takes two thirds as long as its build.
    """
    code = users_code(outline)
    asked = [code[slice(*each.brackets)] for each in trait_uses(outline, code)]
    asked += [code[found.end() : brace] for found, brace in classes(outline, code) if found["next"]]
    if not (asked and QUALIFIER.search(code)):
        return False
    for found in QUALIFIER.finditer(code):
        start = outline.statement(found.start())
        if _IN_ANGLES.search(code, start, found.start()) or _ELEMENT_ALIAS.match(code, start):
            return True
    words = set(re.findall(r"\w+|\*", " ".join(asked)))
    pointers = {name for name, meaning in aliases(code) if meaning.rstrip().endswith("*")}
    if not words.isdisjoint({"*", "decltype", *pointers}) or _POINTEE.search(code):
        return True
    return any(_deduces_space(outline, code, found) for found in _HEAD.finditer(code))


def _deduces_space(outline: Outline, code: str, head: re.Match[str]) -> bool:
    """Whether this function template can deduce a type with an address space, and asks about it.

    That takes a parameter `T*` or `T&` with no qualifier, or two such as `T a, U b`.
    """
    end = outline.angle_end(head.end() - 1)
    if not (function := _FUNCTION.match(code, end)):
        return False
    opening = function.end() - 1
    closing = outline.partner.get(opening, opening)
    own = re.findall(r"\b(?:class|typename)\s+(\w+)", code[head.end() : end])
    deduced = [each for each in _PARAMETER.findall(code, opening, closing + 1) if each[0] in own]
    if not deduced:
        return False
    whole = code[head.end() : outline.partner.get(code.find("{", closing), closing)]
    values = "|".join(name for name, sign in deduced if not sign) or "$^"
    if re.search(rf"{_TRAIT.pattern}\s*(?:{values})\s*,\s*(?:{values})\s*>", whole):
        return True
    for name, sign in deduced:
        # Most references are to classes, so those count only if a trait is asked about them.
        template = _TRAIT.pattern if sign == "&" else r"(?<!_cast)<"
        if sign and re.search(rf"{template}(?:[^<>;]*,)?\s*(?:const\s+)?{name}\s*[,>]", whole):
            return True
    return False


def is_ours(file: str) -> bool:
    """Generated text has a name in angle brackets."""
    return file.startswith((_OURS, "<"))


def users_code(outline: Outline) -> str:
    """The outline's code with blanks for mcore's own headers."""
    pieces = []
    for ours, files in groupby(outline.files, lambda each: is_ours(each[0])):
        spans = [span for _, span in files]
        start, end = spans[0].start, spans[-1].end
        pieces.append(" " * (end - start) if ours else outline.code[start:end])
    return "".join(pieces)


def classes(outline: Outline, code: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each definition of a class template or of a specialisation, with its opening brace."""
    for head in _HEAD.finditer(code):
        if found := _CLASS.match(code, outline.angle_end(head.end() - 1) + 1):
            after = outline.angle_end(found.end() - 1) + 1 if found["next"] else found.end()
            if body := re.compile(r"\s*(?:final\s*)?(?::(?!:)[^;{]*)?\{").match(code, after):
                yield found, body.end() - 1


def trait_uses(outline: Outline, code: str) -> list[Question]:
    """The uses of the library's traits, and of variable templates that have specialisations."""
    declared, own, variables = set[int](), set[str](), set[str]()
    for head in _HEAD.finditer(code):
        end = outline.angle_end(head.end() - 1) + 1
        if found := _DECLARED.match(code, end):
            declared.add(found.start(1))
            own.add(found[1])
        if found := _VARIABLE.match(code, end):
            variables.add(found["name"])
    uses = [*_TRAIT.finditer(code)]
    if names := "|".join(sorted(variables)):
        uses += re.finditer(rf"\b(?P<name>{names})\s*<", code)
    questions = {}
    for found in uses:
        end = outline.angle_end(found.end() - 1) + 1
        if found.start() in declared or re.search("[;{]", code[found.end() : end]):
            continue  # It is a declaration, or a variable that is compared with `<`.
        value, name = _VALUE.match(code, end), found["name"]
        scopes = _SCOPES.search(code, max(found.start() - 80, 0), found.start()) or found
        if name in own and name not in variables and "std" not in scopes[0]:
            continue
        is_variable = name in variables or name.endswith("_v") or not re.match("[iI]s[_S]", name)
        whole = Span(scopes.start(), value.end() if value else end)
        questions[whole] = Question(whole, Span(found.end() - 1, end), bool(value or is_variable))
    return sorted(questions.values())
