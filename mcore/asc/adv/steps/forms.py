"""Making an instruction of a routine's body."""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter, Signature, signature
from types import NoneType, UnionType
from typing import Annotated, Any, Union, cast, get_args, get_origin

from mcore.asc.adv.steps.lowering import lower
from mcore.asc.adv.steps.operands import Shaped, Temp, Tile
from mcore.asc.adv.steps.values import Recording
from mcore.asc.adv.tilers.structs import Tiling
from mcore.core.core import running
from mcore.dispatch.operation import Operation, Planned, Planner, operation
from mcore.grid import AIC
from mcore.numerics.formats import uint8
from mcore.operands.fields import Operand
from mcore.operands.tensors import LocalTensor

Body = Callable[..., None]

Varying = Annotated[float | Operand, "varying"]
"""A number that often changes from call to call. It is the call's `Operand`, so has no default."""

_BYTES = Annotated[LocalTensor, lambda tensor: tensor.dtype is uint8]
"""A buffer that only its type tells from a further operand, as in C++. Its form is tried first."""


def routine(body: Body) -> Operation:
    """A routine that is named after its body. See `routine_of`."""
    return routine_of(body.__name__, body)


def routine_of(name: str, *bodies: Body) -> Operation:
    """A routine with a body for each of its kinds of call.

    A body lists its parameters in C++'s order. Its temporary buffer may also be left out, or as in
    pyasc be given just before the optional template parameters.
    """
    planners = list[Planner]()
    for body in bodies:
        for rank, form in enumerate(_forms([*signature(body).parameters.values()], bodies[1:])):
            planners.append(_planner(name, body, form))
            planners[-1].__doc__ = body.__doc__ if rank == (len(bodies) > 1) else None
    call = operation(
        name, *sorted(planners, key=lambda each: _BYTES not in each.__annotations__.values())
    )
    if not any(map(_shaped, bodies)):
        return call

    @wraps(call)
    def with_shapes(*args: Any, **kwargs: Any) -> None:
        Shaped.arguments = (*args, *kwargs.values()) if kwargs else args
        call(*args, **kwargs)

    return cast(Operation, with_shapes)


def _shaped(body: Body) -> list[str]:
    kinds = body.__annotations__.items()
    return [parameter for parameter, kind in kinds if Shaped in (kind, *get_args(kind))]


def _is_template(annotation: Any) -> bool:
    notes = getattr(annotation, "__metadata__", ())
    return "template" in notes or (not notes and any(map(_is_template, get_args(annotation))))


def _public(annotation: Any) -> Any:
    if annotation == Varying:
        return Operand
    if get_origin(annotation) in (Union, UnionType):
        return Union[tuple(map(_public, get_args(annotation)))]  # noqa: UP007
    if annotation is Shaped:
        return Annotated[LocalTensor, "shaped"]
    return LocalTensor if annotation in (Tile, Temp) else annotation


def _forms(written: list[Parameter], has_other_bodies: object) -> list[list[Parameter]]:
    listed = [each.replace(annotation=_public(each.annotation)) for each in written]
    at = next((at for at, each in enumerate(written) if each.annotation is Temp), None)
    if at is None:
        return [listed]
    temp, others = listed[at], listed[:at] + listed[at + 1 :]
    options = [_is_template(each.annotation) and each.default is not each.empty for each in others]
    end = [*options, True].index(True)
    optional = temp.replace(annotation=LocalTensor | NoneType, default=None)
    trailing = [*others[:end], optional, *others[end:]]
    if at == end:
        return [trailing]
    given = [each.replace(default=Parameter.empty) for each in listed[: at + 1]] + listed[at + 1 :]
    if has_other_bodies:
        given[at] = given[at].replace(annotation=_BYTES)
    elif all(_is_template(each.annotation) for each in others[end:]):
        return [trailing, given]
    return [others, given, trailing]


def _planner(name: str, body: Body, form: Sequence[Parameter]) -> Planner:
    temps = [each for each, kind in body.__annotations__.items() if kind is Temp]
    shaped = _shaped(body)

    def operand(parameter: str, value: Any) -> Any:
        if isinstance(value, LocalTensor):
            return (Shaped if parameter in shaped else Tile)(parameter, value)
        return value.untyped() if isinstance(value, Tiling) else value

    def plan(arguments: dict[str, Any], merges: bool) -> Planned:
        Recording.current = recording = Recording(name, merges)
        given = {each: Temp(arguments.get(each)) for each in temps}
        others = {each: value for each, value in arguments.items() if each not in given}
        body(**{each: operand(each, value) for each, value in others.items()}, **given)
        return plan(arguments, False) if (items := lower(recording)) is None else items

    def planner(**arguments: Any) -> Planned:
        # In a mixed kernel the library returns at once on a cube core, whatever it is given.
        core = running.core
        return None if core.kind == AIC and core.options.mixed else plan(arguments, True)

    planner.__annotations__ = {each.name: each.annotation for each in form}
    planner.__defaults__ = tuple(each.default for each in form if each.default is not each.empty)
    vars(planner).update(__signature__=Signature(form))
    return planner
