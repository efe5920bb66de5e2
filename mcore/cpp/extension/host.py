"""The host of a torch script. Its C++ is called from Python, and sends messages at any time."""

import ctypes
import os
import sys
import sysconfig
import threading
import warnings
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from mcore.chip import MIB
from mcore.core.stack import kernel_stack, outwards
from mcore.cpp.aclnn.executors import AclnnHost
from mcore.cpp.aclnn.handles import read
from mcore.cpp.aclnn.interface import Interface
from mcore.cpp.bridge.library import dynamic_words
from mcore.cpp.bridge.messages import Decoder
from mcore.cpp.bridge.windows import address_space
from mcore.cpp.extension import torch_headers
from mcore.cpp.host.acl import copied_unwritten
from mcore.cpp.host.footprints import READ, WRITE, Footprint
from mcore.cpp.host.heap import Block
from mcore.cpp.host.streams import Work
from mcore.cpp.protocol.launches import Launch
from mcore.findings import NOWHERE, Fault, KernelError, KernelWarning, Site, Stack
from mcore.region import Array
from mcore.runtime.device import Device
from mcore.runtime.gm import host_poison

DEFAULT_STREAM = 8
"""torch's default stream is not the null stream. The handles of acl's are multiples of 16."""
_SMALL_BYTES = 1 * MIB
"""The caching allocator has one pool for blocks up to this size, and one for the others."""
_CACHED_BLOCKS, _CACHED_BYTES = 16, 256 * MIB
_RETIRED_BLOCKS = 1024


class _Current(threading.local):
    stream = DEFAULT_STREAM


class TorchHost(AclnnHost):
    """A host that also answers the calls of backend.cpp, op_api.cpp and torch_npu.h."""

    def __init__(
        self,
        device: Device,
        interface: Interface,
        report: Callable[[KernelError], None],
        abort: Callable[[], NoReturn],
    ) -> None:
        """`report` hears of each error before the script, which may catch it. `abort` ends the
        process after one from which the C++ code can neither go on nor unwind.
        """
        super().__init__(device, interface)
        self.current = _Current()
        self.lock = threading.RLock()
        """Held for each message, since autograd calls from threads of its own."""
        self.missed: list[str] = []
        """The aclnn operators that glue has looked for in vain."""
        self.operators: set[str] = set()
        """Those of torch's own that have computed on the NPU."""
        self._to_withhold: int | None = None
        """Inside `withholding`, how many more launches are skipped."""
        self._report_error, self._abort, self._in_glue = report, abort, False
        self._decoder = Decoder(dynamic_words(), self)
        self._cached: deque[Block] = deque()
        self._retired: list[Array] = []
        ours = Path(__file__).parents[3] / "launcher"
        folders = ours, torch_headers.root(), sysconfig.get_paths()["stdlib"]
        self._libraries = ("<", *(os.path.join(folder, "") for folder in folders))

    def answer(self, message: bytes) -> Any:
        decoded = self._decoder.decode(message)
        with self.lock, host_poison.plain_allocations():
            self._in_glue = bool(glue := self._frames(message))
            # A macro's lambdas add frames at its line.
            glue = tuple({frame[:2]: frame for frame in glue}.values())
            self.stack = glue + self._script() or NOWHERE
            try:
                return decoded.function(*decoded.args)
            except Fault as fault:
                error = KernelError(
                    [replace(fault.finding, sites=(Site(self.stack, ""),), fatal=True)]
                )
            except KernelError as raised:
                error = raised
            finally:
                sys.stdout.flush()
            self._report_error(error)
            if decoded.function in (self.fail, self.signalled, self.touch):
                self._abort()
            raise error

    def _script(self) -> Stack:
        frames = outwards(sys._getframe(), None)
        theirs = (f for f in frames if not f[0].f_code.co_filename.startswith(self._libraries))
        return () if (stack := kernel_stack(theirs)) == NOWHERE else stack

    def signalled(self, number: int, address: int) -> None:
        """A crash outside the extensions is none of ours, and takes its usual course."""
        if address in address_space():
            message = "the host touches GM, which only cores can reach"
            raise Fault("host-memory", message, help="copy the tensor first, with .cpu()")
        if self._in_glue:
            super().signalled(number, address)

    def launch(self, launch: Launch) -> bool:
        """Any thread may launch, so its stack says nothing of where the cores' must lie."""
        return not self._withholds() and super().launch(launch._replace(stack=0))

    def _run(self, executor: Any, workspace: int, stack: Stack, stream: Hashable) -> None:
        if not self._withholds():
            super()._run(executor, workspace, stack, stream)

    @contextmanager
    def withholding(self, launches: int) -> Iterator[None]:
        """Skip this many launches, and report nothing of the poison that they leave in GM."""
        self._to_withhold, reported = launches, set(self._reported)
        try:
            with warnings.catch_warnings(action="ignore", category=KernelWarning):
                yield
        finally:
            self._to_withhold, self._reported = None, reported

    def _withholds(self) -> bool:
        if self._to_withhold is None:
            return False
        if not self._to_withhold:  # A loop that waits for a kernel's result would never end.
            raise RuntimeError("there are more launches than were to be withheld")
        self._to_withhold -= 1
        return True

    def miss_function(self, name: int) -> None:
        missed = os.fsdecode(ctypes.string_at(name)).removesuffix("GetWorkspaceSize")
        if missed not in self.missed:
            self.missed.append(missed)
            advice = "mcore has only the operators whose projects are given with --operator"
            print(f"mcore: {self.stack[0]}: there is no {missed}; {advice}", file=sys.stderr)

    def use_operator(self, name: int) -> None:
        self.operators.add(os.fsdecode(ctypes.string_at(name)).removeprefix("aten::"))

    def current_stream(self) -> int:
        return self.current.stream

    def default_stream(self) -> int:
        return DEFAULT_STREAM

    def allocate_tensor(self, size: int, freed: int, count: int) -> int:
        """`freed` lists the memory of the tensors that were destroyed since the last call.

        The caching allocator leaves such memory as it is, until it serves another tensor. Glue
        relies on that: most of it frees its workspace before the launch.
        """
        for address in read(freed, count, np.uint64).tolist():
            self._cached += filter(None, [self._heap.block_at(address)])
        fitting = [
            block
            for block in self._cached
            if 0 < size <= block.size and (size <= _SMALL_BYTES) == (block.size <= _SMALL_BYTES)
        ]
        if fitting:
            self._reuse(min(fitting, key=lambda block: block.size))
        while len(self._cached) > _CACHED_BLOCKS or (
            len(self._cached) > 1 and sum(each.size for each in self._cached) > _CACHED_BYTES
        ):
            self._reuse(self._cached[0])
        # The allocator rounds sizes up, but no kernel can count on that: a tensor may be a view.
        return self._heap.allocate(size, 0, self.stack) if size else 0

    def _reuse(self, block: Block) -> None:
        """Pending work is known by its place in GM, so no new tensor gets that place yet."""
        self._cached = deque(each for each in self._cached if each is not block)
        self._heap.free(block.window.address, self.stack)
        held = sum(each.size for each in self._retired)
        if len(self._retired) > _RETIRED_BLOCKS or held > _CACHED_BYTES:
            self.synchronise_device()
        self._retired = [*self._retired, block.array] if self._streams.busy else []

    def reach(self, address: int, size: int, dense: bool, writes: bool, for_host: bool) -> int:
        """Where this process has a tensor's bytes, which one of torch's operators is to use."""
        if address not in address_space():
            raise Fault("host-memory", "a tensor on the NPU has its data in the host's memory")
        start = self._heap.located(address, size)
        if dense:
            footprint = Footprint()
            footprint.add(WRITE if writes else READ, np.array([start]), size)
            name = "a copy" if for_host else "an operator of torch"
            self._order(Work(name, self.stack), footprint, self.current.stream)
            looking = for_host and not self._used_unwritten
            if looking and (place := self._heap.unwritten(address, size)):
                fix = "store the whole output, or make it with zeros in place of empty"
                self._report(replace(copied_unwritten(place, self.stack), help=fix))
        return start
