"""What a row of the table of intrinsics is, and how it becomes an instruction.

A row is a function whose annotations give the intrinsic's parameters in C++, in order:

| Annotation | In C++ |
|---|---|
| `Gm`, `Ub`, `L1`, ... | A pointer. Its type gives the elements, unless the row has `dtypes` |
| `U8`, `U16`, ..., `bool` | An integer, which C++ cuts to that width |
| `int`, an enum | An integer, or a member of any enumeration |
| A record | Each of its fields |
| `Operand` | A number of the type of the pointer before it |
| `Pattern` | A number of any type, as the 32 bits that it fills memory with |
| `Held`, `Upper`, `Blocks` | See there |

A function that returns `Planned` is a planner. Any other is called every time.
"""

import dataclasses
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial
from itertools import count, islice
from typing import Annotated, Any, NamedTuple, TypeVar

from mcore.core.core import running
from mcore.core.instruction import Instruction
from mcore.dispatch.operation import Planned, operation
from mcore.dispatch.resizing import Lengths, resizable
from mcore.findings import Fault
from mcore.isa.vector.addressing import REPEAT, Lanes, first, lanes_in, ones
from mcore.isa.vector.lanewise import by_elements
from mcore.numerics.formats import DataType
from mcore.operands.enums import TPosition
from mcore.operands.fields import Operand, Record
from mcore.operands.tensors import GlobalTensor, LocalTensor, Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

Gm = Annotated[GlobalTensor, TPosition.GM]
Ub = Annotated[LocalTensor, TPosition.VECCALC]
L1 = Annotated[LocalTensor, TPosition.A1]
L0A = Annotated[LocalTensor, TPosition.A2]
L0B = Annotated[LocalTensor, TPosition.B2]
L0C = Annotated[LocalTensor, TPosition.CO1]
Fb = Annotated[LocalTensor, TPosition.C2PIPE2GM]
Bt = Annotated[LocalTensor, TPosition.C2, "uint64_t"]
"""An address in the bias table, which is passed as an integer or a pointer."""
UbAddress = Annotated[LocalTensor, TPosition.VECCALC, "uint64_t"]
"""The same in UB. Its elements are those of the first pointer."""
Anywhere = Tensor
"""A pointer into the buffer that the row's `positions` give."""

Pattern = Annotated[int, "pattern"]
Upper = Annotated[int, "upper"]
"""The high half of the pointer before it, which carries a second address."""


class Held(NamedTuple):
    """What intrinsics have written to the mask registers, which C++ sends with each instruction.

    That spares a counted instruction four of its five calls. Before any call that is not a planned
    intrinsic, C++ has the values written to the core's `Registers`.
    """

    mode: int
    """1 for counter mode, 0 for normal mode, and -1 if `Registers` has it."""
    has_bits: int
    high: int
    low: int

    @property
    def counts(self) -> bool:
        return running.core.registers.counter_mode if self.mode < 0 else bool(self.mode)

    @property
    def bits(self) -> int:
        return self.high << 64 | self.low if self.has_bits else running.core.registers.mask

    def lanes(self, repeats: int, *operands: Tensor) -> Lanes:
        width = lanes_in(*[each.dtype for each in operands])
        if self.counts:
            return first(self.bits & ones(32), width)._replace(may_overlap=True)
        return Lanes(width, repeats, self.bits & ones(width), may_overlap=True)


class Blocks(tuple[int, ...]):
    """A pair of address registers, by the first one. C++ sends its number and all 16 addresses."""


_WORDS = {Held: len(Held._fields), Blocks: 17}


class Parameter(NamedTuple):
    name: str
    kind: Any
    notes: tuple[Any, ...]
    default: Any

    @classmethod
    def of(cls, name: str, annotation: Any, default: Any = None) -> "Parameter":
        notes = getattr(annotation, "__metadata__", ())
        return cls(name, annotation.__origin__ if notes else annotation, notes, default)

    @property
    def is_operand(self) -> bool:
        """Whether it is an argument of the instruction by itself, and not one of its fields."""
        return self.kind is Operand or issubclass(self.kind, Tensor)

    def fields(self) -> list["Parameter"]:
        """Those of a record."""
        return [Parameter.of(each.name, each.type) for each in dataclasses.fields(self.kind)]

    def read(self, words: Iterator[int]) -> Any:
        if self.kind in _WORDS:
            taken = islice(words, _WORDS[self.kind])
            return Blocks(taken) if self.kind is Blocks else Held(_signed(next(taken)), *taken)
        if issubclass(self.kind, Record):
            return self.kind(*[each.read(words) for each in self.fields()])
        word = next(words)
        if issubclass(self.kind, IntEnum) and word not in self.kind._value2member_map_:
            raise Fault("parameter", f"{self.name} cannot be {word}")
        return self.kind(word)


def _signed(word: int) -> int:
    return word - (word >> 63 << 64)


_ANY_COUNT: set[Callable[..., Any]] = set()


def any_count(function: _Function) -> _Function:
    """Mark a row that starts with `Held` and does the same work for every count of elements."""
    _ANY_COUNT.add(function)
    return function


def _by_held_count(planned: Instruction, arguments: dict[str, Any]) -> Lengths | None:
    held = Held(*unpacked(arguments["words"], *[64] * len(Held._fields)))
    # Only a plan of several repeats shows that the strides are dense.
    if held.mode == 1 and held.has_bits and planned.writes[0].nbytes > REPEAT:
        return by_elements(planned, {"count": held.low})
    return None


class Form(NamedTuple):
    """One overload of an intrinsic."""

    name: str
    function: Callable[..., Any]
    dtypes: Sequence[DataType | None]
    """The elements of each pointer, where the name fixes them."""
    positions: Sequence[TPosition]
    """The buffer of each pointer that is `Anywhere`."""
    bound: Mapping[str, Any]
    """The function's keyword arguments, which tell apart the rows that share it."""

    @property
    def is_planned(self) -> bool:
        return self.function.__annotations__["return"] is Planned

    def parameters(self) -> list[Parameter]:
        return [
            Parameter.of(each.name, each.annotation, None if each.default is each.empty else 0)
            for each in inspect.signature(self.function).parameters.values()
            if each.kind is not each.KEYWORD_ONLY
        ]

    def callable(self) -> Callable[..., Any]:
        """What C++ calls: with a planner's tensors and scalar, and then all its integers in one."""
        function, parameters = partial(self.function, **self.bound), self.parameters()
        if not self.is_planned:
            return function

        def planner(words: int, **operands: Any) -> Any:
            unread = (words >> start & ones(64) for start in count(0, 64))
            return function(
                *[operands[p.name] if p.is_operand else p.read(unread) for p in parameters]
            )

        operands = {each.name: each.kind for each in parameters if each.is_operand}
        planner.__annotations__ = operands | {"words": Any}
        if self.function in _ANY_COUNT:
            resizable("words", _by_held_count, 64 * Held._fields.index("low"))(planner)
        return operation(self.name, planner)


FORMS: dict[str, list[Form]] = defaultdict(list)
"""The forms of each intrinsic, by its name."""


class Group(set[str]):
    """The names of the intrinsics that the same chips have."""

    def row(
        self,
        name: str,
        function: Callable[..., Any],
        dtypes: Sequence[DataType | None] = (),
        positions: Sequence[TPosition] = (),
        **bound: Any,
    ) -> None:
        self.add(name)
        FORMS[name].append(Form(name, function, dtypes, positions, bound))

    def intrinsic(self, function: _Function) -> _Function:
        """Add a row that is named after its function."""
        self.row(function.__name__, function)
        return function


EVERYWHERE, ONLY_910B, ONLY_950 = Group(), Group(), Group()
row, intrinsic = ONLY_910B.row, ONLY_910B.intrinsic
"""Most rows are the 910B's."""


def unpacked(word: int, *widths: int) -> list[int]:
    """The fields of a packed word, from bit 0."""
    starts = [sum(widths[:index]) for index in range(len(widths))]
    return [word >> start & ones(width) for start, width in zip(starts, widths)]


def refuse(what: str) -> Fault:
    return Fault("unsupported", f"{what} is not emulated")
