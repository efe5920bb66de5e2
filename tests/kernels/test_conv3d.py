from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcore
import mcore.asc as asc
from kernels.conv3d import OPERATOR, choose_tiling, conv3d, packing
from kernels.conv3d.core import Conv3d
from kernels.conv3d.modes import CHOICES, covers
from kernels.conv3d.reference import reference, tolerance
from mcore.testing import Draw, Mismatch, assert_close
from tests.kit import gm

AWKWARD = {
    "shape": (2, 37, 3, 9, 7),
    "weight_shape": (70, 37, 2, 2, 2),
    "stride": (1, 1, 1),
    "padding": (1, 0, 2, 1, 0, 1),
    "dilation": (1, 2, 1),
    "with_bias": True,
    "dtype": "float16",
}
GROUPED = AWKWARD | {"shape": (1, 44, 3, 9, 7), "weight_shape": (66, 4, 2, 2, 2), "groups": 11}
POINTWISE = {
    "shape": (2, 70, 3, 5, 7),
    "weight_shape": (65, 70, 1, 1, 1),
    "with_bias": True,
    "dtype": "bfloat16",
}
LITTLE_ROOM = {"l0a_bytes": 4096, "l0b_bytes": 4096, "l0c_bytes": 8192, "l1_bytes": 48 * 1024}


@pytest.fixture(scope="module")
def cramped():
    """A chip with so little room that small problems have many tiles, blocks and steps."""
    with mcore.Device(replace(mcore.Chip(), **LITTLE_ROOM), timeout=120) as device:
        yield device


@pytest.fixture(scope="module")
def cramped_950():
    with mcore.Device(replace(mcore.Chip.of("950"), **LITTLE_ROOM), timeout=120) as device:
        yield device


def tiling_of(case, chip, cores):
    return OPERATOR.call(choose_tiling, case | OPERATOR.draw(case) | {"chip": chip, "cores": cores})


def zeros(*shape):
    return np.broadcast_to(np.float16(0), shape)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.soak] * (case["size"] == "large"))
        for name, case in OPERATOR.cases.items()
    ],
)
def test_named_case(a2, name):
    OPERATOR.check(name, device=a2, cores=None if OPERATOR.cases[name]["size"] == "large" else 3)


@settings(max_examples=40)
@given(OPERATOR.strategy(), st.sampled_from([1, 2, 3, 5]))
def test_random_case(a2, case, cores):
    OPERATOR.check(case, device=a2, cores=cores)


@pytest.mark.parametrize("case", [AWKWARD, GROUPED, POINTWISE])
def test_many_tiles_on_the_950(cramped_950, case):
    OPERATOR.check(case, device=cramped_950, cores=1)


@settings(max_examples=15)
@given(OPERATOR.strategy())
def test_random_case_on_the_950(a5, case):
    case.pop("bypass", None)
    OPERATOR.check(case, device=a5, cores=1)


@given(OPERATOR.strategy(), st.sampled_from([1, 2, 3]))
def test_random_case_in_many_tiles(cramped, case, cores):
    case.pop("full_load", None)
    OPERATOR.check(case, device=cramped, cores=cores)


@pytest.mark.parametrize(
    ("mode", "value"), [(mode, value) for mode, values in CHOICES.items() for value in values]
)
def test_each_forced_mode_is_used_and_right(cramped, mode, value):
    problems = {"group_opt": [GROUPED], "pointwise": [POINTWISE], "bypass": [AWKWARD, GROUPED]}
    for case in problems.get(mode, [AWKWARD, POINTWISE]):
        case = case | {mode: value}
        t = tiling_of(case, cramped.chip, 2)
        k, stagings = t.problem.k_length(t.channels(0)[0]), (t.input, t.weight)
        used = {
            "order": t.order,
            "l0_pingpong": [count == 2 for count in t.l0_buffers],
            "bypass": t.bypass,
            "full_load": [staging.k == k for staging in stagings],
            "bias_full_load": t.bias.extent >= t.share.n > t.n_l0,
            "preload": [staging.preload for staging in stagings],
            "group_opt": t.merged > 1,
            "pointwise": t.pointwise,
        }[mode]
        by_operand = [covers(value, "input"), covers(value, "weight")]
        assert used == (by_operand if isinstance(used, list) else value)
        OPERATOR.check(case, device=cramped, cores=2)


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"padding": (3, 3, 40, 40, 20, 0)}, id="blocks of nothing but padding"),
        pytest.param({"shape": (1, 3, 2, 3, 2), "padding": (0,) * 6}, id="one output"),
        pytest.param({"shape": (1, 3, 2, 3, 18), "padding": (0,) * 6}, id="a tail of one row"),
        pytest.param({"shape": (1, 20, 2, 300, 260), "stride": (1, 9, 63)}, id="a vast plane"),
        pytest.param({"shape": (1, 1, 2, 2, 300), "kernel": (1, 1, 260)}, id="260 taps"),
        pytest.param(
            {"shape": (1, 3, 1, 256, 257), "kernel": (1, 1, 1), "padding": (0,) * 6},
            id="pointwise rows too long for one copy",
        ),
    ],
)
def test_edge(a2, changes):
    case = AWKWARD | {"shape": (1, 3, 2, 3, 4)} | changes
    case["weight_shape"] = (5, case["shape"][1], *case.pop("kernel", (2, 2, 2)))
    OPERATOR.check(case, device=a2, cores=3)


def test_a_block_of_the_input_may_end_with_a_short_step(cramped):
    case = AWKWARD | {"shape": (1, 16, 2, 9, 7), "weight_shape": (32, 16, 2, 3, 3)}
    case |= {"preload": "input", "full_load": "weight"}
    t = tiling_of(case, cramped.chip, 1)
    assert t.input.k % t.k_l0
    OPERATOR.check(case, device=cramped, cores=1)


def test_short_last_group_leaves_some_cores_without_channels(a2):
    case = {"shape": (1, 20, 1, 2, 2), "weight_shape": (220, 4, 1, 1, 1), "groups": 5}
    case |= {"dtype": "float16", "with_bias": True}
    t = tiling_of(case, a2.chip, 5)
    assert t.channels(1) == (4, 44) and t.share.n < 176
    OPERATOR.check(case, device=a2, cores=5)


def test_arguments_as_torch_takes_them(a2):
    torch = pytest.importorskip("torch")
    draw = Draw()
    x = draw((7, 6, 5, 6, 2), "float16").T
    weight, bias = draw((4, 3, 2, 3, 2), "float16"), draw([4], "float32")
    expected = torch.conv3d(
        *(torch.tensor(a, dtype=torch.float64) for a in (x, weight, bias)), 2, (1, 0, 2), 1, 2
    )
    options = {"stride": 2, "padding": (1, 0, 2), "groups": 2}
    rtol, atol = tolerance(x, weight, bias)
    y = conv3d(x, weight, bias, cores=2, device=a2, **options)
    assert_close(y, expected, rtol=rtol, atol=atol)


def test_reference_is_the_definition():
    draw, (stride, dilation, pads) = Draw(), [(2, 1, 2), (1, 2, 1), (1, 0, 2, 1, 0, 3)]
    x, weight, bias = draw((2, 4, 3, 4, 3), "f8"), draw((6, 2, 2, 2, 3), "f8"), draw([6], "f8")
    expected = np.zeros((2, 6, 2, 5, 2)) + bias[:, None, None, None]
    for (n, co, *out), (ci, *tap) in product(np.ndindex(expected.shape), np.ndindex(2, 2, 2, 3)):
        at = [o * s + t * d - p for o, s, t, d, p in zip(out, stride, tap, dilation, pads[::2])]
        if all(0 <= i < size for i, size in zip(at, x.shape[2:])):
            expected[(n, co, *out)] += x[(n, co // 3 * 2 + ci, *at)] * weight[(co, ci, *tap)]
    actual = reference(x, weight, bias, stride=stride, padding=pads, dilation=dilation, groups=2)
    assert_close(actual, expected)


def test_tolerance_notices_one_missing_product_among_13824():
    draw = Draw()
    x, weight = draw((1, 512, 3, 4, 4), "float16"), draw((8, 512, 3, 3, 3), "float16", 0.1)
    rtol, atol = tolerance(x, weight)
    expected = reference(x, weight)
    assert_close(expected.astype(np.float16), expected, rtol=rtol, atol=atol)
    weight[:, 300, 1, 1, 1] = 0
    with pytest.raises(Mismatch):
        assert_close(reference(x, weight).astype(np.float16), expected, rtol=rtol, atol=atol)


@asc.jit(kernel_type=asc.KernelType.AIC_ONLY)
def by_hand(x, weight, y, plan):
    """Drives the object tile by tile, and ends it after each batch item."""
    conv = Conv3d(asc.TPipe(), plan, x.dtype)
    conv.set_weight(gm(weight))
    for batch in asc.static_range(plan.problem.batch):
        conv.set_input(gm(x + conv.layout.input_offset(batch, 0)))
        while conv.iterate():
            conv.get_tensor_c(gm(y + conv.layout.output_offset(batch, 0, 0, 0, 0)))
        conv.end()


@pytest.mark.parametrize("bypass", [False, True])
def test_another_kernel_can_drive_the_object(cramped, bypass):
    draw = Draw()
    x, weight = draw((2, 20, 3, 8, 8), "float16"), draw((40, 20, 2, 2, 2), "float16")
    plan = choose_tiling(x, weight, cores=1, chip=cramped.chip, bypass=bypass)
    y = packing.empty_output(plan, x.dtype, cramped)
    packed = packing.pack_input(x, plan, cramped), packing.pack_weight(weight, plan, cramped)
    cramped.launch(by_hand, 1, *packed, y, plan)
    rtol, atol = tolerance(x, weight)
    assert_close(packing.unpack_output(y, plan), reference(x, weight), rtol=rtol, atol=atol)


@pytest.mark.parametrize(
    ("x", "weight", "options", "words"),
    [
        ((1, 1, 1, 99, 9), (1, 1, 1, 1, 1), {"stride": (1, 64, 1)}, "stride along H is 64.*of 63"),
        ((1, 1, 1, 9, 9), (1, 1, 1, 1, 1), {"dilation": (1, 1, 256)}, "dilation along W.*of 255"),
        ((1, 1, 1, 9, 9), (1, 1, 1, 1, 1), {"padding": (0, 256, 0)}, "padding along H.*of 255"),
        ((1, 1, 1, 1, 600), (1, 1, 1, 1, 512), {}, "kernel size along W.*of 511"),
        ((1, 1, 1, 64, 64), (1, 1, 1, 64, 64), {}, r"kH \* kW \* 16 is 65536.*of 65535"),
        ((1, 1, 1, 3, 6000), (1, 1, 1, 3, 3), {}, "bytes of L1, beyond the limit of 524288"),
        ((1, 8000, 1, 3, 3), (1, 8000, 1, 3, 3), {"full_load": "input"}, "65535 along K"),
        ((1, 2048, 3, 9, 9), (1, 2048, 3, 3, 3), {"full_load": "both"}, "full_load='both'.*L1"),
        ((1, 1, 2, 9, 9), (1, 1, 3, 3, 3), {}, "along D the kernel spans 3"),
        ((1, 1, 3, 9, 9), (1, 1, 3, 3, 3), {"stride": 0}, "must be positive"),
        ((1, 1, 3, 9, 9), (1, 1, 3, 3, 3), {"padding": (1, 1)}, "padding takes 6 values"),
        ((1, 1, 3, 9, 9), (1, 1, 3, 3, 3), {"pointwise": True}, "1x1x1"),
        ((1, 1, 3, 9, 9), (1, 1, 3, 3, 3), {"order": "k_first"}, "order is one of"),
        ((1, 1, 3, 9, 9), (1, 1, 3, 3, 3), {"bypass": True, "preload": "both"}, "out of L1"),
        ((1, 4, 3, 9, 9), (3, 2, 3, 3, 3), {"groups": 2}, "must divide"),
        ((1, 4, 3, 9, 9), (3, 2, 3, 3, 3), {}, "x has 4 channels"),
        ((1, 3, 9, 9), (1, 1, 3, 3, 3), {}, "five axes"),
    ],
)
def test_refusal_names_its_cause(a2, x, weight, options, words):
    with pytest.raises(ValueError, match=words):
        conv3d(zeros(*x), zeros(*weight), device=a2, **options)


def test_wrong_types_and_chips_are_refused(a2, a5):
    x = zeros(1, 1, 1, 1, 1)
    with pytest.raises(TypeError, match="both float16 or both bfloat16"):
        conv3d(x.astype(np.float32), x, device=a2)
    with pytest.raises(TypeError, match="bias is float16 or float32"):
        conv3d(x, x, np.zeros(1), device=a2)
    with pytest.raises(TypeError, match="no mode strides"):
        conv3d(x, x, strides=2, device=a2)
    with pytest.raises(ValueError, match="from GM to L0B"):
        conv3d(x, x, bypass=True, device=a5)
