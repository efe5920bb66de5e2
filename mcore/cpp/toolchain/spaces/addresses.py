"""Code that looks at a pointer's address: casts to integers, differences and comparisons.

The high bits of a pointer into a core's buffer say where it came from, and the chip has no such
bits. So each operand that may be such a pointer is passed through a function of local_pointers.h.
That goes by the operand's type, and leaves anything but a pointer as it is.
"""

import re
from collections.abc import Iterator

from mcore.cpp.toolchain.expressions import Expressions
from mcore.cpp.toolchain.outline import Outline
from mcore.cpp.toolchain.spaces.casts import Casts
from mcore.cpp.toolchain.spaces.qualifiers import MEMORIES, QUALIFIER, aliases

_LOCAL = {f"__{space}__" for space in MEMORIES}
_WIDE = {"uint64_t", "int64_t", "uintptr_t", "intptr_t", "size_t", "ptrdiff_t", "long"}
_WORD = re.compile(r"\w+")
_TYPE = re.compile(r"\b(?:class|typename|struct|union|enum)(?:\s*\.\.\.)?\s+(\w+)\b(?!\s*::)")
_TYPE_PARAMETER = re.compile(r"[<,]\s*(?:class|typename)\s+(\w+)\s*[,>=]")
_DECLARATOR = (
    r"(?:[\s*&]|\((?=[*&])|\bconst\b|\bvolatile\b|\b__restrict\w*)++([^\W\d]\w*)\s*(?=[=,;:()[{])"
)
_AFTER_TYPE = re.compile(_DECLARATOR)
_AFTER_QUALIFIER = re.compile(r"[\w\s:]*?(?:<[^;(){}]*?>[\w\s:]*?)?" + _DECLARATOR)
_LATER_DECLARATOR = re.compile(r",[\s*&]*([^\W\d]\w*)\s*(?=[=,;[{])")
_OPERATOR = re.compile(r"->|--|<<+=?|>>+=?|<=>|-=|(?P<sign>-|[<>=!]=|[<>])")
_LAST_WORD = re.compile(r"(\w*)\s*$")
_TARGET = r"\s*(?:[\w:][\w\s:]*(?:\*\s*)?|decltype\s*\([^()]*\)\s*)"
_CAST = re.compile(rf"\((?P<c>{_TARGET})\)|reinterpret_cast\s*<(?P<named>{_TARGET})>\s*\(")
_CALL = re.compile(r"\b(\w++)\s*\(")
_NULL = re.compile(r"[\s(]*(?:0\w*|__null|nullptr)[\s)]*")
_SUBSCRIPT = re.compile(r"\[[^][]*\]")


class Addresses:
    def __init__(self, outline: Outline, code: str, casts: Casts) -> None:
        """`code` is the outline's, without mcore's own headers."""
        self._outline, self._code, self._casts = outline, code, casts
        self._written = [span for _, span in outline.files if not code[slice(*span)].isspace()]
        """Most of the code is the blanks that stand for headers, which no search need cross."""
        declared = aliases(code)
        self._types = {each[1] for each in self._matches(_TYPE)} | {name for name, _ in declared}
        self._expressions = Expressions(outline, self._types)
        self._wide = _with_aliases(_WIDE, [each for each in declared if _is_plain(each[1])])
        self._deduced = {*_TYPE_PARAMETER.findall(code), "decltype"}
        self._pointers, self._qualified = set[str](), set[str]()
        """The names that may be pointers into a core's buffer, and those that are declared so."""
        if any(qualifier in code for qualifier in _LOCAL):
            hiding = _with_aliases(_LOCAL | {"decltype"}, declared) | self._deduced | {"auto"}
            for word in self._matches(_WORD):
                if word[0] in hiding:
                    names = self._qualified if word[0] in _LOCAL else self._pointers
                    names.update(self._declared_after(word))
            self._pointers |= self._qualified | _LOCAL
            self._qualified -= self._types

    def _matches(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        for span in self._written:
            yield from pattern.finditer(self._code, *span)

    def _declared_after(self, word: re.Match[str]) -> list[str]:
        """The names in the declaration whose type has this word."""
        outline, code = self._outline, self._code
        pattern = _AFTER_QUALIFIER if word[0] in _LOCAL else _AFTER_TYPE
        start = word.end()
        if word[0] == "decltype":
            start = outline.partner.get(code.find("(", start), start) + 1
        if not (first := pattern.match(code, start)):
            return []
        others = _LATER_DECLARATOR.finditer(code, first.end(), code.find(";", first.end()) + 1)
        scope = outline.enclosing(word.start())
        return [first[1], *(each[1] for each in others if outline.enclosing(each.start()) == scope)]

    def rewrite(self) -> None:
        if not (self._pointers or "GetPhyAddr" in self._code):
            return
        for found in self._matches(_OPERATOR):
            if found["sign"]:
                self._operator(found)
        for found in _CAST.finditer(self._code):
            self._cast(found)
        for found in self._matches(_CALL):
            if found[1] in self._wide:
                self._functional_cast(found)

    def _operator(self, found: re.Match[str]) -> None:
        code, sign, expressions = self._code, found["sign"], self._expressions
        at, start = found.span()
        end = expressions.operand_end(start) if sign == "-" else expressions.sum_end(start)
        if not (end and self._may_point(start, end)):
            return
        before = _LAST_WORD.findall(code[max(at - 80, 0) : at])[0]
        if sign == "<":
            is_pointer = _WORD.findall(code, start, end)[0] in self._qualified
            is_bracket = expressions.may_open_a_template(at, end if is_pointer else None)
        else:
            is_pointer = before in self._qualified
            is_bracket = sign[0] == ">" and expressions.may_close_a_template(at, is_pointer)
        if not is_bracket and before != "operator":
            self._pass_through("Compared", start, end)

    def _cast(self, found: re.Match[str]) -> None:
        """A cast to a 64-bit integer, or to a type that may be a pointer and names no space."""
        target, start = " ".join((found["c"] or found["named"]).split()), found.end()
        words, is_pointer = set(_WORD.findall(target)), target.endswith("*")
        is_wide = not is_pointer and not words.isdisjoint(self._wide)
        is_deduced = not words.isdisjoint(self._deduced)
        if not (is_pointer or is_wide or is_deduced):
            return
        if QUALIFIER.search(target) or self._casts.conversion(target):
            return
        if found["named"]:
            end: int | None = self._outline.partner[start - 1]
        else:
            end = self._expressions.operand_end(start) if self._casts.is_cast(found.start()) else 0
        if not end or _NULL.fullmatch(self._code, start, end):
            return
        from_tensor = self._code.count("GetPhyAddr", start, end) == 1
        # `(T)x` and `(uint64_t)x` are mostly casts of numbers, and `(T::n) * x` is none at all.
        counts = self._may_point(start, end) if is_wide else from_tensor and "::" not in target
        if counts or is_pointer or found["named"] or "decltype" in words:
            conversion = ", ::mcore::IntoTensor" * from_tensor
            self._pass_through(f"CastTo<{target}{conversion}>", start, end)

    def _functional_cast(self, found: re.Match[str]) -> None:
        """`uint64_t (*f)(int)` and `uint64_t (&table)[4]` are declarations."""
        start, end = found.end(), self._outline.partner[found.end() - 1]
        is_declarator = re.compile(r"\s*[([]").match(self._code, end + 1)
        is_whole = not self._code[self._expressions.sum_end(start) or start : end].strip()
        if is_whole and not is_declarator and self._may_point(start, end):
            self._pass_through("CastTo<uint64_t>", start, end)

    def _may_point(self, start: int, end: int) -> bool:
        operand = _SUBSCRIPT.sub("", self._code[start:end])
        return operand.lstrip("( \n")[:1] == "&" or not self._pointers.isdisjoint(
            _WORD.findall(operand)
        )

    def _pass_through(self, use: str, start: int, end: int) -> None:
        self._outline.insert(start, f" ::mcore::used_as<::mcore::{use}>(")
        self._outline.insert(end, ")")


def _is_plain(meaning: str) -> bool:
    return bool(re.fullmatch(r"[\w\s:]+", meaning))


def _with_aliases(words: set[str], declared: list[tuple[str, str]]) -> set[str]:
    """These words, and each alias whose meaning has one of them or another such alias."""
    meanings = [(name, set(_WORD.findall(meaning))) for name, meaning in declared]
    while more := {name for name, used in meanings if name not in words and used & words}:
        words = words | more
    return words
