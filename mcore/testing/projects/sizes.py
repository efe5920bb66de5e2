"""Other sizes for a case. A change is to every size of one value, so equal ones stay equal."""

from collections.abc import Callable, Collection, Mapping, Sequence
from random import Random

Elements = Callable[[Mapping[int, int]], int]
Cost = Callable[[Mapping[int, int]], int | None]
"""The elements that a case has with some sizes replaced, or None if it cannot have those."""

_ALIGNMENT = 64
"""Shrinking keeps a size's remainder by this, and keeps sizes above it for as long as it can."""
_BESIDE = 3, 8, 8, 70, 300
"""Bounds on the sizes beside the long one."""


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


def varied(choose: Random, sizes: Sequence[int], cost: Elements, limit: int) -> dict[int, int]:
    """New values for the sizes, of which one may be as large as `limit` allows."""
    now = dict.fromkeys(sizes, 1)
    long, beside = choose.choice([*sizes, *sizes[-1:], 0]), choose.choice(_BESIDE)
    for size in sorted(sizes, key=lambda size: size == long):
        most = limit if size == long else beside
        while most > 1 and cost(now | {size: most}) > limit:
            most //= 2
        # Each power of two is about as likely as another, and the larger ones a little more so.
        power = 1 << max(choose.choices(range(most.bit_length()), k=1 + (size == long)))
        n = choose.randint(power, 2 * power)
        forms = n, n, n, power + choose.randint(-1, 1), -(-n // _ALIGNMENT) * _ALIGNMENT, size
        now[size] = max(1, min(most, choose.choice(forms)))
    return now
