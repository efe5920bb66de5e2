"""Finding the traits whose answers depend on an address space, which g++ cannot hold in a type.

An address space is deduced, passed on and compared as `volatile` is. So the compiler checks a copy
of the source, the *probe*, in which `volatile` stands for one. There each trait is asked twice:
with its arguments as the chip has them, and as the real build does. The C++ is in probe.h.
"""

import re
from collections.abc import Callable, Container
from itertools import pairwise
from pathlib import Path

from mcore.cpp.toolchain.outline import Outline
from mcore.cpp.toolchain.spaces.qualifiers import SPACES
from mcore.cpp.toolchain.spaces.traits import Question, classes, is_ours, trait_uses, users_code

_TRACE = re.compile(r"\f(\v*)")
_HOOK = "namespace mcore { constexpr bool probing = false; }"
_CONNECTIVE = re.compile(r"[\s)]*(?:\|\||&&)[\s(!]*")
_DIFFERS = re.compile(r"\bplace = (\d+); bool agrees = false\b.*\n((?:.*: +required .*\n)*)")
"""The instantiation of `probed` that fails, and the templates that led to it."""


def trace(space: str) -> str:
    """What a qualifier leaves in a text that needs a probe: blanks that the compiler skips."""
    return " \f" + "\v" * SPACES.index(space) + " "


def _probe(unit: str, spaces: Container[str], one_by_one: bool) -> str:
    """The unit with `volatile` for these address spaces, and a check at each trait."""
    outline = Outline(unit)
    code = users_code(outline)
    for found in re.finditer(r"(?<!asm )volatile\b", code):
        outline.replace(*found.span())
    _check_questions(outline, code)
    definitions = list(classes(outline, code))
    # `Plain<__gm__ T>` says what its primary template does. overloads.py has seen to that.
    specialised = {
        found["name"] for found, _ in definitions if found["next"] and "probing" not in found[0]
    }
    for found, brace in definitions:
        if (name := found["name"]) in specialised:
            matched = str(bool(found["next"])).lower()
            access = "private" if re.search(rf"\bclass\s+{name}", found[0]) else "public"
            outline.insert(
                brace + 1,
                f" public: static constexpr int mcore_definition = {brace}; static_assert("
                f"::mcore::same_definition<{name}, {brace}, {matched}>()); {access}: ",
            )
    text = outline.edited().replace(_HOOK, Path(__file__).with_suffix(".h").read_text())
    if one_by_one:
        text = text.replace("!matched ||", "true ||")
    return _TRACE.sub(lambda found: "volatile" * (SPACES[len(found[1])] in spaces), text)


def _check_questions(outline: Outline, code: str) -> None:
    """Traits that `||` and `&&` join are one question, since a library may ask both ways."""

    def text(start: int, end: int) -> str:
        return re.sub(r"\n(?:#.*)?|\bvolatile\b", " ", outline.text[start:end])

    def arguments(question: Question) -> list[str]:
        return [
            text(*each)
            for each in outline.items(question.brackets.start, question.brackets.end - 1)
        ]

    def without_spaces(question: Question) -> str:
        erased = (
            "::mcore::erased<{}>{}".format(*re.split(r"(?=\.\.\.\s*$)|$", each, maxsplit=1))
            for each in arguments(question)
        )
        whole, brackets, _ = question
        name, rest = text(whole.start, brackets.start), text(brackets.end, whole.end)
        return f"{name}<{', '.join(erased)}>{rest}"

    chains: list[list[Question]] = []
    for question in trait_uses(outline, code):
        if chains and question.whole.start < chains[-1][-1].whole.end:
            continue
        before = chains[-1][-1] if chains else question
        joined = _CONNECTIVE.fullmatch(code, before.whole.end, question.whole.start)
        if joined and before.is_value and question.is_value:
            chains[-1].append(question)
        else:
            chains.append([question])
    for chain in chains:
        first, place = chain[0], chain[0].whole.start
        if not first.is_value:
            outline.insert(first.whole.start, " ::mcore::Probed<")
            outline.insert(first.whole.end, f", {without_spaces(first)}, {place}>")
            continue
        links = [code[a.whole.end : b.whole.start] for a, b in pairwise(chain)]
        on_chip = _joined([text(*each.whole) for each in chain], links)
        here = _joined([without_spaces(each) for each in chain], links)
        checks = [f"::mcore::probed<{place}, ({on_chip} == {here}), false>()"]
        if not code.startswith("static_assert", outline.statement(first.whole.start)):
            checks += (
                f"::mcore::probed<0, true, bool({text(*each.whole)}), "
                f"{', '.join(arguments(each))}>()"
                for each in chain
            )
        outline.insert(first.whole.start, f" ({', '.join(checks)}, ")
        outline.insert(first.whole.end, ")")


def _joined(terms: list[str], links: list[str]) -> str:
    """The terms with their links between them, and the parentheses that those lack."""
    between = " ".join("".join(links).split())
    depths = [between[:at].count("(") - between[:at].count(")") for at in range(len(between) + 1)]
    text = "".join(f"{term} {' '.join(link.split())} " for term, link in zip(terms, [*links, ""]))
    return "(" * (1 - min(depths)) + text + ")" * (1 + depths[-1] - min(depths))


def disagreements(unit: str, errors_of: Callable[[str], str]) -> dict[str, str]:
    """The place of each trait that the chip answers otherwise, and the templates that led there."""
    if not _TRACE.search(unit):
        return {}
    said = errors_of(_probe(unit, SPACES, one_by_one=False))
    if "mcore_spaces_meet" in said and not _DIFFERS.search(said):
        used = sorted({SPACES[len(each)] for each in _TRACE.findall(unit)})
        said = "".join(errors_of(_probe(unit, [space], one_by_one=True)) for space in used)
    places = {}
    for at, chain in _DIFFERS.findall(said):
        before = unit[: int(at)]
        marker = [*re.finditer(r'(?m)^# (\d+) "(.*)".*\n', before)][-1]
        line = int(marker[1]) + before.count("\n", marker.end())
        callers = "".join(each for each in chain.splitlines(keepends=True) if not is_ours(each))
        places[f"{Path(marker[2]).name}:{line}"] = callers.replace("volatile", "(address space)")
    return places
