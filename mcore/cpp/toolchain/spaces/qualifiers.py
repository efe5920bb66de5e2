"""The words that name address spaces."""

import re

MEMORIES = {
    "ubuf": "UB",
    "cbuf": "L1",
    "ca": "L0A",
    "cb": "L0B",
    "cc": "L0C",
    "fbuf": "FB",
    "biasbuf": "BT",
}
"""The address spaces that are a core's own buffers."""
SPACES = ["gm", *MEMORIES, "ssbuf"]
QUALIFIER = re.compile(rf"__(?<!\w__)({'|'.join(SPACES)})__\b")
_ALIAS = re.compile(
    r"using\s+(?P<name>\w+)\s*=(?P<type>[^;]+);|typedef\b(?P<old>[^;{]+?)\b(?P<new>\w+)\s*;"
)


def erased(text: str) -> str:
    """Its tokens, without qualifiers."""
    return " ".join(re.findall(r"\w+|\S", QUALIFIER.sub("", text)))


def aliases(code: str) -> list[tuple[str, str]]:
    """The name and the meaning of each `using` and `typedef`, which may hide a qualifier."""
    return [
        (found["name"] or found["new"], found["type"] or found["old"])
        for found in _ALIAS.finditer(code)
    ]
