"""Preprocessed source, and what must be rewritten in it because g++ has no syntax for it."""

import re
from typing import NamedTuple

from mcore.cpp.bindings import c_api_950, simt
from mcore.cpp.bindings.declarations import declarations
from mcore.cpp.toolchain import launches
from mcore.cpp.toolchain.syntax import LITERAL, collapsed, enclosed, in_code, macro_lines
from mcore.grid import AIC, AIV

_MARKER = re.compile(r'\n(# \d+ "(.*)".*)')
_SYSTEM = " 3", " 3 4"
_QUALIFIER = re.compile(r"__(?<!\w__)(?P<word>global|vector|cube|mix)__\b")
_PUNCTUATION = re.compile(rf"{LITERAL}|[(){{;]")
_USED = "__attribute__((used)) "
_ZERO = "mcore_zero_"
_RATIOS = {"vector": "0, -1", "cube": "-1, 0"}
"""A qualifier's cube and vector cores, as in `__mix__`. -1 means that kind alone, with no mix."""


class Body(NamedTuple):
    """The definition of a kernel."""

    parameters: list[str]
    is_template: bool
    start: int
    """Where its opening brace is in the source's text."""


class Source:
    """One file with its headers, as the preprocessor gave it."""

    def __init__(self, preprocessed: str) -> None:
        self.macros: set[str] = set()
        """The macros that the preprocessor expanded or tested, whether they are defined or not."""
        self.kernels: list[str] = []
        """The names of the `__global__` functions."""
        self.bodies: dict[str, Body] = {}
        self.core_kinds: set[str] = set()
        """The kinds of core that their qualifiers allow."""
        self._text = self._marked(self._without_macros(preprocessed))
        self.zeros = {m.removeprefix(_ZERO) for m in self.macros if m.startswith(_ZERO)}
        """The names that an #if took for 0, since they are no macros."""

    @property
    def text(self) -> str:
        return self._text

    def _without_macros(self, text: str) -> str:
        at, pieces = 0, list[str]()
        for found in macro_lines(text):
            self.macros.add(found[1])
            pieces.append(text[at : found.start() + 1])
            at = found.end()
        return "".join([*pieces, text[at:]])

    def _marked(self, text: str) -> str:
        """`text` without the qualifiers of kernels, and with a mark in each one's body instead."""
        at, pieces = 0, list[str]()
        for found in in_code(_QUALIFIER, text):
            if found.start() >= at:
                end = _end_of_head(text, found.start())
                pieces.append(text[at : found.start()])
                pieces.append(self._head(text[found.start() : end], pieces))
                at = end
        return "".join([*pieces, text[at:]])

    def _head(self, head: str, before: list[str]) -> str:
        """Rewrite a function's declaration, from its first qualifier to its `{` or `;`."""
        ratio, is_kernel = "0, 0", False
        for found in reversed(list(in_code(_QUALIFIER, head))):
            end, is_kernel = found.end(), is_kernel or found["word"] == "global"
            ratio = _RATIOS.get(found["word"], ratio)
            if found["word"] == "mix" and (opening := head.find("(", end)) >= 0:
                ratio = enclosed(head, opening)
                end = opening + len(ratio) + 2
            head = head[: found.start()] + "\n" * head.count("\n", found.start(), end) + head[end:]
        if not is_kernel:
            return head
        plain = collapsed(re.sub(r"(?m)^#.*|__attribute__", "", head), "(", "@")
        *_, name = "", *re.findall(r"(\w+)\s*(?:<[^@]*>\s*)?@", plain)
        if name not in self.kernels:
            self.kernels.append(name)
        if not head.endswith("{"):
            return head
        self.core_kinds |= {"0, -1": {AIV}, "-1, 0": {AIC}}.get(ratio, {AIC, AIV})
        ratio = re.sub(r"\n(?:#.*)?", " ", ratio)
        parameters = _parameters(head, name)
        is_template = "template" in re.split("[;}]", before[-1])[-1].replace("<", " ").split()
        start = sum(map(len, before)) + len(_USED + head) - 1
        self.bodies[name] = Body(parameters, is_template, start)
        labels = [words[-1] for each in parameters if (words := _outer_words(each))]
        marks = (
            f'::mcore::Declaration mcore_kernel{{~0ul, "", {ratio}}}',
            f'char mcore_labels[] = "{" ".join(labels)}"',
        )
        workspaces = [_outer_words(each)[-1] for each in parameters if "mcore_workspace" in each]
        prologue = "".join(f" ::mcore::split_workspace({name});" for name in workspaces)
        return _USED + head + "".join(f" {_USED}static const {mark};" for mark in marks) + prologue

    def replace(self, placeholder: str, text: str) -> None:
        self._text = self._text.replace(placeholder, text)

    def add_after(self, kernel: str, text: str) -> None:
        """Put a line's worth of code after a kernel's definition, and so in its namespace."""
        start = self.bodies[kernel].start
        end = start + len(enclosed(self._text, start)) + 2
        self._text = self._text[:end] + text + self._text[end:]
        for name, body in self.bodies.items():
            if body.start > start:
                self.bodies[name] = body._replace(start=body.start + len(text))

    def standard(self) -> str:
        """The source as standard C++, with every line where it was."""
        wanted = self._words() - {*self.kernels}  # A kernel may have the name of an intrinsic.
        wanted = {*c_api_950.with_needs(wanted)}
        generated = f"{declarations(wanted)}\n{c_api_950.declarations(wanted)}"
        text = self._text.replace("mcore_declarations", generated, 1)
        text = text.replace("mcore_simt_declarations", simt.declarations(wanted), 1)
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


def _parameters(head: str, name: str) -> list[str]:
    """Each without its default. Findings in a whole program call an argument by its last word,
    which spares that build the debugging information on types, and a seventh of its time.
    """
    head = re.sub(rf"(?m)^#.*|{LITERAL}", "", head)
    if not (found := re.search(rf"\b{name}\s*(?:<[^(]*>\s*)?\(", head)):
        return []
    listed = enclosed(head, found.end() - 1)
    items, depth = [""], 0
    for character in listed:
        depth += (character in "<([{") - (character in ">)]}")
        if character == "," and not depth:
            items.append("")
        else:
            items[-1] += character
    bare = (" ".join(item.partition("=")[0].split()) for item in items)
    return [item for item in bare if item not in ("", "void")]


def _outer_words(text: str) -> list[str]:
    return re.findall(r"\w+", collapsed(text, "<([{", " "))


def _end_of_head(text: str, at: int) -> int:
    """Just after the first `{` or `;` that is outside parentheses."""
    depth = 0
    for found in _PUNCTUATION.finditer(text, at):
        depth += (found[0] == "(") - (found[0] == ")")
        if found[0] in ("{", ";") and not depth:
            return found.end()
    return len(text)
