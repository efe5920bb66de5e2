"""Variables of which every block has its own, like those that C++ declares `__BLOCK_LOCAL__`."""

from collections.abc import Callable
from typing import Generic, TypeVar

from mcore.core.core import running

T = TypeVar("T")


class BlockLocal(Generic[T]):
    """What a library keeps while a block runs, such as its `TPipe`. It starts as `initial()`."""

    def __init__(self, initial: Callable[[], T]) -> None:
        self._initial = initial

    def get(self) -> T:
        values = running.core.block_locals
        if self not in values:
            values[self] = self._initial()
        value: T = values[self]
        return value

    def set(self, value: T) -> None:
        running.core.block_locals[self] = value
