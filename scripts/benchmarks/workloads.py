"""Six tiled workloads: their shapes, inputs and results by whole-array numpy."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MATMUL_K = 1024
MATMUL_TILE_K = 64


@dataclass(frozen=True)
class Workload:
    """One operation whose `rows` x `cols` output is produced a tile at a time."""

    op: Literal["add", "softmax", "transpose", "matmul"]
    dtype: str
    rows: int
    cols: int
    tile_rows: int
    tile_cols: int
    target: float | None = None
    """The most that mcore should take, as a multiple of numpy's time."""

    @property
    def grid(self) -> tuple[int, int]:
        return self.rows // self.tile_rows, self.cols // self.tile_cols

    @property
    def out_dtype(self) -> str:
        return "float32" if self.op == "matmul" else self.dtype

    def inputs(self) -> list[Array]:
        shapes = {
            "add": [(self.rows, self.cols)] * 2,
            "softmax": [(self.rows, self.cols)],
            "transpose": [(self.cols, self.rows)],
            "matmul": [(self.rows, MATMUL_K), (MATMUL_K, self.cols)],
        }[self.op]
        rng = np.random.default_rng(0)
        return [rng.standard_normal(s, dtype=np.float32).astype(self.dtype) for s in shapes]

    def reference(self, inputs: list[Array]) -> Any:
        x = inputs[0]
        if self.op == "add":
            return x + inputs[1]
        if self.op == "softmax":
            e = np.exp(x - x.max(axis=1, keepdims=True))
            return e / e.sum(axis=1, keepdims=True)
        if self.op == "transpose":
            return np.ascontiguousarray(x.T)
        return x.astype(np.float32) @ inputs[1].astype(np.float32)

    def check(self, inputs: list[Array], result: Any) -> None:
        """Raise unless `result` matches numpy: exactly, where no summation order is involved."""
        rtol, atol = {"softmax": (1e-5, 0.0), "matmul": (1e-4, 1e-3)}.get(self.op, (0.0, 0.0))
        np.testing.assert_allclose(result, self.reference(inputs), rtol, atol, strict=True)


TINY = Workload("add", "float32", 24, 256, 1, 256)
WORKLOADS = {
    "add_small_tiles": Workload("add", "float32", 4096, 256, 1, 256),
    "add_f32": Workload("add", "float32", 2048, 8192, 1, 8192, 2.0),
    "add_f16": Workload("add", "float16", 2048, 8192, 1, 8192, 0.2),
    "softmax_f32": Workload("softmax", "float32", 4096, 1024, 8, 1024, 3.0),
    "transpose_f16": Workload("transpose", "float16", 4096, 4096, 128, 128, 0.15),
    "matmul_f16": Workload("matmul", "float16", 1024, 1024, 128, 256, 2.0),
}
