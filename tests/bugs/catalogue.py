"""Real bugs, each reduced to a kernel whose `fixed` argument switches between bug and cure.

The lines that the report must name end in `# !`.
"""

import inspect

import numpy as np

import mcore.asc as asc
from tests.kit import findings


def floats(*sizes, dtype=np.float32):
    return [np.ones(size, dtype) for size in sizes]


def bug(kind, arrays, *, blocks=1, severity="error", harmless=(), chip="a2", **options):
    """Make a test of a kernel. `harmless` lists the kinds of warning that the cure may keep."""

    def make(function):
        lines, first = inspect.getsourcelines(function)
        marked = {first + n for n, line in enumerate(lines) if line.rstrip().endswith("# !")}
        kernel = asc.jit(**options)(function)

        def test(request):
            device = request.getfixturevalue(chip)
            found = findings(device, kernel, blocks, *map(np.copy, arrays), False)
            named = [
                {frame.line for site in f.sites for frame in site.stack if frame.file == file}
                for f in found
                if (f.kind, f.severity) == (kind, severity)
            ]
            assert marked
            assert any(marked <= each for each in named), "\n".join(map(str, found))
            left = findings(device, kernel, blocks, *map(np.copy, arrays), True)
            assert [str(f) for f in left if f.severity == "error" or f.kind not in harmless] == []

        file = function.__code__.co_filename
        return test

    return make


def queue(pipe, position, buffers, nbytes):
    made = asc.TQue(asc.TPosition[position], buffers)
    pipe.init_buffer(made, buffers, nbytes)
    return made


def scratch(pipe, nbytes, dtype=asc.float32):
    made = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(made, nbytes)
    return made.get(dtype)


def cube_tile(position, dtype, count):
    return asc.LocalTensor(dtype, asc.TPosition[position], 0, count)


def load_bytes(dst, src, nbytes):
    params = asc.DataCopyExtParams(1, nbytes, 0, 0)
    asc.data_copy_pad(dst, src, params, asc.DataCopyPadExtParams(src.dtype))


def store_bytes(dst, src, nbytes):
    asc.data_copy_pad(dst, src, asc.DataCopyExtParams(1, nbytes, 0, 0))
