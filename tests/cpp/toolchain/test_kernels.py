"""What the compiled library says of its kernels."""

import re
import struct
from pathlib import Path

import numpy as np
import pytest

from mcore import Chip, cpp
from mcore.cpp.bridge.library import library
from mcore.cpp.toolchain.options import built, compiler_options, sources
from mcore.grid import AIC, AIV, KernelType

FILE = Path(__file__).with_name("kernels.cpp")
TYPES = re.findall(r"(?m)(?:KERNEL|void) (\w+)\(.*// (explicit )?(\w+)$", FILE.read_text())


def preprocessed(path):
    return sources(path, Chip(), compiler_options(Chip(), [], []))


@pytest.fixture(scope="module")
def code():
    return library(built({AIV: [preprocessed(FILE)[AIV]]})[AIV])


@pytest.fixture
def entry(code):
    return lambda name: code.entry(code.address(name))


@pytest.mark.parametrize(("name", "explicit", "expected"), TYPES)
def test_a_kernels_type_follows_from_what_it_reaches(entry, name, explicit, expected):
    assert entry(name).kernel_type() == KernelType[expected]
    assert entry(name).explicit_type() == (KernelType[expected] if explicit else None)


def test_each_tiling_key_may_have_its_own_type(entry):
    assert entry("by_key").explicit_type(16) == KernelType.AIC_ONLY
    assert entry("by_key").kernel_type(10**19) == KernelType.MIX_AIC_1_1
    assert entry("by_key").explicit_type(2) is None  # That type is the 310P's.


def test_a_type_that_depends_on_data_is_not_guessed(entry):
    with pytest.raises(ValueError, match="cannot tell the kernel's type"):
        entry("unknowable").kernel_type()


def test_parameters_and_fields_are_as_the_compiler_laid_them_out(code, entry):
    _, odd, base, _ = parameters = entry("takes").parameters
    assert [each.name for each in parameters] == ["#1", "odd", "base", "n"]
    assert code.initial(base.fields[0]) == b"\7"
    fields = {
        "low": 5,
        "high": 300,
        "sign": -2,
        "real": 1.5,
        "mode": 1,
        "parts": [{}, {"weight": 2}],
    }
    bits = 7 | 5 << 8 | 300 << 13 | 14 << 22
    assert odd.pack(fields, "odd", code.initial(odd)) == struct.pack(
        "IfHHHxx", bits, 1.5, 1, 0, 0x4000
    )
    with pytest.raises(ValueError, match=r"odd\.low is 8, which does not fit its 3 bits"):
        odd.pack({"low": 8}, "odd", code.initial(odd))


@pytest.mark.parametrize(
    ("text", "tests_it"),
    [
        ("// g_coreType and __DAV_CUBE__\n#if 0\n#ifdef __DAV_VEC__\n#endif\n#endif", False),
        ("#define JOIN(a, b) a##b\nint kind = JOIN(g_core, Type);", True),
        ("#if defined(__DAV_C220_CUBE__)\n#endif", True),
    ],
)
def test_the_preprocessor_says_whether_a_file_tests_its_kind_of_core(tmp_path, text, tests_it):
    (tmp_path / "k.cpp").write_text(text)
    by_kind = preprocessed(tmp_path / "k.cpp")
    assert (by_kind[AIC] is not by_kind[AIV]) == tests_it


def test_the_tiling_struct_is_the_one_that_has_the_fields(a2, tmp_path):
    (tmp_path / "k.cpp").write_text("""
        struct Rows { int rows, shared; };
        struct Columns { int shared, columns; };
        template <class T> T Read(GM_ADDR at) { GET_TILING_DATA_WITH_STRUCT(T, t, at); return t; }
        __global__ void k(__gm__ int* y, GM_ADDR plan) {
            *y = *y ? Read<Rows>(plan).rows : Read<Columns>(plan).columns;
        }""")
    kernel, y = cpp.load(tmp_path / "k.cpp"), np.zeros(1, np.int32)
    a2.launch(kernel, 1, y, {"columns": 4})
    assert y[0] == 4
    with pytest.raises(TypeError, match=r"plan may be a \w+ or a \w+; give load one as tiling="):
        a2.launch(kernel, 1, y, {"shared": 4})


def test_a_program_is_built_for_each_kind_of_core_if_it_must_be(a2, tmp_path):
    (tmp_path / "main.cpp").write_text("""
        #include "acl/acl.h"
        int step = 1;
        #ifdef __DAV_CUBE__
        int only_for_cubes[100] = {1};
        #endif
        static __global__ __mix__(1, 1) void mark(__gm__ int* y) {
            y[16 * g_coreType] = step + g_coreType;
        }
        int main() {
            int *y, host[32];
            aclrtMalloc((void**)&y, sizeof host, ACL_MEM_MALLOC_HUGE_FIRST);
            aclrtMemset(y, sizeof host, 0, sizeof host);
            auto chosen = mark;
            step = 3;
            chosen<<<1>>>(y);
            aclrtSynchronizeDevice();
            aclrtMemcpy(host, sizeof host, y, sizeof host, ACL_MEMCPY_DEVICE_TO_HOST);
            return 10 * host[0] + host[16];
        }""")
    assert cpp.Program(tmp_path / "main.cpp", device=a2).run() == 34


def test_a_default_type_outside_a_function_serves_the_files_kernels(tmp_path):
    (path := tmp_path / "k.cpp").write_text(
        "KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_1);\n__global__ void k(GM_ADDR) {}"
    )
    assert cpp.load(path).kernel_type == KernelType.MIX_AIC_1_1
