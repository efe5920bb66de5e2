"""Where the cube's operands may lie, and which overruns and collisions are harmless."""

import numpy as np
import pytest

import mcore.asc as asc
from tests.isa.cube.rig import At, finding, run
from tests.kit import findings, kinds

P, F, WORD = asc.TPosition, asc.float32, asc.uint64


@pytest.mark.parametrize(
    ("at", "neighbour", "severity"),
    [(0, 1024, "warning"), (0, 512, "error"), (65024, 0, "error")],
)
def test_a_spill_in_l0_is_an_error_if_it_reaches_something(a2, at, neighbour, severity):
    @asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
    def kernel():
        asc.fill(asc.LocalTensor(asc.half, P.B2, at, 256), asc.InitConstValueParams(1, 2, 0, 1.0))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        later = asc.LocalTensor(asc.half, P.B2, neighbour, 256)
        asc.fill(later, asc.InitConstValueParams(1, 1, 0, 1.0))

    for _ in range(2):
        assert kinds(findings(a2, kernel, 1)) == [("out-of-bounds", severity)]


def test_a_load_may_be_repeated_but_not_raced(a2):
    def load(at, transposes=False):
        params = asc.LoadData2DParams(repeat_times=1, if_transpose=transposes)
        return "load_data", At("L0A", asc.half), At("L1", asc.half, at), params

    run(a2, load(0), load(0), fenced=False)
    assert finding(a2, load(0), load(512), fenced=False).kind == "pipe-race"
    assert finding(a2, load(0), load(0, True), fenced=False).kind == "pipe-race"


def test_nz_results_start_on_a_block_of_gm(a2):
    def store(at, config):
        params = asc.FixpipeParamsV220(16, 16, 16, 32)
        return "fixpipe", At("GM", F, at), At("L0C", F), params, config

    run(a2, store(4, asc.CFG_ROW_MAJOR))
    assert finding(a2, store(32, asc.CFG_NZ), store(4, asc.CFG_NZ)).kind == "misaligned"


def test_the_950_takes_scales_from_multiples_of_64_bytes(a2, a5):
    params = asc.FixpipeParamsV220(16, 16, 16, 16, asc.QuantModes.VDEQF16)
    scales = At("L1", WORD, 32)
    for call in (
        ("data_copy", At("FB", WORD), scales, 16),
        ("fixpipe", At("GM", asc.half), At("L0C", asc.int32), scales, params),
    ):
        run(a2, call)
        assert finding(a5, call).kind == "misaligned"


def test_a_row_major_copy_needs_its_batch_register(a2):
    params = asc.DataCopyCO12DstParams(16, 16, 16, 16, nz2nd_en=True)
    copy = "data_copy", At("GM", F), At("L0C", F), params
    assert "unset register" in finding(a2, copy).message
    after = run(a2, ("set_fixpipe_nz2nd_flag", 1, 0, 0), copy)
    assert np.array_equal(after["GM"][:1024], after["L0C"][:1024])
