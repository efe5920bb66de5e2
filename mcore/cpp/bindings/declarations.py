"""The C++ declarations of the kernel language, generated from its Python signatures.

Integers are declared 64 bits wide, so that Python sees a value before it wraps in its field.
Tensors carry their element type with them, so explicit type arguments are accepted and not needed.
"""

import dataclasses
import inspect
from collections.abc import Container
from contextlib import suppress
from enum import IntEnum
from itertools import product
from types import ModuleType, NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from mcore import asc
from mcore.asc import adv
from mcore.asc.adv.names import HOMES
from mcore.asc.adv.tilers.structs import Tiling
from mcore.asc.frontend.structs import Struct
from mcore.cpp.bindings import c_api, intrinsics, registers, spelling, tilers
from mcore.cpp.bindings.routines import HANDWRITTEN, NOT_GENERATED
from mcore.cpp.bindings.stub import Stub, pointer_targets, template_head
from mcore.numerics.formats import DataType
from mcore.operands.fields import Operand, Record
from mcore.operands.shapes import ShapeInfo
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor, Tensor


class _Tile:
    """Stands for `mcore::Tile`. A form that needs one takes all its tensors so."""


_PLAIN = {
    _Tile: "mcore::Tile",
    bool: "bool",
    float: "mcore::Number",
    Operand: "mcore::Operand",
    Tensor: "mcore::Tensor",
    LocalTensor: "mcore::Local",
    GlobalTensor: "mcore::Global",
    ShapeInfo: "ShapeInfo",
}
_EMPTY = inspect.Parameter.empty
_TYPE_DEFAULTS = {_EMPTY: "", None: " = mcore::Inferred"}


class _PythonOnly(Exception):
    """A signature has no counterpart in C++."""


class _Choice(NamedTuple):
    """One alternative of an annotation, and what `Annotated` says of it."""

    kind: Any
    notes: tuple[Any, ...]

    @property
    def width(self) -> str:
        return next((n for n in self.notes if isinstance(n, str) and n.endswith("_t")), "int64_t")


class _Member(NamedTuple):
    """A field of a record, in C++."""

    type: str
    name: str
    declaration: str


def _choices(annotation: Any, notes: tuple[Any, ...] = ()) -> list[_Choice]:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _choices(parts[0], (*notes, *parts[1:]))
    if origin in (Union, UnionType):
        return [choice for part in parts for choice in _choices(part, notes)]
    return [] if annotation in (None, NoneType) else [_Choice(annotation, notes)]


def _is(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


def _is_tile(parameter: inspect.Parameter) -> bool:
    """Whether it is a tensor whose shape or type matters, or for which there may be none."""
    choices = [each for each in _choices(parameter.annotation) if each.kind is LocalTensor]
    optional = NoneType in get_args(parameter.annotation) and parameter.default is _EMPTY
    return any(
        optional or "shaped" in each.notes or any(map(callable, each.notes)) for each in choices
    )


def _path(definition: Any) -> str:
    return f'"{definition.__module__}:{definition.__qualname__}"'


def _name(kind: type) -> str:
    return spelling.RENAMED.get(kind.__name__, kind.__name__)


def _template(record: Any) -> list[str]:
    typed = any(
        choice.kind is DataType or "element" in choice.notes
        for field in dataclasses.fields(record)
        for choice in _choices(field.type)
    )
    return spelling.TEMPLATES.get(record.__name__, ["class T"] if typed else [])


def _is_ranked(record: type, field: dataclasses.Field[Any]) -> bool:
    """Whether it has an item for each loop. Kernels pass these as arrays of their true width."""
    return "uint8_t dim" in _template(record) and get_origin(field.type) is list


class _Header:
    def __init__(self, wanted: Container[str]) -> None:
        self.outside: list[str] = []
        self.inside: list[str] = []
        self.on_tensors: dict[str, None] = {}
        """The functions whose first parameter may be a `LocalTensor`."""
        self._wanted = wanted
        self._declared: set[object] = set()

    def export(self, module: ModuleType) -> None:
        for name, value in vars(module).copy().items():  # Another thread may import a submodule.
            home = getattr(value, "__module__", "")
            if (
                name.startswith("_")
                or name in spelling.BY_HAND
                or home.startswith(spelling.LEFT_OUT)
            ):
                continue
            if inspect.isfunction(value):
                self._export_function(f"{module.__name__}:{name}", value)
            elif spelling.RENAMED.get(name, name) in self._wanted or name in spelling.GLOBAL_ENUMS:
                self._export_value(name, value)

    def export_builtins(self) -> None:
        for name in sorted(spelling.GLOBAL_ENUMS):
            self._declare(getattr(asc, name))

    def export_routines(self) -> None:
        """Only the modules of those that are wanted are loaded."""
        for name in HOMES:
            callee = f"{adv.__name__}:{name}"
            if not name.islower():
                if spelling.RENAMED.get(name, name) in self._wanted and "Tiling" not in name:
                    self._export_value(name, getattr(adv, name))
            elif name not in NOT_GENERATED and spelling.function_names(callee)[0] in self._wanted:
                self._export_function(callee, getattr(adv, name))
        for words, (needs, text) in HANDWRITTEN.items():
            if any(word in self._wanted for word in words.split()):
                for name in needs.split():
                    if name not in self._wanted:
                        self._export_value(name, getattr(adv if name in HOMES else asc, name))
                self.inside.append(text)

    def _export_function(self, callee: str, function: Any) -> None:
        if any(name in self._wanted for name in spelling.function_names(callee)):
            for form in getattr(function, "overloads", [function]):
                returns = form.__annotations__.get("return") if form is function else None
                with suppress(_PythonOnly):
                    self._function(callee, form, returns)

    def _export_value(self, name: str, value: Any) -> None:
        if _is(value, IntEnum) or (_is(value, Record) and value is not Record):
            self._alias(name, value)
        elif isinstance(value, Record):
            self.inside.append(f"inline constexpr auto {name} = {self._literal(value)};")
        elif _is(value, Struct) and value is not Struct:
            self._struct(value)

    def _alias(self, name: str, kind: Any) -> None:
        self._declare(kind)
        if name != kind.__name__:
            template = _template(kind) if _is(kind, Record) else []
            self.inside.append(
                f"{template_head(template)}using {name} = {_applied(kind, template)};"
            )

    def _declare(self, kind: Any) -> str:
        if kind not in self._declared:
            self._declared.add(kind)
            (self._enum if _is(kind, IntEnum) else self._record)(kind)
        return _name(kind)

    def _enum(self, kind: Any) -> None:
        name = _name(kind)
        members = ", ".join(f"{key} = {int(value)}" for key, value in kind.__members__.items())
        put = f"inline void put(mcore::Message& m, {name} v) {{ m.member({_path(kind)}, int(v)); }}"
        if kind in tilers.ENUMS:
            self.inside.append(put)
        elif kind.__name__ in spelling.GLOBAL_ENUMS:
            self.outside += f"enum {name} : int {{ {members} }};", put
            self.inside.append(f"using ::{name};")
        else:
            self.inside += f"enum class {name} {{ {members} }};", put

    def _record(self, kind: Any) -> None:
        name, template = _name(kind), _template(kind)
        members, values = dict[str, _Member](), []
        for field in dataclasses.fields(kind):
            if _choices(field.type)[0].kind is DataType:
                values.append("mcore::type<T>")
            else:
                members[field.name] = self._member(kind, field)
                as_list = "mcore::List<uint64_t, dim>" * _is_ranked(kind, field)
                values.append(f"{as_list}(v.{members[field.name].name})")
        lines = [member.declaration for member in members.values()]
        lines.append(spelling.UNREAD_FIELDS.get(name, ""))
        # The others are aggregates, and take any number of fields.
        if not (name.endswith(("Config", "LoopInfo")) or kind.__module__.startswith(adv.__name__)):
            lines += _constructors(kind, members)
        body = f"m.record({_path(kind)}, {len(values)});"
        body += "".join(f" put(m, {value});" for value in values)
        plain = [parameter.partition(" = ")[0] for parameter in template]
        self.inside += [
            f"{template_head(template)}struct {name} {{ {' '.join(lines)} }};",
            f"{template_head([*plain, 'class = void'])}void put(mcore::Message& m, "
            f"const {_applied(kind, plain)}& v) {{ {body} }}",
        ]
        if template == ["class T"]:
            self.inside += _deduction_guide(kind, members)

    def _member(self, record: type, field: dataclasses.Field[Any]) -> _Member:
        name, *others = spelling.field_names(record.__name__, field.name)
        if _is_ranked(record, field):
            width = _choices(get_args(field.type)[0])[0].width
            return _Member(width, name, f"{width} {name}[dim] = {{}};")
        default = _default(field)
        items = len(default) if isinstance(default, list | tuple) else 0
        length = items or spelling.LENGTHS.get(field.name, 0)
        # The other alternatives are declared too, since a row of FIELD_TYPES may name them.
        usual, *_ = [self._type(choice, "Array", length) for choice in _choices(field.type)]
        cpp = spelling.FIELD_TYPES.get(f"{record.__name__}.{field.name}", usual)
        start = self._literal(default, cpp) if cpp == usual and default is not _EMPTY else "{}"
        text = " ".join([f"{cpp} {name} = {start};", *(f"{cpp} {other};" for other in others)])
        return _Member(cpp, name, f"union {{ {text} }};" if others else text)

    def _struct(self, kind: Any) -> None:
        """Tiling data, which comes from GM and so has its true widths."""
        fields = {spelling.field_names("", name)[0]: f for name, f in kind.struct_fields.items()}
        members = "".join(f" {spelling.spelt(f.dtype)} {name} = 0;" for name, f in fields.items())
        puts = "".join(f" put(m, mcore::Number(v.{name}));" for name in fields)
        self.inside += [
            f"struct {_name(kind)} {{{members} }};",
            f"template <class = void> void put(mcore::Message& m, const {_name(kind)}& v) {{"
            f' m.record("mcore.cpp.bridge.messages:filled", {len(fields) + 1});'
            f" put(m, mcore::Name{{{_path(kind)}}});{puts} }}",
        ]

    def _type(self, choice: _Choice, container: str, length: object) -> str:
        kind = choice.kind
        if kind is int:
            return "uint64_t" if choice.width == "uint64_t" else "int64_t"
        if _is(kind, IntEnum) or _is(kind, Record):
            return self._declare(kind)
        if _is(kind, Tiling):
            return _name(kind)
        if get_origin(kind) is not None:
            item = self._type(_choices(get_args(kind)[0])[0], container, length)
            return f"mcore::{container}<{item}, {length or 0}>"
        if kind not in _PLAIN:
            raise _PythonOnly
        return _PLAIN[kind]

    def _literal(self, value: Any, cpp: str = "") -> str:
        if isinstance(value, IntEnum):
            return f"{self._declare(type(value))}::{value.name}"
        if isinstance(value, Record):
            name = self._declare(type(value))
            fields = (getattr(value, field) for field in value.__dataclass_fields__)
            return f"{name}{{{', '.join(map(self._literal, fields))}}}"
        if isinstance(value, list | tuple):
            return f"{{{', '.join(map(self._literal, value))}}}"
        if value is None:
            return f"{cpp}{{}}"
        return f"{value}u" if value >= 1 << 63 else repr(value).lower()

    def _function(self, callee: str, form: Any, returns: Any) -> None:
        """Declare one form, once for each combination of its parameters' alternatives."""
        parameters = list(inspect.signature(form).parameters.values())
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
            raise _PythonOnly
        as_tiles = any(map(_is_tile, parameters))
        for picked in product(*[enumerate(_choices(p.annotation)) for p in parameters]):
            stub = Stub(callee)
            # Only the first alternative may be left out, or the call would be ambiguous.
            required = max((at for at, (rank, _) in enumerate(picked) if rank), default=-1)
            for at, (parameter, (_, choice)) in enumerate(zip(parameters, picked)):
                if parameter.kind is parameter.KEYWORD_ONLY:
                    stub.sent.append(f'mcore::Keyword{{"{parameter.name}"}}')
                default = parameter.default if at > required else _EMPTY
                if as_tiles and choice.kind is LocalTensor and default is _EMPTY:
                    choice = choice._replace(kind=_Tile)
                self._add(stub, parameter.name, choice, default)
            if get_origin(returns) is tuple:
                stub.store_each([_result(item, stub) for item in get_args(returns)])
            elif callee in spelling.FIXED_IN_A_BLOCK:
                stub.remember(_result(returns, stub))
            else:
                stub.give(_result(returns, stub), callee in spelling.RESULT_IN_LAST)
            for name in spelling.function_names(callee):
                # As in Python, the first form that takes a call is the one used.
                calls = {(name, *call) for call in stub.calls()}
                if self._declared.isdisjoint(calls):
                    self._declared |= calls
                    self.inside += stub.declarations(name)
                    if stub.starts_local():
                        self.on_tensors[name] = None

    def _add(self, stub: Stub, name: str, choice: _Choice, default: Any) -> None:
        kind, variable = choice.kind, f"{name}_"
        if kind is DataType:
            stub.types.append(f"class {variable}" + _TYPE_DEFAULTS.get(default, " = float"))
            stub.sent.append(f"mcore::type<{variable}>")
        elif kind is GlobalAddress:
            stub.deduced.append(f"class {variable}T")
            stub.take(f"{variable}T*", variable)
            stub.sent.append(f"mcore::pointer({variable})")
        elif "template" in choice.notes:
            cpp = self._type(choice, "Array", 0)
            start = "" if default is _EMPTY else self._literal(default, cpp)
            # A record is taken by value, since g++ 12 crashes on a reference to a local one.
            place = stub.types if name in spelling.BEFORE_TYPES else stub.values
            place.append(f"{cpp} {variable}" + (f" = {start}" if start else ""))
            stub.sent.append(variable)
        else:
            cpp = self._type(choice, "List", spelling.LENGTHS.get(name))
            if _is(kind, Record) and _template(kind):
                cpp += f"<{', '.join(stub.deduce(each, variable) for each in _template(kind))}>"
            if default is None:
                stub.take(f"const {cpp}&", f"{variable} = mcore::omitted<{cpp}>()")
                stub.sent.append(f"mcore::Optional<{cpp}>{{{variable}}}")
            else:
                start = "" if default is _EMPTY else f" = {self._literal(default)}"
                stub.take(f"const {cpp}&", variable + start)
                stub.sent.append(variable)


def _constructors(record: type, members: dict[str, _Member]) -> list[str]:
    """A record's constructors, one for each number of arguments. Rows of `spelling` prevail."""
    name, rows = _name(record), spelling.CONSTRUCTORS.get(record.__name__, [])
    lines = [f"{name}() = default;"]
    for fields in {len(row): row for row in [list(members), *map(str.split, rows)]}.values():
        given = [members[field] for field in fields]
        parameters = ", ".join(f"{member.type} {member.name}" for member in given)
        copies = ", ".join(f"{member.name}({member.name})" for member in given)
        lines.append(f"constexpr {name}({parameters}) : {copies} {{}}")
    return lines


def _deduction_guide(record: Any, members: dict[str, _Member]) -> list[str]:
    """A tensor, or a field of the element type, gives a record its template argument."""
    typed = {
        name: "LocalTensor<T>" for name, each in members.items() if each.type == "mcore::Local"
    }
    typed |= {
        f.name: "T" for f in dataclasses.fields(record) if "element" in _choices(f.type)[0].notes
    }
    parameters = ", ".join(typed.get(name, each.type) for name, each in members.items())
    guide = f"template <class T> {_name(record)}({parameters}) -> {_name(record)}<T>;"
    return [guide] if typed else []


def _result(annotation: Any, stub: Stub) -> str:
    if not (choices := _choices(annotation)):
        return "void"
    kind = choices[0].kind
    if kind in (Any, float) and stub.types:
        return stub.types[0].split()[1]
    results = {int: choices[0].width, bool: "bool", float: "float", GlobalAddress: "uint8_t*"}
    if kind not in results:
        raise _PythonOnly
    return results[kind]


def _applied(kind: type, template: list[str]) -> str:
    arguments = ", ".join(parameter.split()[1] for parameter in template)
    return f"{_name(kind)}<{arguments}>" if template else _name(kind)


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return _EMPTY if field.default is dataclasses.MISSING else field.default


def declarations(wanted: Container[str]) -> str:
    """The declarations named in `wanted`, and the types they need. g++ is slow to read them all."""
    made = _Header(registers.with_needs(wanted))
    if "mcore_bare" in wanted:
        made.export_builtins()
        return "\n".join([*made.outside, *intrinsics.declarations(wanted)])
    made.export(asc)
    made.export_routines()
    made.inside += [line for name in made.on_tensors for line in pointer_targets(name)]
    c_functions, called = c_api.declarations(wanted)
    outside = *made.outside, *intrinsics.declarations(wanted, called), *c_functions
    return "\n".join([*outside, "namespace AscendC {", *made.inside, "}"]) + registers.declarations(
        wanted
    )
