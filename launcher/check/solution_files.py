"""MultiKernelBench's two forms of solution, and the sources that are in them."""

import ast
import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

STRINGS = (
    "project_json_src",
    "host_tiling_src",
    "host_operator_src",
    "kernel_src",
    "python_bind_src",
    "model_src",
)
_MAX_BYTES = 4 << 20
_SIX_STRINGS = re.compile(rf"""(?m)^(?:{"|".join(STRINGS[:3])})\s*=\s*[rfRF]?['"]""")
_DIRECT_LAUNCH = re.compile(r'(?s)"sources"\s*:\s*\[.*(?:ascendc_direct_launch|kernel_operator\.h)')
_FENCED = re.compile(r"(?s)```(?:python|cpp|json)?\s*(.*?)```")
_EXAMPLE = re.compile("ascendc_(?:new|direct_launch)_model_")
"""How the benchmark names its own examples."""
_MODULE = re.compile(r"PYBIND11_MODULE\s*\(\s*(?!TORCH_EXTENSION_NAME)(\w+)")
_SOURCES = ".cpp", ".cc", ".cxx"


class Malformed(ValueError):
    """A solution is not in the benchmark's form."""


class Solution(NamedTuple):
    names: list[str]
    """What its task may be called, likeliest first."""
    project: dict[str, str]
    """The files of its operator project, if it has one, by their paths."""
    files: dict[str, str]
    """Those of its extension, and the model's."""
    sources: list[str]
    include: list[str]
    module: str
    model: tuple[str, str]
    """The file among `files` that defines the model, and its class."""
    model_line: int | None = None
    """The line of the solution's own file at which the model's source starts, if it is there."""


def claims(path: Path) -> bool:
    """A model's reasoning is kept beside its answer, as NAME_cot.txt."""
    if path.suffix not in (".py", ".txt", ".json") or path.name.endswith("_cot.txt"):
        return False
    if not path.is_file() or path.stat().st_size > _MAX_BYTES:
        return False
    text = _text(path)
    forms = {".py": [_SIX_STRINGS], ".json": [_DIRECT_LAUNCH]}
    return any(form.search(text) for form in forms.get(path.suffix, [_SIX_STRINGS, _DIRECT_LAUNCH]))


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace")


def read(path: Path) -> Solution:
    """Of a model's answer, the first fenced block is the solution."""
    text, name = _text(path), _EXAMPLE.sub("", path.stem)
    if path.suffix == ".txt" and (fenced := _FENCED.search(text)):
        text = "\n" * text.count("\n", 0, fenced.start(1)) + fenced[1].rstrip()
    try:
        if path.suffix == ".json" or text.lstrip().startswith("{"):
            return _direct_launch(name, json.loads(text))
        return _six_strings(name, path, text)
    except Malformed:
        raise
    except (SyntaxError, json.JSONDecodeError) as error:
        raise Malformed(f"{path}:{error.lineno}: {error.msg}") from None
    except Exception as error:
        raise Malformed(f"{path}: {type(error).__name__}: {error}") from None


def _six_strings(name: str, path: Path, text: str) -> Solution:
    space: dict[str, Any] = {}
    tree = ast.parse(text, path)
    exec(compile(tree, path, "exec"), space)
    if missing := [each for each in STRINGS if not isinstance(space.get(each), str)]:
        raise Malformed(f"{path} does not set {', '.join(missing)}")
    try:
        operator = str(json.loads(space["project_json_src"])[0]["op"])
    except (ValueError, LookupError, TypeError) as error:
        raise Malformed(f"{path}: project_json_src names no operator: {error}") from None
    lines = dict(_first_lines(tree))

    def placed(string: str) -> str:
        """Errors and findings then name the solution's own lines."""
        mark = (
            f"#line {lines[string]} {json.dumps(str(path), ensure_ascii=False)}\n"
            if string in lines
            else ""
        )
        return mark + str(space[string])

    snake = re.sub(r"\W", "", re.sub(r"(?<=[^A-Z])(?=[A-Z])", "_", operator).lower())
    project = {
        **{f"op_host/{n}_tiling.h": placed("host_tiling_src") for n in (f"{name}_custom", snake)},
        f"op_host/{snake}.cpp": placed("host_operator_src"),
        f"op_kernel/{snake}.cpp": placed("kernel_src"),
    }
    files = {
        "op.cpp": placed("python_bind_src"),
        "pytorch_npu_helper.hpp": '#include "mcore/torch_helper.h"\n',
        "model.py": space["model_src"],
    }
    model, line = ("model.py", "ModelNew"), lines.get("model_src")
    return Solution(
        [name, operator], project, files, ["op.cpp"], ["."], "custom_ops_lib", model, line
    )


def _first_lines(tree: ast.Module) -> Iterable[tuple[str, int]]:
    """Of each variable that is set once, to a string with the same lines as in the file."""
    stored = [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store]
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Constant(str(text)) as value):
                same = value.lineno + text.count("\n") == value.end_lineno
                if same and stored.count(name) == 1:
                    yield name, value.lineno


def _direct_launch(name: str, described: dict[str, Any]) -> Solution:
    files = {_inside(each["path"]): each.get("content", "") for each in described["sources"]}
    if len(files) < len(described["sources"]):
        raise Malformed("two of the solution's sources have one path")
    build = described.get("build", {})
    listed = {
        key: list(map(_inside, build.get(key, ())))
        for key in ("binding_sources", "kernel_sources", "include_dirs")
    }
    code = sorted(path for path in files if path.endswith(_SOURCES))
    glue = listed["binding_sources"] or [path for path in code if "PYBIND11_MODULE" in files[path]]
    kernels = listed["kernel_sources"] or [path for path in code if path not in glue]
    file, _, model = (
        described.get("entry", {}).get("model", "ModelNew.py::ModelNew").partition("::")
    )
    for needed in (*glue, *kernels, file := _inside(file)):
        if needed not in files:
            raise Malformed(f"the solution has no source {needed}")
    if not (glue and kernels and model):
        lack = "PYBIND11_MODULE" if not glue else "kernel's source" if model else "model's class"
        raise Malformed(f"the solution has no {lack}")
    modules = _MODULE.findall("".join(files[path] for path in glue))
    folders = [".", *(str(PurePosixPath(path).parent) for path in files)]
    return Solution(
        [name, *filter(None, [described.get("problem")])],
        {},
        files,
        [*kernels, *glue],
        listed["include_dirs"] or list(dict.fromkeys(folders)),
        build.get("module_name") or next(iter(modules), "benchmark_ops"),
        (file, model),
    )


def _inside(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or ".." in path.parts:
        raise Malformed(f"the path {text} leads out of the solution")
    return str(path)
