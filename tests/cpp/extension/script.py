"""A torch script for the glue in scale.txt. Each fault is on the line of a `# fault` comment."""

import contextlib
import copy

import custom_ops_lib as ops
import torch
import torch_npu

import mcore

torch.ops.load_library("libmine.so")
host = torch.arange(64.0).reshape(8, 8)
x = host.npu()
assert (x.device.type, x.is_npu, host.is_npu) == ("npu", True, False)
assert torch.equal(ops.scale(x, 2).cpu(), host * 2)
assert torch.equal(torch.ops.mine.scale(x.t()[1:3], 3).cpu(), host.t()[1:3] * 3)
assert ops.scale(torch.empty(0, 8, device="npu"), 2).shape == (0, 8)
ops.scale_into(torch.ones(8, device="npu:0"), x[2])
assert x.sum().item() == host.sum() - host[2].sum() + 8

# torch's own operators, and their gradients in autograd's thread.
layers = torch.nn.Sequential(torch.nn.Conv1d(8, 4, 3), torch.nn.BatchNorm1d(4), torch.nn.GELU())
moved = copy.deepcopy(layers).npu()
for model, batch in (layers, host[None]), (moved, host[None].npu()):
    model(batch).square().sum().backward()
assert torch.allclose(moved[0].weight.grad.cpu(), layers[0].weight.grad)
assert torch.allclose(moved[1].running_mean.cpu(), layers[1].running_mean)

other = torch_npu.npu.Stream()
for waits in True, False:
    torch.npu.synchronize()
    with torch.npu.stream(other):
        y = ops.scale(x, 2)
    if waits:
        torch.npu.current_stream().wait_stream(other)
    with contextlib.suppress(mcore.KernelError):
        y.cpu()  # fault: stream-race
torch.npu.synchronize()

torch.empty(8, device="npu").cpu()  # fault: uninitialised
with contextlib.suppress(mcore.KernelError):
    ops.scale(host, 2)  # fault: host-memory
with contextlib.suppress(RuntimeError):
    ops.built_in(x)
print("the end")
ops.first(x)  # fault: host-memory
