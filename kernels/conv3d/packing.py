"""The host's part: NCDHW tensors to and from the layouts that the cube reads.

Each merged group starts on a block of C0 channels, and spare channels are zero.
"""

from itertools import product

import numpy as np
from numpy.typing import DTypeLike

from kernels.conv3d.problem import C0
from kernels.conv3d.tiling import Tiling
from kernels.fractals import align_up, ceil_div, fractals
from kernels.host import Array
from mcore import Device

_CACHED_ELEMENTS = 16384
"""numpy sweeps the weight once for each tap, so it is given pieces that stay in the CPU's cache."""


def _pieces(channels: int, per_group: int) -> list[tuple[int, int]]:
    """The first channel and the number of channels of each block."""
    return [
        (start, min(C0, min(group + per_group, channels) - start))
        for group in range(0, channels, per_group)
        for start in range(group, min(group + per_group, channels), C0)
    ]


def _bits(array: Array) -> Array:
    """numpy copies integers faster than it does 16-bit floats."""
    return array.view(f"u{array.itemsize}")


def pack_input(x: Array, tiling: Tiling, device: Device) -> Array:
    """NCDHW as NDC1HWC0."""
    batch, channels, depth, height, width = x.shape
    pieces = _pieces(channels, tiling.channels(0)[0])
    packed = device.empty((batch, depth, len(pieces), height, width, C0), x.dtype)
    source, target = np.moveaxis(_bits(x), 1, -1), _bits(packed)
    for c1, (start, count) in enumerate(pieces):
        if count < C0:
            target[:, :, c1] = 0
        target[:, :, c1, ..., :count] = source[..., start : start + count]
    return packed


def pack_weight(weight: Array, tiling: Tiling, device: Device) -> Array:
    """[Cout, Cin / groups, kD, kH, kW] as FRACTAL_Z_3D, one merged group after another.

    That is [kD, C1, kH, kW, Cout rounded up to 16, C0]. A merged group's weight is block-diagonal.
    """
    cout, cin, planes, height, width = weight.shape
    groups, taps = tiling.problem.groups, height * width
    by_group = _bits(weight).reshape(groups, cout // groups, cin, planes, taps)
    channels = [tiling.channels(group) for group in range(tiling.work.group)]
    sizes = [planes * taps * align_up(ci) * align_up(co) for ci, co in channels]
    rows = ceil_div(_CACHED_ELEMENTS, planes * taps * C0)
    packed, at = device.empty(sum(sizes), weight.dtype), 0
    for group, ((ci, co), size) in enumerate(zip(channels, sizes)):
        members = by_group[group * tiling.merged : (group + 1) * tiling.merged]
        dense = members[0]
        if len(members) > 1:
            diagonal = np.arange(len(members))
            dense = np.zeros((len(members), cout // groups, len(members), *dense.shape[1:]), "u2")
            dense[diagonal, :, diagonal] = members
            dense = dense.reshape(co, ci, planes, taps)
        target = _bits(packed[at : at + size]).reshape(planes, fractals(ci), taps, align_up(co), C0)
        if ci % C0 or co % C0:
            target[...] = 0
        for (c1, (start, count)), n in product(enumerate(_pieces(ci, ci)), range(0, co, rows)):
            part = dense[n : n + rows, start : start + count]
            target[:, c1, :, n : n + len(part), :count] = part.transpose(2, 3, 0, 1)
        at += size
    return packed


def pack_bias(bias: Array, tiling: Tiling, device: Device) -> Array:
    pieces = _pieces(len(bias), tiling.channels(0)[1])
    packed = np.zeros((len(pieces), C0), bias.dtype)
    for c1, (start, count) in enumerate(pieces):
        packed[c1, :count] = bias[start : start + count]
    return device.array(packed)


def empty_output(tiling: Tiling, dtype: DTypeLike, device: Device) -> Array:
    batch, channels, depth, height, width = tiling.problem.output_shape
    pieces = _pieces(channels, tiling.channels(0)[1])
    return device.empty((batch, depth, len(pieces), height, width, C0), dtype)


def unpack_output(packed: Array, tiling: Tiling) -> Array:
    """NDC1HWC0 as NCDHW."""
    y = np.empty(tiling.problem.output_shape, packed.dtype)
    source, target = _bits(packed), np.moveaxis(_bits(y), 1, -1)
    for c1, (start, count) in enumerate(_pieces(y.shape[1], tiling.channels(0)[1])):
        target[..., start : start + count] = source[:, :, c1, ..., :count]
    return y
