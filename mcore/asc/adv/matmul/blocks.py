"""The loop over the base blocks of a product."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from mcore.findings import Fault
from mcore.operands.scalars import typed


class Blocks:
    """What `iterate` returns. Loop over it, or test it to take a single step."""

    with_is_a_loop = True
    """Asked for by a jit function's `with`, as `frontend/rewriting.py` compiles it."""

    def __init__(self, step: Callable[[], bool]) -> None:
        self._step = step

    def __bool__(self) -> bool:
        return self._step()

    def __iter__(self) -> Iterator[Any]:
        return (typed(count) for count, _ in enumerate(iter(self._step, False)))

    def __enter__(self) -> NoReturn:
        raise Fault(
            "unsupported",
            "with ... iterate() is a loop only as one statement of a jit function that has source",
            help="write: for count in matmul.iterate()",
        )

    def __exit__(self, *_: object) -> None:
        pass
