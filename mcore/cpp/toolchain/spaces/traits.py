"""Where a source asks about types."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from mcore.cpp.toolchain.outline import Outline, Span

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


class Question(NamedTuple):
    """One use of a trait."""

    whole: Span
    brackets: Span
    is_value: bool


def asks_about_types(outline: Outline, code: str) -> bool:
    """Whether it uses a trait or specialises a class. Otherwise a probe has nothing to compare."""
    is_specialised = any(found["next"] for found, _ in classes(outline, code))
    return is_specialised or bool(trait_uses(outline, code))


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
