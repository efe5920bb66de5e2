"""Casts between the chip's addresses and pointers into UB."""

import re

from mcore.cpp.toolchain.expressions import Expressions
from mcore.cpp.toolchain.outline import Outline
from mcore.cpp.toolchain.spaces.qualifiers import MEMORIES, QUALIFIER, aliases

_TAIL = re.compile(
    r"(\w+)\s*(?:<.*>\s*)?((?:\*|\s|\b(?:const|volatile|__restrict\w*)\b)*)$", re.DOTALL
)
_POINTER = re.compile(r"\*(?:\s|const|volatile|__restrict\w*)*$")
_OPERAND = re.compile(
    r"\s*(?!(?:const|volatile|noexcept|override|final|requires|__attribute__)\b|->|&&)[-\w(:&*+~!]"
)
_BEFORE_CAST = re.compile(r"(?:\b(?:return|else|do)|[^\w\s])\s*$")


class Casts:
    """A cast to a pointer into UB turns the chip's address into one that this process can follow.

    No type says that it points into UB, so a typedef counts if any of its name is declared so.
    """

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._pointers, self._elements = set[str](), set[str]()
        declared, known = aliases(outline.code), -1
        while known < (known := len(self._pointers) + len(self._elements)):
            for name, meaning in declared:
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

    def conversion(self, spelling: str) -> str | None:
        if self._stars(spelling) == 1:
            return "IntoUb"
        is_local = any(space in MEMORIES for space in QUALIFIER.findall(spelling))
        return (
            "OutOfUb"
            if is_local and _POINTER.search(spelling) and "__ubuf__" not in spelling
            else None
        )

    def rewrite(self, qualifiers: list[re.Match[str]]) -> None:
        outline, code = self._outline, self._outline.code
        for found in re.finditer(r"reinterpret_cast\s*<", code):
            end = outline.angle_end(found.end() - 1)
            if conversion := self.conversion(code[found.end() : end]):
                conversion = self._from(conversion, code.find("(", end))
                outline.replace(*found.span(), f"::mcore::local_cast<::mcore::{conversion}, ")
        words = [found.start() for found in qualifiers if found[1] in MEMORIES]
        if names := "|".join(self._pointers | self._elements):
            words += [found.start() for found in re.finditer(rf"\b(?:{names})[\s*]*\)", code)]
        for start in {outline.enclosing(at) for at in words}:
            if code[start] == "(" and self.is_cast(start):
                spelling = code[start + 1 : outline.partner[start]]
                if conversion := self.conversion(spelling):
                    conversion = self._from(conversion, outline.partner[start] + 1)
                    plain = QUALIFIER.sub("", outline.words(start + 1, outline.partner[start]))
                    through = f"(::mcore::Through<::mcore::{conversion}, {plain}>)"
                    outline.insert(outline.partner[start] + 1, through)

    def _from(self, conversion: str, operand: int) -> str:
        """An address that comes straight from a tensor gives a pointer into its buffer."""
        end = Expressions(self._outline, ()).operand_end(operand) or operand
        from_tensor = self._outline.code.count("GetPhyAddr", operand, end) == 1
        return "IntoTensor" if conversion == "IntoUb" and from_tensor else conversion

    def is_cast(self, start: int) -> bool:
        """Parameters and `sizeof` follow a name, and a cast has an operand."""
        code, end = self._outline.code, self._outline.partner.get(start)
        if end is None or not _OPERAND.match(code, end + 1):
            return False
        before = code[self._outline.statement(start) : start]
        is_one = len(self._outline.items(start, end)) == 1
        return is_one and (not before.strip() or bool(_BEFORE_CAST.search(before[-200:])))
