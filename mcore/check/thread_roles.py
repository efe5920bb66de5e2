"""The protocols by which SIMT threads order their accesses without a barrier.

A thread writes its data, fences, and then signals by an atomic or a store. Another sees the signal
by an atomic or a volatile load, and then takes the data. Accesses that have these roles are taken
to be ordered. Which signal a thread has seen is not followed.
"""

from enum import IntEnum
from functools import cache

import numpy as np

from mcore.check.accesses import Accesses
from mcore.region import Array, Integers


class ThreadRole(IntEnum):
    """The bits of `Step.thread_role`."""

    THREAD = 1
    """Every access by a thread has it."""
    STORE = 2
    ATOMIC = 4
    VOLATILE_LOAD = 8
    FENCED = 16
    """A fence of its thread came before it."""
    ACQUIRED = 32
    """It came after an atomic or a volatile load, by its thread or by one that it has met since."""
    RELEASED = 64
    """A fence came after it."""
    GUARD = 128
    """A load that looks whether an atomic is needed, as before a maximum or a compare-and-swap."""


@cache
def excused() -> Array:
    """By the roles of two accesses to the same bytes, whether they need no other order."""
    first = np.arange(2 * max(ThreadRole))[:, None]
    second, signal = first.T, ThreadRole.STORE | ThreadRole.FENCED
    hands_over = (first & ThreadRole.RELEASED != 0) & (second & ThreadRole.ACQUIRED != 0)
    signals = (first & ThreadRole.ATOMIC != 0) | (first & signal == signal)
    looks = second & (ThreadRole.ATOMIC | ThreadRole.VOLATILE_LOAD) != 0
    guards = (first & ThreadRole.ATOMIC != 0) & (second & ThreadRole.GUARD != 0)
    one_way = hands_over | signals & looks | guards
    return np.asarray(one_way | one_way.T)


def are_excused(accesses: Accesses, first: Integers, second: Integers) -> Array:
    """For pairs of rows. A load is a guard on all cores, though only some reach the atomic."""
    guards = {step.stack for step in accesses.steps if step.thread_role & ThreadRole.GUARD}
    role = accesses.each(
        lambda step: (
            step.thread_role | ThreadRole.GUARD * (step.stack in guards and not step.writes)
        )
    )
    return np.asarray(excused()[role[first], role[second]])
