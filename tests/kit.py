"""Shorthand for the small kernels in tests."""

import linecache
import warnings

import mcore
import mcore.asc as asc


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def ub(dtype=asc.float32, count=64, at=0):
    return asc.LocalTensor(dtype, asc.TPosition.VECCALC, at, count)


def sync(event):
    asc.set_flag(asc.HardEvent[event], 0)
    asc.wait_flag(asc.HardEvent[event], 0)


def findings(device, kernel, blocks, *args, **options):
    """All findings of a launch, whether it raises or not."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mcore.KernelWarning)
        try:
            return device.launch(kernel, blocks, *args, **options).findings
        except mcore.KernelError as error:
            return error.findings


def kinds(found):
    return [(finding.kind, finding.severity) for finding in found]


def source(site):
    return linecache.getline(site.file, site.line).strip()
