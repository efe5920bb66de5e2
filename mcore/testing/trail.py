"""The trail of a wrong element: the instructions that made it, back to the operator's inputs."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import count
from math import isfinite, isnan
from typing import TYPE_CHECKING, Any

import numpy as np

from mcore.core.provenance import Link, Source
from mcore.findings import KernelError
from mcore.grid import CoreId
from mcore.numerics.formats import DataType, uint8
from mcore.runtime.device import Device
from mcore.runtime.launch import Launch
from mcore.runtime.report import Report
from mcore.runtime.reruns.post_mortem import has_terminal
from mcore.runtime.reruns.tracer import Tracer, links_behind
from mcore.testing.stores import Place, last_stored

if TYPE_CHECKING:
    from mcore.testing.problem import Trial

_MAX_RUNS = 12
_MAX_INSTRUCTIONS = 4_000_000
_MAX_BYTES = 1 << 32
"""What all the reruns together may issue, and move to or from GM."""
_PATIENCE_SECONDS = 30
_SHOWN_LINKS = 32


class Trail:
    """`links` has the last store first. Each link's sources lead to later ones."""

    def __init__(self, element: str, root: Link | None, remark: str = "") -> None:
        self.element, self.links, self.remark = element, links_behind(root), remark
        self.origins: list[tuple[Link, str]] = [*_origins(root)]
        """Where a NaN or an infinity arose, and how. The earliest is last."""
        total = len(self.links)
        on_the_way = {link for link, _ in self.origins}
        self.links = [x for n, x in enumerate(self.links) if n < _SHOWN_LINKS or x in on_the_way]
        self._hidden = total - len(self.links)
        self._numbers = {link: number for number, link in enumerate(self.links, 1)}

    @property
    def culprit(self) -> Link | None:
        """Where a NaN or an infinity first arose, or else the last instruction that computed."""
        # A constant infinity, as in a mask, is there on purpose.
        made = [link for link, _ in self.origins if any(each.memory for each in link.sources)]
        computing = (link for link in self.links if link.computes)
        return made[-1] if made else next(computing, self.links[0] if self.links else None)

    def as_json(self) -> dict[str, Any]:
        steps = [
            {
                "core": str(CoreId(link.site.core_kind, link.site.core)),
                "instruction": link.site.instruction,
                "file": link.site.file,
                "line": link.site.line,
                "stack": [frame._asdict() for frame in link.site.stack],
                "value": _number(link.value, link.dtype),
                "sources": [*map(self._source, link.sources)],
                "remark": link.remark,
            }
            for link in self.links
        ]
        origins = [{"step": self._numbers[link], "text": text} for link, text in self.origins]
        return {
            "element": self.element,
            "steps": steps,
            "hidden_steps": self._hidden,
            "origins": origins,
            "remark": self.remark,
        }

    def _source(self, source: Source) -> str:
        value, link = _number(source.value, source.dtype), source.link
        if link in self._numbers and (source.memory or str(source.value) == str(link.value)):
            number, between = f"#{self._numbers[link]}", source.skipped
            value = f"{value} from {number} via {between:,} more" if between else number
        elif link in self._numbers:
            value = f"{value} after #{self._numbers[link]}"
        elif source.name:
            value = source.name
        return value + " never written" * source.unwritten + " and others" * source.one_of_many

    def __str__(self) -> str:
        steps = self.as_json()["steps"]
        if not steps:
            return f"{self.element} is not followed back: {self.remark}"
        cores = [step["core"] for step in steps]
        rows = [
            (
                f"#{number}",
                core if core != before else "",
                f"{step['value']} = {step['instruction']}({', '.join(step['sources'])})",
                " < ".join([str(f) for f in link.site.stack if not f.in_library][:2]),
            )
            for number, step, link, core, before in zip(
                count(1), steps, self.links, cores, ["", *cores]
            )
        ]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [f"how {self.element} was made, last step first:"]
        for row, link in zip(rows, self.links):
            lines.append(f"{'  '.join(map(str.ljust, row, widths))}   {link.site.frame.source}")
            lines += [f"{'':{widths[0] + widths[1] + 4}}({link.remark})"] * bool(link.remark)
        if self._hidden:
            lines.append(f"and {self._hidden} more steps")
        for link, text in self.origins:
            lines.append(f"{text}: #{self._numbers[link]}, {link.site.frame}")
        return "\n  ".join(filter(None, [*lines, self.remark]))


def _number(value: float, dtype: DataType) -> str:
    """With as many digits as tell it from its neighbours."""
    return str(dtype.storage.type(value) if dtype.storage.kind == "f" else value)


def _origins(link: Link | None) -> Iterator[tuple[Link, str]]:
    """Follow a NaN, and the infinity that it may have come from."""
    while link and not isfinite(link.value):
        source, what = link.suspect, "the NaN" if isnan(link.value) else "the infinity"
        if not source:
            if not link.opaque:
                yield link, f"{what} first arose from finite values"
            elif link.sources:
                yield link, f"{what} is first seen in this store"
            return
        if isnan(source.value) != isnan(link.value):
            yield link, f"{what} first arose from {source.value}"
            what = "the NaN" if isnan(source.value) else "the infinity"
        if source.unwritten:
            yield link, f"{what} is what {source.name or source.memory} holds if nothing writes it"
        elif source.name and not source.link:
            yield link, f"{what} was in {source.name} already"
        elif not source.memory and (not source.link or isfinite(source.link.value)):
            text = f"{what} is a scalar from the kernel's own code"
            if read := source.link:
                text += f", which last read {_number(read.value, read.dtype)} at {read.site.frame}"
            yield link, text
            return
        link = source.link


def follow(
    place: Place, reports: Sequence[Report], device: Device, launch: "Callable[[], Trial]"
) -> Trail:
    """Run the operator again for each launch on the way. With `pdb`, stop at the culprit."""
    work = [each for report in reports for each in report.work]
    instructions = sum(each.instructions for each in work)
    moved = sum(each.bytes_read + each.bytes_written for each in work)
    runs = min(_MAX_RUNS, _MAX_INSTRUCTIONS // (instructions + 1), _MAX_BYTES // (moved + 1))
    runs = min(runs, max(int(_PATIENCE_SECONDS / sum(each.seconds for each in reports)), 2))
    if not runs or max(each.argument_bytes for each in reports) > _MAX_BYTES // 2:
        return Trail("the element", None, "the run is too large to repeat; try a smaller case")
    has_atomics = any(step.atomic for report in reports for step in report.accesses.steps)
    search = _Search(place, runs, has_atomics)
    while search.waiting and search.runs and not search.remark:
        with _rerun(device, search.before_launch):
            trial = launch()
        search.after_operator(trial)
        trial.released()
    remark = search.remark
    if not (remark or search.runs or search.is_done):
        remark = "the trail ends early, since each step to another core or launch takes a rerun"
    trail = Trail(search.root.name or "the element", search.root.link, remark)
    if device.pdb and (culprit := trail.culprit) and has_terminal():
        launches = count()

        def stop(each: Launch) -> None:
            if next(launches) == culprit.launch:
                with suppress(KernelError):
                    Tracer(each, has_atomics).stop_at(culprit.site, str(trail))

        with _rerun(device, stop):
            launch().released()
    return trail


@contextmanager
def _rerun(device: Device, before_launch: Callable[[Launch], None]) -> Iterator[None]:
    """The user has seen the operator's output and warnings already."""

    def muted(launch: Launch) -> None:
        before_launch(launch)
        launch.request = launch.request._replace(muted=True)

    device.before_launch = muted
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        device.before_launch = None


class _Search:
    """The elements that are still to be followed, each in the launch that stored it."""

    def __init__(self, place: Place, runs: int, has_atomics: bool) -> None:
        self.runs, self._has_atomics, self.remark = runs, has_atomics, ""
        try:
            dtype = DataType(place.dtype)
        except TypeError:
            dtype = uint8
        self.root = Source(dtype.decode(dtype.codec.unpack_from(place.content)[0]), dtype, "GM")
        self.waiting = [(place, self.root)]
        self._entering: list[tuple[int, str, int, Source]] = []
        """The launch, argument and byte of each element that a launch loaded and did not store."""
        self._launches = count()

    @property
    def is_done(self) -> bool:
        sources = (source for link in links_behind(self.root.link) for source in link.sources)
        return all(source.link or source.name for source in sources if source.memory == "GM")

    def before_launch(self, launch: Launch) -> None:
        number, ranges = next(self._launches), launch.arguments.ranges
        own = [(place, source) for place, source in self.waiting if place.launch == number]
        starts = {name: start for name, start, _ in ranges}
        for place, source in own:
            if place.argument not in starts:
                return
            tracer, source.address = (
                Tracer(launch, self._has_atomics),
                starts[place.argument] + place.byte,
            )
            try:
                self.runs = tracer.follow(source, place.site, place.stores, self.runs)
            except KernelError as error:
                self.remark = f"a rerun failed: {error.findings[0].message}"
            if not tracer.repeats:
                self.remark = "a rerun gave another value, so more than the inputs decides it"
            for link in links_behind(source.link):
                link.launch = number
            for load in tracer.entering:
                for name, start, end in ranges:
                    if start <= load.address < end:
                        self._entering.append((number, name, load.address - start, load))
                        break

    def after_operator(self, trial: "Trial") -> None:
        """Name the elements that were loaded, and look for their stores in earlier launches."""
        reports, (first, root) = trial.reports, self.waiting[0]
        if root is self.root:
            arrays = reports[first.launch].arrays if first.launch < len(reports) else {}
            if first.argument not in arrays or not root.link:
                root.link = None
                self.remark = self.remark or "the operator ran differently the second time"
                return
            root.name = _name(first.argument, arrays[first.argument], first.byte, root.dtype)
        self.waiting, self._launches = [], count()
        for number, name, byte, load in self._entering if not trial.error else ():
            array = reports[number].arrays[name]
            element = array.reshape(-1).view(np.uint8)[byte : byte + load.dtype.size]
            if earlier := last_stored(element, reports[:number]):
                self.waiting.append((earlier, load))
            else:
                load.name = _name(name, array, byte, load.dtype)
        self._entering = []


def _name(argument: str, array: Any, byte: int, dtype: DataType) -> str:
    """An element by its index in the array, or by its byte if the kernel gives it another type."""
    if array.itemsize != dtype.size or byte % dtype.size:
        return f"byte {byte} of {argument}"
    return f"{argument}{[*map(int, np.unravel_index(byte // dtype.size, array.shape))]}"
