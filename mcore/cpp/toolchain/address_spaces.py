"""`__gm__`, `__ubuf__` and the like. g++ has no such types, so what they mean is written out.

The C++ that the edits call is in include/mcore/dialect.h.
"""

import re
from collections import defaultdict

from mcore.cpp.toolchain.outline import Outline, Span

_MEMORIES = {
    "ubuf": "UB",
    "cbuf": "L1",
    "ca": "L0A",
    "cb": "L0B",
    "cc": "L0C",
    "fbuf": "FB",
    "biasbuf": "BT",
}
QUALIFIER = re.compile(rf"__(?<!\w__)(gm|ssbuf|{'|'.join(_MEMORIES)})__\b")
_TYPE = r"[\w\s:]+?(?:<[^;{}=]*?>[\w\s:]*?)?"
_ARRAY = re.compile(rf"(?P<type>{_TYPE})\b(?P<name>\w+)\s*(?:\[[^;=]*?\]\s*)+[,;={{]")
_ATTRIBUTE = re.compile(r"\b(?:alignas|__attribute__)\s*\(")
_ALIGNMENT = re.compile(r"\b(?:alignas|aligned|__aligned__)\s*\(")
_VARIABLE = re.compile(r"(?P<type>[\w\s:]+?)\b(?P<name>\w+)\s*(?:,\s*\w+\s*)*;")
_CLASS = re.compile(r"[^()]*\b(?:struct|class|union)\b[^()]*$")
_DECLARATOR = re.compile(r"(\w+)\s*((?:\[(?:[^][]|\[[^][]*\])*\]\s*)+)")
_ALIAS = re.compile(
    r"using\s+(?P<name>\w+)\s*=(?P<type>[^;]+);|typedef\b(?P<old>[^;{]+?)\b(?P<new>\w+)\s*;"
)
_TAIL = re.compile(
    r"(\w+)\s*(?:<.*>\s*)?((?:\*|\s|\b(?:const|volatile|__restrict\w*)\b)*)$", re.DOTALL
)
_POINTER = re.compile(r"\*(?:\s|const|volatile|__restrict\w*)*$")
_OPERAND = re.compile(
    r"\s*(?!(?:const|volatile|noexcept|override|final|requires|__attribute__)\b|->|&&)[-\w(:&*+~!]"
)
_BEFORE_CAST = re.compile(r"(?:\b(?:return|else|do)|[^\w\s])\s*$")
_NAMED_POINTER = re.compile(r"[\w\s:]+\*(?:\s|const\b|__restrict\w*)*+(\w+)\s*")
_SPECIALISED = re.compile(r"\s*(?:struct|class)\s+(\w+)\s*<")
_SAME = re.compile(r"\b(?:is_same|is_same_v|IsSameType|IsSameTypeV|same_as)\s*<")
_FIRST_DECLARATOR = re.compile(rf"{_TYPE}(?=[*&]|\b\w+\s*[\[,])")
_SHAPE = re.compile(r"\s*(?:(?P<pointer>[*&(])|\w+\s*(?P<array>\[)?)")


def rewrite(outline: Outline) -> None:
    qualifiers = list(QUALIFIER.finditer(outline.code))
    _Casts(outline).rewrite(qualifiers)
    _separate_overloads(outline, qualifiers)
    _refuse_traits(outline)
    for found in qualifiers:
        if (brace := outline.enclosing(found.start())) < 0 or outline.code[brace] == "{":
            start = outline.statement(found.start())
            if outline.code.startswith("template", start):
                _drop_specialisation(outline, start, found.start())
            elif found[1] in _MEMORIES and _mixes_declarators(outline, start, found):
                outline.insert(start, f"__{found[1]}_declaration_of_mixed_kinds__ mcore_lacks; ")
            elif found[1] in _MEMORIES:
                _place_array(outline, start, found)
        outline.replace(*found.span())


def erased(text: str) -> str:
    """Its tokens, without qualifiers."""
    return " ".join(re.findall(r"\w+|\S", QUALIFIER.sub("", text)))


class _Casts:
    """A cast to a pointer into UB turns the chip's address into one that this process can follow.

    No type says that it points into UB, so a typedef counts if any of its name is declared so.
    """

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._pointers, self._elements = set[str](), set[str]()
        aliases = [
            (found["name"] or found["new"], found["type"] or found["old"])
            for found in _ALIAS.finditer(outline.code)
        ]
        known = -1
        while known < (known := len(self._pointers) + len(self._elements)):
            for name, meaning in aliases:
                # The condition in `conditional_t<c, A, B>` is unknown, so each choice counts.
                for each in (
                    re.split(r",|>\s*(?:::\s*type\s*)?$", meaning)
                    if "conditional" in meaning
                    else [meaning]
                ):
                    if (stars := self._stars(each)) in (0, 1):
                        (self._pointers if stars else self._elements).add(name)

    def _stars(self, spelling: str) -> int | None:
        """How many levels of pointer lead from this type to UB, if any do."""
        if not (tail := _TAIL.search(spelling)):
            return None
        if spaces := QUALIFIER.findall(spelling):
            return tail[2].count("*") if spaces[0] == "ubuf" else None
        if tail[1] in self._pointers and "*" not in tail[2]:
            return 1
        return tail[2].count("*") if tail[1] in self._elements else None

    def _conversion(self, spelling: str) -> str | None:
        if self._stars(spelling) == 1:
            return "IntoUb"
        is_local = any(space in _MEMORIES for space in QUALIFIER.findall(spelling))
        return (
            "OutOfUb"
            if is_local and _POINTER.search(spelling) and "__ubuf__" not in spelling
            else None
        )

    def rewrite(self, qualifiers: list[re.Match[str]]) -> None:
        outline, code = self._outline, self._outline.code
        for found in re.finditer(r"reinterpret_cast\s*<", code):
            end = outline.angle_end(found.end() - 1)
            if conversion := self._conversion(code[found.end() : end]):
                outline.replace(*found.span(), f"::mcore::local_cast<::mcore::{conversion}, ")
        words = [found.start() for found in qualifiers if found[1] in _MEMORIES]
        if names := "|".join(self._pointers | self._elements):
            words += [found.start() for found in re.finditer(rf"\b(?:{names})[\s*]*\)", code)]
        for start in {outline.enclosing(at) for at in words}:
            if code[start] == "(" and self._is_cast(start):
                spelling = code[start + 1 : outline.partner[start]]
                if conversion := self._conversion(spelling):
                    plain = QUALIFIER.sub("", outline.words(start + 1, outline.partner[start]))
                    through = f"(::mcore::Through<::mcore::{conversion}, {plain}>)"
                    outline.insert(outline.partner[start] + 1, through)

    def _is_cast(self, start: int) -> bool:
        """Parameters and `sizeof` follow a name, and a cast has an operand."""
        code, end = self._outline.code, self._outline.partner.get(start)
        if end is None or not _OPERAND.match(code, end + 1):
            return False
        before = code[self._outline.statement(start) : start]
        is_one = len(self._outline.items(start, end)) == 1
        return is_one and (not before.strip() or bool(_BEFORE_CAST.search(before[-200:])))


def _refuse_traits(outline: Outline) -> None:
    """`is_same<__gm__ T, T>` asks only for an address space, and would be true of every type."""
    code = outline.code
    for found in _SAME.finditer(code):
        if not QUALIFIER.search(code, found.end(), end := outline.angle_end(found.end() - 1)):
            continue
        items = outline.items(found.end() - 1, end)
        spaces = {tuple(QUALIFIER.findall(code, *each)) for each in items}
        if len(spaces) == 2 and len({erased(outline.words(*each)) for each in items}) == 1:
            outline.replace(*items[0], "__trait_on_an_address_space__")


def _mixes_declarators(outline: Outline, start: int, qualifier: re.Match[str]) -> bool:
    """Whether it mixes pointers, arrays and variables, as `T *p, t[8];` does."""
    code, end = outline.code, outline.code.find(";", start)
    head = _FIRST_DECLARATOR.match(code, start, end)
    if not head or qualifier.end() > head.end() or re.search(r"\b(?:typedef|return)\b", head[0]):
        return False
    if head[0].count("<") != head[0].count(">"):
        return False
    shapes = [_SHAPE.match(code, *each) for each in outline.items(head.end() - 1, end)]
    return len({shape.lastgroup for shape in shapes if shape}) > 1


def _place_array(outline: Outline, start: int, qualifier: re.Match[str]) -> None:
    """`__ubuf__ float tile[N];` becomes a reference to bytes that it gets when first reached."""
    code, attributes = _without_attributes(outline, start)
    found = _ARRAY.match(code, start) or _variable(outline, start)
    if not found or qualifier.end() > found.end("type"):
        return
    words = set(re.findall(r"\w+", found["type"]))
    if not words.isdisjoint(["typedef", "using", "return"]):
        return
    end = max(code.find(";", start), found.end())
    alignments = ["0"]
    for attribute in attributes:
        outline.replace(*attribute)
        for each in _ALIGNMENT.finditer(outline.code, *attribute):
            asked = outline.words(each.end(), outline.partner[each.end() - 1])
            alignments.append(f"({asked})")
    if found[0][-1] in "={":
        return outline.insert(start, f"__{qualifier[1]}_array_with_an_initialiser__ mcore_lacks; ")
    if "extern" in words and qualifier[1] == "ubuf":
        return _name_dynamic_ub(outline, found, found.end() - 1)
    if "extern" in words or outline.in_namespace(start):
        name = "extern_array" if "extern" in words else "array_outside_a_function"
        outline.insert(start, f"__{qualifier[1]}_{name}__ mcore_lacks; ")
        return
    if "static" not in words:
        outline.insert(start, "static ")
    declarator = _DECLARATOR if found.re is _ARRAY else re.compile(r"(\w+)")
    for each in declarator.finditer(code, found.start("name"), end):
        outline.replace(*each.span(1), f"(&{each[1]})")
        place = f'"{_MEMORIES[qualifier[1]]}", "{each[1]}", uint64_t({" | ".join(alignments)})'
        outline.insert(each.end(), f" = ::mcore::Placed{{{place}}}")


def _without_attributes(outline: Outline, start: int) -> tuple[str, list[Span]]:
    """The code with blanks for the attributes of the array at `start`, and their places."""
    code, end = outline.code, outline.code.find(";", start) + 1
    statement, attributes = code[start:end], []
    for found in _ATTRIBUTE.finditer(code, start, end):
        attributes.append(span := Span(found.start(), outline.partner[found.end() - 1] + 1))
        statement = statement[: span.start - start].ljust(span.end - start) + code[span.end : end]
    if attributes and _ARRAY.match(statement):
        return code[:start] + statement + code[end:], attributes
    return code, []


def _name_dynamic_ub(outline: Outline, array: re.Match[str], end: int) -> None:
    """`extern __ubuf__ T name[];` stands for the memory whose size the launch gives."""
    name, at = array["name"], outline.code.index("extern", array.start())
    if outline.in_namespace(array.start()):
        outline.replace(at, at + len("extern"), "static")
        pointer = f"* {name}; static ::mcore::DynamicUbName mcore_{name}{{&{name}}}"
        outline.replace(array.start("name"), end, pointer)
    else:
        outline.replace(at, at + len("extern"))
        outline.replace(*array.span("name"), f"(&{name})")
        outline.insert(end, " = ::mcore::DynamicUb{}")


def _variable(outline: Outline, start: int) -> re.Match[str] | None:
    """`__ubuf__ int count;` in a function, as opposed to a pointer, is placed like an array."""
    code, brace = outline.code, outline.enclosing(start)
    if outline.in_namespace(start) or _CLASS.match(code, outline.statement(brace), brace):
        return None
    return _VARIABLE.match(code, start)


def _separate_overloads(outline: Outline, qualifiers: list[re.Match[str]]) -> None:
    """Functions that differ only in address spaces would be defined twice.

    If their bodies are the same, one serves for all. Otherwise a call of them is ambiguous.
    """
    code, alike = outline.code, defaultdict(list)
    for start in sorted({outline.enclosing(found.start()) for found in qualifiers}):
        end = outline.partner.get(start, start)
        if code[start] == "(" and (body := re.compile(r"\s*(?:const\s*)?\{").match(code, end + 1)):
            head = erased(code[outline.statement(start) : start])
            if re.search(r"\b(?:if|for|while|switch|constexpr)$|\]$", head):
                continue
            items = (erased(code[a:b].partition("=")[0]) for a, b in outline.items(start, end))
            types = tuple(re.sub(r"(?<=[\w*&>]) \w+$", "", item) for item in items)
            key = outline.enclosing(start), head, types, "const" in body[0]
            alike[key].append((start, end, outline.partner.get(body.end() - 1, end) + 1))
    namesakes = defaultdict(list)
    for (scope, head, types, _), definitions in alike.items():
        if len(definitions) == 1:
            namesakes[scope, head.rpartition(" ")[2], len(types)].append(definitions[0][:2])
    for overloads in namesakes.values():
        _confirm_choice(outline, overloads)
    for first, *others in alike.values():
        spaces = QUALIFIER.findall(code, *first[:2])
        for number, (start, end, after) in enumerate(others):
            if QUALIFIER.findall(code, start, end) == spaces:
                continue
            if erased(outline.words(start, after)) == erased(outline.words(first[0], first[2])):
                outline.replace(outline.statement(start), after)
            else:
                outline.insert(end, f", ::mcore::ChosenByAddressSpace<{number}>* = nullptr")


def _confirm_choice(outline: Outline, overloads: list[tuple[int, int]]) -> None:
    """g++ chooses among these by their other types, so each body checks where its pointers lead."""
    code = outline.code
    for parameters in zip(*(outline.items(*each) for each in overloads)):
        spaces = [QUALIFIER.findall(code, *each) for each in parameters]
        if ["gm"] not in spaces or ["ubuf"] not in spaces:
            continue
        for (_, end), parameter, space in zip(overloads, parameters, spaces):
            if space in (["gm"], ["ubuf"]) and (
                found := _NAMED_POINTER.fullmatch(code, *parameter)
            ):
                check = f" ::mcore::confirm_space({found[1]}, {int(space == ['gm'])});"
                outline.insert(code.index("{", end) + 1, check)


def _drop_specialisation(outline: Outline, start: int, at: int) -> None:
    """`remove<__gm__ T>` would be its own primary template. It may go if the two say the same."""
    code = outline.code
    parameters = code.find("<", start)
    found = _SPECIALISED.match(code, outline.angle_end(parameters) + 1)
    if not found or not found.end() <= at < (end := outline.angle_end(found.end() - 1)):
        return
    names = [erased(code[a:b]).split()[-1] for a, b in outline.items(parameters, found.start() - 1)]
    if erased(code[found.end() : end]) != " , ".join(names):
        return

    def definition(after: int) -> tuple[str, int]:
        closing = outline.partner.get(code.find("{", after), after)
        return erased(outline.words(after, closing)), closing + 1

    own, closing = definition(end + 1)
    primary = re.compile(rf"(?:struct|class)\s+{found[1]}\s*(?=[{{:])").search(code, 0, start)
    if primary and definition(primary.end())[0] == own:
        outline.replace(start, closing)
    else:
        outline.insert(start, "__specialisation_on_an_address_space__ mcore_lacks; ")
