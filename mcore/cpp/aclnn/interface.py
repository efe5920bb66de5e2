"""The functions that the toolkit generates for an operator: their parameters, and their C++."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mcore.chip import Chip
from mcore.cpp.project.definition import Attribute, Port
from mcore.cpp.project.host import OtherChip, SeveralOperators
from mcore.cpp.project.operator import CppOperator, load_operator
from mcore.cpp.toolchain import objects
from mcore.cpp.toolchain.options import Defines, Paths

_Operator = str | os.PathLike[str] | CppOperator
Operators = _Operator | Iterable[_Operator]

_PREFIXES = {"aclnn": "aclnn", "aclnn_inner": "aclnnInner"}
_VALUES = {"bool": "bool", "int": "int64_t", "float": "double", "str": "char*"}
_ARRAYS = {"bool": "aclBoolArray", "float": "aclFloatArray", "int": "aclIntArray"}
_WORD_STARTS = re.compile(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_GENERATED = '#line 1 "<generated from the definition>"\n#include "aclnn/acl_meta.h"\n'
_META = Path(__file__).with_name("meta.cpp")


class Parameter(NamedTuple):
    of: Port | Attribute
    kind: str
    """Its type in C, less `const` and `*` if it is a handle."""

    @property
    def is_handle(self) -> bool:
        return self.kind.startswith("acl")


class Function(NamedTuple):
    """A first phase, which tiles."""

    name: str
    second_phase: str
    operator: CppOperator
    parameters: list[Parameter]
    """Those before the workspace's size and the executor."""

    def head(self) -> str:
        listed = [
            f"const {each.kind}* p{index}" if each.is_handle else f"{each.kind} p{index}"
            for index, each in enumerate(self.parameters)
        ]
        listed += "uint64_t* bytes", "aclOpExecutor** executor"
        return f'extern "C" aclnnStatus {self.name}({", ".join(listed)})'

    def body(self) -> str:
        casts = {"double": "mcore::Number", "bool": "bool", "int64_t": "int64_t"}
        values = "".join(
            f", {casts.get(each.kind, 'uint64_t')}(p{index})"
            for index, each in enumerate(self.parameters)
        )
        return f"""{{
    if (!bytes || !executor) return ACLNN_ERR_PARAM_NULLPTR;
    if (int status = mcore::call<int>("tile", mcore::Name{{"{self.name}"}}{values})) return status;
    *executor = (aclOpExecutor*)mcore::call<uint64_t>("latest_executor");
    return *bytes = mcore::call<uint64_t>("workspace_bytes", uint64_t(*executor)), OK;
}}"""


_SECOND_HEAD = (
    'extern "C" aclnnStatus %s(void* workspace, uint64_t bytes, aclOpExecutor* executor, '
    "aclrtStream stream)"
)
_SECOND_BODY = """{
    if (!executor) return ACLNN_ERR_PARAM_NULLPTR;
    return mcore::call<int>("run_executor", uint64_t(executor), uint64_t(workspace), bytes,
                            uint64_t(stream));
}"""


def loaded(
    operators: Operators, chip: Chip | None, include: Paths = (), defines: Defines = ()
) -> list[CppOperator]:
    """A directory gives all the operators that it defines for the chip."""
    given = [operators] if isinstance(operators, str | os.PathLike | CppOperator) else operators
    load, found = partial(load_operator, chip=chip, include=include, defines=defines), []
    for each in given:
        try:
            found.append(each if isinstance(each, CppOperator) else load(each))
        except SeveralOperators as several:
            assert not isinstance(each, CppOperator)
            made = len(found)
            for name in several.names:
                with suppress(OtherChip):
                    found.append(load(each, name=name))
            if len(found) == made:
                load(each, name=several.names[0])
    return found


class Interface:
    """The aclnn functions of some operators."""

    def __init__(self, operators: Iterable[CppOperator], chip: Chip) -> None:
        self.functions: dict[str, Function] = {}
        for operator in operators:
            if operator.chip.arch != chip.arch:
                name = operator.definition.name
                raise ValueError(f"{name} was built for {operator.chip.name}, not {chip.name}")
            for function in _functions(operator):
                other = self.functions.setdefault(function.name, function).operator
                if other.path != operator.path:
                    name = operator.definition.name
                    raise ValueError(f"both {other.path} and {operator.path} define {name}")

    def include(self) -> list[Path]:
        """The directory with their headers, if there are any."""
        files: dict[str, str] = {}
        for second, firsts in self._by_second_phase().items():
            heads = [*(each.head() for each in firsts), _SECOND_HEAD % second]
            text = f"#pragma once\n{_GENERATED}" + "".join(f"{head};\n" for head in heads)
            stem = re.sub(r"^aclnn(Inner)?", r"aclnn_\1_", second).replace("__", "_", 1)
            name = f"{_WORD_STARTS.sub('_', stem).lower()}.h"
            files |= {name: text, f"aclnnop/{name}": text}
        return [objects.headers(files)] if files else []

    def objects(self) -> list[Path]:
        """Their compiled definitions, and those of acl_meta.h."""
        lines = [_GENERATED, '#include "aclnn/aclnn_base.h"']
        for second, firsts in self._by_second_phase().items():
            lines += [each.head() + each.body() for each in firsts]
            lines.append(_SECOND_HEAD % second + _SECOND_BODY)
        return [objects.compiled(_META), objects.compiled(objects.source("\n".join(lines)))]

    def _by_second_phase(self) -> dict[str, list[Function]]:
        groups: dict[str, list[Function]] = {}
        for function in self.functions.values():
            groups.setdefault(function.second_phase, []).append(function)
        return groups


def _functions(operator: CppOperator) -> Iterator[Function]:
    """Each version has a pair of phases, and `ValueDepend` adds a first phase for tensors."""
    definition, prefix = operator.definition, _PREFIXES.get(operator.aclnn_type)
    if prefix is None:
        raise ValueError(
            f"{definition.name} is marked {operator.aclnn_type}, so its aclnn functions are "
            "written by hand, and mcore does not build those; call it with load_operator"
        )
    outputs = [port for port in definition.outputs if not port.in_place]
    everything: list[Port | Attribute] = [*definition.inputs, *definition.attributes, *outputs]
    forms = ["", "Tensor"] if any(port.host_array for port in definition.inputs) else [""]
    for version in sorted({0, *(each.version for each in everything)}):
        second = f"{prefix}{definition.name}{f'V{version}' if version else ''}"
        for form in forms:
            parameters = [
                Parameter(each, _kind(operator, each, as_tensor=bool(form)))
                for each in everything
                if each.version <= version
            ]
            yield Function(f"{second}{form}GetWorkspaceSize", second, operator, parameters)


def _kind(operator: CppOperator, of: Port | Attribute, as_tensor: bool) -> str:
    definition = operator.definition
    if isinstance(of, Attribute):
        if of.depth > 1:
            raise ValueError(f"aclnn cannot pass {of.name} of {definition.name}, a {of.kind}")
        return (_ARRAYS if of.depth else _VALUES)[of.item]
    if of.scalar:
        return "aclScalar" if of.scalar == "scalar" else "aclScalarList"
    if of.host_array and not as_tensor:
        dtype = definition.columns[0].dtypes[definition.ports.index(of)]
        return _ARRAYS[{"float32": "float", "bool": "bool"}.get(dtype, "int")]
    return "aclTensorList" if of.kind == "dynamic" else "aclTensor"
