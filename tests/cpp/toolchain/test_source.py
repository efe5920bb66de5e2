import pytest

from mcore.cpp.toolchain.source import Source
from mcore.grid import KernelType


def source(text):
    return Source(f'# 1 "/usr/src/k.cpp"\n{text}\n')


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("__global__ void k() {}", "AIV_ONLY"),
        ("__cube__ __global__ void k() {}", "AIC_ONLY"),
        ("__global__ __mix__(1, 1) void k() {}", "MIX_AIC_1_1"),
        ("__global__ void k() { Mmad(c, a, b, p); }", "AIC_ONLY"),
        ("__global__ void k() { MmadParams(1, 1, 1); }", "AIV_ONLY"),
        ("__global__ void k() { Mmad(c, a, b, p); TBuf<TPosition::VECCALC> t; }", "MIX_AIC_1_2"),
        ('__global__ void k() { sizeof("mcore type", "7", "KERNEL_TYPE_AIC_ONLY"); }', "AIC_ONLY"),
        ('__global__ void k() { sizeof("mcore type", "8", "KERNEL_TYPE_AIC_ONLY"); }', "AIV_ONLY"),
    ],
)
def test_the_kernel_type_is_read_from_the_source(text, expected):
    assert source(text).entries["k"].kernel_type(7) == KernelType[expected]


def test_parameters_are_named():
    text = "__global__ void k(uint8_t*, Pair<int, 2> pair, uint8_t*, int n = f(1, 2));"
    assert source(text).entries["k"].parameters == ["uint8_t 1", "pair", "uint8_t 3", "n"]


def test_launches_are_rewritten_in_place():
    text = source('if (a > b) ns::k<V<int>, 2> <<<n >> 1,\n s>>> (x); f("<<<1>>>(2)");').standard()
    assert text.startswith('# 1 "/usr/src/k.cpp"\nif (a > b) ::mcore::launcher("k", ')
    assert text.endswith(
        'ns::k<V<int>, 2> (mcore_args...); }, n >> 1,\n s) (x); f("<<<1>>>(2)");\n'
    )


@pytest.mark.parametrize(
    ("arguments", "typed"),
    [("x, {8, {2}}", True), ("{}", True), ("Tiling{8, {2}}", False), ('f(x, {1}), ",{},"', False)],
)
def test_only_bare_braces_need_the_kernels_own_parameter_types(arguments, typed):
    assert ("typed_as(k, " in source(f"k<<<1>>> ({arguments});").standard()) == typed
