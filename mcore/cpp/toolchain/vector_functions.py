"""A `__simd_vf__` function may be called directly, so its body must mark its start and its end."""

import re

from mcore.cpp.toolchain.outline import Outline

_QUALIFIER = re.compile(r"__simd_vf__")
_PUNCTUATION = re.compile(r"[(){;]")
_SCOPE = "{ const ::mcore::reg::Function mcore_function; if (!mcore_function.runs) return;"


def rewrite(outline: Outline) -> None:
    if "mcore_has_registers" not in outline.code:
        return
    for found in _QUALIFIER.finditer(outline.code):
        outline.replace(*found.span())
        depth = 0
        for mark in _PUNCTUATION.finditer(outline.code, found.end()):
            depth += (mark[0] == "(") - (mark[0] == ")")
            if mark[0] in "{;" and not depth:
                if mark[0] == "{":
                    outline.replace(*mark.span(), _SCOPE)
                break
