"""Where each matrix of a batch lies, in each layout."""

from typing import NamedTuple

from mcore.asc.adv.matmul.requests import Matrix, Output, Product, Request, advanced
from mcore.asc.adv.tilers.cube_tiling import TCubeTiling
from mcore.chip import BLOCK
from mcore.findings import Fault
from mcore.numerics.fractals import SIDE, padded
from mcore.operands.matmul_enums import LayoutMode
from mcore.operands.tensors import GlobalAddress, LocalTensor

_BY_HEAD = LayoutMode.BSNGD, LayoutMode.SBNGD


class Batch(NamedTuple):
    tiling: TCubeTiling
    layouts: list[LayoutMode]
    """Those of A, B and C, as are `strides`."""
    sizes: tuple[int, int]
    strides: list[int]
    """Elements from one matrix to the next, or 0 for what the layout implies."""
    dense: bool
    """Whether the results lie one after another, whatever their layout."""
    bias_each: bool

    def requests(self, product: Product, output: Output, loop: int = 0) -> list[Request]:
        count, (m, n, k) = max(self.sizes), product.walk.shape
        if min(self.sizes) < 1:
            raise Fault("parameter", f"the batch sizes are {self.sizes}, and must be above 0")
        if count % min(self.sizes):
            raise Fault("parameter", f"neither batch size of {self.sizes} divides the other")
        if (count > 1 or loop) and not isinstance(output.scales, int | None):
            message = "a batch with a scale for each column is not emulated"
            raise Fault("unsupported", message, help="call iterate_all for each matrix")
        a_shape, b_shape = (
            (k, x // each.packing) if each.k_down else (x, k // each.packing)
            for each, x in zip(product[:2], (m, n))
        )
        if (group := self._summed_group()) > 1:
            output = output._replace(atomic=output.atomic or "add")
        # The results lie as the tiling says, whatever `set_tail` has made of the share.
        c_shape = self.tiling.single_core_m or m, self.tiling.single_core_n or n
        if output.whole_blocks:
            c_shape = c_shape[0], padded(c_shape[1], BLOCK // output.c.start.dtype.size)
        requests = []
        for i in range(count):
            number, bias = loop * count + i, product.bias
            one = product._replace(
                a=self._member(0, product.a, self._factor(0, i, loop), *a_shape),
                b=self._member(1, product.b, self._factor(1, i, loop), *b_shape),
                bias=advanced(bias, number * n) if bias and self.bias_each else bias,
            )
            c = self._member(2, output.c, number // group, *c_shape)
            requests.append(Request(one, range(one.walk.blocks), False, output._replace(c=c)))
        return requests

    def _info(self, operand: int, axis: str) -> int:
        return int(getattr(self.tiling, f"{'abc'[operand]}_layout_info_{axis}"))

    def _summed_group(self) -> int:
        """Where C lacks the G axis, the library adds each group's products to what C holds."""
        if self.layouts[0] == LayoutMode.NORMAL or self._info(2, "g") != 1:
            return 1
        return max(self._info(0, "g"), self._info(1, "g"), 1)

    def _factor(self, operand: int, i: int, loop: int) -> int:
        """Which matrix of A or B makes result `i`. A missing G, N or B axis is broadcast."""
        size, inner = self.sizes[operand], 1
        for axis in "gnb" if self.layouts[operand] != LayoutMode.NORMAL else "":
            if (theirs := self._info(1 - operand, axis)) > 1 == self._info(operand, axis):
                return loop * size + i % inner + i // (inner * theirs) * inner
            inner *= max(theirs, 1)
        return loop * size + i // (max(self.sizes) // size)

    def _member(self, operand: int, whole: Matrix, index: int, rows: int, columns: int) -> Matrix:
        start, is_c = whole.start, operand == 2
        layout = LayoutMode.NORMAL if is_c and self.dense else self.layouts[operand]
        if whole.nz or isinstance(start, LocalTensor):
            if layout in _BY_HEAD and isinstance(start, GlobalAddress):
                raise Fault("parameter", f"the {layout.name} layout takes only ND matrices")
            pitch = (
                rows if is_c else whole.pitch if isinstance(start, LocalTensor) else padded(rows)
            )
            offset = index * pitch * padded(columns, SIDE if is_c else BLOCK // start.dtype.size)
        elif layout in _BY_HEAD:
            heads = max(self._info(operand, "n") * self._info(operand, "g"), 1)
            width = max(self._info(operand, "s2" if is_c else "d") // whole.packing, columns)
            if layout == LayoutMode.BSNGD:
                pitch = heads * width
                offset = index // heads * rows * pitch + index % heads * columns
            else:
                pitch, offset = self._info(operand, "b") * heads * width, index * columns
        else:
            pitch, offset = columns, index * rows * columns
        if isinstance(start, GlobalAddress | LocalTensor):
            start = advanced(start, index * self.strides[operand] // whole.packing or offset)
        return whole._replace(start=start, pitch=pitch)
