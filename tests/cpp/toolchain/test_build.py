from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mcore import KernelError, cpp


def test_builds_are_shared_and_follow_their_headers(a2, tmp_path, build_cache):
    folder = tmp_path / "my kernels; $(é)"
    folder.mkdir()
    source = folder / "fill.asc"
    text = '#include "value.h"\r\n__global__ void fill(__gm__ int* x) { x[1] = *x = VALUE; }'
    source.write_bytes(b"\xef\xbb\xbf" + text.encode() + "// 越界\r\n".encode("gbk"))
    for value, threads in (1, 2), (2, 1), (1, 1):
        (folder / "value.h").write_text(f"#define VALUE {value}")
        with ThreadPoolExecutor(threads) as pool:
            kernel, *_ = pool.map(cpp.load, [source] * threads)
        a2.launch(kernel, 1, x := np.zeros(2, np.int32))
        assert x[0] == value
    tables = build_cache.glob("library-*/lines.json")
    built = [table.parent for table in tables if str(tmp_path) in table.read_text()]
    assert len(built) == 2
    assert not [left for entry in built for left in build_cache.glob(f"{entry.name}.*")]
    with pytest.raises(KernelError, match=r"fill\.asc:2") as caught:
        a2.launch(kernel, 1, np.zeros(1, np.int32))
    assert caught.value.findings[0].sites[0].file == str(source)


def test_the_compiler_may_be_a_command(a2, tmp_path, monkeypatch):
    monkeypatch.setenv("MCORE_CXX", "env g++ '-DSEVEN=3 + 4'")
    (tmp_path / "k.cpp").write_text("__global__ void k(__gm__ int* x) { *x = SEVEN; }")
    a2.launch(cpp.load(tmp_path / "k.cpp"), 1, x := np.zeros(1, np.int32))
    assert x[0] == 7


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("\n__global__ void k() { oops(); }", cpp.BuildError, r"k\.cpp:2:\d+: error: .oops"),
        ("__global__ void k() { AscendC::Reg::MaskReg m; }", cpp.Unsupported, "^mcore lacks Reg"),
        ("__global__ void k() { KfcServer s; }", cpp.Unsupported, "inside of the Matmul"),
        ("__global__ void k() { aclrtBinaryLoad(); }", cpp.Unsupported, "of the acl runtime"),
        ('#include "catlass/catlass.hpp"', cpp.Unsupported, "given with -I or include="),
        ('#include "mine.h"', cpp.BuildError, "^the source is wrong: k.cpp:1: mine.h: No such"),
        ("#if ORIG_DTYPE_X == DT_FLOAT\n#endif", cpp.BuildError, "such as -DORIG_DTYPE_X=DT_"),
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
