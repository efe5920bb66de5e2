"""MultiKernelBench solutions as subjects of `check`: a model with its kernel, against a task."""

import ast
import shlex
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from launcher.check import judging, solution_files
from launcher.check.subjects import NotLaunched, Settings, Watch
from mcore import Chip, Device, Finding, KernelError, KernelWarning
from mcore.asc.compat import imports
from mcore.cpp import BuildError, Refused, Unsupported
from mcore.cpp.aclnn.interface import Interface, loaded
from mcore.cpp.extension import npu
from mcore.cpp.extension.sources import Extension
from mcore.cpp.toolchain import objects
from mcore.cpp.toolchain.options import directories
from mcore.findings import Frame, Site
from mcore.numerics.host_arrays import as_array
from mcore.testing import Mismatch, Trial
from mcore.testing.projects import results, tasks
from mcore.testing.projects.references import BadReference, blamed
from mcore.testing.projects.tolerances import Inconclusive

_CHIP = "Ascend910B2"
"""The benchmark's."""


def extracted(solution: solution_files.Solution) -> tuple[Path, Path, Path]:
    """The directories of its operator, its extension and its model, in the build cache.

    They are apart, so that an edit of one part does not build the others again.
    """
    project = {f"operator/{path}": text for path, text in solution.project.items()}
    code = {path: text for path, text in solution.files.items() if not path.endswith(".py")}
    operator = objects.headers(project) / "operator"
    return operator, objects.headers(code), objects.headers(solution.files)


class SolutionSubject:
    def __init__(self, settings: Settings) -> None:
        self.settings, source = settings, settings.source
        self.path = Path(source.path).expanduser().absolute()
        self.chip = source.chip or Chip.of(_CHIP)
        try:
            self._solution = solution = solution_files.read(self.path)
        except solution_files.Malformed as error:
            raise BuildError(str(error)) from None
        self.name = solution.names[0]
        self.task: tasks.Task | None = None
        self.watch: Watch = nullcontext
        self._npu: npu.Npu | None = None
        self._errors: list[KernelError] = []
        self._space: dict[str, Any] | None = None
        self._project, top, self._folder = extracted(solution)
        self._model = self._compiled_model()
        include = [*directories(source.include), *(top / each for each in solution.include)]
        files = [top / each for each in solution.sources]
        include = [each for each in include if each.is_dir()]
        extension = Extension(solution.module, files, include, source.defines)
        self._prepared = npu.prepare(self.chip, self._interface, [extension])

    def _compiled_model(self) -> Any:
        solution = self._solution
        file, line = solution.model[0], solution.model_line
        text = "\n" * (line - 1 if line else 0) + solution.files[file]
        try:
            return compile(text, self.path if line else self._folder / file, "exec")
        except SyntaxError as error:
            raise BuildError(f"{error.filename}:{error.lineno}: {error.msg}") from None

    def _interface(self) -> Interface:
        source = self.settings.source
        if not self._solution.project:
            return Interface([], self.chip)
        try:
            operators = loaded(self._project, self.chip, source.include, source.defines)
            interface = Interface(operators, self.chip)
        except ValueError as error:
            raise BuildError(f"the source is wrong: {error}") from None
        for operator in operators:  # Glue may never call it, and it must build all the same.
            with Device(self.chip).current():
                operator.kernel()
        return interface

    def load_reference(self, watch: Watch) -> str | None:
        try:
            file = next(filter(None, self._task_files()), None)
        except ValueError as error:
            raise BadReference(str(error)) from None
        if file is None:
            return None
        with blamed(file):
            if not tasks.is_task(ast.parse(file.read_bytes(), file)):
                raise ValueError("it is no task, with a class `Model` and `get_inputs`")
        self.task, self.watch = tasks.Task(file), watch
        return str(file)

    def _task_files(self) -> Iterator[Path | None]:
        """Unless one is given, where a checkout of the benchmark has it."""
        source, names = self.settings.source, self._solution.names
        sources = [source]
        if source.reference is None:
            beside = self.path.with_name(f"cuda_model_{names[0]}.py")
            yield beside if beside.is_file() else None
            folders = (above / "reference" for above in self.path.parents)
            sources = [source._replace(reference=str(each)) for each in folders if each.is_dir()]
        yield from (each.reference_file([name]) for each in sources for name in names)

    @contextmanager
    def referring(self) -> Iterator[tasks.Task]:
        """For calls of the task's code."""
        assert self.task
        with self.watch(), blamed(self.task.file):
            yield self.task

    def cases(self) -> Iterator["SolutionCase | tuple[str, ValueError]"]:
        if not self.task:
            yield self.name, ValueError("it has no task; give one with --reference")
            return
        with self.referring() as task:
            groups, elements = len(task.instance({}, device="meta").groups), task.elements({})
        for group in range(groups):
            name = task.file.stem + f"-{group}" * (groups > 1)
            yield SolutionCase(name, elements, self, group)

    def build_kernel(self) -> None:
        if not self._npu:
            self.attach(Device(self.chip))

    def attach(self, device: Device) -> npu.Npu:
        if not self._npu:
            self._npu = npu.Npu(
                device,
                self._prepared,
                self._errors.append,
                lambda: judging.abandon(self._errors[-1]),
            )
            imports.install()
        return self._npu

    def namespace(self, of_task: dict[str, Any]) -> dict[str, Any]:
        """The model's module. It shares the task's names, and the task's own values prevail."""
        if self._space is None:
            file, name = self._solution.model
            space = of_task | {"__file__": str(self._folder / file), "__name__": "solution"}
            sys.dont_write_bytecode = True
            try:
                exec(self._model, space)
            except Exception as error:
                where = self.frame(error)
                raise BuildError(f"{where.file}:{where.line}: {_said(error)}") from None
            if name not in space:
                raise BuildError(f"{self.path} defines no {name}")
            self._space, space["ModelNew"] = space, space[name]
        self._space |= {name: value for name, value in of_task.items() if name[:2] != "__"}
        return self._space

    def frame(self, error: BaseException) -> Frame:
        """The model's own line that raised."""
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [each for each in frames if each.filename == self._model.co_filename]
        last = theirs[-1] if theirs else None
        return (
            Frame(last.filename, last.lineno or 0, last.name)
            if last
            else Frame(str(self.path), 1, "")
        )


@dataclass
class SolutionCase:
    name: str
    elements: int
    subject: SolutionSubject
    group: int
    sizes: tasks.Sizes = field(default_factory=dict)
    guess: str = ""
    _result: Any = None
    _without_kernels: Any = None
    """The result when no launch is carried out."""
    _instance: tasks.Instance | None = None

    def __str__(self) -> str:
        with self.subject.referring() as task:
            inputs = task.instance(self.sizes, device="meta").groups[self.group]
            named = [each for each in task.spelt(self.sizes) if not each[0].isdigit()]
        shapes = " ".join(str(list(each.shape)) for each in inputs if hasattr(each, "numel"))
        return f"{', '.join(named)} (inputs {shapes})" if named else f"inputs {shapes}"

    def shrunk(self, elements: int) -> "SolutionCase | None":
        with self.subject.referring() as task:
            sizes = task.shrunk(elements)
            smaller = task.elements(sizes)
        fresh = SolutionCase(self.name, smaller, self.subject, self.group, sizes)
        return fresh if smaller < self.elements else None

    def build(self, device: Device) -> None:
        self.subject.attach(device)

    def run(self, device: Device) -> Trial:
        subject, trial = self.subject, Trial(device.chip.vector_cores)
        with subject.referring() as task:
            self._instance = task.instance(self.sizes, subject.settings.seed)
            of_task = task.namespace(self.sizes)
        space, host = subject.namespace(of_task), subject.attach(device).host
        host.refusal, host.operators = "", set()
        forward = partial(_forward, task, space, self._instance.groups[self.group], device)
        with (
            warnings.catch_warnings(record=True, action="always") as warned,
            device.recording() as trial.reports,
        ):
            try:
                self._result = forward()
            except KernelError as error:
                trial.error = error
            except (BuildError, MemoryError):
                raise
            except (Exception, SystemExit) as error:
                trial.error = self._failure(error, device, launched=bool(trial.reports))
        if trial.reports and not trial.error:
            # A model that fails without its kernels does need them.
            with host.withholding(len(trial.reports)), suppress(Exception, SystemExit):
                self._without_kernels = forward()
        known = {finding.identity() for finding in trial.findings}
        said = [each.message.finding for each in warned if isinstance(each.message, KernelWarning)]
        trial.warnings = [finding for finding in said if finding.identity() not in known]
        if host.operators:
            trial.remarks.append(
                f"torch's own operators ran too: {', '.join(sorted(host.operators))}"
            )
        return trial

    def _failure(self, error: BaseException, device: Device, launched: bool) -> KernelError | None:
        """What it means that the model has raised. None says that it launches no kernel."""
        ours = self.subject.attach(device)
        host, module = ours.host, getattr(getattr(error, "obj", None), "__name__", "")
        if host.missed:
            own = {function.second_phase for function in ours.interface.functions.values()}
            if own and not launched and not any(map(ours.mentions, own)):
                return None
            raise Unsupported(dict.fromkeys(host.missed, "a built-in operator"))
        if isinstance(error, AttributeError) and module.startswith("torch_npu"):
            raise Unsupported({f"{module}.{error.name}": "a part of torch_npu"})
        if isinstance(error, NotImplementedError) and "forward" not in str(error):
            raise Unsupported({_said(error): "a part of torch on the NPU"})
        if host.refusal:
            raise Refused(host.refusal)
        site = Site((self.subject.frame(error),), "")
        return KernelError(
            [Finding("crash", f"the model raised {_said(error)}", (site,), fatal=True)]
        )

    def compare(self, trial: Trial) -> None:
        instance, result, without_kernels = self._instance, self._result, self._without_kernels
        self._instance = self._result = self._without_kernels = None
        if trial.error or not trial.reports or not instance:
            return
        import torch

        inputs = instance.groups[self.group]
        needs_no_work = _needs_no_work(result, inputs)  # The reference may change them.
        with self.subject.referring(), torch.no_grad():
            expected = instance.model(*inputs)
        try:
            compared = _compared("the result", result, expected, trial.remarks)
        except Mismatch as mismatch:
            trial.error = mismatch
            return
        if not (compared and _matches(without_kernels, expected)):
            trial.compared += compared
        elif needs_no_work:
            trial.remarks.append("on these inputs, a kernel that does nothing would match too")
        else:
            raise NotLaunched("its result is just as right when its kernels are not run")

    def command(self) -> str:
        settings, task = self.subject.settings, self.subject.task
        words = ["mcore", "check", settings.source.path, "--reference", str(task and task.file)]
        words += ["--seed", str(settings.seed)] * bool(settings.seed)
        return shlex.join([*words, "--budget", f"{settings.budget:g}"])


def _said(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"


def _forward(task: tasks.Task, space: dict[str, Any], inputs: Sequence[Any], device: Device) -> Any:
    import torch

    with device.current(), torch.no_grad():
        model = task.model(space, "ModelNew").model.to("npu")
        result = model(*map(_on_npu, inputs))
        torch.npu.synchronize()
        return _on_cpu(result)


def _on_npu(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_on_npu, value))
    return value.to("npu") if hasattr(value, "numel") else value


def _on_cpu(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_on_cpu, value))
    return value.cpu() if hasattr(value, "numel") else value


def _compared(name: str, actual: Any, expected: Any, remarks: list[str]) -> list[str]:
    """The names of the results that are right. Raises `Mismatch` for the first that is not."""
    if isinstance(expected, list | tuple):
        if not isinstance(actual, list) or len(actual) != len(expected):
            raise Mismatch(f"{name} is not a sequence of {len(expected)}, as the reference's is")
        pairs = enumerate(zip(actual, expected))
        return [each for n, pair in pairs for each in _compared(f"{name}[{n}]", *pair, remarks)]
    if not hasattr(expected, "numel"):
        if hasattr(actual, "numel") or actual != expected:
            raise Mismatch(f"{name} is {actual!r}, but the reference has {expected!r}")
    elif (kind := getattr(actual, "dtype", type(actual).__name__)) != expected.dtype:
        raise Mismatch(f"{name} is of {kind}, but the reference's is of {expected.dtype}")
    elif actual.shape != expected.shape:
        shapes = tuple(actual.shape), tuple(expected.shape)
        raise Mismatch(f"{name} has shape {shapes[0]}, but the reference has {shapes[1]}")
    else:
        tolerance = tasks.tolerance(str(kind).removeprefix("torch."))
        wanted = results.Wanted(as_array(expected), tolerance, False, False)
        try:
            results.compare_one(name, as_array(actual), wanted)
        except Inconclusive as reason:
            remarks.append(str(reason))
            return []
    return [name]


def _matches(actual: Any, expected: Any) -> bool:
    try:
        return bool(_compared("", actual, expected, []))
    except Mismatch:
        return False


def _needs_no_work(result: Any, inputs: Sequence[Any]) -> bool:
    """Whether each of its tensors is zero or an input, as is a ReLU of positive numbers."""
    given = [each.flatten() for each in tasks.tensors_in(inputs)]
    flat = (each.flatten() for each in tasks.tensors_in(result))
    return all(
        not each.any() or any(each.dtype == x.dtype and each.equal(x) for x in given)
        for each in flat
    )
