"""Conv3D on the cube: NCDHW in and out, in float16 or bfloat16."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import mcore
from kernels import host
from kernels.conv3d import packing
from kernels.conv3d.kernel import conv3d_kernel
from kernels.conv3d.modes import CHOICES, Modes
from kernels.conv3d.problem import Axis, Problem
from kernels.conv3d.reference import reference, tolerance
from kernels.conv3d.strategy import cases
from kernels.conv3d.tiler import plan
from kernels.conv3d.tiling import Tiling

CHIPS = ("Ascend910B1", "910B", "910_93", "950")


def conv3d(
    x: host.Array,
    weight: host.Array,
    bias: host.Array | None = None,
    *,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    cores: int | None = None,
    device: mcore.Device | None = None,
    **modes: Any,
) -> host.Array:
    """Convolve `x` [N, Cin, D, H, W] with `weight` [Cout, Cin / groups, kD, kH, kW].

    `stride` and `dilation` are (D, H, W). `padding` is (head, tail, up, down, left, right), or one
    value for each axis. A single number stands for all. `bias` has the type of `x`, or float32.
    Any field of `Modes` may be given, to force that mode.
    """
    x, weight = np.asarray(x), np.asarray(weight)
    bias = None if bias is None else np.asarray(bias)
    device = device or mcore.current_device(CHIPS[0])
    cores = host.core_count(cores, device.chip, "cube")
    t = choose_tiling(
        x, weight, bias, stride, padding, dilation, groups, cores, device.chip, **modes
    )
    if bias is not None and (t.pointwise or bias.dtype != np.float16):
        bias = bias.astype(np.float32)
    if t.pointwise:
        y = device.empty((len(x), len(weight), *x.shape[2:]), x.dtype)
        x, weight = np.ascontiguousarray(x), np.ascontiguousarray(weight)
        device.launch(conv3d_kernel, cores, x, weight, bias, y, t)
        return y
    y = packing.empty_output(t, x.dtype, device)
    x, weight = packing.pack_input(x, t, device), packing.pack_weight(weight, t, device)
    bias = None if bias is None else packing.pack_bias(bias, t, device)
    device.launch(conv3d_kernel, cores, x, weight, bias, y, t)
    return packing.unpack_output(y, t)


def choose_tiling(
    x: host.Array,
    weight: host.Array,
    bias: host.Array | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
    cores: int | None = None,
    chip: mcore.Chip | None = None,
    **modes: Any,
) -> Tiling:
    """The tiling that `conv3d` uses for these arguments, once they are checked."""
    if not isinstance(groups, int | np.integer):
        raise TypeError(f"groups is a whole number, not {groups!r}")
    chip, groups = chip or mcore.Chip(), int(groups)
    if unknown := modes.keys() - CHOICES.keys():
        raise TypeError(f"conv3d has no mode {min(unknown)}; it has {', '.join(CHOICES)}")
    _check_arrays(x, weight, bias, groups)
    pads = _per_axis("padding", padding, 6)
    steps = _per_axis("stride", stride, 3), _per_axis("dilation", dilation, 3)
    depth, height, width = map(Axis, x.shape[2:], weight.shape[2:], *steps, pads[::2], pads[1::2])
    batch, cin, cout = *x.shape[:2], len(weight)
    problem = Problem(batch, cin, cout, groups, depth, height, width, bias is not None)
    return plan(problem, host.core_count(cores, chip, "cube"), chip, Modes(**modes))


def _check_arrays(x: host.Array, weight: host.Array, bias: host.Array | None, groups: int) -> None:
    for name, array in (("x", x), ("weight", weight)):
        if array.ndim != 5 or not array.size:
            raise ValueError(f"{name} needs five axes, none of them empty, not shape {array.shape}")
    if (
        x.dtype.name not in ("float16", "bfloat16")
        or not x.dtype.isnative
        or weight.dtype != x.dtype
    ):
        raise TypeError(
            f"x and weight are both float16 or both bfloat16, not {x.dtype} and {weight.dtype}"
        )
    if weight.shape[1] * groups != x.shape[1]:
        raise ValueError(
            f"x has {x.shape[1]} channels, but the weight takes {weight.shape[1]} in each of "
            f"{groups} groups"
        )
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"the bias has shape {bias.shape}, and needs {weight.shape[:1]}")
    if bias is not None and bias.dtype not in (x.dtype, np.float32):
        raise TypeError(f"the bias is {x.dtype} or float32, not {bias.dtype}")


def _per_axis(name: str, given: int | Sequence[int], count: int) -> list[int]:
    try:
        values = [operator.index(value) for value in np.ravel(given)]
    except TypeError:
        raise TypeError(f"{name} takes integers, not {given!r}") from None
    if len(values) not in (1, 3, count):
        raise ValueError(f"{name} takes {count} values, or one for all, not {given!r}")
    return [value for value in values for _ in range(count // len(values))]


def _inputs(
    draw: mcore.testing.Draw,
    shape: Sequence[int],
    weight_shape: Sequence[int],
    dtype: str,
    with_bias: bool = False,
) -> dict[str, host.Array | None]:
    bias_dtype = "float32" if dtype == "bfloat16" else dtype
    return {
        "x": draw(shape, dtype),
        "weight": draw(weight_shape, dtype, scale=0.1),
        "bias": draw(weight_shape[:1], bias_dtype) if with_bias else None,
    }


OPERATOR = mcore.Operator(
    conv3d,
    reference,
    host.named_cases(__file__),
    default="c3d_conv1_toy",
    inputs=_inputs,
    fit=lambda shape: {"weight_shape": (64, *shape[1:2], 3, 3, 3), "groups": 1},
    tunables=CHOICES,
    tolerance=tolerance,
    chips=CHIPS,
    core_kind="cube",
    tiling=choose_tiling,
    strategy=cases,
)
