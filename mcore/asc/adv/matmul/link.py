"""How a vector core gets its cube core to multiply.

A request leaves on MTE3, and so follows the vector core's earlier stores. The answer leaves on the
pipe that did the last of the work. The cube core serves its vector cores in turn, so that the order
is the same in every run, except while one of them waits for other cores.
"""

import pickle
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BytesIO
from sys import _getframe
from typing import Any, NamedTuple

from mcore.arch import Pipe
from mcore.asc.adv.matmul.engine import Engine, order
from mcore.asc.adv.matmul.operands import tensor_at
from mcore.asc.adv.matmul.requests import L1Copy, Request
from mcore.asc.routines.data_movement import data_copy
from mcore.asc.tpipe.pipe import current_pipe
from mcore.asc.tpipe.workspace import SYSTEM_BYTES
from mcore.chip import BLOCK
from mcore.core.core import Core, running
from mcore.core.instruction import Instruction
from mcore.core.memory import Argument
from mcore.core.partners import take_in
from mcore.core.scalar_unit import accessor
from mcore.dispatch.operation import Planned, instruction
from mcore.findings import Fault, Stack
from mcore.grid import TO_CUBE, TO_VECTOR, USER_FLAGS
from mcore.isa.dma.data_copy import DataCopyParams
from mcore.isa.dma.data_copy_pad import data_copy_pad
from mcore.isa.dma.nd2nz import Nd2NzParams
from mcore.isa.dma.served_copies import cube_server
from mcore.numerics.formats import DataType
from mcore.numerics.fractals import padded
from mcore.numerics.strided_copy import assign
from mcore.operands.enums import HardEvent, TPosition
from mcore.operands.tensors import GlobalAddress, GlobalTensor, LocalTensor, View
from mcore.trace import Kind, Step

_ANSWER, _ASK, _COPIED = USER_FLAGS + 1, USER_FLAGS + 2, USER_FLAGS + 4
"""Flags beyond those of kernels. The last two have one more for the second vector core."""
MAX_UNANSWERED = 8
_MAX_FRAMES = 8
_ALIGNMENT = 512
_MESSAGE_BYTES = 32 << 10


class _Message(NamedTuple):
    requests: Sequence[Request | L1Copy]
    """There are none when the vector core has finished."""
    joint: bool
    """Whether the block's vector cores ask together. The first one's requests are carried out."""
    stack: Stack
    copied: int
    """How many results it has copied out of the workspace since its last message."""
    l1_end: int
    """Where its TSCM buffers begin. They are handed out downwards from the end of L1."""


def _by_place(tensor: LocalTensor) -> tuple[Any, ...]:
    """A tensor in L1 is made again on the cube core."""
    return LocalTensor, (tensor.dtype, TPosition.TSCM, tensor.key.address, int(tensor.get_size()))


_BY_PLACE: dict[type, Any] = dict.fromkeys([LocalTensor, View], _by_place)


def _step(core: Core, kind: Kind, pipe: Pipe, flag: int, mode: int) -> Step:
    return Step(kind, pipe, flag=flag, mode=mode).at("Matmul", core.stack())


def _announce(kind: Kind, flag: int, pipe: Pipe = Pipe.S, mode: int = 0) -> None:
    core = running.core
    core.emit(accessor(core, _getframe(1), _step, kind, pipe, flag, mode))


@instruction
def matmul_stage(dst: GlobalTensor, src: LocalTensor) -> Planned:
    """Store all of a tensor. The matrix may fill only a part, so the rest may be uninitialised."""
    target, source = (tensor.region([whole_blocks(src)]) for tensor in (dst, src))
    return Instruction(Pipe.MTE3, [target], [source], assign, lambda *_: None)


class Link:
    """A vector core's end. It has a share of the system workspace, for operands in UB."""

    def __init__(self, workspace: GlobalAddress) -> None:
        core = self._core = running.core
        self._sub = core.index % core.grid.vectors_per_block
        name, _, end = workspace.argument
        messages = core.grid.blocks * _MESSAGE_BYTES
        if end - workspace.address < SYSTEM_BYTES:
            core.report(
                "out-of-bounds",
                f"Matmul takes {SYSTEM_BYTES} bytes of {name}, which has {end - workspace.address}",
                help="give it a workspace of at least 16 MiB"
                if end
                else "mark the kernel's workspace __kfc_workspace__, or call SetSysWorkspace",
                # Its messages come first, and only operands in UB reach beyond them.
                severity="error" if end - workspace.address < messages else "warning",
            )
        share = SYSTEM_BYTES // (core.grid.actors - core.grid.cubes) // _ALIGNMENT * _ALIGNMENT
        self._free = workspace.address + core.index * share
        self._workspace, self._end = workspace.argument, self._free + share
        self._ring_bytes, self._ring_used = share // 2, 0
        """Data on its way to L1 takes one piece after another of an area of this size."""
        self._made_at = core.stack()
        self._areas: dict[object, tuple[int, int]] = {}
        self.sent = self._answered = self._copied = 0
        self._away = False
        self.pending: list[Callable[[], bool]] = []
        """For each Matmul object, whether the cube core has yet to announce a product's end."""
        core.at_end.append(self.close)
        core.before_wait = self._before_wait

    def send(self, requests: Sequence[Request | L1Copy], joint: bool = False) -> int:
        """Returns the number of the message, for `wait`."""
        core = self._core
        self.wait(self.sent - MAX_UNANSWERED)
        _announce(Kind.CROSS_SET, _ASK + self._sub, Pipe.MTE3, TO_CUBE)
        pipe = current_pipe.get()
        l1_end = pipe.free_bytes("L1")[1] if pipe else core.chip.capacity("L1")
        message = _Message(requests, joint, core.stack()[:_MAX_FRAMES], self._copied, l1_end)
        pickler = pickle.Pickler(pickled := BytesIO())
        pickler.dispatch_table = _BY_PLACE
        pickler.dump(message)
        core.fabric.send(pickled.getvalue())
        core.before_wait, self._away = self._before_wait if requests else None, False
        self.sent, self._copied = self.sent + 1, 0
        return self.sent

    def _before_wait(self, wait: Step | None) -> None:
        """Let the cube core serve the other vector core, for which this one may be waiting."""
        if wait and wait.flag < 2 * len(self.pending) and self._core.arch.matmul_gm_messages:
            self._report_collision(wait)
        if not self._away:
            self._away = True
            self._core.fabric.send(b"")

    def _report_collision(self, wait: Step) -> None:
        """On the chip, object i answers the block's vector core s with the flag 2i + s."""
        number, sub = divmod(wait.flag, 2)
        self._core.report(
            "flag",
            f"the kernel waits for cross-core flag {wait.flag}, which its Matmul uses too",
            sites=(wait.site("wait"),),
            detail="the end of a product sets that flag, and could end this wait too early",
            help=f"Matmul takes two ids for each object: use ids from {2 * len(self.pending)} on",
            severity="error" if sub == self._sub and self.pending[number]() else "warning",
        )

    def wait(self, number: int) -> None:
        while self._answered < number:
            _announce(Kind.CROSS_WAIT, _ANSWER)
            self._core.fabric.wait_flag(_ANSWER)
            take_in(self._core)
            self._answered += 1

    def close(self) -> None:
        """Let the cube core go on."""
        if cube_server.get() is self:
            cube_server.set(None)
            core = self._core
            core.foreign_stack, core.frame = core.foreign_stack or self._made_at, None
            self.wait(self.send([]) - 1)

    def area(self, purpose: object, nbytes: int, dtype: DataType) -> GlobalAddress:
        """Workspace for one operand, bounded so that running past the operand is reported."""
        start, size = self._areas.get(purpose, (0, -1))
        if size < nbytes:
            start, size = self._areas[purpose] = self._free, padded(nbytes, _ALIGNMENT)
            self._free += size
        if self._free > self._end:
            raise Fault("capacity", "Matmul's operands in UB outgrow the core's share of workspace")
        name, _, end = self._workspace
        bounds = Argument(f"{name} (a tensor of UB on its way)", start, min(start + nbytes, end))
        return GlobalAddress(bounds, start, dtype)

    def stage(self, purpose: object, tensor: LocalTensor) -> GlobalAddress:
        """Copy an operand from UB to where the cube core can read it."""
        self.wait(self.sent)
        address = self.area(purpose, padded(tensor.key.nbytes, BLOCK), tensor.dtype)
        order(HardEvent.V_MTE3)
        matmul_stage(tensor_at(address), tensor)
        return address

    def load_l1(self, dst: LocalTensor, src: Any, params: Any, store_params: Any) -> None:
        """As `CubeServer` says. The vector core does not wait for the copy."""
        if isinstance(src, LocalTensor):
            src = self._store_for_l1(src, params, store_params)
        self.send([L1Copy(dst, src.get_phy_addr(), params)])

    def _store_for_l1(self, src: LocalTensor, params: Any, store_params: Any) -> GlobalTensor:
        if store_params:
            pitch = store_params.block_len + store_params.dst_stride
            nbytes, store = store_params.block_count * pitch, data_copy_pad
        else:
            if isinstance(params, Nd2NzParams):
                blocks = params.n_value * params.d_value * src.dtype.size // BLOCK
                store_params = DataCopyParams(1, blocks)
            else:
                store_params = replace(params, dst_stride=params.src_stride)
            pitch = (store_params.block_len + store_params.dst_stride) * BLOCK
            nbytes, store = store_params.block_count * pitch, data_copy
        if self._ring_used + nbytes > self._ring_bytes:
            self.wait(self.sent)
            self._ring_used = 0
        ring = self.area("L1", max(self._ring_bytes, nbytes), src.dtype)
        start, name = ring.address + self._ring_used, ring.argument.name
        self._ring_used += padded(nbytes, _ALIGNMENT)
        stored = tensor_at(GlobalAddress(Argument(name, start, start + nbytes), start, src.dtype))
        order(HardEvent.V_MTE3)
        store(stored, src, store_params)
        return stored

    def fetch(self, tensor: LocalTensor, address: GlobalAddress, count: int) -> None:
        """Copy a result to UB. The cube core's later work waits for the copy."""
        data_copy(tensor, tensor_at(address), count)
        _announce(Kind.CROSS_SET, _COPIED + self._sub, Pipe.MTE2, TO_CUBE)
        self._copied += 1


def whole_blocks(tensor: LocalTensor) -> int:
    """The tensor's elements, rounded up to whole blocks."""
    return padded(tensor.key.nbytes, BLOCK) // tensor.dtype.size


def connect(workspace: GlobalAddress) -> Link:
    if not isinstance(link := cube_server.get(), Link):
        cube_server.set(link := Link(workspace))
    return link


def disconnect() -> None:
    if isinstance(link := cube_server.get(), Link):
        link.close()


def serve() -> None:
    """Work for the block's vector cores until they have all finished."""
    core = running.core
    core.catch_up("Matmul")
    first = core.grid.route(core.actor, TO_VECTOR)[1].start
    turns = deque(range(first, first + core.grid.vectors_per_block))
    away: set[int] = set()
    early: dict[int, _Message] = {}
    """Joint messages that wait for the other vector core's."""
    holder = None
    own_stack = core.foreign_stack
    while turns:
        present = [client for client in turns if client not in away]
        client, data = core.fabric.receive([holder] if holder else [*sorted(away), *present[:1]])
        away.discard(client)
        if not data:
            away.add(client)
            continue
        message: _Message = pickle.loads(data)
        turns.remove(client)
        messages = {client: message}
        if message.joint:
            early |= messages
            if len(early) < core.grid.vectors_per_block:
                continue
            messages, early = dict(sorted(early.items())), {}
        _answer(core, {client - first: each for client, each in messages.items()})
        if message.requests:
            turns += messages
        # Sums that wait in L0C keep the other vector core waiting too, as on the chip.
        last = message.requests[-1] if message.requests else None
        if not isinstance(last, L1Copy):
            holder = client if last and last.blocks and not last.output else None
    for message in early.values():
        core.foreign_stack = message.stack
        fix = "when A and B are both shared, both vector cores make the same calls"
        raise Fault("deadlock", "Matmul waits for a vector core that has finished", help=fix)
    core.foreign_stack = own_stack


def _answer(core: Core, messages: dict[int, _Message]) -> None:
    """`messages` has one for each vector core that is asking, by its number in the block."""
    for sub, message in reversed(messages.items()):
        core.foreign_stack = message.stack
        _announce(Kind.CROSS_WAIT, _ASK + sub)
        for _ in range(message.copied):
            _announce(Kind.CROSS_WAIT, _COPIED + sub)
    take_in(core)
    pipe = Pipe.MTE2
    for request in message.requests:
        engine = Engine.get()
        engine.leave_l1(min(each.l1_end for each in messages.values()))
        if isinstance(request, L1Copy):
            engine.load_l1(request)
        else:
            engine.run(request, sub)
            pipe = Pipe.FIX if request.output else Pipe.MTE2
    for sub in messages if message.requests else ():
        _announce(Kind.CROSS_SET, _ANSWER, pipe, TO_VECTOR + sub)
        core.fabric.set_flag(core.actor, _ANSWER, TO_VECTOR + sub)
