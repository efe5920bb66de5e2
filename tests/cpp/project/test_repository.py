"""Operators that lie in a repository, with template keys and shared code."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import mcore
from mcore.cpp import Refused, Unsupported, load_operator
from mcore.cpp.project.host import _wanted
from mcore.cpp.project.host_build import HostBuilder
from mcore.grid import KernelType

MATH = Path(__file__).with_name("repository") / "math"
X = np.arange(8, dtype=np.int32)
INT32, LONG = 3, 1 << 12


@pytest.fixture(scope="module")
def shift():
    return load_operator(MATH / "shift", auto_sync=True)


def test_a_key_packs_the_template_arguments(shift):
    plan = shift.tiling(X, by=64)
    assert plan.key == INT32 | 3 << 8 | LONG
    assert plan.fields == {"work": {"size": 8, "unit": 10}, "cores": 48}
    assert (shift(X, by=64) == X + 641).all()
    assert shift.kernel(plan.case.column, plan.key).kernel_type == KernelType.MIX_AIV_1_0
    assert shift.tiling_keys() == [0, 1 << 8, LONG, LONG | 1 << 8, plan.key]


def test_a_combination_that_is_not_selected_or_not_declared(shift):
    with pytest.raises(mcore.KernelError, match="the key holds T=3, by=4, isLong=1"):
        shift(X, by=4)
    with pytest.raises(
        mcore.KernelError, match="by is 5, which its ASCENDC_TPL_UINT_DECL does not"
    ):
        shift(X, by=5)


def test_the_repository_turns_auto_sync_off():
    shift = load_operator(MATH / "shift")
    assert shift.aclnn_type == "aclnn_exclude"
    with pytest.raises(mcore.KernelError, match="pipe-race"):
        shift(X, by=64)


def test_the_950_has_its_own_types_tiling_kernel_and_options():
    shift = load_operator(MATH / "shift", "950")
    assert shift.kernel_source == MATH / "shift/op_kernel/arch35/shift.cpp" and shift.auto_sync
    assert (shift(X) == X + 1002).all()
    with pytest.raises(Refused, match=r"as \(int32\), not \(float32\)"):
        shift(X.astype("f4"))


def test_an_operator_borrows_its_neighbours_tiling_and_headers():
    again, y = load_operator(MATH / "shift_again"), np.zeros_like(X)
    with pytest.raises(mcore.KernelError, match="pipe-race") as raised:
        again(X, outputs=y)
    assert raised.value.findings[0].sites[0].file == str(MATH / "shift/op_kernel/shift.h")
    again.auto_sync = True
    assert again(X, outputs=y) is y and (y == X + 19).all()


def test_an_operator_gets_the_tiling_templates_that_a_dependency_registers_for_it():
    assert load_operator(MATH / "shift_again")._host.structs.layout(77).name == "SpareTiling"


def test_a_tiling_is_found_in_a_directory_that_is_no_dependency(tmp_path):
    again = shutil.copytree(MATH.parent, tmp_path / "repository") / "math/shift_again"
    (again / "CMakeLists.txt").write_text("")
    shutil.copy(MATH / "shift/op_host/shift_ports.h", again / "op_host")
    assert load_operator(again).tiling(X, outputs=X.copy()).fields["cores"] == 48


def test_the_operator_is_not_blamed_for_a_shared_file_that_needs_a_macro(tmp_path):
    top = shutil.copytree(MATH.parent, tmp_path / "repository")
    (top / "common/src").mkdir()
    (top / "common/src/blocks.cpp").write_text("int SharedBlocks() { return BLOCKS; }")
    tiling = top / "math/shift/op_host/shift_tiling.cpp"
    text = tiling.read_text().replace("<int32_t>() : 1)", "<int32_t>() : SharedBlocks())")
    tiling.write_text(f"int SharedBlocks();\n{text}")
    with pytest.raises(Unsupported, match=r"(?s)lacks SharedBlocks .*blocks\.cpp:1.*BLOCKS"):
        load_operator(top / "math/shift").tiling(X)


def test_a_missing_method_is_looked_for_only_in_sources_that_name_its_class():
    undefined = [
        "ops::Pool::DoTiling(int)",
        "vtable for ops::Pool",
        "Split(long)",
        "int a::b<int>()",
    ]
    wanted = _wanted({"tiles": True, "infers_shapes": True}, undefined)
    assert wanted == [{"Pool", "DoTiling"}, {"ops", "Pool"}, {"Split"}, {"a", "b"}]


def test_only_a_hand_written_aclnn_layer_may_keep_any_input_on_the_host(shift):
    assert shift.tiling(X[5:6]).blocks == 5
    with pytest.raises(mcore.KernelError, match="reads the contents of x, which are in GM"):
        load_operator(MATH / "shift_again").tiling(X[5:6], outputs=X[:1].copy())


def test_a_shared_source_is_built_again_only_for_directories_that_affect_it(tmp_path):
    (logs := tmp_path / "logs.cpp").write_text('#include "log/log.h"')
    (leans := tmp_path / "leans.cpp").write_text('#include "own.h"')
    plain, other, hiding = (tmp_path / name for name in "abc")
    for file in (plain / "own.h", other / "own.h", hiding / "log/log.h"):
        file.parent.mkdir(parents=True)
        file.touch()

    def built(source, folder):
        (unit,), _ = HostBuilder([], [logs, leans]).compile({source: [folder]})
        return unit.object

    assert built(logs, plain) == built(logs, other) != built(logs, hiding)
    assert built(leans, plain).is_file()
