"""Empty and huge shapes, on which a tiling function runs alone."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from math import gcd, prod
from typing import TYPE_CHECKING, Any

from mcore.chip import Chip
from mcore.cpp.bindings.data_types import TYPES_BY_NAME
from mcore.cpp.project.launch import tiling_error
from mcore.cpp.project.tensor_spec import Refused
from mcore.cpp.project.tiling import Tiling
from mcore.findings import KernelError
from mcore.grid import MAX_BLOCKS
from mcore.testing.projects import columns
from mcore.testing.projects.setups import Setup, Skipped, every

if TYPE_CHECKING:
    from mcore.testing.projects.problem import ProjectProblem
    from mcore.testing.projects.project import Project

_WRAPS = 1 << 30, 1 << 31, 1 << 32
"""The elements at which 32 bits wrap, if they count float32 bytes, float16 bytes or elements."""
_PAST = 1 << 24
"""How many elements a huge case has past a wrap. It is far more than any tile has."""
_BASES, _SIZES = 3, 6
"""How many cases are varied, and how many sizes of each."""
_SMALLEST_STEP = 16
"""A field may grow by less than this by chance."""
_WORKSPACE = "the workspace's size"


def setups(
    project: "Project", bases: Sequence[Setup], chip: Chip, fixed_types: bool
) -> Iterator[Setup]:
    """Cases with one size at a time set to zero, or so large that a count needs over 32 bits."""
    for base in bases[:_BASES]:
        with suppress(ValueError, KernelError):
            others = [] if fixed_types else columns.alternatives(project.definition, base)
            whole = project.problem({"setup": base}).setup
            whole = replace(whole, attributes=base.attributes)
            # The narrowest types reach the most elements within the chip's memory.
            typed = [whole, *(columns.in_column(project.definition, whole, c) for c in others)]
            yield from _around(project, min(typed, key=lambda setup: _bytes(setup, {})), chip)


def _around(project: "Project", base: Setup, chip: Chip) -> Iterator[Setup]:
    free = project.sizes(base)
    for size in free[:_SIZES]:
        yield project.resized(base, {size: 0}, alone=True)
    # Beside powers of two, a size can take the count of elements exactly to a wrap.
    for size, most in product(free[:_SIZES], (1024, 1) if free[1:] else (1,)):
        others = {n: 1 << min(n, most).bit_length() - 1 for n in free if n != size}
        if rest := _elements_for_each(base, size, others):
            for wrap in _WRAPS:
                for past in 0, -(-_PAST // rest):
                    new = others | {size: wrap // gcd(wrap, rest) + past}
                    if _bytes(base, new) <= chip.gm_bytes:
                        yield project.resized(base, new, alone=True)


def _elements_for_each(setup: Setup, size: int, new: dict[int, int]) -> int:
    """The elements for each of `size`, in the largest input that has it. 0 if one has it twice."""
    shapes = [tensor.shape or () for tensor in every(setup.inputs)]
    if any(shape.count(size) > 1 for shape in shapes):
        return 0
    return max(prod(new.get(n, n) for n in shape if n != size) for shape in shapes if size in shape)


def _bytes(setup: Setup, new: dict[int, int]) -> int:
    return sum(
        prod(new.get(n, n) for n in tensor.shape or ()) * TYPES_BY_NAME[str(tensor.dtype)].bits // 8
        for tensor in (*every(setup.inputs), *every(setup.outputs))
    )


def check(problem: "ProjectProblem", tiling: Tiling, cores: int) -> None:
    """Raise `KernelError` for what can be seen to be wrong with a tiling without a launch."""
    project, setup = problem.project, problem.setup
    if problem.is_empty:
        return
    project.op.check(tiling)
    if not 1 <= tiling.blocks <= MAX_BLOCKS:
        fix = "call SetBlockDim with at least 1, and at most the count of cores"
        raise tiling_error(
            tiling, "blocks", f"the tiling asks for {tiling.blocks:,} blocks", fix=fix
        )
    if tiling.workspace_bytes >= 1 << 63:
        message = f"the tiling asks for a workspace of {tiling.workspace_bytes - 2**64:,} bytes"
        raise tiling_error(tiling, "workspace", message, fix="compute its size in 64 bits")

    def at(size: int, new: int) -> dict[str, Any]:
        case = {"setup": project.resized(setup, {size: new}, alone=True), "tiling_only": True}
        other = project.problem(case, problem.seed).tile(tiling.chip, cores)
        project.op.check(other)
        return numbers(other) | {_WORKSPACE: other.workspace_bytes}

    for size in project.sizes(setup)[:_SIZES]:
        rest = _elements_for_each(setup, size, {})
        periods = [wrap // gcd(wrap, rest) for wrap in _WRAPS if rest]
        period = max((each for each in periods if each < size), default=0)
        if period and 0 < 4 * (small := size % period) < period:
            with suppress(Refused, Skipped):
                grown = [at(size, n * small) for n in (1, 2, 4)]
                _check_wrap(tiling, size, small, grown, at(size, size), at(size, size + small))


def _check_wrap(
    tiling: Tiling, size: int, small: int, grown: list[dict[str, Any]], *huge: dict[str, Any]
) -> None:
    """A count that grows in step with a size, and then starts again, has lost its upper bits."""
    for name, first in grown[0].items():
        second, fourth, *later = (each.get(name, 0) for each in (*grown[1:], *huge))
        step = second - first
        in_step = step >= _SMALLEST_STEP and abs(fourth - second - 2 * step) <= step / 8
        if in_step and later == [first, second]:
            raise tiling_error(
                tiling,
                "workspace" if name == _WORKSPACE else "data",
                f"{name} overflows 32 bits",
                f"it is {first:,} for a size of {small:,}, {second:,} for {2 * small:,}, "
                f"and {first:,} again for {size:,}",
                "count in 64 bits, from the shape to the kernel, or refuse such sizes",
            )


def numbers(tiling: Tiling) -> dict[str, Any]:
    """The tiling's fields that are single numbers, under names such as "split.rows"."""

    def leaves(fields: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in fields.items():
            if isinstance(value, dict):
                yield from leaves(value, f"{prefix}{name}.")
            elif not isinstance(value, list):
                yield prefix + name, float(f"{value:.7g}") if isinstance(value, float) else value

    return dict(leaves(tiling.fields, ""))
