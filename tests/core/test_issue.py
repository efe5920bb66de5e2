"""The fast paths of an instruction leave the core as the general path does."""

import numpy as np
import pytest

import mcore.asc as asc
from mcore.arch import Pipe
from mcore.core.core import running
from mcore.core.instruction import Instruction, moved
from mcore.dispatch.operation import Planned, instruction
from mcore.numerics.strided_copy import assign
from tests.kit import gm, ub


@instruction
def copy_in_hf32_mode(dst: asc.LocalTensor, src: asc.LocalTensor | asc.GlobalTensor) -> Planned:
    """Like a library's call that switches a mode on, and off again with its last instruction."""
    before, regions = running.core.registers, ([dst.region([8])], [src.region([8])])
    return [
        before.set(hf32=True),
        Instruction(Pipe.MTE2, *regions, assign, moved, registers=before),
    ]


@asc.jit
def kernel(x, from_gm: bool):
    copy_in_hf32_mode(ub(), gm(x) if from_gm else ub(at=256))
    assert not running.core.registers.hf32


@pytest.mark.parametrize("from_gm", [False, True])
def test_a_call_s_last_instruction_can_restore_the_registers(a2, from_gm):
    assert a2.launch(kernel, 1, np.zeros(8, np.float32), from_gm).findings == []
