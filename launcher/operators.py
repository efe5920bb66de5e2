"""Finding operators: those in `kernels`, and a user's own file."""

import sys
from functools import cache
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from launcher.values import choice
from mcore.testing import Operator

if TYPE_CHECKING:
    from mcore.testing import Problem
    from mcore.testing.projects.problem import ProjectProblem
    from mcore.testing.projects.project import Project

    AnyOperator = Operator | Project
    AnyProblem = Problem | ProjectProblem

_KERNELS = Path(__file__).resolve().parent.parent / "kernels"


def shipped() -> list[str]:
    """The names of the operators in `kernels`, without importing any."""
    return sorted(path.parent.name for path in _KERNELS.glob("*/tiling.py"))


@cache
def load(spec: str) -> tuple[str, Operator]:
    """The operator that `--op` means, and the spelling that finds it again."""
    path, _, attribute = spec.rpartition(":") if ".py:" in spec else (spec, "", "OPERATOR")
    file = Path(path).expanduser()
    if file.suffix.lower() == ".py" or "/" in path:
        return spec, _export(_from_file(file), attribute, path)
    spec = choice(spec, shipped(), "operator", " or give a path such as my_op.py")
    found = find_spec("kernels")
    if not found or not found.origin or Path(found.origin).resolve().parent != _KERNELS:
        raise ImportError(
            f"another module named kernels, at {found and found.origin}, hides mcore's operators; "
            "take it off the path, or use an environment without it"
        )
    return spec, _export(import_module(f"kernels.{spec}"), attribute, spec)


def _from_file(file: Path) -> ModuleType:
    """Import a module of a package by its full name, and any other as Python would a script."""
    file.stat()
    file = file.resolve()
    packages = list(takewhile(lambda folder: (folder / "__init__.py").exists(), file.parents))
    if packages or file.is_dir():
        root = (packages or [file])[-1].parent
        sys.path.insert(0, str(root))
        name = ".".join(file.relative_to(root).with_suffix("").parts)
        return import_module(name.removesuffix(".__init__"))
    name = file.stem.replace(".", "_")
    if name in sys.modules or name in sys.stdlib_module_names:
        name += "_operator"
    loader = SourceFileLoader(name, str(file))
    spec = spec_from_file_location(name, file, loader=loader)
    assert spec
    sys.path.insert(0, str(file.parent))
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


def _export(module: ModuleType, attribute: str, where: str) -> Operator:
    operator = getattr(module, attribute, None)
    if not isinstance(operator, Operator):
        raise ValueError(f"{where} does not set {attribute} = mcore.Operator(...)")
    return operator
