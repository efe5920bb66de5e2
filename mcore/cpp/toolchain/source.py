"""Preprocessed source, and what must be rewritten in it because g++ has no syntax for it."""

import re

from mcore.cpp.bindings.declarations import declarations
from mcore.cpp.toolchain import launches
from mcore.cpp.toolchain.syntax import LITERAL, RAW_STRING, collapsed, enclosed
from mcore.grid import AIC, AIV

_MARKER = re.compile(r'^(# \d+ "(.*)".*\n)', re.MULTILINE)
_MACRO = re.compile(rf"{RAW_STRING}|\n#(?:define|undef) (?P<macro>\w+).*")
_SYSTEM = " 3\n", " 3 4\n"
_QUALIFIER = re.compile(rf"{LITERAL}|__(?<!\w__)(?P<word>global|vector|cube|mix)__\b")
_PUNCTUATION = re.compile(rf"{LITERAL}|[(){{;]")
_ZERO = "mcore_zero_"
_RATIOS = {"vector": "0, -1", "cube": "-1, 0"}
"""A qualifier's cube and vector cores, as in `__mix__`. -1 means that kind alone, with no mix."""


class Source:
    """One file with its headers, as the preprocessor gave it."""

    def __init__(self, preprocessed: str) -> None:
        self.macros: set[str] = set()
        """The macros that the preprocessor expanded or tested, whether they are defined or not."""
        self.kernels: list[str] = []
        """The names of the `__global__` functions."""
        self.core_kinds: set[str] = set()
        """The kinds of core that their qualifiers allow."""
        self._text = self._marked(_MACRO.sub(self._note_macro, preprocessed))
        self.zeros = {m.removeprefix(_ZERO) for m in self.macros if m.startswith(_ZERO)}
        """The names that an #if took for 0, since they are no macros."""

    @property
    def text(self) -> str:
        return self._text

    def _note_macro(self, found: re.Match[str]) -> str:
        if not found["macro"]:
            return found[0]
        self.macros.add(found["macro"])
        return "\n"

    def _marked(self, text: str) -> str:
        """`text` without the qualifiers of kernels, and with a mark in each one's body instead."""
        at, pieces = 0, list[str]()
        while found := _QUALIFIER.search(text, at):
            if not found["word"]:
                pieces.append(text[at : found.end()])
                at = found.end()
                continue
            end = _end_of_head(text, found.start())
            pieces += text[at : found.start()], self._head(text[found.start() : end])
            at = end
        return "".join([*pieces, text[at:]])

    def _head(self, head: str) -> str:
        """Rewrite a function's declaration, from its first qualifier to its `{` or `;`."""
        ratio, is_kernel = "0, 0", False
        for found in reversed([found for found in _QUALIFIER.finditer(head) if found["word"]]):
            end, is_kernel = found.end(), is_kernel or found["word"] == "global"
            ratio = _RATIOS.get(found["word"], ratio)
            if found["word"] == "mix" and (opening := head.find("(", end)) >= 0:
                ratio = enclosed(head, opening)
                end = opening + len(ratio) + 2
            head = head[: found.start()] + "\n" * head.count("\n", found.start(), end) + head[end:]
        if not is_kernel:
            return head
        plain = collapsed(re.sub(r"(?m)^#.*|__attribute__", "", head), "(", "@")
        names = re.findall(r"(\w+)\s*(?:<[^@]*>\s*)?@", plain)
        self.kernels += [name for name in names[-1:] if name not in self.kernels]
        if not head.endswith("{"):
            return head
        self.core_kinds |= {"0, -1": {AIV}, "-1, 0": {AIC}}.get(ratio, {AIC, AIV})
        ratio = re.sub(r"\n(?:#.*)?", " ", ratio)
        mark = f'static const ::mcore::Declaration mcore_kernel{{~0ul, "", {ratio}}};'
        return f"__attribute__((used)) {head} __attribute__((used)) {mark}"

    def replace(self, placeholder: str, text: str) -> None:
        self._text = self._text.replace(placeholder, text)

    def standard(self) -> str:
        """The source as standard C++, with every line where it was."""
        text = self._text.replace("mcore_declarations", declarations(self._words()), 1)
        return launches.rewritten(text) if "<<<" in text else text

    def _words(self) -> set[str]:
        """The words outside the headers of the C++ library, which are long and use none of ours."""
        # Pieces alternate: text, a line marker, the file that the marker names.
        pieces = _MARKER.split(self._text)
        used = [
            text
            for marker, file, text in zip(pieces[1::3], pieces[2::3], pieces[3::3])
            if not (marker.endswith(_SYSTEM) and "/include/" in file)
        ]
        return set(re.findall(r"\w+", "".join(used)))


def _end_of_head(text: str, at: int) -> int:
    """Just after the first `{` or `;` that is outside parentheses."""
    depth = 0
    for found in _PUNCTUATION.finditer(text, at):
        depth += (found[0] == "(") - (found[0] == ")")
        if found[0] in ("{", ";") and not depth:
            return found.end()
    return len(text)
