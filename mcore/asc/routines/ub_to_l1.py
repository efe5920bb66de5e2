"""The 950's ND to NZ copy from UB to L1, which its library makes of two steps."""

from mcore.arch import Pipe
from mcore.asc.tpipe.allocators import stack_bounds
from mcore.asc.tpipe.pipe import get_tpipe_ptr
from mcore.chip import BLOCK, CUBE_L1
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned
from mcore.dispatch.plan_cache import guarded
from mcore.findings import Fault
from mcore.grid import AIC
from mcore.isa.dma.data_copy import copy_pipe
from mcore.isa.dma.nd2nz import Nd2NzParams
from mcore.isa.library import handoff
from mcore.isa.rules import located
from mcore.numerics.strided_copy import assign
from mcore.operands.enums import HardEvent
from mcore.operands.fields import within
from mcore.operands.tensors import LocalTensor
from mcore.region import Region


def copy_rows_to_l1(dst: LocalTensor, src: LocalTensor, intri_params: Nd2NzParams) -> Planned:
    """Cut dense rows of UB into fractals in the stack buffer, on V, and copy those to L1 on MTE3.

    The rows are whole blocks. 950 only.
    """
    params, size, rows = intri_params, src.dtype.size, intri_params.n_value
    located("src", src, "UB")
    located("dst", dst, "L1")
    pipe = copy_pipe(dst, src)
    within("nd_num", params.nd_num, 1, 1)
    blocks, rest = divmod(params.d_value * size, BLOCK)
    if rest:
        raise Fault("parameter", f"d_value is {params.d_value}, and must fill whole blocks")
    pitches = params.src_d_value, params.dst_nz_c0_stride, params.dst_nz_n_stride
    if pitches != (params.d_value, rows, 1):
        raise Fault(
            "unsupported",
            "an ND to NZ copy from UB with gaps is not emulated, and the library may ignore them",
            help="copy each column of blocks with DataCopyParams",
        )
    if running.core.kind == AIC and running.core.options.mixed:
        return None
    start, end = guarded(lambda: stack_bounds(get_tpipe_ptr()))
    if (needed := blocks * rows * BLOCK) > end - start:
        message = f"the copy needs {needed} bytes of stack buffer, and UB has {end - start} left"
        raise Fault("capacity", message)
    shape, dtype = [blocks, rows, BLOCK // size], src.dtype.storage
    source = src.region(shape, [BLOCK, blocks * BLOCK, size])
    staged = Region("UB", start, shape, None, dtype)
    target = dst.region(shape, dtype=dtype).replace(memory=CUBE_L1)
    return [
        Instruction(Pipe.V, [staged], [source], assign, moved, blocks * rows),
        handoff("data_copy", HardEvent.V_MTE3),
        Instruction(pipe, [target], [staged], assign, moved),
    ]
