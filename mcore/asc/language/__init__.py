"""pyasc's inner modules, such as `asc.language.core.struct`. Each offers every name of `asc`."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

import mcore.asc
from mcore.asc.frontend.arrays import Array
from mcore.asc.frontend.compile_time import Property
from mcore.numerics import formats
from mcore.operands.scalars import Scalar

_MODULES = {
    "adv": "activation math matmul normalization quantization sort tiling types",
    "basic": "block_sync cache common data_copy determine_compute_sync dump_tensor fixpipe "
    "list_tensor mm proposal scalar set_atomic sys_var vec_binary vec_binary_scalar vec_brcb "
    "vec_cmpsel vec_duplicate vec_gather vec_gather_mask vec_reduce vec_scatter "
    "vec_ternary_scalar vec_transpose vec_unary vec_vconv",
    "core": "aipp_types array constexpr dtype enums ir_value memory_allocator ops properties "
    "range struct tensor types utils",
    "fwk": "tpipe",
}
_TYPES = {"int1": formats.int1, "bit": formats.int1, "bool_": formats.int8}
_INNER: dict[str, Any] = _TYPES | {
    "Array": Array,
    "KnownTypes": SimpleNamespace(**_TYPES, **vars(mcore.operands.dtypes)),
    "PlainValue": Scalar,
    "Property": Property,
    "RuntimeBool": Scalar | bool,
    "RuntimeFloat": Scalar | float,
    "RuntimeInt": Scalar | int,
    "RuntimeNumeric": Scalar | int | float,
}
"""The names that pyasc has only in its inner modules."""


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [each for each in vars(mcore.asc) if not each.startswith("_")]
    return _INNER[name] if name in _INNER else getattr(mcore.asc, name)


def _module(name: str) -> ModuleType:
    home = (lambda key: getattr(__getattr__("adv"), key)) if name.startswith("adv") else __getattr__

    def lookup(key: str) -> Any:
        try:
            return home(key)
        except AttributeError:
            if (inner := sys.modules.get(f"{module.__name__}.{key}")) is None:
                raise
            return inner

    module = sys.modules[f"{__name__}.{name}"] = ModuleType(f"{__name__}.{name}")
    vars(module).update(__getattr__=lookup, __spec__=ModuleSpec(module.__name__, None), __path__=[])
    return module


for _package, _names in _MODULES.items():
    globals()[_package] = _module(_package)
    for _name in _names.split():
        _module(f"{_package}.{_name}")
