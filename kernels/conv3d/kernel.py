"""The kernel: each core finds its share, and runs a `Conv3d` over its groups and batch items."""

import mcore.asc as asc
from kernels.conv3d.core import Conv3d
from kernels.conv3d.split import part
from kernels.conv3d.tiling import Tiling


def _at(address: asc.GlobalAddress, offset: int) -> asc.GlobalTensor:
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address + offset)
    return tensor


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def conv3d_kernel(
    x: asc.GlobalAddress,
    weight: asc.GlobalAddress,
    bias: asc.GlobalAddress | None,
    y: asc.GlobalAddress,
    tiling: Tiling,
) -> None:
    core = int(asc.get_block_idx())
    if core >= tiling.cores:
        return
    batches, groups, planes, channels, positions = part(tiling.work, tiling.share, core)
    depth, n, m = planes.start, channels.start, positions.start

    conv = Conv3d(asc.TPipe(), tiling, x.dtype, bias.dtype if bias else asc.float32)
    conv.set_input_start_position(depth * tiling.problem.depth.stride, m)
    for group in groups:
        cin, cout = tiling.channels(group)
        if n >= cout:
            continue
        conv.set_group_opt_info(cin, cout)
        conv.set_single_output_shape(min(len(channels), cout - n), len(planes), len(positions))
        conv.set_weight(_at(weight, conv.layout.weight_offset(group, n)))
        if bias:
            conv.set_bias(_at(bias, conv.layout.bias_offset(group, n)))
        for batch in batches:
            conv.set_input(_at(x, conv.layout.input_offset(batch, group)))
            conv.iterate_all(_at(y, conv.layout.output_offset(batch, group, depth, n, m)))
    conv.end()
