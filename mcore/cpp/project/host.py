"""An operator's host code: choosing its sources, building them and reading its definition."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mcore.chip import Chip, chips_named
from mcore.cpp.project.definition import Definition, definition_of
from mcore.cpp.project.directory import Directory, names_chip, plain
from mcore.cpp.project.host_build import HostBuilder
from mcore.cpp.project.host_process import HostProcess
from mcore.cpp.project.tiling_structs import TilingStructs
from mcore.cpp.toolchain.build import BuildError, Unsupported


class Host(NamedTuple):
    definition: Definition
    structs: TilingStructs
    process: HostProcess
    chip: Chip


class SeveralOperators(ValueError):
    """A directory defines several operators. `names` lists them."""

    def __init__(self, message: str, names: list[str]) -> None:
        super().__init__(message, names)
        self.names = names

    def __str__(self) -> str:
        return str(self.args[0])


class OtherChip(ValueError):
    """The operator is not configured for the chip that was asked for."""


def build_host(
    directory: Directory,
    name: str | None,
    chip: Chip,
    insists_on_chip: bool,
    options: Sequence[str],
    extra_sources: Sequence[Path],
) -> Host:
    """If the operator lacks `chip`, it is built for one that it has, unless the caller insists."""
    builder = HostBuilder(options, extra_sources)
    inference = directory.inference_sources()
    sources = [*directory.host_sources(chip), *extra_sources, *inference]
    own, errors = builder.compile(dict.fromkeys(sources, directory.host_includes()))
    # The definition settles types without graph mode's code, which needs more of the toolkit.
    fatal = [
        error
        for source, error in errors.items()
        if not (source in inference and isinstance(error, Unsupported))
        and not directory.is_left_over(source)
    ]
    if fatal:
        raise next((error for error in fatal if isinstance(error, Unsupported)), fatal[0])
    needed = [unit for unit in own if unit.source not in inference]
    borrowed = [unit for unit in own if unit.source in inference]
    has_own_aclnn = directory.aclnn_type == "aclnn_exclude"
    process = HostProcess(builder.link(needed, borrowed), (), has_own_aclnn)
    described = process.describe(chip)
    operator = _chosen(described["operators"], name, directory)
    config = _config(operator, chip)
    if config is None:
        other = _other_chip(operator, chip if insists_on_chip else None)
        return build_host(directory, name, other, True, options, extra_sources)

    # The repository links all its operators together, so one may use another's code.
    tried, failures = set(sources), list[BuildError]()
    while found := _to_borrow(directory, chip, operator, process.program.undefined, tried):
        units, errors = builder.compile(found)
        tried |= found.keys()
        borrowed, failures = borrowed + units, failures + list(errors.values())
        process = HostProcess(builder.link(needed, borrowed), failures, has_own_aclnn)
        described = process.describe(chip)
        operator = _chosen(described["operators"], operator["name"], directory)
    if not operator["tiles"]:
        message = f"{operator['name']} has no tiling function"
        advice = "register one with SetTiling or IMPL_OP_OPTILING, or give its file with sources="
        raise failures[0] if failures else BuildError(f"the source is wrong: {message}", advice)
    structs = TilingStructs(operator["name"], described["structs"])
    return Host(definition_of(operator, config), structs, process, chip)


def _chosen(operators: list[dict[str, Any]], name: str | None, directory: Directory) -> Any:
    """The operator of that name, or else the directory's, or else the only one."""
    by_name = {plain(operator["name"]): operator for operator in operators}
    if not by_name:
        message = f"nothing in {directory.host} defines an operator with OP_ADD"
        raise BuildError(f"the source is wrong: {message}")
    if found := by_name.get(plain(name or directory.path.name)):
        return found
    if name is None and len(by_name) == 1:
        return operators[0]
    names = [operator["name"] for operator in by_name.values()]
    if name is None:
        message = f"{directory.path} defines {', '.join(names)}; choose one with name="
        raise SeveralOperators(message, names)
    raise ValueError(f"{directory.path} defines {', '.join(names)}, but not {name}")


def _emulated(unit: str) -> Chip | None:
    try:
        return chips_named(unit)[0]
    except ValueError:
        return None


def _config(operator: dict[str, Any], chip: Chip) -> dict[str, Any] | None:
    """The configuration for the chip's family, or else for one with the same cores."""
    configs: list[dict[str, Any]] = operator["configs"][::-1]
    exact = [config for config in configs if names_chip(config["name"], chip)]
    alike = [c for c in configs if (other := _emulated(c["name"])) and other.arch == chip.arch]
    return next(iter(exact + alike), None)


def _other_chip(operator: dict[str, Any], insisted: Chip | None) -> Chip:
    name, units = operator["name"], [config["name"] for config in operator["configs"]]
    if not units:
        raise BuildError(f"the source is wrong: the definition of {name} never calls AddConfig")
    other = next(filter(None, map(_emulated, units)), None)
    if other is None:
        raise Unsupported(dict.fromkeys(units, f"a chip that {name} is configured for"))
    if insisted:
        raise OtherChip(f"{name} is configured for {', '.join(units)}, not for {insisted.name}")
    return other


def _to_borrow(
    directory: Directory,
    chip: Chip,
    operator: dict[str, Any],
    undefined: list[str],
    tried: set[Path],
) -> dict[Path, list[Path]]:
    """More sources that may have what the host program lacks, and their include directories."""
    if not ((wanted := _wanted(operator, undefined)) or directory.dependencies):
        return {}
    # A tiling template registers itself, so no missing symbol leads to a dependency's.
    template = rf'REGISTER_\w*TEMPLATE\w*\(\s*"?{operator["name"]}"?\s*,'

    def may_help(source: Path, owner: Directory) -> bool:
        text = source.read_text("latin-1")
        words = set(re.findall(r"\w+", text))
        is_template = owner is not directory and re.search(template, text)
        return bool(is_template) or any(names <= words for names in wanted)

    borrowed = directory.borrowed_sources(chip, not operator["tiles"]).items()
    owners = {
        file: owner for file, owner in borrowed if file not in tried and may_help(file, owner)
    }
    if not (owners or operator["tiles"]):
        owners = directory.stray_tilings(operator["name"], chip)
    return {file: owner.host_includes() for file, owner in owners.items() if file not in tried}


def _wanted(operator: dict[str, Any], undefined: list[str]) -> list[set[str]]:
    """For each thing that is missing, the names that a source which defines it must have.

    A method's class counts too, since most tilings have methods of the same names.
    """
    names = (re.split(r"[(<\[]", symbol.rpartition(" for ")[2])[0] for symbol in undefined)
    wanted = [set(re.findall(r"\w+", name.strip().rpartition(" ")[2])[-2:]) for name in names]
    if not (operator["tiles"] and operator["infers_shapes"]):
        wanted.append({operator["name"]})
    return wanted
