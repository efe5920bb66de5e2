"""What the chip's compiler takes and g++ does not."""

import random
import re
from pathlib import Path

import pytest

from mcore import Device, KernelError, KernelWarning, cpp
from mcore.cpp.toolchain import dialect

FILE = Path(__file__).with_name("dialect.asc")


@pytest.fixture(scope="module")
def program():
    return cpp.Program(FILE, include=FILE.with_name("library"))


@pytest.fixture
def run(program, capfd):
    def run(*arguments):
        assert program.run(arguments) == 0
        return [int(word) for word in capfd.readouterr().out.split()]

    return run


def test_each_kind_of_core_gets_its_own_specialisation(run):
    printed = run("kinds")
    assert (printed[:4], printed[16:20]) == ([325, 1, 2, 1], [-42, 1, 2, 1])


def test_integers_become_pointers_into_ub_and_into_nothing_else(run):
    assert run("pointers")[:10] == [100, 102, 103, 104, 105, 106, 1, 1, 1, 16]


def test_an_overload_that_the_chip_would_not_choose_is_refused(program, run):
    assert run("overloads", "0")[:4] == [1, 0, 1, 1]
    for wrong in "1234":
        with pytest.raises(KernelError, match="choosing an overload by a pointer's address space"):
            program.run(["overloads", wrong])


def test_arrays_are_placed_once_and_clear_of_the_pipes_buffers(run):
    assert run("arrays")[:8] == [7, 8, 40, 0, 32, 96, 160, 160]


def test_arrays_must_fit(program):
    with pytest.raises(KernelError, match="huge takes 262144 bytes, after 192"):
        program.run(["huge"])


def test_a_pointer_from_an_integer_is_checked_and_inlining_hides_no_caller(program):
    with pytest.raises(KernelError) as raised:
        program.run(["beyond"])
    (finding,) = raised.value.findings
    assert finding.kind == "out-of-bounds"
    assert any("too far" in frame.source for site in finding.sites for frame in site.stack)


def test_findings_lead_with_the_authors_line_and_fold_the_librarys(program):
    with pytest.raises(KernelError) as raised:
        program.run(["unordered"])
    findings = raised.value.findings
    leading = {site.frame.source.partition("// ")[2] for each in findings for site in each.sites}
    assert leading == {"first call", "second call"}
    in_ub = next(each for each in findings if "UB" in each.message)
    assert in_ub.as_json()["sites"][1]["file"] == str(FILE)
    assert re.sub(r":\d+", "", str(in_ub)).splitlines()[4:7] == [
        "  read   MTE3  data_copy  dialect.asc   lib::Echo(both, 0);  // first call",
        "      leads, through 1 library frame, to tiles.h   Move(in_gm, in_ub);  // no flag",
        "      leads to tiles.h   AscendC::DataCopy(to, from, 8);",
    ]


def test_a_tensors_address_is_a_struct_and_a_librarys_min_prevails(run):
    assert run("addresses")[:4] == [9, 5, 48, -1]


def test_the_hosts_16_bit_floats_round_their_sums(run):
    assert run("halves")[:2] == [2048, 256]


def test_a_division_by_zero_is_an_error_only_if_its_result_is_used(program, run):
    with pytest.warns(KernelWarning, match="division by zero"):
        assert run("guarded")[0] == 3 + 1 + 1 + 0 + 40
    with pytest.raises(KernelError) as raised:
        program.run(["unguarded"])
    crash = raised.value.findings[0]
    marks = [site.frame.source.partition("// ")[2] for site in crash.sites]
    assert (crash.kind, marks) == ("crash", ["its use", "ahead of its guard"])


def test_the_host_goes_on_after_a_division_by_zero_only_if_errors_are_warnings(program, capfd):
    with pytest.raises(KernelError, match="the host makes an integer division by zero"):
        program.run(["host"])
    with Device(check="warn") as device, pytest.warns(KernelWarning, match="division by zero"):
        cpp.Program(FILE, include=FILE.with_name("library"), device=device).run(["host"])
    assert capfd.readouterr().out.startswith("0 3 0 4 0 -5 0 6 3 1 ")


def test_lines_and_literals_stay():
    text = '# 1 "k.cpp"\nauto s = "[aicore] __gm__";\n[host,\n# 9 "k.cpp"\naicore] int n = 1\'0;\n'
    expected = '# 1 "k.cpp"\nauto s = "[aicore] __gm__";\n\n# 9 "k.cpp"\n int n = 1\'0;\n'
    assert dialect.standard(text) == expected


def test_broken_source_is_left_to_the_compiler():
    whole = FILE.with_name("library").joinpath("tiles.h").read_text() + FILE.read_text()
    tokens, choose = re.findall(r"\w+|\s+|.", whole), random.Random(1)
    for _ in range(40):
        broken = tokens[: choose.randrange(1, len(tokens))]
        for at in choose.choices(range(len(broken)), k=30):
            broken[at] = choose.choice(["", "", *"{}()<>;"])
        text = "".join(broken)
        assert dialect.standard(text).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (
            "int f() { return 1; } template <class T> void g(T) { return f(); } void h() { g(1); }",
            cpp.BuildError,
            "wrong: k.cpp:1: return-statement with a value",
        ),
        (
            "__ubuf__ int a[8]; void g() { __ubuf__ int b[2] = {1, 2}; }"
            "template <class T> struct InGm {}; template <class T> struct InGm<__gm__ T> { T t; };"
            "int f(__ca__ int*) { return 1; } int f(__cb__ int*) { return 2; } int n = f(nullptr);",
            cpp.Unsupported,
            "lacks overloads .* address spaces, .*outside_a_function.*initialiser.*on_an_address",
        ),
        (
            "void g() { __ubuf__ float *p, t[64]; }"
            "struct A { template <class T> using Ptr = T*;"
            "           template <class T> int f(T); template <class T> int f(Ptr<T>);"
            "           template <> int f<int*>(int*) { return 1; } };"
            "template <class T> struct Same { using type = T; };"
            "template <class T> using Plain = typename Same<T>::type;"
            "struct B { template <class T = float> int f(Plain<T>);"
            "           template <> int f<int>(int) { return 1; } };"
            "struct C { template <class T = float> int f(T x = 0);"
            "           template <> int f<int>(int x) { return 1; } };",
            cpp.Unsupported,
            "(?s)mixed_kinds.*(assertion failed: __specialisation_in_a_class.*){3}",
        ),
    ],
)
def test_what_would_be_lost_is_refused(tmp_path, text, error, message):
    (tmp_path / "k.cpp").write_text(f"{text} __global__ void k() {{}}")
    with pytest.raises(error, match=message):
        cpp.load(tmp_path / "k.cpp")


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("__ubuf__ float t[8], *p = t;", True),
        ("__ubuf__ int n, t[8];", True),
        ("__ubuf__ Pair<int, int> *p = f<A, B>(1, 2), *q;", False),
        ("__ubuf__ float a[8], b[2][4];", False),
        ("f<__ubuf__ T*, U>(p), g();", False),
        ("template <> int f<__gm__ half>() { return 1; }", True),
        ("template <class T> static constexpr bool in_gm<__gm__ T> = true;", True),
        ("template <class T> static constexpr int n = size<__gm__ T>();", False),
        ("template <class T> Tile<__gm__ T> f(T);", False),
    ],
)
def test_look_alikes_of_what_is_refused_are_taken(text, refused):
    rewritten = dialect.standard(f"struct S {{ {text} }};")
    assert ("mcore_lacks" in rewritten) == refused


def test_just_the_traits_that_the_chip_answers_otherwise_are_refused():
    source = FILE.with_name("traits.cpp")
    lines = list(enumerate(source.read_text().splitlines(), start=1))
    for name in ("QUALIFIED", "TWO_SPACES"):
        with pytest.raises(cpp.Unsupported, match="depends on an address space") as raised:
            cpp.load(source, defines=[name])
        refused = {int(each.rpartition(":")[2]) for each in raised.value.names}
        assert refused == {number for number, line in lines if line.endswith(f"// {name}")}


@pytest.mark.parametrize(
    ("text", "element"),
    [
        ("typedef int32_t four __attribute__((ext_vector_type(4)));", "int32_t"),
        ("typedef long long __attribute__((ext_vector_type(4))) four;", "long long"),
        ("using four = unsigned char __attribute__((__ext_vector_type__(4)));", "unsigned char"),
    ],
)
def test_a_vector_type_keeps_all_its_elements(text, element):
    assert f"((vector_size(sizeof({element}) * (4))))" in dialect.standard(text)
