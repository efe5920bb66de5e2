"""Numpy views of the caller's arrays and torch tensors, without importing torch."""

import sys
from typing import Any

import numpy as np

from mcore.region import Array


def numpy_type(name: str) -> np.dtype[Any] | None:
    """The type of this name in numpy or ml_dtypes, if either has one."""
    if hasattr(np, name):
        return np.dtype(name)
    import ml_dtypes

    return np.dtype(getattr(ml_dtypes, name)) if hasattr(ml_dtypes, name) else None


def is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_array(value: Any) -> Array:
    """A numpy view of an array or a torch tensor. Types that numpy lacks come as integer codes."""
    if not is_torch(value):
        return np.asarray(value)
    if value.device.type != "cpu":
        raise TypeError(f"a tensor on {value.device} cannot reach GM; move it to the CPU")
    torch, tensor = sys.modules["torch"], value.detach().resolve_conj().resolve_neg()
    name = str(tensor.dtype).removeprefix("torch.")
    if not hasattr(np, name):
        tensor = tensor.view(getattr(torch, f"int{8 * tensor.element_size()}"))
    array: Array = tensor.numpy()
    return array.view(numpy_type(name) or array.dtype)
