"""From the dialect of the chip's compiler to C++ that g++ takes, with every line where it was.

This works on preprocessed text, and so on headers and macros too. Kernels and their launches are
rewritten later, by source.py.
"""

import re

from mcore.cpp.toolchain import address_spaces, specialisations, vector_functions
from mcore.cpp.toolchain.outline import Outline

_EXECUTION_SPACE = re.compile(r"\[\s*(?:host\s*,\s*)?aicore(?:\s*,\s*host)?\s*\]")
_INLINED = re.compile(r"(?:__attribute__\s*\(\(|gnu::)[\w\s,]*?\b((?:__)?always_inline(?:__)?)\b")


def standard(preprocessed: str) -> str:
    outline = Outline(preprocessed)
    for found in _EXECUTION_SPACE.finditer(outline.code):
        outline.replace(*found.span())
    # A function that is inlined has no frame, and its callers would be missing from findings.
    for found in _INLINED.finditer(outline.code):
        outline.replace(*found.span(1), "unused")
    specialisations.rewrite(outline)
    address_spaces.rewrite(outline)
    vector_functions.rewrite(outline)
    return outline.edited()
