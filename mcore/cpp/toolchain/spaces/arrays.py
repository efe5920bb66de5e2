"""Arrays and variables that are declared in a core's buffers, such as `__ubuf__ T tile[N];`."""

import re

from mcore.cpp.toolchain.outline import Outline, Span
from mcore.cpp.toolchain.spaces.qualifiers import MEMORIES

_TYPE = r"[\w\s:]+?(?:<[^;{}=]*?>[\w\s:]*?)?"
_ARRAY = re.compile(rf"(?P<type>{_TYPE})\b(?P<name>\w+)\s*(?:\[[^;=]*?\]\s*)+[,;={{]")
_ATTRIBUTE = re.compile(r"\b(?:alignas|__attribute__)\s*\(")
_ALIGNMENT = re.compile(r"\b(?:alignas|aligned|__aligned__)\s*\(")
_VARIABLE = re.compile(r"(?P<type>[\w\s:]+?)\b(?P<name>\w+)\s*(?:,\s*\w+\s*)*;")
_CLASS = re.compile(r"[^()]*\b(?:struct|class|union)\b[^()]*$")
_DECLARATOR = re.compile(r"(\w+)\s*((?:\[(?:[^][]|\[[^][]*\])*\]\s*)+)")
_FIRST_DECLARATOR = re.compile(rf"{_TYPE}(?=[*&]|\b\w+\s*[\[,])")
_SHAPE = re.compile(r"\s*(?:(?P<pointer>[*&(])|\w+\s*(?P<array>\[)?)")


def rewrite(outline: Outline, start: int, qualifier: re.Match[str]) -> None:
    """Rewrite the statement at `start`, if it declares memory in the qualifier's buffer."""
    if _mixes_declarators(outline, start, qualifier):
        outline.insert(start, f"__{qualifier[1]}_declaration_of_mixed_kinds__ mcore_lacks; ")
    else:
        _place_array(outline, start, qualifier)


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
        place = f'"{MEMORIES[qualifier[1]]}", "{each[1]}", uint64_t({" | ".join(alignments)})'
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
