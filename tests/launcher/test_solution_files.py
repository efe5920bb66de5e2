"""Finding and reading benchmark solutions. tests/cpp/extension runs them."""

import json
from pathlib import Path

import pytest

from launcher.check import solution_files, subjects

ANSWER = (Path(__file__).parents[1] / "cpp/extension/scale.txt").read_text()
CODE = ANSWER.split("```")[1].removeprefix("python")
SOURCES = {
    "ModelNew.py": "",
    "kernel/k.cpp": '#include "kernel_operator.h"',
    "kernel/bind.cpp": "PYBIND11_MODULE(ours, m) {}",
}


def direct(sources=SOURCES, **more):
    listed = [{"path": path, "content": text} for path, text in sources.items()]
    return json.dumps({"sources": listed, **more})


def test_solutions_are_told_from_other_files(tmp_path):
    solutions = {
        "a.py": CODE,
        "b.txt": ANSWER,
        "c.json": direct(),
        "d.txt": f"Here it is:\n```json\n{direct()}\n```",
        "truncated.txt": ANSWER.partition("kernel_src")[0],
    }
    others = {"b_cot.txt": ANSWER, "cuda.py": 'kernel_src = ""', "map.json": '{"sources": ["a"]}'}
    for name, text in (solutions | others).items():
        (tmp_path / name).write_text(text)
    assert [Path(path).name for path in subjects.find([str(tmp_path)])] == list(solutions)


@pytest.mark.parametrize(("name", "text"), [("scale.txt", ANSWER), ("scale.py", CODE)])
def test_each_source_keeps_its_lines_in_the_solution(tmp_path, name, text):
    (path := tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    solution, lines = solution_files.read(path), text.split("\n")
    mark, *kernel = solution.project["op_kernel/scale_custom.cpp"].split("\n")
    first = int(mark.split()[1])
    assert (mark.split()[2], kernel[1:-1]) == (f'"{path}"', lines[first : first + len(kernel) - 2])
    assert lines[solution.model_line] == "import custom_ops_lib as ops"


def test_a_direct_launch_is_read_as_the_benchmark_builds_it(tmp_path):
    (path := tmp_path / "answer.json").write_text(direct(problem="relu"))
    solution = solution_files.read(path)
    assert (solution.names, solution.module) == (["answer", "relu"], "ours")
    assert solution.sources == ["kernel/k.cpp", "kernel/bind.cpp"]
    assert solution.include == [".", "kernel"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (CODE.replace("model_src", "model"), "does not set model_src"),
        (CODE.replace('[{"op"', '[{"name"'), "names no operator"),
        (CODE[:-30], r"answer.txt:\d+: unterminated"),
        (direct()[:-5], "answer.txt:1: "),
        (direct(SOURCES | {"../x.h": ""}), "leads out of the solution"),
        (direct(SOURCES | {"kernel/bind.cpp": ""}), "no PYBIND11_MODULE"),
        (direct(entry={"model": "other.py::New"}), "no source other.py"),
    ],
)
def test_a_malformed_solution_says_why(tmp_path, text, reason):
    (path := tmp_path / "answer.txt").write_text(text)
    with pytest.raises(solution_files.Malformed, match=reason):
        solution_files.read(path)
