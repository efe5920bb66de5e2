"""Finding operators: those in `kernels`, and a user's own file."""

import sys
from functools import cache
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from launcher.values import choice
from mcore.testing import Operator

_KERNELS = Path(__file__).resolve().parent.parent / "kernels"


def shipped() -> list[str]:
    """The names of the operators in `kernels`, without importing any."""
    return sorted(path.parent.name for path in _KERNELS.glob("*/tiling.py"))


@cache
def load(spec: str) -> tuple[str, Operator]:
    """The operator that `--op` means, and the spelling that finds it again."""
    path, _, attribute = spec.rpartition(":") if ".py:" in spec else (spec, "", "OPERATOR")
    file = Path(path).expanduser()
    if file.resolve().parent == _KERNELS and file.is_dir():
        spec = file.resolve().name
    elif file.suffix.lower() == ".py" or "/" in path:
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
    """Import it as Python would a script: the modules beside it can be imported too."""
    name = (file.resolve().name if file.is_dir() else file.stem).replace(".", "_")
    folder = file.resolve().parent
    if file.is_dir():
        file /= "__init__.py"
    if name in sys.modules or name in sys.stdlib_module_names or name in ("kernels", "launcher"):
        name += "_operator"
    loader = SourceFileLoader(name, str(file.resolve()))
    spec = spec_from_file_location(name, loader.path, loader=loader)
    assert spec
    sys.path.append(str(folder))
    module = sys.modules[name] = module_from_spec(spec)
    loader.exec_module(module)
    return module


def _export(module: ModuleType, attribute: str, where: str) -> Operator:
    operator = getattr(module, attribute, None)
    if not isinstance(operator, Operator):
        raise ValueError(f"{where} does not set {attribute} = mcore.Operator(...)")
    return operator
