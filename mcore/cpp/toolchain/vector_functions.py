"""Where vector functions start and end, and what they leave unchanged outside."""

import re

from mcore.cpp.toolchain.outline import Outline

_QUALIFIER = re.compile(r"__simd_vf__")
_PUNCTUATION = re.compile(r"[(){;]")
_SCOPE = "{ const ::mcore::reg::Function mcore_function; if (!mcore_function.runs) return;"
_BLOCK = re.compile(r"mcore_function\.runs\)\s*\{\}\s*else\s*\{")
"""What `__VEC_SCOPE__ {` expands to."""
_UPDATES = re.compile(r"POST_MODE_UPDATE|UnAlign")
_POINTER = re.compile(r"(?:\*|\bauto\s)\s*([A-Za-z_]\w*)\s*[=,)]")


def rewrite(outline: Outline) -> None:
    if "mcore_has_registers" not in outline.code:
        return
    for found in _BLOCK.finditer(outline.code):
        _keep_pointers(outline, found.end() - 1)
    # A `__simd_vf__` function may be called directly, so its body must mark its start and its end.
    for found in _QUALIFIER.finditer(outline.code):
        outline.replace(*found.span())
        depth = 0
        for mark in _PUNCTUATION.finditer(outline.code, found.end()):
            depth += (mark[0] == "(") - (mark[0] == ")")
            if mark[0] in "{;" and not depth:
                if mark[0] == "{":
                    outline.replace(*mark.span(), _SCOPE)
                break


def _keep_pointers(outline: Outline, brace: int) -> None:
    """A block gets copies of the pointers outside it, so a post-update does not outlast it."""
    code, scopes = outline.code, [outline.enclosing(brace)]
    body = code[brace : outline.partner[brace]]
    if scopes[0] < 0 or not _UPDATES.search(body):
        return
    while not outline.in_namespace(scopes[-1]):
        scopes.append(outline.enclosing(scopes[-1]))
    start = outline.statement(scopes[-1])
    heads = [(outline.statement(scope), scope) for scope in scopes]
    for name in sorted({found[1] for found in _POINTER.finditer(code, start, brace)}):
        is_argument = re.search(rf"[(,)]\s*{name}\s*[,)]", body)
        if not is_argument or re.search(rf"\b{name}\s*(?:[-+]?=(?!=)|\+\+|--)", body):
            continue
        uses = (m for m in _POINTER.finditer(code, start, brace) if m[1] == name)
        if any(
            outline.enclosing(at) in scopes or any(first <= at < last for first, last in heads)
            for at in (use.start() for use in uses)
        ):
            kept = f"::mcore::reg::Kept<decltype({name})> mcore_kept_{name}({name});"
            outline.insert(brace + 1, f" const {kept}")
