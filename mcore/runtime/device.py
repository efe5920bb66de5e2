"""An emulated chip: its settings, its GM arrays and its launches."""

import operator
import os
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from mcore.chip import GIB, Chip
from mcore.core.core import Options, running
from mcore.core.unwritten import Unwritten
from mcore.findings import CHECK_MODES, Finding, KernelError, KernelWarning, merge
from mcore.grid import MAX_BLOCKS, CoreId, Grid, KernelType
from mcore.numerics.formats import DataType
from mcore.region import Array
from mcore.runtime import device_scopes
from mcore.runtime.coverage import Coverage
from mcore.runtime.fabric.endless import MAX_STEPS, SPIN_SHARE
from mcore.runtime.gm import host_poison
from mcore.runtime.gm.arena import arena
from mcore.runtime.gm.arguments import SMALL_BYTES, Arguments, as_numpy
from mcore.runtime.gm.known import KnownInputs
from mcore.runtime.gm.unwritten import poisoned
from mcore.runtime.kernel import BoundKernel, Kernel
from mcore.runtime.launch import Launch, Summaries
from mcore.runtime.replay.series import Attempt, Replays
from mcore.runtime.report import Report
from mcore.runtime.reruns.inquiry import Inquiry
from mcore.runtime.reruns.post_mortem import PostMortem
from mcore.runtime.workers import messages
from mcore.runtime.workers.pool import Pool

if TYPE_CHECKING:
    from mcore.timing.parameters import Timing


class Device:
    """An emulated chip, with one warm process for each core that its launches have used.

    `check` says what becomes of findings: "error" raises `KernelError` for errors and warns of the
    rest, "warn" warns of all, whatever their severity, and "off" does no analysis. A deadlock, a
    kernel's exception and a dead core always raise. `timeout` limits each launch, in seconds.
    `max_steps` is how many instructions its running blocks may issue before it counts as endless.

    Cores run freely unless `schedule` is a seed. Then they run one at a time in an order that the
    seed fixes, so that a launch repeats bit for bit. The attribute may change between launches.

    `pdb` opens the debugger at a launch's first error, and `trap_nan` makes an error of the first
    instruction that turns finite values into NaN or infinity. `debug_core`, such as 3 or "AIC 0",
    is the core that stops at `breakpoint()`; by default it is the first to get there.

    With `profile`, each report estimates the chip's time; a `Timing` in place of True changes the
    chip's figures. `arithmetic=False` only follows the instructions, so that large kernels are
    timed quickly. Large arrays are then not copied to GM, none is changed, and a kernel whose
    control flow or addresses depend on data is refused.

    `portable` adds warnings for code that pyasc would refuse or run differently.
    `deterministic` also reports results that depend on the order of atomics. `auto_sync=False`
    turns the compiler's automatic ordering off for every kernel.

    A launch that repeats an earlier one on new data is replayed from a tape, with the same results
    and checks. `replay=False` always runs the kernel's code.

    With `coverage`, that attribute gathers the lines and tiling keys that its launches reach.

    Inside a `with` block the device is the current one; its processes end with the block.
    """

    def __init__(
        self,
        chip: str | Chip = "Ascend910B1",
        check: str = "error",
        timeout: float | None = None,
        *,
        schedule: int | None = None,
        pdb: bool = False,
        trap_nan: bool = False,
        debug_core: int | str | None = None,
        profile: "bool | Timing" = False,
        arithmetic: bool = True,
        portable: bool = False,
        deterministic: bool = False,
        auto_sync: bool = True,
        max_steps: int = MAX_STEPS,
        replay: bool = True,
        coverage: bool = False,
    ) -> None:
        if check not in CHECK_MODES:
            raise ValueError(f"check is one of {', '.join(CHECK_MODES)}, not {check!r}")
        if trap_nan and not arithmetic:
            raise ValueError("trap_nan looks at values, and arithmetic=False computes none")
        if operator.index(max_steps) < 1:
            raise ValueError(f"max_steps is a positive number, not {max_steps!r}")
        self.chip, self.max_steps = Chip.of(chip), max_steps
        self.check = check
        self.portable, self.deterministic, self.auto_sync = portable, deterministic, auto_sync
        self.timeout = _seconds(timeout)
        self.schedule, self.pdb, self.trap_nan = schedule, pdb, trap_nan
        self.debug_core = None if debug_core is None else CoreId.of(debug_core)
        self.arithmetic, self.replay = arithmetic, replay
        self.progress: Callable[[int, int], None] | None = None
        """Called now and then in a long launch, with the cores that are done and their total."""
        self.before_launch: Callable[[Launch], None] | None = None
        """May run each launch in its own way first, and must leave GM as it was."""
        self.coverage = Coverage() if coverage else None
        self._host = os.getpid()
        self._arena = arena()
        self._pool = Pool(self.chip, self._arena.bytes)
        self._replays = Replays(self.chip, self._pool)
        self._profiler, self._summaries = None, Summaries()
        if profile:
            from mcore.timing.profiler import Profiler

            self._profiler = Profiler(self.chip, profile)
            self._summaries = Summaries(Profiler.analyse)
        self._known = KnownInputs()
        self._lock = threading.Lock()
        self._recordings: list[tuple[list[Report], list[KernelError] | None]] = []
        weakref.finalize(self, self._pool.close)

    def __repr__(self) -> str:
        return f"Device({self.chip.name!r}, check={self.check!r})"

    def __enter__(self) -> Self:
        device_scopes.enter(self)
        return self

    def __exit__(self, *_: object) -> None:
        device_scopes.leave(self)
        if not any(scope.open and scope.device is self for scope in device_scopes.scopes()):
            self.close()

    @contextmanager
    def current(self) -> Iterator[Self]:
        """Be the current device inside the block, and keep the processes afterwards."""
        with device_scopes.inside(self):
            yield self

    @contextmanager
    def recording(self, errors: list[KernelError] | None = None) -> Iterator[list[Report]]:
        """Collect the report of each launch that succeeds inside the block.

        `errors` gets what the others raise, whoever catches it.
        """
        reports: list[Report] = []
        self._recordings = [*self._recordings, (reports, errors)]
        try:
            yield reports
        finally:
            self._recordings = [each for each in self._recordings if each[0] is not reports]

    @property
    def pids(self) -> list[int]:
        """The processes that the device has now."""
        return self._pool.pids

    def close(self) -> None:
        """End the device's processes. Its arrays stay valid, and a later launch starts new ones."""
        with self._lock:
            self._pool.close()

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike | DataType) -> Array:
        """A numpy array in GM, which launches use in place.

        It holds poison until the host or a kernel writes it, and a kernel that uses that is told.
        """
        array, memory = self._allocate(shape, dtype)
        if self.arithmetic:
            poisoned(self._arena).fill(memory)
        return array

    def workspace(self, size: int) -> Array:
        """`size` bytes of unwritten GM for kernels alone. Pages that none touches cost nothing.

        The array and its slices are arguments like any other. The host cannot write to it, and
        what the host reads in it means nothing.
        """
        # The debugger and `before_launch` save and restore every byte of each argument.
        if self.pdb or self.before_launch or not self.arithmetic:
            return self.empty(size, np.uint8)
        return poisoned(self._arena).workspace(self._fitting([operator.index(size)], 1))

    def array(self, source: Any) -> Array:
        """A copy of an array or CPU tensor in GM, which launches use in place."""
        values, dtype = as_numpy(source) or (np.asarray(source), None)
        result, memory = self._allocate(
            values.shape, dtype if dtype and dtype.coded else values.dtype
        )
        if self.arithmetic or values.nbytes <= SMALL_BYTES:
            result.view(values.dtype)[...] = values
        if self.arithmetic and host_poison.active():
            poisoned(self._arena).watch(memory)
        return result

    def _allocate(
        self, shape: int | Sequence[int], dtype: DTypeLike | DataType
    ) -> tuple[Array, Array]:
        """A new array in GM, and its bytes as the arena gave them."""
        if str(dtype).startswith(("bfloat16", "float8")):
            import ml_dtypes

            dtype = getattr(ml_dtypes, str(dtype))
        element = dtype.storage if isinstance(dtype, DataType) else np.dtype(dtype)
        as_numpy(np.zeros(0, element))
        sizes = [operator.index(n) for n in (shape if np.iterable(shape) else [shape])]
        memory = self._arena.array(self._fitting(sizes, element.itemsize), self.arithmetic)
        return memory.view(element).reshape(sizes), memory

    def _fitting(self, sizes: list[int], itemsize: int) -> int:
        """The bytes of an array, if the chip can hold it."""
        if min(sizes, default=0) < 0:
            raise ValueError(f"a shape has no negative sizes, but got {tuple(sizes)}")
        size = prod(sizes) * itemsize
        if size > self.chip.gm_bytes:
            raise MemoryError(
                f"{size / GIB:,.1f} GiB do not fit the {self.chip.gm_bytes / GIB:g} GiB of GM "
                f"that {self.chip.name} has"
            )
        return size

    def launch(
        self,
        kernel: Kernel,
        blocks: int,
        /,
        *args: Any,
        timeout: float | None = None,
        **kwargs: Any,
    ) -> Report:
        """Run `kernel` on `blocks` blocks, and wait for it. Arrays change in place."""
        started = time.perf_counter()
        if running.active or os.getpid() != self._host:
            raise RuntimeError("a device launches only from the process that made it")
        if not hasattr(kernel, "bind"):
            raise TypeError(f"{kernel!r} is not a kernel; decorate the function with @asc.jit")
        call = kernel.bind(args, kwargs)
        request = self._request(call, Grid.of(call.kernel_type, operator.index(blocks)))
        limit = _seconds(timeout) or self.timeout
        arguments = Arguments(self._arena, call.arguments, self.arithmetic)
        search_copies = self.check != "off" and host_poison.active()
        with self._lock, host_poison.plain_allocations(), ExitStack() as launching:
            try:
                arguments.place()
                if call.placed:
                    call.placed(arguments)
                if not self.arithmetic:
                    known = launching.enter_context(self._known.of(arguments))
                    request = request._replace(known=known)
                unwritten = arguments.unwritten(search_copies)
                attempt = self._attempt(call, arguments, request, unwritten)
                if not (report := attempt and attempt.replay(limit)):
                    if call.with_matmul and self._rehearse(call, arguments, request, limit):
                        grid = Grid.of(call.with_matmul, request.grid.blocks)
                        request = self._request(call, grid)._replace(known=request.known)
                    request = request._replace(unwritten=unwritten)
                    report = self._run(call, arguments, request, limit, attempt)
            except KernelError as error:
                for _, errors in self._recordings:
                    if errors is not None:
                        errors.append(error)
                raise
            finally:
                arguments.release()
        report.seconds = time.perf_counter() - started
        for reports, _ in self._recordings:
            report.arrays = arguments.arrays
            reports.append(report)
        return report

    def _request(self, call: BoundKernel, grid: Grid) -> messages.Request:
        options = Options(
            self.check != "off",
            call.auto_sync and self.auto_sync,
            call.in_order,
            grid.mixed,
            scheduled=self.pdb or self.schedule is not None,
            arithmetic=self.arithmetic,
            cube_only=call.cube_only,
            portable=self.portable,
            trap_nan=self.trap_nan,
        )
        schedule = operator.index(self.schedule or 0) if options.scheduled else None
        debug_core = self.debug_core and self.debug_core.within(grid)
        limits: dict[str, Any] = {
            "max_steps": self.max_steps,
            "patience": self.max_steps // SPIN_SHARE,
            "coverage": self.coverage is not None,
        }
        return messages.Request(grid, self._workers(grid), options, schedule, debug_core, **limits)

    def _attempt(
        self,
        call: BoundKernel,
        arguments: Arguments,
        request: messages.Request,
        unwritten: tuple[Unwritten, ...],
    ) -> Attempt | None:
        """The launch as a candidate for replay, unless the kernel or the settings rule that out."""
        debugging = request.options.scheduled or self.trap_nan or not self.arithmetic
        if debugging or self.before_launch or not (self.replay and call.signature):
            return None
        return Attempt(self._replays, call, arguments, (request, self.deterministic), unwritten)

    def _rehearse(
        self,
        call: BoundKernel,
        arguments: Arguments,
        request: messages.Request,
        limit: float | None,
    ) -> bool:
        """Whether the kernel registers a Matmul."""
        grid = Grid.of(KernelType.MIX_AIC_1_2, request.grid.blocks)
        options = request.options._replace(mixed=True, scheduled=False)
        request = request._replace(grid=grid, workers=1, options=options, schedule=None)
        launch = Launch(self._pool, call.kernel, arguments, request, self._summaries, limit, None)
        try:
            return launch.registers_matmul()
        finally:
            if not launch.fresh:
                self._pool.close()

    def _run(
        self,
        call: BoundKernel,
        arguments: Arguments,
        request: messages.Request,
        limit: float | None,
        attempt: Attempt | None,
    ) -> Report:
        pool, progress, grid = self._pool, self.progress, request.grid
        tick = (lambda: progress(pool.fabric.blocks_done, grid.actors)) if progress else None
        launch = Launch(pool, call.kernel, arguments, request, self._summaries, limit, tick)
        if self.before_launch:
            self.before_launch(launch)
        inquiry = Inquiry(launch)
        post_mortem = PostMortem(launch, inquiry) if self.pdb else None
        try:
            findings = inquiry.findings()
            accesses, typical = inquiry.results.accesses, inquiry.typical.accesses
            if self.deterministic and self.check != "off":
                from mcore.check import atomic_order

                findings = merge([*findings, *atomic_order.check(typical, arguments.ranges)])
            clean = not findings and launch.latest is launch.request
            findings = self.judge(findings, call.explain)
        except KernelError as error:
            error.findings[:] = map(call.explain, error.findings)
            if post_mortem:
                post_mortem(error)
            raise
        finally:
            if self.coverage is not None:
                self.coverage.lines |= call.lines()
                self.coverage.reached |= launch.reached
            if not launch.fresh:
                pool.close()
        profiler, ranges, checked = self._profiler, arguments.ranges, self.check != "off"
        profile = profiler.profile(typical, ranges, request.workers, checked) if profiler else None
        arguments.copy_out(arguments.stored(accesses))
        report = Report(
            self.chip, grid.blocks, launch.pids, findings, 0.0, accesses, ranges, profile
        )
        if attempt:
            attempt.ran(launch, report, clean)
        return report

    def _workers(self, grid: Grid) -> int:
        """How many cores run at once. Blocks beyond that run in later rounds."""
        chip = self.chip
        if not 1 <= grid.blocks <= MAX_BLOCKS:
            raise ValueError(f"a launch has 1 to {MAX_BLOCKS} blocks, not {grid.blocks}")
        if not grid.mixed:
            return min(grid.blocks, chip.cube_cores if grid.cubes else chip.vector_cores)
        groups = min(chip.cube_cores, chip.vector_cores // grid.vectors_per_block)
        if grid.blocks > groups:
            raise ValueError(
                f"a mixed kernel has at most {groups} blocks on {chip.name}, not {grid.blocks}"
            )
        return grid.actors

    def judge(
        self,
        findings: list[Finding],
        explain: Callable[[Finding], Finding] = lambda finding: finding,
    ) -> list[Finding]:
        """Raise or warn, as the check mode says."""
        findings = [f for f in findings if f.fatal or (self.check != "off" and not f.accepted)]
        if any(f.severity == "error" and (f.fatal or self.check == "error") for f in findings):
            raise KernelError(findings)
        for finding in (findings := list(map(explain, findings))):
            site = finding.sites[0] if finding.sites else None
            file, line = (site.file, site.line) if site else ("<kernel>", 0)
            warnings.warn_explicit(KernelWarning(finding), KernelWarning, file, line)
        return findings


def _seconds(timeout: float | None) -> float | None:
    if timeout is not None and not timeout > 0:
        raise ValueError(f"a timeout is a positive number of seconds, not {timeout!r}")
    return timeout
