"""Choosing a tiling: of those that fit the buffers, the one estimated to be quickest."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from math import gcd, inf, lcm, prod

from kernels.conv3d.modes import CHOICES, Modes, covers
from kernels.conv3d.problem import C0, MAX_K, Axis, Problem
from kernels.conv3d.split import Extents, split
from kernels.conv3d.tiling import BIAS_GRAIN, ELEMENT_BYTES, L0C_BUFFERS, SUM_BYTES, Staging, Tiling
from kernels.fractals import align_up, ceil_div, fractals
from mcore import Chip

_MAX_M_START = 32767
_MAX_L0_BYTES = 255 * 512
"""What one two-dimensional `load_data` can fill."""
_GM_BYTES_PER_CYCLE, _FETCH_CYCLES, _STEP_CYCLES = 32, 100, 110


@lru_cache(maxsize=256)
def plan(problem: Problem, cores: int, chip: Chip, modes: Modes) -> Tiling:
    """The best tiling that has the forced modes. If none fits, the error names the limit."""
    return _Tiler(problem, cores, chip, modes).best()


class _Tiler:
    def __init__(self, problem: Problem, cores: int, chip: Chip, modes: Modes) -> None:
        if modes.pointwise and not problem.pointwise:
            raise ValueError("pointwise needs a 1x1x1 kernel, stride 1, no padding and one group")
        if modes.bypass and not chip.arch.gm_to_l0:
            raise ValueError(f"bypass needs a path from GM to L0B, and {chip.name} has none")
        self.pointwise = problem.pointwise and modes.pointwise is not False and not modes.bypass
        if self.pointwise:
            point = Axis(1, 1, 1, 1, 0, 0)
            line = point._replace(size=prod(problem.output_shape[2:]))
            problem = replace(problem, depth=point, height=point, width=line)
        self.problem, self.chip, self.modes = problem, chip, modes
        self.merged = merged = 1 if modes.group_opt is False else problem.groups_per_merge
        self.k = problem.k_length(merged * problem.cin // problem.groups)
        self.work = Extents(
            problem.batch,
            ceil_div(problem.groups, merged),
            problem.depth.outputs,
            merged * problem.cout // problem.groups,
            problem.height.outputs * problem.width.outputs,
        )
        self.share = split(self.work, cores, problem.slice_k // C0)
        pingpong = modes.l0_pingpong or "both"
        self.l0_buffers = 1 + bool(covers(pingpong, "input")), 1 + bool(covers(pingpong, "weight"))

    def best(self) -> Tiling:
        if self.too_large(C0, C0):
            raise ValueError(self.refusal())
        best = inf, 0
        # The lowest bounds come first, so that most tiles need never be staged.
        for m, n in sorted(self.tiles(), key=lambda tile: (self.least_cycles(*tile), tile)):
            if self.least_cycles(m, n) > best[0]:
                break
            for each in filter(self.fits, self.tilings(m, n)):
                if (cost := self.cycles(each)) < best:
                    best, t = cost, each
        one_step = prod(map(ceil_div, (*t.share, self.k), (1, 1, 1, t.n_l0, t.m_l0, t.k_l0))) == 1
        # A second buffer in L0 only helps a second step.
        return replace(t, l0_buffers=(1, 1)) if one_step and not self.modes.l0_pingpong else t

    def tiles(self) -> set[tuple[int, int]]:
        """Tiles worth comparing: a few widths, each with the most rows that fit, and with half."""
        share, found = self.share, {(C0, C0)}
        widths = sorted({_even(share.n, C0 << doubled) for doubled in range(5)})
        for n in [n for n in widths if not self.too_large(C0, n)][-3:]:
            # Tiles of whole output rows need the fewest input rows, though they waste part of L0.
            for grain in {C0, C0 if self.pointwise else self.problem.width.outputs}:
                heights = range(grain, align_up(share.m, grain) + 1, grain)
                count = bisect_left(heights, True, key=partial(self.too_large, n=n))
                for most in {count * grain, count // 2 * grain} - {0}:
                    found.add((_even(share.m, most, grain), n))
        return found

    def too_large(self, m: int, n: int) -> bool:
        return not any(map(self.fits, self.tilings(m, n)))

    def tilings(self, m: int, n: int) -> Iterator[Tiling]:
        """Every tiling with tiles of m by n that fits L0, whether or not it fits L1."""
        chip, modes = self.chip, self.modes
        l0 = [chip.l0a_bytes, chip.l0b_bytes][:: -1 if self.pointwise else 1]
        most_k = C0 * min(
            min(size, _MAX_L0_BYTES) // (buffers * align_up(side) * C0 * ELEMENT_BYTES)
            for size, buffers, side in zip(l0, self.l0_buffers, (m, n))
        )
        in_bt = self.problem.bias and not self.pointwise
        if not most_k or L0C_BUFFERS * align_up(m) * n * SUM_BYTES > chip.l0c_bytes:
            return
        if in_bt and align_up(n, BIAS_GRAIN) * SUM_BYTES > chip.bt_bytes:
            return
        whole_job = chip.arch, self.problem, self.pointwise, self.merged, self.work, self.share
        orders = [modes.order] if modes.order else CHOICES["order"]
        biases = list(self.biases(n))
        for input in self.inputs(m, most_k):
            for k in sorted({_even(input.k, most_k), _divisor(input.k, most_k)}):
                # A short step at the end of a block would be out of line with blocks of weights.
                in_line = input.k == self.k or input.k % k == 0
                weights = [w for w in self.weights(n, k) if in_line or w.k == self.k]
                for weight, bias, order in product(weights, biases, orders):
                    yield Tiling(*whole_job, m, n, k, self.l0_buffers, input, weight, bias, order)

    def inputs(self, m: int, most_k: int) -> Iterator[Staging]:
        """Blocks of whole slices, at best so many that steps of `most_k` divide them."""
        slice_k = self.problem.slice_k
        best = lcm(slice_k, most_k) // slice_k
        pieces = {(best >> halved) * slice_k for halved in range(best.bit_length())}
        for extent, k, buffers, preload in self.shapes("input", m, self.share.m, pieces):
            slice_bytes = self.pixels(extent) * C0 * ELEMENT_BYTES
            yield Staging(extent, k, buffers, k // slice_k * slice_bytes, preload)

    def weights(self, n: int, k_l0: int) -> Iterator[Staging]:
        modes = self.modes
        if not modes.bypass:
            pieces = {4 * k_l0, k_l0}
            for extent, k, buffers, preload in self.shapes("weight", n, self.share.n, pieces):
                yield Staging(extent, k, buffers, extent * k * ELEMENT_BYTES, preload)
        staged = covers(modes.full_load, "weight") or covers(modes.preload, "weight")
        if self.chip.arch.gm_to_l0 and not (modes.bypass is False or staged or self.pointwise):
            yield Staging(n, k_l0, 0, 0)

    def shapes(
        self, operand: str, tile: int, share: int, pieces: set[int]
    ) -> Iterator[tuple[int, int, int, bool]]:
        """An operand's extent, K, buffers and preloading. Only a block of all K outgrows a tile."""
        full, preload = covers(self.modes.full_load, operand), covers(self.modes.preload, operand)
        if full is not False and not preload:
            for extent in sorted({max(align_up(share), tile), tile}):
                yield from ((extent, self.k, buffers, False) for buffers in (1, 2))
        if not full:
            for k in sorted({k for k in pieces if k < self.k} or {self.k}):
                for buffers in (2,) if preload else (1, 2):
                    yield tile, k, buffers, buffers == 2 and k < self.k and preload is not False

    def biases(self, n: int) -> Iterator[Staging]:
        # In pointwise mode each value starts a block of its own.
        size = C0 * ELEMENT_BYTES if self.pointwise else SUM_BYTES
        extents = {True: align_up(self.share.n), False: n}
        allowed = [extents[full] for full in extents if self.modes.bias_full_load in (None, full)]
        for extent in dict.fromkeys(allowed) if self.problem.bias else allowed[:1]:
            yield Staging(extent, 0, int(self.problem.bias), (extent + C0) * size)

    def pixels(self, m: int) -> int:
        """The most input positions of one plane that a block of `m` outputs needs."""
        if self.pointwise:
            return m
        height, width = self.problem.height, self.problem.width
        across = width.outputs
        grain = gcd(across, m, self.share.m if self.share.m < self.work.m else 0)
        rows = min(ceil_div(across - grain + m, across), height.outputs)
        return min(height.reach(rows), height.size) * width.size

    def fits(self, t: Tiling) -> bool:
        last_start = t.input.extent + (0 if self.pointwise else self.problem.width.outputs)
        addressable = t.input.k <= MAX_K and last_start <= _MAX_M_START
        return addressable and t.l1_bytes <= self.chip.l1_bytes

    def refusal(self) -> str:
        needed = min((t.l1_bytes for t in self.tilings(C0, C0)), default=0)
        if not needed:
            cause = "does not fit L0A, L0B, L0C and BT"
        elif needed > self.chip.l1_bytes:
            cause = (
                f"needs {needed} bytes of L1, beyond the limit of {self.chip.l1_bytes}; its input "
                f"rows take {self.pixels(C0) * C0 * ELEMENT_BYTES} bytes for each {C0} channels"
            )
        else:
            cause = (
                f"is beyond the limits of load_data, {MAX_K} along K and {_MAX_M_START} along M; "
                f"K is {self.k}, and an output row is {self.problem.width.outputs} long"
            )
        forced = ", ".join(f"{k}={v!r}" for k, v in vars(self.modes).items() if v is not None)
        return f"{f'with {forced}, ' if forced else ''}a tile of {C0} outputs {cause}"

    def core_cycles(self, m: int, n: int, steps: int) -> int:
        """MTE1 takes two cycles for a fractal of L0A and four for L0B; the cube, one for a pair."""
        share, down, along = self.share, fractals(m), fractals(n)
        tiles = share.batch * share.depth * ceil_div(share.m, m) * ceil_div(share.n, n)
        return tiles * (
            (2 * down + 4 * along + down * along) * fractals(self.k) + _STEP_CYCLES * steps
        )

    def least_cycles(self, m: int, n: int) -> float:
        """A lower bound on `cycles` for such tiles: one step each, and weights fetched once."""
        return (
            self.core_cycles(m, n, 1) + self.share.n * self.k * ELEMENT_BYTES / _GM_BYTES_PER_CYCLE
        )

    def cycles(self, t: Tiling) -> tuple[float, int]:
        """The cycles for which a core's pipes are busy, and among equals the bytes of L1."""
        share = self.share
        planes = share.batch * share.depth
        m_tiles, n_tiles = planes * ceil_div(share.m, t.m_l0), ceil_div(share.n, t.n_l0)
        m_blocks = planes * ceil_div(share.m, t.input.extent)
        n_blocks = ceil_div(share.n, t.weight.extent)
        steps = ceil_div(self.k, t.input.k) * ceil_div(t.input.k, t.k_l0)
        total = float(self.core_cycles(t.m_l0, t.n_l0, steps))
        for s, own, other_blocks, other_tiles, stays in (
            (t.input, m_blocks, n_blocks, n_tiles, t.order == "n_first"),
            (t.weight, n_blocks, m_blocks, m_tiles, t.order == "m_first"),
        ):
            if s.k < self.k or not s.buffers:
                passes = own * other_tiles
            else:
                passes = own if stays or own == 1 else own * other_blocks
            fetches = passes * ceil_div(self.k, s.k if s.buffers else C0)
            bytes_per_k = s.buffer_bytes / s.k if s.buffers else s.extent * ELEMENT_BYTES
            nbytes = passes * bytes_per_k * self.k
            # With one buffer the cube waits for every fetch.
            exposed = 2 if s.buffers < 2 and fetches > 1 else 1
            total += exposed * (nbytes / _GM_BYTES_PER_CYCLE + fetches * _FETCH_CYCLES)
        if t.bias.buffers and t.bias.extent < share.n:
            total += m_tiles * n_tiles * _FETCH_CYCLES
        return total, t.l1_bytes


def _even(length: int, most: int, grain: int = C0) -> int:
    """The size of the fewest equal pieces of whole grains, up to `most`, that cover `length`."""
    return align_up(ceil_div(length, ceil_div(length, most)), grain)


def _divisor(length: int, most: int) -> int:
    """The largest piece of whole fractals, at most `most`, that divides `length`."""
    return next(piece for piece in range(most, 0, -C0) if length % piece == 0)
