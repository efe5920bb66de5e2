import pytest

from mcore.cpp.toolchain.source import Source


def source(text):
    return Source(f'# 1 "/usr/src/k.cpp"\n{text}\n')


def test_kernels_are_named_whatever_surrounds_them():
    text = """
        template <class T> static __global__ __mix__(1, 2) void a(T x = T{f(1)}) {}
        template <> __attribute__((aligned(8))) void __global__ a<int>(int) {}
        auto text = R"(__global__ void quoted() {\n#define KEPT\n})";
        extern "C" __vector__ __global__ void b(void (*)(int));
    """
    assert source(text).kernels == ["a", "b"]
    assert source(text).standard().count("\n") == text.count("\n") + 2
    assert "__global__ void quoted() {\n#define KEPT" in source(text).standard()


def test_launches_are_rewritten_in_place():
    text = source('if (a > b) ns::k<V<int>, 2> <<<n >> 1,\n s>>> (x); f("<<<1>>>(2)");').standard()
    assert text.startswith('# 1 "/usr/src/k.cpp"\nif (a > b) ::mcore::launcher("k", ')
    assert "{ ns::k<V<int>, 2> (mcore_args...); }" in text
    assert text.endswith('}, n >> 1,\n s) (x); f("<<<1>>>(2)");\n')


@pytest.mark.parametrize(
    ("arguments", "typed"),
    [("x, {8, {2}}", True), ("{}", True), ("Tiling{8, {2}}", False), ('f(x, {1}), ",{},"', False)],
)
def test_only_bare_braces_need_the_kernels_own_parameter_types(arguments, typed):
    assert ("typed_as(k, " in source(f"k<<<1>>> ({arguments});").standard()) == typed
