"""`aclrtlaunch_KERNEL.h`, and the function that it declares, which the toolkit generates."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mcore.asc.tpipe.workspace import SYSTEM_BYTES
from mcore.cpp.toolchain import objects
from mcore.cpp.toolchain.build import BuildError, Unsupported
from mcore.cpp.toolchain.source import Source

_HEADER = re.compile(r"aclrtlaunch_(\w+)\.h")
_LAUNCHES = "triple_chevrons_func"
"""The header that declares kernels for `<<<>>>`, which needs no declaration of its own here."""
_PREAMBLE = """#pragma once
#line 1 "<generated from the kernel>"
#include "acl/acl_base.h"
#define ACLRT_LAUNCH_KERNEL(kernel) aclrtlaunch_##kernel
"""


class _Parameter(NamedTuple):
    name: str
    on_host: str
    """Its type in the header."""
    passed: str
    """The expression that the kernel gets."""


def wanted(included: Iterable[str]) -> set[str]:
    """The kernels whose headers are among these missing ones."""
    return {found[1] for header in included if (found := _HEADER.fullmatch(header))}


def add(kernels: set[str], sources: Sequence[Mapping[str, Source]], options: Sequence[str]) -> Path:
    """Give each of these kernels its function, in its source. Returns the headers' directory."""
    macros = {option[2:].partition("=")[0] for option in options if option.startswith("-D")}
    files = {f"aclrtlaunch_{_LAUNCHES}.h": _PREAMBLE}
    for name in sorted(kernels - {_LAUNCHES}):
        homes = {each for by_kind in sources for each in by_kind.values() if name in each.bodies}
        if not homes:
            raise BuildError(
                f"the source is wrong: aclrtlaunch_{name}.h is included, but no source has a "
                f"__global__ function {name}; give the kernel's file too"
            )
        for source in homes:
            if source.bodies[name].is_template:
                raise Unsupported({f"aclrtlaunch_{name}.h": "the launch function of a template"})
            parameters = [_parameter(each, source) for each in source.bodies[name].parameters]
            listed = "".join(f", {each.on_host} {each.name}" for each in parameters)
            head = f"aclrtlaunch_{name}(uint32_t mcore_blocks, void* mcore_stream{listed})"
            head = f'extern "C" uint32_t {head}'
            files[f"aclrtlaunch_{name}.h"] = f"{_PREAMBLE}{head};\n"
            wrapper, callee = "", name
            if "HAVE_WORKSPACE" in macros and len(parameters) > ("HAVE_TILING" in macros):
                workspace = parameters[-2 if "HAVE_TILING" in macros else -1].name
                wrapper = _with_workspace(name, source, parameters, workspace)
                callee = f"aclrtlaunch_of_{name}::{name}"
            passed = ", ".join(each.passed for each in parameters)
            launch = f"{callee}<<<mcore_blocks, nullptr, mcore_stream>>>({passed})"
            source.add_after(name, f"{wrapper} {head} {{ {launch}; return 0; }}")
    return objects.headers(files)


def _parameter(declaration: str, source: Source) -> _Parameter:
    """The host passes any pointer as `void*`, and a struct by its address."""
    found = re.fullmatch(r"(?s)(.*\W)(\w+)", declaration)
    if not found:
        raise BuildError(f"the source is wrong: the kernel's parameter `{declaration}` has no name")
    kind, name = found[1].strip(), found[2]
    if "*" in kind:
        return _Parameter(name, "void*", f"({kind}){name}")
    last = re.findall(r"\w+", re.sub(r"\bconst\b", "", kind))[-1]
    is_struct = re.search(rf"\b(?:struct|class)\s+{last}\b|}}\s*{last}\s*;", source.text)
    if is_struct and last != "bfloat16_t":
        return _Parameter(name, "const void*", f"*({kind.rstrip('&')}*){name}")
    return _Parameter(name, kind, name)


def _with_workspace(name: str, source: Source, parameters: list[_Parameter], workspace: str) -> str:
    """The code that the toolkit puts before the kernel, which takes the system's part."""
    system = f"::mcore::pointer((uint8_t*){workspace})"
    user = f"(uint8_t*){workspace} + {SYSTEM_BYTES}"
    return (
        f"namespace aclrtlaunch_of_{name} {{ constexpr auto kernel = &{name}; "
        f"static void {name}({', '.join(source.bodies[name].parameters)}) {{ "
        f'::mcore::call("mcore.asc.tpipe.workspace:lay_out_workspace", {system}, '
        f"::mcore::pointer({user})); {workspace} = decltype({workspace})({user}); "
        f"kernel({', '.join(each.name for each in parameters)}); }} }}"
    )
