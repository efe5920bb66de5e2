"""From the dialect of the chip's compiler to C++ that g++ takes, with every line where it was.

This works on preprocessed text, and so on headers and macros too. Kernels and their launches are
rewritten later, by source.py.
"""

import re

from mcore.cpp.bindings.simt_tables import VECTORS
from mcore.cpp.toolchain import spaces, specialisations, vector_functions
from mcore.cpp.toolchain.outline import Outline

_EXECUTION_SPACE = re.compile(r"\[\s*(?:host\s*,\s*)?aicore(?:\s*,\s*host)?\s*\]")
_DECLARES = re.compile(r"\s*(?:[\w~{]|::|\[\s*\[)")
_INLINED = re.compile(r"(?:__attribute__\s*\(\(|gnu::)[\w\s,]*?\b((?:__)?always_inline(?:__)?)\b")
_PATH = r"\w+(?:\s*(?:\.|->|::)\s*\w+|\(\))*"
_QUOTIENT = re.compile(
    r"[;{}]\s*+(?:const\s+)?(?:u?int(?:16|32|64)_t|size_t|int|unsigned|long)\s+(?P<name>\w+)\s*="
    rf"(?P<start>)\s*(?:{_PATH}|\([^();]*\))\s*(?P<sign>[/%])\s*(?=[a-z]){_PATH}\s*(?=;)"
)
_MOVE = re.compile(r'asm\s+volatile\s*\("MOV %0, (SYS_CNT|PC)\\n"\s*:\s*"[+=]l"\s*\((\w+)\)\)')
"""The one instruction that sources write in the chip's assembly language."""
_VECTOR = re.compile(
    r"(?:\btypedef\s+(?P<named>[\w:\s]+?)\s+(?!(?:char|short|int|long)\b)\w+"
    r"|(?:\btypedef\s|=)\s*(?P<bare>[\w:\s]+?))"
    r"\s*__attribute__\s*\(\(\s*$"
)
"""What precedes `ext_vector_type` in a declaration, with the type of its elements."""
_BUILT_IN_VECTOR = re.compile(
    rf"\btypedef\s+([\w: ]+?)\s+((?:{'|'.join(VECTORS)})([234]))"
    r"\s*__attribute__\s*\(\(\s*ext_vector_type\s*\(\s*\3\s*\)\s*\)\)"
)
"""A source's own declaration of one of SIMT's short vectors, such as `int4`."""
_HEAD = re.compile(r"\b(?!__attribute__)(\w+)\s*\((?!\()")
_BODY = re.compile(r"\s*(?:(?:const|noexcept)\s*)*\{")


def standard(preprocessed: str) -> str:
    outline = Outline(preprocessed)
    _drop_execution_spaces(outline)
    # A function that is inlined has no frame, and its callers would be missing from findings.
    for found in _INLINED.finditer(outline.code):
        outline.replace(*found.span(1), "unused")
    for found in _MOVE.finditer(preprocessed):
        outline.replace(*found.span(), f"{found[2]} = get_{found[1].lower()}()")
    _keep_aggregates(outline)
    _defer_divisions(outline)
    _move_launch_bounds(outline)
    _size_vectors(outline)
    specialisations.rewrite(outline)
    spaces.rewrite(outline)
    vector_functions.rewrite(outline)
    return outline.edited()


def _drop_execution_spaces(outline: Outline) -> None:
    """Where a variable is called `aicore`, the `[aicore]` of `counts[aicore] += 1` stays."""
    spaces = list(_EXECUTION_SPACE.finditer(outline.code))
    is_a_name = len(re.findall(r"aicore(?<!\waicore)\b", outline.code)) > len(spaces)
    for found in spaces:
        if not is_a_name or _DECLARES.match(outline.code, found.end()):
            outline.replace(*found.span())


def _keep_aggregates(outline: Outline) -> None:
    """In the chip's C++17, a struct whose one constructor is `= default` still takes braces."""
    code = outline.code
    for found in re.finditer(r"\(\s*\)\s*=\s*default\s*;", code):
        start, brace = outline.statement(found.start()), outline.enclosing(found.start())
        *before, name = (
            "",
            *re.sub(r"\[.*\]|__attribute__.*\)", " ", code[start : found.start()]).split(),
        )
        if name.isidentifier() and {*before} <= {"", "inline", "constexpr"} and brace >= 0:
            named = re.compile(rf"(?<![~\w]){name}\s*\(").finditer(
                code, brace, outline.partner[brace]
            )
            if sum(outline.enclosing(each.start()) == brace for each in named) == 1:
                outline.replace(start, found.end())


def _defer_divisions(outline: Outline) -> None:
    """The chip's compiler never works out a variable that is not used, even by dividing by zero."""
    for found in _QUOTIENT.finditer(outline.code):
        if not outline.in_namespace(found.end()):
            outline.insert(found.start("start"), f" ::mcore::divided<'{found['sign']}'>(")
            outline.replace(*found.span("sign"), ",")
            outline.insert(found.end(), f", &{found['name']})")


def _move_launch_bounds(outline: Outline) -> None:
    """`__launch_bounds__(N)` becomes the first statement of its function, and so can be checked."""
    code = outline.code
    for found in re.finditer(r"__launch_bounds__\s*\(", code):
        end = outline.partner[found.end() - 1]
        bound = f" ::mcore::simt::bound({outline.words(found.end(), end)});"
        outline.replace(found.start(), end + 1)
        head = _HEAD.search(code, end + 1)
        # A declaration's bound holds for the definition that follows.
        for each in re.compile(rf"\b{head[1]}\s*\(").finditer(code, end) if head else ():
            if body := _BODY.match(code, outline.partner[each.end() - 1] + 1):
                outline.insert(body.end(), bound)
                break


def _size_vectors(outline: Outline) -> None:
    """g++ would ignore `ext_vector_type(N)`, and leave one element. Its own form counts bytes."""
    code = outline.code
    # On the chip such a typedef repeats a built-in type, so a use that sees both is not ambiguous.
    for found in _BUILT_IN_VECTOR.finditer(code) if "mcore_simt_function" in code else ():
        element, name, count = found.groups()
        outline.replace(*found.span(), f"typedef ::mcore::simt::Vector{count}<{element}> {name}")
    for found in re.finditer(r"ext_vector_type(?:__)?\s*\(", code):
        start = found.start() - 2 * code.startswith("__", found.start() - 2)
        if head := _VECTOR.search(code, outline.statement(start), start):
            element = " ".join((head["named"] or head["bare"]).split())
            count = outline.words(found.end(), end := outline.partner[found.end() - 1])
            outline.replace(start, end, f"vector_size(sizeof({element}) * ({count})")
