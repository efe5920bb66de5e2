"""What explaining a run costs: whole commands with and without `--report`, and opening the page."""

import compileall
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.measure import Row
from launcher.operators import shipped

_ROOT = Path(__file__).parents[2]
_ON_72_CORES = "--op", "mamba2_chunk_state", "--case", "upstream_test"
_LARGE = "--op", "conv3d", "--case", "r3d18_layer1"
"""Its cores have many different traces, which makes the search for advice slow."""
_NOISE = 1.05
"""Two timings of one command often differ by this factor."""
_UNTIL_DRAWN = """
const done = arguments[0], drawn = () => requestAnimationFrame(() => done(performance.now()));
const poll = () => (Bokeh.documents.every(each => each.is_idle) ? drawn() : setTimeout(poll, 5));
Promise.all(timelines.map(each => each.shown)).then(poll);
"""

Command = tuple[Path, Sequence[str | Path]]
"""A checkout, and the arguments of its launcher."""


class Seconds(NamedTuple):
    wall: float
    cpu: float
    """Of the command and all its cores."""


def _run(root: Path, arguments: Sequence[str | Path]) -> Seconds:
    command = [sys.executable, "-m", "launcher", *arguments]
    environment = os.environ | {"PYTHONPATH": str(root)}
    start, before = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=root, env=environment)
    return Seconds(time.perf_counter() - start, sum(os.times()[2:4]) - before)


def _best(*commands: Command, rounds: int) -> list[Seconds]:
    """Each command's least times. They take turns, so that a noisy spell hits all alike."""
    times = [[_run(*command) for command in commands] for _ in range(rounds)]
    return [Seconds(*map(min, zip(*each))) for each in zip(*times)]


def _compile(root: Path) -> None:
    for package in "mcore", "kernels", "launcher":
        compileall.compile_dir(root / package, quiet=1)


def _detail(ours: Seconds, theirs: Seconds) -> str:
    return f"{ours.wall:.2f} / {theirs.wall:.2f} s; CPU {ours.cpu:.2f} / {theirs.cpu:.2f} s"


def plain_runs(other: Path, rounds: int = 3) -> Iterator[Row]:
    """Each operator's default case with no report, profile or mismatch, here and in `other`."""
    for root in _ROOT, other:
        _compile(root)
    for name in shipped():
        ours, theirs = _best((_ROOT, ["--op", name]), (other, ["--op", name]), rounds=rounds)
        title = f"--op {name}: this checkout / the other"
        yield Row(title, ours.wall / theirs.wall, _NOISE, detail=_detail(ours, theirs))


def pages(rounds: int = 2) -> Iterator[Row]:
    _compile(_ROOT)
    with TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        for options in [*(("--op", name) for name in shipped()), _LARGE, _ON_72_CORES]:
            saving: Command = _ROOT, [*options, "--report", page]
            saved, plain = _best(saving, (_ROOT, options), rounds=rounds)
            title = f"{' '.join(options[1::2])}: seconds that --report adds"
            yield Row(title, saved.wall - plain.wall, 1, detail=_detail(saved, plain))
        yield Row("the last page, of 72 cores, in MB", page.stat().st_size / 1e6, 10)
        yield Row("seconds until Chromium has drawn it", seconds_to_open(page), 2)


def seconds_to_open(page: Path) -> float:
    """From the start of loading until every timeline is drawn, in a browser with an empty cache."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    switches = "headless disable-gpu disable-background-networking disable-component-update"
    for switch in [*switches.split(), "window-size=1280,1000"] + ["no-sandbox"] * (
        not os.geteuid()
    ):
        options.add_argument(f"--{switch}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get(page.as_uri())
        return float(browser.execute_async_script(_UNTIL_DRAWN)) / 1000
