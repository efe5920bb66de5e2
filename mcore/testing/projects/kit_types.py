"""The element types of Huawei's test kit, and the helpers for them that a golden.py may import."""

import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from mcore.numerics.host_arrays import as_array, numpy_type
from mcore.region import Array

KIT_NAMES = {
    "hifloat8": "hifloat8",
    "float4_e1m2": "float4_e1m2",
    "float4_e2m1fn": "float4_e2m1",
    "float8_e8m0fnu": "float8_e8m0",
}
"""The types that the kit takes from the package en_dtypes, with their names there."""
KIT_SUFFIX = "_in__"
"""Tables and goldens add this to the name of an attribute that Python would misread, like `nan`."""


def to_kit(array: Array, name: str) -> Array:
    """A view of an array as the kit holds it. complex32 is float16, with a last axis of 2."""
    if name == "complex32":
        return array[..., None].view(np.float16)
    return array.view(kit_type(name)) if name in KIT_NAMES else array


def from_kit(array: Array, name: str) -> Array:
    """A golden's result for a tensor of this type, with any pairs of floats made complex."""
    if name == "complex32" and array.dtype.kind != "c" and array.shape[-1:] == (2,):
        pairs = np.ascontiguousarray(array, np.float16)
        return np.asarray(pairs.view(kit_type(name))[..., 0])
    return array


def kit_type(name: str) -> Any:
    """The type that arrays have in the kit. `name` is mcore's."""
    if name in KIT_NAMES:
        return getattr(import_module("en_dtypes"), KIT_NAMES[name])
    return np.dtype(numpy_type(name)).type


def _to_torch(array: Array) -> Any:
    import torch

    plain, name = np.array(array, order="C"), array.dtype.name
    if hasattr(np, name):
        return torch.from_numpy(plain)
    return torch.from_numpy(plain.view(f"i{plain.itemsize}")).view(getattr(torch, name))


def provide_helpers() -> None:
    """Let a golden import the kit's helpers for types, where the kit is not installed."""
    if "ttk" in sys.modules or find_spec("ttk"):
        return
    types = "bfloat16", "float8_e4m3fn", "float8_e5m2", *KIT_NAMES
    helpers: dict[str, Any] = {
        **{f"numpy_{KIT_NAMES.get(name, name)}": partial(kit_type, name) for name in types},
        "numpy_to_torch_tensor": _to_torch,
        "torch_to_numpy_tensor": as_array,
    }
    kit, utilities, dtypes = map(ModuleType, ("ttk", "ttk.utilities", "ttk.utilities.dtypes"))
    vars(dtypes).update(helpers)
    vars(utilities).update(helpers, dtypes=dtypes, __path__=[])
    vars(kit).update(utilities=utilities, __path__=[])
    sys.modules.update({module.__name__: module for module in (kit, utilities, dtypes)})
