import re

from mcore import asc, cpp
from mcore.asc.adv.names import HOMES
from mcore.cpp.bindings import simt
from mcore.cpp.bindings.declarations import declarations
from mcore.cpp.bindings.routines import NOT_GENERATED
from mcore.cpp.bindings.spelling import BY_HAND, function_names


def test_every_instruction_is_declared_and_compiles(tmp_path):
    public = {name for name, each in vars(asc).items() if hasattr(each, "overloads")}
    assert "data_copy" in public
    public |= set(filter(str.islower, HOMES))
    names = {function_names(f"mcore.asc:{name}")[0] for name in public}
    names |= {function_names(f"mcore.asc.adv:{name}")[0] for name in public}
    declared = re.findall(r'call<.*?>\("mcore\.asc[\w.]*:(\w+)"', declarations(names))
    assert public - set(declared) <= BY_HAND | NOT_GENERATED
    (tmp_path / "k.cpp").write_text(f'__global__ void k() {{ "{" ".join(names)}"; }}')
    cpp.load(tmp_path / "k.cpp")


def test_only_what_a_source_names_is_declared():
    text = declarations({"Abs"})
    assert " Abs(" in text and "struct UnaryRepeatParams" in text
    assert " Add(" not in text and "BinaryRepeatParams" not in text


def test_matmul_is_left_out_and_mmad_is_not():
    names = {"BatchMode", "CubeFormat", "GetNormalConfig", "MatmulConfig", "TCubeTiling"}
    assert declarations(names) == declarations(set())
    assert " Mmad(" in declarations({"Mmad"})


def test_two_files_may_both_name_all_that_threads_have(a5, tmp_path):
    names = " ".join(["Simt", "cooperative_groups", *dict(simt.rows())])
    for file, function in ("a.cpp", "other"), ("b.cpp", "main"):
        (tmp_path / file).write_text(f'int {function}() {{ "{names}"; return 7; }}')
    assert cpp.Program([tmp_path / "a.cpp", tmp_path / "b.cpp"], device=a5).run() == 7
