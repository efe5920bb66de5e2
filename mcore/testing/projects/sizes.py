"""Other sizes for a case. A change is to every size of one value, so equal ones stay equal."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Elements = Callable[[Mapping[int, int]], int]
Cost = Callable[[Mapping[int, int]], int | None]
"""The elements that a case has with some sizes replaced, or None if it cannot have those."""

_ALIGNMENT = 64
"""Shrinking keeps a size's remainder by this, and keeps sizes above it for as long as it can."""
_SMALL = 70
"""More than a chip has cores, and than a repeat has float32 elements."""


def halved(size: int) -> int:
    """About half, and as ragged or as aligned as before."""
    if size >= 4 * _ALIGNMENT:
        return size // 2 // _ALIGNMENT * _ALIGNMENT + size % _ALIGNMENT
    return size // 2 | 1 if size % 2 else size // 4 * 2


def shrunk(
    sizes: Sequence[int], batches: Collection[int], cost: Cost, limit: int
) -> dict[int, int]:
    """The new value of each size that must change for a case to cost at most `limit`.

    Batches go first, since kernels assume the least of them. Then the largest size goes.
    """
    now, least = {size: size for size in sizes}, cost({}) or 0
    stages = [(batches, _ALIGNMENT), (sizes, _ALIGNMENT), (batches, 2), (sizes, 2)]
    for chosen, floor in stages:
        free = [size for size in sizes if size in chosen]
        while least > limit and (free := [size for size in free if halved(now[size]) >= floor]):
            size = max(free, key=now.__getitem__)
            smaller = cost(tried := now | {size: halved(now[size])})
            if smaller is None or smaller >= least:
                free.remove(size)
            else:
                now, least = tried, smaller
    return {old: new for old, new in now.items() if old != new}


def varied(sizes: Sequence[int], cost: Cost, limit: int) -> "SearchStrategy[dict[int, int]]":
    """New values for the sizes, of which one may be as large as `limit` allows."""
    from hypothesis import strategies as st

    @st.composite
    def strategy(draw: Any) -> dict[int, int]:
        long = draw(st.integers(0, len(sizes) - 1))
        now = dict.fromkeys(sizes, 1)
        for size in sorted(sizes, key=lambda size: size == sizes[long]):
            most = limit if size == sizes[long] else max(_SMALL, min(size, 4 * _SMALL))
            while most > 1 and (cost(now | {size: most}) or 0) > limit:
                most //= 2
            # Hypothesis shrinks towards the first form, in which the number stands as it is.
            n, form = draw(st.integers(1, most)), draw(st.integers(0, 6))
            power = 1 << n % most.bit_length()
            forms = n, n % 8 + 1, n % _SMALL + 1, n % power + power, power + n % 3 - 1
            now[size] = max(1, min(most, (*forms, -(-n // _ALIGNMENT) * _ALIGNMENT, size)[form]))
        return now

    return strategy() if sizes else st.just({})
