"""Operator projects as subjects of `check`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from launcher import problems
from launcher.check.subjects import Settings, Watch
from launcher.projects.source import Source
from mcore import Device, KernelError
from mcore.cpp import BuildError, Refused
from mcore.cpp.project.host import OtherChip, SeveralOperators
from mcore.testing import Trial
from mcore.testing.projects import invention
from mcore.testing.projects.problem import ProjectProblem
from mcore.testing.projects.project import Listed, Project
from mcore.testing.projects.references import BadReference
from mcore.testing.projects.setups import Setup, Skipped
from mcore.testing.projects.task_reference import TaskReference


class ProjectSubject:
    """The operators that one directory defines."""

    def __init__(self, settings: Settings) -> None:
        self._settings, source = settings, settings.source
        try:
            self._projects = {source: source.build()}
        except SeveralOperators as error:
            sources = [source._replace(name=name) for name in error.names]
            self._projects = {each: each.build() for each in sources}
        except OtherChip as error:
            raise Skipped(str(error)) from None
        except (ValueError, OSError) as error:
            raise BuildError(str(error)) from None
        self._built: set[Project] = set()
        """The projects whose kernel a case has built, or has failed to build."""
        projects = list(self._projects.values())
        self.name = ", ".join(project.definition.name for project in projects)
        self.chip = projects[0].op.chip

    def load_reference(self, watch: Watch) -> str | None:
        path = None
        for source, project in self._projects.items():
            try:
                project.load_reference(source.reference_file(project.names))
            except ValueError as error:
                raise BadReference(str(error)) from None
            if project.reference:
                project.reference.watch, path = watch, str(project.reference.file)
        return path

    def cases(self) -> Iterator["ProjectCase | tuple[str, ValueError]"]:
        """Without a reference nothing tells a valid case from another, so none is invented."""
        for source, project in self._projects.items():
            tasks = [Listed(each.name, each) for each in project.task_setups()]
            listed, invented = tasks or project.listed, []
            if not (tasks or project.has_rows_for_chip()):
                why = "no reference; see --invent"
                if project.reference or self._settings.invent:
                    try:
                        invented = list(invention.invented(project, {}))
                    except invention.NotInvented as error:
                        why = str(error)
                listed = [*listed, *(Listed(str(each), each) for each in invented)]
                if not invented:
                    lack = "no case table" + " for this chip" * bool(listed)
                    yield project.definition.name, Skipped(f"it has {lack}, and {why}")
            for name, setup, foreign in listed:
                if isinstance(setup, Setup):
                    case = ProjectCase(
                        name, setup, project, source, self._settings, foreign, self._built
                    )
                    if setup in invented:
                        case.is_invented = True
                        case.guess = invention.guess(project.definition, setup)
                    yield case
                else:
                    yield (
                        name,
                        _other_generation(setup)
                        if foreign and isinstance(setup, Refused)
                        else setup,
                    )

    def build_kernel(self) -> None:
        for project in self._projects.values():
            if project not in self._built:
                project.op.kernel()


def _other_generation(refusal: Refused) -> Skipped:
    return Skipped(f"it is for another generation of chip: {refusal}")


@dataclass
class ProjectCase:
    name: str
    setup: Setup
    project: Project
    source: Source
    settings: Settings
    foreign: bool
    built: set[Project]
    is_invented: bool = False
    guess: str = ""

    def __str__(self) -> str:
        reference, sizes = self.project.reference, self.setup.task_sizes
        if sizes and isinstance(reference, TaskReference):
            return f"{', '.join(reference.task.spelt(sizes))} ({self.setup})"
        return str(self.setup)

    @property
    def elements(self) -> int:
        return self.setup.elements

    def shrunk(self, elements: int) -> "ProjectCase | None":
        setup = self.project.shrunk(self.setup, elements)
        return replace(self, setup=setup) if setup else None

    @cached_property
    def _problem(self) -> ProjectProblem:
        return self.project.problem({"setup": self.setup}, self.settings.seed)

    def build(self, device: Device) -> None:
        try:
            if self._problem.is_empty:
                raise Skipped("every output is empty, so nothing is launched")
            self._problem.plan(device.chip, self._cores(device))
            self.built.add(self.project)
        except Refused as refusal:
            raise (_other_generation(refusal) if self.foreign else refusal) from None
        except (BuildError, KernelError):
            self.built.add(self.project)
            raise

    def run(self, device: Device) -> Trial:
        return self._problem.launch(device, self._cores(device))

    def _cores(self, device: Device) -> int:
        return min(self.settings.cores or device.chip.vector_cores, device.chip.vector_cores)

    def compare(self, trial: Trial) -> None:
        problem = self._problem
        del self._problem  # The case stays in its list, and its arrays must not.
        problem.compare(trial)
        if self.foreign and (trial.error or any(f.severity == "error" for f in trial.findings)):
            trial.remarks.append(
                "a case that fails is from a table for another generation of chip; "
                "this chip's tiling takes it, but its kernel may not be meant for it"
            )
        if self.is_invented and not trial.error and (why := invention.trivial(problem)):
            trial.compared.clear()
            trial.remarks.append(f"a match does not count, since {why}")
        if self.is_invented and trial.error and not self.guess:
            self.guess = invention.guess_at_scalars(problem.inputs, trial.reports)

    def command(self) -> str:
        settings = self.settings
        case = {"setup": self.setup, "cores": settings.cores}
        options = {"seed": settings.seed or None, **settings.device}
        return problems.command_line(self.source, self.project, case, **options)
