"""Where each matrix of a batch lies, in each layout."""

from typing import NamedTuple

from mcore.asc.adv.matmul.requests import Matrix, Output, Product, Request
from mcore.asc.adv.matmul.tiling import TCubeTiling
from mcore.chip import BLOCK
from mcore.findings import Fault
from mcore.numerics.fractals import SIDE, padded
from mcore.operands.matmul_enums import LayoutMode
from mcore.operands.tensors import GlobalAddress, LocalTensor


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
        count, (m, n, k) = max(self.sizes), product.shape
        if min(self.sizes) < 1:
            raise Fault("parameter", f"the batch sizes are {self.sizes}, and must be above 0")
        if count % min(self.sizes):
            raise Fault("parameter", f"neither batch size of {self.sizes} divides the other")
        a_shape, b_shape = (
            (k, x) if each.k_down else (x, k) for each, x in zip(product[:2], (m, n))
        )
        requests = []
        for i in range(count):
            number, bias = loop * count + i, product.bias
            one = product._replace(
                a=self._member(0, product.a, self._factor(0, i, loop), *a_shape),
                b=self._member(1, product.b, self._factor(1, i, loop), *b_shape),
                bias=bias + number * n if bias and self.bias_each else bias,
            )
            c = self._member(2, output.c, number, m, n)
            requests.append(Request(one, range(one.blocks), False, output._replace(c=c)))
        return requests

    def _info(self, operand: int, axis: str) -> int:
        return int(getattr(self.tiling, f"{'abc'[operand]}_layout_info_{axis}"))

    def _factor(self, operand: int, i: int, loop: int) -> int:
        """Which matrix of A or B makes result `i`. A missing N or G axis is broadcast."""
        size, other = self.sizes[operand], 1 - operand
        lacks_n = self._info(operand, "n") == 1 < self._info(other, "n")
        cycles = lacks_n and self._info(operand, "g") == self._info(other, "g") == size
        return loop * size + (i % size if cycles else i // (max(self.sizes) // size))

    def _member(self, operand: int, whole: Matrix, index: int, rows: int, columns: int) -> Matrix:
        start = whole.start
        layout = LayoutMode.NORMAL if operand == 2 and self.dense else self.layouts[operand]
        heads = max(self._info(operand, "n") * self._info(operand, "g"), 1)
        if whole.nz:
            if layout in (LayoutMode.BSNGD, LayoutMode.SBNGD):
                raise Fault("parameter", f"the {layout.name} layout takes only ND matrices")
            pitch = rows if operand == 2 else padded(rows)
            width = SIDE if operand == 2 else BLOCK // start.dtype.size
            offset = index * pitch * padded(columns, width)
        elif layout == LayoutMode.BSNGD:
            pitch = heads * columns
            offset = index // heads * rows * pitch + index % heads * columns
        elif layout == LayoutMode.SBNGD:
            pitch, offset = self._info(operand, "b") * heads * columns, index * columns
        else:
            pitch, offset = columns, index * rows * columns
        offset = index * self.strides[operand] or offset
        if isinstance(start, GlobalAddress):
            start += offset
        elif isinstance(start, LocalTensor):
            start = start[offset]
        return whole._replace(start=start, pitch=pitch)
