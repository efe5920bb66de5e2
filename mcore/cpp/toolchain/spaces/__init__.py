"""`__gm__`, `__ubuf__` and the like. g++ has no such types, so what they mean is written out.

The C++ that the edits call is in include/mcore/dialect.h and local_pointers.h.
"""

from mcore.cpp.toolchain.outline import Outline
from mcore.cpp.toolchain.spaces import arrays, overloads, probe, traits
from mcore.cpp.toolchain.spaces.addresses import Addresses
from mcore.cpp.toolchain.spaces.casts import Casts
from mcore.cpp.toolchain.spaces.qualifiers import MEMORIES, QUALIFIER


def rewrite(outline: Outline) -> None:
    qualifiers = list(QUALIFIER.finditer(outline.code))
    casts, users_code = Casts(outline), traits.users_code(outline)
    casts.rewrite(qualifiers)
    Addresses(outline, users_code, casts).rewrite()
    overloads.rewrite(outline)
    is_probed = traits.asks_about_types(outline, users_code)
    for found in qualifiers:
        if (brace := outline.enclosing(found.start())) < 0 or outline.code[brace] == "{":
            start = outline.statement(found.start())
            if outline.code.startswith("template", start):
                overloads.disable_specialisation(outline, start, found.start())
            elif found[1] in MEMORIES:
                arrays.rewrite(outline, start, found)
        outline.replace(*found.span(), probe.trace(found[1]) * is_probed)
