"""Turning entries into calls, with all that does not depend on the arguments' addresses bound."""

from collections.abc import Callable, Sequence
from functools import partial

from mcore.core.instruction import bind
from mcore.core.memory import Memories
from mcore.core.tape.entries import GROUP_BITS, Entry, Form, Nature
from mcore.numerics.strided_copy import load_at, store_at, windows

Action = Callable[..., object]


def calls_of(entries: Sequence[Entry], memories: Memories, shifts: list[int]) -> list[Action]:
    """Each call reads `shifts`, which has for each group what turns a place into an address."""
    made: dict[Form, Action] = {}
    calls = []
    for form, places in entries:
        call = made.get(form) or made.setdefault(form, _call(form, memories, shifts))
        calls.append(partial(call, *places) if places else call)
    return calls


def _call(form: Form, memories: Memories, shifts: list[int]) -> Action:
    """A function of the form's places."""
    op, regions, gm = form.op, form.regions, memories.gm
    slots = [slot for slot, region in enumerate(regions) if region.memory == "GM"]
    if form.nature < Nature.PINNED:
        return (lambda at: op(at + shifts[at >> GROUP_BITS])) if slots else op
    views = [r.view(memories.buffers.bytes[r.memory]) for r in regions if r.memory != "GM"]
    if not slots:
        return bind(op, *views, *form.scalar)
    if slots in ([0], [len(views)]) and not form.scalar:
        move = (load_at if slots[0] else store_at)(op, views, regions[slots[0]], gm)
        return lambda at: move(at + shifts[at >> GROUP_BITS])
    tables = [(slot, windows(regions[slot], gm)) for slot in slots]
    operands = [*views, *form.scalar]
    for slot, table in tables:
        operands.insert(slot, table)

    def call(*places: int) -> None:
        for (slot, table), at in zip(tables, places):
            operands[slot] = table[at + shifts[at >> GROUP_BITS]]
        op(*operands)

    return call
