"""Host code that launches through the generated aclrtlaunch_KERNEL.h."""

import pytest

from mcore.cpp import BuildError, Program

PLAN = "struct Plan { int32_t at; float step; };\n"
KERNELS = """
#include "kernel_operator.h"
#include "plan.h"
namespace inner {
extern "C" __global__ __aicore__ void put(GM_ADDR y, float value, const Plan plan, GM_ADDR space) {
    *(__gm__ float*)space = value + plan.step;
    ((__gm__ float*)y)[plan.at] = *(__gm__ float*)AscendC::GetUserWorkspace(space);
}
}
"""
HOST = """
#include "acl/acl.h"
#include "aclrtlaunch_put.h"
#include "plan.h"
int main() {
    void *y, *space;
    float values[2];
    aclrtMalloc(&y, sizeof values), aclrtMalloc(&space, (16 << 20) + 4);
    for (int at = 0; at < 2; ++at) {
        Plan plan{at, 0.5};
        if (ACLRT_LAUNCH_KERNEL(put)(1, nullptr, y, 10 * at, &plan, space)) return 1;
    }
    aclrtSynchronizeStream(nullptr);
    aclrtMemcpy(values, 8, y, 8, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("%g %g ", values[0], values[1]);
    aclrtMemcpy(values, 4, (char*)space + (16 << 20), 4, ACL_MEMCPY_DEVICE_TO_HOST);
    printf("%g", values[0]);
}
"""


def test_a_launch_converts_its_arguments_and_takes_the_systems_workspace(tmp_path, capfd):
    for name, text in {"plan.h": PLAN, "put.cpp": KERNELS, "main.cpp": HOST, "x.cpp": ""}.items():
        (tmp_path / name).write_text(text)
    files = [tmp_path / "main.cpp", tmp_path / "put.cpp"]
    assert Program(files, defines=["HAVE_WORKSPACE"]).run() == 0
    assert capfd.readouterr().out == "0.5 10.5 10.5"
    with pytest.raises(BuildError, match="no source has a __global__ function put"):
        Program([files[0], tmp_path / "x.cpp"])
