"""An operator's kernel, built as the toolkit builds it: once for each column and tiling key."""

import re
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from mcore.chip import Chip
from mcore.cpp.bindings.data_types import TYPES_BY_NAME
from mcore.cpp.kernel import CppKernel, load
from mcore.cpp.project.definition import Column, Definition
from mcore.cpp.project.directory import Directory, plain
from mcore.cpp.project.keys import PROBE, Keys, Selection
from mcore.cpp.project.tiling_structs import TilingStructs
from mcore.cpp.toolchain import build, libraries
from mcore.cpp.toolchain.cache import entry, provide
from mcore.cpp.toolchain.options import compiler_options, sources
from mcore.cpp.toolchain.source import Source

_ALWAYS = ["MCORE_PROJECT", "HIGH_PERFORMANCE=1"]


class Variants:
    def __init__(
        self,
        directory: Directory,
        definition: Definition,
        structs: TilingStructs,
        chip: Chip,
        include: Sequence[Path],
        defines: Sequence[str],
    ) -> None:
        self._directory, self._definition, self._structs = directory, definition, structs
        self._chip, self._given_include, self._given_defines = chip, include, defines
        self.options = directory.kernel_options(definition.name, chip)
        self._probe, self.kernel = cache(self._probed), cache(self._built)

    @cached_property
    def source(self) -> Path:
        """The file with the kernel's entry."""
        definition, directory = self._definition, self._directory
        named = self.options.source or definition.settings.get("opFile.value")
        names = [*filter(None, [named]), definition.name, directory.path.name]
        if found := directory.kernel_source(self.options.folder, names, self._chip):
            return found
        snake = re.sub(r"(?<=.)(?=[A-Z])", "_", definition.name).lower()
        wanted = (named or snake).removesuffix(".cpp")
        raise build.BuildError(
            f"the source is wrong: {directory.kernel / self.options.folder} has no {wanted}.cpp"
        )

    @cached_property
    def _include(self) -> list[Path]:
        return [*self._given_include, *self.options.include, *self._directory.kernel_includes()]

    def keys(self, column: Column) -> Keys:
        return self._probe(column)[0]

    def _defines(self, column: Column) -> list[str]:
        defines, seen = [*_ALWAYS, *self._chip.arch.project_macros, *self.options.defines], set()
        for port, dtype, form in zip(self._definition.ports, *column):
            name = port.name.upper() + "_REF" * (port.name.upper() in seen)
            seen.add(name)
            element = TYPES_BY_NAME[dtype]
            defines += f"ORIG_DTYPE_{name}={element.constant}", f"FORMAT_{name}=FORMAT_{form}"
            defines += [f"DTYPE_{name}={element.cpp}"] if element.cpp else []
        return [*defines, *self._given_defines]

    def _wrapped(self, before: str) -> Path:
        """A file that includes the kernel's after some generated text."""
        if '"' in str(self.source):
            raise build.Unsupported({str(self.source): "a path with a quotation mark; rename it"})
        text = f'#line 1 "<generated from the host>"\n{before}\n#include "{self.source}"\n'
        text += libraries.pragma("source", self.source)
        name = self.source.name
        made = provide(entry("include", [text]), lambda work: (work / name).write_text(text))
        return made / name

    def _probed(self, column: Column) -> tuple[Keys, str]:
        """The kernel's tiling keys for a column, and the name of its entry function."""
        options = compiler_options(self._chip, self._include, self._defines(column))
        probes = sources(self._wrapped(PROBE), self._chip, options, rewrite=False)
        texts = {each: each.text for each in probes.values()}
        numbers = [TYPES_BY_NAME[dtype].number for dtype in column.dtypes]
        inputs = len(self._definition.inputs)
        keys = Keys("".join(texts.values()), numbers[:inputs], numbers[inputs:])
        return keys, self._entry(list(texts))

    def _entry(self, probes: list[Source]) -> str:
        names = list(dict.fromkeys(name for probe in probes for name in probe.kernels))
        definition = self._definition
        wanted = definition.settings.get("opInterface.value") or definition.name
        for name in names:
            if plain(name) == plain(wanted) or len(names) == 1:
                return name
        message = f"{self.source.name} has no __global__ function for {wanted}"
        raise build.BuildError(f"the source is wrong: {message}")

    def _built(self, column: Column, key: int, deterministic: bool) -> CppKernel:
        keys, name = self._probe(column)
        selected: Selection | None = keys.select(key)
        if selected is None:
            raise ValueError(f"{self.source.name} has no tiling key {key} for these types")
        registered, generated = keys.structs(), self._structs.layout(key)
        choices = [("1", selected.struct)] if selected.struct else []
        choices += registered or ([("1", generated.name)] if generated else [])
        lines = [
            self._structs.declarations(keys.defines),
            "#undef REGISTER_TILING_DEFAULT\n#define REGISTER_TILING_DEFAULT(...)\n#if 0",
            *(f"#elif {when}\n#define McoreTiling {struct}" for when, struct in choices),
            "#endif",
        ]
        kernel = load(
            self._wrapped("\n".join(lines)),
            name,
            template=list(selected.template.values()),
            include=self._include,
            defines=[f"DETERMINISTIC_MODE={deterministic:d}", *self._defines(column)],
            chip=self._chip,
            kernel_type=selected.kernel_type,
            tiling_key=key,
        )
        self._check_parameters(kernel)
        return kernel

    def _check_parameters(self, kernel: CppKernel) -> None:
        definition, parameters = self._definition, kernel.entry.parameters
        shapes = ["the outputs' shapes"] * any(port.computed_shape for port in definition.outputs)
        wanted = [*(port.name for port in definition.ports), *shapes, "workspace", "tiling"]
        if len(parameters) != len(wanted) or any(each.kind != "pointer" for each in parameters):
            raise build.BuildError(
                f"the source is wrong: {kernel.__name__} takes "
                f"({', '.join(each.name for each in parameters)}), but its definition gives it a "
                f"GM_ADDR for each of ({', '.join(wanted)})"
            )
