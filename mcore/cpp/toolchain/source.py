"""The little that must be read from preprocessed source: what g++ has no syntax for, and names."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcore.cpp.bindings.declarations import declarations
from mcore.cpp.toolchain import launches
from mcore.cpp.toolchain.build import INCLUDE, BuildError
from mcore.cpp.toolchain.syntax import LITERAL, collapsed, enclosed
from mcore.grid import Grid, KernelType

_MARKER = re.compile(r'^(# \d+ "(.*)".*\n)', re.MULTILINE)
_SYSTEM = " 3\n", " 3 4\n"
_QUALIFIER = r"\b__(?:global|vector|cube)__\b|\b__mix__\s*\([^()]*\)"
_HEAD = re.compile(rf"(?:{_QUALIFIER})(?:{_QUALIFIER}|__attribute__\s*\(\(.*?\)\)|[\s\w:])*\(")
_DECLARED = re.compile(r'"mcore type", *"(.*?)", *"\s*(?:\w+::)*KERNEL_TYPE_(\w+)\s*"')
_CUBE_WORK = re.compile(
    r"\b(?:Mmad|LoadData|Fixpipe)(?!\w*Param)\w*\s*[<(]|Position::(?:[ABC][12]|CO1)\b"
)
_VECTOR_WORK = re.compile(r"Position::(?:VEC\w+|LCM)\b|Hardware::UB\b")
_MIXES = {"1,2": "MIX_AIC_1_2", "1,1": "MIX_AIC_1_1", "1,0": "MIX_AIC_1_0", "0,1": "MIX_AIV_1_0"}
_STRUCT = r"\b(?:struct|class)\s+(?:(?:alignas|__attribute__)\s*\(.*?\)+\s*)?(\w+)[^;{}()]*\{"
_KEYWORDS = {
    *("break", "const", "continue", "default", "delete", "do", "else", "false", "final"),
    *("noexcept", "nullptr", "operator", "override", "return", "struct", "this", "true", "union"),
    *("bool", "char", "double", "enum", "float", "int", "long", "short", "unsigned"),
}


class Entry(NamedTuple):
    """A `__global__` function."""

    parameters: list[str]
    declaration: str
    """The text between its parentheses."""
    kernel_types: dict[str, KernelType]
    """By tiling key, where the source gives one, and under "" otherwise."""

    def kernel_type(self, tiling_key: int) -> KernelType:
        return self.kernel_types.get(str(tiling_key), self.kernel_types[""])

    def core_kinds(self) -> set[str]:
        grids = [Grid.of(kernel_type, 1) for kernel_type in self.kernel_types.values()]
        return {grid.core(actor).kind for grid in grids for actor in range(grid.actors)}


class Source:
    def __init__(self, preprocessed: str) -> None:
        # Pieces alternate: text, a line marker, the file that the marker names.
        self._pieces = pieces = _MARKER.split(preprocessed)
        self._own = [
            at + 2
            for at in range(1, len(pieces), 3)
            if not (pieces[at].endswith(_SYSTEM) or pieces[at + 1].startswith((str(INCLUDE), "<")))
        ]
        self.files = {pieces[at - 1] for at in self._own}
        self.text = "".join(pieces[at] for at in self._own)
        """The user's code alone."""
        self.entries = dict(self._entries())

    def _entries(self) -> Iterator[tuple[str, Entry]]:
        text = self.text
        for head in _HEAD.finditer(text):
            if "__global__" not in head[0]:
                continue
            listed = enclosed(text, head.end() - 1)
            rest = head.end() + len(listed) + 1
            opening = re.compile(r"\s*\{").match(text, rest)
            body = enclosed(text, opening.end() - 1) if opening else ""
            types = {"": self._implied_type(head[0])}
            for key, name in _DECLARED.findall(body):
                if name not in KernelType.__members__:
                    raise BuildError(f"mcore does not emulate KERNEL_TYPE_{name}")
                types[key.strip().rstrip("uUlL")] = KernelType[name]
            yield re.findall(r"\w+", head[0])[-1], Entry(_parameters(listed), listed, types)

    def _implied_type(self, head: str) -> KernelType:
        """Without a qualifier the compiler decides by the instructions used, and so does this."""
        if mix := re.search(r"__mix__\s*\(([^()]*)\)", head):
            ratio = "".join(mix[1].split())
            if ratio not in _MIXES:
                raise BuildError(f"{mix[0]} is none of the ratios {' '.join(_MIXES)}")
            return KernelType[_MIXES[ratio]]
        if "__vector__" in head or not ("__cube__" in head or _CUBE_WORK.search(self.text)):
            return KernelType.AIV_ONLY
        mixed = "__cube__" not in head and _VECTOR_WORK.search(self.text)
        return KernelType.MIX_AIC_1_2 if mixed else KernelType.AIC_ONLY

    def standard(self) -> str:
        """The source as standard C++, with every line where it was."""
        pieces = list(self._pieces)
        for at in self._own:
            pieces[at] = re.sub(f"({LITERAL})|{_QUALIFIER}", r"\1", pieces[at])
        del pieces[2::3]
        text = "".join(pieces).replace("mcore_declarations", declarations(self._words()), 1)
        return launches.rewritten(text) if "<<<" in self.text else text

    def _words(self) -> set[str]:
        """The words outside the headers of the C++ library, which are long and use none of ours."""
        markers, files, texts = (self._pieces[start::3] for start in (1, 2, 3))
        used = [
            text
            for marker, file, text in zip(markers, files, texts)
            if not (marker.endswith(_SYSTEM) and "/include/" in file)
        ]
        return set(re.findall(r"\w+", "".join(used)))

    def tiling_types(self) -> dict[str, str]:
        """The struct that the source reads from each variable through a tiling macro."""
        default = re.search(r"using McoreTiling\b[^=]*= *([^;]+);", self.text)
        found: dict[str, str] = {}
        for kind, variable in re.findall(r"mcore::tiling<([^;]+?)>\s*\(\s*(\w+)\s*\)", self.text):
            found.setdefault(variable, default[1] if default and kind == "McoreTiling" else kind)
        return found

    def field_names(self, *mentions: str) -> list[str]:
        """All that could name a field of the structs mentioned, or of the structs in those."""
        names, seen, pending = set[str](), set[str](), re.findall(r"\w+", " ".join(mentions))
        bodies = {m[1]: m.end() - 1 for m in re.finditer(_STRUCT, self.text)}
        for unnamed in re.finditer(r"typedef\s+struct\s*\w*\s*\{", self.text):
            end = unnamed.end() + len(enclosed(self.text, unnamed.end() - 1))
            bodies[re.findall(r"\w+", self.text[end : end + 200])[0]] = unnamed.end() - 1
        aliases = dict(re.findall(r"using\s+(\w+)\s*=([^;]+);", self.text))
        while pending:
            if (word := pending.pop()) not in seen:
                seen.add(word)
                body = enclosed(self.text, bodies[word]) if word in bodies else ""
                bases = self.text[: bodies[word]].rpartition(word)[2] if body else ""
                names.update(re.findall(r"[\w>*&,]\s*\b([A-Za-z_]\w*)\s*(?=[;,=\[{])", body))
                pending += re.findall(r"\w+", f"{body} {bases} {aliases.get(word, '')}")
        return sorted(names - _KEYWORDS)


def _parameters(declaration: str) -> list[str]:
    items = collapsed(declaration, "<([", " ").split(",")
    words = [re.findall(r"\w+", item.partition("=")[0]) for item in items]
    names = [each[-1] for each in words if each and each != ["void"]]
    # A parameter without a name ends in its type.
    return [f"{name} {at}" if names.count(name) > 1 else name for at, name in enumerate(names, 1)]
