import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mcore import asc, cpp
from mcore.cpp.bindings.declarations import declarations
from mcore.cpp.bindings.spelling import BY_HAND, function_names
from mcore.cpp.toolchain import cache
from mcore.cpp.toolchain.source import Source
from mcore.dispatch.operation import OPERATIONS
from mcore.grid import KernelType


def test_every_instruction_is_declared_and_compiles(tmp_path):
    public = OPERATIONS.keys() & {*vars(asc), *vars(asc.adv)}
    names = {function_names(f"mcore.asc:{name}")[0] for name in public}
    names |= {function_names(f"mcore.asc.adv:{name}")[0] for name in public}
    declared = re.findall(r'call<.*?>\("mcore\.asc[\w.]*:(\w+)"', declarations(names))
    assert public - set(declared) <= BY_HAND
    (tmp_path / "k.cpp").write_text(f'__global__ void k() {{ "{" ".join(names)}"; }}')
    cpp.load(tmp_path / "k.cpp")


def test_only_what_a_source_names_is_declared():
    text = declarations({"Abs"})
    assert " Abs(" in text and "struct UnaryRepeatParams" in text
    assert " Add(" not in text and "BinaryRepeatParams" not in text


def test_builds_are_shared_and_follow_their_headers(a2, tmp_path, build_cache):
    folder = tmp_path / "my kernels; $(é)"
    folder.mkdir()
    source = folder / "fill.asc"
    text = '#include "value.h"\r\n__global__ void fill(__gm__ int* x) { x[1] = *x = VALUE; }'
    source.write_bytes(b"\xef\xbb\xbf" + text.encode() + "// 越界\r\n".encode("gbk"))
    before = set(build_cache.glob("library-*"))
    for value, threads in (1, 2), (2, 1), (1, 1):
        (folder / "value.h").write_text(f"#define VALUE {value}")
        with ThreadPoolExecutor(threads) as pool:
            kernel, *_ = pool.map(cpp.load, [source] * threads)
        a2.launch(kernel, 1, x := np.zeros(2, np.int32))
        assert x[0] == value
    assert len(set(build_cache.glob("library-*")) - before) == 2
    assert not list(build_cache.glob("*.*"))
    with pytest.raises(Exception, match=r"fill\.asc:2") as caught:
        a2.launch(kernel, 1, np.zeros(1, np.int32))
    assert caught.value.findings[0].sites[0].file == str(source)


def test_the_cache_keeps_what_was_used_last_and_what_is_not_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("MCORE_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_ENTRIES", 3)
    a, b, c, d = (cache.entry("library", name) for name in "abcd")
    notes, backup = tmp_path / "library-notes", tmp_path / f"{a.name}.bak"
    abandoned = tmp_path / f"{d.name}.partial-killed"
    for age, path in enumerate([c, b, a, abandoned, notes, backup]):
        (path / "contents").mkdir(parents=True)
        os.utime(path, (100 - age, 100 - age))
    cache.provide(a, pytest.fail)
    cache.provide(d, lambda work: (work / "contents").mkdir())
    assert {path.parent for path in tmp_path.glob("*/*")} == {a, c, d, notes, backup}


def test_the_compiler_may_be_a_command(a2, tmp_path, monkeypatch):
    monkeypatch.setenv("MCORE_CXX", "env g++ '-DVALUE=3 + 4'")
    (tmp_path / "k.cpp").write_text("__global__ void k(__gm__ int* x) { *x = VALUE; }")
    a2.launch(cpp.load(tmp_path / "k.cpp"), 1, x := np.zeros(1, np.int32))
    assert x[0] == 7


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("\n__global__ void k() { oops(); }", cpp.BuildError, r"k\.cpp:2:\d+: error: .oops"),
        ("__global__ void k() { AscendC::Reg::MaskReg m; }", cpp.BuildError, "not emulate the reg"),
        ('#include "lib/matmul_intf.h"', cpp.BuildError, r"does not emulate the C\+\+ Matmul"),
        ('#include "tiling/tiling_api.h"', cpp.BuildError, "does not emulate the host tiling"),
        ("template <int n> __global__ void k() {}", cpp.BuildError, "give its template arguments"),
        ("void k() {}", ValueError, "has no __global__ function"),
        ("__global__ void a() {} __global__ void b() {}", ValueError, "several kernels.* a, b"),
    ],
)
def test_a_source_that_cannot_be_loaded_says_why(tmp_path, text, error, words):
    (tmp_path / "k.cpp").write_text(text)
    with pytest.raises(error, match=words):
        cpp.load(tmp_path / "k.cpp")


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match="no source file"):
        cpp.load(tmp_path / "k.cpp")
    (tmp_path / "k.cpp").touch()
    with pytest.raises(FileNotFoundError, match="no include directory"):
        cpp.load(tmp_path / "k.cpp", include=tmp_path / "headers")
    monkeypatch.setenv("MCORE_CXX", "g++-none")
    with pytest.raises(cpp.BuildError, match=r"need g\+\+-none, which is not installed"):
        cpp.load(tmp_path / "k.cpp")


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
