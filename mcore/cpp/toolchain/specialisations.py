"""Explicit specialisations inside a class, which g++ lacks.

    template <int KIND = g_coreType> void run(Params);
    template <> void run<AIC>(Params) { ... }

Here the second line becomes an overload of the first that `requires` KIND to be AIC. A
class or variable template gets one more parameter instead, which makes each specialisation partial.
"""

import re
from typing import NamedTuple

from mcore.cpp.toolchain.outline import Outline, Span

_PASSED_OVER = "__specialisation_in_a_class_that_a_call_may_pass_over__"

_TEMPLATE = re.compile(r"template\s*<(?<!\wtemplate<)")
_NAME = re.compile(
    r"(?:__attribute__|decltype|alignas)\s*\(|(?P<name>operator\s*(?:\(\s*\)|\[\s*\]|[-+*/%^&|!=]+)|\w+)"
    r"\s*(?P<next>[<({;=]|:(?!:))"
)
_FOLLOWS_ARGUMENTS = re.compile(r"\s*(?:final\s*)?(?P<next>[({;=]|:(?!:))")
_UNNAMED = re.compile(r"(?:^[\w:]+|\W|\b(?:int|long|short|char|class|typename))$")


class _Template(NamedTuple):
    """The declaration of a member template, or of a specialisation."""

    head: Span
    """From `template` to just after its `>`."""
    parameters: list[Span]
    name: str
    name_at: int
    arguments: Span | None
    """With their angle brackets."""
    takes: list[Span] | None
    """A function's parameters."""


def rewrite(outline: Outline) -> None:
    code = outline.code
    explicit = (found.start() for found in re.finditer(r"template\s*<\s*>", code))
    for brace in {outline.enclosing(at) for at in explicit if not outline.in_namespace(at)}:
        starts = _TEMPLATE.finditer(code, brace, outline.partner.get(brace, brace))
        members = [
            member
            for found in starts
            if outline.enclosing(found.start()) == brace
            and outline.statement(found.start()) == found.start()
            and (member := _declaration(outline, found))
        ]
        _rewrite_class(outline, members)


def _rewrite_class(outline: Outline, members: list[_Template]) -> None:
    widened = set[str]()
    for index, member in enumerate(members):
        primaries = [each for each in members[:index] if _may_specialise(member, each)]
        if not (primaries and member.arguments):
            continue
        if member.takes is not None:
            primary = max(reversed(primaries), key=lambda each: _likeness(outline, member, each))
            _constrain(outline, member, primary, member.arguments, members)
        elif "..." not in outline.words(*primaries[0].head):
            _make_partial(outline, member, primaries[0], member.arguments)
            widened.add(member.name)
    for name in widened:
        namesakes = [each for each in members if each.name == name and each.parameters]
        for index, each in enumerate(namesakes):
            outline.insert(each.head.end - 1, ", class mcore_spare" + " = void" * (index == 0))
            if each.arguments:
                outline.insert(each.arguments.end - 1, ", mcore_spare")


def _declaration(outline: Outline, template: re.Match[str]) -> _Template | None:
    code, at = outline.code, outline.angle_end(template.end() - 1) + 1
    head, parameters = Span(template.start(), at), outline.items(template.end() - 1, at - 1)
    while found := _NAME.search(code, at):
        at, arguments, after = found.end() - 1, None, found
        if not found["name"]:
            at = outline.partner.get(at, at) + 1
            continue
        if found["next"] == "<":
            arguments = Span(at, outline.angle_end(at) + 1)
            if not (following := _FOLLOWS_ARGUMENTS.match(code, at := arguments.end)):
                continue  # It is part of the result's type.
            after = following
        at = after.end() - 1
        takes = outline.items(at, outline.partner.get(at, at)) if after["next"] == "(" else None
        takes = takes and [each for each in takes if outline.words(*each) != "void"]
        name = "".join(found["name"].split())
        return _Template(head, parameters, name, found.start(), arguments, takes)
    return None


def _may_specialise(member: _Template, primary: _Template) -> bool:
    return (
        not member.parameters
        and bool(primary.parameters and not primary.arguments)
        and member.name == primary.name
        and len(member.takes or ()) == len(primary.takes or ())
    )


def _likeness(outline: Outline, member: _Template, primary: _Template) -> int:
    """Of overloads with as many parameters, the one that spells most of them alike is meant."""
    pairs = zip(member.takes or (), primary.takes or ())
    return sum(len({*outline.words(*a).split()} & {*outline.words(*b).split()}) for a, b in pairs)


def _parameter(outline: Outline, parameter: Span, values: dict[str, str]) -> tuple[str, str, str]:
    """Its kind, name and default, with `values` in place of the parameters before it."""
    kind, _, default = (part.strip() for part in outline.words(*parameter).partition("="))
    name = "" if _UNNAMED.search(kind) else re.findall(r"\w+", kind)[-1]
    return _substituted(kind.removesuffix(name), values), name, _substituted(default, values)


def _substituted(text: str, values: dict[str, str]) -> str:
    return re.sub(r"\w+", lambda word: values.get(word[0], word[0]), text)


def _arguments(outline: Outline, brackets: Span) -> list[str]:
    return [outline.words(*each) for each in outline.items(brackets.start, brackets.end - 1)]


def _make_partial(outline: Outline, member: _Template, primary: _Template, brackets: Span) -> None:
    """A constraint would do here too, but g++ 12 loses the scope of a class's second one."""
    arguments, values = _arguments(outline, brackets), dict[str, str]()
    for number, parameter in enumerate(primary.parameters):
        _, name, default = _parameter(outline, parameter, values)
        arguments += [default] * (number >= len(arguments))
        values[name] = arguments[number]
    outline.replace(*member.head, "template <class mcore_spare>")
    outline.replace(*brackets, f"<{', '.join(arguments)}, mcore_spare>")


def _constrain(
    outline: Outline,
    member: _Template,
    primary: _Template,
    brackets: Span,
    members: list[_Template],
) -> None:
    arguments = _arguments(outline, brackets)
    signature = " ".join(outline.words(*each).partition("=")[0] for each in primary.takes or ())
    renamed, declared, own, names = dict[str, str](), [], [], []
    for number, parameter in enumerate(primary.parameters):
        kind, name, default = _parameter(outline, parameter, renamed)
        renamed[name] = new = f"mcore_{number}"
        names.append(new + "..." * ("..." in kind))
        declared.append(f"{kind} {new}" + f" = {default}" * bool(default))
        # The specialisation's own signature no longer lets a call deduce this parameter.
        if name and re.search(rf"\b{name}\b", signature):
            if number >= len(arguments) or "..." in kind:
                return
            default = arguments[number]
        own.append(f"{kind} {new}" + f" = {default}" * bool(default))
    key = f"mcore_key_{member.name_at}"
    same = f"__is_same({key}<{', '.join(names)}>, {key}<{', '.join(arguments)}>)"
    head = f"template <{', '.join(declared)}> struct {key}; "
    if all("=" in each for each in own):
        head += f"template <{', '.join(own)}> static {key}<{', '.join(names)}>* {key}_taken(); "
    head += _confirmed(outline, member, primary, members, key, "_taken" in head)
    head += f"template <{', '.join(own)}> requires({same}) "
    before_name = (outline.code[each.head.end : each.name_at].split() for each in (primary, member))
    if [("static" in words) for words in before_name] == [True, False]:
        head += "static "
    outline.replace(*member.head, head)
    outline.replace(*brackets)
    for theirs, ours in zip(primary.takes or (), member.takes or ()):
        if default := outline.words(*theirs).partition("=")[2]:
            outline.insert(ours.end, f" ={_substituted(default, renamed)}")


def _confirmed(
    outline: Outline,
    member: _Template,
    primary: _Template,
    members: list[_Template],
    key: str,
    is_deducible: bool,
) -> str:
    """Assertions that each call which the overload wins would have reached the specialisation.

    C++ first chooses among the templates, and then deduces their arguments. So the compiler is
    asked to do that for copies of them, each of which returns what it has deduced.
    """
    names = [_parameter(outline, each, {})[1] for each in primary.parameters]
    signature = " ".join(outline.words(*each) for each in primary.takes or ())
    namesakes = [
        each
        for each in members
        if each.name == member.name and each.parameters and each.takes is not None
    ]
    if len(namesakes) == 1 and {*names}.isdisjoint(re.findall(r"\w+", signature)):
        return ""
    text = ""
    for number, each in enumerate(namesakes):
        parameters, deduced = [], []
        for index, parameter in enumerate(each.parameters):
            kind, name, default = _parameter(outline, parameter, {})
            name = name or f"mcore_{index}"
            parameters.append(f"{kind} {name}" + f" = {default}" * bool(default))
            deduced.append(name + "..." * ("..." in kind))
        result = f"{key}<{', '.join(deduced)}>*" if each is primary else f"char (*)[{number + 1}]"
        takes = ", ".join(outline.words(*parameter) for parameter in each.takes or ())
        text += f"template <{', '.join(parameters)}> static auto {key}_of({takes}) -> {result}; "
    arguments = outline.words(*member.arguments) if member.arguments else ""
    calls = [(arguments, f"{key}{arguments}*")] + [("", f"decltype({key}_taken())")] * is_deducible
    given = [outline.words(*each) for each in member.takes or ()]
    needed = sum("=" not in outline.words(*each) for each in primary.takes or ())
    for number, (explicit, expected) in enumerate(calls):
        call = f"{key}_of{explicit}(std::declval<mcore_A>()...)"
        text += f"template <class... mcore_A> static auto {key}_{number}(void (*)(mcore_A...))"
        text += f" -> decltype({call}); static {expected} {key}_{number}(...); "
        for count in range(needed, len(given) + 1):
            chosen = f"decltype({key}_{number}((void (*)({', '.join(given[:count])}))0))"
            text += f'static_assert(__is_same({chosen}, {expected}), "{_PASSED_OVER}"); '
    return text
