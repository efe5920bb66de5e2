"""`torch_npu.testing.testcase`, on which the test scripts of Huawei's samples are built."""

import random
import unittest
from collections.abc import Sequence
from typing import Any

import torch

run_tests = unittest.main


class TestCase(unittest.TestCase):
    def setUp(self) -> None:
        torch.manual_seed(666)
        random.seed(666)

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        """The tolerance is absolute or relative, and also the share of elements that may miss."""
        if isinstance(x, Sequence) and isinstance(y, Sequence):
            for pair in zip(x, y, strict=True):
                self.assertRtolEqual(*pair, prec, prec16, auto_trans_dtype, message)
            return
        x, y = (torch.as_tensor(each).detach().cpu() for each in (x, y))
        x = x.to(y.dtype) if auto_trans_dtype else x
        super().assertEqual((x.shape, x.dtype), (y.shape, y.dtype), message)
        tolerance = prec16 if x.dtype == torch.float16 else prec
        x, y = x.double(), y.double()
        bounds = tolerance, tolerance * torch.maximum(x.abs(), y.abs())
        misses = min(int((~((x - y).abs() <= bound)).sum()) for bound in bounds)
        if misses > tolerance * x.numel():
            self.fail(message or f"{misses} of {x.numel()} elements differ by over {tolerance:g}")

    def assertEqual(self, x: Any, y: Any, prec: Any = None, message: str = "") -> None:
        """Tensors and floats may differ by `prec`."""
        if any(isinstance(each, torch.Tensor | float) for each in (x, y)):
            x, y = (torch.as_tensor(each).detach().cpu() for each in (x, y))
            limit = prec if isinstance(prec, int | float) else 1e-5
            torch.testing.assert_close(x, y, rtol=0, atol=limit, check_dtype=False, equal_nan=True)
        else:
            super().assertEqual(x, y, message or prec)
